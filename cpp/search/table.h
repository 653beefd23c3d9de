// The rows that a search reads, and how to find them by slot and by block.
#pragma once

#include <cstring>
#include <vector>

#include "kernels/score.h"

namespace facesig {

class Verifier;

// A row's place is its slot: segment `slot / segment_rows` holds it.
struct Table {
  Layout layout;
  size_t segment_rows;  // a multiple of kBlockRows
  std::vector<Segment> segments;
  size_t slots;
  const int64_t* ids;   // (slots), to break ties; null if a row's id is its slot
  const uint8_t* live;  // (slots), 0 for a row to leave out and else 1; null if there is none
  std::vector<const uint8_t*> sketches = {};  // for each segment, or for none
  Verifier* verifier = nullptr;               // if the rows come from files
};

inline Row row_at(const Table& table, uint32_t slot) {
  const auto rows = uint32_t(table.segment_rows);  // 32 bits divide faster
  const Segment& segment = table.segments[slot / rows];
  const size_t row = slot % rows;
  return {segment.vectors + row * table.layout.length,
          segment.attributes + row * table.layout.attributes, segment.masks + row};
}

// Some rows of a block are given as a mask, with a bit for each.
constexpr uint64_t first_rows(size_t count) { return ~uint64_t{0} >> (kBlockRows - count); }

// Without a flag for the CPU, the standard library's popcount is a slow call.
inline size_t count_rows(uint64_t bits) {
  if (!~bits) return 64;
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return size_t(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

template <class Body>
void each_bit(uint64_t bits, Body body) {
  for (; bits; bits &= bits - 1) body(count_rows(~bits & (bits - 1)));
}

// Of the block that starts at `slot`.
inline uint64_t live_rows(const Table& table, size_t slot) {
  const size_t rows = std::min(kBlockRows, table.slots - slot);
  if (!table.live || !std::memchr(table.live + slot, 0, rows)) return first_rows(rows);
  uint64_t live = 0;
  if (!std::memchr(table.live + slot, 1, rows)) return live;
  for (size_t r = 0; r < rows; ++r) live |= uint64_t{table.live[slot + r] != 0} << r;
  return live;
}

}  // namespace facesig
