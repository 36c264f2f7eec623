// Thousands of small regressions: one per run of rows, or one per window.
#pragma once
#include "solver.h"
#include "summarise.h"

namespace betahat {
namespace {

// One regression for each run of rows [starts[g], starts[g + 1]), and each response.
void solve_runs(const Rows& rows, const Entries& coding, const Regressions& model, const Size* starts, Size runs,
                Matrix out, Census& census) {
  OwnMatrix<double> zeros(1, rows.dense), gram(rows.width, rows.width);
  Tile tile(rows, zeros.hi, nullptr, census);
  Summariser summariser(tile, gram);
  SmallSolver<double> solver(model);
  for (Size g = 0; g < runs; g++) {
    gram.clear(), solver.work.clear();
    tile.restrict_to(starts[g], starts[g + 1]);
    double count = 0, logs = 0;
    while (tile.next()) {
      if (tile.empty()) continue;
      summariser.add_tile(1);
      count += double(tile.n_kept), logs += rows.weight < 0 ? 0 : log_weight(tile);
    }
    summariser.finish();
    congruence(solver.work, coding, gram);
    solver.solve();
    bool usable = rows.weight < 0 || census.ranges[2 * rows.weight] > 0;
    for (Size i = 0; i < 2 * rows.n_inputs; i++) usable &= magnitude(census.ranges[i]) < INFINITY;
    for (Size response = 0; response < model.responses; response++) {
      auto figure = [&](Size row, double value) { out.hi[row * out.columns + response * runs + g] = value; };
      solver.report(response, false, figure);
      figure(COUNT, count), figure(EXTRA, logs);
      if (!usable) figure(WORST, NAN);
    }
  }
}

INLINE double weight_of(const Windows& windows, Size member) { return windows.weights ? windows.weights[windows.members[member]] : 1; }

INLINE Scalar value_of(const Windows& windows, Size column, Size member) {
  Size place = column * windows.size + windows.members[member];
  return {windows.hi[place], windows.lo ? windows.lo[place] : 0};
}

// Windows merge summaries and never subtract a row, so an outlier leaves no trace once it has gone.
// Each window is a suffix of an older stretch of rows plus a prefix of a newer one. When the older is
// used up, the window's rows become it: each row is added two or three times, whatever the window's length.
// A long stretch keeps the suffixes of one `step` of rows at a time, and a mark from which to work out
// each other step's. A summary is one row of whole vectors, which holds the upper triangle.
class Slider {
 public:
  Slider(const Windows& windows, Size size, bool centre, Size longest)
      : windows(windows), size(size), length(round_up(size * (size + 1) / 2, LANES)), centre(centre),
        step(least(longest, Size(root(double(longest))) + SUFFIX_VALUES / length)), origin(1, size), ahead(LANES, length),
        behind(LANES, length), newer(1, length), older(step, length), marks(longest / step + 1, length), running(1, length), row(size) {}

  // Puts the summary of members [first, last) into one lane of the solver.
  void load(Size first, Size last, SmallSolver<Vec>& solver, int lane) {
    if (first >= seam) turn(first, last);
    if (first >= opened + step) open((first - base) / step);
    for (; end < last; end++) {
      if ((end - seam) % LANES == 0) multiply(end, ahead);
      add(newer, 0, ahead, (end - seam) % LANES, newer);
    }
    add(running, 0, older, first - opened, newer);
    for (Size i = 0, e = 0; i < size; i++) {
      solver.origin[i][lane] = origin.hi[i];
      for (Size j = i * size + i; j < (i + 1) * size; j++, e++) solver.work.hi[j][lane] = running.hi[e], solver.work.lo[j][lane] = running.lo[e];
    }
  }

 private:
  static constexpr Size SUFFIX_VALUES = 1 << 16;  // a megabyte of suffixes is cheaper to keep than to work out again
  const Windows& windows;
  const Size size, length;
  const bool centre;
  const Size step;
  OwnMatrix<double> origin, ahead, behind, newer, older, marks, running;
  Buffer<Wide> row;
  Size base = 0, opened = 0, seam = 0, end = 0;  // where the older stretch, its open step and the newer start and end

  // Row i of `out` = row j of `terms` + the only row of `sum`.
  INLINE void add(Matrix out, Size i, Matrix terms, Size j, Matrix sum) const {
    for (Size e = 0, n = length; e < n; e += LANES) {
      Wide x = Wide{at(sum.hi + e), at(sum.lo + e)} + Wide{at(terms.hi + j * n + e), at(terms.lo + j * n + e)};
      store(out.hi + i * n + e, x.hi), store(out.lo + i * n + e, x.lo);
    }
  }

  INLINE void copy(Matrix out, Size i, Matrix from, Size j) const {
    for (Size e = 0, n = length; e < n; e += LANES)
      store(out.hi + i * n + e, at(from.hi + j * n + e)), store(out.lo + i * n + e, at(from.lo + j * n + e));
  }

  // The summaries of LANES single members from `first`. The last member stands in for those after it.
  void multiply(Size first, Matrix products) {
    Vec weight;
    UNROLLED for (int l = 0; l < LANES; l++) weight[l] = weight_of(windows, least(first + l, windows.reach - 1));
    for (Size j = 0; j < size; j++) {
      Wide x;
      UNROLLED for (int l = 0; l < LANES; l++) {
        Scalar value = value_of(windows, j, least(first + l, windows.reach - 1));
        x.hi[l] = value.hi, x.lo[l] = value.lo;
      }
      row[j] = x + Wide{spread(-origin.hi[j]), Vec{}};
    }
    for (Size i = 0, e = 0; i < size; i++) {
      const Wide left = row[i] * weight;
      for (Size j = i; j < size; j++, e++) {
        const Wide x = left * row[j];
        UNROLLED for (int l = 0; l < LANES; l++) put(products, l, e, {x.hi[l], x.lo[l]});
      }
    }
  }

  // Adds the members of step s to `running`, last first, and leaves each suffix in `older`.
  void add_step(Size s) {
    opened = base + s * step;
    for (Size count = least(step, seam - opened), i = count; i-- > 0;) {
      if (i == count - 1 || i % LANES == LANES - 1) multiply(opened + i - i % LANES, behind);
      add(running, 0, behind, i % LANES, running);
      copy(older, i, running, 0);
    }
  }

  void open(Size s) { copy(running, 0, marks, s), add_step(s); }

  // The last row is the origin, because it is in every window that this stretch serves.
  void turn(Size first, Size last) {
    base = first, seam = end = last;
    for (Size j = 1; j < size && centre; j++) origin.hi[j] = value_of(windows, j, last - 1).hi;
    newer.clear(), running.clear();
    for (Size s = (last - first - 1) / step; s >= 0; s--) copy(marks, s, running, 0), add_step(s);
  }
};

// Solves the windows of `count` members, one in each lane. EXTRA is each one's own fitted value.
void solve_lanes(const Windows& windows, SmallSolver<Vec>& solver, const Size* members, int count, Matrix out) {
  const Size y = solver.size - 1;
  auto fitted = [&](int l, Size member) {
    Scalar sum{0, 0};
    for (Size j = 0; j < solver.k; j++)
      sum = sum + Scalar{solver.coefficient(0, j).hi[l], solver.coefficient(0, j).lo[l]} * value_of(windows, j, member);
    return sum;
  };
  solver.solve();
  const Mask recount = solver.nearly_exact(0);
  for (int l = 0; l < count; l++) {
    out.hi[EXTRA * out.columns + windows.members[members[l]]] = fitted(l, members[l]).hi;
    if (!recount[l]) continue;
    Scalar rss{0, 0};
    for (Size member = windows.firsts[members[l]]; member < windows.lasts[members[l]]; member++) {
      Scalar residual = value_of(windows, y, member) + -fitted(l, member);
      rss = rss + residual * residual * weight_of(windows, member);
    }
    solver.work.hi[y * solver.size + y][l] = rss.hi, solver.work.lo[y * solver.size + y][l] = rss.lo;
  }
  solver.report(0, recount, [&](Size row, Vec values) {
    for (int l = 0; l < count; l++) out.hi[row * out.columns + windows.members[members[l]]] = values[l];
  });
}

// One regression for each of the members [first, last), on its window.
void solve_windows(const Windows& windows, const Regressions& model, Size first, Size last, Matrix out) {
  Size longest = 1, members[LANES];
  for (Size p = first; p < last; p++)
    if (Size count = windows.lasts[p] - windows.firsts[p]; count > longest) longest = count;
  SmallSolver<Vec> solver(model);
  Slider slider(windows, solver.size, model.intercept, longest);
  int waiting = 0;
  for (Size p = first; p < last; p++) {
    Size count = windows.lasts[p] - windows.firsts[p];
    out.hi[COUNT * out.columns + windows.members[p]] = double(count);
    if (count < windows.fewest) continue;
    slider.load(windows.firsts[p], windows.lasts[p], solver, waiting);
    members[waiting++] = p;
    if (waiting == LANES) solve_lanes(windows, solver, members, waiting, out), waiting = 0;
  }
  if (waiting) solve_lanes(windows, solver, members, waiting, out);
}

}  // namespace
}  // namespace betahat
