// zlib's CRC-32, and a way to verify many rows for little more than the price of reading them.
#pragma once

#include "runtime/buffer.h"
#include "search/layout.h"

namespace facesig {

uint32_t crc32(const void* data, size_t bytes);

// Verifies up to kBlockRows rows of one length, each in a lane of its own.
//
// A CRC is linear, and a row followed by its checksum leaves no remainder. So the XOR of many such
// rows leaves none either, and only that one row needs the slow arithmetic. Each lane is shifted by
// a word more than the last, so that the same damage in two rows does not cancel.
class ChecksumBatch {
 public:
  explicit ChecksumBatch(size_t words) : words_(words), sum_(words + kBlockRows, 0) {}

  // Adds `count` words of a lane's row, from its word `at` on.
  void add(size_t lane, size_t at, const void* words, size_t count);

  // The same for the chosen `lanes` of a block's interleaved groups, which have `count` lines each.
  void add_block(uint64_t lanes, size_t at, const uint8_t* groups, size_t count);

  // Each lane that is used needs this once.
  void expect(size_t lane, uint32_t checksum) {
    sum_[lane] ^= ~uint32_t{0}, sum_[lane + words_] ^= ~checksum;  // zlib inverts at both ends
  }

  bool matches() const;

 private:
  const size_t words_;
  const Buffer<uint32_t> sum_;
};

}  // namespace facesig
