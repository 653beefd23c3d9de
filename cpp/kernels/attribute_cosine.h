// The weighted cosine of attribute vectors: sum(w a b) / sqrt(sum(w a a) sum(w b b)).
#pragma once

#include <vector>

#include "runtime/parallel.h"

namespace facesig {

struct Weights {
  const double* values = nullptr;  // not negative; null if all are equal
  bool per_probe = false;          // (probes, attributes) rather than (attributes)
};

// Probes [first, first + count), ready to be compared with any rows.
class AttributeProbes {
 public:
  AttributeProbes(const Level& level, size_t attributes, const float* probes, Weights weights,
                  size_t first, size_t count);

  // Probes [first, first + count) of these, against at most kBlockRows rows. A row that is not
  // finite is an error, which calls it row `row_number` + its place.
  void cosines(size_t first, size_t count, const float* rows, size_t row_count, float* out,
               size_t stride, size_t row_number = 0) const;

  // Of probes[i] and rows[i], for at most kMostPairs finite rows.
  void paired(const uint32_t* probes, const float* const* rows, size_t count, float* out) const;
  static constexpr size_t kMostPairs = 128;

 private:
  double in_float64(size_t probe, const float* row) const;

  const Level& level_;
  const size_t attributes_, weight_stride_;
  std::vector<double> probes_, weights_;
  std::vector<float> float_probes_, float_weights_;
  std::vector<bool> needs_float64_;
};

// out is (probe_count, row_count).
void attribute_cosine(const Context& context, size_t attributes, const float* probes,
                      size_t probe_count, const float* rows, size_t row_count, Weights weights,
                      float* out);

}  // namespace facesig
