// A Gram matrix for each of some groups whose rows lie mixed, from one read of the rows.
#pragma once
#include "many.h"

namespace betahat {
namespace {

// Each group's rows wait in a tray until they fill a few tiles. With a dozen groups the trays stay in the cache.
// Row g of `grams` is added to. The rows have no layers, and those whose group is out of range are left out.
void summarise_groups(const Rows& rows, Factor groups, double* origin, Matrix grams, RowMask& seen) {
  const Size count = groups.cells, full = 2 * ROWS + round_up(4 * rows.width * rows.width / rows.dense, ROWS);
  auto group_of = [&](Size r) { return std::uint64_t(groups.codes[r]) < std::uint64_t(count) ? Size(groups.codes[r]) : count; };
  Buffer<Size> starts(count + 2), ends(count + 1), filled(ROWS);
  std::memset(starts.data, 0, sizeof(Size) * (count + 2));
  for (Size r = 0; r < rows.size; r++) starts[group_of(r) + 1]++;
  for (Size g = 0; g < count; g++) starts[g + 1] = starts[g] + round_up(least(starts[g + 1], full + ROWS), 8) + 8;
  for (Size g = 0; g < count; g++) ends[g] = starts[g];
  const Size unwanted = starts[count], room = unwanted + 8;

  Buffer<double> values(rows.n_inputs * room), ranges(2 * rows.n_inputs);
  Buffer<std::int32_t> codes(rows.n_factors * room);
  Buffer<Run> runs(rows.n_inputs);
  Buffer<Input> inputs(rows.n_inputs);
  Buffer<Factor> factors(rows.n_factors);
  for (Size i = 0; i < rows.n_inputs; i++) {
    runs[i] = {0, room, reinterpret_cast<const char*>(&values[i * room]), 8, nullptr, 0};
    inputs[i] = {&runs[i], rows.inputs[i].low};
  }
  for (Size f = 0; f < rows.n_factors; f++) factors[f] = {&codes[f * room], rows.factors[f].cells};
  Rows read = rows, trays = rows;
  read.n_products = read.dense = 0;  // so that its tile only masks the inputs
  trays.size = room, trays.inputs = inputs.data, trays.factors = factors.data, trays.watched_inputs = 0;

  Buffer<bool> keep(room);
  Buffer<Size> dropped(rows.n_factors + 1);  // which stays as it is: the trays hold only kept rows
  RowMask unused{keep.data, dropped.data, ranges.data, 0, 0};
  Tile source(read, origin, nullptr, seen), tile(trays, origin, nullptr, unused);
  OwnMatrix<double> gram(rows.width, rows.width);
  Accumulator accumulator(tile, gram);
  auto empty_tray = [&](Size g) {
    if (ends[g] == starts[g]) return;
    gram.clear(), tile.restrict_to(starts[g], ends[g]), ends[g] = starts[g];
    while (tile.next()) accumulator.add_tile(1);
    accumulator.finish();
    add_row(grams, g, {1, 0}, Matrix{gram.hi, gram.lo, 1, grams.columns}, 0, 0, grams.columns);
  };

  while (source.next()) {
    if (source.empty()) continue;
    const Size size = source.count;
    Size places[ROWS], n_filled = 0;
    for (Size r = 0; r < size; r++) {
      const Size g = group_of(source.first + r);
      const bool wanted = source.alive[r] && g < count && ends[g] < starts[g + 1];
      places[r] = wanted ? ends[g]++ : unwanted;
      if (wanted && ends[g] - starts[g] == full) filled[n_filled++] = g;
    }
    auto deal = [&](const auto* from, auto* to) {
      UNROLLED for (Size r = 0; r < size; r++) to[places[r]] = from[r];
    };
    for (Size i = 0; i < rows.n_inputs; i++) deal(source.input(i), &values[i * room]);
    for (Size f = 0; f < rows.n_factors; f++) deal(source.codes(f), &codes[f * room]);
    while (n_filled) empty_tray(filled[--n_filled]);
  }
  for (Size g = 0; g < count; g++) empty_tray(g);
}

}  // namespace
}  // namespace betahat
