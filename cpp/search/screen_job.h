// What the screen takes and gives for one block of rows.
#pragma once

#include "search/layout.h"

namespace facesig {

// screen_simd.h derives both.
constexpr double kRounding = 0x1p-16;
constexpr size_t kMostScreened = 1 << 17;

// Up to this many probes are multiplied as the codes stream in; more share an unpacked panel.
constexpr size_t kFewProbes = 4;
constexpr size_t kPanelRuns = 16, kPanelGroupBytes = (kPanelRuns * 8 + 1) * kLine;

// One probe's side of the bound in screen_simd.h.
struct ScreenProbe {
  float scale[2];                     // of the codes, and of the codes of what those left over
  int32_t total[2];                   // of the same codes
  float per_error[2], per_length[2];  // the slack's factors, with one plane of codes and with two
  float offset;                       // l2: minus the squared length, rounded towards 0
  float attribute_scale, attribute_slack, per_attribute_error;  // times the attribute weight
  int32_t flag_total, attribute_total;
};

struct ScreenJob {
  const Layout* layout;
  const uint8_t *coarse, *fine;  // one block
  bool use_fine;

  size_t probe_count, planes;
  const ScreenProbe* probes;
  const int8_t* codes;  // a row a plane: the runs, then flags, then attributes, each in whole lines
  size_t code_stride;
  const uint32_t* runs;  // few probes: the runs in which any of them is not zero
  size_t run_count;

  bool attribute_codes;            // bound the attribute cosine from codes,
  const float* attribute_cosines;  // or take it from this (probes, kBlockRows), or neither
  float attribute_weight;

  const float* bars;
  uint64_t* passed;           // out: for each probe, the rows whose upper bound reaches its bar
  float *uppers, *estimates;  // out: (probes, kBlockRows), where passed
  size_t* coarse_passes;      // out, few probes: how many would pass without the fine lines
  int32_t* sums;              // scratch: (probes * (planes + 2), kBlockRows)
  uint8_t* panel;             // scratch: a kPanelGroupBytes for each group of a block
};

}  // namespace facesig
