// Four values at a time, at every vector width: the unit in which rows of tables are read and added to.
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

typedef double Quad __attribute__((vector_size(8 * QUAD)));

// Four quads, which turn columns into rows and back.
struct Square {
  Quad quads[QUAD];

  // The four rows from r of four columns.
  INLINE Square(const double* const* columns, Size r) {
    UNROLLED for (int j = 0; j < QUAD; j++) quads[j] = at<Quad>(columns[j] + r);
    transpose();
  }

  INLINE Quad& operator[](int i) { return quads[i]; }

  INLINE void transpose() {
    auto& [a, b, c, d] = quads;
#if defined(__FMA__)
    Quad p = _mm256_unpacklo_pd(a, b), q = _mm256_unpackhi_pd(a, b), s = _mm256_unpacklo_pd(c, d), t = _mm256_unpackhi_pd(c, d);
    a = _mm256_insertf128_pd(p, _mm256_castpd256_pd128(s), 1), c = _mm256_permute2f128_pd(p, s, 0x31);
    b = _mm256_insertf128_pd(q, _mm256_castpd256_pd128(t), 1), d = _mm256_permute2f128_pd(q, t, 0x31);
#else
    const Quad p = a, q = b, s = c, t = d;
    UNROLLED for (int l = 0; l < QUAD; l++) quads[l] = Quad{p[l], q[l], s[l], t[l]};
#endif
  }
};

}  // namespace
}  // namespace betahat
