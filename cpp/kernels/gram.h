// Gram matrices, by scikit-learn's definitions, in float or double.
#pragma once

#include <type_traits>

#include "runtime/parallel.h"

namespace facesig {

template <class T>
struct Rows {
  const T* data;
  size_t count;
};

template <class T>
const RealKernels<T>& real_kernels(const Level& level) {
  if constexpr (std::is_same_v<T, float>) {
    return level.f32;
  } else {
    return level.f64;
  }
}

// out is (x.count, y.count). If x and y are the same rows, it is exactly symmetric and takes half
// the work. Throws std::invalid_argument for NaN, infinity, and negative numbers in chi2.
template <class T>
void gram(const Context& context, GramSettings settings, size_t numbers, Rows<T> x, Rows<T> y,
          T* out);

}  // namespace facesig
