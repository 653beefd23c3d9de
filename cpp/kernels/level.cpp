// Gathers the inner loops into a Level. This file is compiled once for each instruction set.
#include "kernels/level.h"

#include "kernels/attribute_simd.h"
#include "kernels/gram_simd.h"
#include "kernels/patch_simd.h"
#include "kernels/vlad_simd.h"
#include "networks/layers_simd.h"
#include "search/encode_simd.h"
#include "search/screen_simd.h"

namespace facesig::FACESIG_LEVEL {

template <class T>
constexpr RealKernels<T> kRealKernels{squared_distance<T>, gram_block<T>, add_residuals<T>,
                                      power_normalise<T>};

constexpr SearchKernels kSearchKernels{kProbeLimit, kShortSums, quantise, quantise_three_bits,
                                       pool,        interleave, screen,   collect,
                                       keep,        cutoff_for, ranks};

extern const Level level;
const Level level{FACESIG_LEVEL_NAME, fetch,          copy_finite,         normalise,
                  normalise_in_place, patch_scores,   pair_scores,         attribute_cosines,
                  attribute_pairs,    kSearchKernels, kRealKernels<float>, kRealKernels<double>,
                  kNetworkKernels};

}  // namespace facesig::FACESIG_LEVEL
