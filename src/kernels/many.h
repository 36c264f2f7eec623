// Thousands of small regressions, one per run of rows [starts[g], starts[g + 1]).
#pragma once
#include "combine.h"
#include "solver.h"
#include "summarise.h"

namespace betahat {
namespace {

// Row g of a matrix, as a matrix of its own.
INLINE Matrix unfolded(Matrix m, Size g, Size columns) {
  return {m.hi + g * m.columns, m.lo + g * m.columns, m.columns / columns, columns};
}

// A row of `grams` for each run. Its `tallies` are the count of its rows, or NaN where one
// cannot be used, and the sum of their log weights.
void summarise_runs(const Rows& rows, const Size* starts, Matrix grams, double* tallies, RowMask& seen) {
  OwnMatrix<double> zeros(1, rows.dense), gram(rows.width, rows.width);
  Tile tile(rows, zeros.hi, nullptr, seen);
  Accumulator accumulator(tile, gram);
  for (Size g = 0; g < grams.rows; g++) {
    gram.clear();
    tile.restrict_to(starts[g], starts[g + 1]);
    double count = 0, logs = 0;
    while (tile.next()) {
      if (tile.empty()) continue;
      accumulator.add_tile(1);
      count += double(tile.n_kept), logs += rows.weight < 0 ? 0 : log_weight(tile);
    }
    accumulator.finish();
    const Matrix own = unfolded(grams, g, rows.width);
    std::memcpy(own.hi, gram.hi, 8 * grams.columns), std::memcpy(own.lo, gram.lo, 8 * grams.columns);
    bool usable = rows.weight < 0 || seen.ranges[2 * rows.weight] > 0;
    for (Size i = 0; i < 2 * rows.n_inputs; i++) usable &= magnitude(seen.ranges[i]) < INFINITY;
    tallies[2 * g] = usable || !count ? count : NAN, tallies[2 * g + 1] = logs;
  }
}

INLINE double lane(double x, Size) { return x; }
INLINE double lane(Vec x, Size l) { return x[l]; }
INLINE void set_lane(double& x, Size, double value) { x = value; }
INLINE void set_lane(Vec& x, Size l, double value) { x[l] = value; }

// The residuals and then the columns of Q, as combinations of the raw columns, from one lane of a finished solve.
template <class T>
void write_forms(const SmallSolver<T>& solver, Size l, const Entries& coding, Matrix forms) {
  for (Size form = 0; form < solver.model.responses + solver.k; form++) {
    const bool residual = form < solver.model.responses;
    const Size j = residual ? solver.first_response + form : form - solver.model.responses;
    const double scale = residual ? 1 : 1 / root(lane(get(solver.work, j, j).hi, l));
    for (Size e = 0; e < coding.count; e++) {
      const Size i = coding.rows[e];
      if (i != j && i >= least(j, solver.k)) continue;
      const auto entry = get(solver.work, j, i);
      const Scalar own = i == j ? Scalar{1, 0} : Scalar{lane(entry.hi, l), lane(entry.lo, l)};
      add(forms, form, coding.columns[e], own * coding.hi[e] * scale);
    }
  }
}

template <class T>
void solve_in_lanes(const Grams& given, const Entries& coding, const Regressions& model, Matrix out) {
  constexpr Size lanes = sizeof(T) / sizeof(double);
  SmallSolver<T> solver(model);
  for (Size first = 0; first < given.count; first += lanes) {
    const Size used = least(lanes, given.count - first), *chosen = given.chosen + first;
    solver.work.clear();
    for (Size a = 0; a < coding.count; a++)
      for (Size b = 0; b < coding.count; b++) {
        if (coding.rows[a] > coding.rows[b]) continue;
        Doubled<T> x = {};
        for (Size l = 0; l < lanes; l++) {
          const Scalar own = get(given.grams, chosen[least(l, used - 1)], coding.columns[a] * given.width + coding.columns[b]);
          set_lane(x.hi, l, own.hi), set_lane(x.lo, l, own.lo);
        }
        add(solver.work, coding.rows[a], coding.rows[b], x * (coding.hi[a] * coding.hi[b] + T{}));
      }
    solver.solve();
    T rows = {};
    for (Size l = 0; l < used; l++) set_lane(rows, l, given.rows[first + l]);
    for (Size response = 0; response < model.responses; response++)
      solver.report(response, solver.sure(response, rows), T{} != 0, [&](Size row, T value) {
        for (Size l = 0; l < used; l++) out.hi[row * out.columns + response * given.count + first + l] = lane(value, l);
      });
    for (Size l = 0, cells = solver.size * solver.size; l < used && given.eliminated; l++) {
      for (Size i = 0; i < cells; i++) given.eliminated[(first + l) * cells + i] = lane(solver.work.hi[i], l);
      write_forms(solver, l, coding, unfolded(given.forms, chosen[l], given.width));
    }
  }
}

// One regression for each chosen Gram matrix and each response. The entries of `coding` are whole numbers.
void solve_grams(const Grams& given, const Entries& coding, const Regressions& model, Matrix out) {
  if (model.columns + model.responses <= 64) solve_in_lanes<Vec>(given, coding, model, out);
  else solve_in_lanes<double>(given, coding, model, out);  // a long row fills the vectors by itself
}

// Each run has its own combinations, in a row of `forms`.
void combine_runs(const Rows& rows, const Size* starts, Matrix forms, bool exact, double* values, RowMask& seen) {
  OwnMatrix<double> zeros(1, rows.dense);
  const Size count = forms.columns / rows.width;
  Tile tile(rows, zeros.hi, nullptr, seen, count);
  const Sinks sinks{count, values, nullptr, nullptr, nullptr, 0};
  for (Size g = 0; g < forms.rows; g++) {
    tile.restrict_to(starts[g], starts[g + 1]);
    (exact ? combine_tiles<true> : combine_tiles<false>)(tile, unfolded(forms, g, rows.width), sinks);
  }
}

}  // namespace
}  // namespace betahat
