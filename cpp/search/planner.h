// Chooses, block by block, the cheapest way to scan. No choice changes the result.
#pragma once

#include "search/pass.h"

namespace facesig {

// Exponential backoff: each time a kind of code fails to prune, it is skipped for twice as long.
class Backoff {
 public:
  bool skipped() { return skips_ > 0 && skips_--; }

  bool note(bool worked) {
    failures_ = worked ? 0 : std::min(failures_ + 1, 7);
    skips_ = (1 << failures_) / 2 - !worked;
    return worked;
  }

 private:
  int skips_ = 0, failures_ = 0;
};

class Planner {
 public:
  explicit Planner(const Pass& pass)
      : pass_(pass),
        few_(pass.probes.count <= kFewProbes),
        k_(pass.ranked() ? double(pass.query.k) : 0) {}

  // Whether the codes save more time than they cost, in rough nanoseconds a probe. The probes share
  // the reading of a block, but each has about 2 k rows of its own to score afterwards.
  static bool screens(const Layout& layout, size_t rows, size_t probes, size_t k) {
    const bool few = probes <= kFewProbes;
    const double length = double(layout.length + 2 * layout.attributes + 64);
    const double saved = double(rows) * length * (few ? 0.022 : 0.008);
    const double scored = (layout.patches > 1 ? 2.7 : 1.7) * double(k) + 2;
    return saved > (few ? 600 : 150) + length * (0.4 + scored * (few ? 0.045 : 0.055));
  }

  // If a filter leaves fewer rows than this in a block, copying them out beats scanning it whole.
  // Against reading a byte, multiplying a code costs about 1/13, and multiplying a float 1/3.
  size_t fewest_in_place() const {
    const size_t probes = pass_.probes.count;
    if (!pass_.codes) return probes <= 2 ? 32 : 48;
    return gathers_codes() ? kBlockRows * probes / (probes + 39) : 13;
  }
  bool gathers_codes() const { return pass_.codes && pass_.probes.count >= 32; }

  void saw(size_t rows) { seen_ += double(rows); }

  // Whether so few pairs passed that they should be listed, and no finer codes tried. More may pass
  // early in a top-k scan, since the rising cutoff will drop most of them unscored.
  bool pruned(Form form, size_t passes, size_t rows) const {
    if (passes <= 2) return true;
    const double early = k_ > 0 ? (8 * k_ + 2 * kBlockRows) / seen_ : 0;
    const double share = form == Form::three_bit ? 0.01
                         : form == Form::pooled  ? (few_ ? 0.08 : 0.015) * (k_ > 0 ? 3 : 1)
                                                 : (few_ ? 0.5 : 0.2) + early;
    return double(passes) <= share * double(rows * pass_.probes.count) + 2;
  }

  bool coarse() const { return coarse_; }

  // Decides whether the coarse five bits will do. They save 3/8 of a byte a number, while each pair
  // that passes costs 4 bytes a number. As the cutoff rises, passes fall with the root of the rows.
  void observe(size_t coarse_passes) {
    if (!few_) return;
    passes_ += (double(coarse_passes) / kBlockRows + 1e-9 - passes_) / 8;  // never subnormal
    const double all = k_ > 0 ? 1.7 * double(pass_.rows) : seen_;
    coarse_ = passes_ < 0.3 && passes_ * passes_ * seen_ < 0.06 * 0.06 * all;
  }

  Backoff sketch, full;

 private:
  const Pass& pass_;
  const bool few_;
  const double k_;
  double seen_ = 0;
  double passes_ = 1;  // a running mean, over all probes, for each row
  bool coarse_ = false;
};

}  // namespace facesig
