// Arm NEON, with or without the dot-product extension. scalar.h says what each operation does.
#pragma once

#include <arm_neon.h>

namespace facesig::FACESIG_LEVEL {

constexpr int kTileVectors = 4, kTileRows = 6, kByteTileRows = 5;

template <>
struct Vec<float> {
  static constexpr size_t lanes = 4;
  float32x4_t v;
  static Vec all(float x) { return {vdupq_n_f32(x)}; }
  static Vec load(const float* p) { return {vld1q_f32(p)}; }
  static Vec load(const float* p, size_t n) {
    Vec out = all(0);
    memcpy(&out.v, p, n * sizeof *p);
    return out;
  }
  void store(float* p) const { vst1q_f32(p, v); }
  void store(float* p, size_t n) const { memcpy(p, &v, n * sizeof *p); }
};
using F32 = Vec<float>;

inline F32 operator+(F32 a, F32 b) { return {vaddq_f32(a.v, b.v)}; }
inline F32 operator-(F32 a, F32 b) { return {vsubq_f32(a.v, b.v)}; }
inline F32 operator*(F32 a, F32 b) { return {vmulq_f32(a.v, b.v)}; }
inline F32 operator/(F32 a, F32 b) { return {vdivq_f32(a.v, b.v)}; }
inline F32 min(F32 a, F32 b) { return {vminnmq_f32(a.v, b.v)}; }
inline F32 max(F32 a, F32 b) { return {vmaxnmq_f32(a.v, b.v)}; }
inline F32 fma(F32 a, F32 b, F32 c) { return {vfmaq_f32(c.v, a.v, b.v)}; }
inline F32 sqrt(F32 a) { return {vsqrtq_f32(a.v)}; }
inline F32 abs(F32 a) { return {vabsq_f32(a.v)}; }
inline F32 with_sign(F32 size, F32 sign) {
  return {vbslq_f32(vdupq_n_u32(uint32_t{1} << 31), sign.v, size.v)};
}
inline F32 to_exponent(F32 a) {
  return {vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a.v), 23))};
}
inline unsigned less(F32 a, F32 b) {
  const uint32_t bits[] = {1, 2, 4, 8};
  return unsigned(vaddvq_u32(vandq_u32(vcltq_f32(a.v, b.v), vld1q_u32(bits))));
}
inline float sum(F32 a) { return vaddvq_f32(a.v); }
inline float least(F32 a) { return vminvq_f32(a.v); }
inline void fold_to_four(F32 a, float* out) { a.store(out); }
inline void zip(F32 a, F32 b, F32& low, F32& high) {
  low.v = vzip1q_f32(a.v, b.v);
  high.v = vzip2q_f32(a.v, b.v);
}

template <>
struct Vec<double> {
  static constexpr size_t lanes = 2;
  float64x2_t v;
  static Vec all(double x) { return {vdupq_n_f64(x)}; }
  static Vec load(const double* p) { return {vld1q_f64(p)}; }
  static Vec load(const double* p, size_t n) {
    Vec out = all(0);
    memcpy(&out.v, p, n * sizeof *p);
    return out;
  }
  void store(double* p) const { vst1q_f64(p, v); }
  void store(double* p, size_t n) const { memcpy(p, &v, n * sizeof *p); }
};
using F64 = Vec<double>;

inline F64 operator+(F64 a, F64 b) { return {vaddq_f64(a.v, b.v)}; }
inline F64 operator-(F64 a, F64 b) { return {vsubq_f64(a.v, b.v)}; }
inline F64 operator*(F64 a, F64 b) { return {vmulq_f64(a.v, b.v)}; }
inline F64 operator/(F64 a, F64 b) { return {vdivq_f64(a.v, b.v)}; }
inline F64 min(F64 a, F64 b) { return {vminnmq_f64(a.v, b.v)}; }
inline F64 max(F64 a, F64 b) { return {vmaxnmq_f64(a.v, b.v)}; }
inline F64 fma(F64 a, F64 b, F64 c) { return {vfmaq_f64(c.v, a.v, b.v)}; }
inline F64 sqrt(F64 a) { return {vsqrtq_f64(a.v)}; }
inline F64 abs(F64 a) { return {vabsq_f64(a.v)}; }
inline F64 with_sign(F64 size, F64 sign) {
  return {vbslq_f64(vdupq_n_u64(uint64_t{1} << 63), sign.v, size.v)};
}
inline F64 to_exponent(F64 a) {
  return {vreinterpretq_f64_u64(vshlq_n_u64(vreinterpretq_u64_f64(a.v), 52))};
}
inline unsigned less(F64 a, F64 b) {
  const uint64_t bits[] = {1, 2};
  return unsigned(vaddvq_u64(vandq_u64(vcltq_f64(a.v, b.v), vld1q_u64(bits))));
}
inline double sum(F64 a) { return vaddvq_f64(a.v); }
inline double least(F64 a) { return vminvq_f64(a.v); }
inline void zip(F64 a, F64 b, F64& low, F64& high) {
  low.v = vzip1q_f64(a.v, b.v);
  high.v = vzip2q_f64(a.v, b.v);
}

struct Ints {
  int32x4_t v;
  static Ints all(int32_t x) { return {vdupq_n_s32(x)}; }
  static Ints load(const void* p) {
    return {vreinterpretq_s32_u8(vld1q_u8(static_cast<const uint8_t*>(p)))};
  }
  void store(void* p) const { vst1q_u8(static_cast<uint8_t*>(p), vreinterpretq_u8_s32(v)); }
};

// Added as unsigned numbers, because these sums are meant to wrap.
inline Ints operator+(Ints a, Ints b) {
  return {vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(a.v), vreinterpretq_u32_s32(b.v)))};
}
inline Ints operator&(Ints a, Ints b) { return {vandq_s32(a.v, b.v)}; }
inline Ints operator|(Ints a, Ints b) { return {vorrq_s32(a.v, b.v)}; }
template <int N>
Ints shift(Ints a) {
  return {vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(a.v), vdupq_n_s32(N)))};
}
inline F32 to_float(Ints a) { return {vcvtq_f32_s32(a.v)}; }
inline void store_low_bytes(Ints a, uint8_t* p) {
  const int16x4_t halves = vmovn_s32(a.v);
  const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
  memcpy(p, &bytes, 4);
}

// NEON multiplies signed by signed, so codes are read as `code - 128`.
constexpr int kProbeLimit = 127, kCodeShift = 128;
inline Ints dot4(Ints sum, Ints codes, Ints probe) {
  const int8x16_t a = veorq_s8(vreinterpretq_s8_s32(codes.v), vdupq_n_s8(-128));
  const int8x16_t b = vreinterpretq_s8_s32(probe.v);
#ifdef FACESIG_DOT
  return {vdotq_s32(sum.v, a, b)};
#else
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
  return {vpadalq_s16(sum.v, pairs)};
#endif
}

inline float fma(float a, float b, float c) {
  return vget_lane_f32(vfma_f32(vdup_n_f32(c), vdup_n_f32(a), vdup_n_f32(b)), 0);
}
inline int count_bits(uint64_t x) { return vaddv_u8(vcnt_u8(vcreate_u8(x))); }
inline void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}
inline void prefetch_close(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);
}

}  // namespace facesig::FACESIG_LEVEL
