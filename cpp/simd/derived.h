// Operations that every level builds in the same way from its own primitives.
#pragma once

namespace facesig::FACESIG_LEVEL {

template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr unsigned kAllLanes = (1u << Vec<T>::lanes) - 1;

inline size_t first_bit(uint64_t bits) { return size_t(count_bits(~bits & (bits - 1))); }

inline void fetch(const void* start, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) prefetch(uintptr_t(start) + at);
}

template <int N>
struct Count {
  static constexpr int value = N;
};

// Calls body(Count<n>), for 1 <= n <= Most: a tile's shape must be known when it is compiled.
template <int Most, class Body>
FACESIG_INLINE void with_count(size_t n, Body body) {
  if constexpr (Most > 1) {
    if (n < Most) return with_count<Most - 1>(n, body);
  }
  body(Count<Most>{});
}

// Covers n rows by calling body(first row, Count<height>): full tiles, then single rows. Tiles of
// every height in between would triple the code for little gain.
template <int Height, class Body>
FACESIG_INLINE void each_tile(size_t n, Body body) {
  size_t first = 0;
  for (; first + Height <= n; first += Height) body(first, Count<Height>{});
  for (; first < n; ++first) body(first, Count<1>{});
}

// Calls body(offset, lanes in use) over n numbers. Inlining makes the whole steps unmasked.
template <class T, class Body>
FACESIG_INLINE void each_vector(size_t n, Body body) {
  size_t i = 0;
  for (; i + Vec<T>::lanes <= n; i += Vec<T>::lanes) body(i, Count<Vec<T>::lanes>{});
  if (i < n) body(i, n - i);
}
template <class T, int N>
FACESIG_INLINE Vec<T> load(const T* p, Count<N>) {
  return Vec<T>::load(p);
}
template <class T>
FACESIG_INLINE Vec<T> load(const T* p, size_t n) {
  return Vec<T>::load(p, n);
}
template <class T, int N>
FACESIG_INLINE void store(Vec<T> v, T* p, Count<N>) {
  v.store(p);
}
template <class T>
FACESIG_INLINE void store(Vec<T> v, T* p, size_t n) {
  v.store(p, n);
}

FACESIG_INLINE Ints bits_of(F32 x) {
  Ints bits;
  memcpy(&bits.v, &x.v, sizeof bits.v);
  return bits;
}

template <int N>
FACESIG_INLINE void store_low_bytes(Ints a, uint8_t* p, Count<N>) {
  store_low_bytes(a, p);
}
FACESIG_INLINE void store_low_bytes(Ints a, uint8_t* p, size_t n) {
  uint8_t bytes[F32::lanes];
  store_low_bytes(a, bytes);
  memcpy(p, bytes, n);
}

#ifndef FACESIG_STORE_CHOSEN
// Writes the lanes whose bits are set, side by side, and then anything up to a whole vector.
inline void store_chosen(Ints a, unsigned chosen, void* p) {
  uint32_t lanes[F32::lanes], *to = static_cast<uint32_t*>(p);
  a.store(lanes);
  for (size_t i = 0; i < F32::lanes; to += chosen >> i++ & 1) memcpy(to, lanes + i, sizeof *to);
}
#endif

// Keeps GCC from loading a vector again for each use, which leaves AVX2 waiting on loads.
FACESIG_INLINE F32 in_register(F32 x) {
#ifdef FACESIG_GCC_ASM
  asm("" : "+v"(x.v));
#endif
  return x;
}

// Transposes a square of vectors: log2(lanes) perfect shuffles.
template <class T>
FACESIG_INLINE void transpose(Vec<T> (&square)[Vec<T>::lanes]) {
  constexpr size_t lanes = Vec<T>::lanes;
  FACESIG_UNROLL
  for (size_t round = 1; round < lanes; round += round) {
    Vec<T> next[lanes];
    FACESIG_UNROLL
    for (size_t i = 0; i < lanes / 2; ++i)
      zip(square[i], square[i + lanes / 2], next[2 * i], next[2 * i + 1]);
    FACESIG_UNROLL
    for (size_t i = 0; i < lanes; ++i) square[i] = next[i];
  }
}

// For x <= 0: exp(x) = power + power * rest, where power is a power of two, or 0 on underflow.
template <class T>
FACESIG_INLINE void split_exp(Vec<T> x, Vec<T>& power, Vec<T>& rest) {
  using V = Vec<T>;
  constexpr bool single = sizeof(T) == 4;
  // Adding this rounds to a whole number, and leaves it, with the exponent's bias, in the low bits.
  const V rounder = V::all(single ? T(0x1.8p23 + 127) : T(0x1.8p52 + 1023));
  x = max(x, V::all(single ? -88 : -709));
  const V biased = fma(x, V::all(T(1.4426950408889634)), rounder), n = biased - rounder;
  // ln 2 in two parts; the first is short, so its product with n is exact.
  const V r = fma(n, V::all(T(-1.4286068203094172321e-6)), fma(n, V::all(T(-0x1.62e4p-1)), x));
  constexpr int terms = single ? 7 : 13;  // of Taylor's series, for |r| <= ln(2) / 2
  double factorial = single ? 5040.0 : 6227020800.0;
  V series = V::all(T(1 / factorial));
  FACESIG_UNROLL
  for (int term = terms; term > 1; --term) {
    factorial /= term;
    series = fma(series, r, V::all(T(1 / factorial)));
  }
  power = to_exponent(biased);
  rest = series * r;
}

// For x <= 0. exp(0) is exactly 1.
template <class T>
FACESIG_INLINE Vec<T> exp(Vec<T> x) {
  Vec<T> power, rest;
  split_exp(x, power, rest);
  return fma(power, rest, power);
}

template <class T>
FACESIG_INLINE Vec<T> tanh(Vec<T> x) {
  using V = Vec<T>;
  V power, rest;
  split_exp(abs(x) * V::all(-2), power, rest);
  const V expm1 = fma(power, rest, power - V::all(1));  // keeps its precision near 0
  return with_sign(abs(expm1) / (expm1 + V::all(2)), x);
}

}  // namespace facesig::FACESIG_LEVEL
