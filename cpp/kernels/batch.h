// Signatures as callers hold them, and their preparation for scoring.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "kernels/level.h"

namespace facesig {

struct Batch {
  size_t count;
  const float* features;              // (count, patches, numbers)
  const uint8_t* visible = nullptr;   // (count, patches), or null if all are
  const float* attributes = nullptr;  // (count, attributes)
  const char* name = "signatures";    // for errors
};

[[noreturn]] inline void throw_not_finite(const char* name, size_t row, const char* part = "") {
  throw std::invalid_argument("row " + std::to_string(row) + " of " + name +
                              " has NaN or infinity" + part);
}

// An odd number of cache lines, so that the rows of a tile fall in different cache sets.
constexpr size_t spread_stride(size_t length) { return ((length + 15) / 16 | 1) * 16; }

// Writes rows [first, first + count) as PatchRows, spread_stride apart. Only cosine rows are
// normalised and checked.
inline PatchRows prepare_rows(const Level& level, const Layout& layout, const Batch& batch,
                              size_t first, size_t count, float* vectors, uint64_t* masks) {
  const size_t stride = spread_stride(layout.length);
  for (size_t row = first; row < first + count; ++row) {
    uint64_t& mask = masks[row - first] = 0;
    for (size_t patch = 0; patch < layout.patches; ++patch) {
      const float* in = batch.features + row * layout.length + patch * layout.numbers;
      float* out = vectors + (row - first) * stride + patch * layout.numbers;
      if (batch.visible && !batch.visible[row * layout.patches + patch]) {
        std::fill_n(out, layout.numbers, 0.0f);
        continue;
      }
      mask |= uint64_t{1} << patch;
      if (layout.metric != Metric::cosine) {
        std::copy_n(in, layout.numbers, out);
      } else if (!level.normalise(in, layout.numbers, out)) {
        throw_not_finite(batch.name, row, " in a visible patch");
      }
    }
  }
  return {vectors, masks, count, stride};
}

}  // namespace facesig
