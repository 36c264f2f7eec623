// One step of the fixed effects' iteration: the largest effect is solved exactly, given the others.
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

typedef double Panel __attribute__((vector_size(8 * PANEL), aligned(8), may_alias));

// For groups [first, last): own = (totals - the weighted sum of the other effects x) / the group's weight,
// and out += the weighted sums of all the effects, by the others' levels. Without `own`, totals are zero.
// On entry, `own` holds the totals.
void sweep_effects(Cells cells, Size first, Size last, const double* x, double* own, double* out) {
  const Panel* from = reinterpret_cast<const Panel*>(x);  // not `auto`, which would assume alignment
  Panel *to = reinterpret_cast<Panel*>(out), *groups = reinterpret_cast<Panel*>(own);
  const Size n = cells.n_others;
  for (Size g = first; g < last; g++) {
    const Size begin = cells.starts[g], end = cells.starts[g + 1];
    if (end - begin < (own ? 1 : 2)) continue;  // a lone cell's effect cancels the others exactly
    Panel level = own ? groups[g] : Panel{};
    double weight = 0;
    for (Size c = begin; c < end; c++) {
      Panel sum = from[cells.others[c * n]];
      for (Size e = 1; e < n; e++) sum += from[cells.others[c * n + e]];
      level -= cells.weights[c] * sum, weight += cells.weights[c];
    }
    level /= weight;
    if (own) groups[g] = level;
    for (Size c = begin; c < end; c++) {
      Panel sum = level + from[cells.others[c * n]];
      for (Size e = 1; e < n; e++) sum += from[cells.others[c * n + e]];
      for (Size e = 0; e < n; e++) to[cells.others[c * n + e]] += cells.weights[c] * sum;
    }
  }
}

}  // namespace
}  // namespace betahat
