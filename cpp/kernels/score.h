// The whole score: patch score + attribute weight * attribute score.
#pragma once

#include <optional>

#include "kernels/attribute_cosine.h"
#include "kernels/batch.h"
#include "runtime/buffer.h"

namespace facesig {

struct Matching {
  float attribute_weight = 0;
  Weights weights;
};

struct Row {
  const float *vector, *attributes;
  const uint64_t* mask;
};

// Probes [first, first + count) of a batch. Every score that facesig gives comes from here, so a
// pair has the same bits in a search, a matrix and a list of pairs.
class Probes {
 public:
  Probes(const Level& level, const Layout& layout, const Batch& batch, const Matching& matching,
         size_t first, size_t count);

  // Probes [first, first + count) of these, against at most kBlockRows rows.
  void score(size_t first, size_t count, PatchRows rows, const float* row_attributes, float* out,
             size_t out_stride) const;

  // Probe probes[i] against rows[i], for at most kMostPairs rows that lie anywhere.
  void score(const uint32_t* probes, const Row* rows, size_t count, float* out) const;
  static constexpr size_t kMostPairs = AttributeProbes::kMostPairs;

  const Level& level;
  const Layout& layout;
  const size_t count;
  const float attribute_weight;
  const size_t stride;
  const Buffer<float> vectors;
  const Buffer<uint64_t> masks;
  std::optional<AttributeProbes> attributes;
};

// Scales each row to unit length, in place. Zeros stay zeros.
void normalise_rows(const Context& context, size_t numbers, float* rows, size_t count);

// out is (probes.count, rows.count).
void score_matrix(const Context& context, const Layout& layout, const Batch& probes,
                  const Batch& rows, const Matching& matching, float* out);

// out[i] is the score of probe i and row i.
void score_pairs(const Context& context, const Layout& layout, const Batch& probes,
                 const Batch& rows, const Matching& matching, float* out);

}  // namespace facesig
