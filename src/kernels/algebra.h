// Linear algebra in double-double.
//
// The solve is Gaussian elimination of [G | B] in formula order, held in one square matrix: the
// Gram matrix G of the working columns on and above the diagonal, and below it B, which gives each
// working column in terms of the model's own. When row j is done, its diagonal is the squared norm
// of what column j has left over, and the entries before it are minus its coefficients on the
// earlier columns. So the response's row ends as -beta and the RSS.
#pragma once
#include "panel.h"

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
  Panel panel;
  for (Size band = first; band < last; band += Panel::TARGETS)
    for (Size corner = first_pivot; corner < last_pivot; corner += Panel::SOURCES) {
      const Size count = least(Panel::TARGETS, last - band), end = least(corner + Panel::SOURCES, last_pivot);
      panel.clear();
      for (Size t = 0; t < count; t++) panel.aim(t, band + t, band + t);
      for (Size i = corner; i < end; i++)
        for (Size t = 0; t < count && pivots.hi[i] != 0; t++)
          if (const Scalar x = get(work, i, band + t); x.hi != 0) panel.include(t, i - corner, -(x * get(pivots, 0, i)));
      panel.add_to(work, work, corner, 0, end, true);
      panel.add_to(work, work, corner, band, work.columns);
    }
}

// The sum over i <= j of |c_i| * noise_i, for the coefficients c in a row.
template <class T>
INLINE T threshold_of(const T* row, const T* noise, Size j) {
  T threshold = noise[j];
  for (Size i = 0; i < j; i++) threshold += magnitude(row[i]) * noise[i];
  return threshold;
}

// Finishes rows [first, last), which the pivots before `first` have already reduced.
// Column j is aliased when its leftover is at most that threshold.
// Columns after the `candidates` are responses, and never pivots.
template <class T>
void settle(MatrixOf<T> work, MatrixOf<T> pivots, const T* noise, Size candidates, Size first, Size last) {
  for (Size j = first; j < last; j++) {
    for (Size i = first; i < j; i++) eliminate(work, pivots, i, j);
    const T threshold = threshold_of(work.hi + j * work.columns, noise, j);
    const Doubled<T> leftover = get(work, j, j), none = {};
    put(pivots, 0, j, j < candidates ? choose(leftover.hi > threshold * threshold, reciprocal(leftover), none) : none);
  }
}

// out += M * right. Long runs of entries along a row of M, as a dense one has, go through a panel.
void multiply(Matrix out, const Entries& m, Matrix right) {
  constexpr Size LONG_RUN = 16;
  Size next[Panel::TARGETS], ends[Panel::TARGETS], runs = 0;
  auto add_runs = [&] {
    Panel panel;
    for (Size corner = 0; corner < right.rows; corner += Panel::SOURCES) {
      panel.clear();
      for (Size t = 0; t < runs; t++) {
        panel.aim(t, m.rows[ends[t] - 1], 0);
        for (Size& e = next[t]; e < ends[t] && m.columns[e] < corner + Panel::SOURCES; e++)
          panel.include(t, m.columns[e] - corner, {m.hi[e], m.lo[e]});
      }
      panel.add_to(out, right, corner, 0, out.columns);
    }
    runs = 0;
  };
  for (Size e = 0, end = 1; e < m.count; e = end++) {
    while (end < m.count && m.rows[end] == m.rows[e] && m.columns[end] > m.columns[end - 1]) end++;
    if (end - e < LONG_RUN || out.columns < LONG_RUN)
      for (; e < end; e++) add_row(out, m.rows[e], {m.hi[e], m.lo[e]}, right, m.columns[e], 0, out.columns);
    else
      next[runs] = e, ends[runs++] = end;
    if (runs == Panel::TARGETS) add_runs();
  }
  if (runs) add_runs();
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
