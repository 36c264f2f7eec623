// Linear combinations of each row's raw columns: fitted values, residuals, leverage and scores.
#pragma once
#include "tile.h"

namespace betahat {
namespace {

constexpr int VECTORS = CHUNK / LANES;

// The dense columns that each combination uses. Most use few: Q's are triangular.
struct Terms {
  Buffer<Size> starts;
  Buffer<std::int32_t> columns;

  Terms(Matrix coefficients, Size dense) : starts(coefficients.rows + 1), columns(coefficients.rows * dense) {
    starts[0] = 0;
    for (Size j = 0, count = 0; j < coefficients.rows; starts[++j] = count)
      for (Size c = 0; c < dense; c++)
        if (get(coefficients, j, c).hi != 0) columns[count++] = std::int32_t(c);
  }
};

// Combination j of the CHUNK rows from `start`, in float64 or, where Exact, in double-double.
template <bool Exact>
INLINE void combine_chunk(const Tile& tile, Matrix coefficients, const Terms& terms, Size j, Size start, Wide (&sum)[VECTORS]) {
  const Rows& rows = tile.rows;
  auto accumulate = [&](int v, Wide factor, const Column& column) __attribute__((always_inline)) {
    const double *hi = column.hi + start, *lo = column.lo + start;
    if (Exact) sum[v] = sum[v] + factor * Wide{at(hi + v * LANES), at(lo + v * LANES)};
    else sum[v].hi = fused(factor.hi, at(hi + v * LANES), sum[v].hi);
  };
  UNROLLED for (int v = 0; v < VECTORS; v++) sum[v] = Wide{};
  for (Size t = terms.starts[j], end = terms.starts[j + 1]; t < end; t++) {
    Scalar factor = get(coefficients, j, terms.columns[t]);
    const Column column = tile.columns[terms.columns[t]];
    UNROLLED for (int v = 0; v < VECTORS; v++) accumulate(v, {spread(factor.hi), spread(factor.lo)}, column);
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

// Adds weight * q[0] * q[j] to each row's group. `chunk` holds the q[j] of CHUNK rows; dropped rows have zeros.
__attribute__((noinline)) void add_scores(const Tile& tile, const Sinks& sinks, Size start, const double* first,
                                          const double* chunk, Size width) {
  const double* weight = tile.rows.weight < 0 ? nullptr : tile.input(tile.rows.weight) + start;
  const std::int32_t* group = sinks.groups.codes + tile.first + start;
  const std::uint64_t cells = sinks.groups.cells;
  const Size count = least(CHUNK, tile.count - start), ahead = tile.first + start + 3 * CHUNK <= tile.rows.size ? 2 * CHUNK : 0;
  double* scores = sinks.scores;
  for (Size r = 0; r < count; r++) {
    if (std::uint64_t later = group[r + ahead]; later < cells)
      __builtin_prefetch(scores + later * width, 1), __builtin_prefetch(scores + (later + 1) * width - 1, 1);
    std::uint64_t own = group[r];
    if (own >= cells) continue;
    double *sums = scores + own * width, factor = weight ? first[start + r] * weight[r] : first[start + r];
    const double* q = chunk + r;
    Size j = 0;
    for (; j + LANES <= width; j += LANES, q += LANES * CHUNK) {
      Vec across;
      UNROLLED for (int l = 0; l < LANES; l++) across[l] = q[l * CHUNK];
      store(sums + j, fused(across, spread(factor), at(sums + j)));
    }
    UNROLLED for (int l = 0; l < LANES - 1; l++)
      if (j + l < width) sums[j + l] = fused(q[l * CHUNK], factor, sums[j + l]);
  }
}

template <bool Exact>
void combine_tiles(Tile& tile, Matrix coefficients, const Sinks& sinks) {
  const Size stored = sinks.stored, others = coefficients.rows - stored, size = tile.rows.size;
  const bool scores = sinks.scores;
  Buffer<double> values(2 * sinks.stored * PITCH), squares(ROWS), chunk(others * CHUNK);
  const Terms terms(coefficients, tile.rows.dense);
  while (tile.next()) {
    for (Size start = 0; start < tile.padded && !tile.empty(); start += CHUNK) {
      std::memset(&squares[start], 0, 8 * CHUNK);
      for (Size j = 0; j < coefficients.rows; j++) {
        for (Size i = j; i < tile.rows.n_inputs; i += coefficients.rows) {
          const char* ahead = tile.upcoming(i) + 8 * start;
          UNROLLED for (Size line = 0; line < 8 * CHUNK; line += 64) __builtin_prefetch(ahead + line, 0, 2);
        }
        Wide q[VECTORS];
        combine_chunk<Exact>(tile, coefficients, terms, j, start, q);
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
