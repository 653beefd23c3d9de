// Writes signatures into a segment, as layout.h describes.
#pragma once

#include <cstring>

#include "kernels/score.h"
#include "runtime/parallel.h"

namespace facesig {

// The batch becomes rows [at, at + batch.count). No byte of any other row is written, so those can
// be searched meanwhile.
void encode(const Context& context, const Layout& layout, const Batch& batch,
            WritableSegment segment, size_t at);

// Likewise writes the sketch of rows [at, at + count), which are in the segment already.
void encode_sketch(const Context& context, const Layout& layout, Segment segment, uint8_t* sketch,
                   size_t at, size_t count);

// Writes a stored row's codes, in the layout's form, as row `at` of some groups.
void encode_row(const Level& level, const Layout& layout, Row row, uint8_t* coarse, uint8_t* fine,
                size_t at);

// Copies one row's word of each line of a group.
inline void copy_lane(const uint8_t* from, size_t group_bytes, uint8_t* to) {
  for (size_t at = 0; at < group_bytes; at += kLine) std::memcpy(to + at, from + at, 4);
}

}  // namespace facesig
