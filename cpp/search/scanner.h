// One thread's part of a pass: it reads blocks of rows, and lists those that may reach a cutoff.
#pragma once

#include "search/planner.h"
#include "search/ranker.h"

namespace facesig {

class Scanner {
 public:
  // A list is scored early if it grows past `most`.
  Scanner(Pass& pass, Shortlists& lists, size_t most);

  // Scans [start, end) of the pass's rows, but may hold some back until `finish`.
  void scan(size_t start, size_t end);
  void finish();

 private:
  // Rows that lie together from slots[0] on, or else that are `scattered` and all live.
  struct Block {
    bool scattered;
    size_t rows;
    uint64_t live;
    uint32_t slots[kBlockRows];
  };

  void take(size_t slot, uint64_t live);
  void scan_block(const Block& block);
  bool screen(const Block& block, const ProbeCodes& codes, bool fine);
  void score(const Block& block);
  void verify(const Block& block) const;
  uint32_t* slots_of(const Block& block, uint32_t flag);
  Codes codes_of(const Block& block, const Layout& layout);
  const float* attributes_of(const Block& block);
  PatchRows vectors_of(const Block& block);

  Pass& pass_;
  const Table& table_;
  const Level& level_;
  const size_t count_, most_;
  Shortlists& lists_;
  Ranker ranker_;
  Planner planner_;
  const size_t fewest_in_place_, most_gathered_;
  Block in_place_{false, 0, 0, {}}, gathered_{true, 0, 0, {}};
  uint32_t slots_[kBlockRows];
  uint64_t masks_[kBlockRows];
  Scratch<float> scores_, vectors_, attributes_;
  Scratch<int32_t> sums_;
  Scratch<uint8_t> panel_, codes_;
  size_t scored_ = 0;
};

}  // namespace facesig
