// Writes signatures into a segment, as layout.h describes.
#pragma once

#include "kernels/batch.h"
#include "runtime/parallel.h"

namespace facesig {

// The batch becomes rows [at, at + batch.count). No byte of any other row is written, so those can
// be searched meanwhile.
void encode(const Context& context, const Layout& layout, const Batch& batch,
            WritableSegment segment, size_t at);

}  // namespace facesig
