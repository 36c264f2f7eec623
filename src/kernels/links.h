// Fewer cells with the same Schur complement, for effects without slopes.
#pragma once
#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels.h"

namespace betahat {

struct Links {
  std::vector<Size> starts{0};
  std::vector<std::vector<std::int32_t>> codes;  // for each of the other effects
  std::vector<double> weights;

  Size groups() const { return starts.size() - 1; }
  Size size() const { return weights.size(); }
};

// A group's cells that are alike become one. A group that is left with one, as a worker who never moves, links nothing.
inline Links merged(Cells cells) {
  Links links;
  links.codes.resize(cells.n_others);
  links.weights.reserve(cells.starts[cells.groups]);  // what is not used is never touched
  for (auto& codes : links.codes) codes.reserve(cells.starts[cells.groups]);
  std::vector<Size> latest(cells.others[0].levels, -1);  // the last cell with each level of the first of the others
  for (Size g = 0; g < cells.groups; g++) {
    const Size begin = cells.starts[g], end = cells.starts[g + 1];
    std::int32_t moves = 0;
    for (Size e = 0; e < cells.n_others; e++)
      for (Size c = begin; c < end; c++) moves |= cells.others[e].codes[c] ^ cells.others[e].codes[begin];
    if (!moves) continue;
    for (Size c = begin; c < end; c++) {
      if (cells.others[0].codes[c] < 0) continue;
      Size& twin = latest[cells.others[0].codes[c]];
      bool same = twin >= links.starts.back() && twin < links.size() && links.codes[0][twin] == cells.others[0].codes[c];
      for (Size e = 1; same && e < cells.n_others; e++) same = cells.others[e].codes[c] == links.codes[e][twin];
      if (!same) {
        twin = links.size(), links.weights.push_back(0);
        for (Size e = 0; e < cells.n_others; e++) links.codes[e].push_back(cells.others[e].codes[c]);
      }
      links.weights[twin] += cells.weights ? cells.weights[c] : 1;
    }
    if (links.size() > links.starts.back() + 1) links.starts.push_back(links.size());
    links.weights.resize(links.starts.back());
    for (auto& codes : links.codes) codes.resize(links.starts.back());
  }
  return links;
}

// With one other effect, a group joins each two of its levels by the product of their weights over its own. Where
// many short groups join the same levels, those sums are far fewer than the cells.
class Neighbours {
 public:
  static constexpr Size SHORT = 64;  // cells in a group

  // Of the levels that are `wanted`.
  template <class Wanted>
  Neighbours(Cells cells, Wanted wanted) : cells(cells), codes(cells.others[0].codes), ends(cells.levels + 2), sums(cells.levels), met(cells.levels) {
    auto each_member = [&](auto take) {
      for (Size g = 0; g < cells.groups; g++)
        if (const Size begin = cells.starts[g], count = cells.starts[g + 1] - begin; count <= SHORT)
          for (Size c = begin; c < begin + count; c++)
            if (wanted(codes[c])) take(codes[c], Member{std::uint64_t(begin), std::uint64_t(count), std::uint64_t(c - begin)});
    };
    each_member([&](std::int32_t v, Member) { ends[v + 2]++; });
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    members.reset(new Member[ends.back()]);
    each_member([&](std::int32_t v, Member member) { members[ends[v + 1]++] = member; });
  }

  Size memberships(Size v) const { return ends[v + 1] - ends[v]; }

  // Calls `take` with each level that is joined to v, and their weight.
  template <class Take>
  void each(Size v, Take take) {
    const double* const weights = cells.weights;
    double* const sum = sums.data();
    Size found = 0;
    for (Size m = ends[v]; m < ends[v + 1]; m++) {
      const Member member = members[m], later = members[std::min(m + 8, ends.back() - 1)];
      __builtin_prefetch(codes + later.begin), __builtin_prefetch(codes + later.begin + later.count - 1);
      if (weights) __builtin_prefetch(weights + later.begin), __builtin_prefetch(weights + later.begin + later.count - 1);
      const Size begin = member.begin, end = begin + member.count;
      auto weight = [=](Size c) { return weights ? weights[c] : 1; };
      double total = 0;
      for (Size c = begin; c < end; c++) total += codes[c] < 0 ? 0 : weight(c);
      const double share = weight(begin + member.place) / total;
      for (Size c = begin; c < end; c++) {
        if (codes[c] <= v) continue;  // each pair belongs to its lower level
        if (sum[codes[c]] == 0 && found < cells.levels) met[found++] = codes[c];
        sum[codes[c]] += share * weight(c);
      }
    }
    while (found--)
      if (double weight = std::exchange(sum[met[found]], 0); weight > 0) take(met[found], weight);
  }

 private:
  struct Member {
    std::uint64_t begin : 48, count : 8, place : 8;  // a group's cells, and which of them has the level
  };
  const Cells cells;
  const std::int32_t* const codes;
  std::vector<Size> ends;  // of each level's members
  std::unique_ptr<Member[]> members;
  std::vector<double> sums;
  std::vector<std::int32_t> met;
};

// Judged by some levels, which are drawn as often as they have cells.
inline bool pairs_are_fewer(Cells cells) {
  constexpr Size SAMPLE = 64;
  const Size size = cells.starts[cells.groups];
  std::vector<std::int32_t> sample;
  std::vector<char> drawn(cells.levels + 1);
  for (Size s = 0; s < SAMPLE && size; s++)
    if (const std::int32_t v = cells.others[0].codes[(size * s / SAMPLE + s) % size]; v >= 0) sample.push_back(v), drawn[v + 1] = 1;
  Neighbours neighbours(cells, [flags = drawn.data() + 1](std::int32_t v) { return flags[std::max(v, -1)]; });
  double judged = 0, pairs = 0;  // for each cell
  for (std::int32_t v : sample) {
    const Size count = neighbours.memberships(v);
    if (!count || count > size / SAMPLE) continue;
    neighbours.each(v, [&](Size, double) { pairs += 1.0 / count; }), judged++;
  }
  return 4 * pairs <= judged;
}

// Each pair of the levels [first, last) with a higher one becomes a group of two. Long groups stay as they are, and go with level 0.
inline Links paired(Cells cells, Size first, Size last) {
  Neighbours neighbours(cells, [=](std::int32_t v) { return first <= v && v < last; });
  Links pairs;
  pairs.codes.resize(1);
  auto add = [&](Size level, double weight) { pairs.codes[0].push_back(std::int32_t(level)), pairs.weights.push_back(weight); };
  for (Size v = first; v < last; v++)
    neighbours.each(v, [&](Size u, double sum) { add(v, 2 * sum), add(u, 2 * sum), pairs.starts.push_back(pairs.size()); });
  for (Size g = 0; g < cells.groups && first == 0 && last > 0; g++) {
    if (cells.starts[g + 1] - cells.starts[g] <= Neighbours::SHORT) continue;
    for (Size c = cells.starts[g]; c < cells.starts[g + 1]; c++)
      if (cells.others[0].codes[c] >= 0) add(cells.others[0].codes[c], cells.weights ? cells.weights[c] : 1);
    pairs.starts.push_back(pairs.size());
  }
  return pairs;
}

}  // namespace betahat
