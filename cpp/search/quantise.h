// Rounds a vector to integer codes, and measures what that loses.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace facesig {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The length of the longest patch, where value(i) is number i of the row.
template <class Value>
double longest_patch(size_t patches, size_t numbers, Value value) {
  double longest = 0;
  for (size_t start = 0; start < patches * numbers; start += numbers) {
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (size_t i = start; i < start + numbers; ++i) squares += value(i) * value(i);
    longest = squares <= longest ? longest : squares;  // lets NaN through
  }
  return std::sqrt(longest);
}

// Outside this range, the screen's float32 arithmetic could overflow or underflow.
inline bool screenable(double length) { return length == 0 || (length > 1e-12 && length < 1e12); }

// Writes round(x / scale), within +-limit, and returns the scale. The values must be finite.
inline float quantise(const float* x, size_t count, int limit, int8_t* codes) {
  // Sizes compare as their bit patterns do, and compilers vectorise the integer maximum.
  int32_t largest = 0;
  for (size_t i = 0; i < count; ++i) {
    int32_t bits;
    std::memcpy(&bits, x + i, sizeof bits);
    largest = std::max(largest, bits & 0x7fffffff);
  }
  float peak;
  std::memcpy(&peak, &largest, sizeof peak);
  const float inverse = peak > 1e-30f ? float(limit) / peak : 0;
  for (size_t i = 0; i < count; ++i) codes[i] = int8_t(int(x[i] * inverse + 128.5f) - 128);
  return peak / float(limit);
}

struct Quantised {
  float scale, error;
};

// Codes for the direction of `x`. `unit` is scratch of the same length.
inline Quantised quantise_direction(const float* x, size_t count, int limit, float* unit,
                                    int8_t* codes) {
  const double length = longest_patch(1, count, [=](size_t i) { return double(x[i]); });
  const double inverse = length > 0 ? 1 / length : 0;
  for (size_t i = 0; i < count; ++i) unit[i] = float(x[i] * inverse);
  const double scale = quantise(unit, count, limit, codes);
  const double error =
      longest_patch(1, count, [=](size_t i) { return x[i] * inverse - scale * codes[i]; });
  return {float(scale), float(error)};
}

}  // namespace facesig
