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
  auto admit = [&](std::int32_t& slot, Size key) {
    if (slot < 0) slot = std::int32_t(distinct.size()), distinct.push_back(key);
    return slot;
  };
  if (span < std::uint64_t(8 * count + 64)) {  // close together: the key is its own address
    std::vector<std::int32_t> table(span + 1, -1);
    for (Size r = 0; r < count; r++)
      codes[r] = admit(table[std::min(std::uint64_t(keys[r]) - std::uint64_t(lowest), span)], keys[r]);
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
    codes[r] = admit(find(key), key);
    if (4 * distinct.size() <= table.size()) continue;
    table.assign(std::size_t(1) << ++bits, -1);
    for (std::size_t code = 0; code < distinct.size(); code++) find(distinct[code]) = std::int32_t(code);
  }
  return distinct;
}

// A matrix with a row per code, in any layout.
struct Table {
  double* data;
  Size rows, width, row_step, column_step;
  double& at(Size r, Size j) const { return data[r * row_step + j * column_step]; }
};

// Pairs each row of `values` with the row of `groups` that its code names, if it names one.
template <class Visit>
void each_pair(const std::int32_t* codes, Table values, Table groups, Visit visit) {
  for (Size r = 0; r < values.rows; r++)
    if (Size code = codes[r]; 0 <= code && code < groups.rows)
      for (Size j = 0; j < values.width; j++) visit(values.at(r, j), groups.at(code, j));
}

}  // namespace betahat
