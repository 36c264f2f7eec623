// One step of the fixed effects' iteration: the largest effect is solved exactly, given the others.
#pragma once
#include <initializer_list>

#include "quad.h"

namespace betahat {
namespace {

// For groups [first, last), the largest effect fits what the others, at x, leave of the sums in `own`, or of zeros.
// If `wanted`, out += the weighted sums of all the effects, by the others' levels. If not, the fit goes to `own`.
// Each level has x and then out, side by side in `table`. N counts the others, unless it is zero.
template <class Lanes, int N, bool Weighted, bool Sloped>
void sweep_groups(const Cells cells, Size first, Size last, double* table, const Owned own, Size lane, bool wanted) {
  constexpr Size WIDE = sizeof(Lanes) / 8;
  const Size n = N ? N : cells.n_others, slopes = Sloped ? cells.n_slopes : 0;
  Other few[N ? N : 1];
  for (int e = 0; e < N; e++) few[e] = cells.others[e];
  const Other* others = N ? few : cells.others;
  auto line = [=](Size c, Size e) { return table + 2 * WIDE * (others[e].base + others[e].codes[c]); };
  auto real = [=](Size c) { return others[0].codes[c] >= 0; };
  auto times = [=](Size c, Size e, Lanes x) { return Sloped && others[e].by ? x * others[e].by[c] : x; };
  auto effects_at = [=](Size c) __attribute__((always_inline)) {
    Lanes sum = times(c, 0, at<Lanes>(line(c, 0)));
    for (Size e = 1; e < n; e++) sum += times(c, e, at<Lanes>(line(c, e)));
    return sum;
  };
  auto given = [=](Size j, Size g) { return own.tables ? at<Lanes>(own.tables[j] + own.pitch * g + lane) : Lanes{}; };
  constexpr Size AHEAD = 48;
  const Size horizon = cells.levels > 4096 ? cells.starts[last] - AHEAD : 0;
  Buffer<Lanes> tilt(slopes);
  for (Size g = first; g < last; g++) {
    const Size begin = cells.starts[g], end = cells.starts[g + 1];
    if (own.tables && g + 16 < last)
      for (Size j : {Size(0), WIDE - 1}) __builtin_prefetch(own.tables[0] + own.pitch * (g + 16) + lane + j, 1);
    if (end - begin < (own.tables ? 1 : 2)) continue;  // a lone cell's effect cancels the others exactly
    if (N == 1 && Weighted && !Sloped && !own.tables && end - begin == 2 && real(begin) && real(begin + 1)) {
      double *from = line(begin, 0), *to = line(begin + 1, 0);
      const double a = cells.weights[begin], b = cells.weights[begin + 1];
      const Lanes flow = (at<Lanes>(from) - at<Lanes>(to)) * (a * (b / (a + b)));
      store(from + WIDE, at<Lanes>(from + WIDE) + flow), store(to + WIDE, at<Lanes>(to + WIDE) - flow);
      continue;
    }
    Lanes sums[2] = {};                                 // two, since each addition waits for the one before
    double weights[2] = {Weighted ? 0 : double(end - begin), 0};
    for (Size j = 0; j < slopes; j++) tilt[j] = given(j + 1, g);
    auto take = [&](Size c, int u) __attribute__((always_inline)) {
      if (c < horizon) UNROLLED for (Size j = 0; j < 2 * WIDE; j += 8) __builtin_prefetch(line(c + AHEAD, 0) + j, 1);
      if (__builtin_expect(!real(c), 0)) return void(weights[0] -= !Weighted);
      if (Weighted) weights[u] += cells.weights[c];
      const Lanes value = Weighted ? effects_at(c) * cells.weights[c] : effects_at(c);
      sums[u] += value;
      for (Size j = 0; j < slopes; j++) tilt[j] -= value * cells.slopes[j][c];
    };
    for (Size c = begin; c + 1 < end; c += 2) take(c, 0), take(c + 1, 1);
    if ((end - begin) % 2) take(end - 1, 0);
    if (weights[0] + weights[1] == 0) continue;
    const Lanes level = (given(0, g) - (sums[0] + sums[1])) / (weights[0] + weights[1]);
    for (Size j = 0; j < slopes; j++) tilt[j] /= weights[0] + weights[1];
    for (Size j = 0; !wanted && j <= slopes; j++) store(own.tables[j] + own.pitch * g + lane, j ? tilt[j - 1] : level);
    for (Size c = begin; wanted && c < end; c++) {
      if (!real(c)) continue;
      Lanes sum = effects_at(c) + level;
      for (Size j = 0; j < slopes; j++) sum += tilt[j] * cells.slopes[j][c];
      if (Weighted) sum *= cells.weights[c];
      for (Size e = 0; e < n; e++) {
        double* to = line(c, e) + WIDE;
        store(to, at<Lanes>(to) + times(c, e, sum));
      }
    }
  }
}

template <class Lanes, bool Weighted>
auto sweeper(const Cells cells) {
  const Size n = cells.n_others;
  if (cells.sloped) return n == 1 ? sweep_groups<Lanes, 1, Weighted, true> : sweep_groups<Lanes, 0, Weighted, true>;
  if (n > 2) return sweep_groups<Lanes, 0, Weighted, false>;
  return n == 1 ? sweep_groups<Lanes, 1, Weighted, false> : sweep_groups<Lanes, 2, Weighted, false>;
}

template <class Lanes>
void sweep_lanes(Cells cells, Size first, Size last, Size lane, const double* x, double* out, Owned own) {
  constexpr Size WIDE = sizeof(Lanes) / 8;
  const Size levels = cells.levels;
  bool still = !own.tables;  // as columns that have converged are
  for (Size v = lane * levels; still && v < (lane + WIDE) * levels; v++) still = x[v] == 0;
  if (still) return void(std::memset(out + lane * levels, 0, 8 * WIDE * levels));
  Buffer<double> table(2 * WIDE * levels);
  for (Size v = 0; v < levels; v++)
    UNROLLED for (int c = 0; c < WIDE; c++) table[2 * WIDE * v + c] = x[(lane + c) * levels + v], table[2 * WIDE * v + WIDE + c] = 0;
  (cells.weights ? sweeper<Lanes, true>(cells) : sweeper<Lanes, false>(cells))(cells, first, last, table.data, own, lane, out);
  for (Size v = 0; out && v < levels; v++)
    UNROLLED for (int c = 0; c < WIDE; c++) out[(lane + c) * levels + v] = table[2 * WIDE * v + WIDE + c];
}

// `x` and `out` are `width` rows, in whole quads, with an entry for each level. `out` is null where the largest effect is
// wanted instead.
void sweep_effects(Cells cells, Size first, Size last, Size width, const double* x, double* out, Owned own) {
  Size lane = 0;
#if LANES == 8
  for (; lane + LANES <= width; lane += LANES) sweep_lanes<Vec>(cells, first, last, lane, x, out, own);
#endif
  for (; lane < width; lane += QUAD) sweep_lanes<Quad>(cells, first, last, lane, x, out, own);
}

}  // namespace
}  // namespace betahat
