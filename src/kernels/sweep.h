// One step of the fixed effects' iteration: the largest effect is solved exactly, given the others.
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

typedef double Panel __attribute__((vector_size(8 * PANEL)));
using Stored = Unaligned<Panel>;

// For groups [first, last): own = (totals - the weighted sum of the other effects x) / the group's weight,
// and out += the weighted sums of all the effects, by the others' levels. Without `own`, totals are zero.
// On entry, `own` holds the totals.
template <bool Single, bool Weighted>
void sweep_groups(Cells cells, Size first, Size last, const Stored* from, Stored* own, Stored* to) {
  const Size n = Single ? 1 : cells.n_others;
  auto sum_at = [&](Size c, Panel& sum) {
    sum = from[cells.others[c * n]].value;
    for (Size e = 1; e < n; e++) sum += from[cells.others[c * n + e]].value;
  };
  for (Size g = first; g < last; g++) {
    const Size begin = cells.starts[g], end = cells.starts[g + 1];
    if (end - begin < (own ? 1 : 2)) continue;  // a lone cell's effect cancels the others exactly
    Panel level = own ? own[g].value : Panel{}, sum;
    double weight = Weighted ? 0 : double(end - begin);
    for (Size c = begin; c < end; c++) {
      sum_at(c, sum);
      if (Weighted) sum *= cells.weights[c], weight += cells.weights[c];
      level -= sum;
    }
    level /= weight;
    if (own) own[g].value = level;
    for (Size c = begin; c < end; c++) {
      sum_at(c, sum);
      sum = Weighted ? (sum + level) * cells.weights[c] : sum + level;
      for (Size e = 0; e < n; e++) to[cells.others[c * n + e]].value += sum;
    }
  }
}

void sweep_effects(Cells cells, Size first, Size last, const double* x, double* own, double* out) {
  auto sweep = cells.n_others == 1 ? (cells.weights ? sweep_groups<true, true> : sweep_groups<true, false>)
                                   : (cells.weights ? sweep_groups<false, true> : sweep_groups<false, false>);
  sweep(cells, first, last, reinterpret_cast<const Stored*>(x), reinterpret_cast<Stored*>(own), reinterpret_cast<Stored*>(out));
}

}  // namespace
}  // namespace betahat
