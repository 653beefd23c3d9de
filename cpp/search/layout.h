// How gallery rows lie in memory and on disk. It is the same at every SIMD level.
//
// Beside its float32 vector x, a row has one byte a number: code = round(x / scale) + kFineZero.
// Sixteen rows make a group, in which a line of 64 bytes holds four numbers of each row: what one
// dot-product instruction takes. Eight lines make a run of 32 numbers.
//
// A search for a few probes waits on memory, so a run's bits are split in two. Five coarse lines
// hold the top five bits of its codes, which often prune well enough. Three fine lines hold the
// rest.
//
//   coarse group   header lines | visibility flags | attribute codes | 5 lines a run
//   fine group     3 lines a run
//
// A row may also have a sketch: smaller codes that a search tries first. Its group is laid out as a
// coarse one, and there is no fine group.
//
//   pooled     Where a row's patches resemble each other, their sum says nearly all. It is coded
//              as if it were the row's one patch, in 8 lines of plain bytes a run.
//   three-bit  A plain embedding has codes from 0 to 7, which stand for (2 code - 7) scale. That is
//              enough to rule out strangers at a known threshold. A run is packed as fine lines
//              are.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace facesig {

constexpr size_t kLine = 64, kGroupRows = 16, kRunNumbers = 32, kCoarseLines = 5, kFineLines = 3;
constexpr size_t kBlockRows = 64;  // scanned together; a segment has room for whole blocks
constexpr size_t kBlockGroups = kBlockRows / kGroupRows;
constexpr size_t kMaxPatches = 64;

// The two zeros differ by half a coarse step, so that dropping three bits rounds to the nearest.
constexpr int kFineZero = 132, kCoarseZero = 128, kCodeLimit = 123;
constexpr int kAttributeZero = 128, kAttributeLimit = 127;

// `width` bits of each byte, from bit `code_bit` up of a run's line `code`, are stored from bit
// `line_bit` up of line `line`. Stored lines 0 to 4 are coarse, and 5 to 7 are fine.
struct Piece {
  int code, code_bit, line, line_bit, width;
};
constexpr int kCoarsePieces = 12, kAllPieces = 22;
constexpr Piece kPieces[kAllPieces] = {
    {0, 3, 0, 3, 5}, {1, 3, 1, 3, 5}, {2, 3, 2, 3, 5}, {3, 3, 3, 3, 5}, {4, 3, 4, 3, 5},
    {5, 5, 0, 0, 3}, {6, 5, 1, 0, 3}, {7, 5, 2, 0, 3}, {5, 3, 3, 0, 2}, {6, 3, 4, 0, 2},
    {7, 4, 3, 2, 1}, {7, 3, 4, 2, 1}, {0, 0, 5, 0, 3}, {1, 0, 6, 0, 3}, {2, 0, 7, 0, 3},
    {3, 0, 5, 3, 3}, {4, 0, 6, 3, 3}, {5, 0, 7, 3, 3}, {6, 0, 5, 6, 2}, {7, 0, 6, 6, 2},
    {6, 2, 7, 6, 1}, {7, 2, 7, 7, 1}};

// Each is a line of one float32 a row. Lengths and errors are the largest over a row's patches.
// The last two are there only with attributes. Pooled codes have their spread for a coarse error,
// and three-bit codes need none.
enum Header { kScale, kLength, kFineError, kCoarseError, kAttributeScale, kAttributeError };

// Scores are always "higher is better", so l2 is minus the squared distance.
enum class Metric { cosine, inner_product, l2 };

enum class Form { full, pooled, three_bit };

struct Layout {
  // Throws std::invalid_argument past the limits. Only cosine takes patches and attributes.
  Layout(size_t patches, size_t numbers, size_t attributes, Metric metric = Metric::cosine,
         Form form = Form::full);

  size_t patches, numbers, attributes;
  Metric metric;
  Form form;
  size_t length, runs;                      // of a whole row
  size_t run_lines;                         // of a run in a coarse group
  size_t flag_lines, attribute_lines;       // of a group
  size_t flags_at, attributes_at, runs_at;  // bytes into a coarse group
  size_t coarse_bytes, fine_bytes;          // of a group
};

// Whether such rows can have a sketch, and its layout.
bool has_sketch(const Layout& layout);
Layout sketch_layout(const Layout& layout);

// A stretch of rows, in memory that someone else owns. Cosine rows have unit patches, and zeros
// for hidden ones.
template <class Float, class Mask, class Byte>
struct Columns {
  Float* vectors;     // (rows, length)
  Float* attributes;  // (rows, attributes), as given
  Mask* masks;        // (rows)
  Byte* coarse;       // (groups, coarse_bytes)
  Byte* fine;         // (groups, fine_bytes)
};
using Segment = Columns<const float, const uint64_t, const uint8_t>;
using WritableSegment = Columns<float, uint64_t, uint8_t>;

struct Codes {
  const uint8_t *coarse, *fine;
};

}  // namespace facesig
