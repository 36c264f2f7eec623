// Rows that are held in memory, taken group by group.
#pragma once
#include <algorithm>
#include <vector>

#include "kernels.h"

namespace betahat {

// A stable counting sort. Rows whose code is out of range are left out.
inline void arrange(Factor groups, Size rows, Size* starts, Size* order) {
  std::vector<Size> next(groups.cells + 1);
  for (Size r = 0; r < rows; r++)
    if (std::uint64_t code = groups.codes[r]; code < std::uint64_t(groups.cells)) next[code + 1]++;
  for (Size g = 0; g < groups.cells; g++) next[g + 1] += next[g];
  std::copy(next.begin(), next.end(), starts);
  for (Size r = 0; r < rows; r++)
    if (std::uint64_t code = groups.codes[r]; code < std::uint64_t(groups.cells)) order[std::min(next[code]++, rows - 1)] = r;
}

// Rows of one width that lie in several pieces, numbered through all of them.
struct Pieces {
  std::vector<Side> sides;
  std::vector<Size> firsts;

  const double* row(Size r) const {
    Size piece = 0;
    for (Size left = firsts.size(); left > 1; left -= left / 2) piece += (firsts[piece + left / 2] <= r) * (left / 2);
    return sides[piece].data + (r - firsts[piece]) * sides[piece].step;
  }
};

// Adds up the rows of each group that have the same code, or all of them if there are no codes. `out` has room
// for every row. Returns the number of sums.
inline Size cell_sums(const GroupedRows& groups, Factor codes, const Pieces& rows, double* out) {
  constexpr Size AHEAD = 32;
  const Size width = rows.sides[0].width, first = groups.starts[0], last = groups.starts[groups.count];
  std::vector<std::int32_t> latest(codes.cells + 1, -1);  // the last sum of each code
  const std::vector<double> zeros(width);
  const double* coming[AHEAD];
  auto ask = [&](Size i) {
    if (i >= last) return;
    const double* row = coming[i % AHEAD] = rows.row(groups.order[i]);
    for (Size j = 0; j < width + 7; j += 8) __builtin_prefetch(row + std::min(j, width - 1));
    if (codes.codes) __builtin_prefetch(codes.codes + groups.order[i]);
  };
  for (Size i = first; i < first + AHEAD; i++) ask(i);
  std::int32_t found = 0;
  for (Size g = 0; g < groups.count; g++)
    for (Size i = groups.starts[g], before = found; i < groups.starts[g + 1]; i++) {
      const double* row = coming[i % AHEAD];
      ask(i + AHEAD);
      std::int32_t& sum = latest[codes.codes ? std::min<std::uint64_t>(codes.codes[groups.order[i]], codes.cells) : 0];
      const bool fresh = sum < before;  // cannot be foreseen, so there is no branch on it
      sum += -std::int32_t(fresh) & (found - sum), found += fresh;
      double* to = out + sum * width;
      const double* const starts[2] = {to, zeros.data()};
      const double* from = starts[fresh];
      for (Size j = 0; j < width; j++) to[j] = from[j] + row[j];
    }
  return found;
}

// Row t of `out` is the sum of the `length` rows that end with row first + t, as far as they exist.
inline void window_sums(Side values, Size rows, Size length, Size first, Size count, double* __restrict out) {
  const Size width = values.width;
  auto add = [&](Size r, double sign) {
    if (0 <= r && r < rows)
      for (Size j = 0; j < width; j++) out[j] += sign * values.data[r * values.step + j];
  };
  if (!count) return;
  std::fill_n(out, width, 0.0);
  for (Size r = std::max(first - length + 1, Size(0)); r <= first; r++) add(r, 1);
  for (Size t = first + 1; t < first + count; t++) {
    std::copy_n(out, width, out + width), out += width;
    add(t - length, -1), add(t, 1);
  }
}

}  // namespace betahat
