// The elimination of algebra.h for many columns, without the fill that a few dense ones in front would cause.
//
// The intercept meets every dummy of a factor, so once it is eliminated no zero is left among them. Such
// leading columns, the border, are therefore held back. The others are eliminated among themselves, where
// zeros stay zero, and out of a copy of the border. Column j is judged, and at the end finished, by eliminating
// from it what is then left of the border. That is an elimination of the columns before j in another order,
// so it is as stable, and its leftover and coefficients are the same.
#pragma once
#include "algebra.h"

namespace betahat {
namespace {

// The border that the longest run of orthogonal columns follows, if it is narrow enough beside them to pay.
Size border_width(Matrix work) {
  constexpr Size RUN_PER_COLUMN = 64;
  Size best = 0, longest = 0;
  if (work.rows <= RUN_PER_COLUMN) return 0;
  for (Size i = work.rows - 1, end = work.rows; i >= 0; i--) {  // columns [i, end) are orthogonal
    Size j = i + 1;
    while (j < end && work.hi[i * work.columns + j] == 0) j++;
    end = j;
    if (end - i >= longest && end - i >= RUN_PER_COLUMN * i) best = i, longest = end - i;
  }
  return best;
}

// What is left of the border after the columns before some j. Each row holds its coefficients on those, and
// from j on its products with the others. The last p columns of `rows` are the Gram matrix of the p rows.
class Border {
 public:
  Border(Matrix work, Matrix pivots, Matrix rows)
      : work(work), pivots(pivots), rows(rows), p(rows.rows), size(work.rows), store(2 * (p + 2) * (p + 1) + p + 1 + 2 * size),
        small(take(p + 1, p + 1)), small_pivots(take(1, p + 1)), finished(take(1, size)), no_noise(store.data + taken) {
    std::memset(no_noise, 0, 8 * (p + 1));
  }

  // Starts from the border's own finished rows, which are orthogonal.
  void open() {
    if (p) std::memset(rows.hi, 0, 8 * p * rows.columns), std::memset(rows.lo, 0, 8 * p * rows.columns);
    for (Size a = 0; a < p; a++) {
      if (pivots.hi[a] == 0) continue;
      for (Size j = 0; j < size; j++)
        if (j < a || j >= p) put(rows, a, j, get(work, a, j));
      put(rows, a, a, {1, 0}), put(rows, a, size + a, get(work, a, a));
    }
  }

  // Row j with the border eliminated too: as far as its diagonal, and from `responses` on.
  Matrix finish(Size j, Size responses) {
    for (Size a = 0; a < p; a++) {
      for (Size b = 0; b < p; b++) put(small, a, b, b < a ? Scalar{} : get(rows, a, size + b));
      put(small, a, p, get(rows, a, j)), put(small, p, a, {});
    }
    put(small, p, p, get(work, j, j));
    settle(small, small_pivots, no_noise, p, 0, p + 1);
    const Size later = responses > j ? responses : j + 1;
    copy(finished, 0, work, j, 0, j), copy(finished, 0, work, j, later, size);
    for (Size a = 0; a < p; a++)
      if (const Scalar c = get(small, p, a); c.hi != 0) add_row(finished, 0, c, rows, a, 0, j), add_row(finished, 0, c, rows, a, later, size);
    put(finished, 0, j, get(small, p, p));
    return finished;
  }

  // Eliminates column j, if it is kept.
  void pass(Size j) {
    const Matrix factors = small_pivots;
    for (Size a = 0; a < p; a++) put(factors, 0, a, -(get(rows, a, j) * get(pivots, 0, j)));
    for (Size a = 0; a < p; a++)
      for (Size b = a; b < p; b++) add(rows, a, size + b, get(factors, 0, a) * get(rows, b, j));
    constexpr Size STRETCH = 64;
    for (Size first = 0; first < size && pivots.hi[j] != 0; first += STRETCH) {
      const Size last = least(first + STRETCH, size);
      Size filled = 0;
      for (Size c = first; c < last; c++) filled += work.hi[j * size + c] != 0;
      for (Size a = 0; a < p && filled; a++) add_row(rows, a, get(factors, 0, a), work, j, first, last);
    }
    for (Size a = 0; a < p; a++) put(rows, a, j, two_sum(factors.hi[a], factors.lo[a]));
  }

  // Finishes every row in place.
  void close(Size responses) {
    open();
    for (Size j = p; j < size; j++) {
      finish(j, responses), pass(j);
      copy(work, j, finished, 0, 0, j + 1), copy(work, j, finished, 0, responses > j ? responses : j + 1, size);
    }
  }

 private:
  const Matrix work, pivots, rows;
  const Size p, size;
  Buffer<double> store;
  Size taken = 0;
  const Matrix small, small_pivots, finished;
  double* const no_noise;

  Matrix take(Size height, Size width) {
    double* hi = store.data + taken;
    taken += 2 * height * width;
    return {hi, hi + height * width, height, width};
  }

  static void copy(Matrix to, Size i, Matrix from, Size r, Size first, Size last) {
    std::memcpy(to.hi + i * to.columns + first, from.hi + r * from.columns + first, 8 * (last - first));
    std::memcpy(to.lo + i * to.columns + first, from.lo + r * from.columns + first, 8 * (last - first));
  }
};

// As `settle`, for one run of rows after another. `border` has room for p rows that are p longer than the work's,
// and its pivots must not be given to `reduce`. Of the upper triangle, only the responses' columns are finished.
void settle_bordered(Matrix work, Matrix pivots, const double* noise, Size candidates, Matrix border, Size first, Size last) {
  constexpr Size FEW = 16;  // rows that are finished one by one
  const Size p = border.rows;
  if (work.rows <= FEW) return settle(work, pivots, noise, candidates, first, last);
  Border held(work, pivots, border);
  if (first == 0) settle(work, pivots, noise, candidates, 0, p), held.open();
  for (Size start = first > p ? first : p; start < last; start += FEW) {
    const Size end = least(start + FEW, last);
    for (Size j = start; j < end; j++) {
      for (Size i = start; i < j; i++) eliminate(work, pivots, i, j);
      const double* row = p ? held.finish(j, work.rows).hi : work.hi + j * work.columns;
      const double threshold = threshold_of(row, noise, j);
      put(pivots, 0, j, j < candidates && row[j] > threshold * threshold ? reciprocal(get(work, j, j)) : Scalar{});
      if (p) held.pass(j);
    }
    reduce(work, pivots, start, end, end, last);
  }
  if (p && last == work.rows) held.close(candidates);
}

}  // namespace
}  // namespace betahat
