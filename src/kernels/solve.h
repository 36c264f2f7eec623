// One regression from its Gram matrix: all that comes before and after the elimination of algebra.h.
// None of it depends on the vector width.
#pragma once
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

#include "bounds.h"
#include "kernels.h"

namespace betahat {
namespace {

using Numbers = std::vector<double>;

// The Gram matrix of the columns (z - origin) / 2^exponent, of which the first is the constant.
struct Gram {
  Matrix matrix;
  const double* origin;
  const Size* exponent;
};

double times_two_to(double x, Size exponent) { return exponent ? std::ldexp(x, int(exponent)) : x; }

// The larger, or NaN where either is.
double larger(double a, double b) { return a > b || a != a ? a : b; }

// The Euclidean norm of each column, also where its square lies outside float64.
void lengths(const double* x, Size rows, Size columns, Size row_step, Size column_step, double* out) {
  Numbers peak(columns, DBL_MIN), squares(columns);
  auto each = [&](auto visit) {  // in the order of memory
    if (column_step <= row_step)
      for (Size i = 0; i < rows; i++)
        for (Size j = 0; j < columns; j++) visit(j, x[i * row_step + j * column_step]);
    else
      for (Size j = 0; j < columns; j++)
        for (Size i = 0; i < rows; i++) visit(j, x[i * row_step + j * column_step]);
  };
  each([&](Size j, double value) { peak[j] = larger(peak[j], std::fabs(value)); });
  each([&](Size j, double value) { squares[j] += (value / peak[j]) * (value / peak[j]); });
  for (Size j = 0; j < columns; j++) out[j] = peak[j] * std::sqrt(squares[j]);
}

// out += M * middle * M', for a symmetric middle.
void around(const Kernels& kernels, Matrix out, const Entries& m, Matrix middle) {
  if (m.count <= 3 * out.rows) return kernels.congruence(out, m, middle);
  // Two products now cost less than every pair of entries.
  const Size rows = out.rows, columns = middle.columns, half = rows * columns;
  Numbers left(2 * half), turned(2 * half);
  kernels.multiply({left.data(), left.data() + half, rows, columns}, m, middle);
  for (Size part : {Size(0), half})
    for (Size i = 0; i < rows; i++)
      for (Size j = 0; j < columns; j++) turned[part + j * rows + i] = left[part + i * columns + j];
  kernels.multiply(out, m, {turned.data(), turned.data() + half, columns, rows});
}

// The columns that a coding makes of the raw ones. Each is held as a multiple of a power of two.
struct Columns {
  std::vector<Size> exponent;
  Numbers origin, norm;  // the origin is in the data's units, and the norm is about zero

  Columns(const Gram& gram, const Entries& coding, Size count) : exponent(count), origin(count), norm(count) {
    const double* g = gram.matrix.hi;
    for (Size e = 0; e < coding.count; e++) exponent[coding.rows[e]] = gram.exponent[coding.columns[e]];
    // The raw columns of one model column are cells of one factor, so they share no row.
    for (Size e = 0; e < coding.count; e++) {
      const Size j = coding.rows[e], raw = coding.columns[e];
      const double shift = times_two_to(gram.origin[raw], gram.exponent[0] - gram.exponent[raw]);
      const double squares = g[raw * gram.matrix.columns + raw] + shift * (2 * g[raw] + shift * g[0]);
      const double weight = times_two_to(coding.hi[e], gram.exponent[raw] - exponent[j]);
      origin[j] += coding.hi[e] * gram.origin[raw], norm[j] += weight * weight * std::fabs(squares);
    }
    for (double& squares : norm) squares = std::sqrt(squares);
  }
};

// See `Solution` in core/solve.py.
struct Solution {
  bool* kept;
  Matrix beta, root;
  double *qty, *dependences, *norms, *spreads, *amplification, *error;
  double bulk, rss_hi, rss_lo;
  Size rss_exponent;
  bool in_range;
};

// The last column is the response. The first `carriers` add up to the constant, and take back the others' origins.
class Solver {
 public:
  const Size size, k;

  // `summed` is the coding whose products are summed: `coding` itself, or without carriers its columns about zero.
  Solver(const Kernels& kernels, Matrix work, const Gram& gram, const Entries& coding, Entries summed,
              Size carriers, const double* tolerance)
      : size(work.rows), k(size - 1), kernels(kernels), work(work), carriers(carriers), columns(gram, coding, size),
        spread(size), noise(size), inverses(2 * size) {
    Numbers values(2 * summed.count);
    for (Size e = 0; e < summed.count; e++) {
      const Size exponent = gram.exponent[summed.columns[e]] - columns.exponent[summed.rows[e]];
      values[e] = times_two_to(summed.hi[e], exponent), values[summed.count + e] = times_two_to(summed.lo[e], exponent);
    }
    summed.hi = values.data(), summed.lo = values.data() + summed.count;
    around(kernels, work, summed, gram.matrix);
    for (Size j = 0; j < size; j++) {
      spread[j] = std::sqrt(hi(j)[j]), noise[j] = columns.norm[j] * tolerance[j];
      for (Size i = 0; i < j; i++) hi(j)[i] = lo(j)[i] = 0;
      for (Size i = 0; i < carriers && carriers <= j; i++) hi(j)[i] = -shift(j, i) * (spread[i] > 0);
      if (j >= carriers && columns.origin[j] != 0) shifted.push_back(j);
    }
    border = kernels.border_width(work), held.resize(2 * border * (size + border));
  }

  void settle(Size first, Size last) {
    const Matrix rows{held.data(), held.data() + held.size() / 2, border, size + border};
    kernels.settle(work, pivots(), noise.data(), k, rows, first, last);
  }
  void reduce(Size first_pivot, Size last_pivot, Size first, Size last) {
    kernels.reduce(work, pivots(), first_pivot < border ? border : first_pivot, last_pivot, first, last);
  }

  Size rank() const {
    Size count = 0;
    for (Size j = 0; j < k; j++) count += kept(j);
    return count;
  }

  // Once every row is settled. `out` starts as zeros, but for its root, which takes the work's own memory.
  void finish(Solution& out) {
    const Size* exponent = columns.exponent.data();
    if (!(hi(k)[k] < 0)) out.rss_hi = hi(k)[k], out.rss_lo = lo(k)[k];
    out.rss_exponent = 2 * exponent[k];
    for (Size j = 0; j < size; j++)
      out.norms[j] = times_two_to(columns.norm[j], exponent[j]), out.spreads[j] = times_two_to(spread[j], exponent[j]);
    out.in_range = true;
    Numbers scaled(2 * k);
    for (Size j = 0, r = 0; j < k; j++) {
      const double leftover = std::sqrt(hi(j)[j]), along = hi(j)[k];
      leave_combination(j);
      if (!(out.kept[j] = kept(j))) {
        for (Size i = 0; i <= j; i++) out.dependences[(j - r) * k + i] = times_two_to(hi(j)[i], exponent[j] - exponent[i]);
        continue;
      }
      out.qty[r] = times_two_to(along / leftover, exponent[k]);
      if (j < carriers) out.qty[r] += columns.origin[k] * out.spreads[j];
      out.amplification[r] = terms(j) / leftover;
      const double inverse = 1 / leftover, zero = 0;
      const Size first = 0;
      const Matrix row{scaled.data(), scaled.data() + k, 1, j + 1};
      std::fill(scaled.begin(), scaled.end(), 0);
      kernels.multiply(row, {&first, &first, &inverse, &zero, 1}, {hi(j), lo(j), 1, j + 1});
      for (Size i = 0; i <= j; i++) {
        row.hi[i] = times_two_to(row.hi[i], -exponent[i]), row.lo[i] = times_two_to(row.lo[i], -exponent[i]);
        out.error[i] += out.amplification[r] * std::fabs(row.hi[i]);
      }
      std::copy_n(row.hi, k, out.root.hi + r * k), std::copy_n(row.lo, k, work.lo + r * k);  // over finished rows
      const double ratio = std::log2(out.spreads[k]) - std::log2(out.spreads[j]);
      if (std::isfinite(ratio) && std::fabs(ratio) > WIDEST_RATIO) out.in_range = false;
      r++;
    }
    leave_combination(k);
    out.bulk = times_two_to(terms(k), exponent[k]);
    for (Size i = 0; i < k; i++) {
      out.beta.hi[i] = 0.0 - times_two_to(hi(k)[i], exponent[k] - exponent[i]);
      out.beta.lo[i] = 0.0 - times_two_to(lo(k)[i], exponent[k] - exponent[i]);
      out.error[i] *= GRAM_ERROR * out.bulk;
      out.in_range &= std::isfinite(out.beta.hi[i]) && std::isfinite(out.beta.lo[i]);
    }
    std::copy(work.lo, work.lo + out.root.rows * k, out.root.lo);
  }

 private:
  static constexpr double WIDEST_RATIO = 1015;  // of the response to a column, in powers of two
  const Kernels& kernels;
  const Matrix work;
  const Size carriers;
  const Columns columns;
  Numbers spread, noise, inverses;
  std::vector<Size> shifted;  // the columns whose origins the carriers take back
  Size border;                // the leading columns that are held back: see border.h
  Numbers held;

  double* hi(Size j) const { return work.hi + j * size; }
  double* lo(Size j) const { return work.lo + j * size; }
  Matrix pivots() { return {inverses.data(), inverses.data() + size, 1, size}; }
  bool kept(Size j) const { return inverses[j] != 0; }

  // Column j's origin, as a multiple of a carrier.
  double shift(Size j, Size carrier) const {
    return times_two_to(columns.origin[j], columns.exponent[carrier] - columns.exponent[j]);
  }

  // Row j, as far as its diagonal, is then the combination of columns that is left over of column j.
  void leave_combination(Size j) { hi(j)[j] = 1, lo(j)[j] = 0; }

  // The sum of the norms of that combination's terms, about their origins.
  double terms(Size j) const {
    double sum = 0;
    for (Size i = 0; i <= j; i++) {
      double taken_back = 0;
      if (i < carriers)
        for (Size c : shifted) taken_back += c <= j ? hi(j)[c] * shift(c, i) : 0;
      sum += std::fabs(hi(j)[i] + taken_back) * spread[i];
    }
    return sum;
  }
};

// Adds to `error` what the rounding of each column and of the response, `noise`, does to each coefficient.
// To first order, errors dX and dy move beta by inv(X'X) (dX'r + X'(dy - dX beta)).
void add_rounding(Matrix root, const double* beta, const Numbers& noise, double residual_norm, Numbers& error) {
  const Size k = root.columns;
  Numbers unit_se(k), through_residuals(k);
  lengths(root.hi, root.rows, k, k, 1, unit_se.data());
  for (Size r = 0; r < root.rows; r++) {
    const double* row = root.hi + r * k;
    double along = 0;
    for (Size j = 0; j < k; j++) along += std::fabs(row[j]) * noise[j];
    for (Size j = 0; j < k; j++) through_residuals[j] += along * std::fabs(row[j]);
  }
  double misfit = 0;
  for (Size j = 0; j < k; j++) misfit += noise[j] * std::fabs(beta[j]);
  for (Size j = 0; j < k; j++) error[j] = error[j] + through_residuals[j] * residual_norm + unit_se[j] * (misfit + noise[k]);
}

}  // namespace
}  // namespace betahat
