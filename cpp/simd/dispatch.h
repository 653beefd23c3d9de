// Finds the SIMD levels that this CPU can run, and picks one.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/level.h"

namespace facesig {

// Slowest first.
const std::vector<const Level*>& usable_levels();

// Throws std::invalid_argument if this CPU can't run a level of that name.
const Level& find_level(std::string_view name);

// The level that FACESIG_SIMD names when this is first called, or else the fastest.
const Level& default_level();

}  // namespace facesig
