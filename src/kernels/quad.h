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

  INLINE explicit Square(const Quad (&given)[QUAD]) : quads{given[0], given[1], given[2], given[3]} { transpose(); }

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

// Four columns of as many rows as a vector has lanes, which lie anywhere in a table.
struct Band {
  Vec columns[QUAD];

  INLINE Vec& operator[](int j) { return columns[j]; }

  // The quads from place c of these rows.
  INLINE void read(double* const* rows, Size c) {
#if LANES == 8 && defined(__AVX512F__)
    UNROLLED for (int l = 0; l < QUAD; l++)
      columns[l] = _mm512_insertf64x4(_mm512_castpd256_pd512(at<Quad>(rows[l] + c)), at<Quad>(rows[l + QUAD] + c), 1);
    transpose_halves();
#elif LANES == 4
    Square square(rows, c);
    UNROLLED for (int j = 0; j < QUAD; j++) columns[j] = square[j];
#else
    UNROLLED for (int j = 0; j < QUAD; j++) UNROLLED for (int l = 0; l < LANES; l++) columns[j][l] = rows[l][c + j];
#endif
  }

  // Row by row, since two may be the same. The columns are used up.
  INLINE void add_to(double* const* rows, Size c) {
    auto add = [=](int l, Quad row) __attribute__((always_inline)) { store(rows[l] + c, at<Quad>(rows[l] + c) + row); };
#if LANES == 8 && defined(__AVX512F__)
    transpose_halves();
    UNROLLED for (int l = 0; l < QUAD; l++) add(l, _mm512_castpd512_pd256(columns[l]));
    UNROLLED for (int l = 0; l < QUAD; l++) add(l + QUAD, _mm512_extractf64x4_pd(columns[l], 1));
#elif LANES == 4
    Square square({columns[0], columns[1], columns[2], columns[3]});
    UNROLLED for (int l = 0; l < QUAD; l++) add(l, square[l]);
#else
    UNROLLED for (int l = 0; l < LANES; l++) add(l, Quad{columns[0][l], columns[1][l], columns[2][l], columns[3][l]});
#endif
  }

#if LANES == 8 && defined(__AVX512F__)
 private:
  INLINE void transpose_halves() {
    auto& [a, b, c, d] = columns;
    const Vec p = _mm512_unpacklo_pd(a, b), q = _mm512_unpackhi_pd(a, b), s = _mm512_unpacklo_pd(c, d), t = _mm512_unpackhi_pd(c, d);
    const __m512i low = _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13), high = _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15);
    a = _mm512_permutex2var_pd(p, low, s), c = _mm512_permutex2var_pd(p, high, s);
    b = _mm512_permutex2var_pd(q, low, t), d = _mm512_permutex2var_pd(q, high, t);
  }
#endif
};

}  // namespace
}  // namespace betahat
