// Python's view of codes, sums by group and neighbours.
#include "binding.h"
#include "codes.h"
#include "numbering.h"
#include "point_tree.h"

namespace betahat {
namespace {

using Codes = Array<const std::int32_t>;
using Values = nb::ndarray<const double, nb::ndim<2>, nb::device::cpu>;

void bind_codes(nb::module_& module) {
  module.def("factorise", [](Array<const Size> keys, Array<std::int32_t> codes) {
    auto* distinct = new std::vector<WholeKey>;
    nb::capsule owner(distinct, [](void* p) noexcept { delete static_cast<std::vector<WholeKey>*>(p); });
    {
      nb::gil_scoped_release unlocked;
      *distinct = factorise(keys.data(), keys.size(), sized(codes, keys.size()));
    }
    return nb::ndarray<nb::numpy, Size, nb::ndim<1>>(distinct->data(), {distinct->size()}, owner);
  });
  module.def("mark_used", [](const Codes& codes, const Array<const bool>& keep, const Array<bool>& used) {
    mark_used({codes.data(), Size(used.size())}, codes.size(), unless_empty(keep, codes.size()), used.data());
  }, Unlocked());
  module.def("count_codes", [](const Codes& codes, const Array<Size>& counts) {
    count_codes({codes.data(), Size(counts.size())}, codes.size(), counts.data());
  }, Unlocked());
  module.def("lies_within", [](const Codes& codes, Size count, const Codes& others) {
    require(count >= 0);
    return lies_within({codes.data(), count}, codes.size(), sized(others, codes.size()));
  }, Unlocked());
  module.def("recode", [](const Codes& codes, const Codes& table, const Array<std::int32_t>& out) {
    recode(codes.data(), codes.size(), {table.data(), Size(table.size())}, sized(out, codes.size()));
  }, Unlocked());
  module.def("sum_by", [](const Codes& codes, const Values& values, const Array<double, 2>& sums) {
    require(values.shape(1) == sums.shape(1));
    Grid table{values.data(), Size(values.shape(0)), Size(values.shape(1)), values.stride(0), values.stride(1)};
    sum_by({sized(codes, table.rows), Size(sums.shape(0))}, table, sums.data());
  }, Unlocked());
}

void bind_points(nb::module_& module) {
  using In = const Array<const double, 2>&;
  using Out = const Array<double, 2>&;
  nb::class_<PointTree>(module, "PointTree")
      .def("__init__", [](PointTree* self, In points) { new (self) PointTree(sized(points, 3 * points.shape(0)), points.shape(0)); }, Unlocked())
      .def("branches", &PointTree::branches)
      .def("add_up", [](const PointTree& tree, In values, Out totals) {
        Size width = values.shape(1);
        tree.add_up(sized(values, tree.size() * width), width, sized(totals, (tree.branches() + tree.size()) * width));
      }, Unlocked())
      .def("sum_near", [](const PointTree& tree, In totals, double distance, Size first, Size last, Out out) {
        Size width = out.shape(1);
        require(0 <= first && last <= tree.size());
        tree.sum_near(sized(totals, (tree.branches() + tree.size()) * width), width, distance, first, last, sized(out, tree.size() * width));
      }, Unlocked());
}

}  // namespace

void bind_groups(nb::module_& module) {
  bind_codes(module);
  bind_points(module);
}

}  // namespace betahat
