// AVX2 with FMA. scalar.h says what each operation does.
#pragma once

#include "simd/x86.h"

namespace facesig::FACESIG_LEVEL {

constexpr int kTileVectors = 2, kTileRows = 6, kByteTileRows = 4;

inline __m256i first_words(size_t n) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(int(n)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

template <>
struct Vec<float> {
  static constexpr size_t lanes = 8;
  __m256 v;
  static Vec all(float x) { return {_mm256_set1_ps(x)}; }
  static Vec load(const float* p) { return {_mm256_loadu_ps(p)}; }
  static Vec load(const float* p, size_t n) { return {_mm256_maskload_ps(p, first_words(n))}; }
  void store(float* p) const { _mm256_storeu_ps(p, v); }
  void store(float* p, size_t n) const { _mm256_maskstore_ps(p, first_words(n), v); }
};
using F32 = Vec<float>;

inline F32 operator+(F32 a, F32 b) { return {_mm256_add_ps(a.v, b.v)}; }
inline F32 operator-(F32 a, F32 b) { return {_mm256_sub_ps(a.v, b.v)}; }
inline F32 operator*(F32 a, F32 b) { return {_mm256_mul_ps(a.v, b.v)}; }
inline F32 operator/(F32 a, F32 b) { return {_mm256_div_ps(a.v, b.v)}; }
inline F32 min(F32 a, F32 b) { return {_mm256_min_ps(a.v, b.v)}; }
inline F32 max(F32 a, F32 b) { return {_mm256_max_ps(a.v, b.v)}; }
inline F32 fma(F32 a, F32 b, F32 c) { return {_mm256_fmadd_ps(a.v, b.v, c.v)}; }
inline F32 sqrt(F32 a) { return {_mm256_sqrt_ps(a.v)}; }
inline F32 abs(F32 a) { return {_mm256_andnot_ps(_mm256_set1_ps(-0.0f), a.v)}; }
inline F32 with_sign(F32 size, F32 sign) {
  return {_mm256_or_ps(size.v, _mm256_and_ps(_mm256_set1_ps(-0.0f), sign.v))};
}
inline F32 to_exponent(F32 a) {
  return {_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a.v), 23))};
}
inline unsigned less(F32 a, F32 b) {
  return unsigned(_mm256_movemask_ps(_mm256_cmp_ps(a.v, b.v, _CMP_LT_OQ)));
}
template <class Op>
float fold(F32 a, Op op) {
  a = op(a, F32{_mm256_permute2f128_ps(a.v, a.v, 1)});
  a = op(a, F32{_mm256_permute_ps(a.v, 0x4e)});
  return _mm256_cvtss_f32(op(a, F32{_mm256_permute_ps(a.v, 0xb1)}).v);
}
inline void fold_to_four(F32 a, float* out) {
  _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(a.v), _mm256_extractf128_ps(a.v, 1)));
}
inline void zip(F32 a, F32 b, F32& low, F32& high) {
  const __m256 even = _mm256_unpacklo_ps(a.v, b.v), odd = _mm256_unpackhi_ps(a.v, b.v);
  low.v = _mm256_permute2f128_ps(even, odd, 0x20);
  high.v = _mm256_permute2f128_ps(even, odd, 0x31);
}

template <>
struct Vec<double> {
  static constexpr size_t lanes = 4;
  __m256d v;
  static Vec all(double x) { return {_mm256_set1_pd(x)}; }
  static Vec load(const double* p) { return {_mm256_loadu_pd(p)}; }
  static Vec load(const double* p, size_t n) { return {_mm256_maskload_pd(p, first_words(2 * n))}; }
  void store(double* p) const { _mm256_storeu_pd(p, v); }
  void store(double* p, size_t n) const { _mm256_maskstore_pd(p, first_words(2 * n), v); }
};
using F64 = Vec<double>;

inline F64 operator+(F64 a, F64 b) { return {_mm256_add_pd(a.v, b.v)}; }
inline F64 operator-(F64 a, F64 b) { return {_mm256_sub_pd(a.v, b.v)}; }
inline F64 operator*(F64 a, F64 b) { return {_mm256_mul_pd(a.v, b.v)}; }
inline F64 operator/(F64 a, F64 b) { return {_mm256_div_pd(a.v, b.v)}; }
inline F64 min(F64 a, F64 b) { return {_mm256_min_pd(a.v, b.v)}; }
inline F64 max(F64 a, F64 b) { return {_mm256_max_pd(a.v, b.v)}; }
inline F64 fma(F64 a, F64 b, F64 c) { return {_mm256_fmadd_pd(a.v, b.v, c.v)}; }
inline F64 sqrt(F64 a) { return {_mm256_sqrt_pd(a.v)}; }
inline F64 abs(F64 a) { return {_mm256_andnot_pd(_mm256_set1_pd(-0.0), a.v)}; }
inline F64 with_sign(F64 size, F64 sign) {
  return {_mm256_or_pd(size.v, _mm256_and_pd(_mm256_set1_pd(-0.0), sign.v))};
}
inline F64 to_exponent(F64 a) {
  return {_mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a.v), 52))};
}
inline unsigned less(F64 a, F64 b) {
  return unsigned(_mm256_movemask_pd(_mm256_cmp_pd(a.v, b.v, _CMP_LT_OQ)));
}
template <class Op>
double fold(F64 a, Op op) {
  a = op(a, F64{_mm256_permute2f128_pd(a.v, a.v, 1)});
  return _mm256_cvtsd_f64(op(a, F64{_mm256_permute_pd(a.v, 5)}).v);
}
inline void zip(F64 a, F64 b, F64& low, F64& high) {
  const __m256d even = _mm256_unpacklo_pd(a.v, b.v), odd = _mm256_unpackhi_pd(a.v, b.v);
  low.v = _mm256_permute2f128_pd(even, odd, 0x20);
  high.v = _mm256_permute2f128_pd(even, odd, 0x31);
}

template <class T>
T sum(Vec<T> a) {
  return fold(a, [](Vec<T> x, Vec<T> y) { return x + y; });
}
template <class T>
T least(Vec<T> a) {
  return fold(a, [](Vec<T> x, Vec<T> y) { return min(x, y); });
}

struct Ints {
  __m256i v;
  static Ints all(int32_t x) { return {_mm256_set1_epi32(x)}; }
  static Ints load(const void* p) { return {_mm256_loadu_si256(static_cast<const __m256i*>(p))}; }
  void store(void* p) const { _mm256_storeu_si256(static_cast<__m256i*>(p), v); }
};

inline Ints operator+(Ints a, Ints b) {
#ifdef FACESIG_GCC_ASM
  asm("vpaddd %1, %0, %0" : "+v"(a.v) : "v"(b.v));
  return a;
#else
  return {_mm256_add_epi32(a.v, b.v)};
#endif
}
inline Ints operator&(Ints a, Ints b) { return {_mm256_and_si256(a.v, b.v)}; }
inline Ints operator|(Ints a, Ints b) { return {_mm256_or_si256(a.v, b.v)}; }
template <int N>
Ints shift(Ints a) {
  return {N > 0 ? _mm256_slli_epi32(a.v, N & 31) : N < 0 ? _mm256_srli_epi32(a.v, -N & 31) : a.v};
}
inline F32 to_float(Ints a) { return {_mm256_cvtepi32_ps(a.v)}; }
inline void store_low_bytes(Ints a, uint8_t* p) {
  const __m256i halves = _mm256_shuffle_epi8(a.v, _mm256_set1_epi32(0x0c080400));
  _mm_storel_epi64(
      reinterpret_cast<__m128i*>(p),
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

// For each choice of lanes, their numbers, four bits to each.
struct ChosenLanes {
  uint32_t numbers[256] = {};
  constexpr ChosenLanes() {
    for (unsigned chosen = 0; chosen < 256; ++chosen) {
      for (unsigned lane = 8; lane--;) {
        if (chosen >> lane & 1) numbers[chosen] = numbers[chosen] << 4 | lane;
      }
    }
  }
};
inline constexpr ChosenLanes kChosenLanes;
#define FACESIG_STORE_CHOSEN
inline void store_chosen(Ints a, unsigned chosen, void* p) {
  const __m256i lanes = _mm256_srlv_epi32(_mm256_set1_epi32(int(kChosenLanes.numbers[chosen])),
                                          _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  Ints{_mm256_permutevar8x32_epi32(a.v, lanes)}.store(p);
}

// The two halves of dot4, for callers that know when several sums of pairs fit in 16 bits.
#define FACESIG_SHORT_SUMS
struct Shorts {
  __m256i v;
  static Shorts dot2(Ints codes, Ints probe) { return {_mm256_maddubs_epi16(codes.v, probe.v)}; }
  Ints widened() const { return {_mm256_madd_epi16(v, _mm256_set1_epi16(1))}; }
};
inline Shorts operator+(Shorts a, Shorts b) {
#ifdef FACESIG_GCC_ASM
  asm("vpaddw %1, %0, %0" : "+v"(a.v) : "v"(b.v));
  return a;
#else
  return {_mm256_add_epi16(a.v, b.v)};
#endif
}

constexpr int kProbeLimit = 63;  // 2 x 255 x 63 is the most that maddubs sums without saturating
inline Ints dot4(Ints sum, Ints codes, Ints probe) {
  return sum + Shorts::dot2(codes, probe).widened();
}

}  // namespace facesig::FACESIG_LEVEL
