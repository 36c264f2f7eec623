// Thousands of small regressions: one per run of rows, or one per window. The summary and the
// elimination are those of a single fit. A result that they cannot vouch for is marked, and Python
// fits it again the long way.
#pragma once
#include "algebra.h"
#include "summarise.h"

namespace betahat {
namespace {

INLINE double magnitude(double x) { return __builtin_fabs(x); }

struct OwnMatrix : Matrix {
  Buffer<double> store;
  explicit OwnMatrix(Size rows, Size columns) : store(2 * rows * columns) {
    static_cast<Matrix&>(*this) = {store.data, store.data + rows * columns, rows, columns};
  }
  void clear() { std::memset(hi, 0, 16 * rows * columns); }
};

// Solves a Gram matrix of the k columns, then the constant unless it is column 0, then the responses.
class SmallSolver {
 public:
  const Regressions& model;
  const Size k, size, one, first_response;
  OwnMatrix work;           // the caller fills the upper triangle
  Buffer<double> origin;  // of each column; zeros without an intercept

  explicit SmallSolver(const Regressions& model)
      : model(model), k(model.columns), size(k + !model.intercept + model.responses), one(model.intercept ? 0 : k),
        first_response(size - model.responses), work(size, size), origin(size), pivots(1, size), totals(2 * size),
        spread(size), norm(size), noise(size), bulk(size), tainted(size), unit(size), reach(size), leak(size), lost(size) {
    for (Size j = 0; j < size; j++) origin[j] = 0;
  }

  void solve() {
    Scalar per_weight = reciprocal(get(work, one, one));
    in_range = true;
    for (Size j = 0; j < size; j++) {
      Scalar squares = get(work, j, j), sum = j < one ? get(work, j, one) : get(work, one, j);
      in_range &= squares.hi == 0 || (0x1p-600 < squares.hi && squares.hi < 0x1p600);
      spread[j] = __builtin_sqrt(squares.hi);
      norm[j] = __builtin_sqrt(magnitude(squares.hi + origin[j] * (2 * sum.hi + origin[j] * get(work, one, one).hi)));
      noise[j] = norm[j] * model.precision[j];
      if (j >= first_response) totals[2 * j] = squares, totals[2 * j + 1] = squares + -(sum * sum * per_weight);
    }
    for (Size j = 1; j < size; j++)
      for (Size i = 0; i < j; i++) put(work, j, i, {i ? 0 : -origin[j], 0});
    settle(work, pivots, {noise.data, k}, 0, size);
    measure();
  }

  Scalar coefficient(Size response, Size j) const { return -get(work, first_response + response, j); }

  // Whether the residuals are real, but so small that the summary has fewer than 13 digits of their squares.
  bool nearly_exact(Size response) const {
    const Size y = first_response + response;
    double rss = get(work, y, y).hi, error = SUMMARY_ERROR * bulk[y] * bulk[y];
    return error < rss && WANTED * rss < error;
  }

  // Fills one column of the results; see `Figure`. The caller may have `recounted` the RSS row by row.
  void report(Size response, Matrix out, Size place, bool recounted = false) const {
    const Size y = first_response + response;
    auto figure = [&](Size row) -> double& { return out.hi[row * out.columns + place]; };
    Scalar rss = get(work, y, y);
    double residual = __builtin_sqrt(rss.hi > 0 ? rss.hi : 0), worst = 0;
    bool exact = residual <= 0x1p-51 * norm[y] || (!recounted && rss.hi <= SUMMARY_ERROR * bulk[y] * bulk[y]);
    bool sure = in_range && SUMMARY_ERROR * amplification <= WANTED && (recounted || !nearly_exact(response));
    for (Size j = 0; j < k; j++) {
      double beta = coefficient(response, j).hi, error = SUMMARY_ERROR * bulk[y] * reach[j];
      bool negligible = error * spread[j] <= WANTED * WANTED * 1e6 * spread[y];
      if (magnitude(beta) <= error && negligible) beta = 0;
      sure &= negligible || error <= WANTED * magnitude(beta);
      error += leak[j] * residual + unit[j] * tainted[y];
      if (beta != 0 && error > worst * magnitude(beta)) worst = error / magnitude(beta);
      figure(FIGURES + j) = lost[j] ? NAN : beta, figure(FIGURES + k + j) = lost[j] ? NAN : unit[j];
    }
    figure(RANK) = double(rank), figure(CENTRED) = centred, figure(RSS) = exact ? 0 : rss.hi;
    figure(ESS) = (totals[2 * y + centred] + -(exact ? Scalar{0, 0} : rss)).hi;
    figure(WORST) = sure ? worst : NAN;
  }

 private:
  static constexpr double SUMMARY_ERROR = 0x1p-94, WANTED = 1e-13;  // as for a single fit
  OwnMatrix pivots;
  Buffer<Scalar> totals;  // of each response's squares: about zero, and about its mean
  Buffer<double> spread, norm, noise, bulk, tainted, unit, reach, leak;
  Buffer<bool> lost;
  Size rank = 0;
  double amplification = 0;
  bool in_range = true, centred = true;

  // The sums behind the bounds of a single fit: how large the terms of each leftover are (`bulk`), how much
  // of it is the rounding of computed columns (`tainted`), and what those do to each coefficient.
  void measure() {
    rank = 0, amplification = 0, centred = true;
    for (Size j = 0; j < size; j++) {
      const double* row = work.hi + j * size;
      double constant = origin[j] + (j ? row[0] : 0), threshold = noise[j];
      bulk[j] = spread[j], tainted[j] = norm[j] * model.rounding[j];
      for (Size i = 0; i < least(j, k); i++) {
        constant += row[i] * origin[i], threshold += magnitude(row[i]) * noise[i];
        tainted[j] += magnitude(row[i]) * norm[i] * model.rounding[i];
        if (i) bulk[j] += magnitude(row[i]) * spread[i];
      }
      bulk[j] += magnitude(constant) * spread[0];
      if (j == one && j == k) centred = row[j] <= threshold * threshold;
      if (j >= k) continue;
      double inverse = pivots.hi[j];
      unit[j] = reach[j] = leak[j] = 0, lost[j] = inverse == 0, rank += !lost[j];
      amplification += bulk[j] * bulk[j] * inverse;
      for (Size i = 0; i <= j; i++) {
        double entry = i == j ? 1 : magnitude(row[i]), weight = entry * inverse;
        unit[i] += weight * entry, reach[i] += weight * bulk[j], leak[i] += weight * tainted[j];
        // Without its reference level, a factor's other columns and the intercept would change their meaning.
        if (lost[j] && model.of_factor[j] && entry * norm[i] > 10 * threshold) lost[i] = true;
      }
    }
    for (Size j = 0; j < k; j++) unit[j] = __builtin_sqrt(unit[j]);
  }
};

// One regression for each run of rows [starts[g], starts[g + 1]), and each response.
void solve_runs(const Rows& rows, const Entries& coding, const Regressions& model, const Size* starts, Size runs,
                Matrix out, Census& census) {
  Buffer<double> zeros(rows.dense);
  std::memset(zeros.data, 0, 8 * rows.dense);
  Tile tile(rows, zeros.data, nullptr, census);
  OwnMatrix gram(rows.width, rows.width);
  Summariser summariser(tile, gram);
  SmallSolver solver(model);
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
      Size place = response * runs + g;
      solver.report(response, out, place);
      out.hi[COUNT * out.columns + place] = count, out.hi[EXTRA * out.columns + place] = logs;
      if (!usable) out.hi[WORST * out.columns + place] = NAN;
    }
  }
}

// Windows merge summaries and never subtract a row, so an outlier leaves no trace once it has gone.
// Each window is a suffix of an older stretch of rows plus a prefix of a newer one. When the older is
// used up, the window's rows become it: each row is added twice in all, whatever the window's length.
class Slider {
 public:
  // No window will start after `latest_first`, so no more than `longest` suffixes are ever needed.
  Slider(const Windows& windows, SmallSolver& solver, Size latest_first, Size longest)
      : windows(windows), solver(solver), size(solver.size), latest_first(latest_first), row(1, size),
        newer(size, size), older(longest, size * size), running(size, size) {}

  void move_to(Size first, Size last) {
    if (first >= seam) turn(first, last);
    for (; end < last; end++) add(newer, end);
    std::memcpy(solver.work.hi, newer.hi, 16 * size * size);
    add_row({solver.work.hi, solver.work.lo, 1, size * size}, 0, {1, 0}, older, first - base, 0, size * size);
  }

  Scalar fitted(Size member) const {
    Scalar sum{0, 0};
    for (Size j = 0; j < solver.k; j++) sum = sum + solver.coefficient(0, j) * value(j, member);
    return sum;
  }

  Scalar squared_residuals(Size first, Size last) const {
    Scalar sum{0, 0};
    for (Size member = first; member < last; member++) {
      Scalar residual = value(size - 1, member) + -fitted(member);
      sum = sum + residual * residual * weight(member);
    }
    return sum;
  }

 private:
  double weight(Size member) const { return windows.weights ? windows.weights[windows.members[member]] : 1; }

  Scalar value(Size j, Size member) const {
    Size at = j * windows.size + windows.members[member];
    return {windows.hi[at], windows.lo ? windows.lo[at] : 0};
  }

  const Windows& windows;
  SmallSolver& solver;
  const Size size, latest_first;
  OwnMatrix row, newer, older, running;
  Size base = 0, seam = 0, end = 0;

  void add(Matrix sum, Size member) {
    for (Size j = 0; j < size; j++) put(row, 0, j, value(j, member) + Scalar{-solver.origin[j], 0});
    for (Size i = 0; i < size; i++) add_row(sum, i, get(row, 0, i) * weight(member), row, 0, i, size);
  }

  // The last row is the origin, because it is in every window that this stretch serves.
  void turn(Size first, Size last) {
    base = first, seam = end = last;
    for (Size j = 1; j < size && solver.model.intercept; j++) solver.origin[j] = value(j, last - 1).hi;
    newer.clear(), running.clear();
    for (Size member = last; member-- > first;) {
      add(running, member);
      if (member > latest_first) continue;
      std::memcpy(older.hi + (member - base) * size * size, running.hi, 8 * size * size);
      std::memcpy(older.lo + (member - base) * size * size, running.lo, 8 * size * size);
    }
  }
};

// One regression for each of the members [first, last), on its window. EXTRA is its own fitted value.
void solve_windows(const Windows& windows, const Regressions& model, Size first, Size last, Matrix out) {
  Size longest = 0, latest = windows.firsts[last - 1];
  for (Size p = first; p < last; p++) {
    Size stored = least(windows.lasts[p], latest + 1) - windows.firsts[p];
    longest = stored > longest ? stored : longest;
  }
  SmallSolver solver(model);
  Slider slider(windows, solver, latest, longest);
  for (Size p = first; p < last; p++) {
    Size place = windows.members[p], count = windows.lasts[p] - windows.firsts[p];
    out.hi[COUNT * out.columns + place] = double(count);
    if (count < windows.fewest) continue;
    slider.move_to(windows.firsts[p], windows.lasts[p]);
    solver.solve();
    bool recount = solver.nearly_exact(0);
    if (recount) put(solver.work, solver.size - 1, solver.size - 1, slider.squared_residuals(windows.firsts[p], windows.lasts[p]));
    solver.report(0, out, place, recount);
    out.hi[EXTRA * out.columns + place] = slider.fitted(p).hi;
  }
}

}  // namespace
}  // namespace betahat
