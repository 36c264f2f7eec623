// Brings a few hundred rows into cache: masked, multiplied out, and shifted by their origins.
// Every pass over rows starts here, so all of them keep the same rows and see the same values.
#pragma once
#include "quad.h"
#include "runs.h"

namespace betahat {
namespace {

constexpr Size ROWS = 384;       // nine columns of them fit the first-level cache
constexpr Size CHUNK = 32;        // a tile is padded to a multiple of this
constexpr Size LATER = 64, REACH = ROWS + LATER;  // rows of tables are asked for so far ahead
constexpr Size PITCH = ROWS + 8;  // columns a power of two apart would share cache sets
// NumPy's arrays start within a cache line, so a tile shares its first with the one before and ends in one more.
// Asking for each line by its end fetches that one too.
constexpr Size LINE_END = 60;

alignas(64) const double ZEROS[ROWS] = {};

struct Ones {
  alignas(64) double values[ROWS] = {};
  constexpr Ones() {
    for (double& value : values) value = 1;
  }
};
constexpr Ones ONES;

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

// All the lanes of a vector, merged by halves.
template <int Count = LANES, class T, class Merge>
INLINE auto folded(T v, Merge merge) {
  UNROLLED for (int half = Count / 2; half; half /= 2) {
    T other;
    UNROLLED for (int l = 0; l < Count; l++) other[l] = v[l ^ half];
    v = merge(v, other);
  }
  return +v[0];
}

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
  Size first = 0, count = 0, padded = 0, n_kept = 0;
  Buffer<Column> columns;                // one per product, zero in dropped rows
  Buffer<const char*> upcoming;          // where each input goes on
  Size fetched = 0;                      // so many of those the caller prefetches, beside its arithmetic
  alignas(64) std::int64_t alive[ROWS];  // a Mask of the kept rows

  // A NaN in `origin` asks for one to be chosen. `scale` may be null. No table has rows wider than `widest`.
  Tile(const Rows& rows, double* origin, const double* scale, RowMask& seen, Size widest = 0)
      : rows(rows), columns(rows.n_products), upcoming(rows.n_inputs), origin(origin), scale(scale), seen(seen),
        staged(rows.n_inputs * PITCH), formed((2 * rows.n_products + 1) * PITCH), spare(widest + rows.dense + QUAD),
        extents(rows.n_inputs), runs(rows.n_inputs), staged_codes(rows.n_factors * ROWS), cells(rows.n_layers * REACH),
        missed(rows.n_layers), left_squares(rows.n_layers ? rows.dense + QUAD : 0) {
    for (Size i = 0; i < rows.n_inputs; i++) runs[i] = rows.inputs[i].runs;
    std::memset(spare.data, 0, 8 * (widest + rows.dense + QUAD));
    restrict_to(0, rows.size);
  }

  // Go on with rows [from, to), which lie after all those read so far.
  void restrict_to(Size from, Size to) {
    first = from, count = 0, last = to;
    for (Size i = 0; i < rows.n_inputs; i++) seen.ranges[2 * i] = INFINITY, seen.ranges[2 * i + 1] = -INFINITY;
  }

  double* input(Size i) const { return &staged[i * PITCH]; }
  std::int32_t* codes(Size factor) const { return &staged_codes[factor * ROWS]; }
  bool empty() const { return n_kept == 0; }

  bool next() {
    first += count;
    if (first >= last) return false;
    count = least(ROWS, last - first), padded = round_up(count, CHUNK);
    if (n_kept < ROWS || count < ROWS) std::memset(alive, 0xFF, 8 * count), std::memset(alive + count, 0, 8 * (padded - count));
    n_kept = count, asked = least(fetched, rows.n_inputs) * (ROWS / CHUNK);
    pace = turns ? (rows.n_inputs * (ROWS / CHUNK) - asked + turns - 1) / turns : 0, turns = 0;
    for (Size i = 0; i < rows.n_inputs; i++) stage(i);
    for (Size f = 0; f < rows.n_factors; f++) stage_codes(f);
    finish_mask();
    if (empty()) return true;
    for (Size i = 0; i < rows.n_inputs; i++) record_range(i);
    for (Size c = 0; c < rows.n_products; c++) multiply_out(c);
    if (rows.n_layers) take_out_effects();
    for (Size c = 1; c < rows.n_products; c++) shift(c);
    return true;
  }

  // Memory idles during arithmetic, so loops that take long call this at each turn. It asks for the next tile's
  // inputs at the pace that would just have fetched them all during the last tile.
  INLINE void fetch_more() {
    turns++;
    for (Size end = least(asked + pace, rows.n_inputs * (ROWS / CHUNK)); asked < end; asked++) {
      const char* ahead = upcoming[asked / (ROWS / CHUNK)] + asked % (ROWS / CHUNK) * 8 * CHUNK;
      UNROLLED for (int line = 0; line < CHUNK / 8; line++) __builtin_prefetch(ahead + 64 * line, 0, 2);
    }
  }

  // Where each row, and each of the next tile's first few, has its row of a table. Those without one share a spare row.
  // Rows that come in order are fetched from here. Returns whether the caller has to `fetch_rows`.
  bool locate(const Table table, double** found) const {
    const std::int32_t* code = table.factor.codes + first;
    const std::uint32_t cells = std::uint32_t(table.factor.cells), width = std::uint32_t(table.width);
    const Size known = count < ROWS ? count : least(REACH, rows.size - first);
    double* const none = spare.data;
    std::uint32_t lowest = cells;
    std::int32_t highest = 0;
    for (Size r = 0; r < known; r++) {
      const std::uint32_t cell = code[r];
      found[r] = cell < cells ? table.values + std::uint64_t(cell) * width : none;
      lowest = cell < lowest ? cell : lowest, highest = code[r] > highest ? code[r] : highest;
    }
    for (Size r = known; r < REACH; r++) found[r] = none;
    for (Size r = REACH; r < least(REACH + ROWS, rows.size - first); r += 16) __builtin_prefetch(code + r, 0, 2);
    if (Size(cells) * width <= CACHED) return false;
    const Size last = Size(highest) * width, stretch = last - Size(lowest) * width;
    if (stretch > ROWS) return true;
    for (Size j = last; j < least(last + stretch + 8, Size(cells) * width); j += 8) __builtin_prefetch(table.values + j, 1);
    return false;
  }

  // Asks for place c of the rows that are LATER than a vector's, if that is on another cache line.
  static INLINE void fetch_rows(double* const* found, Size c) {
    if (c % (2 * QUAD) == 0) UNROLLED for (int l = 0; l < LANES; l++) __builtin_prefetch(found[LATER + l] + c, 1);
  }

 private:
  static constexpr Size CACHED = 4096;  // so many values stay in the first-level cache
  double* origin;
  const double* scale;
  RowMask& seen;
  Buffer<double> staged, formed, spare;
  Buffer<Extent> extents;
  Buffer<const Run*> runs;  // the one that each input has reached
  Buffer<std::int32_t> staged_codes;
  Buffer<double*> cells;     // the rows of each layer,
  Buffer<bool> missed;       // and whether they have to be fetched
  Buffer<Vec> left_squares;  // of what the layers leave of each column
  Size last = 0, turns = 0, pace = 0, asked = 0;  // the last two count chunks of an input

  double* room(Size c) const { return &formed[2 * c * PITCH]; }  // for a column, and at PITCH for its low part
  const double* low_part(Size i) const { return rows.inputs[i].low < 0 ? ZEROS : input(rows.inputs[i].low); }

  void mix_in(std::uint32_t hash) {
    std::uint64_t mixed = (seen.fingerprint ^ hash) * 0x9E3779B97F4A7C15u;
    seen.fingerprint = mixed ^ (mixed >> 29);
  }

  enum Sweep { PLAIN, WATCHED, MASKED };

  // Copies and measures a column. WATCHED adds it to the fingerprint; MASKED zeroes and ignores dropped rows.
  template <Sweep Kind>
  INLINE Extent sweep(const void* source, double* to, const char* ahead = nullptr) {
    const char* from = static_cast<const char*>(source);
    Vec lowest[2] = {spread(INFINITY), spread(INFINITY)}, highest[2] = {-lowest[0], -lowest[0]}, squares[2] = {};
    Words hash = {};
    for (Size t = 0, end = padded; t < end; t += 2 * LANES) UNROLLED for (int u = 0; u < 2; u++) {
      const Size r = t + u * LANES;
      Vec x = at(from + 8 * r), or_nan = x;
      if (Kind == MASKED) or_nan = Vec(Mask(x) | ~at<Mask>(alive + r)), x = only(at<Mask>(alive + r), x);
      store(to + r, x);
      if (ahead && u * LANES % 8 == 0) __builtin_prefetch(ahead + 8 * r, 0, 2);
      lowest[u] = lower(or_nan, lowest[u]), highest[u] = higher(or_nan, highest[u]), squares[u] = fused(x, x, squares[u]);
      // The shift brings the sign into the low bits, where changes cannot cancel in pairs.
      if (Kind == WATCHED) hash += (Words(x) ^ Words(x) >> 16) * at<Words>(KEYS.word + 2 * r);
    }
    if (Kind == WATCHED) mix_in(folded<2 * LANES>(hash, [](Words a, Words b) { return a + b; }));
    return {folded(lower(lowest[0], lowest[1]), [](Vec a, Vec b) { return lower(a, b); }),
            folded(higher(highest[0], highest[1]), [](Vec a, Vec b) { return higher(a, b); }), total(squares[0] + squares[1])};
  }

  void stage(Size i) {
    while (runs[i]->last <= first) runs[i]++;
    const Run run = *runs[i];
    const char* from = run.data + (first - run.first) * run.stride;
    // Columns of a row-major array take turns through the memory that they share. With nothing to
    // fetch it is memory in use: a prefetch of a page never touched costs a page walk each time.
    if (run.stride < 8 || first + 2 * ROWS > run.last) upcoming[i] = reinterpret_cast<const char*>(KEYS.word);
    else upcoming[i] = from + count * run.stride + LINE_END + (run.stride > 8 ? i % (run.stride / 8) * 8 * (ROWS - 1) : 0);
    double* to = input(i);
    if (run.stride != 8 || run.valid || count != padded || first + count > run.last) {
      copy_rows(runs[i], first, first + count, to);
      for (Size r = count; r < padded; r++) to[r] = to[0];
      from = reinterpret_cast<const char*>(to);
    }
    const char* ahead = i < fetched || pace ? nullptr : upcoming[i];
    extents[i] = i < rows.watched_inputs ? sweep<WATCHED>(from, to, ahead) : sweep<PLAIN>(from, to, ahead);
    if (i < rows.watched_inputs && extents[i].squares != extents[i].squares)
      drop_unless(i, [=](Size r) { return Mask(at(to + r) == at(to + r)); });
  }

  // Keeps the rows that are `good`, and books those that it is the first to drop to `reason`.
  template <class Test>
  void drop_unless(Size reason, Test good) {
    Mask lost = {};
    for (Size r = 0, end = padded; r < end; r += LANES) {
      Mask before = at<Mask>(alive + r), after = before & good(r);
      store(alive + r, after), lost += after - before;
    }
    seen.dropped[reason] += total(lost), n_kept -= total(lost);
  }

  void stage_codes(Size f) {
    typedef std::uint32_t Codes __attribute__((vector_size(4 * LANES)));
    std::int32_t* code = codes(f);
    const std::int32_t* from = rows.factors[f].codes + first;
    std::memcpy(code, from, 4 * count), std::memset(code + count, 0, 4 * (padded - count));
    for (Size r = count; r < least(2 * count, rows.size - first); r += 16) __builtin_prefetch(from + r + LINE_END / 4, 0, 2);
    std::uint32_t hash = 0, top = 0, cells = std::uint32_t(rows.factors[f].cells);
    for (Size r = 0, end = padded; r < end; r++) {
      std::uint32_t word = code[r];
      hash += word * KEYS.word[r], top = word > top ? word : top;
    }
    mix_in(hash);
    if (top < cells) return;
    drop_unless(rows.watched_inputs + f, [=](Size r) { return __builtin_convertvector(at<Codes>(code + r) < cells, Mask); });
    for (Size r = 0, end = padded; r < end; r++) code[r] = std::uint32_t(code[r]) < cells ? code[r] : 0;
  }

  void finish_mask() {
    if (rows.weight >= 0 && extents[rows.weight].lowest <= 0)
      drop_unless(rows.watched_inputs + rows.n_factors, [w = input(rows.weight)](Size r) { return Mask(at(w + r) != 0); });
    bool* keep = seen.keep + first;
    if (n_kept == count) std::memset(keep, 1, count);
    else for (Size r = 0, end = count; r < end; r++) keep[r] = alive[r] & 1;
  }

  void record_range(Size i) {
    if (n_kept < padded) extents[i] = sweep<MASKED>(input(i), input(i));
    double* range = seen.ranges + 2 * i;
    if (extents[i].lowest < range[0]) range[0] = extents[i].lowest;
    if (extents[i].highest > range[1]) range[1] = extents[i].highest;
  }

  void multiply_out(Size c) {
    const Product product = rows.products[c];
    const Size *operand = rows.operands + product.first, degree = product.last - product.first, end = padded;
    double *hi = room(c), *lo = hi + PITCH;
    if (degree == 0) {
      for (Size r = 0; r < end && n_kept < padded; r += LANES) store(hi + r, only(at<Mask>(alive + r), spread(1)));
      columns[c] = {n_kept < padded ? hi : ONES.values, ZEROS, root(double(count))};
      return;
    }
    Column x{input(operand[0]), low_part(operand[0]), root(extents[operand[0]].squares)};
    for (Size d = 1; d < degree; d++, x.hi = hi, x.lo = lo) {
      const double *next = input(operand[d]), *next_lo = low_part(operand[d]);
      for (Size r = 0; r < end; r += LANES) {
        Wide y = Wide{at(x.hi + r), at(x.lo + r)} * Wide{at(next + r), at(next_lo + r)};
        store(hi + r, y.hi), store(lo + r, y.lo);
      }
    }
    columns[c] = x;
  }

  // The layers come off one after another, so that a later one can mend the rounding of an earlier.
  void take_out_effects() {
    const Size n_layers = rows.n_layers, dense = rows.dense;
    const Table* const layers = rows.layers;
    double** const found = cells.data;
    for (Size layer = 0; layer < n_layers; layer++) missed[layer] = locate(layers[layer], found + layer * REACH);
    for (Size c = 1; c < dense + QUAD; c++) left_squares[c] = Vec{};
    for (Size start = 0; start < padded; start += CHUNK)
      for (Size c = 1; c < dense; c += QUAD) {
        const double *hi[QUAD], *lo[QUAD];
        double* to[QUAD];
        Vec squares[QUAD];
        UNROLLED for (int j = 0; j < QUAD; j++) {
          const bool real = c + j < dense;
          hi[j] = real ? columns[c + j].hi : ZEROS, lo[j] = real ? columns[c + j].lo : ZEROS;
          to[j] = room(real ? c + j : rows.n_products), squares[j] = left_squares[c + j];
        }
        fetch_more();
        for (Size r = start; r < start + CHUNK; r += LANES) {
          Band x, effect;
          UNROLLED for (int j = 0; j < QUAD; j++) x[j] = at(hi[j] + r);
          for (Size layer = 0; layer < n_layers; layer++) {
            if (missed[layer]) fetch_rows(found + layer * REACH + r, c - 1);
            effect.read(found + layer * REACH + r, c - 1);
            if (const Size by = layers[layer].by; by >= 0) UNROLLED for (int j = 0; j < QUAD; j++) effect[j] *= at(input(by) + r);
            UNROLLED for (int j = 0; j < QUAD; j++) x[j] -= effect[j];
          }
          UNROLLED for (int j = 0; j < QUAD; j++) {
            const Vec left = only(at<Mask>(alive + r), x[j] + at(lo[j] + r));
            store(to[j] + r, left), squares[j] = fused(left, left, squares[j]);
          }
        }
        UNROLLED for (int j = 0; j < QUAD; j++) left_squares[c + j] = squares[j];
      }
    for (Size c = 1; c < dense; c++) columns[c] = {room(c), ZEROS, root(total(left_squares[c]))};
  }

  // A column far from zero (timestamps, years) takes its first value as origin.
  double choose_origin(Size c) {
    Size r = 0;
    while (!alive[r]) r++;
    const double value = columns[c].hi[r];
    const Extent extent = sweep<MASKED>(columns[c].hi, room(rows.n_products));
    return 16 * (extent.highest - extent.lowest) < magnitude(value) ? value : 0;
  }

  // The subtraction keeps what it rounds away, so it is exact whatever the origin.
  void shift(Size c) {
    if (c < rows.dense && origin[c] != origin[c]) origin[c] = choose_origin(c);
    const double by = c < rows.dense ? origin[c] : 0, factor = scale ? scale[c] : 1;
    const Column x = columns[c];
    if (by == 0 && factor == 1 && x.lo == ZEROS) return;
    double *hi = room(c), *lo = hi + PITCH;
    Vec squares = {};
    Mask rounded = {};
    for (Size r = 0, end = padded; r < end; r += LANES) {
      Wide y = Wide{at(x.hi + r), at(x.lo + r)} + Wide{spread(-by), Vec{}};
      y = {only(at<Mask>(alive + r), y.hi * factor), only(at<Mask>(alive + r), y.lo * factor)};
      store(hi + r, y.hi), store(lo + r, y.lo);
      squares = fused(y.hi, y.hi, squares), rounded += Mask(y.lo != 0);
    }
    columns[c] = {hi, total(rounded) ? lo : ZEROS, root(total(squares))};
  }
};

}  // namespace
}  // namespace betahat
