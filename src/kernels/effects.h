// The rows of a fit with fixed effects, as a graph of levels: its singletons, its connected groups and its order.
#pragma once
#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels.h"

namespace betahat {

struct Counted {
  std::int32_t* codes;
  double* counts;  // the observations of each level
  Size levels;
};

// Gives the code -1 to each row that is alone in a level, until none is. Returns how many.
inline Size drop_singletons(const std::vector<Counted>& effects, Size rows) {
  std::vector<std::vector<Size>> left(effects.size());  // the xor of a level's rows: the row, where there is one
  std::vector<std::pair<Size, Size>> lonely;
  for (Size e = 0; e < Size(effects.size()); e++)
    for (Size v = 0; v < effects[e].levels; v++)
      if (effects[e].counts[v] == 1) lonely.push_back({e, v});
  Size dropped = 0;
  for (Size next = 0; next < Size(lonely.size()); next++) {
    const auto [e, v] = lonely[next];
    if (effects[e].counts[v] != 1) continue;
    if (left[e].empty()) {
      left[e].resize(effects[e].levels);
      for (Size r = 0; r < rows; r++)
        if (effects[e].codes[r] >= 0) left[e][effects[e].codes[r]] ^= r;
    }
    const Size row = left[e][v];
    for (Size f = 0; f < Size(effects.size()); f++) {
      const std::int32_t level = std::exchange(effects[f].codes[row], -1);
      if (!left[f].empty()) left[f][level] ^= row;
      if (--effects[f].counts[level] == 1) lonely.push_back({f, level});
    }
    dropped++;
  }
  return dropped;
}

// Labels the levels of two effects, the first's and then the second's, by the connected group they
// are in. A row whose first code is negative links nothing. Once all `filled` levels of the second are
// joined, so is every level of the first.
inline void connect(Factor a, Factor b, Size filled, Size rows, Size* labels) {
  std::vector<std::int32_t> parent(b.cells), anchor(a.cells, -1);  // each level of a hangs on one of b
  std::iota(parent.begin(), parent.end(), 0);
  auto root = [&](std::int32_t v) {
    while (parent[v] != v) v = parent[v] = parent[parent[v]];
    return v;
  };
  std::int32_t last = -1;
  for (Size r = 0; r < rows && (filled > 1 || last < 0); r++) {
    if (a.codes[r] < 0) continue;
    std::int32_t& held = anchor[a.codes[r]];
    if (last = b.codes[r]; held < 0) held = last;
    if (held == last) continue;
    std::int32_t u = root(held), v = root(last);
    if (u != v) parent[std::max(u, v)] = std::min(u, v), filled--;
  }
  for (Size v = 0; v < a.cells; v++) labels[v] = anchor[v] >= 0 ? root(anchor[v]) : last < 0 ? -1 : root(last);
  for (Size v = 0; v < b.cells; v++) labels[a.cells + v] = root(std::int32_t(v));
}

// Whether the codes rise, negative ones aside. If so, group g lies within rows [starts[g], starts[g + 1]).
inline bool find_starts(Factor groups, Size rows, Size* starts) {
  Size g = starts[0] = 0;
  for (Size r = 0; r < rows; r++) {
    const Size code = groups.codes[r];
    if (code == g || code < 0) continue;
    if (code < g || code >= groups.cells) return false;
    while (g < code) starts[++g] = r;
  }
  std::fill(starts + g + 1, starts + groups.cells + 1, rows);
  return true;
}

// Puts the values of group g at [starts[g], starts[g + 1]), and leaves out rows with a negative code.
// Writing each straight to its group would miss the cache every time. So values go first to one of
// a few hundred bands of groups, and then each band is sorted within the cache.
template <class T>
void sort_by_group(Factor groups, Size rows, const Size* starts, const T* values, T* out) {
  int bits = 0;
  while (bits < 16 && groups.cells >> bits > 256) bits++;
  std::vector<Size> next;
  for (Size first = 0; first < groups.cells; first += 1 << bits) next.push_back(starts[first]);
  std::unique_ptr<std::uint16_t[]> places(new std::uint16_t[starts[groups.cells]]);  // of each group, in its band
  for (Size r = 0; r < rows; r++) {
    if (groups.codes[r] < 0) continue;
    const Size cell = next[groups.codes[r] >> bits]++;
    __builtin_prefetch(out + cell + 128 / sizeof(T), 1), __builtin_prefetch(places.get() + cell + 64, 1);
    places[cell] = std::uint16_t(groups.codes[r] & ((1 << bits) - 1)), out[cell] = values[r];
  }
  std::vector<T> band;
  for (Size first = 0; first < groups.cells; first += 1 << bits) {
    const Size last = std::min(first + (1 << bits), groups.cells), begin = starts[first];
    band.assign(out + begin, out + starts[last]), next.assign(starts + first, starts + last);
    for (Size c = 0; c < Size(band.size()); c++) out[next[places[begin + c]]++] = band[c];
  }
}

}  // namespace betahat
