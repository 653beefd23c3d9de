// What the AVX2 and AVX-512 levels share.
#pragma once

#include <immintrin.h>

// With intrinsics, GCC keeps each integer accumulator twice, in two vector types. They then spill,
// and the screen runs three times slower.
#if defined(__GNUC__) && !defined(__clang__)
#define FACESIG_GCC_ASM
#endif

namespace facesig::FACESIG_LEVEL {

constexpr int kCodeShift = 0;

inline float fma(float a, float b, float c) {
  return _mm_cvtss_f32(_mm_fmadd_ss(_mm_set_ss(a), _mm_set_ss(b), _mm_set_ss(c)));
}
inline int count_bits(uint64_t x) { return int(_mm_popcnt_u64(x)); }
FACESIG_INLINE void prefetch(uintptr_t address) {
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T1);
}
FACESIG_INLINE void prefetch_close(uintptr_t address) {
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T0);
}

}  // namespace facesig::FACESIG_LEVEL
