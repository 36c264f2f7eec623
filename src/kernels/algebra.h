// Linear algebra in double-double.
//
// The solve is Gaussian elimination of [G | B] in formula order, held in one square matrix: the
// Gram matrix G of the working columns on and above the diagonal, and below it B, which gives each
// working column in terms of the model's own. When row j is done, its diagonal is the squared norm
// of what column j has left over, and the entries before it are minus its coefficients on the
// earlier columns. So the response's row ends as -beta and the RSS.
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

// `pivots` holds the reciprocal of each finished diagonal, or zero for an aliased column.
template <class T>
INLINE void eliminate(MatrixOf<T> work, MatrixOf<T> pivots, Size i, Size j) {
  Doubled<T> factor = -(get(work, i, j) * get(pivots, 0, i));
  if constexpr (sizeof(T) == sizeof(double))
    if (factor.hi == 0) return;
  add_row(work, j, factor, work, i, 0, i);
  add(work, j, i, factor);
  add_row(work, j, factor, work, i, j, work.columns);
}

// Eliminates finished pivots from the later rows [first, last).
void reduce(Matrix work, Matrix pivots, Size first_pivot, Size last_pivot, Size first, Size last) {
  constexpr Size BAND = 8;  // rows that share one read of each pivot's row
  for (Size band = first; band < last; band += BAND)
    for (Size i = first_pivot; i < last_pivot; i++)
      for (Size j = band; j < least(band + BAND, last); j++) eliminate(work, pivots, i, j);
}

// Finishes rows [first, last), which the pivots before `first` have already reduced.
// Column j is aliased when its leftover is at most the sum over i <= j of |c_i| * noise_i.
// Columns after the `candidates` are responses, and never pivots.
template <class T>
void settle(MatrixOf<T> work, MatrixOf<T> pivots, const T* noise, Size candidates, Size first, Size last) {
  for (Size j = first; j < last; j++) {
    for (Size i = first; i < j; i++) eliminate(work, pivots, i, j);
    T threshold = noise[j];
    for (Size i = 0; i < j; i++) threshold += magnitude(get(work, j, i).hi) * noise[i];
    const Doubled<T> leftover = get(work, j, j), none = {};
    put(pivots, 0, j, j < candidates ? choose(leftover.hi > threshold * threshold, reciprocal(leftover), none) : none);
  }
}

// out += M * right
void multiply(Matrix out, const Entries& m, Matrix right) {
  for (Size e = 0; e < m.count; e++) add_row(out, m.rows[e], {m.hi[e], m.lo[e]}, right, m.columns[e], 0, out.columns);
}

// out += M * middle * M'
void congruence(Matrix out, const Entries& m, Matrix middle) {
  for (Size a = 0; a < m.count; a++)
    for (Size b = 0; b < m.count; b++) {
      Scalar x = get(middle, m.columns[a], m.columns[b]);
      if (x.hi != 0) add(out, m.rows[a], m.rows[b], Scalar{m.hi[a], m.lo[a]} * x * Scalar{m.hi[b], m.lo[b]});
    }
}

}  // namespace
}  // namespace betahat
