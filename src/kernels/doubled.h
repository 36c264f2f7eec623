// Vectors of the build's width, and double-double arithmetic on them and on single values.
#pragma once
#include <cmath>
#include <cstring>
#include <new>

#include "kernels.h"

#if defined(__FMA__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

namespace betahat {
namespace {

typedef double Vec __attribute__((vector_size(8 * LANES)));

typedef std::int64_t Mask __attribute__((vector_size(8 * LANES)));  // all ones or all zeros in each lane

// A vector at any address. Only a packed member says so to every compiler.
template <class T>
struct __attribute__((packed, may_alias)) Unaligned {
  T value;
};

template <class T = Vec>
INLINE T at(const void* p) { return static_cast<const Unaligned<T>*>(p)->value; }
template <class T>
INLINE void store(void* p, T v) { static_cast<Unaligned<T>*>(p)->value = v; }
INLINE Vec only(Mask chosen, Vec v) { return Vec(Mask(v) & chosen); }
INLINE Vec spread(double x) { return x - Vec{}; }
INLINE Size least(Size a, Size b) { return a < b ? a : b; }
INLINE Size round_up(Size count, Size step) { return (count + step - 1) / step * step; }

INLINE double magnitude(double x) { return __builtin_fabs(x); }
INLINE Vec magnitude(Vec x) { return only(~Mask(-Vec{}), x); }
INLINE double root(double x) { return __builtin_sqrt(x); }
INLINE Vec root(Vec x) {
  UNROLLED for (int l = 0; l < LANES; l++) x[l] = root(x[l]);
  return x;
}

INLINE double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }

// `lower` and `higher` return b where a is NaN.
#if LANES == 8 && defined(__AVX512F__)
INLINE Vec fused(Vec a, Vec b, Vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE Vec lower(Vec a, Vec b) { return _mm512_min_pd(a, b); }
INLINE Vec higher(Vec a, Vec b) { return _mm512_max_pd(a, b); }
#elif LANES == 4 && defined(__FMA__)
INLINE Vec fused(Vec a, Vec b, Vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE Vec lower(Vec a, Vec b) { return _mm256_min_pd(a, b); }
INLINE Vec higher(Vec a, Vec b) { return _mm256_max_pd(a, b); }
#else
INLINE Vec fused(Vec a, Vec b, Vec c) {
#if LANES == 2 && defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  for (int l = 0; l < LANES; l++) c[l] = fused(a[l], b[l], c[l]);
  return c;
#endif
}
// Not NEON's own minimum, which forgets b at a signalling NaN such as R's NA.
INLINE Vec lower(Vec a, Vec b) { return a < b ? a : b; }
INLINE Vec higher(Vec a, Vec b) { return a > b ? a : b; }
#endif

// Holds a value in a register of its own, in program order. Left to itself, a compiler reorders the inner
// loop until AVX2's sixteen registers run out, which halves its speed.
INLINE Vec pinned(Vec v) {
#if LANES == 4 && defined(__FMA__)
  asm("" : "+x"(v));
#endif
  return v;
}

template <class T>
INLINE auto total(T v) {
  UNROLLED for (int half = LANES / 2; half; half /= 2)
    UNROLLED for (int l = 0; l < half; l++) v[l] += v[l + half];
  return +v[0];
}

// Joins a vector's lanes by halves. Compilers would take each lane out on its own.
template <class Join>
INLINE double across_lanes(Vec v, Join join) {
#if LANES == 8 && defined(__AVX512F__)
  v = join(v, _mm512_shuffle_f64x2(v, v, 0x4E)), v = join(v, _mm512_permutex_pd(v, 0x4E));
  return join(v, _mm512_permute_pd(v, 0x55))[0];
#elif LANES == 4 && defined(__FMA__)
  v = join(v, _mm256_permute2f128_pd(v, v, 1));
  return join(v, _mm256_permute_pd(v, 5))[0];
#else
  static_assert(LANES == 2);
  return join(v, Vec{v[1], v[0]})[0];
#endif
}

INLINE double total(Vec v) { return across_lanes(v, [](Vec a, Vec b) { return a + b; }); }

// The totals of three vectors of high parts, and of three of low parts. It may write a fourth place of each.
INLINE void totals(const Vec* his, const Vec* los, double* hi, double* lo) {
#if LANES == 8 && defined(__AVX512F__)
  auto pairs = [](Vec a, Vec b) { return _mm512_unpacklo_pd(a, b) + _mm512_unpackhi_pd(a, b); };
  auto halves = [](Vec a, Vec b) { return _mm512_shuffle_f64x2(a, b, 0x88) + _mm512_shuffle_f64x2(a, b, 0xDD); };
  const Vec third = pairs(his[2], los[2]), two = halves(pairs(his[0], his[1]), pairs(los[0], los[1]));
  const Vec all = _mm512_permutexvar_pd(_mm512_setr_epi64(0, 1, 4, 4, 2, 3, 5, 5), halves(two, halves(third, third)));
  _mm256_storeu_pd(hi, _mm512_castpd512_pd256(all)), _mm256_storeu_pd(lo, _mm512_extractf64x4_pd(all, 1));
#elif LANES == 4 && defined(__FMA__)
  UNROLLED for (int b = 0; b < 3; b++) {
    const Vec pairs = _mm256_unpacklo_pd(his[b], los[b]) + _mm256_unpackhi_pd(his[b], los[b]);
    const __m128d both = _mm256_castpd256_pd128(pairs) + _mm256_extractf128_pd(pairs, 1);
    hi[b] = both[0], lo[b] = both[1];
  }
#else
  UNROLLED for (int b = 0; b < 3; b++) hi[b] = total(his[b]), lo[b] = total(los[b]);
#endif
}

// The unevaluated sum hi + lo. Each operation errs by about 2^-105 of its operands.
template <class T>
struct Doubled {
  T hi, lo;
};

// Knuth's two-sum: a + b, exactly.
template <class T>
INLINE Doubled<T> two_sum(T a, T b) {
  T sum = a + b, part = sum - a;
  return {sum, (a - (sum - part)) + (b - part)};
}

template <class T>
INLINE Doubled<T> operator+(Doubled<T> a, Doubled<T> b) {
  Doubled<T> sum = two_sum(a.hi, b.hi);
  T rest = sum.lo + (a.lo + b.lo), hi = sum.hi + rest;
  return {hi, rest - (hi - sum.hi)};
}

template <class T>
INLINE Doubled<T> operator-(Doubled<T> a) {
  return {-a.hi, -a.lo};
}

template <class T>
INLINE Doubled<T> operator*(Doubled<T> a, T b) {
  T hi = a.hi * b;
  return {hi, fused(a.lo, b, fused(a.hi, b, -hi))};
}

template <class T>
INLINE Doubled<T> operator*(Doubled<T> a, Doubled<T> b) {
  Doubled<T> product = a * b.hi;
  return {product.hi, fused(a.hi, b.lo, product.lo)};
}

// One Newton step from the rounded reciprocal.
template <class T>
INLINE Doubled<T> reciprocal(Doubled<T> a) {
  T guess = 1.0 / a.hi;
  return {guess, guess * fused(-guess, a.lo, fused(-guess, a.hi, 1.0 + T{}))};
}

template <class Flag, class T>
INLINE Doubled<T> choose(Flag first, Doubled<T> a, Doubled<T> b) {
  return {first ? a.hi : b.hi, first ? a.lo : b.lo};
}

using Scalar = Doubled<double>;
using Wide = Doubled<Vec>;

template <class T>
INLINE Doubled<T> get(MatrixOf<T> m, Size i, Size j) { return {m.hi[i * m.columns + j], m.lo[i * m.columns + j]}; }
template <class T>
INLINE void put(MatrixOf<T> m, Size i, Size j, Doubled<T> x) { m.hi[i * m.columns + j] = x.hi, m.lo[i * m.columns + j] = x.lo; }
template <class T>
INLINE void add(MatrixOf<T> m, Size i, Size j, Doubled<T> x) { put(m, i, j, get(m, i, j) + x); }

// Row i of `out` += factor * row r of `in`, over columns [first, last).
INLINE void add_row(Matrix out, Size i, Scalar factor, Matrix in, Size r, Size first, Size last) {
  double *hi = out.hi + i * out.columns, *lo = out.lo + i * out.columns;
  const double *in_hi = in.hi + r * in.columns, *in_lo = in.lo + r * in.columns;
  Wide wide{spread(factor.hi), spread(factor.lo)};
  Size j = first;
  for (; j + LANES <= last; j += LANES) {
    Wide sum = Wide{at(hi + j), at(lo + j)} + wide * Wide{at(in_hi + j), at(in_lo + j)};
    store(hi + j, sum.hi), store(lo + j, sum.lo);
  }
  for (; j < last; j++) add(out, i, j, factor * get(in, r, j));
}

INLINE void add_row(MatrixOf<Vec> out, Size i, Wide factor, MatrixOf<Vec> in, Size r, Size first, Size last) {
  for (Size j = first; j < last; j++) add(out, i, j, factor * get(in, r, j));
}

// Uninitialised scratch memory, aligned to a cache line.
template <class T>
struct Buffer {
  T* data;
  explicit Buffer(Size count) : data(static_cast<T*>(::operator new(sizeof(T) * count, std::align_val_t(64)))) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { ::operator delete(data, std::align_val_t(64)); }
  T& operator[](Size i) const { return data[i]; }
};

}  // namespace
}  // namespace betahat
