// Z'WZ to about 97 bits, at four vector operations per product.
//
// Each running sum starts at four times the Cauchy-Schwarz bound of its total, so that it always
// stays within a factor of two of itself. Then next = fma(x, y, sum) moves it by a step that
// sum - next gives exactly (Sterbenz), and fma(x, y, sum - next) is the part of x*y that the step
// lost. The lost parts are small enough to add up in plain float64.
#pragma once
#include "tile.h"

namespace betahat {
namespace {

// Products of HEIGHT by 3 columns at a time: two registers each, and a few for the operands.
constexpr int HEIGHT = LANES == 4 ? 2 : 3;
constexpr Size GROUP = 6;   // a multiple of both sides
constexpr Size STRIP = 72;  // columns that stay in the second-level cache while the others pass
constexpr Size PATCH = STRIP + 8;  // `totals` writes past its three

class Accumulator {
 public:
  Accumulator(Tile& tile, Matrix gram)
      : tile(tile), rows(tile.rows), gram(gram), left(rows.n_products + GROUP), right(rows.n_products + GROUP),
        pitch(round_up(rows.dense, LANES > QUAD ? LANES : QUAD)), weighted(rows.weight < 0 ? 0 : 2 * rows.n_products * PITCH),
        across(rows.n_slots ? 2 * pitch * ROWS : 0), by_cell(2 * pitch * (rows.width - rows.dense)) {
    std::memset(by_cell.data, 0, 16 * pitch * (rows.width - rows.dense));
    for (Size c = 0; c < rows.n_products + GROUP; c++) left[c] = right[c] = {ZEROS, ZEROS, 0};
  }

  void add_tile(double weight_scale) {
    for (Size c = 0; c < rows.n_products; c++) left[c] = right[c] = tile.columns[c];
    if (rows.weight >= 0)
      for (Size c = 0; c < rows.n_products; c++) weigh(c, weight_scale);
    calls = owed = tile.fetched = 0;
    add_dense();
    calls_per_tile = calls;
    if (rows.n_slots) add_slots();
  }

  // Completes the Gram matrix, of which the tiles filled only part of the lower triangle.
  void finish() {
    const Matrix sums = interleaved(by_cell.data);
    for (Size s = 0; s < rows.n_slots; s++) {
      const Slot slot = rows.slots[s];
      for (Size i = slot.base; i < slot.base + rows.factors[slot.factor].cells; i++) {
        for (Size c = 0; c < rows.dense; c++) put(gram, i, c, get(sums, i - rows.dense, c));
        if (slot.column == 0) put(gram, i, i, get(gram, i, 0));  // a dummy is its own square
      }
    }
    std::memset(by_cell.data, 0, 16 * pitch * (rows.width - rows.dense));
    for (Size strip = 0; strip < gram.rows; strip += 8)
      for (Size i = strip; i < gram.rows; i++)
        for (Size j = strip; j < least(i, strip + 8); j++) put(gram, j, i, get(gram, i, j));
  }

 private:
  Tile& tile;
  const Rows& rows;
  Matrix gram;
  Buffer<Column> left, right;  // W Z and Z; both hold the weighted norm
  const Size pitch;            // the dense columns, filled out to whole vectors and quads
  Buffer<double> weighted, across, by_cell;
  Size calls = 0, calls_per_tile = 1, owed = 0;
  alignas(64) double patch_store[2 * GROUP * PATCH] = {};  // one tile's sums for a group of columns by a strip

  void weigh(Size c, double weight_scale) {
    double *hi = &weighted[2 * c * PITCH], *lo = hi + PITCH;
    const double *w = tile.input(rows.weight), *x_hi = right[c].hi, *x_lo = right[c].lo;
    Vec squares[2] = {};
    for (Size t = 0, end = tile.padded; t < end; t += 2 * LANES) UNROLLED for (int u = 0; u < 2; u++) {
      Size r = t + u * LANES;
      Wide x = Wide{at(x_hi + r), at(x_lo + r)} * (at(w + r) * weight_scale);
      store(hi + r, x.hi), store(lo + r, x.lo), squares[u] = fused(x.hi, at(x_hi + r), squares[u]);
    }
    right[c].norm = root(total(squares[0] + squares[1]));
    left[c] = {hi, lo, right[c].norm};
  }

  // The next tile's next input, if its turn has come. Turns are spread evenly over the calls of `multiply`, since
  // requests that come faster than memory answers stall the arithmetic. The tile fetches those that get none.
  const char* due(const char* otherwise) {
    if (owed <= 0 || tile.fetched == rows.n_inputs) return otherwise;
    return owed -= calls_per_tile, tile.upcoming[tile.fetched++];
  }

  // Left columns [i, i + Height) times right columns [j, j + 3), or the lower triangle of that, into
  // `patch`. Lows counts the sides that have low parts.
  template <int Height, bool Triangle, int Lows>
  __attribute__((noinline)) void multiply(Size i, Size j) {
    const Column *x = &left[i], *y = &right[j];
    // Memory idles during the arithmetic, so the next tile is fetched meanwhile; else the next group's columns.
    const Size next = least(i - i % GROUP + GROUP + calls++ % GROUP, rows.dense - 1);
    owed += rows.n_inputs;
    const char *ahead = due(reinterpret_cast<const char*>(left[next].hi)), *also = due(ahead);
    Vec sum[Height][3], lost[Height][3] = {};
    double start[Height][3];
    UNROLLED for (int a = 0; a < Height; a++)
      UNROLLED for (int b = 0; b < 3; b++) sum[a][b] = spread(start[a][b] = 4 * x[a].norm * y[b].norm);
    for (Size r = 0, end = tile.padded; r < end; r += LANES) {
      __builtin_prefetch(ahead + 8 * r, 0, 2), __builtin_prefetch(also + 8 * r, 0, 2);
      UNROLLED for (int b = 0; b < 3; b++) UNROLLED for (int a = Triangle ? b : 0; a < Height; a++) {
        Vec u = at(x[a].hi + r), v = at(y[b].hi + r), rest = pinned(sum[a][b]);
        sum[a][b] = pinned(fused(u, v, sum[a][b]));
        rest = fused(u, v, rest - sum[a][b]);
        if (Lows > 0) rest = fused(at(x[a].lo + r), v, rest);
        if (Lows > 1) rest = fused(u, at(y[b].lo + r), rest);
        lost[a][b] += rest;
      }
    }
    double* hi = patch_store + i % GROUP * PATCH + j % STRIP;
    UNROLLED for (int a = 0; a < Height; a++) {
      UNROLLED for (int b = 0; b < 3; b++) sum[a][b] = Triangle && b > a ? Vec{} : sum[a][b] - start[a][b];
      totals(sum[a], lost[a], hi + a * PATCH, hi + (GROUP + a) * PATCH);
    }
  }

  template <int Height, bool Triangle = false>
  void add_products(Size i, Size j) {
    if constexpr (Height > 1)
      if (i + Height > rows.dense) return add_products<Height - 1, Triangle>(i, j);
    if (i >= rows.dense) return;
    bool left_low = false, right_low = false;
    for (int a = 0; a < Height; a++) left_low |= left[i + a].lo != ZEROS;
    for (int b = 0; b < 3; b++) right_low |= right[j + b].lo != ZEROS;
    if (right_low) multiply<Height, Triangle, 2>(i, j);
    else if (left_low) multiply<Height, Triangle, 1>(i, j);
    else multiply<Height, Triangle, 0>(i, j);
  }

  void add_dense() {
    const Matrix patch{patch_store, patch_store + GROUP * PATCH, GROUP, PATCH};
    for (Size strip = 0; strip < rows.dense; strip += STRIP)
      for (Size i = strip; i < rows.dense; i += GROUP) {
        Matrix target{gram.hi + strip, gram.lo + strip, gram.rows, gram.columns};
        for (Size j = strip; j < least(i, strip + STRIP); j += 3) {
          // The Gram matrix is out of cache. All at once, these would stall the arithmetic.
          for (Size a = i + j % 2 * 3; a < least(i + j % 2 * 3 + 3, rows.dense) && rows.dense > STRIP; a++)
            __builtin_prefetch(gram.hi + a * gram.columns + j + 3, 1, 2), __builtin_prefetch(gram.lo + a * gram.columns + j + 3, 1, 2);
          for (Size a = i; a < i + GROUP; a += HEIGHT) add_products<HEIGHT>(a, j);
        }
        if (i < strip + STRIP) {
          add_products<3, true>(i, i);
          add_products<HEIGHT>(i + 3, i);
          if (HEIGHT == 2) add_products<1>(i + 5, i);
          add_products<3, true>(i + 3, i + 3);
        }
        // Whole vectors where there is room: `finish` overwrites what they leave above the diagonal.
        for (Size a = i; a < least(i + GROUP, rows.dense); a++) {
          const Size width = least(a + 1 - strip, STRIP), whole = round_up(width, LANES);
          add_row(target, a, {1, 0}, patch, a - i, 0, strip + whole <= gram.columns ? whole : width);
        }
      }
  }

  // A factor's cell picks the row that a row of data is added to.
  void add_slots() {
    const Matrix rowwise = interleaved(across.data);
    for (Size c = 0; c < pitch; c += QUAD) {
      const double *hi[QUAD], *lo[QUAD];
      for (int j = 0; j < QUAD; j++) {
        const Column column = c + j < rows.dense ? right[c + j] : Column{ZEROS, ZEROS, 0};
        hi[j] = column.hi, lo[j] = column.lo;
      }
      for (Size r = 0, end = tile.padded; r < end; r += QUAD) {
        Square his(hi, r), los(lo, r);
        UNROLLED for (int l = 0; l < QUAD; l++)
          store(rowwise.hi + (r + l) * 2 * pitch + c, his[l]), store(rowwise.lo + (r + l) * 2 * pitch + c, los[l]);
      }
    }
    for (Size s = 0; s < rows.n_slots; s++) {
      const Slot slot = rows.slots[s];
      const Column x = left[slot.column];  // zero in dropped rows
      const std::int32_t* cell = tile.codes(slot.factor);
      const Matrix sums = interleaved(&by_cell[(slot.base - rows.dense) * 2 * pitch]);
      // `width` is `pitch`, written so that the compiler knows it to be whole vectors.
      for (Size r = 0, end = tile.count, width = pitch / LANES * LANES; r < end; r++)
        add_row(sums, cell[r], {x.hi[r], x.lo[r]}, rowwise, r, 0, width);
      for (Size t = 0; t < s + (slot.column != 0); t++) add_pairs(slot, rows.slots[t]);
    }
  }

  void add_pairs(Slot slot, Slot other) {
    const Column x = left[slot.column], y = right[other.column];
    const std::int32_t *i = tile.codes(slot.factor), *j = tile.codes(other.factor);
    const Size corner = slot.base * gram.columns + other.base, end = tile.count;
    const Matrix pairs{gram.hi + corner, gram.lo + corner, 0, gram.columns};
    if (rows.weight < 0 && slot.column == 0 && other.column == 0)  // counts, which add exactly
      for (Size r = 0; r < end; r++) pairs.hi[i[r] * pairs.columns + j[r]] += x.hi[r];
    else
      for (Size r = 0; r < end; r++) add(pairs, i[r], j[r], Scalar{x.hi[r], x.lo[r]} * Scalar{y.hi[r], y.lo[r]});
  }

  // Rows of the dense columns, each with its low parts beside it, so that it spans few cache lines.
  Matrix interleaved(double* data) const { return {data, data + pitch, 0, 2 * pitch}; }
};

// The sum of the logarithms of a tile's kept weights, from one call of log.
double log_weight(const Tile& tile) {
  typedef std::uint64_t Bits __attribute__((vector_size(8 * LANES)));
  constexpr std::uint64_t MANTISSA = (std::uint64_t(1) << 52) - 1, ONE = std::uint64_t(1023) << 52;
  const double* w = tile.input(tile.rows.weight);
  Vec mantissas = spread(1);  // each is below 2, so their product is finite
  Bits exponents = {};
  for (Size r = 0; r < tile.padded; r += LANES) {
    const Vec x = at(w + r);
    const Mask subnormal = (x > 0) & (x < 0x1p-1022);  // these have no exponent until they are scaled up
    const Bits bits = Bits(subnormal ? x * 0x1p64 : x);
    exponents += (bits >> 52) - Bits(subnormal & 64), mantissas *= Vec((bits & MANTISSA) | ONE);
  }
  double product = 1;
  for (int l = 0; l < LANES; l++) product *= mantissas[l];
  return __builtin_log(product) + double(Size(total(exponents)) - 1023 * tile.n_kept) * 0.6931471805599453;
}

// `scale` multiplies each product, and its last entry the weights.
void gram_of(const Rows& rows, double* origin, const double* scale, Matrix gram, RowMask& seen) {
  Tile tile(rows, origin, scale, seen);
  Accumulator accumulator(tile, gram);
  while (tile.next()) {
    if (tile.empty()) continue;
    accumulator.add_tile(scale[rows.n_products]);
    if (rows.weight >= 0) seen.log_weight += log_weight(tile);
  }
  for (Size c = 0; c < rows.dense; c++)
    if (origin[c] != origin[c]) origin[c] = 0;
  accumulator.finish();
}

}  // namespace
}  // namespace betahat
