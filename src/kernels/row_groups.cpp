// Python's view of rows by group, and of random draws.
#include "row_groups.h"

#include "binding.h"
#include "draws.h"

namespace betahat {
namespace {

using Places = Array<const Size>;
using Seeds = Array<const std::uint64_t>;
using Values = nb::ndarray<const double, nb::ndim<2>, nb::device::cpu>;

void require_rising(const Places& starts, Size end) {
  const Size *first = starts.data(), *last = first + starts.size();
  require(first < last && *first >= 0 && std::is_sorted(first, last) && last[-1] <= end);
}

Side side_of(const Values& values) {
  require(values.shape(1) < 2 || !values.shape(0) || values.stride(1) == 1);
  return {values.data(), Size(values.shape(1)), values.stride(0)};
}

// Every row that the groups name is one of `rows`.
GroupedRows grouped(const Places& starts, const Places& order, Size rows) {
  require_rising(starts, order.size());
  const Size count = starts.size() - 1;
  require(std::all_of(order.data() + starts(0), order.data() + starts(count), [=](Size row) { return within(row, rows); }));
  return {starts.data(), order.data(), count, nullptr, 0};
}

void bind_draws(nb::module_& module) {
  module.def("draw_counts", [](const Seeds& seeds, const Places& draws, const Array<double, 2>& counts) {
    const Size units = counts.shape(1);
    require(seeds.size() == counts.shape(0) && draws.size() == seeds.size() && within(units - 1, INT32_MAX));
    for (Size b = 0; b < Size(seeds.size()); b++) draw_counts({seeds(b)}, draws(b), std::uint32_t(units), counts.data() + b * units);
  }, Unlocked());
  module.def("shuffle", [](const Seeds& seeds, const Places& starts, const Array<std::int32_t, 2>& values) {
    const Size units = values.shape(1);
    require(seeds.size() == values.shape(0) && units <= INT32_MAX);
    require_rising(starts, units);
    for (Size b = 0; b < Size(seeds.size()); b++) {
      Random random{seeds(b)};
      for (Size s = 1; s < Size(starts.size()); s++) shuffle(random, values.data() + b * units + starts(s - 1), starts(s) - starts(s - 1));
    }
  }, Unlocked());
}

}  // namespace

void bind_row_groups(nb::module_& module) {
  bind_draws(module);
  module.def("arrange", [](const Array<const std::int32_t>& codes, const Array<Size>& starts, const Array<Size>& order) {
    require(starts.size() > 0);
    arrange({codes.data(), Size(starts.size()) - 1}, codes.size(), starts.data(), sized(order, codes.size()));
  }, Unlocked());
  module.def("cell_sums", [](const Places& starts, const Places& order, const Array<const std::int32_t>& codes, Size cells,
                             const std::vector<Values>& pieces, const Array<double, 2>& out) {
    Pieces rows;
    Size count = 0;
    for (const Values& piece : pieces) {
      require(piece.shape(1) == out.shape(1));
      rows.sides.push_back(side_of(piece)), rows.firsts.push_back(count), count += piece.shape(0);
    }
    const GroupedRows groups = grouped(starts, order, count);
    const Size room = out.shape(0);
    require(!pieces.empty() && cells >= 0 && groups.starts[groups.count] - groups.starts[0] <= room && room < INT32_MAX);
    return cell_sums(groups, {unless_empty(codes, count), cells}, rows, out.data());
  }, Unlocked());
  module.def("window_sums", [](const Values& values, Size length, Size first, const Array<double, 2>& out) {
    require(values.shape(1) == out.shape(1));
    window_sums(side_of(values), values.shape(0), length, first, out.shape(0), out.data());
  }, Unlocked());
  module.def("matrix_product", [](const Values& a, const Values& b, const Array<double, 2>& out) {
    require(a.shape(1) == b.shape(0) && b.shape(1) >= 8);
    active->matrix_product(side_of(a), a.shape(0), side_of(b), sized(out, a.shape(0) * b.shape(1)));
  }, Unlocked());
  module.def("group_triangles", [](const Places& starts, const Places& order, const Values& values, const Array<double, 3>& out) {
    GroupedRows groups = grouped(starts, order, values.shape(0));
    const Side side = side_of(values);
    groups.sides = &side, groups.n_sides = 1;
    active->group_triangles(groups, sized(out, groups.count * side.width * side.width));
  }, Unlocked());
  module.def("group_grams", [](const Places& starts, const Places& order, const std::vector<Values>& given, const Array<double, 3>& out) {
    require(!given.empty());
    GroupedRows groups = grouped(starts, order, given[0].shape(0));
    std::vector<Side> sides;
    Size width = 0;
    for (const Values& values : given) {
      require(values.shape(0) == given[0].shape(0));
      sides.push_back(side_of(values)), width += values.shape(1);
    }
    groups.sides = sides.data(), groups.n_sides = sides.size();
    active->group_grams(groups, sized(out, groups.count * width * width));
  }, Unlocked());
}

}  // namespace betahat
