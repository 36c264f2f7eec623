// Four values at a time, at every vector width: the unit in which rows of tables are read and added to.
#pragma once
#include "doubled.h"

namespace betahat {
namespace {

typedef double Panel __attribute__((vector_size(8 * PANEL)));

// Four panels, which turn columns into rows and back.
struct Square {
  Panel panels[PANEL];

  // The four rows from r of four columns.
  INLINE Square(const double* const* columns, Size r) {
    UNROLLED for (int j = 0; j < PANEL; j++) panels[j] = at<Panel>(columns[j] + r);
    transpose();
  }

  INLINE Panel& operator[](int i) { return panels[i]; }

  INLINE void transpose() {
    auto& [a, b, c, d] = panels;
#if defined(__FMA__)
    Panel p = _mm256_unpacklo_pd(a, b), q = _mm256_unpackhi_pd(a, b), s = _mm256_unpacklo_pd(c, d), t = _mm256_unpackhi_pd(c, d);
    a = _mm256_insertf128_pd(p, _mm256_castpd256_pd128(s), 1), c = _mm256_permute2f128_pd(p, s, 0x31);
    b = _mm256_insertf128_pd(q, _mm256_castpd256_pd128(t), 1), d = _mm256_permute2f128_pd(q, t, 0x31);
#else
    const Panel p = a, q = b, s = c, t = d;
    UNROLLED for (int l = 0; l < PANEL; l++) panels[l] = Panel{p[l], q[l], s[l], t[l]};
#endif
  }
};

}  // namespace
}  // namespace betahat
