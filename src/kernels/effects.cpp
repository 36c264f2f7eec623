// Python's view of the fixed effects' kernels.
#include "effects.h"

#include "binding.h"
#include "elimination.h"
#include "gradients.h"
#include "links.h"
#include "schur.h"

namespace betahat {
namespace {

using namespace nb::literals;
using Codes = Array<const std::int32_t>;
using Coded = std::pair<Codes, Size>;
using Floats = Array<const double>;
using Rowwise = nb::ndarray<double, nb::ndim<2>, nb::device::cpu>;  // its rows may lie apart

// Every code is in range, except where the row is left out by a negative one in `kept`.
void check_codes(Factor effect, Size rows, const std::int32_t* kept) {
  std::int32_t outside = 0, last = std::int32_t(effect.cells - 1);
  for (Size r = 0; r < rows; r++) outside |= (effect.codes[r] | (last - effect.codes[r])) & ~kept[r];
  require(outside >= 0);
}

Size last_start(const Array<const Size>& starts) {
  require(starts.size() && starts(0) == 0 && std::is_sorted(starts.data(), starts.data() + starts.size()));
  return starts(starts.size() - 1);
}

// Keeps the arrays alive while the kernels read them.
struct HeldCells {
  Array<const Size> starts;
  Floats weights;
  std::vector<Floats> slopes;
  std::vector<std::tuple<Codes, Floats, Size>> given;
  std::vector<const double*> slope_data;
  std::vector<Other> others;
  Cells cells;

  HeldCells(decltype(starts) group_starts, Floats cell_weights, decltype(slopes) own, decltype(given) rest)
      : starts(group_starts), weights(cell_weights), slopes(std::move(own)), given(std::move(rest)) {
    nb::gil_scoped_release unlocked;
    Size size = last_start(starts), levels = 0;
    bool sloped = !slopes.empty();
    for (auto& slope : slopes) slope_data.push_back(sized(slope, size));
    for (auto& [codes, by, count] : given) {
      check_codes({sized(codes, size), count}, size, sized(std::get<0>(given[0]), size));
      others.push_back({codes.data(), unless_empty(by, size), levels, count}), levels += count, sloped |= by.size() > 0;
    }
    require(!others.empty());
    cells = {starts.data(), Size(starts.size() - 1), unless_empty(weights, size), slope_data.data(), Size(slopes.size()),
             others.data(), Size(others.size()), levels, sloped};
  }

  Cells within(Size first, Size last) const {
    require(0 <= first && last <= cells.groups);
    return cells;
  }

  Cells single() const {
    require(cells.n_others == 1);
    return cells;
  }
};

double* quad_rows(const Rowwise& rows, Size count, Size width) {
  require(Size(rows.shape(0)) == count && Size(rows.shape(1)) == width && (width < 2 || rows.stride(1) == 1));
  return rows.data();
}

template <class T>
auto owned(std::vector<T>& values) {
  auto* kept = new std::vector<T>(std::move(values));
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return nb::ndarray<nb::numpy, T, nb::ndim<1>>(kept->data(), {kept->size()}, owner);
}

template <class Make>
nb::tuple arrays_of(Make make) {
  Links links;
  {
    nb::gil_scoped_release unlocked;
    links = make();
  }
  nb::list codes;
  for (auto& own : links.codes) codes.append(owned(own));
  return nb::make_tuple(owned(links.starts), owned(links.weights), codes);
}

// `starts` has to count the rows of each code.
template <class T>
void sort_checked(const Codes& codes, const Array<const Size>& starts, const Array<const T>& values, const Array<T>& out) {
  const Factor groups{codes.data(), Size(starts.size() - 1)};
  check_codes(groups, codes.size(), groups.codes);
  sort_by_group(groups, codes.size(), starts.data(), sized(values, codes.size()), sized(out, last_start(starts)));
}

void bind_cells(nb::module_& module) {
  using In = const Array<const double, 2>&;
  using Out = const Array<double, 2>&;
  nb::class_<HeldCells>(module, "Cells")
      .def(nb::init<Array<const Size>, Floats, decltype(HeldCells::slopes), decltype(HeldCells::given)>())
      .def("sweep", [](const HeldCells& held, Size first, Size last, In x, Out out, const std::vector<Rowwise>& own) {
        const Cells cells = held.within(first, last);
        const Size width = x.shape(0);
        std::vector<double*> tables;
        for (auto& table : own) require(table.stride(0) == own[0].stride(0)), tables.push_back(quad_rows(table, cells.groups, width));
        require(width % QUAD == 0 && (own.empty() ? out.size() > 0 : Size(own.size()) == 1 + cells.n_slopes));
        active->sweep_effects(cells, first, last, width, sized(x, width * cells.levels), unless_empty(out, width * cells.levels),
                              own.empty() ? Owned{} : Owned{tables.data(), own[0].stride(0)});
      }, Unlocked())
      .def("add_columns", [](const HeldCells& held, Size first, Size last, Out out) {
        const Cells cells = held.within(first, last);
        (cells.sloped ? add_columns<true> : add_columns<false>)(cells, first, last, sized(out, cells.levels * cells.levels));
      }, Unlocked())
      .def("quadratic_forms", [](const HeldCells& held, Size first, Size last, In middle, const Array<double>& out) {
        const Cells cells = held.within(first, last);
        (cells.sloped ? quadratic_forms<true> : quadratic_forms<false>)(cells, first, last, sized(middle, cells.levels * cells.levels), sized(out, cells.starts[cells.groups]));
      }, Unlocked())
      .def("merged", [](const HeldCells& held) { return arrays_of([&] { return merged(held.cells); }); })
      .def("pairs_are_fewer", [](const HeldCells& held) { return pairs_are_fewer(held.single()); }, Unlocked())
      .def("paired", [](const HeldCells& held, Size first, Size last) {
        require(0 <= first && last <= held.cells.levels);
        return arrays_of([&] { return paired(held.single(), first, last); });
      });
  nb::class_<Elimination>(module, "Elimination")
      .def("__init__", [](Elimination* self, const HeldCells& held, Size effect) {
        require(within(effect, held.cells.n_others));
        new (self) Elimination(held.cells, effect);
      }, Unlocked())
      .def("solve", [](const Elimination& factor, const Rowwise& rows) {
        factor.solve(quad_rows(rows, QUAD, factor.levels), rows.stride(0));
      }, Unlocked());
}

void bind_gradients(nb::module_& module) {
  using In = const Array<const double, 2>&;
  using Out = const Array<double, 2>&;
  nb::class_<Gradients>(module, "Gradients")
      .def("__init__", [](Gradients* self, Out residual, Out direction, Out best, double tolerance) {
        const Size all = residual.size();
        new (self) Gradients({residual.data(), sized(direction, all), sized(best, all)}, residual.shape(0), residual.shape(1), tolerance);
      }, "residual"_a.noconvert(), "direction"_a.noconvert(), "best"_a.noconvert(), "tolerance"_a, nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
      .def("turn", [](Gradients& own, In z) {
        const auto [worst, going, better] = own.turn(sized(z, own.count * own.size));
        return std::tuple(worst, going, better);
      }, Unlocked())
      .def("step", [](Gradients& own, In image) { own.step(sized(image, own.count * own.size)); }, Unlocked())
      .def("error", [](const Gradients& own, Size j) { return require(within(j, own.count)), own.error(j); });
}

}  // namespace

void bind_effects(nb::module_& module) {
  bind_cells(module), bind_gradients(module);
  module.def("drop_singletons", [](const std::vector<std::pair<Array<std::int32_t>, Array<double>>>& effects) {
    const Size rows = effects.at(0).first.size();
    std::vector<Counted> found;
    for (auto& [codes, counts] : effects) found.push_back({sized(codes, rows), counts.data(), Size(counts.size())});
    for (Counted effect : found) check_codes({effect.codes, effect.levels}, rows, found[0].codes);
    return drop_singletons(found, rows);
  }, Unlocked());
  module.def("connect", [](const Coded& first, const Coded& second, Size filled, const Array<Size>& labels) {
    const Size rows = first.first.size();
    const Factor a{first.first.data(), first.second}, b{sized(second.first, rows), second.second};
    check_codes(a, rows, a.codes), check_codes(b, rows, a.codes);
    connect(a, b, filled, rows, sized(labels, a.cells + b.cells));
  }, Unlocked());
  module.def("find_starts", [](const Codes& codes, const Array<Size>& starts) {
    require(starts.size() > 1);
    return find_starts({codes.data(), Size(starts.size() - 1)}, codes.size(), starts.data());
  }, Unlocked());
  module.def("sort_by_group", sort_checked<std::int32_t>, Unlocked());
  module.def("sort_by_group", sort_checked<double>, Unlocked());
}

}  // namespace betahat
