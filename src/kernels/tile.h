// Brings a few hundred rows into cache: masked, multiplied out, and shifted by their origins.
// Every pass over rows starts here, so all of them keep the same rows and see the same values.
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

constexpr Size ROWS = 384;       // nine columns of them fit the first-level cache
constexpr Size CHUNK = 32;        // a tile is padded to a multiple of this
constexpr Size PITCH = ROWS + 8;  // columns a power of two apart would share cache sets

alignas(64) const double ZEROS[ROWS] = {};

typedef std::uint32_t Words __attribute__((vector_size(8 * LANES)));

// Odd multipliers, one per word of a tile, that make the fingerprint depend on position.
struct Keys {
  alignas(64) std::uint32_t word[2 * ROWS] = {};
  constexpr Keys() {
    std::uint64_t state = 1;
    for (auto& key : word) key = std::uint32_t((state = state * 6364136223846793005u + 1442695040888963407u) >> 32) | 1;
  }
};
constexpr Keys KEYS;

struct Extent {
  double lowest, highest, squares;  // `squares` is NaN where a value is
};

struct Column {
  const double *hi, *lo;  // lo is ZEROS where hi is exact
  double norm;            // at least the Euclidean norm
};

class Tile {
 public:
  const Rows& rows;
  Size first = 0, count = 0, padded = 0, n_holes = 0;
  Buffer<Column> columns;  // one per product, zero in dropped rows
  Size holes[ROWS];        // dropped rows and padding

  // A NaN in `origin` asks for one to be chosen. `scale` may be null.
  Tile(const Rows& rows, double* origin, const double* scale, Census& census)
      : rows(rows), columns(rows.n_products), origin(origin), scale(scale), census(census),
        staged(rows.n_inputs * PITCH), formed(2 * rows.n_products * PITCH), extents(rows.n_inputs),
        staged_codes(rows.n_factors * ROWS), effects(rows.n_layers * rows.dense * PITCH) {
    restrict_to(0, rows.size);
  }

  // Start again, on rows [from, to).
  void restrict_to(Size from, Size to) {
    first = from, count = 0, last = to;
    for (Size i = 0; i < rows.n_inputs; i++) census.ranges[2 * i] = INFINITY, census.ranges[2 * i + 1] = -INFINITY;
  }

  double* input(Size i) const { return &staged[i * PITCH]; }
  std::int32_t* codes(Size factor) const { return &staged_codes[factor * ROWS]; }
  bool kept(Size r) const { return census.keep[first + r]; }
  bool empty() const { return n_holes == padded; }

  bool next() {
    first += count;
    if (first >= last) return false;
    count = least(ROWS, last - first);
    padded = (count + CHUNK - 1) / CHUNK * CHUNK;
    for (Size i = 0; i < rows.n_inputs; i++) stage(i);
    mask();
    if (empty()) return true;
    for (Size i = 0; i < rows.n_inputs; i++) clear_holes(i);
    for (Size layer = 0; layer < rows.n_layers; layer++) look_up(layer);
    for (Size c = 0; c < rows.n_products; c++) form(c);
    return true;
  }

  // Where input i continues after this tile, for a prefetch that runs beside the arithmetic.
  // Columns of a row-major array take turns through the memory that they share. With nothing to
  // fetch it is memory in use: a prefetch of a page never touched costs a page walk each time.
  const char* upcoming(Size i) const {
    if (i >= rows.n_inputs || first + 2 * ROWS > rows.size) return reinterpret_cast<const char*>(KEYS.word);
    Input in = rows.inputs[i];
    Size turn = in.stride > 8 ? i % (in.stride / 8) : 0;
    return in.stride < 8 ? in.data : in.data + (first + count) * in.stride + turn * 8 * (ROWS - 1);
  }

 private:
  double* origin;
  const double* scale;
  Census& census;
  Buffer<double> staged, formed;
  Buffer<Extent> extents;
  Buffer<std::int32_t> staged_codes;
  Buffer<double> effects;  // by layer, dense column and row
  Size last = 0, donor = 0;  // the donor is the first kept row

  const double* low_part(Size i) const { return rows.inputs[i].low < 0 ? ZEROS : input(rows.inputs[i].low); }

  void absorb(std::uint32_t hash) {
    std::uint64_t mixed = (census.fingerprint ^ hash) * 0x9E3779B97F4A7C15u;
    census.fingerprint = mixed ^ (mixed >> 29);
  }

  // Copies and measures a column in one sweep.
  template <bool Fingerprint>
  Extent sweep(const void* source, double* to) {
    const char* from = static_cast<const char*>(source);
    Vec lowest[2] = {spread(INFINITY), spread(INFINITY)}, highest[2] = {-lowest[0], -lowest[0]}, squares[2] = {};
    Words hash = {};
    for (Size r = 0, end = padded; r < end; r += 2 * LANES) UNROLLED for (int u = 0; u < 2; u++) {
      Vec x = at(from + 8 * (r + u * LANES));
      store(to + r + u * LANES, x);
      lowest[u] = lower(x, lowest[u]), highest[u] = higher(x, highest[u]), squares[u] = fused(x, x, squares[u]);
      // The shift brings the sign into the low bits, where changes cannot cancel in pairs.
      if (Fingerprint) hash += (Words(x) ^ Words(x) >> 16) * at<Words>(KEYS.word + 2 * (r + u * LANES));
    }
    Vec low = lower(lowest[0], lowest[1]), high = higher(highest[0], highest[1]);
    Extent extent{low[0], high[0], total(squares[0] + squares[1])};
    for (int l = 1; l < LANES; l++) {
      if (low[l] < extent.lowest) extent.lowest = low[l];
      if (high[l] > extent.highest) extent.highest = high[l];
    }
    std::uint32_t sum = 0;
    for (int l = 0; l < 2 * LANES; l++) sum += hash[l];
    if (Fingerprint) absorb(sum);
    return extent;
  }

  void stage(Size i) {
    Size stride = rows.inputs[i].stride, n = count;
    const char* from = rows.inputs[i].data + first * stride;
    double* to = input(i);
    if (stride != 8 || count != padded) {
      UNROLLED for (Size r = 0; r < n; r++) std::memcpy(to + r, from + r * stride, 8);
      for (Size r = count; r < padded; r++) to[r] = to[0];
      from = reinterpret_cast<const char*>(to);
    }
    extents[i] = i < rows.watched_inputs ? sweep<true>(from, to) : sweep<false>(from, to);
  }

  // Drops the rows that are `bad`, and books those still kept to `reason`.
  template <class Test>
  void drop(Size reason, Test bad) {
    bool* keep = census.keep + first;
    for (Size start = 0; start < count; start += CHUNK) {
      Size any = 0;
      for (Size r = 0; r < CHUNK; r++) any |= bad(start + r);
      if (!any) continue;
      Size found = n_holes;
      for (Size r = start; r < least(start + CHUNK, count); r++)
        if (bad(r) && keep[r]) keep[r] = false, holes[n_holes++] = r;
      census.dropped[reason] += n_holes - found;
    }
  }

  void mask() {
    std::memset(census.keep + first, 1, count);
    n_holes = 0;
    for (Size r = count; r < padded; r++) holes[n_holes++] = r;
    for (Size i = 0; i < rows.watched_inputs; i++)
      if (extents[i].squares != extents[i].squares) drop(i, [x = input(i)](Size r) { return x[r] != x[r]; });
    for (Size f = 0; f < rows.n_factors; f++) {
      std::int32_t* code = codes(f);
      std::memcpy(code, rows.factors[f].codes + first, 4 * count);
      std::memset(code + count, 0, 4 * (padded - count));
      std::uint32_t hash = 0, top = 0, cells = std::uint32_t(rows.factors[f].cells);
      for (Size r = 0, end = padded; r < end; r++) {
        std::uint32_t word = code[r];
        hash += word * KEYS.word[r], top = word > top ? word : top;
      }
      absorb(hash);
      if (top >= cells) drop(rows.watched_inputs + f, [=](Size r) { return std::uint32_t(code[r]) >= cells; });
    }
    if (rows.weight >= 0 && extents[rows.weight].lowest <= 0)
      drop(rows.watched_inputs + rows.n_factors, [w = input(rows.weight)](Size r) { return w[r] == 0; });
    for (Size f = 0; f < rows.n_factors; f++)
      for (Size h = 0; h < n_holes; h++) codes(f)[holes[h]] = 0;
    for (donor = 0; donor < count && !kept(donor);) donor++;
  }

  void fill_holes(double* x, double value) const {
    for (Size h = 0; h < n_holes; h++) x[holes[h]] = value;
  }

  // The extent of the kept rows, which leaves zeros in the others.
  Extent measure_kept(double* x) {
    fill_holes(x, x[donor]);
    Extent extent = sweep<false>(x, x);
    fill_holes(x, 0);
    return extent;
  }

  void clear_holes(Size i) {
    if (n_holes) extents[i] = measure_kept(input(i));
    double* range = census.ranges + 2 * i;
    if (extents[i].lowest < range[0]) range[0] = extents[i].lowest;
    if (extents[i].highest > range[1]) range[1] = extents[i].highest;
  }

  // With many levels each row's effects are a cache miss, so they are asked for well ahead.
  void look_up(Size layer) {
    const Layer from = rows.layers[layer];
    const Size width = rows.dense - 1, end = count, ahead = first + 2 * ROWS <= rows.size ? CHUNK : 0;
    const std::int32_t* code = from.factor.codes + first;
    auto cell = [&](Size r) { return from.values + (std::uint64_t(code[r]) < std::uint64_t(from.factor.cells) ? code[r] : 0) * width; };
    double* to = &effects[(layer * rows.dense + 1) * PITCH];
    for (Size r = 0; r < end; r++) {
      const double* later = cell(r + ahead);
      __builtin_prefetch(later), __builtin_prefetch(later + width - 1);
      const double* values = cell(r);
      _Pragma("GCC unroll 4") for (Size c = 0; c < width; c++) to[c * PITCH + r] = values[c];
    }
    for (Size c = 0; c < width; c++) fill_holes(to + c * PITCH, 0);
  }

  // A column far from zero (timestamps, years) takes its first value as origin.
  static double choose_origin(double value, Extent extent) {
    return 16 * (extent.highest - extent.lowest) < __builtin_fabs(value) ? value : 0;
  }

  void form(Size c) {
    Product product = rows.products[c];
    double *hi = &formed[2 * c * PITCH], *lo = hi + PITCH, factor = scale ? scale[c] : 1;
    const Size *operand = rows.operands + product.first, degree = product.last - product.first, end = padded;
    if (degree == 0) {
      for (Size r = 0; r < end; r += LANES) store(hi + r, spread(factor));
      fill_holes(hi, 0);
      columns[c] = {hi, ZEROS, factor * __builtin_sqrt(double(count))};
      return;
    }
    const double *from_hi = input(operand[0]), *from_lo = low_part(operand[0]);
    for (Size d = 1; d < degree; d++, from_hi = hi, from_lo = lo) {
      const double *next = input(operand[d]), *next_lo = low_part(operand[d]);
      for (Size r = 0; r < end; r += LANES) {
        Wide x = Wide{at(from_hi + r), at(from_lo + r)} * Wide{at(next + r), at(next_lo + r)};
        store(hi + r, x.hi), store(lo + r, x.lo);
      }
    }
    Extent extent = extents[operand[0]];
    if (c < rows.dense && rows.n_layers) {
      for (Size r = 0; r < end; r += LANES) {
        Vec x = at(from_hi + r);
        for (Size layer = 0; layer < rows.n_layers; layer++) x -= at(&effects[(layer * rows.dense + c) * PITCH + r]);
        store(hi + r, x + at(from_lo + r));
      }
      from_hi = hi, from_lo = ZEROS, extent = measure_kept(hi);
    }
    if (c < rows.dense && origin[c] != origin[c])
      origin[c] = choose_origin(from_hi[donor], from_lo == lo ? measure_kept(hi) : extent);
    double shift = c < rows.dense ? origin[c] : 0;
    if (shift == 0 && factor == 1 && from_lo == ZEROS) {
      columns[c] = {from_hi, ZEROS, __builtin_sqrt(extent.squares)};
      return;
    }
    // The subtraction keeps what it rounds away, so it is exact whatever the origin.
    for (Size r = 0; r < end; r += LANES) {
      Wide x = Wide{at(from_hi + r), at(from_lo + r)} + Wide{spread(-shift), Vec{}};
      store(hi + r, x.hi * factor), store(lo + r, x.lo * factor);
    }
    fill_holes(hi, 0), fill_holes(lo, 0);
    Extent rest = sweep<false>(lo, lo);
    columns[c] = {hi, rest.lowest == 0 && rest.highest == 0 ? ZEROS : lo, __builtin_sqrt(sweep<false>(hi, hi).squares)};
  }
};

}  // namespace
}  // namespace betahat
