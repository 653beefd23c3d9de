// Plain C++ for any CPU. It also defines what every other level's operations mean.
#pragma once

namespace facesig::FACESIG_LEVEL {

constexpr int kTileVectors = 2, kTileRows = 2, kByteTileRows = 1;

template <class T>
struct Vec {
  static constexpr size_t lanes = 16 / sizeof(T);
  T v[lanes];

  template <class Lane>
  static FACESIG_INLINE Vec from(Lane lane) {
    Vec out;
    for (size_t i = 0; i < lanes; ++i) out.v[i] = lane(i);
    return out;
  }
  static Vec all(T x) {
    return from([=](size_t) { return x; });
  }
  static Vec load(const T* p) {
    return from([=](size_t i) { return p[i]; });
  }
  // Touches only the first n <= lanes numbers; the other lanes are 0.
  static Vec load(const T* p, size_t n) {
    return from([=](size_t i) { return i < n ? p[i] : 0; });
  }
  void store(T* p) const { memcpy(p, v, sizeof v); }
  void store(T* p, size_t n) const { memcpy(p, v, n * sizeof(T)); }

  friend Vec operator+(Vec a, Vec b) {
    return from([&](size_t i) { return a.v[i] + b.v[i]; });
  }
  friend Vec operator-(Vec a, Vec b) {
    return from([&](size_t i) { return a.v[i] - b.v[i]; });
  }
  friend Vec operator*(Vec a, Vec b) {
    return from([&](size_t i) { return a.v[i] * b.v[i]; });
  }
  friend Vec operator/(Vec a, Vec b) {
    return from([&](size_t i) { return a.v[i] / b.v[i]; });
  }
  // Both give b where a is NaN.
  friend Vec min(Vec a, Vec b) {
    return from([&](size_t i) { return a.v[i] < b.v[i] ? a.v[i] : b.v[i]; });
  }
  friend Vec max(Vec a, Vec b) {
    return from([&](size_t i) { return a.v[i] > b.v[i] ? a.v[i] : b.v[i]; });
  }
  // Other levels round once.
  friend Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
  friend Vec sqrt(Vec a) {
    return from([&](size_t i) { return T(::sqrt(double(a.v[i]))); });
  }
  friend Vec abs(Vec a) {
    return from([&](size_t i) { return T(::fabs(double(a.v[i]))); });
  }
  // `size` is not negative.
  friend Vec with_sign(Vec size, Vec sign) {
    return from([&](size_t i) { return sign.v[i] < 0 ? -size.v[i] : size.v[i]; });
  }
  // Bit i is set where a[i] < b[i], which is false for NaN.
  friend unsigned less(Vec a, Vec b) {
    unsigned bits = 0;
    for (size_t i = 0; i < lanes; ++i) bits |= unsigned(a.v[i] < b.v[i]) << i;
    return bits;
  }
  friend T sum(Vec a) {
    for (size_t i = 1; i < lanes; ++i) a.v[0] += a.v[i];
    return a.v[0];
  }
  friend T least(Vec a) {
    for (size_t i = 1; i < lanes; ++i) a.v[0] = a.v[i] < a.v[0] ? a.v[i] : a.v[0];
    return a.v[0];
  }
  // a0 b0 a1 b1 ..., in two vectors.
  friend void zip(Vec a, Vec b, Vec& low, Vec& high) {
    low = from([&](size_t i) { return (i % 2 ? b : a).v[i / 2]; });
    high = from([&](size_t i) { return (i % 2 ? b : a).v[(lanes + i) / 2]; });
  }
};
using F32 = Vec<float>;
using F64 = Vec<double>;

// Adds the upper half of the lanes to the lower, until there are four.
inline void fold_to_four(F32 a, float* out) { a.store(out); }

template <class Bits, class T>
Vec<T> shift_bits(Vec<T> a, int places) {
  Vec<Bits> bits;
  memcpy(&bits, &a, sizeof a);
  for (Bits& lane : bits.v) lane <<= places;
  memcpy(&a, &bits, sizeof a);
  return a;
}
// Moves the lowest bits of each number into its exponent field.
inline F32 to_exponent(F32 a) { return shift_bits<uint32_t>(a, 23); }
inline F64 to_exponent(F64 a) { return shift_bits<uint64_t>(a, 52); }

// Sums wrap.
struct Ints {
  uint32_t v[4];
  static Ints all(int32_t x) { return {{uint32_t(x), uint32_t(x), uint32_t(x), uint32_t(x)}}; }
  static Ints load(const void* p) {
    Ints out;
    memcpy(out.v, p, sizeof out.v);
    return out;
  }
  void store(void* p) const { memcpy(p, v, sizeof v); }
};

template <class Op>
FACESIG_INLINE Ints each(Ints a, Ints b, Op op) {
  for (int i = 0; i < 4; ++i) a.v[i] = op(a.v[i], b.v[i]);
  return a;
}
inline Ints operator+(Ints a, Ints b) {
  return each(a, b, [](uint32_t x, uint32_t y) { return x + y; });
}
inline Ints operator&(Ints a, Ints b) {
  return each(a, b, [](uint32_t x, uint32_t y) { return x & y; });
}
inline Ints operator|(Ints a, Ints b) {
  return each(a, b, [](uint32_t x, uint32_t y) { return x | y; });
}
// Left by N bits, or right if N is negative.
template <int N>
Ints shift(Ints a) {
  return each(a, a, [](uint32_t x, uint32_t) { return N > 0 ? x << (N & 31) : x >> (-N & 31); });
}
inline F32 to_float(Ints a) {
  return F32::from([&](size_t i) { return float(int32_t(a.v[i])); });
}
// Writes the lowest byte of each lane.
inline void store_low_bytes(Ints a, uint8_t* p) {
  for (int i = 0; i < 4; ++i) p[i] = uint8_t(a.v[i]);
}

// Adds to each lane the four products of (unsigned code - kCodeShift) and signed probe byte.
// Probe bytes must lie within +-kProbeLimit.
constexpr int kProbeLimit = 127, kCodeShift = 0;
inline Ints dot4(Ints sum, Ints codes, Ints probe) {
  return sum + each(codes, probe, [](uint32_t c, uint32_t p) {
           int total = 0;
           for (int bit = 0; bit < 32; bit += 8) total += uint8_t(c >> bit) * int8_t(p >> bit);
           return uint32_t(total);
         });
}

// Rounds as one lane of the vector fma does.
inline float fma(float a, float b, float c) { return a * b + c; }
inline int count_bits(uint64_t x) {
  int count = 0;
  for (; x; x &= x - 1) ++count;
  return count;
}
// Into the second cache and the first. They are hints, so the address need not be valid.
inline void prefetch(uintptr_t) {}
inline void prefetch_close(uintptr_t) {}

}  // namespace facesig::FACESIG_LEVEL
