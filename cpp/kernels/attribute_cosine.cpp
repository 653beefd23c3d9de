#include "kernels/attribute_cosine.h"

#include <cmath>

#include "kernels/batch.h"
#include "runtime/buffer.h"

namespace facesig {

AttributeProbes::AttributeProbes(const Level& level, size_t attributes, const float* probes,
                                 Weights weights, size_t first, size_t count)
    : level_(level),
      attributes_(attributes),
      weight_stride_(weights.per_probe ? attributes : 0),
      probes_(count * attributes),
      weights_(weights.per_probe ? count * attributes : attributes, 1.0),
      needs_float64_(count, attributes > kFloatAttributes) {
  for (size_t start = 0; weights.values && start < weights_.size(); start += attributes) {
    const double* given = weights.values + first * weight_stride_ + start;
    const double most = *std::max_element(given, given + attributes);
    for (size_t j = 0; j < attributes; ++j) weights_[start + j] = most > 0 ? given[j] / most : 0;
  }
  for (size_t p = 0; p < count; ++p) {
    const float* a = probes + (first + p) * attributes;
    const double* w = &weights_[p * weight_stride_];
    double norm = 0;
    for (size_t j = 0; j < attributes; ++j) {
      norm += w[j] * a[j] * a[j];
      if (w[j] > 0 && w[j] < 1e-12) needs_float64_[p] = true;
    }
    if (!std::isfinite(norm)) throw_not_finite("probes", first + p);
    const double inverse = norm > 0 ? 1 / std::sqrt(norm) : 0;
    for (size_t j = 0; j < attributes; ++j) probes_[p * attributes + j] = w[j] * a[j] * inverse;
  }
  float_probes_.assign(probes_.begin(), probes_.end());
  float_weights_.assign(weights_.begin(), weights_.end());
}

double AttributeProbes::in_float64(size_t probe, const float* row) const {
  double product = 0, norm = 0;
  for (size_t j = 0; j < attributes_; ++j) {
    product += probes_[probe * attributes_ + j] * row[j];
    norm += weights_[probe * weight_stride_ + j] * row[j] * row[j];
  }
  return norm == 0 ? 0 : product / std::sqrt(norm);
}

void AttributeProbes::cosines(size_t first, size_t count, const float* rows, size_t row_count,
                              float* out, size_t stride, size_t row_number) const {
  const bool whole =
      attributes_ <= kFloatAttributes &&
      level_.attribute_cosines({attributes_, &float_probes_[first * attributes_],
                                &float_weights_[first * weight_stride_], weight_stride_, count,
                                rows, row_count, out, stride});
  for (size_t p = 0; p < count; ++p) {
    const bool all = needs_float64_[first + p];
    for (size_t r = 0; (all || !whole) && r < row_count; ++r) {
      float& cosine = out[p * stride + r];
      if (all || std::isnan(cosine)) cosine = float(in_float64(first + p, rows + r * attributes_));
      if (std::isnan(cosine)) throw_not_finite("gallery", row_number + r);
    }
  }
}

void AttributeProbes::paired(const uint32_t* probes, const float* const* rows, size_t count,
                             float* out) const {
  if (count == 0) return;
  AttributePair pairs[kMostPairs];
  for (size_t i = 0; i < count; ++i)
    pairs[i] = {&float_probes_[probes[i] * attributes_],
                &float_weights_[probes[i] * weight_stride_], rows[i]};
  if (attributes_ <= kFloatAttributes) level_.attribute_pairs(attributes_, pairs, count, out);
  for (size_t i = 0; i < count; ++i) {
    if (needs_float64_[probes[i]] || std::isnan(out[i]))
      out[i] = float(in_float64(probes[i], rows[i]));
  }
}

void attribute_cosine(const Context& context, size_t attributes, const float* probes,
                      size_t probe_count, const float* rows, size_t row_count, Weights weights,
                      float* out) {
  constexpr size_t kTaskProbes = 96, kTaskRows = 64 * kBlockRows;
  const size_t across = divide_up(row_count, kTaskRows), down = divide_up(probe_count, kTaskProbes);
  const double work = double(probe_count + 8) * double(row_count * attributes) * 2;
  parallel(context, across * down, work, [&](Tasks& tasks) {
    for (size_t task; tasks.next(task);) {
      const size_t p0 = task / across * kTaskProbes,
                   count = std::min(kTaskProbes, probe_count - p0);
      const AttributeProbes ready(*context.level, attributes, probes, weights, p0, count);
      const size_t start = task % across * kTaskRows, end = std::min(start + kTaskRows, row_count);
      for (size_t r = start; r < end; r += kBlockRows) {
        ready.cosines(0, count, rows + r * attributes, std::min(kBlockRows, end - r),
                      out + p0 * row_count + r, row_count, r);
      }
    }
  });
}

}  // namespace facesig
