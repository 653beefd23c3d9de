// AVX-512 F, BW, DQ and VL, with or without VNNI. scalar.h says what each operation does.
#pragma once

#if defined(__GNUC__) && !defined(__clang__)
// GCC 12 warns about the deliberately undefined vectors in its own header (GCC bug 105593).
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "simd/x86.h"

namespace facesig::FACESIG_LEVEL {

constexpr int kTileVectors = 4, kTileRows = 6, kByteTileRows = 6;

template <>
struct Vec<float> {
  static constexpr size_t lanes = 16;
  __m512 v;
  static Vec all(float x) { return {_mm512_set1_ps(x)}; }
  static Vec load(const float* p) { return {_mm512_loadu_ps(p)}; }
  static Vec load(const float* p, size_t n) {
    return {_mm512_maskz_loadu_ps(__mmask16((1u << n) - 1), p)};
  }
  void store(float* p) const { _mm512_storeu_ps(p, v); }
  void store(float* p, size_t n) const { _mm512_mask_storeu_ps(p, __mmask16((1u << n) - 1), v); }
};
using F32 = Vec<float>;

inline F32 operator+(F32 a, F32 b) { return {_mm512_add_ps(a.v, b.v)}; }
inline F32 operator-(F32 a, F32 b) { return {_mm512_sub_ps(a.v, b.v)}; }
inline F32 operator*(F32 a, F32 b) { return {_mm512_mul_ps(a.v, b.v)}; }
inline F32 operator/(F32 a, F32 b) { return {_mm512_div_ps(a.v, b.v)}; }
inline F32 min(F32 a, F32 b) { return {_mm512_min_ps(a.v, b.v)}; }
inline F32 max(F32 a, F32 b) { return {_mm512_max_ps(a.v, b.v)}; }
inline F32 fma(F32 a, F32 b, F32 c) { return {_mm512_fmadd_ps(a.v, b.v, c.v)}; }
inline F32 sqrt(F32 a) { return {_mm512_sqrt_ps(a.v)}; }
inline F32 abs(F32 a) { return {_mm512_andnot_ps(_mm512_set1_ps(-0.0f), a.v)}; }
inline F32 with_sign(F32 size, F32 sign) {
  return {_mm512_or_ps(size.v, _mm512_and_ps(_mm512_set1_ps(-0.0f), sign.v))};
}
inline F32 to_exponent(F32 a) {
  return {_mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a.v), 23))};
}
inline unsigned less(F32 a, F32 b) { return _mm512_cmp_ps_mask(a.v, b.v, _CMP_LT_OQ); }
inline float sum(F32 a) { return _mm512_reduce_add_ps(a.v); }
inline void fold_to_four(F32 a, float* out) {
  const __m256 half = _mm256_add_ps(_mm512_castps512_ps256(a.v), _mm512_extractf32x8_ps(a.v, 1));
  _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(half), _mm256_extractf128_ps(half, 1)));
}
inline float least(F32 a) { return _mm512_reduce_min_ps(a.v); }
inline void zip(F32 a, F32 b, F32& low, F32& high) {
  low.v = _mm512_permutex2var_ps(
      a.v, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), b.v);
  high.v = _mm512_permutex2var_ps(
      a.v, _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), b.v);
}

template <>
struct Vec<double> {
  static constexpr size_t lanes = 8;
  __m512d v;
  static Vec all(double x) { return {_mm512_set1_pd(x)}; }
  static Vec load(const double* p) { return {_mm512_loadu_pd(p)}; }
  static Vec load(const double* p, size_t n) {
    return {_mm512_maskz_loadu_pd(__mmask8((1u << n) - 1), p)};
  }
  void store(double* p) const { _mm512_storeu_pd(p, v); }
  void store(double* p, size_t n) const { _mm512_mask_storeu_pd(p, __mmask8((1u << n) - 1), v); }
};
using F64 = Vec<double>;

inline F64 operator+(F64 a, F64 b) { return {_mm512_add_pd(a.v, b.v)}; }
inline F64 operator-(F64 a, F64 b) { return {_mm512_sub_pd(a.v, b.v)}; }
inline F64 operator*(F64 a, F64 b) { return {_mm512_mul_pd(a.v, b.v)}; }
inline F64 operator/(F64 a, F64 b) { return {_mm512_div_pd(a.v, b.v)}; }
inline F64 min(F64 a, F64 b) { return {_mm512_min_pd(a.v, b.v)}; }
inline F64 max(F64 a, F64 b) { return {_mm512_max_pd(a.v, b.v)}; }
inline F64 fma(F64 a, F64 b, F64 c) { return {_mm512_fmadd_pd(a.v, b.v, c.v)}; }
inline F64 sqrt(F64 a) { return {_mm512_sqrt_pd(a.v)}; }
inline F64 abs(F64 a) { return {_mm512_andnot_pd(_mm512_set1_pd(-0.0), a.v)}; }
inline F64 with_sign(F64 size, F64 sign) {
  return {_mm512_or_pd(size.v, _mm512_and_pd(_mm512_set1_pd(-0.0), sign.v))};
}
inline F64 to_exponent(F64 a) {
  return {_mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a.v), 52))};
}
inline unsigned less(F64 a, F64 b) { return _mm512_cmp_pd_mask(a.v, b.v, _CMP_LT_OQ); }
inline double sum(F64 a) { return _mm512_reduce_add_pd(a.v); }
inline double least(F64 a) { return _mm512_reduce_min_pd(a.v); }
inline void zip(F64 a, F64 b, F64& low, F64& high) {
  low.v = _mm512_permutex2var_pd(a.v, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), b.v);
  high.v = _mm512_permutex2var_pd(a.v, _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), b.v);
}

struct Ints {
  __m512i v;
  static Ints all(int32_t x) { return {_mm512_set1_epi32(x)}; }
  static Ints load(const void* p) { return {_mm512_loadu_si512(static_cast<const __m512i*>(p))}; }
  void store(void* p) const { _mm512_storeu_si512(static_cast<__m512i*>(p), v); }
};

inline Ints operator+(Ints a, Ints b) {
#ifdef FACESIG_GCC_ASM
  asm("vpaddd %1, %0, %0" : "+v"(a.v) : "v"(b.v));
  return a;
#else
  return {_mm512_add_epi32(a.v, b.v)};
#endif
}
inline Ints operator&(Ints a, Ints b) { return {_mm512_and_si512(a.v, b.v)}; }
inline Ints operator|(Ints a, Ints b) { return {_mm512_or_si512(a.v, b.v)}; }
template <int N>
Ints shift(Ints a) {
  return {N > 0 ? _mm512_slli_epi32(a.v, N & 31) : N < 0 ? _mm512_srli_epi32(a.v, -N & 31) : a.v};
}
inline F32 to_float(Ints a) { return {_mm512_cvtepi32_ps(a.v)}; }
inline void store_low_bytes(Ints a, uint8_t* p) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm512_cvtepi32_epi8(a.v));
}
#define FACESIG_STORE_CHOSEN
inline void store_chosen(Ints a, unsigned chosen, void* p) {
  Ints{_mm512_mask_compress_epi32(a.v, __mmask16(chosen), a.v)}.store(p);
}

#ifdef FACESIG_DOT
constexpr int kProbeLimit = 127;
inline Ints dot4(Ints sum, Ints codes, Ints probe) {
#ifdef FACESIG_GCC_ASM
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.v) : "v"(codes.v), "v"(probe.v));
  return sum;
#else
  return {_mm512_dpbusd_epi32(sum.v, codes.v, probe.v)};
#endif
}
#else
// As in avx2.h.
#define FACESIG_SHORT_SUMS
struct Shorts {
  __m512i v;
  static Shorts dot2(Ints codes, Ints probe) { return {_mm512_maddubs_epi16(codes.v, probe.v)}; }
  Ints widened() const { return {_mm512_madd_epi16(v, _mm512_set1_epi16(1))}; }
};
inline Shorts operator+(Shorts a, Shorts b) {
#ifdef FACESIG_GCC_ASM
  asm("vpaddw %1, %0, %0" : "+v"(a.v) : "v"(b.v));
  return a;
#else
  return {_mm512_add_epi16(a.v, b.v)};
#endif
}

constexpr int kProbeLimit = 63;  // 2 x 255 x 63 is the most that maddubs sums without saturating
inline Ints dot4(Ints sum, Ints codes, Ints probe) {
  return sum + Shorts::dot2(codes, probe).widened();
}
#endif

}  // namespace facesig::FACESIG_LEVEL
