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

constexpr size_t kSteps = 64;

FACESIG_INLINE double squared_length(const float* in, size_t numbers) {
  constexpr size_t chunk = 16 * F32::lanes;
  double squares = 0;
  for (size_t start = 0; start < numbers; start += chunk) {
    F32 sums = F32::all(0);
    each_vector<float>(smaller(chunk, numbers - start), [&](size_t i, auto n) {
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
template <int Rows>
FACESIG_INLINE void add_lane_sums(const F32 (&sums)[Rows], double* totals) {
  static_assert(Rows <= 4);
  const auto fold = [](F32 a, F32 b) {
    F32 low, high;
    zip(a, b, low, high);
    return low + high;
  };
  F32 all = fold(fold(sums[0], sums[2 % Rows]), fold(sums[1 % Rows], sums[3 % Rows]));
  for (size_t left = F32::lanes / 4; left > 1; left /= 2) all = fold(all, all);
  float lanes[F32::lanes];
  all.store(lanes);
  FACESIG_UNROLL
  for (int r = 0; r < Rows; ++r) totals[r] += lanes[r * F32::lanes / 4];
}

// Meanwhile fetches what lies `ahead` bytes past the rows, or for many probes, past the first
// probe.
template <int Probes, int Rows, class Step>
FACESIG_INLINE void dot_tile(const float* probes, size_t probe_stride, const float* rows,
                             size_t row_stride, size_t length, size_t ahead, Step step,
                             double* totals) {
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

// totals[p][r] = the sum of `step` over a few probes and a block of rows.
template <int Probes, class Step>
void sum_pairs(const Layout& layout, const float* probes, size_t probe_stride, PatchRows rows,
               uint64_t wanted, Step step, double* totals) {
  constexpr size_t chunk = kSteps * F32::lanes;
  const size_t length = layout.length;
  for (int p = 0; p < Probes; ++p) memset(totals + p * kBlockRows, 0, rows.count * sizeof *totals);
  const auto next_wanted = [&](size_t start) {  // stretches that are hidden add only zeros
    for (; length > chunk && start < length; start += chunk) {
      const size_t first = start / layout.numbers,
                   last = (smaller(start + chunk, length) - 1) / layout.numbers;
      if ((wanted >> first) << (63 - last + first)) break;
    }
    return start;
  };
  for (size_t start = next_wanted(0), next; start < length; start = next) {
    next = next_wanted(start + chunk);
    const size_t size = smaller(chunk, length - start);
    size_t r = 0;
    for (; r + kTileVectors <= rows.count; r += kTileVectors) {
      // One probe waits for the next rows. Many find those in the cache, but not the next probes.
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

// Scores any number of probes against at most kBlockRows rows. Metric::l2 gives -|probe - row|^2.
inline void patch_scores(const Layout& layout, PatchRows probes, PatchRows rows, float* out,
                         size_t stride) {
  uint64_t in_rows = 0;
  for (size_t r = 0; r < rows.count; ++r) in_rows |= rows.masks[r];
  const bool distance = layout.metric == Metric::l2;
  each_tile<kTileRows>(probes.count, [&](size_t p0, auto tile) {
    constexpr size_t count = decltype(tile)::value;
    uint64_t in_probes = 0;
    for (size_t p = 0; p < count; ++p) in_probes |= probes.masks[p0 + p];
    double totals[count * kBlockRows];
    const float* first = probes.vectors + p0 * probes.stride;
    distance ? sum_pairs<count>(layout, first, probes.stride, rows, in_probes & in_rows,
                                SquaredDifference{}, totals)
             : sum_pairs<count>(layout, first, probes.stride, rows, in_probes & in_rows, Product{},
                                totals);
    for (size_t p = 0; p < count; ++p) {
      float* scores = out + (p0 + p) * stride;
      const uint64_t mask = probes.masks[p0 + p];
      float sums[kBlockRows], shared[kBlockRows];
      for (size_t r = 0; r < rows.count; ++r) {
        const int both = count_bits(mask & rows.masks[r]);
        const float total = float(totals[p * kBlockRows + r]);
        sums[r] =
            both ? (distance ? -total : total) : -1;  // -1 / 0 is the score of no shared patch
        shared[r] = float(both);
      }
      each_vector<float>(rows.count, [&](size_t r, auto n) {
        store(load(sums + r, n) / load(shared + r, n), scores + r, n);
      });
    }
  });
}

}  // namespace facesig::FACESIG_LEVEL
