// One small regression from its Gram matrix, with the error bounds of a single fit; or, where T is a vector,
// one in each lane. A result that it cannot vouch for is marked, and Python fits it again the long way.
#pragma once
#include "algebra.h"

namespace betahat {
namespace {

template <class T>
struct OwnMatrix : MatrixOf<T> {
  Buffer<T> store;
  OwnMatrix(Size rows, Size columns) : store(2 * rows * columns) {
    static_cast<MatrixOf<T>&>(*this) = {store.data, store.data + rows * columns, rows, columns};
    clear();
  }
  void clear() { std::memset(store.data, 0, 2 * sizeof(T) * this->rows * this->columns); }
};

// The Gram matrix has the k columns, then the constant unless it is column 0, then the responses.
template <class T>
class SmallSolver {
 public:
  using Flag = decltype(T{} < T{});
  using Number = Doubled<T>;
  const Regressions& model;
  const Size k, size, one, first_response;
  OwnMatrix<T> work;  // the caller fills the upper triangle
  Buffer<T> origin;   // of each column; zeros without an intercept

  explicit SmallSolver(const Regressions& model)
      : model(model), k(model.columns), size(k + !model.intercept + model.responses), one(model.intercept ? 0 : k),
        first_response(size - model.responses), work(size, size), origin(size), pivots(1, size), totals(2 * size),
        spread(size), norm(size), noise(size), bulk(size), tainted(size), unit(size), reach(size), leak(size), lost(size) {
    for (Size j = 0; j < size; j++) origin[j] = T{};
  }

  void solve() {
    const Number per_weight = reciprocal(get(work, one, one));
    in_range = T{} == 0;
    for (Size j = 0; j < size; j++) {
      Number squares = get(work, j, j), sum = j < one ? get(work, j, one) : get(work, one, j);
      in_range &= (squares.hi == 0) | ((0x1p-600 < squares.hi) & (squares.hi < 0x1p600));
      spread[j] = root(squares.hi);
      norm[j] = root(magnitude(squares.hi + origin[j] * (2 * sum.hi + origin[j] * get(work, one, one).hi)));
      noise[j] = norm[j] * model.precision[j];
      if (j >= first_response) totals[2 * j] = squares, totals[2 * j + 1] = squares + -(sum * sum * per_weight);
    }
    for (Size j = 1; j < size; j++)
      for (Size i = 0; i < j; i++) put(work, j, i, {i ? T{} : -origin[j], T{}});
    settle<T>(work, pivots, noise.data, k, 0, size);
    measure();
  }

  Number coefficient(Size response, Size j) const { return -get(work, first_response + response, j); }

  // Whether the residuals are real, but so small that the summary has fewer than 13 digits of their squares.
  Flag nearly_exact(Size response) const {
    const Size y = first_response + response;
    T rss = get(work, y, y).hi, error = SUMMARY_ERROR * bulk[y] * bulk[y];
    return (error < rss) & (WANTED * rss < error);
  }

  // Hands each row of the results to figure(row, value); see `Figure`. The caller may have `recounted` the RSS.
  template <class Sink>
  void report(Size response, Flag recounted, Sink figure) const {
    const Size y = first_response + response;
    const Number rss = get(work, y, y);
    const T residual = root(rss.hi > 0 ? rss.hi : 0);
    const Flag exact = (residual <= 0x1p-51 * norm[y]) | ((!recounted) & (rss.hi <= SUMMARY_ERROR * bulk[y] * bulk[y]));
    const Flag rough = nearly_exact(response);
    Flag sure = in_range & (SUMMARY_ERROR * amplification <= WANTED) & (recounted | !rough);
    T worst = {};
    for (Size j = 0; j < k; j++) {
      T beta = coefficient(response, j).hi, error = SUMMARY_ERROR * bulk[y] * reach[j];
      const Flag negligible = error * spread[j] <= NEGLIGIBLE * spread[y];
      beta = ((magnitude(beta) <= error) & negligible) ? 0 : beta;
      sure &= negligible | (error <= WANTED * magnitude(beta));
      error += leak[j] * residual + unit[j] * tainted[y];
      worst = ((beta != 0) & (error > worst * magnitude(beta))) ? error / magnitude(beta) : worst;
      figure(FIGURES + j, lost[j] ? NONE : beta), figure(FIGURES + k + j, lost[j] ? NONE : unit[j]);
    }
    const Number left = choose(exact, Number{}, rss);
    figure(RANK, rank), figure(CENTRED, centred ? 1 + T{} : 0), figure(RSS, left.hi), figure(WORST, sure ? worst : NONE);
    figure(ESS, (choose(centred, totals[2 * y + 1], totals[2 * y]) + -left).hi);
  }

 private:
  static constexpr double SUMMARY_ERROR = 0x1p-94, WANTED = 1e-13, NONE = NAN;
  // An error this small beside the response spares a coefficient the long way, even one that is near zero.
  // A single fit can be less strict, since it has had its second pass by then.
  static constexpr double NEGLIGIBLE = 1e-20;
  OwnMatrix<T> pivots;
  Buffer<Number> totals;  // of each response's squares: about zero, and about its mean
  Buffer<T> spread, norm, noise, bulk, tainted, unit, reach, leak;
  Buffer<Flag> lost;
  T rank, amplification;
  Flag in_range, centred;

  // The sums behind the bounds: how large the terms of each leftover are (`bulk`), how much of it is the
  // rounding of computed columns (`tainted`), and what those do to each coefficient.
  void measure() {
    rank = amplification = T{}, centred = T{} == 0;
    for (Size j = 0; j < size; j++) {
      const T* row = work.hi + j * size;
      T constant = j ? origin[j] + row[0] : origin[j], threshold = noise[j];
      bulk[j] = spread[j], tainted[j] = norm[j] * model.rounding[j];
      for (Size i = 0; i < least(j, k); i++) {
        constant += row[i] * origin[i], threshold += magnitude(row[i]) * noise[i];
        tainted[j] += magnitude(row[i]) * norm[i] * model.rounding[i];
        if (i) bulk[j] += magnitude(row[i]) * spread[i];
      }
      bulk[j] += magnitude(constant) * spread[0];
      if (j == one && j == k) centred = row[j] <= threshold * threshold;
      if (j >= k) continue;
      const T inverse = pivots.hi[j];
      const Flag aliased = inverse == 0;
      unit[j] = reach[j] = leak[j] = T{}, lost[j] = aliased, rank = aliased ? rank : rank + 1;
      amplification += bulk[j] * bulk[j] * inverse;
      for (Size i = 0; i <= j; i++) {
        const T entry = i == j ? 1 + T{} : magnitude(row[i]), weight = entry * inverse;
        unit[i] += weight * entry, reach[i] += weight * bulk[j], leak[i] += weight * tainted[j];
        // Without its reference level, a factor's other columns and the intercept would change their meaning.
        if (model.of_factor[j]) lost[i] |= aliased & (entry * norm[i] > 10 * threshold);
      }
    }
    for (Size j = 0; j < k; j++) unit[j] = root(unit[j]);
  }
};

}  // namespace
}  // namespace betahat
