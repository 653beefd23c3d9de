// Checks the rows and codes of a table on disk against their checksums, once, when a search first
// relies on them. Damaged codes are rebuilt in memory, and a damaged row is an error.
#pragma once

#include <atomic>
#include <cstring>
#include <stdexcept>

#include "search/search.h"

namespace facesig {

struct DamagedRow : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One for each slot, `stride` bytes apart.
struct Checksums {
  const uint8_t* first = nullptr;
  ptrdiff_t stride = 0;

  uint32_t operator[](size_t slot) const {
    uint32_t checksum;
    std::memcpy(&checksum, first + ptrdiff_t(slot) * stride, sizeof checksum);
    return checksum;
  }
};

// For a table that has ids. Any number of threads may use it at once.
class Verifier {
 public:
  // A row's checksum is of its id, mask, vector and attributes. A sketch without checksums is
  // trusted. What an `earlier` verifier of the same files found sound is not checked again.
  Verifier(size_t slots, Checksums rows, Checksums codes, Checksums sketch,
           const Verifier* earlier = nullptr);

  size_t slots() const { return slots_; }

  // Each throws DamagedRow.
  void verify(const Table& table, const uint32_t* slots, size_t count);
  void verify_block(const Table& table, size_t block, uint64_t rows);

  // Gives a block's `stored` codes of this layout, or new ones if those are damaged.
  Codes sound_codes(const Level& level, const Table& table, const Layout& layout, size_t block,
                    uint64_t rows, Codes stored);

 private:
  struct CodeState {
    ~CodeState() { delete rebuilt.load(); }
    std::atomic<uint64_t> sound{0};
    std::atomic<const Buffer<uint8_t>*> rebuilt{nullptr};
  };
  // Each mask has a bit for each row, since later rows may be added to a block that was checked.
  struct BlockState {
    std::atomic<uint64_t> sound{0};
    CodeState codes, sketch;
  };

  bool rows_match(const Table& table, const uint32_t* slots, size_t count) const;

  const size_t slots_;
  const Checksums rows_, codes_, sketch_;
  std::vector<BlockState> blocks_;
};

}  // namespace facesig
