// The float32 patch score: sum(probe * row) / (patches visible in both), on unit patches.
//
// Hidden patches are zeros, so one flat dot product sums the cosines of the shared patches. Each
// lane adds at most kSteps products in float32, and these partial sums are added in float64. With
// u = 2^-24, a sum errs by less than 72 u times the sum of its terms' sizes, so a score by less
// than 72 u; normalising each side adds at most 35 u. In all that is under 9e-6.
//
// A pair's sums are taken in one order whatever the tile around it, so it always gets the same
// bits.
#pragma once

#include "kernels/panel_simd.h"

namespace facesig::FACESIG_LEVEL {

constexpr size_t kSteps = 64, kSummedAtOnce = kSteps * F32::lanes;
constexpr size_t kSquaredAtOnce = 16 * F32::lanes;

// False if any number is NaN or infinite.
inline bool copy_finite(const float* in, size_t count, float* out) {
  Ints odd = Ints::all(0);
  each_vector<float>(count, [&](size_t i, auto n) {
    const F32 x = load(in + i, n);
    store(x, out + i, n);
    odd = odd | bits_of(x - x);
  });
  return sum(abs(to_float(odd))) == 0;
}

FACESIG_INLINE double squared_length(const float* in, size_t numbers) {
  double squares = 0;
  for (size_t start = 0; start < numbers; start += kSquaredAtOnce) {
    F32 sums = F32::all(0);
    each_vector<float>(smaller(kSquaredAtOnce, numbers - start), [&](size_t i, auto n) {
      const F32 x = load(in + start + i, n);
      sums = fma(x, x, sums);
    });
    squares += sum(sums);
  }
  return squares;
}

FACESIG_INLINE void scale_by(float factor, const float* in, size_t numbers, float* out) {
  each_vector<float>(
      numbers, [&](size_t i, auto n) { store(load(in + i, n) * F32::all(factor), out + i, n); });
}

// As FAISS does it: in place, and with whatever overflow and underflow bring in float32.
inline void normalise_in_place(float* rows, size_t count, size_t numbers) {
  for (float* row = rows; row < rows + count * numbers; row += numbers) {
    const float squares = float(squared_length(row, numbers));
    if (squares > 0) scale_by(1 / ::sqrtf(squares), row, numbers, row);
  }
}

// Scales `in` to unit length; zeros stay zeros. False if it holds NaN or infinity.
inline bool normalise(const float* in, size_t numbers, float* out) {
  double squares = squared_length(in, numbers);
  if (squares > 1e-25 && squares < 1e36) {
    // A unit vector keeps its bits, so what a gallery gives back scores as what was added.
    // Its squares err by 20 u now, by as much when it was scaled, and by 4 u in the scaling.
    scale_by(::fabs(squares - 1) < 0x3p-20 ? 1 : float(1 / ::sqrt(squares)), in, numbers, out);
    return true;
  }
  squares = 0;  // float32 overflowed or underflowed; float64 can do neither
  for (size_t i = 0; i < numbers; ++i) squares += double(in[i]) * in[i];
  const double scale = squares > 0 ? 1 / ::sqrt(squares) : 0;
  for (size_t i = 0; i < numbers; ++i) out[i] = float(in[i] * scale);
  return squares < HUGE_VAL;
}

// Adds the sum of each vector's lanes to its total. They are folded together, which is cheaper than
// one by one, and each in the same order: upper half onto lower half.
// A float32 total is for a row that is summed at once, and is set and not added to.
template <int Rows, class Total>
FACESIG_INLINE void add_lane_sums(const F32 (&sums)[Rows], Total* totals) {
  static_assert(Rows <= 4);
  const auto fold = [](F32 a, F32 b) {
    F32 low, high;
    zip(a, b, low, high);
    return low + high;
  };
  float parts[4];
  fold_to_four(fold(fold(sums[0], sums[2 % Rows]), fold(sums[1 % Rows], sums[3 % Rows])), parts);
  if constexpr (sizeof(Total) == sizeof(float)) {
    memcpy(totals, parts, Rows * sizeof(float));
  } else {
    FACESIG_UNROLL
    for (int r = 0; r < Rows; ++r) totals[r] += parts[r];
  }
}

// Meanwhile fetches what lies `ahead` bytes past the rows, or for many probes, past the first
// probe.
template <int Probes, int Rows, class Step, class Total>
FACESIG_INLINE void dot_tile(const float* probes, size_t probe_stride, const float* rows,
                             size_t row_stride, size_t length, size_t ahead, Step step,
                             Total* totals) {
  F32 sums[Probes][Rows];
  FACESIG_UNROLL
  for (int p = 0; p < Probes; ++p) {
    FACESIG_UNROLL
    for (int r = 0; r < Rows; ++r) sums[p][r] = F32::all(0);
  }
  each_vector<float>(length, [&](size_t i, auto n) {
    F32 row[Rows];
    FACESIG_UNROLL
    for (int r = 0; r < Rows; ++r) {
      row[r] = load(rows + r * row_stride + i, n);
      if (Probes == 1) prefetch(uintptr_t(rows + r * row_stride + i) + ahead);
    }
    if (Probes > 1) prefetch(uintptr_t(probes + i) + ahead);
    FACESIG_UNROLL
    for (int p = 0; p < Probes; ++p) {
      const F32 probe = in_register(load(probes + p * probe_stride + i, n));
      FACESIG_UNROLL
      for (int r = 0; r < Rows; ++r) sums[p][r] = step(sums[p][r], probe, row[r]);
    }
  });
  FACESIG_UNROLL
  for (int p = 0; p < Probes; ++p) add_lane_sums(sums[p], totals + p * kBlockRows);
}

// The first stretch from `start` on that has a wanted patch. The others add only zeros.
FACESIG_INLINE size_t next_wanted(const Layout& layout, uint64_t wanted, size_t start) {
  for (; layout.length > kSummedAtOnce && start < layout.length; start += kSummedAtOnce) {
    const size_t first = start / layout.numbers,
                 last = (smaller(start + kSummedAtOnce, layout.length) - 1) / layout.numbers;
    if ((wanted >> first) << (63 - last + first)) break;
  }
  return start;
}

// totals[p][r] gets the sum of `step` over a few probes and a block of rows.
template <int Probes, class Step, class Total>
void sum_pairs(const Layout& layout, const float* probes, size_t probe_stride, PatchRows rows,
               uint64_t wanted, Step step, Total* totals) {
  const size_t length = layout.length;
  for (size_t start = next_wanted(layout, wanted, 0), next; start < length; start = next) {
    next = next_wanted(layout, wanted, start + kSummedAtOnce);
    const size_t size = smaller(kSummedAtOnce, length - start);
    size_t r = 0;
    for (; r + kTileVectors <= rows.count; r += kTileVectors) {
      // With one probe, prefetch the next rows. With many, those are cached, so the next probes.
      const size_t ahead = Probes == 1 ? kTileVectors * rows.stride
                                       : (Probes + r / kTileVectors % Probes) * probe_stride;
      dot_tile<Probes, kTileVectors>(probes + start, probe_stride,
                                     rows.vectors + r * rows.stride + start, rows.stride, size,
                                     ahead * sizeof(float), step, totals + r);
    }
    for (; r < rows.count; ++r) {
      dot_tile<Probes, 1>(probes + start, probe_stride, rows.vectors + r * rows.stride + start,
                          rows.stride, size, next < length ? (next - start) * sizeof(float) : 0,
                          step, totals + r);
    }
  }
}

// What a pair's sum is divided by to give its score. For l2, the sum is the squared distance.
FACESIG_INLINE float divisor(const Layout& layout, uint64_t shared) {
  return float(layout.metric == Metric::l2 ? -1 : count_bits(shared));
}

// Scores any number of probes against at most kBlockRows rows. Metric::l2 gives -|probe - row|^2.
inline void patch_scores(const Layout& layout, PatchRows probes, PatchRows rows, float* out,
                         size_t stride) {
  uint64_t in_any = 0, in_all = ~uint64_t{0};
#pragma omp simd reduction(| : in_any) reduction(& : in_all)
  for (size_t r = 0; r < rows.count; ++r) in_any |= rows.masks[r], in_all &= rows.masks[r];
  const auto score_tile = [&](size_t p0, auto tile) {
    constexpr size_t count = decltype(tile)::value;
    uint64_t wanted = 0;
    for (size_t p = 0; p < count; ++p) wanted |= probes.masks[p0 + p] & in_any;
    const float* first = probes.vectors + p0 * probes.stride;
    const auto sum_into = [&](auto* totals) {
      layout.metric == Metric::l2
          ? sum_pairs<count>(layout, first, probes.stride, rows, wanted, SquaredDifference{},
                             totals)
          : sum_pairs<count>(layout, first, probes.stride, rows, wanted, Product{}, totals);
    };
    float sums[count * kBlockRows];
    if (layout.length <= kSummedAtOnce) {
      sum_into(sums);
    } else {
      double totals[count * kBlockRows] = {};
      sum_into(totals);
#pragma omp simd
      for (size_t i = 0; i < count * kBlockRows; ++i) sums[i] = float(totals[i]);
    }
    for (size_t p = 0; p < count; ++p) {
      float *const scores = out + (p0 + p) * stride, *const own = sums + p * kBlockRows;
      const uint64_t mask = probes.masks[p0 + p];
      const bool alike = (mask & in_all) && (mask & in_all) == (mask & in_any);
      float divisors[kBlockRows];
      for (size_t r = 0; !alike && r < rows.count; ++r) {
        const uint64_t shared = mask & rows.masks[r];
        divisors[r] = shared ? divisor(layout, shared) : 1;
        if (!shared) own[r] = -HUGE_VALF;
      }
      const F32 common = F32::all(divisor(layout, mask & in_all));
      each_vector<float>(rows.count, [&](size_t r, auto n) {
        // Adding 0 turns -0 into 0, as a float64 total does.
        store((load(own + r, n) + F32::all(0)) / (alike ? common : load(divisors + r, n)),
              scores + r, n);
      });
    }
  };
  // Tiles of odd heights would add much code for little gain.
  const size_t even = probes.count / 2 * 2;
  for (size_t p0 = 0; p0 < even; p0 += kTileRows) {
    with_count<kTileRows / 2>(
        (even - p0) / 2, [&](auto half) { score_tile(p0, Count<2 * decltype(half)::value>{}); });
  }
  if (even < probes.count) score_tile(even, Count<1>{});
}

// Sums pairs a few at a time, and meanwhile fetches the rows of later ones.
template <class Step>
void sum_listed(const Layout& layout, const PatchPair* pairs, size_t count, Step step, float* out) {
  constexpr size_t at_once = 4;
  const size_t lead = layout.length > 256 ? at_once : 4 * at_once;
  for (size_t first = 0; first < count; first += at_once) {
    const float *probes[at_once], *rows[at_once], *later[at_once];
    uint64_t wanted = 0;
    FACESIG_UNROLL
    for (size_t j = 0; j < at_once; ++j) {
      const PatchPair& pair = pairs[smaller(first + j, count - 1)];
      probes[j] = pair.probe, rows[j] = pair.row, wanted |= pair.shared;
      later[j] = pairs[smaller(first + j + lead, count - 1)].row;
    }
    double totals[at_once] = {};
    for (size_t start = next_wanted(layout, wanted, 0), next; start < layout.length; start = next) {
      next = next_wanted(layout, wanted, start + kSummedAtOnce);
      const float* fetched[at_once];
      FACESIG_UNROLL
      for (size_t j = 0; j < at_once; ++j)
        fetched[j] = next < layout.length ? rows[j] + next : later[j];
      F32 sums[at_once] = {};
      each_vector<float>(smaller(kSummedAtOnce, layout.length - start), [&](size_t i, auto n) {
        FACESIG_UNROLL
        for (size_t j = 0; j < at_once; ++j) {
          prefetch(uintptr_t(fetched[j]) + i * sizeof(float));
          sums[j] = step(sums[j], load(probes[j] + start + i, n), load(rows[j] + start + i, n));
        }
      });
      add_lane_sums(sums, totals);
    }
    for (size_t j = 0; j < smaller(at_once, count - first); ++j) {
      const uint64_t shared = pairs[first + j].shared;
      out[first + j] = shared ? float(totals[j]) / divisor(layout, shared) : -HUGE_VALF;
    }
  }
}

// Scores pairs that lie anywhere in memory.
inline void pair_scores(const Layout& layout, const PatchPair* pairs, size_t count, float* out) {
  layout.metric == Metric::l2 ? sum_listed(layout, pairs, count, SquaredDifference{}, out)
                              : sum_listed(layout, pairs, count, Product{}, out);
}

}  // namespace facesig::FACESIG_LEVEL
