// The screen: an upper bound on every score of a block, from integer codes alone.
//
// Proof. Let q and x be one patch of a probe and of a row, as stored in float32, and q', x' what
// their codes stand for. quantise.h measures, in float64, the largest over all patches of
//     |q| <= Lq,  |q - q'| <= Eq,  |x| <= Lx,  |x - x'| <= Ex.
// Since q.x - q'.x' = q.(x - x') + (q - q').x' and |x'| <= Lx + Ex, Cauchy-Schwarz gives
//     q.x <= q'.x' + (Lq + Eq) Ex + Eq Lx.
// A hidden patch is exactly zero in its codes too, so the whole row's integer product sums q'.x'
// over the shared patches alone. The slack is the same for each, so it also bounds their mean.
// Attributes are one more unit vector, and l2 is 2 q.x - |q|^2 - |x|^2.
//
// Rounding. The bound must hold for the score that patch_simd.h computes, not just the true one.
// Let u = 2^-24 and M = (Lq + Eq)(Lx + Ex), which is at least every term above.
//  - The integer product is exact: it is below 2^31 up to kMostScreened numbers, and the offsets
//    of the codes, which may wrap on the way, cancel modulo 2^32.
//  - Lengths and errors are rounded to float32, and the lines below round at most 12 times more:
//    under 20 u M.
//  - The computed score errs by under 72 u M; for l2, by under 150 u (Lq^2 + Lx^2); for attributes,
//    by under 150 u.
// Each part's slack includes kRounding = 256 u times the same size, which covers their sum. A
// vector so long or short that float32 could overflow or underflow, or not finite, gets an infinite
// error. Its bound is then infinity or NaN, and neither is less than a bar.
#pragma once

#include "kernels/level.h"
#include "simd/simd.h"

namespace facesig::FACESIG_LEVEL {

constexpr size_t kBlockGroups = kBlockRows / kGroupRows;
constexpr size_t kVectorBytes = 4 * F32::lanes, kLineVectors = kLine / kVectorBytes;

FACESIG_INLINE Ints four_codes(const int8_t* codes) {
  int32_t word;
  memcpy(&word, codes, sizeof word);
  return Ints::all(word);
}

// What to start a sum from, so that it ends as the sum of (code - zero) * probe.
FACESIG_INLINE Ints without_offset(int zero, int32_t probe_total) {
  return Ints::all(int32_t(uint32_t(kCodeShift - zero) * uint32_t(probe_total)));
}

template <int Next, int End>
FACESIG_INLINE void join_pieces(const Ints (&lines)[8], Ints (&codes)[8]) {
  if constexpr (Next < End) {
    constexpr Piece piece = kPieces[Next];
    constexpr uint32_t mask = (((1u << piece.width) - 1) << piece.code_bit) * 0x01010101u;
    const Ints bits =
        shift<piece.code_bit - piece.line_bit>(lines[piece.line]) & Ints::all(int32_t(mask));
    codes[piece.code] = Next < 8 ? bits : codes[piece.code] | bits;
    join_pieces<Next + 1, End>(lines, codes);
  }
}

template <bool Fine>
FACESIG_INLINE void unpack_run(const uint8_t* coarse, const uint8_t* fine, Ints (&codes)[8]) {
  Ints lines[8] = {};
  FACESIG_UNROLL
  for (size_t i = 0; i < (Fine ? 8 : kCoarseLines); ++i) {
    lines[i] =
        Ints::load(i < kCoarseLines ? coarse + i * kLine : fine + (i - kCoarseLines) * kLine);
  }
  join_pieces<0, Fine ? kAllPieces : kCoarsePieces>(lines, codes);
}

// A few probes: each run is multiplied as it arrives, and runs that they hide are never read.
template <bool Fine, int Planes>
void stream_products(const ScreenJob& job) {
  const Layout& layout = *job.layout;
  const size_t step = Fine ? 1 : job.planes;  // coarse rows gain nothing from a second plane
  const size_t code_stride = job.code_stride * step, count = job.run_count;
  // The hardware's prefetcher stops at pages and at hidden patches, so ask for runs well ahead.
  constexpr size_t lead = 16;
  size_t ahead = count ? lead % count : 0, group_ahead = count ? lead / count : 0;
  for (size_t g = 0; g < kBlockGroups; ++g) {
    const uint8_t* const coarse = job.coarse + g * layout.coarse_bytes + layout.runs_at;
    const uint8_t* const fine = job.fine + g * layout.fine_bytes;
    for (size_t at = 0; at < layout.runs_at; at += kLine) {
      prefetch(uintptr_t(job.coarse) + (group_ahead + 1) * layout.coarse_bytes + at);
    }
    Ints sums[Planes][kLineVectors][2];  // two chains hide the instruction's latency
    for (size_t p = 0; p < Planes; ++p) {
      const int32_t total = job.probes[p * step / job.planes].total[p * step % job.planes];
      for (size_t v = 0; v < kLineVectors; ++v) {
        sums[p][v][0] = without_offset(Fine ? kFineZero : kCoarseZero, total);
        sums[p][v][1] = Ints::all(0);
      }
    }
    for (size_t i = 0; i < count; ++i) {
      const size_t run = job.runs[i], later = job.runs[ahead];
      const uintptr_t next_coarse =
          uintptr_t(job.coarse) + group_ahead * layout.coarse_bytes + layout.runs_at;
      const uintptr_t next_fine = uintptr_t(job.fine) + group_ahead * layout.fine_bytes;
      for (size_t l = 0; l < kCoarseLines; ++l)
        prefetch(next_coarse + (later * kCoarseLines + l) * kLine);
      for (size_t l = 0; Fine && l < kFineLines; ++l)
        prefetch(next_fine + (later * kFineLines + l) * kLine);
      if (++ahead == count) ahead = 0, ++group_ahead;
      FACESIG_UNROLL
      for (size_t v = 0; v < kLineVectors; ++v) {
        Ints codes[8];
        unpack_run<Fine>(coarse + run * kCoarseLines * kLine + v * kVectorBytes,
                         fine + run * kFineLines * kLine + v * kVectorBytes, codes);
        FACESIG_UNROLL
        for (size_t p = 0; p < Planes; ++p) {
          const int8_t* const probe = job.codes + p * code_stride + run * kRunNumbers;
          FACESIG_UNROLL
          for (size_t l = 0; l < 8; ++l)
            sums[p][v][l % 2] = dot4(sums[p][v][l % 2], codes[l], four_codes(probe + 4 * l));
        }
      }
    }
    for (size_t p = 0; p < Planes; ++p) {
      for (size_t v = 0; v < kLineVectors; ++v) {
        (sums[p][v][0] + sums[p][v][1])
            .store(job.sums + p * step * kBlockRows + g * kGroupRows + v * F32::lanes);
      }
    }
  }
}

// Plain lines of codes for one block, and the probes' codes that they are multiplied by.
struct CodeProduct {
  const uint8_t* rows;
  size_t group_stride, lines;
  const int8_t* probes;
  size_t probe_stride;
};

template <int Probes, class Start, class Meanwhile>
FACESIG_INLINE void code_tile(const CodeProduct& in, size_t p0, size_t v0, Start start,
                              Meanwhile& meanwhile, int32_t* out) {
  Ints sums[Probes][kTileVectors];
  const uint8_t* rows[kTileVectors];
  FACESIG_UNROLL
  for (size_t v = 0; v < kTileVectors; ++v) {
    rows[v] = in.rows + (v0 + v) / kLineVectors * in.group_stride +
              (v0 + v) % kLineVectors * kVectorBytes;
    FACESIG_UNROLL
    for (size_t p = 0; p < Probes; ++p) sums[p][v] = start(p0 + p, (v0 + v) * F32::lanes);
  }
  const int8_t* const probes = in.probes + p0 * in.probe_stride;
  size_t line = 0;
  do {
    meanwhile();
    Ints codes[kTileVectors];
    FACESIG_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v) codes[v] = Ints::load(rows[v] + line * kLine);
    FACESIG_UNROLL
    for (size_t p = 0; p < Probes; ++p) {
      const Ints probe = four_codes(probes + p * in.probe_stride + 4 * line);
      FACESIG_UNROLL
      for (size_t v = 0; v < kTileVectors; ++v) sums[p][v] = dot4(sums[p][v], codes[v], probe);
    }
  } while (++line < in.lines);
  FACESIG_UNROLL
  for (size_t p = 0; p < Probes; ++p) {
    FACESIG_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v)
      sums[p][v].store(out + (p0 + p) * kBlockRows + (v0 + v) * F32::lanes);
  }
}

// out[p][r] = start(p, r) + the product of probe p and row r. Calls meanwhile() for each line of
// each tile, and hands it back.
template <class Start, class Meanwhile>
FACESIG_INLINE Meanwhile code_products(const CodeProduct in, size_t probes, Start start,
                                       Meanwhile meanwhile, int32_t* out) {
  each_tile<kByteTileRows>(probes, [&](size_t p0, auto tile) FACESIG_INLINE_LAMBDA {
    for (size_t v0 = 0; v0 < kBlockRows / F32::lanes; v0 += kTileVectors) {
      code_tile<decltype(tile)::value>(in, p0, v0, start, meanwhile, out);
    }
  });
  return meanwhile;
}

// Fetches the next block at an even pace. A burst of prefetches would stall the arithmetic.
struct FetchNext {
  FetchNext(const ScreenJob& job, size_t steps) {
    const size_t coarse_bytes = kBlockGroups * job.layout->coarse_bytes,
                 fine_bytes = kBlockGroups * job.layout->fine_bytes;
    coarse = uintptr_t(job.coarse) + coarse_bytes, coarse_step = (coarse_bytes + steps - 1) / steps;
    fine = uintptr_t(job.fine) + fine_bytes, fine_step = (fine_bytes + steps - 1) / steps;
  }
  FACESIG_INLINE void operator()() {
    prefetch(coarse += coarse_step);
    prefetch(fine += fine_step);
  }
  uintptr_t coarse, fine, coarse_step, fine_step;
};

// Many probes: a panel of runs is unpacked once, and stays in the L1 cache for all of them.
inline void panel_products(const ScreenJob& job) {
  const Layout& layout = *job.layout;
  const size_t tiles = job.probe_count / kByteTileRows + job.probe_count % kByteTileRows;
  FetchNext fetch_next(job, tiles * (kBlockRows / F32::lanes / kTileVectors) * layout.runs * 8);
  for (size_t first = 0; first < layout.runs; first += kPanelRuns) {
    const size_t runs = smaller(kPanelRuns, layout.runs - first);
    for (size_t g = 0; g < kBlockGroups; ++g) {
      const uint8_t* coarse =
          job.coarse + g * layout.coarse_bytes + layout.runs_at + first * kCoarseLines * kLine;
      const uint8_t* fine = job.fine + g * layout.fine_bytes + first * kFineLines * kLine;
      for (size_t run = 0; run < runs;
           ++run, coarse += kCoarseLines * kLine, fine += kFineLines * kLine) {
        for (size_t at = 0; at < kLine; at += kVectorBytes) {
          Ints codes[8];
          unpack_run<true>(coarse + at, fine + at, codes);
          FACESIG_UNROLL
          for (size_t l = 0; l < 8; ++l)
            codes[l].store(job.panel + g * kPanelGroupBytes + (run * 8 + l) * kLine + at);
        }
      }
    }
    const CodeProduct in{job.panel, kPanelGroupBytes, runs * 8, job.codes + first * kRunNumbers,
                         job.code_stride};
    const ScreenProbe* const probes = job.probes;
    int32_t* const sums = job.sums;
    const auto start = [=](size_t p, size_t r) {
      return first ? Ints::load(sums + p * kBlockRows + r)
                   : without_offset(kFineZero, probes[p].total[0]);
    };
    fetch_next = code_products(in, job.probe_count, start, fetch_next, sums);
  }
}

// Turns the integer sums into bounds, and compares them with the bars.
template <bool Few>
void bound_scores(const ScreenJob& job, const int32_t* shared, const int32_t* attributes) {
  const Layout& layout = *job.layout;
  const size_t planes = job.planes, second = Few && job.use_fine && planes == 2,
               group_bytes = layout.coarse_bytes;
  const bool distance = layout.metric == Metric::l2;
  const Header error = job.use_fine ? kFineError : kCoarseError;
  const uint8_t* const block = job.coarse;
  const float* const cosines = job.attribute_cosines;
  size_t coarse_passes = 0;
  for (size_t p = 0; p < job.probe_count; ++p) {
    const ScreenProbe probe = job.probes[p];
    const int32_t* const sums = job.sums + p * planes * kBlockRows;
    float *const uppers = job.uppers + p * kBlockRows, *const estimates =
                                                           job.estimates + p * kBlockRows;
    const F32 bar = F32::all(job.bars[p]), weight = F32::all(job.attribute_weight);
    uint64_t failed = 0;
    FACESIG_UNROLL
    for (size_t r = 0; r < kBlockRows; r += F32::lanes) {
      const auto header = [&](Header line) {
        return F32::load(
            reinterpret_cast<const float*>(block + r / kGroupRows * group_bytes + line * kLine) +
            r % kGroupRows);
      };
      const auto whole = [&](const int32_t* from) { return to_float(Ints::load(from + r)); };
      F32 estimate = whole(sums) * F32::all(probe.scale[0]);
      if (second) estimate = fma(whole(sums + kBlockRows), F32::all(probe.scale[1]), estimate);
      estimate = estimate * header(kScale);
      // With no patch shared the score is -inf, which any bound bounds.
      if (shared) estimate = estimate / max(whole(shared + p * kBlockRows), F32::all(1));
      const F32 length = header(kLength), per_error = F32::all(probe.per_error[second]);
      F32 slack = length * F32::all(probe.per_length[second]);
      if (distance) {  // the probe's factors are already doubled
        estimate =
            estimate + fma(length * length, F32::all(float(kRounding - 1)), F32::all(probe.offset));
      } else if (attributes) {
        estimate = fma(whole(attributes + p * kBlockRows) * F32::all(probe.attribute_scale),
                       header(kAttributeScale), estimate);
        slack = slack + fma(header(kAttributeError), F32::all(probe.per_attribute_error),
                            F32::all(probe.attribute_slack));
      } else if (cosines) {
        estimate = fma(F32::load(cosines + p * kBlockRows + r), weight, estimate);
        slack = fma(F32::all(float(kRounding)), weight, slack);
      }
      const F32 upper = estimate + fma(header(error), per_error, slack);
      upper.store(uppers + r);
      estimate.store(estimates + r);
      failed |= uint64_t{less(upper, bar)} << r;
      if (Few) {
        const F32 coarse_upper = estimate + fma(header(kCoarseError), per_error, slack);
        coarse_passes += F32::lanes - size_t(count_bits(less(coarse_upper, bar)));
      }
    }
    job.passed[p] = ~failed;
  }
  *job.coarse_passes = coarse_passes;
}

inline void screen_block(const ScreenJob& job) {
  const Layout& layout = *job.layout;
  const size_t count = job.probe_count;
  if (count > kFewProbes) {
    panel_products(job);
  } else if (job.use_fine) {
    with_count<kFewProbes>(count * job.planes,
                           [&](auto n) { stream_products<true, decltype(n)::value>(job); });
  } else {
    with_count<kFewProbes>(count, [&](auto n) { stream_products<false, decltype(n)::value>(job); });
  }

  // Counting shared patches is one more dot product, of flags.
  const int8_t* const flags = job.codes + layout.runs * kRunNumbers;
  const size_t stride = job.code_stride * job.planes;
  int32_t* const shared = layout.flag_lines ? job.sums + count * job.planes * kBlockRows : nullptr;
  int32_t* const attributes =
      job.attribute_codes ? job.sums + count * (job.planes + 1) * kBlockRows : nullptr;
  const ScreenProbe* const probes = job.probes;
  if (shared) {
    code_products(
        {job.coarse + layout.flags_at, layout.coarse_bytes, layout.flag_lines, flags, stride},
        count, [=](size_t p, size_t) { return without_offset(0, probes[p].flag_total); }, [] {},
        shared);
  }
  if (attributes) {
    code_products(
        {job.coarse + layout.attributes_at, layout.coarse_bytes, layout.attribute_lines,
         flags + 4 * layout.flag_lines, stride},
        count,
        [=](size_t p, size_t) { return without_offset(kAttributeZero, probes[p].attribute_total); },
        [] {}, attributes);
  }
  count > kFewProbes ? bound_scores<false>(job, shared, attributes)
                     : bound_scores<true>(job, shared, attributes);
}

}  // namespace facesig::FACESIG_LEVEL
