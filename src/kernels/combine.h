// Linear combinations of each row's raw columns: fitted values, residuals, leverage and scores.
#pragma once
#include <initializer_list>

#include "tile.h"

namespace betahat {
namespace {

constexpr int VECTORS = CHUNK / LANES;

// The dense columns that each combination uses. Most use few: Q's are triangular.
struct Terms {
  Buffer<Size> starts;
  Buffer<std::int32_t> columns;
  Buffer<std::int32_t> plain;  // the dense column that a combination is, as it stands; or -1

  Terms(Matrix coefficients, const Rows& rows)
      : starts(coefficients.rows + 1), columns(coefficients.rows * rows.dense), plain(coefficients.rows) {
    starts[0] = 0;
    for (Size j = 0, count = 0; j < coefficients.rows; starts[++j] = count) {
      Size used = 0;
      for (Size c = 0; c < rows.width; c++) {
        if (get(coefficients, j, c).hi == 0) continue;
        plain[j] = c < rows.dense && get(coefficients, j, c).hi == 1 ? std::int32_t(c) : -1, used++;
        if (c < rows.dense) columns[count++] = std::int32_t(c);
      }
      if (used != 1) plain[j] = -1;
    }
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
  for (Size r = 0, end = tile.count; r < end; r++) to[tile.first + r] = tile.alive[r] ? from[r] : NAN;
}

// Adds up weight * q[0] * q[j], or weight * q[j]^2, by group, for each of the sinks' tables.
class ScoreSums {
 public:
  ScoreSums(Tile& tile, const Sinks& sinks) : tile(tile), sinks(sinks), cells(sinks.n_scores * REACH), missed(sinks.n_scores) {}

  void start_tile() {
    for (Size s = 0; s < sinks.n_scores; s++) missed[s] = tile.locate(sinks.scores[s], &cells[s * REACH]);
  }

  // For the CHUNK rows from `start`, at which `first` and each of `others` point.
  template <bool Squared>
  INLINE void add(Size start, const double* first, const double* const* others) {
    for (Size s = 0; s < sinks.n_scores; s++) {
      const Table sums = sinks.scores[s];
      double* const* cell = &cells[s * REACH + start];
      Vec factor[VECTORS];
      UNROLLED for (int v = 0; v < VECTORS; v++) factor[v] = Squared ? spread(1) : at(first + v * LANES);
      for (Size input : {tile.rows.weight, sums.by})
        if (input >= 0) UNROLLED for (int v = 0; v < VECTORS; v++) factor[v] *= at(tile.input(input) + start + v * LANES);
      for (Size c = 0; c < sums.width; c += QUAD) {
        const double* q[QUAD] = {others[c], others[c + 1], others[c + 2], others[c + 3]};
        const bool ask = missed[s];
        tile.fetch_more();
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          if (ask) Tile::fetch_rows(cell + v * LANES, c);
          Band scores;
          UNROLLED for (int j = 0; j < QUAD; j++) scores[j] = at(q[j] + v * LANES) * factor[v];
          if (Squared) UNROLLED for (int j = 0; j < QUAD; j++) scores[j] *= at(q[j] + v * LANES);
          scores.add_to(cell + v * LANES, c);
        }
      }
    }
  }

 private:
  Tile& tile;
  const Sinks& sinks;
  Buffer<double*> cells;
  Buffer<bool> missed;
};

template <bool Exact>
void combine_tiles(Tile& tile, Matrix coefficients, const Sinks& sinks) {
  const Rows& rows = tile.rows;
  const Size stored = sinks.stored, others = coefficients.rows - stored;
  Buffer<double> values(2 * stored * PITCH), squares(ROWS), chunk(others * CHUNK);
  Buffer<const double*> summed(others + QUAD);
  for (Size j = 0; j < others + QUAD; j++) summed[j] = ZEROS;
  const Terms terms(coefficients, rows);
  ScoreSums scores(tile, sinks);
  while (tile.next()) {
    if (!tile.empty()) scores.start_tile();
    for (Size start = 0; start < tile.padded && !tile.empty(); start += CHUNK) {
      Vec sum[VECTORS] = {};
      for (Size j = 0; j < coefficients.rows; j++) {
        if (j >= stored && sinks.n_scores && terms.plain[j] >= 0) {
          summed[j - stored] = tile.columns[terms.plain[j]].hi + start;
          continue;
        }
        Wide q[VECTORS];
        tile.fetch_more();
        combine_chunk<Exact>(tile, coefficients, terms, j, start, q);
        if (j < stored || sinks.n_scores) {
          double* to = j < stored ? &values[2 * j * PITCH + start] : &chunk[(j - stored) * CHUNK];
          UNROLLED for (int v = 0; v < VECTORS; v++) store(to + v * LANES, q[v].hi);
          if (j >= stored) summed[j - stored] = to;
          else if (Exact) UNROLLED for (int v = 0; v < VECTORS; v++) store(to + PITCH + v * LANES, q[v].lo);
        } else {
          UNROLLED for (int v = 0; v < VECTORS; v++) sum[v] = fused(q[v].hi, q[v].hi, sum[v]);
        }
      }
      UNROLLED for (int v = 0; v < VECTORS; v++) store(&squares[start + v * LANES], sum[v]);
      if (stored) scores.add<false>(start, &values[start], summed.data);
      else scores.add<true>(start, nullptr, summed.data);
    }
    for (Size j = 0; j < stored; j++) {
      if (sinks.values) copy_out(tile, &values[2 * j * PITCH], sinks.values + j * rows.size);
      if (Exact && sinks.lows) copy_out(tile, &values[(2 * j + 1) * PITCH], sinks.lows + j * rows.size);
    }
    if (sinks.squares) copy_out(tile, squares.data, sinks.squares);
  }
}

void combine(const Rows& rows, double* origin, Matrix coefficients, bool exact, const Sinks& sinks, RowMask& seen) {
  Tile tile(rows, origin, nullptr, seen, coefficients.rows);
  if (exact) combine_tiles<true>(tile, coefficients, sinks);
  else combine_tiles<false>(tile, coefficients, sinks);
}

}  // namespace
}  // namespace betahat
