#include "simd/dispatch.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#if defined(FACESIG_X86) && defined(_MSC_VER)
#include <immintrin.h>
#include <intrin.h>
#elif defined(FACESIG_ARM) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace facesig {
// clang-format off
namespace scalar { extern const Level level; }
namespace avx2 { extern const Level level; }
namespace avx512 { extern const Level level; }
namespace avx512_vnni { extern const Level level; }
namespace neon { extern const Level level; }
namespace neon_dot { extern const Level level; }
// clang-format on

namespace {

std::vector<const Level*> detect() {
  std::vector<const Level*> levels{&scalar::level};
#if defined(FACESIG_X86)
#if defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](auto bits, unsigned wanted) { return (unsigned(bits) & wanted) == wanted; };
  const auto saved = has(basic[2], 1u << 27) ? _xgetbv(0) : 0;  // the registers that the OS saves
  const bool has_avx2 = has(saved, 0x6) && has(basic[2], 1u << 12) && has(extended[1], 1u << 5);
  const bool has_avx512 = has_avx2 && has(saved, 0xe0) && has(extended[1], 0xc0030000u);
  const bool has_vnni = has_avx512 && has(extended[2], 1u << 11);
#else
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
#endif
  if (has_avx2) levels.push_back(&avx2::level);
  if (has_avx512) levels.push_back(&avx512::level);
  if (has_vnni) levels.push_back(&avx512_vnni::level);
#elif defined(FACESIG_ARM)
  levels.push_back(&neon::level);
#if defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) levels.push_back(&neon_dot::level);
#elif defined(__APPLE__)
  levels.push_back(&neon_dot::level);  // every Arm Mac has it
#endif
#endif
  return levels;
}

}  // namespace

const std::vector<const Level*>& usable_levels() {
  static const std::vector<const Level*> levels = detect();
  return levels;
}

const Level& find_level(std::string_view name) {
  std::string names;
  for (const Level* level : usable_levels()) {
    if (name == level->name) return *level;
    names += (names.empty() ? "" : ", ") + std::string(level->name);
  }
  throw std::invalid_argument("FACESIG_SIMD is '" + std::string(name) +
                              "', but this CPU can run only " + names);
}

const Level& default_level() {
  static const std::string forced = [] {
    const char* name = std::getenv("FACESIG_SIMD");
    return name ? name : "";
  }();
  static const Level& level = forced.empty() ? *usable_levels().back() : find_level(forced);
  return level;
}

}  // namespace facesig
