#include "search/verifier.h"

#include <string>

#include "search/checksum.h"
#include "search/encode.h"

namespace facesig {
namespace {

// The masks describe bytes that never change, so they need no ordering with other accesses.
constexpr auto kRelaxed = std::memory_order_relaxed;

uint64_t bit_of(size_t slot) { return uint64_t{1} << slot % kBlockRows; }

bool codes_match(const Layout& layout, Codes codes, Checksums sums, size_t block, uint64_t rows) {
  const size_t coarse = layout.coarse_bytes / kLine, fine = layout.fine_bytes / kLine;
  ChecksumBatch batch(coarse + fine);
  batch.add_block(rows, 0, codes.coarse, coarse);
  batch.add_block(rows, coarse, codes.fine, fine);
  each_bit(rows, [&](size_t r) { batch.expect(r, sums[block * kBlockRows + r]); });
  return batch.matches();
}

}  // namespace

Verifier::Verifier(size_t slots, Checksums rows, Checksums codes, Checksums sketch,
                   const Verifier* earlier)
    : slots_(slots),
      rows_(rows),
      codes_(codes),
      sketch_(sketch),
      blocks_(divide_up(slots, kBlockRows)) {
  for (size_t b = 0; earlier && b < std::min(blocks_.size(), earlier->blocks_.size()); ++b) {
    const BlockState& old = earlier->blocks_[b];
    blocks_[b].sound.store(old.sound.load(kRelaxed), kRelaxed);
    blocks_[b].codes.sound.store(old.codes.sound.load(kRelaxed), kRelaxed);
    blocks_[b].sketch.sound.store(old.sketch.sound.load(kRelaxed), kRelaxed);
  }
}

bool Verifier::rows_match(const Table& table, const uint32_t* slots, size_t count) const {
  const size_t length = table.layout.length, attributes = table.layout.attributes;
  const Level& level = default_level();
  ChecksumBatch batch(4 + length + attributes);
  for (size_t i = 0; i < count; ++i) {
    if (i + 1 < count) {  // scattered rows each miss the cache
      const Row next = row_at(table, slots[i + 1]);
      level.fetch(next.vector, sizeof(float) * std::min<size_t>(length, 1024));
      level.fetch(next.attributes, sizeof(float) * std::min<size_t>(attributes, 64));
      level.fetch(next.mask, 1), level.fetch(table.ids + slots[i + 1], 1);
    }
    const Row row = row_at(table, slots[i]);
    batch.add(i, 0, table.ids + slots[i], 2);
    batch.add(i, 2, row.mask, 2);
    batch.add(i, 4, row.vector, length);
    batch.add(i, 4 + length, row.attributes, attributes);
    batch.expect(i, rows_[slots[i]]);
  }
  return batch.matches();
}

void Verifier::verify(const Table& table, const uint32_t* slots, size_t count) {
  for (const uint32_t *next = slots, *const end = slots + count; next < end;) {
    uint32_t unchecked[kBlockRows];
    size_t size = 0;
    for (; next < end && size < kBlockRows; ++next) {
      unchecked[size] = *next;
      size += !(blocks_[*next / kBlockRows].sound.load(kRelaxed) & bit_of(*next));
    }
    const bool all_match = size == 0 || rows_match(table, unchecked, size);
    for (const uint32_t* slot = unchecked; slot < unchecked + size; ++slot) {
      if (!all_match && !rows_match(table, slot, 1)) {
        throw DamagedRow("the signature of id " + std::to_string(table.ids[*slot]) +
                         " fails its checksum");
      }
      blocks_[*slot / kBlockRows].sound.fetch_or(bit_of(*slot), kRelaxed);
    }
  }
}

void Verifier::verify_block(const Table& table, size_t block, uint64_t rows) {
  uint32_t slots[kBlockRows];
  size_t count = 0;
  each_bit(rows & ~blocks_[block].sound.load(kRelaxed),
           [&](size_t r) { slots[count++] = uint32_t(block * kBlockRows + r); });
  if (count) verify(table, slots, count);
}

Codes Verifier::sound_codes(const Level& level, const Table& table, const Layout& layout,
                            size_t block, uint64_t rows, Codes stored) {
  const bool full = layout.form == Form::full;
  CodeState& state = full ? blocks_[block].codes : blocks_[block].sketch;
  const Checksums sums = full ? codes_ : sketch_;
  if (!sums.first || !(rows & ~state.sound.load(kRelaxed))) return stored;

  const size_t fine_at = kBlockGroups * layout.coarse_bytes;
  const Buffer<uint8_t>* rebuilt = state.rebuilt.load();
  if (!rebuilt) {
    rows |= live_rows(table, block * kBlockRows);  // so that no other filter need check it again
    if (codes_match(layout, stored, sums, block, rows)) {
      state.sound.fetch_or(rows, kRelaxed);
      return stored;
    }
    verify_block(table, block, rows);
    auto made = std::make_unique<Buffer<uint8_t>>(fine_at + kBlockGroups * layout.fine_bytes, 0);
    each_bit(rows, [&](size_t r) {
      const Row row = row_at(table, uint32_t(block * kBlockRows + r));
      encode_row(level, layout, row, made->data(), made->data() + fine_at, r);
    });
    // No lock, which a fork could inherit. If another thread was faster, its copy serves.
    if (state.rebuilt.compare_exchange_strong(rebuilt, made.get())) rebuilt = made.release();
  }
  return {rebuilt->data(), rebuilt->data() + fine_at};
}

}  // namespace facesig
