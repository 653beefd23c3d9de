// The float32 attribute cosine: sum(probe * b) / sqrt(sum(w b b)), where the probe already holds
// its weights and its norm.
//
// Each sum is one chain of `a` multiply-adds, so a cosine errs by less than (1.5 a + 6) 2^-24:
// under 1e-5 up to kFloatAttributes. Where float32 may have overflowed or underflowed, the result
// is NaN, and the caller redoes that pair in float64.
#pragma once

#include "kernels/panel_simd.h"

namespace facesig::FACESIG_LEVEL {

constexpr float kLeastNorm = 1e-24f, kMostNorm = 1e30f;  // squared

// The same operations as one lane of the panel loop, without its set-up.
inline float attribute_pair(const float* probe, const float* weights, const float* row,
                            size_t attributes) {
  float product = 0, norm = 0;
  for (size_t j = 0; j < attributes; ++j) {
    product = fma(probe[j], row[j], product);
    norm = fma(weights[j], row[j] * row[j], norm);
  }
  return kLeastNorm < norm && norm < kMostNorm ? product / ::sqrtf(norm) : NAN;
}

// The same again, for a pair in each lane.
inline void attribute_pairs(size_t attributes, const AttributePair* pairs, size_t count,
                            float* out) {
  for (size_t first = 0; first < count; first += F32::lanes) {
    const size_t some = smaller(F32::lanes, count - first);
    F32 product = F32::all(0), norm = product;
    for (size_t j = 0; j < attributes; j += F32::lanes) {
      const size_t width = smaller(F32::lanes, attributes - j);
      F32 columns[3][F32::lanes];
      for (int side = 0; side < 3; ++side) {
        FACESIG_UNROLL
        for (size_t i = 0; i < F32::lanes; ++i) {
          const AttributePair& pair = pairs[first + smaller(i, some - 1)];
          columns[side][i] = F32::load((side == 0   ? pair.probe
                                        : side == 1 ? pair.weights
                                                    : pair.row) +
                                           j,
                                       width);
        }
        transpose(columns[side]);
      }
      for (size_t i = 0; i < width; ++i) {
        product = fma(columns[0][i], columns[2][i], product);
        norm = fma(columns[1][i], columns[2][i] * columns[2][i], norm);
      }
    }
    (product / sqrt(norm)).store(out + first, some);
    const unsigned safe = less(F32::all(kLeastNorm), norm) & less(norm, F32::all(kMostNorm));
    for (size_t i = 0; safe != kAllLanes<float> && i < some; ++i) {
      if (!(safe >> i & 1)) out[first + i] = NAN;
    }
  }
}

// False if any result is NaN.
inline bool attribute_cosines(const AttributeJob& job) {
  const size_t depth = job.attributes, width = job.row_count;
  bool whole = true;
  const auto pair_by_pair = [&](size_t p0, size_t p1) {
    for (size_t p = p0; p < p1; ++p) {
      for (size_t r = 0; r < width; ++r) {
        const float cosine =
            attribute_pair(job.probes + p * depth, job.weights + p * job.weight_stride,
                           job.rows + r * depth, depth);
        job.out[p * job.out_stride + r] = cosine;
        whole &= cosine == cosine;
      }
    }
  };
  if (width == 1) {
    pair_by_pair(0, job.probe_count);
    return whole;
  }

  static_assert(kPanelWidth<float> == kBlockRows);
  alignas(64) float panel[kFloatAttributes * kBlockRows], squares[kFloatAttributes * kBlockRows];
  alignas(64) float roots[kTileRows * kBlockRows];
  const uintptr_t next = uintptr_t(job.rows + width * depth);
  for (size_t c = 0; c < width; c += F32::lanes) {
    each_column(job.rows + c * depth, depth, smaller(F32::lanes, width - c), depth,
                [&](size_t j, F32 b) {
                  b.store(panel + j * kBlockRows + c);
                  (b * b).store(squares + j * kBlockRows + c);
                  prefetch(next + (c * depth + j * F32::lanes) * sizeof(float));
                });
  }
  const size_t root_stride = job.weight_stride ? kBlockRows : 0;
  unsigned safe = kAllLanes<float>;
  for (size_t p0 = 0; p0 < job.probe_count; p0 += kTileRows) {
    const size_t count = smaller<size_t>(kTileRows, job.probe_count - p0);
    if (p0 == 0 || job.weight_stride) {
      safe = kAllLanes<float>;
      panel_product(squares, width, depth, job.weights + p0 * job.weight_stride,
                    job.weight_stride ? count : 1, job.weight_stride, Product{},
                    [&](size_t p, size_t c, F32 norm) {
                      safe &= less(F32::all(kLeastNorm), norm) & less(norm, F32::all(kMostNorm));
                      sqrt(norm).store(roots + p * kBlockRows + c);
                    });
    }
    if (safe != kAllLanes<float>) {
      pair_by_pair(p0, p0 + count);
      continue;
    }
    float* out = job.out + p0 * job.out_stride;
    const size_t stride = job.out_stride;
    panel_product(panel, width, depth, job.probes + p0 * depth, count, depth, Product{},
                  [&](size_t p, size_t c, F32 product) {
                    const F32 cosine = product / F32::load(roots + p * root_stride + c);
                    float* to = out + p * stride + c;
                    c + F32::lanes <= width ? cosine.store(to) : cosine.store(to, width - c);
                  });
  }
  return whole;
}

}  // namespace facesig::FACESIG_LEVEL
