// Chooses, block by block, the cheapest way to scan. No choice changes the result.
#pragma once

#include "search/pass.h"

namespace facesig {

// After each failure in a row, a way of scanning rests for twice as many blocks.
class Patience {
 public:
  bool resting() { return rest_ > 0 && rest_--; }

  bool note(bool worked) {
    failures_ = worked ? 0 : std::min(failures_ + 1, 7);
    rest_ = (1 << failures_) / 2 - !worked;
    return worked;
  }

 private:
  int rest_ = 0, failures_ = 0;
};

class Pace {
 public:
  explicit Pace(const Pass& pass)
      : pass_(pass),
        few_(pass.probes.count <= kFewProbes),
        k_(pass.ranked() ? double(pass.query.k) : 0) {}

  // Whether codes are worth making for the probes. At least k rows are scored in any case, each at
  // a few times its cost in a plain scan.
  static bool screens(size_t rows, size_t probes, size_t k) {
    return rows > 3 * kBlockRows + (probes <= kFewProbes ? 4 : 6) * k;
  }

  // With fewer rows than this in a block, it is cheaper to gather them with others. For each
  // number, in the time of a byte from memory, a code's product costs 1/13, and a float's 1/3.
  size_t fewest_in_place() const {
    const size_t probes = pass_.probes.count;
    if (!pass_.codes) return 48;
    return gathers_codes() ? kBlockRows * probes / (probes + 39) : 13;
  }
  bool gathers_codes() const { return pass_.codes && pass_.probes.count >= 32; }

  void saw(size_t rows) { seen_ += double(rows); }

  // Whether to list what passed, rather than try the next way. Early on the bar is low, and most of
  // what passes will be dropped unscored.
  bool pruned(bool pooled, size_t passes, size_t rows) const {
    const double share = pooled ? (few_ ? 0.08 : 0.015) * (k_ > 0 ? 3 : 1) : 0.4 + 8 * k_ / seen_;
    return double(passes) <= share * double(rows * pass_.probes.count) + 2;
  }

  bool coarse() const { return coarse_; }

  // Coarse codes save three eighths of a byte a number, and a pass costs four bytes and a jump. The
  // bar has yet to rise with the rows that are not seen, which cuts the passes by about this power.
  void observe(size_t coarse_passes) {
    if (!few_) return;
    passes_ += (double(coarse_passes) / kBlockRows - passes_) / 8;
    const double rise = k_ > 0 ? 1.3 * std::sqrt(double(pass_.rows) / seen_) : 1;
    coarse_ = passes_ < std::min(0.06 * rise, 0.3);
  }

  Patience pooled, full;

 private:
  const Pass& pass_;
  const bool few_;
  const double k_;
  double seen_ = 0;
  double passes_ = 1;  // a running mean, over all probes, for each row
  bool coarse_ = false;
};

}  // namespace facesig
