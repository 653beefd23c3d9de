#include "search/checksum.h"

#include <cstring>

namespace facesig {
namespace {

// after[n][b] is the remainder of the byte b, followed by n zeros.
struct Remainders {
  uint32_t after[8][256] = {};
  constexpr Remainders() {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t value = byte;
      for (int bit = 0; bit < 8; ++bit) value = value >> 1 ^ (value & 1 ? 0xedb88320 : 0);
      after[0][byte] = value;
    }
    for (size_t n = 1; n < 8; ++n) {
      for (size_t byte = 0; byte < 256; ++byte)
        after[n][byte] = after[n - 1][byte] >> 8 ^ after[0][after[n - 1][byte] & 255];
    }
  }
};
constexpr Remainders kRemainders;

// Like the files that it is for, this needs a little-endian CPU.
uint32_t remainder_of(uint32_t value, const void* data, size_t bytes) {
  const uint8_t* next = static_cast<const uint8_t*>(data);
  for (; bytes >= 8; bytes -= 8, next += 8) {
    uint64_t eight;
    std::memcpy(&eight, next, 8);
    eight ^= value, value = 0;
    for (size_t i = 0; i < 8; ++i) value ^= kRemainders.after[7 - i][eight >> 8 * i & 255];
  }
  for (; bytes; --bytes) value = value >> 8 ^ kRemainders.after[0][(value ^ *next++) & 255];
  return value;
}

uint32_t word_at(const void* words, size_t i) {
  uint32_t word;
  std::memcpy(&word, static_cast<const uint8_t*>(words) + 4 * i, sizeof word);
  return word;
}

}  // namespace

uint32_t crc32(const void* data, size_t bytes) { return ~remainder_of(~uint32_t{0}, data, bytes); }

void ChecksumBatch::add(size_t lane, size_t at, const void* words, size_t count) {
  uint32_t* __restrict const sum = &sum_[lane + at];
  for (size_t i = 0; i < count; ++i) sum[i] ^= word_at(words, i);
}

void ChecksumBatch::add_block(uint64_t lanes, size_t at, const uint8_t* groups, size_t count) {
  uint32_t chosen[kBlockRows];
  for (size_t lane = 0; lane < kBlockRows; ++lane) chosen[lane] = 0 - uint32_t(lanes >> lane & 1);
  for (size_t line = 0; line < count; ++line) {
    for (size_t first = 0; first < kBlockRows; first += kGroupRows) {
      uint32_t words[kGroupRows], *const sum = &sum_[at + line + first];
      std::memcpy(words, groups + (first / kGroupRows * count + line) * kLine, kLine);
#pragma omp simd
      for (size_t r = 0; r < kGroupRows; ++r) sum[r] ^= words[r] & chosen[first + r];
    }
  }
}

bool ChecksumBatch::matches() const {
  return remainder_of(0, sum_.data(), 4 * (words_ + kBlockRows)) == 0;
}

}  // namespace facesig
