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

  // Whether to use the codes at all, by rough nanoseconds for one probe. Many probes share each row
  // that a scan reads, but not those that are then scored one by one: about twice k.
  static bool screens(const Layout& layout, size_t rows, size_t probes, size_t k) {
    const bool few = probes <= kFewProbes;
    const double length = double(layout.length + 2 * layout.attributes + 64);
    const double saved = double(rows) * length * (few ? 0.022 : 0.008);
    const double scored = (layout.patches > 1 ? 2.7 : 1.7) * double(k) + 2;
    return saved > (few ? 600 : 150) + length * (0.4 + scored * (few ? 0.045 : 0.055));
  }

  // With fewer rows than this in a block, it is cheaper to gather them with others. For each
  // number, in the time of a byte from memory, a code's product costs 1/13, and a float's 1/3.
  size_t fewest_in_place() const {
    const size_t probes = pass_.probes.count;
    if (!pass_.codes) return probes <= 2 ? 32 : 48;
    return gathers_codes() ? kBlockRows * probes / (probes + 39) : 13;
  }
  bool gathers_codes() const { return pass_.codes && pass_.probes.count >= 32; }

  void saw(size_t rows) { seen_ += double(rows); }

  // Whether to list what passed, rather than try the next way. Early on the bar is low, and most of
  // what passes will be dropped unscored.
  bool pruned(Form form, size_t passes, size_t rows) const {
    if (passes <= 2) return true;
    const double early = k_ > 0 ? (8 * k_ + 2 * kBlockRows) / seen_ : 0;
    const double share = form == Form::three_bit ? 0.01
                         : form == Form::pooled  ? (few_ ? 0.08 : 0.015) * (k_ > 0 ? 3 : 1)
                                                 : (few_ ? 0.5 : 0.2) + early;
    return double(passes) <= share * double(rows * pass_.probes.count) + 2;
  }

  bool coarse() const { return coarse_; }

  // Coarse codes save three eighths of a byte a number, and a pass costs four bytes and a jump. The
  // bar has yet to rise with the rows that are not seen, which cuts the passes by about a root.
  void observe(size_t coarse_passes) {
    if (!few_) return;
    passes_ += (double(coarse_passes) / kBlockRows + 1e-9 - passes_) / 8;  // never subnormal
    const double all = k_ > 0 ? 1.7 * double(pass_.rows) : seen_;
    coarse_ = passes_ < 0.3 && passes_ * passes_ * seen_ < 0.06 * 0.06 * all;
  }

  Patience sketch, full;

 private:
  const Pass& pass_;
  const bool few_;
  const double k_;
  double seen_ = 0;
  double passes_ = 1;  // a running mean, over all probes, for each row
  bool coarse_ = false;
};

}  // namespace facesig
