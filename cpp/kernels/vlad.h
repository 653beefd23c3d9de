// VLAD vectors of sets of descriptors, in float or double.
#pragma once

#include <vector>

#include "kernels/gram.h"

namespace facesig {

// out is (sets, codebook.count * numbers): unit rows, or zeros where a set has no residual.
// Throws std::invalid_argument for NaN or infinity.
template <class T>
void vlad(const Context& context, size_t numbers, const std::vector<Rows<T>>& sets,
          Rows<T> codebook, double power, T* out);

}  // namespace facesig
