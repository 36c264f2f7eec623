// What rows add up to by their codes.
#pragma once
#include <algorithm>
#include <vector>

#include "kernels.h"

namespace betahat {

// Flags the cells that have a kept row; `keep` may be null. It stops once it has seen them all.
inline void mark_used(Factor factor, Size rows, const bool* keep, bool* used) {
  const Size step = std::max(factor.cells, Size(1024));
  for (Size start = 0, known = 0; start < rows && known < factor.cells; start += step) {
    for (Size r = start, end = std::min(start + step, rows); r < end; r++)
      if (std::uint64_t code = factor.codes[r]; code < std::uint64_t(factor.cells)) {
        if (keep) used[code] |= keep[r];
        else used[code] = true;
      }
    known = std::find(used + known, used + factor.cells, false) - used;
  }
}

// Four stretches take turns, since in sorted rows each count would wait for the one before.
inline void count_codes(Factor factor, Size rows, Size* counts) {
  auto count = [=](Size r) {
    if (std::uint64_t code = factor.codes[r]; code < std::uint64_t(factor.cells)) counts[code]++;
  };
  const Size stretch = rows / 4;
  for (Size r = 0; r < stretch; r++) count(r), count(r + stretch), count(r + 2 * stretch), count(r + 3 * stretch);
  for (Size r = 4 * stretch; r < rows; r++) count(r);
}

// Whether the rows of each cell share one of the other codes.
inline bool lies_within(Factor factor, Size rows, const std::int32_t* others) {
  constexpr std::int32_t UNSEEN = INT32_MIN;
  std::vector<std::int32_t> shared(factor.cells, UNSEEN);
  for (Size r = 0; r < rows; r++)
    if (std::uint64_t code = factor.codes[r]; code < std::uint64_t(factor.cells)) {
      if ((shared[code] != others[r]) & (shared[code] != UNSEEN)) return false;
      shared[code] = others[r];
    }
  return true;
}

// `table` has a new code for each old one.
inline void recode(const std::int32_t* codes, Size rows, Factor table, std::int32_t* out) {
  for (Size r = 0; r < rows; r++) out[r] = std::uint64_t(codes[r]) < std::uint64_t(table.cells) ? table.codes[codes[r]] : -1;
}

// A matrix in any layout.
struct Grid {
  const double* data;
  Size rows, width, row_step, column_step;
};

// Adds each row of `values` to the row of `sums` that its code names, if it names one.
inline void sum_by(Factor groups, Grid values, double* __restrict sums) {
  auto add = [=](auto width) {
    for (Size r = 0; r < values.rows; r++)
      if (std::uint64_t code = groups.codes[r]; code < std::uint64_t(groups.cells))
        for (Size j = 0; j < width; j++) sums[code * width + j] += values.data[r * values.row_step + j * values.column_step];
  };
  if (values.width == 1) add(std::integral_constant<Size, 1>());
  else add(values.width);
}

}  // namespace betahat
