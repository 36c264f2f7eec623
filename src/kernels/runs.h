// Reads a float64 column that lies in runs. The kernels and the bindings each get a copy of their own.
#pragma once
#include <cmath>
#include <cstring>

#include "kernels.h"

namespace betahat {
namespace {

// Copies rows [first, last), which `run` and those after it hold. A missing value becomes NaN.
inline void copy_rows(const Run* run, Size first, Size last, double* to) {
  for (; first < last; run++) {
    const Size count = (last < run->last ? last : run->last) - first, stride = run->stride;
    const char* from = run->data + (first - run->first) * stride;
    if (stride == 8) std::memcpy(to, from, 8 * count);
    else _Pragma("GCC unroll 8") for (Size r = 0; r < count; r++) std::memcpy(to + r, from + r * stride, 8);
    for (Size r = 0; run->valid && r < count; r += 56) {  // 56 bits lie within 8 bytes, wherever they start
      const Size bit = run->skipped + first - run->first + r, bits = count - r < 56 ? count - r : 56;
      const std::uint8_t* bytes = run->valid + bit / 8;
      std::uint64_t word = 0;
      if (count - r >= 64) std::memcpy(&word, bytes, 8);
      else std::memcpy(&word, bytes, (bit % 8 + bits + 7) / 8);
      for (word = ~(word >> bit % 8) & ((std::uint64_t(1) << bits) - 1); word; word &= word - 1) to[r + __builtin_ctzll(word)] = NAN;
    }
    first += count, to += count;
  }
}

}  // namespace
}  // namespace betahat
