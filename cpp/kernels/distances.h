// The Euclidean distance of each row from one vector, with the bits that numpy.linalg.norm gives.
//
// Callers compare these with a tolerance, so the sums follow NumPy's pairwise order. The scan waits
// on memory, and needs no SIMD level of its own.
#pragma once

#include <cmath>

#include "kernels/gram.h"
#include "runtime/buffer.h"

namespace facesig {

template <class T>
T pairwise_squares(const T* x, const T* y, size_t numbers) {
  if (numbers > 128) {
    const size_t half = numbers / 16 * 8;
    return pairwise_squares(x, y, half) + pairwise_squares(x + half, y + half, numbers - half);
  }
  const auto square = [=](size_t i) { return (x[i] - y[i]) * (x[i] - y[i]); };
  T s[8] = {};
  size_t i = 0;
  for (; i + 8 <= numbers; i += 8) {
#pragma omp simd
    for (size_t j = 0; j < 8; ++j) s[j] += square(i + j);
  }
  T total = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
  for (; i < numbers; ++i) total += square(i);
  return total;
}

template <class T>
void distances(const Context& context, size_t numbers, Rows<T> rows, const T* one, T* out) {
  const size_t step = divide_up(size_t{1} << 16, numbers);
  const double work = 16 * double(rows.count * numbers);
  parallel(context, divide_up(rows.count, step), work, [&](Tasks& tasks) {
    for (size_t task; tasks.next(task);) {
      for (size_t r = task * step; r < std::min((task + 1) * step, rows.count); ++r)
        out[r] = std::sqrt(pairwise_squares(rows.data + r * numbers, one, numbers));
    }
  });
}

}  // namespace facesig
