// The graph side of fixed effects: rows arranged by the largest effect, connected groups of levels,
// and a preconditioner for poorly connected ones.
#pragma once
#include <algorithm>
#include <memory>
#include <numeric>
#include <queue>
#include <vector>

#include "kernels.h"

namespace betahat {

// Rows by the first effect's level, as cells. The caller lends the room, with a place for every row.
struct Arrangement {
  Size n_others = 0, levels = 0;  // the other effects' levels are numbered in one run
  std::vector<Size> starts;       // of each group's cells
  std::int32_t* others;           // n_others per cell
  double* weights;                // null where all are one
  std::vector<double> counts;     // which serve as weights once such cells are merged

  // `effects` has a code for every row, negative in the first where the row is left out.
  // Writing each row straight to its group would miss the cache every time. So rows go first to one of
  // a few hundred bands of groups, and then each band is sorted within the cache.
  Arrangement(const std::vector<Factor>& effects, Size rows, const double* row_weights, std::int32_t* room, double* weight_room)
      : n_others(effects.size() - 1), starts(effects[0].cells + 1), others(room), weights(weight_room) {
    const std::int32_t* group = effects[0].codes;
    int bits = 0;
    while (bits < 16 && effects[0].cells >> bits > 256) bits++;
    std::vector<Size> ends((effects[0].cells >> bits) + 2);
    for (Size r = 0; r < rows; r++) ends[(group[r] >> bits) + 1] += group[r] >= 0;
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<Size> bases;
    for (Size e = 1; e <= n_others; e++) bases.push_back(levels), levels += effects[e].cells;
    std::unique_ptr<std::uint16_t[]> places(new std::uint16_t[ends.back()]);  // of each cell's group, in its band
    auto arrange = [&](auto n) {
      for (Size r = 0; r < rows; r++) {
        if (group[r] < 0) continue;
        const Size cell = ends[group[r] >> bits]++;
        __builtin_prefetch(room + cell * n + 32, 1), __builtin_prefetch(places.get() + cell + 64, 1);
        places[cell] = std::uint16_t(group[r] & ((1 << bits) - 1));
        for (Size e = 0; e < n; e++) room[cell * n + e] = std::int32_t(bases[e] + effects[e + 1].codes[r]);
        if (row_weights) __builtin_prefetch(weight_room + cell + 16, 1), weight_room[cell] = row_weights[r];
      }
      for (Size band = 0, first = 0; first < effects[0].cells; band++, first += 1 << bits)
        sort_band(n, first, std::min(first + (1 << bits), effects[0].cells), ends[band], places.get());
    };
    if (n_others == 1) arrange(std::integral_constant<Size, 1>());
    else arrange(n_others);
  }

  // Groups [first, last) have the cells from starts[first] to `end`.
  template <class Count>
  void sort_band(Count n, Size first, Size last, Size end, const std::uint16_t* places) {
    const Size begin = starts[first];
    std::vector<Size> next(last - first + 1);
    next[0] = begin;
    for (Size c = begin; c < end; c++) next[places[c] + 1]++;
    std::partial_sum(next.begin(), next.end(), next.begin());
    std::copy(next.begin(), next.end(), starts.begin() + first);
    const std::vector<std::int32_t> codes(others + begin * n, others + end * n);
    const auto unsorted = weights ? std::vector<double>(weights + begin, weights + end) : std::vector<double>();
    for (Size c = 0; c < end - begin; c++) {
      const Size cell = next[places[begin + c]]++;
      for (Size e = 0; e < n; e++) others[cell * n + e] = codes[c * n + e];
      if (weights) weights[cell] = unsorted[c];
    }
  }

  Cells view() const { return {starts.data(), others, weights, n_others}; }

  // Rows alike in every effect become one cell. Most of a poorly connected panel's rows do.
  void merge_alike() {
    if (!weights) counts.assign(starts.back(), 1), weights = counts.data();
    std::vector<Size> latest(levels, -1);  // the last cell with each level of the second effect
    Size kept = 0;
    for (Size g = 0, from = 0; g + 1 < Size(starts.size()); g++) {
      for (Size end = starts[g + 1]; from < end; from++) {
        const std::int32_t* codes = &others[from * n_others];
        Size& twin = latest[codes[0]];
        bool same = twin >= starts[g];
        for (Size e = 1; same && e < n_others; e++) same = codes[e] == others[twin * n_others + e];
        if (same) {
          weights[twin] += weights[from];
          continue;
        }
        for (Size e = 0; e < n_others; e++) others[kept * n_others + e] = codes[e];
        weights[kept] = weights[from], twin = kept++;
      }
      starts[g + 1] = kept;
    }
  }
};

// Labels the levels of two effects, the first's and then the second's, by the connected group they
// are in. A row whose first code is negative links nothing.
inline void connect(Factor a, Factor b, Size rows, Size* labels) {
  std::vector<std::int32_t> parent(b.cells), anchor(a.cells, -1);  // each level of a hangs on one of b
  std::iota(parent.begin(), parent.end(), 0);
  auto root = [&](std::int32_t v) {
    while (parent[v] != v) v = parent[v] = parent[parent[v]];
    return v;
  };
  Size groups = b.cells, loose = a.cells;
  for (Size r = 0; r < rows; r++) {
    if (a.codes[r] < 0) continue;
    std::int32_t& held = anchor[a.codes[r]];
    if (held < 0) held = b.codes[r], loose--;
    if (groups == 1 && !loose) break;
    if (groups == 1) continue;
    std::int32_t u = root(held), v = root(b.codes[r]);
    if (u != v) parent[std::max(u, v)] = std::min(u, v), groups--;
  }
  for (Size v = 0; v < a.cells; v++) labels[v] = anchor[v] < 0 ? -1 : root(anchor[v]);
  for (Size v = 0; v < b.cells; v++) labels[a.cells + v] = root(std::int32_t(v));
}

// An approximate Cholesky factor of the Laplacian that joins the first effect to another (Kyng and
// Sachdeva, 2016). Eliminating a vertex would join all its neighbours; a random tree on them, with the
// same weights on average, stands in. Chains and trees, on which plain iteration crawls, come out exact.
class Elimination {
 public:
  Elimination(const Arrangement& cells, Size effect) : levels(cells.levels), edges(cells.levels) {
    std::vector<Edge> star;
    for (Size g = 0; g + 1 < Size(cells.starts.size()); g++) {
      star.clear();
      for (Size c = cells.starts[g]; c < cells.starts[g + 1]; c++)
        star.push_back({cells.others[c * cells.n_others + effect], cells.weights ? cells.weights[c] : 1});
      replace_by_tree(star);
    }
    using Entry = std::pair<Size, std::int32_t>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;  // fewest neighbours first
    for (std::int32_t v = 0; v < levels; v++)
      if (degree[v]) queue.push({degree[v], v});
    while (!queue.empty()) {
      auto [queued, v] = queue.top();
      queue.pop();
      if (degree[v] != queued) continue;
      star.clear();
      for (Edge edge : edges[v])
        if (degree[edge.to] >= 0) star.push_back(edge), degree[edge.to]--;
      degree[v] = -1, edges[v] = std::vector<Edge>();
      double total = replace_by_tree(star);
      for (Edge edge : star) shares.push_back({edge.to, edge.weight / total}), queue.push({degree[edge.to], edge.to});
      steps.push_back({v, total > 0 ? 1 / total : 0, Size(shares.size())});
    }
    edges = {};
  }

  // Adds the solution for the QUAD columns of b to x. It uses b up.
  void solve(double* b, double* x) const {
    Size first = 0;
    for (const Step& step : steps)
      for (; first < step.end; first++)
        for (int c = 0; c < QUAD; c++) b[shares[first].to * QUAD + c] += shares[first].weight * b[step.vertex * QUAD + c];
    for (Size s = steps.size(); s--;) {
      double* own = b + steps[s].vertex * QUAD;
      for (int c = 0; c < QUAD; c++) own[c] *= steps[s].reciprocal;
      for (Size i = s ? steps[s - 1].end : 0; i < steps[s].end; i++)
        for (int c = 0; c < QUAD; c++) own[c] += shares[i].weight * b[shares[i].to * QUAD + c];
      for (int c = 0; c < QUAD; c++) x[steps[s].vertex * QUAD + c] += own[c];
    }
  }

  const Size levels;

 private:
  struct Edge {
    Size to;
    double weight;
  };
  struct Step {
    Size vertex;
    double reciprocal;
    Size end;  // of its shares
  };
  std::vector<std::vector<Edge>> edges;
  std::vector<Size> degree = std::vector<Size>(levels);  // -1 once eliminated
  std::vector<Step> steps;
  std::vector<Edge> shares;
  std::vector<double> rest;
  std::uint64_t state = 1;  // a fixed seed, so the same bits on every run

  // Leaves `star` with one edge per neighbour, and returns its total weight.
  double replace_by_tree(std::vector<Edge>& star) {
    std::stable_sort(star.begin(), star.end(), [](Edge a, Edge b) { return a.to < b.to; });
    Size count = 0;
    for (Edge edge : star)
      if (count && star[count - 1].to == edge.to) star[count - 1].weight += edge.weight;
      else star[count++] = edge;
    star.resize(count);
    std::stable_sort(star.begin(), star.end(), [](Edge a, Edge b) { return a.weight < b.weight; });
    rest.assign(count + 1, 0);
    for (Size i = count; i--;) rest[i] = rest[i + 1] + star[i].weight;
    for (Size i = 0; i + 1 < count; i++) {
      state = state * 6364136223846793005u + 1442695040888963407u;
      double drawn = rest[i + 1] * double(state >> 11) * 0x1p-53;
      Size j = std::partition_point(&rest[i + 2], &rest[count], [=](double sum) { return sum > drawn; }) - &rest[1];
      double weight = star[i].weight * (rest[i + 1] / rest[0]);
      edges[star[i].to].push_back({star[j].to, weight}), edges[star[j].to].push_back({star[i].to, weight});
      degree[star[i].to]++, degree[star[j].to]++;
    }
    return rest[0];
  }
};

}  // namespace betahat
