// Linear combinations of each row's raw columns: fitted values, residuals, leverage and scores.
#pragma once
#include "tile.h"

namespace betahat {
namespace {

constexpr int VECTORS = CHUNK / LANES;

// Combination j of the CHUNK rows from `start`, in float64 or, where Exact, in double-double.
template <bool Exact>
INLINE void combine_chunk(const Tile& tile, Matrix coefficients, Size j, Size start, Wide (&sum)[VECTORS]) {
  const Rows& rows = tile.rows;
  auto accumulate = [&](int v, Wide factor, const Column& column) __attribute__((always_inline)) {
    Size r = start + v * LANES;
    if (Exact) sum[v] = sum[v] + factor * Wide{at(column.hi + r), at(column.lo + r)};
    else sum[v].hi = fused(factor.hi, at(column.hi + r), sum[v].hi);
  };
  UNROLLED for (int v = 0; v < VECTORS; v++) sum[v] = Wide{};
  for (Size c = 0; c < rows.dense; c++) {
    Scalar factor = get(coefficients, j, c);
    if (factor.hi == 0) continue;
    UNROLLED for (int v = 0; v < VECTORS; v++) accumulate(v, {spread(factor.hi), spread(factor.lo)}, tile.columns[c]);
  }
  for (Size s = 0; s < rows.n_slots; s++) {
    Slot slot = rows.slots[s];
    const std::int32_t* code = tile.codes(slot.factor) + start;
    UNROLLED for (int v = 0; v < VECTORS; v++) {
      Wide factor{};
      UNROLLED for (int l = 0; l < LANES; l++) {
        Scalar cell = get(coefficients, j, slot.base + code[v * LANES + l]);
        factor.hi[l] = cell.hi, factor.lo[l] = cell.lo;
      }
      accumulate(v, factor, tile.columns[slot.column]);
    }
  }
}

// Copies results out, with NaN for dropped rows.
void copy_out(const Tile& tile, const double* from, double* to) {
  if (!tile.empty()) std::memcpy(to + tile.first, from, 8 * tile.count);
  for (Size h = 0; h < tile.n_holes; h++)
    if (tile.holes[h] < tile.count) to[tile.first + tile.holes[h]] = NAN;
}

// The sums of row r's group, or null where it has none.
INLINE double* sums_of(const Tile& tile, const Sinks& sinks, Size r, Size width) {
  if (r >= tile.count) return nullptr;
  Size group = sinks.groups.codes[tile.first + r];
  return 0 <= group && group < sinks.groups.cells ? sinks.scores + group * width : nullptr;
}

// Adds weight * q[0] * q[j] to each row's group. `chunk` holds the q[j] of CHUNK rows; dropped rows have zeros.
INLINE void add_scores(const Tile& tile, const Sinks& sinks, Size start, const double* first, const double* chunk, Size width) {
  const double* weight = tile.rows.weight < 0 ? nullptr : tile.input(tile.rows.weight);
  for (Size r = start; r < start + CHUNK; r++) {
    if (const double* later = sums_of(tile, sinks, r + CHUNK, width))
      __builtin_prefetch(later, 1), __builtin_prefetch(later + width - 1, 1);
    double *sums = sums_of(tile, sinks, r, width), factor = weight ? first[r] * weight[r] : first[r];
    if (!sums) continue;
    const double* q = chunk + r - start;
    _Pragma("GCC unroll 4") for (Size j = 0; j < width; j++) sums[j] = fused(q[j * CHUNK], factor, sums[j]);
  }
}

template <bool Exact>
void combine_tiles(Tile& tile, Matrix coefficients, const Sinks& sinks) {
  const Size stored = sinks.stored, others = coefficients.rows - stored, size = tile.rows.size;
  const bool scores = sinks.scores;
  Buffer<double> values(2 * sinks.stored * PITCH), squares(ROWS), chunk(others * CHUNK);
  while (tile.next()) {
    for (Size start = 0; start < tile.padded && !tile.empty(); start += CHUNK) {
      std::memset(&squares[start], 0, 8 * CHUNK);
      for (Size j = 0; j < coefficients.rows; j++) {
        for (Size i = j; i < tile.rows.n_inputs; i += coefficients.rows) {
          const char* ahead = tile.upcoming(i) + 8 * start;
          UNROLLED for (Size line = 0; line < 8 * CHUNK; line += 64) __builtin_prefetch(ahead + line, 0, 2);
        }
        Wide q[VECTORS];
        combine_chunk<Exact>(tile, coefficients, j, start, q);
        double* sum = &squares[start];
        double* to = j < stored ? &values[2 * j * PITCH + start] : scores ? &chunk[(j - stored) * CHUNK] : nullptr;
        if (to)
          UNROLLED for (int v = 0; v < VECTORS; v++) store(to + v * LANES, q[v].hi);
        else
          UNROLLED for (int v = 0; v < VECTORS; v++) store(sum + v * LANES, fused(q[v].hi, q[v].hi, at(sum + v * LANES)));
        if (Exact && j < stored) UNROLLED for (int v = 0; v < VECTORS; v++) store(to + PITCH + v * LANES, q[v].lo);
      }
      if (sinks.scores) add_scores(tile, sinks, start, values.data, chunk.data, others);
    }
    for (Size j = 0; j < sinks.stored; j++) {
      if (sinks.values) copy_out(tile, &values[2 * j * PITCH], sinks.values + j * size);
      if (Exact && sinks.lows) copy_out(tile, &values[(2 * j + 1) * PITCH], sinks.lows + j * size);
    }
    if (sinks.squares) copy_out(tile, squares.data, sinks.squares);
  }
}

void combine(const Rows& rows, double* origin, Matrix coefficients, bool exact, const Sinks& sinks, Census& census) {
  Tile tile(rows, origin, nullptr, census);
  if (exact) combine_tiles<true>(tile, coefficients, sinks);
  else combine_tiles<false>(tile, coefficients, sinks);
}

}  // namespace
}  // namespace betahat
