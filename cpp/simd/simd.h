// The vector types of the level that is being compiled, which FACESIG_LEVEL names.
//
// Each level's header gives, in that level's own namespace:
//   Vec<float>, Vec<double>  arithmetic on `lanes` numbers
//   Ints                     as many int32 as Vec<float> has lanes, or four bytes in each
//   kTile*                   the shape of a tile whose accumulators fit in the registers
//
// Code that is compiled for a level must call no inline function from outside that namespace, the
// standard library's included. The linker keeps one copy of such a function, and if it kept the
// AVX-512 one, an older CPU would crash.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// At the scalar level and under sanitizers, forcing tiles open gains little and takes minutes.
#if defined(__GNUC__) && !defined(__SANITIZE_ADDRESS__) && \
    (defined(FACESIG_AVX512) || defined(FACESIG_AVX2) || defined(FACESIG_NEON))
#define FACESIG_INLINE inline __attribute__((always_inline))
#define FACESIG_INLINE_LAMBDA __attribute__((always_inline))
#define FACESIG_UNROLL _Pragma("GCC unroll 16")
#else
#define FACESIG_INLINE inline
#define FACESIG_INLINE_LAMBDA
#define FACESIG_UNROLL
#endif

namespace facesig::FACESIG_LEVEL {
template <class T>
struct Vec;
}

#if defined(FACESIG_AVX512)
#include "simd/avx512.h"
#elif defined(FACESIG_AVX2)
#include "simd/avx2.h"
#elif defined(FACESIG_NEON)
#include "simd/neon.h"
#else
#include "simd/scalar.h"
#endif

#include "simd/derived.h"
