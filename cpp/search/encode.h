// Writes signatures into a segment, as layout.h describes.
#pragma once

#include <cstring>

#include "kernels/batch.h"
#include "runtime/parallel.h"

namespace facesig {

// The batch becomes rows [at, at + batch.count). No byte of any other row is written, so those can
// be searched meanwhile.
void encode(const Context& context, const Layout& layout, const Batch& batch,
            WritableSegment segment, size_t at);

// Likewise writes the pooled codes of rows [at, at + count), which are in the segment already.
void encode_pooled(const Context& context, const Layout& layout, Segment segment, uint8_t* coarse,
                   uint8_t* fine, size_t at, size_t count);

// Copies one row's word of each line of a group.
inline void copy_lane(const uint8_t* from, size_t group_bytes, uint8_t* to) {
  for (size_t at = 0; at < group_bytes; at += kLine) std::memcpy(to + at, from + at, 4);
}

}  // namespace facesig
