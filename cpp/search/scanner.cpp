#include "search/scanner.h"

#include <numeric>
#include <utility>

#include "search/encode.h"
#include "search/verifier.h"

namespace facesig {

Scanner::Scanner(Pass& pass, Shortlists& lists, size_t most)
    : pass_(pass),
      table_(pass.table),
      level_(pass.probes.level),
      count_(pass.probes.count),
      most_(most),
      lists_(lists),
      ranker_(pass, lists),
      planner_(pass),
      fewest_in_place_(planner_.fewest_in_place()),
      most_gathered_(std::clamp<size_t>((1 << 20) / table_.layout.length, 4, kBlockRows)) {}

void Scanner::scan(size_t start, size_t end) {
  if (!pass_.query.only) {
    for (size_t slot = start; slot < end; slot += kBlockRows) take(slot, live_rows(table_, slot));
    return;
  }
  const int64_t* const slots = pass_.query.only->values;
  while (start < end) {
    const size_t slot = size_t(slots[start]) / kBlockRows * kBlockRows;
    uint64_t live = 0;
    for (; start < end && size_t(slots[start]) < slot + kBlockRows; ++start)
      live |= uint64_t{1} << (size_t(slots[start]) - slot);
    take(slot, live);
  }
}

void Scanner::finish() {
  if (gathered_.rows) gathered_.live = first_rows(gathered_.rows), scan_block(gathered_);
  gathered_.rows = 0;
  pass_.scored += std::exchange(scored_, 0);
}

void Scanner::take(size_t slot, uint64_t live) {
  const size_t rows = std::min(kBlockRows, table_.slots - slot);
  if (count_rows(live) * kBlockRows >= fewest_in_place_ * rows) {
    in_place_.rows = rows, in_place_.live = live, in_place_.slots[0] = uint32_t(slot);
    return scan_block(in_place_);
  }
  each_bit(live, [&](size_t r) {
    gathered_.slots[gathered_.rows++] = uint32_t(slot + r);
    if (gathered_.rows == most_gathered_) finish();
  });
}

void Scanner::scan_block(const Block& block) {
  planner_.saw(count_rows(block.live));
  if (pass_.codes && (!block.scattered || planner_.gathers_codes())) {
    if (pass_.sketch_codes && !planner_.sketch.skipped() &&
        planner_.sketch.note(screen(block, *pass_.sketch_codes, true)))
      return;
    if (!planner_.full.skipped()) {
      if (planner_.coarse() && screen(block, *pass_.codes, false)) return;
      if (planner_.full.note(screen(block, *pass_.codes, true))) return;
    }
  }
  score(block);
}

// False if it pruned too little to be worth using.
bool Scanner::screen(const Block& block, const ProbeCodes& codes, bool fine) {
  const Probes& probes = pass_.probes;
  float* cosines = nullptr;
  if (probes.attributes && !pass_.attribute_codes) {
    verify(block);  // the stored attributes have no checksum but their row's
    cosines = scores_.room(count_ * kBlockRows);
    if (block.rows < kBlockRows) std::fill_n(cosines, count_ * kBlockRows, 0.0f);
    probes.attributes->cosines(0, count_, attributes_of(block), block.rows, cosines, kBlockRows);
  }
  const Codes rows = codes_of(block, codes.layout);
  const size_t sums = count_ * (codes.planes + 2) * kBlockRows;
  int32_t* const scratch = sums_.room(sums + count_);
  const ScreenJob job{&codes.layout,
                      rows.coarse,
                      rows.fine,
                      fine,
                      pass_.rows * codes.layout.length > 1 << 22,
                      block.live,
                      count_,
                      codes.planes,
                      codes.bounds.data(),
                      codes.codes.data(),
                      codes.stride,
                      codes.runs.data(),
                      codes.runs.size(),
                      pass_.attribute_codes,
                      cosines,
                      probes.attribute_weight,
                      lists_.cutoffs(),
                      reinterpret_cast<uint32_t*>(scratch + sums),
                      scratch,
                      panel_.room(count_ > kFewProbes ? kBlockGroups * kPanelGroupBytes : 0)};
  const Screened found = level_.search.screen(job);
  if (codes.layout.form == Form::full) planner_.observe(found.coarse_pairs);
  if (!planner_.pruned(codes.layout.form, found.pairs, count_rows(block.live))) return false;
  if (!found.probes) return true;
  level_.search.collect(job, found.probes, slots_of(block, 0), &lists_[0]);
  for (size_t i = 0; i < found.probes; ++i) {
    if (lists_.full(job.passing[i])) ranker_.prune(job.passing[i], most_);
  }
  return true;
}

void Scanner::score(const Block& block) {
  verify(block);
  float* const all = scores_.room(count_ * kBlockRows);
  if (block.scattered && count_ <= 2) {  // too few to repay a copy
    Row rows[kBlockRows];
    uint32_t owners[kBlockRows];
    for (size_t r = 0; r < kBlockRows; ++r)
      rows[r] = r < block.rows ? row_at(table_, block.slots[r]) : Row{};
    for (uint32_t p = 0; p < count_; ++p) {
      std::fill_n(owners, kBlockRows, p);
      pass_.probes.score(owners, rows, block.rows, all + p * kBlockRows);
    }
  } else {
    pass_.probes.score(0, count_, vectors_of(block), attributes_of(block), all, kBlockRows);
  }
  scored_ += count_ * block.rows;
  uint32_t* const slots = slots_of(block, kScored);
  each_bit(~block.live & first_rows(block.rows), [&](size_t r) {
    for (size_t p = 0; p < count_; ++p) all[p * kBlockRows + r] = -HUGE_VALF;
  });
  for (size_t p = 0; p < count_; ++p) {
    float* const scores = all + p * kBlockRows;
    level_.search.keep({scores, scores, slots, block.rows}, lists_.cutoffs()[p], lists_[p]);
    if (lists_.full(p)) ranker_.prune(p, most_);
  }
}

void Scanner::verify(const Block& block) const {
  if (!table_.verifier) return;
  block.scattered ? table_.verifier->verify(table_, block.slots, block.rows)
                  : table_.verifier->verify_block(table_, block.slots[0] / kBlockRows, block.live);
}

uint32_t* Scanner::slots_of(const Block& block, uint32_t flag) {
  if (block.scattered) {
    for (size_t r = 0; r < kBlockRows; ++r) slots_[r] = block.slots[r] | flag;
  } else {
    std::iota(slots_, slots_ + kBlockRows, block.slots[0] | flag);
  }
  return slots_;
}

Codes Scanner::codes_of(const Block& block, const Layout& layout) {
  // Gives the codes of a slot's block, of which the chosen rows will be used.
  const auto block_at = [&](uint32_t slot, uint64_t chosen) -> Codes {
    const auto rows = uint32_t(table_.segment_rows);
    const size_t index = slot / rows, group = slot % rows / kBlockRows * kBlockGroups;
    const Segment& segment = table_.segments[index];
    const uint8_t* const all = layout.form == Form::full ? segment.coarse : table_.sketches[index];
    const Codes stored{all + group * layout.coarse_bytes, segment.fine + group * layout.fine_bytes};
    if (!table_.verifier) return stored;
    return table_.verifier->sound_codes(level_, table_, layout, slot / kBlockRows, chosen, stored);
  };
  if (!block.scattered) return block_at(block.slots[0], block.live);
  const size_t coarse_bytes = layout.coarse_bytes, fine_bytes = layout.fine_bytes;
  const size_t bytes = kBlockGroups * (coarse_bytes + fine_bytes);
  uint8_t *const coarse = codes_.room(bytes), *const fine = coarse + kBlockGroups * coarse_bytes;
  if (block.rows < kBlockRows) std::fill_n(coarse, bytes, uint8_t{0});
  const auto lane = [](size_t row, size_t group_bytes) {
    return row / kGroupRows * group_bytes + row % kGroupRows * 4;
  };
  for (size_t r = 0; r < block.rows; ++r) {
    const size_t row = block.slots[r] % kBlockRows;
    const Codes from = block_at(block.slots[r], uint64_t{1} << row);
    copy_lane(from.coarse + lane(row, coarse_bytes), coarse_bytes, coarse + lane(r, coarse_bytes));
    copy_lane(from.fine + lane(row, fine_bytes), fine_bytes, fine + lane(r, fine_bytes));
  }
  return {coarse, fine};
}

const float* Scanner::attributes_of(const Block& block) {
  if (!pass_.probes.attributes) return nullptr;
  if (!block.scattered) return row_at(table_, block.slots[0]).attributes;
  const size_t attributes = table_.layout.attributes;
  float* const out = attributes_.room(block.rows * attributes);
  for (size_t r = 0; r < block.rows; ++r)
    std::copy_n(row_at(table_, block.slots[r]).attributes, attributes, out + r * attributes);
  return out;
}

PatchRows Scanner::vectors_of(const Block& block) {
  const size_t length = table_.layout.length, stride = spread_stride(length);
  if (!block.scattered) {
    const Row first = row_at(table_, block.slots[0]);
    return {first.vector, first.mask, block.rows, length};
  }
  const float* from[kBlockRows];
  for (size_t r = 0; r < block.rows; ++r) {
    const Row row = row_at(table_, block.slots[r]);
    from[r] = row.vector, masks_[r] = *row.mask;
  }
  // Rows are fetched early, so that their misses overlap.
  const size_t fetched = std::min<size_t>(length, 1024), ahead = divide_up(2048, fetched);
  float* const out = vectors_.room(block.rows * stride);
  for (size_t r = 0; r < block.rows + ahead; ++r) {
    if (r < block.rows) level_.fetch(from[r], sizeof(float) * fetched);
    if (r >= ahead) std::copy_n(from[r - ahead], length, out + (r - ahead) * stride);
  }
  return {out, masks_, block.rows, stride};
}

}  // namespace facesig
