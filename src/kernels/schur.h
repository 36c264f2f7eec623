// The other effects' columns Z, less their fit by the largest effect: Z'WZ as a dense matrix, and z'Mz for each cell.
#pragma once
#include <algorithm>
#include <vector>

#include "kernels.h"

namespace betahat {

// One group's fit. Its columns, the constant and the slopes, are orthogonal and each has the group's weight.
template <bool Sloped>
class GroupFit {
 public:
  const Cells cells;
  int count = 0;
  double weight = 0;
  std::vector<int> met, places;  // the first `count` are the levels in the group; and each level's place among them
  std::vector<double> sums;      // for each column, of its weighted products with the levels met

  explicit GroupFit(Cells cells) : cells(cells), met(cells.levels), places(cells.levels, -1), sums(parts() * cells.levels) {}

  bool real(Size c) const { return cells.others[0].codes[c] >= 0; }
  Size parts() const { return Sloped ? 1 + cells.n_slopes : 1; }
  double column(Size j, Size c) const { return Sloped && j ? cells.slopes[j - 1][c] : 1; }
  double weight_of(Size c) const { return cells.weights ? cells.weights[c] : 1; }
  Size level(Size e, Size c) const { return cells.others[e].base + cells.others[e].codes[c]; }
  double value(Size e, Size c) const { return Sloped && cells.others[e].by ? cells.others[e].by[c] : 1; }
  double* sums_of(Size j) { return &sums[j * cells.levels]; }

  void take(Size g) {
    for (int t = 0, end = count; t < end; t++) places[met[t]] = -1;
    const Size begin = cells.starts[g], end = cells.starts[g + 1];
    int found = 0;
    double total = 0;
    for (Size e = 0; e < cells.n_others; e++)
      for (Size c = begin; c < end; c++) {
        if (!real(c)) continue;
        if (!e) total += weight_of(c);
        const Size v = level(e, c);
        int place = places[v];
        if (place < 0) {
          met[found] = int(v), places[v] = place = found++;
          for (Size j = 0; j < parts(); j++) sums_of(j)[place] = 0;
        }
        for (Size j = 0; j < parts(); j++) sums_of(j)[place] += weight_of(c) * value(e, c) * column(j, c);
      }
    count = found, weight = total;
  }
};

// Adds the share of groups [first, last) to `out`, which has a row and a column for each level.
template <bool Sloped>
void add_columns(Cells cells, Size first, Size last, double* out) {
  GroupFit<Sloped> fit(cells);
  const Size width = cells.levels;
  std::vector<double> whole(width);
  for (Size g = first; g < last; g++) {
    fit.take(g);
    const int count = fit.count, *met = fit.met.data();
    for (Size e = 0; e < cells.n_others; e++)
      for (Size f = 0; f < cells.n_others; f++)
        for (Size c = cells.starts[g]; c < cells.starts[g + 1]; c++)
          if (fit.real(c)) out[fit.level(e, c) * width + fit.level(f, c)] += fit.weight_of(c) * fit.value(e, c) * fit.value(f, c);
    const bool full = 2 * count >= width;  // then whole rows are quicker
    for (Size j = 0; j < fit.parts(); j++) {
      const double* sums = fit.sums_of(j);
      double* __restrict means = whole.data();
      if (full) std::fill_n(means, width, 0);
      for (int u = 0; u < count; u++) means[met[u]] = sums[u] / fit.weight;
      for (int t = 0; t < count; t++) {
        double *__restrict row = out + met[t] * width, sum = sums[t];
        if (full) for (Size u = 0; u < width; u++) row[u] -= sum * means[u];
        else for (int u = 0; u < count; u++) row[met[u]] -= sum * means[met[u]];
      }
    }
  }
}

// For each cell of groups [first, last). `middle` is symmetric, with a row and a column for each level.
template <bool Sloped>
void quadratic_forms(Cells cells, Size first, Size last, const double* middle, double* out) {
  GroupFit<Sloped> fit(cells);
  const Size levels = cells.levels, parts = fit.parts();
  std::vector<double> images(parts * levels), inner(parts * parts);  // M m, and m'M m, for the means m
  for (Size g = first; g < last; g++) {
    fit.take(g);
    const int count = fit.count, *met = fit.met.data();
    for (Size j = 0; j < parts; j++) {
      double *means = fit.sums_of(j), *__restrict image = &images[j * levels];
      for (Size t = 0; t < count; t++) means[t] /= fit.weight, image[t] = 0;
      for (Size t = 0; t < count; t++) {
        const double* row = middle + met[t] * levels;
        for (Size u = 0; u < count; u++) image[u] += row[met[u]] * means[t];
      }
      for (Size k = 0; k <= j; k++) {
        double sum = 0;
        for (Size t = 0; t < count; t++) sum += fit.sums_of(k)[t] * image[t];
        inner[j * parts + k] = inner[k * parts + j] = sum;
      }
    }
    for (Size c = cells.starts[g]; c < cells.starts[g + 1]; c++) {
      double sum = out[c] = 0;
      if (!fit.real(c)) continue;
      for (Size e = 0; e < cells.n_others; e++) {
        const Size v = fit.level(e, c);
        double own = 0;
        for (Size f = 0; f < cells.n_others; f++) own += middle[v * levels + fit.level(f, c)] * fit.value(f, c);
        for (Size j = 0; j < parts; j++) own -= 2 * fit.column(j, c) * images[j * levels + fit.places[v]];
        sum += own * fit.value(e, c);
      }
      for (Size j = 0; j < parts; j++)
        for (Size k = 0; k < parts; k++) sum += fit.column(j, c) * fit.column(k, c) * inner[j * parts + k];
      out[c] = sum;
    }
  }
}

}  // namespace betahat
