// Adds combinations of a few rows to many others, in double-double, and skips what is zero.
//
// A strip of the source rows is packed into cache, and each target's strip stays in registers while all its
// terms are added: ten operations a product, with no store.
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

class Panel {
 public:
  static constexpr Size SOURCES = 64, TARGETS = 64;

  Panel() : terms(TARGETS * SOURCES), packed(SOURCES * 2 * WIDE) { clear(); }

  void clear() { n_targets = 0, used = 0; }

  // Target t is this row of the output, from column `from` on. Number them from 0.
  void aim(Size t, Size row, Size from) { targets[t] = {row, from, 0}, n_targets = t + 1; }

  void include(Size t, Size source, Scalar factor) {
    terms[t * SOURCES + targets[t].count++] = {factor, &packed[source * 2 * WIDE]};
    used |= std::uint64_t(1) << source;
  }

  // Over columns [first, last). Source s is row corner + s of `in`. Below a `unit` diagonal, a source has one
  // on the diagonal and zeros after it, whatever `in` holds there.
  void add_to(Matrix out, Matrix in, Size corner, Size first, Size last, bool unit = false) {
    for (Size start = first; start < last && used; start += WIDE) {
      const Size width = least(WIDE, last - start);
      if (!pack(in, corner, start, width, unit)) continue;
      for (Size t = 0; t < n_targets; t++) {
        const Size skipped = unit || targets[t].from < start ? 0 : targets[t].from - start;
        if (!targets[t].count || skipped >= width) continue;
        double *hi = out.hi + targets[t].row * out.columns + start, *lo = out.lo + (hi - out.hi);
        if (width - skipped == WIDE) {
          add_terms(t, hi, lo);
          continue;
        }
        double edge[2][WIDE] = {};
        const Size bytes = 8 * (width - skipped);
        std::memcpy(edge[0] + skipped, hi + skipped, bytes), std::memcpy(edge[1] + skipped, lo + skipped, bytes);
        add_terms(t, edge[0], edge[1]);
        std::memcpy(hi + skipped, edge[0] + skipped, bytes), std::memcpy(lo + skipped, edge[1] + skipped, bytes);
      }
    }
  }

 private:
  static constexpr int VECTORS = 4;
  static constexpr Size WIDE = VECTORS * LANES;
  static constexpr Size LOOSE = 16;  // terms between renormalisations, which keep the low parts' rounding small

  struct Term {
    Scalar factor;
    const double* source;
  };
  struct Target {
    Size row, from, count;
  };
  Buffer<Term> terms;
  Buffer<double> packed;
  Target targets[TARGETS];
  Size n_targets;
  std::uint64_t used;  // a bit for each source

  // Whether any of it is not zero.
  bool pack(Matrix in, Size corner, Size start, Size width, bool unit) {
    Mask filled = {};
    for (std::uint64_t left = used; left; left &= left - 1) {
      const Size s = __builtin_ctzll(left), diagonal = corner + s - start, place = (corner + s) * in.columns + start;
      const Size real = unit ? least(width, diagonal) : width;
      double *hi = &packed[s * 2 * WIDE], *lo = hi + WIDE;
      if (real == WIDE) {
        std::memcpy(hi, in.hi + place, 8 * WIDE), std::memcpy(lo, in.lo + place, 8 * WIDE);
        for (Size c = WIDE; c < 2 * WIDE; c += 8) __builtin_prefetch(in.hi + place + c, 0, 2), __builtin_prefetch(in.lo + place + c, 0, 2);
      } else {
        for (Size c = 0; c < WIDE; c++) hi[c] = c < real ? in.hi[place + c] : unit && c == diagonal, lo[c] = c < real ? in.lo[place + c] : 0;
      }
      UNROLLED for (int v = 0; v < VECTORS; v++) filled |= Mask(at(hi + v * LANES) != 0);
    }
    return total(filled);
  }

  INLINE void add_terms(Size t, double* hi, double* lo) const {
    Wide sum[VECTORS];
    UNROLLED for (int v = 0; v < VECTORS; v++) sum[v] = {at(hi + v * LANES), at(lo + v * LANES)};
    for (Size c = WIDE; c < 2 * WIDE; c += 8) __builtin_prefetch(hi + c, 1, 2), __builtin_prefetch(lo + c, 1, 2);
    for (const Term *term = &terms[t * SOURCES], *end = term + targets[t].count; term < end;) {
      for (const Term* pause = term + least(LOOSE, end - term); term < pause; term++) {
        const Wide f{spread(term->factor.hi), spread(term->factor.lo)};
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          // Two-sum with the rounded product, whose own rounding comes back in the fused step.
          const Wide x{at(term->source + v * LANES), at(term->source + WIDE + v * LANES)};
          const Vec next = sum[v].hi + f.hi * x.hi, part = next - sum[v].hi;
          const Vec rest = fused(f.hi, x.lo, fused(f.lo, x.hi, fused(f.hi, x.hi, -part)));
          sum[v] = {next, sum[v].lo + (rest + (sum[v].hi - (next - part)))};
        }
      }
      UNROLLED for (int v = 0; v < VECTORS; v++) sum[v] = two_sum(sum[v].hi, sum[v].lo);
    }
    UNROLLED for (int v = 0; v < VECTORS; v++) store(hi + v * LANES, sum[v].hi), store(lo + v * LANES, sum[v].lo);
  }
};

}  // namespace
}  // namespace betahat
