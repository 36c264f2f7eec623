// The loops over levels in conjugate gradients, for several columns at once. The caller preconditions and multiplies.
#pragma once
#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels.h"

namespace betahat {

class Gradients {
 public:
  // Each of these has a row of `size` for each column. All but the residual start as zeros.
  struct Vectors {
    double *residual, *direction, *best;
  };
  struct Progress {
    double worst = 0;  // the largest of the columns' errors
    bool going = false, better = false;
  };
  const Size count, size;

  Gradients(Vectors given, Size count, Size size, double tolerance)
      : count(count), size(size), given(given), tolerance(tolerance), columns(count), x(count * size) {}

  // From z, the preconditioned residual: judges the iterate, and turns the direction. That of a finished column is zero.
  Progress turn(const double* z) {
    Progress found;
    for (Size j = 0; j < count; j++, z += size) {
      Column& own = columns[j];
      double* p = given.direction + j * size;
      const double previous = own.rho, rho = own.rho = dot(given.residual + j * size, z);
      const double error = std::sqrt(std::abs(rho) * own.longest);
      if (error < own.lowest) own.lowest = error, found.better = true, std::copy_n(&x[j * size], size, given.best + j * size);
      own.going = own.lowest > tolerance && rho > 0 && error < 1e6 * own.lowest;
      const double kept = previous > 0 ? rho / previous : 0;
      if (own.going) for (Size v = 0; v < size; v++) p[v] = kept * p[v] + z[v];
      else std::fill_n(p, size, 0);
      found.worst = std::max(found.worst, own.lowest), found.going |= own.going;
    }
    return found;
  }

  // Along the direction, given its image.
  void step(const double* image) {
    for (Size j = 0; j < count; j++, image += size) {
      Column& own = columns[j];
      const double *p = given.direction + j * size, curvature = own.going ? dot(p, image) : 0;
      if (!(curvature > 0)) continue;
      const double length = own.rho / curvature;
      double *at = &x[j * size], *r = given.residual + j * size;
      for (Size v = 0; v < size; v++) at[v] += length * p[v], r[v] -= length * image[v];
      own.longest = std::max(own.longest, length);
    }
  }

  // An estimate of what a column's best iterate leaves in the rows.
  double error(Size j) const { return columns[j].lowest; }

 private:
  struct Column {
    double rho = 0, lowest = INFINITY;
    double longest = 1;  // the longest step so far stands in for one over the smallest eigenvalue
    bool going = true;
  };
  const Vectors given;
  const double tolerance;
  std::vector<Column> columns;
  std::vector<double> x;

  double dot(const double* a, const double* b) const {
    double sums[8] = {};
    Size v = 0;
    for (; v + 8 <= size; v += 8)
      for (int l = 0; l < 8; l++) sums[l] += a[v + l] * b[v + l];
    for (; v < size; v++) sums[0] += a[v] * b[v];
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  }
};

}  // namespace betahat
