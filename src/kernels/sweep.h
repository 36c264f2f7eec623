// One step of the fixed effects' iteration: the largest effect is solved exactly, given the others.
#pragma once
#include "quad.h"

namespace betahat {
namespace {

// For groups [first, last): own = (totals - the weighted sum of the other effects x) / the group's weight,
// and, if `wanted`, out += the weighted sums of all the effects, by the others' levels. On entry, `own` holds the totals.
// Each level has x and then out in one cache line of `table`. A null `own` stands for zeros.
template <bool Single, bool Weighted>
void sweep_groups(const Cells cells, Size first, Size last, double* table, double* own, bool wanted) {
  const Size n = Single ? 1 : cells.n_others;
  auto line = [=](Size c, Size e) { return table + 2 * QUAD * Size(cells.others[c * n + e]); };
  auto effects_at = [=](Size c) __attribute__((always_inline)) {
    Quad sum = at<Quad>(line(c, 0));
    for (Size e = 1; e < n; e++) sum += at<Quad>(line(c, e));
    return sum;
  };
  for (Size g = first; g < last; g++) {
    const Size begin = cells.starts[g], end = cells.starts[g + 1];
    if (end - begin < (own ? 1 : 2)) continue;  // a lone cell's effect cancels the others exactly
    Quad sums[2] = {};                          // two, since each addition waits for the one before
    double weights[2] = {Weighted ? 0 : double(end - begin), 0};
    auto take = [&](Size c, int u) __attribute__((always_inline)) {
      if (!u) __builtin_prefetch(cells.others + c * n + 512);
      if (!u && Weighted) __builtin_prefetch(cells.weights + c + 256);
      if (Weighted) weights[u] += cells.weights[c];
      sums[u] += Weighted ? effects_at(c) * cells.weights[c] : effects_at(c);
    };
    for (Size c = begin; c + 1 < end; c += 2) take(c, 0), take(c + 1, 1);
    if ((end - begin) % 2) take(end - 1, 0);
    const Quad level = ((own ? at<Quad>(own + QUAD * g) : Quad{}) - (sums[0] + sums[1])) / (weights[0] + weights[1]);
    if (own) store(own + QUAD * g, level);
    for (Size c = begin; wanted && c < end; c++) {
      Quad sum = effects_at(c) + level;
      if (Weighted) sum *= cells.weights[c];
      for (Size e = 0; e < n; e++) {
        double* to = line(c, e) + QUAD;
        store(to, at<Quad>(to) + sum);
      }
    }
  }
}

void sweep_effects(Cells cells, Size first, Size last, double* table, double* own, bool wanted) {
  auto sweep = cells.n_others == 1 ? (cells.weights ? sweep_groups<true, true> : sweep_groups<true, false>)
                                   : (cells.weights ? sweep_groups<false, true> : sweep_groups<false, false>);
  sweep(cells, first, last, table, own, wanted);
}

}  // namespace
}  // namespace betahat
