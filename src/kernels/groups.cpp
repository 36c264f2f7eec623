// Python's view of codes, sums by group and fixed effects.
#include "binding.h"
#include "codes.h"
#include "effects.h"

namespace betahat {
namespace {

using Codes = Array<const std::int32_t>;
using Coded = std::pair<Codes, Size>;
template <class T>
using Grid = nb::ndarray<T, nb::ndim<2>, nb::device::cpu>;

template <class T>
Table table(const Grid<T>& array) {
  return {const_cast<double*>(array.data()), Size(array.shape(0)), Size(array.shape(1)), array.stride(0), array.stride(1)};
}

// Every code is in range, except that a row is left out by -1 in the first.
std::vector<Factor> factors(const std::vector<Coded>& effects) {
  require(effects.size() >= 2);
  std::vector<Factor> found;
  Size rows = effects[0].first.size();
  for (auto& [codes, cells] : effects) found.push_back({sized(codes, rows), cells});
  for (Factor effect : found) {
    std::int32_t lowest = 0, highest = -1;
    for (Size r = 0; r < rows; r++) {
      std::int32_t code = effect.codes[r] & ~(found[0].codes[r] >> 31);
      lowest = std::min(lowest, code), highest = std::max(highest, code);
    }
    require(lowest >= 0 && highest < effect.cells);
  }
  return found;
}

void bind_codes(nb::module_& module) {
  module.def("factorise", [](Array<const Size> keys, Array<std::int32_t> codes) {
    auto* distinct = new std::vector<Size>;
    nb::capsule owner(distinct, [](void* p) noexcept { delete static_cast<std::vector<Size>*>(p); });
    {
      nb::gil_scoped_release unlocked;
      *distinct = factorise(keys.data(), keys.size(), sized(codes, keys.size()));
    }
    return nb::ndarray<nb::numpy, Size, nb::ndim<1>>(distinct->data(), {distinct->size()}, owner);
  });
  module.def("sum_by", [](const Codes& codes, const Grid<const double>& values, const Grid<double>& sums) {
    require(values.shape(1) == sums.shape(1));
    each_pair(sized(codes, values.shape(0)), table(values), table(sums), [](double x, double& sum) { sum += x; });
  }, Unlocked());
  module.def("subtract_by", [](const Codes& codes, const Grid<double>& values, const Grid<const double>& parts) {
    require(values.shape(1) == parts.shape(1));
    each_pair(sized(codes, values.shape(0)), table(values), table(parts), [](double& x, double part) { x -= part; });
  }, Unlocked());
}

}  // namespace

void bind_groups(nb::module_& module) {
  using Out = const Array<double, 2>&;
  bind_codes(module);
  module.def("connect", [](const std::vector<Coded>& pair, const Array<Size>& labels) {
    auto found = factors(pair);
    connect(found[0], found[1], pair[0].first.size(), sized(labels, found[0].cells + found[1].cells));
  }, Unlocked());
  nb::class_<Arrangement>(module, "Arrangement")
      .def("__init__", [](Arrangement* self, const std::vector<Coded>& effects, const Array<const double>& weights) {
        auto found = factors(effects);
        Size rows = effects[0].first.size();
        new (self) Arrangement(found, rows, weights.size() ? sized(weights, rows) : nullptr);
      }, Unlocked())
      .def("sweep", [](const Arrangement& cells, Size first, Size last, const Array<const double, 2>& x, Out own, Out out) {
        Size groups = cells.starts.size() - 1, size = cells.levels * PANEL;
        require(0 <= first && last <= groups);
        active->sweep_effects(cells.view(), first, last, sized(x, size), own.size() ? sized(own, groups * PANEL) : nullptr,
                              sized(out, size));
      }, Unlocked());
  nb::class_<Elimination>(module, "Elimination")
      .def("__init__", [](Elimination* self, const Arrangement& cells, Size effect) {
        require(within(effect, cells.n_others));
        new (self) Elimination(cells, effect);
      }, Unlocked())
      .def("solve", [](const Elimination& factor, Out b, Out x) {
        factor.solve(sized(b, factor.levels * PANEL), sized(x, factor.levels * PANEL));
      }, Unlocked());
}

}  // namespace betahat
