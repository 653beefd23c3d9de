// Chooses, block by block, the cheapest way to scan. No choice changes the result.
#pragma once

#include <algorithm>

#include "search/screen_job.h"

namespace facesig {

class Pace {
 public:
  Pace(const Layout& layout, size_t probes, size_t k)
      : few_(probes <= kFewProbes), k_(double(k)), break_even_(break_even(layout, probes)) {}

  // The share of pairs at which scoring them one by one costs as much as scoring them all. One
  // probe waits on memory either way; many share each row that a plain scan reads.
  static double break_even(const Layout& layout, size_t probes) {
    const double length = double(layout.length);
    return 0.8 * length / (length + 512) / double(std::min<size_t>(probes, 16));
  }

  // After the screen fails, it rests for twice as many blocks each time.
  bool resting() { return rest_ > 0 && rest_--; }

  // Whether to defer what passed, rather than score the whole block.
  bool pruned(size_t passes, size_t pairs, size_t rows_seen) {
    // Early on the bar is low, and most of what passes will be dropped unscored.
    const double early = 8 * k_ / double(rows_seen + 1);
    if (double(passes) <= (break_even_ + early) * double(pairs) + 2) {
      failures_ = 0;
      return true;
    }
    if (!coarse_) rest_ = (size_t{1} << std::min<size_t>(failures_++, 5)) - 1;
    return false;
  }

  bool coarse() const { return coarse_; }

  // Coarse codes save three eighths of a byte a number, and a pass costs four bytes and a jump.
  void observe(size_t coarse_passes) {
    passes_ += (double(coarse_passes) / kBlockRows - passes_) / 8;
    coarse_ = few_ && passes_ < 0.04;
  }

 private:
  const bool few_;
  const double k_, break_even_;
  size_t rest_ = 0, failures_ = 0;
  double passes_ = 1;  // a running mean, over all probes, for each row
  bool coarse_ = false;
};

}  // namespace facesig
