// The inner loops of one SIMD level, and the plain data that they take.
//
// Each loop is written once, in a `*_simd.h` header that states its formula and error, and
// level.cpp is compiled once for every level. Threads, memory and errors stay with the callers.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "networks/layers.h"
#include "search/screen_job.h"

namespace facesig {

constexpr size_t kPanelBytes = 256;  // the width of a panel: see panel_simd.h

// Rows of patches that are ready to be multiplied: hidden patches are zeros.
struct PatchRows {
  const float* vectors;   // (count, patches * numbers)
  const uint64_t* masks;  // bit j: patch j is visible
  size_t count;
  size_t stride;  // from one vector to the next
};

struct PatchPair {
  const float *probe, *row;
  uint64_t shared;  // bit j: patch j is visible in both
};

struct AttributeJob {
  size_t attributes;
  const float* probes;   // (probe_count, attributes): w a / sqrt(sum(w a a))
  const float* weights;  // at most 1
  size_t weight_stride;  // 0 if all probes share one row of weights
  size_t probe_count;
  const float* rows;  // (row_count <= kBlockRows, attributes)
  size_t row_count;
  float* out;
  size_t out_stride;
};
struct AttributePair {
  const float *probe, *weights, *row;  // as in a job
};
constexpr size_t kFloatAttributes = 96;  // longer float32 sums could err by more than 1e-5

enum class GramKernel { linear, poly, rbf, laplacian, sigmoid, chi2, additive_chi2, cosine };

struct GramSettings {
  GramKernel kernel;
  double gamma, degree, coef0;
};

constexpr size_t kGramBlock = 192, kGramDepth = 128;
constexpr size_t kGramScratch =
    kGramBlock * (kGramBlock + kGramDepth) + kGramDepth * kPanelBytes / 4;

template <class T>
struct GramJob {
  GramSettings settings;
  size_t numbers;
  const T *x, *y;
  size_t x_count, y_count;     // at most kGramBlock
  bool thin;                   // one side has too few rows to repay a panel, or a centre
  const T* centre;             // rbf: taken from both sides before they are multiplied
  const T *x_norms, *y_norms;  // rbf: squared, about the centre
  T cancellation;              // rbf: a distance below this share of the norms is recomputed
  T *out, *mirror;             // `mirror`, if set, gets the transpose
  size_t out_stride;
  T* scratch;  // kGramScratch numbers
};

constexpr size_t kVladBatch = 48;

template <class T>
struct VladCodebook {
  size_t words, numbers;
  size_t padded_words;  // to whole panels
  const T* centres;     // (words, numbers)
  const T* mean;        // of the centres
  const T* panels;      // -2 (centre - mean)
  const T* offsets;     // |centre - mean|^2, and infinity for padding
  T radius;             // the largest |centre - mean|
};

template <class T>
struct RealKernels {
  T (*squared_distance)(const T* x, const T* y, size_t numbers);
  bool (*gram_block)(const GramJob<T>&);  // false if a sum is not finite
  bool (*add_residuals)(const VladCodebook<T>&, const T* descriptors, size_t count, T* sums,
                        T* scratch);
  void (*power_normalise)(T* values, size_t count, double power);
};

struct Level {
  const char* name;
  void (*fetch)(const void* start, size_t bytes);  // into the cache, without waiting
  bool (*copy_finite)(const float* in, size_t count, float* out);
  bool (*normalise)(const float* in, size_t numbers, float* out);
  void (*normalise_in_place)(float* rows, size_t count, size_t numbers);
  void (*patch_scores)(const Layout&, PatchRows probes, PatchRows rows, float* out, size_t stride);
  void (*pair_scores)(const Layout&, const PatchPair* pairs, size_t count, float* out);
  bool (*attribute_cosines)(const AttributeJob&);
  void (*attribute_pairs)(size_t attributes, const AttributePair*, size_t count, float* out);
  SearchKernels search;
  RealKernels<float> f32;
  RealKernels<double> f64;
  NetworkKernels network;
};

}  // namespace facesig
