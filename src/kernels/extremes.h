// The lowest and the highest value of a column, in one reading of it.
#pragma once
#include "doubled.h"
#include "runs.h"

namespace betahat {
namespace {

// Over the first `rows` rows of `run` and those after it. Both are NaN where there is no value.
void extremes(const Run* run, Size rows, double& low, double& high) {
  constexpr Size TILE = 256, STEP = 4 * LANES;
  Vec lows[4], highs[4];
  UNROLLED for (int j = 0; j < 4; j++) lows[j] = spread(INFINITY), highs[j] = -lows[j];
  double tile[TILE];
  for (Size first = 0; first < rows; first += TILE) {
    while (run->last <= first) run++;
    const char* values = run->data + 8 * (first - run->first);
    if (run->valid || run->last < first + TILE) {
      for (double& value : tile) value = NAN;
      copy_rows(run, first, least(first + TILE, rows), tile);
      values = reinterpret_cast<const char*>(tile);
    }
    for (Size r = 0; r < TILE; r += STEP)
      UNROLLED for (int j = 0; j < 4; j++) {
        const char* place = values + 8 * (r + j * LANES);
        __builtin_prefetch(place + 4096);
        lows[j] = lower(at(place), lows[j]), highs[j] = higher(at(place), highs[j]);
      }
  }
  low = INFINITY, high = -INFINITY;
  for (int j = 0; j < 4; j++)
    for (int l = 0; l < LANES; l++) low = lows[j][l] < low ? lows[j][l] : low, high = highs[j][l] > high ? highs[j][l] : high;
  if (low > high) low = high = NAN;
}

}  // namespace
}  // namespace betahat
