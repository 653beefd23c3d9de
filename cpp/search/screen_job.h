// The plain data that a SIMD level's search loops take and give.
#pragma once

#include "search/layout.h"

namespace facesig {

// The slack for rounding, and the longest row whose integer sums are exact: see screen_simd.h.
constexpr double kRounding = 0x1p-16;
constexpr size_t kMostScreened = 1 << 17;

// Up to this many probes are multiplied as the codes stream in; more share an unpacked panel.
constexpr size_t kFewProbes = 4;
constexpr size_t kPanelRuns = 16, kPanelGroupBytes = (kPanelRuns * 8 + 1) * kLine;

// A level without a byte dot product sums this many lines in 16 bits. That is exact while the
// sizes of the probe's codes that meet in one such sum add up to no more than kShortLimit.
constexpr size_t kShortLines = 4;
constexpr int kShortLimit = 32767 / kCodeLimit;

// A vector's codes stand for scale * code. Lengths and errors are the largest over its patches.
struct Quantised {
  float scale, length, error, coarse_error;
  int32_t total;  // of the codes
};

// One probe's side of the bound in screen_simd.h.
struct ScreenProbe {
  float scale[2];                     // of the codes, and of the codes of what those left over
  int32_t total[2];                   // of the same codes
  float per_error[2], per_length[2];  // the slack's factors, with one plane of codes and with two
  float offset;                       // l2: minus the squared length, rounded towards 0
  float spread;                       // pooled codes: the length of what pooling loses
  float attribute_scale, attribute_slack, per_attribute_error;  // times the attribute weight
  int32_t flag_total, attribute_total;
};

// One probe's rows that may yet be hits, in any order. Each array has kSpare places past `size`.
struct Candidates {
  float* uppers;       // the score is no higher,
  float* likely_lows;  // and very probably no lower than this
  uint32_t* slots;     // with kScored set once both are the score itself
  size_t size;
};
constexpr uint32_t kScored = uint32_t{1} << 31;
constexpr size_t kSpare = 16;

struct ScreenJob {
  const Layout* layout;
  const uint8_t *coarse, *fine;  // one block
  bool use_fine;                 // always, for a sketch
  bool beyond_cache;             // whether the table is too large for the cache
  uint64_t live;                 // the rows that count

  size_t probe_count, planes;
  const ScreenProbe* probes;
  // A row a plane: the runs, flags and attributes, each in whole lines, and then what each
  // 16-bit sum starts from.
  const int8_t* codes;
  size_t code_stride;
  const uint32_t* runs;  // few probes: the runs in which any of them is not zero
  size_t run_count;

  bool attribute_codes;            // bound the attribute cosine from codes,
  const float* attribute_cosines;  // or take it from this (probes, kBlockRows), or neither
  float attribute_weight;

  const float* cutoffs;
  uint32_t* passing;  // out: the probes for which some row's bound reaches the cutoff
  int32_t* sums;      // out: (probes * (planes + 2), kBlockRows)
  uint8_t* panel;     // scratch: a kPanelGroupBytes for each group of a block
};

struct Screened {
  size_t probes;        // in `passing`
  size_t pairs;         // that passed
  size_t coarse_pairs;  // few probes, full codes: that would pass without the fine lines
};

struct SearchKernels {
  int probe_limit;
  bool short_sums;
  // encode_simd.h
  Quantised (*quantise)(const float* x, size_t patches, size_t numbers, int limit, int zero,
                        void* codes, float* rest);
  Quantised (*quantise_three_bits)(const float* x, size_t numbers, uint8_t* codes);
  float (*pool)(const Layout&, const float* x, uint64_t mask, float* pooled);
  void (*interleave)(const Layout&, const float* rows, size_t stride, uint8_t* coarse,
                     uint8_t* fine);
  // screen_simd.h
  Screened (*screen)(const ScreenJob&);
  void (*collect)(const ScreenJob&, size_t probes, const uint32_t* slots, Candidates* lists);
  // select_simd.h
  void (*keep)(Candidates from, float cutoff, Candidates& to);
  float (*cutoff_for)(const float* values, size_t count, size_t k);
  void (*ranks)(const float* values, size_t count, uint32_t* out);
};

}  // namespace facesig
