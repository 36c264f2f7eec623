// Codes for groups, and sums by group.
#pragma once
#include <algorithm>
#include <vector>

#include "kernels.h"

namespace betahat {

// Numbers distinct keys from zero, in order of first appearance, and returns the key of each code.
// It stays in bounds even if another thread changes the keys meanwhile.
inline std::vector<Size> factorise(const Size* keys, Size count, std::int32_t* codes) {
  std::vector<Size> distinct;
  Size lowest = count ? keys[0] : 0, highest = lowest;
  for (Size r = 0; r < count; r++) lowest = std::min(lowest, keys[r]), highest = std::max(highest, keys[r]);
  std::uint64_t span = std::uint64_t(highest) - std::uint64_t(lowest);
  if (span < std::uint64_t(8 * count + 64)) {  // close together: the key is its own address
    std::vector<std::int32_t> table(span + 1, -1);
    distinct.resize(std::min(Size(span) + 1, count) + 1);
    std::int32_t found = 0;
    for (Size r = 0; r < count; r++) {  // without a branch, since whether a key is new cannot be foreseen
      Size key = keys[r];
      std::int32_t &slot = table[std::min(std::uint64_t(key) - std::uint64_t(lowest), span)], is_new = slot >> 31;
      distinct[found] = key;
      codes[r] = slot += is_new & (found + 1);
      found -= is_new;
    }
    distinct.resize(found);
    return distinct;
  }
  int bits = 10;
  std::vector<std::int32_t> table(std::size_t(1) << bits, -1);
  auto find = [&](Size key) -> std::int32_t& {  // open addressing, at most a quarter full
    std::uint64_t mixed = std::uint64_t(key) ^ std::uint64_t(key) >> 32;
    std::size_t place = mixed * 0x9E3779B97F4A7C15u >> (64 - bits);
    while (table[place] >= 0 && distinct[table[place]] != key) place = (place + 1) & (table.size() - 1);
    return table[place];
  };
  for (Size r = 0; r < count; r++) {
    Size key = keys[r];
    std::int32_t& slot = find(key);
    if (slot < 0) slot = std::int32_t(distinct.size()), distinct.push_back(key);
    codes[r] = slot;
    if (4 * distinct.size() <= table.size()) continue;
    table.assign(std::size_t(1) << ++bits, -1);
    for (std::size_t code = 0; code < distinct.size(); code++) find(distinct[code]) = std::int32_t(code);
  }
  return distinct;
}

// A matrix in any layout.
struct Table {
  const double* data;
  Size rows, width, row_step, column_step;
};

// Adds each row of `values` to the row of `sums` that its code names, if it names one.
// With many groups each is a cache miss, so it is asked for well ahead.
inline void sum_by(Factor groups, Table values, double* __restrict sums) {
  constexpr Size AHEAD = 32;
  const bool many = groups.cells * values.width > 4096;
  auto add = [=](auto width) {
    for (Size r = 0; r < values.rows; r++) {
      if (many && r + AHEAD < values.rows) {
        const double* later = sums + std::max(groups.codes[r + AHEAD], 0) * width;
        __builtin_prefetch(later, 1);
        if (width > 1) __builtin_prefetch(later + width - 1, 1);
      }
      if (std::uint64_t code = groups.codes[r]; code < std::uint64_t(groups.cells))
        for (Size j = 0; j < width; j++) sums[code * width + j] += values.data[r * values.row_step + j * values.column_step];
    }
  };
  switch (values.width) {  // a known width unrolls
    case 1: return add(std::integral_constant<Size, 1>());
    case 2: return add(std::integral_constant<Size, 2>());
    case 3: return add(std::integral_constant<Size, 3>());
    case 4: return add(std::integral_constant<Size, 4>());
    default: return add(values.width);
  }
}

}  // namespace betahat
