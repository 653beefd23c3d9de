// Picks the best of a list of scores with no heap, and with no branch that depends on a score.
//
// Each list may be read, and `to` written, up to a whole vector past its end.
#pragma once

#include "kernels/level.h"
#include "simd/simd.h"

namespace facesig::FACESIG_LEVEL {

static_assert(F32::lanes <= kSpare);

// Calls body(offset, a bit for each lane in use).
template <class Body>
FACESIG_INLINE void each_masked(size_t count, Body body) {
  size_t i = 0;
  for (; i + F32::lanes <= count; i += F32::lanes) body(i, kAllLanes<float>);
  if (i < count) body(i, (1u << (count - i)) - 1);
}

FACESIG_INLINE void push(Candidates& to, unsigned chosen, F32 uppers, F32 likely_lows, Ints slots) {
  store_chosen(bits_of(uppers), chosen, to.uppers + to.size);
  store_chosen(bits_of(likely_lows), chosen, to.likely_lows + to.size);
  store_chosen(slots, chosen, to.slots + to.size);
  to.size += size_t(count_bits(chosen));
}

// Appends those whose upper bound reaches the cutoff, which NaN does not. `to` may be `from`,
// emptied.
inline void keep(Candidates from, float cutoff, Candidates& to) {
  Candidates list = to;
  each_masked(from.size, [&](size_t i, unsigned used) FACESIG_INLINE_LAMBDA {
    const F32 uppers = max(F32::load(from.uppers + i), F32::all(-HUGE_VALF));
    push(list, used & ~less(uppers, F32::all(cutoff)), uppers, F32::load(from.likely_lows + i),
         Ints::load(from.slots + i));
  });
  to.size = list.size;
}

FACESIG_INLINE size_t count_reaching(const float* values, size_t count, float cutoff) {
  size_t reaching = 0;
  each_masked(count, [&](size_t i, unsigned used) FACESIG_INLINE_LAMBDA {
    reaching += size_t(count_bits(used & ~less(F32::load(values + i), F32::all(cutoff))));
  });
  return reaching;
}

// A cutoff that at least k of the values reach, and ties aside not many more: found by bisection.
// It is -inf if fewer than k are above -inf. No value may be NaN.
inline float cutoff_for(const float* values, size_t count, size_t k) {
  if (count < k) return -HUGE_VALF;
  F32 lows = F32::all(HUGE_VALF), negated_highs = lows;
  const auto widen = [&](F32 x) FACESIG_INLINE_LAMBDA {
    const F32 none = x - x;  // NaN for an infinity, which min() passes over
    lows = min(none + x, lows), negated_highs = min(none - x, negated_highs);
  };
  if (count < F32::lanes) {
    for (size_t i = 0; i < count; ++i) widen(F32::all(values[i]));
  } else {
    for (size_t i = 0; i < count; i += F32::lanes)
      widen(F32::load(values + smaller(i, count - F32::lanes)));
  }
  float low = least(lows), high = -least(negated_highs);
  if (k == 1 || !(low < high)) low = high;
  size_t reaching = count_reaching(values, count, low);
  if (reaching < k) return -HUGE_VALF;
  for (int step = 0; step < 30 && low < high && reaching > k + k / 8; ++step) {
    const float middle = low / 2 + high / 2;
    const size_t there = count_reaching(values, count, middle);
    const bool enough = there >= k;
    low = enough ? middle : low, high = enough ? high : middle;
    reaching = enough ? there : reaching;
  }
  return low;
}

// For each value, how many are greater. For a short list, that is faster than any sort.
inline void ranks(const float* values, size_t count, uint32_t* out) {
  for (size_t own = 0; own < count; ++own) {
    int greater = 0;
    each_masked(count, [&](size_t i, unsigned used) FACESIG_INLINE_LAMBDA {
      greater += count_bits(used & less(F32::all(values[own]), F32::load(values + i)));
    });
    out[own] = uint32_t(greater);
  }
}

}  // namespace facesig::FACESIG_LEVEL
