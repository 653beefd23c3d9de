// The screen: an upper bound on every score of a block, from integer codes alone.
//
// Proof. Let q and x be one patch of a probe and of a row, as stored in float32, and q', x' what
// their codes stand for. encode_simd.h measures the largest over all patches of
//     |q| <= Lq,  |q - q'| <= Eq,  |x| <= Lx,  |x - x'| <= Ex.
// Since q.x - q'.x' = q.(x - x') + (q - q').x' and |x'| <= Lx + Ex, Cauchy-Schwarz gives
//     q.x <= q'.x' + (Lq + Eq) Ex + Eq Lx.
// A hidden patch is exactly zero in its codes too, so the whole row's integer product sums q'.x'
// over the shared patches alone. The slack is the same for each, so it also bounds their mean.
// Attributes are one more unit vector, and l2 is 2 q.x - |q|^2 - |x|^2.
//
// Pooled codes. The sum of m patches over sqrt(m) is a row's part along m-fold repeats, so for
// whole rows q.x <= pool(q).pool(x) + Sq Sx, where the spread S is the length of the other part.
// The first term is bounded as one patch is, and the total is divided by the shared patches.
//
// Three-bit codes. The proof asks nothing of how x' was chosen, so it holds for clipped codes too.
//
// Rounding. The bound must hold for the score that patch_simd.h computes, not just the true one.
// Let u = 2^-24 and M = (Lq + Eq)(Lx + Ex), which is at least every term above.
//  - The integer product is exact: it is below 2^31 up to kMostScreened numbers, and the offsets
//    of the codes, which may wrap on the way, cancel modulo 2^32.
//  - Lengths and errors are within 12 u, unit attributes within 35 u, and the lines below round at
//    most 12 times more: under 100 u M.
//  - The computed score errs by under 72 u M; for l2, by under 150 u (Lq^2 + Lx^2); for attributes,
//    by under 150 u.
// Each part's slack includes kRounding = 256 u times the same size, which covers their sum. A
// vector so long or short that float32 could overflow or underflow, or not finite, gets an infinite
// error. Its bound is then infinity or NaN, and neither is less than a cutoff. Each squared spread
// has 4096 u too much for each visible patch, where pooling and scoring need under 500 u.
#pragma once

#include "search/select_simd.h"

namespace facesig::FACESIG_LEVEL {

constexpr size_t kVectorBytes = 4 * F32::lanes, kLineVectors = kLine / kVectorBytes;

#ifdef FACESIG_SHORT_SUMS
constexpr bool kShortSums = true;
#else
constexpr bool kShortSums = false;
#endif
constexpr int kTileProbes = kShortSums ? 3 : kByteTileRows;  // each sum then takes two registers

FACESIG_INLINE Ints four_codes(const int8_t* codes) {
  int32_t word;
  memcpy(&word, codes, sizeof word);
  return Ints::all(word);
}

// What to start a sum from, so that it ends as the sum of (code - zero) * probe.
FACESIG_INLINE Ints without_offset(int zero, int32_t probe_total) {
  return Ints::all(int32_t(uint32_t(kCodeShift - zero) * uint32_t(probe_total)));
}

// The eight pieces from `First` on are one for each line of codes.
template <int First, int End, int Next = First>
FACESIG_INLINE void join_pieces(const Ints (&lines)[8], Ints (&codes)[8]) {
  if constexpr (Next < End) {
    constexpr Piece piece = kPieces[Next];
    constexpr uint32_t mask = (((1u << piece.width) - 1) << piece.code_bit) * 0x01010101u;
    const Ints bits =
        shift<piece.code_bit - piece.line_bit>(lines[piece.line]) & Ints::all(int32_t(mask));
    codes[piece.code] = Next < First + 8 ? bits : codes[piece.code] | bits;
    join_pieces<First, End, Next + 1>(lines, codes);
  }
}

// The bits that a scan reads: a sketch's three or plain eight, or the coarse five, or 5 + 3.
enum class Bits { three, plain, coarse, split };
template <Bits Read>
constexpr size_t kLinesRead = Read == Bits::three    ? kFineLines
                              : Read == Bits::coarse ? kCoarseLines
                                                     : 8;
template <Bits Read>
constexpr size_t kRunLines = Read == Bits::split ? kCoarseLines : kLinesRead<Read>;

template <Bits Read>
FACESIG_INLINE void unpack_run(const uint8_t* coarse, const uint8_t* fine, Ints (&codes)[8]) {
  Ints lines[8] = {};
  FACESIG_UNROLL
  for (size_t i = 0; i < kLinesRead<Read>; ++i) {
    const Ints line =
        Ints::load(i < kRunLines<Read> ? coarse + i * kLine : fine + (i - kCoarseLines) * kLine);
    (Read == Bits::plain ? codes : lines)[Read == Bits::three ? kCoarseLines + i : i] = line;
  }
  if constexpr (Read != Bits::plain) {
    join_pieces<Read == Bits::three ? kCoarsePieces : 0,
                Read == Bits::coarse ? kCoarsePieces : kAllPieces>(lines, codes);
  }
}

// Adds a run's products to two sums: two chains hide the instruction's latency.
template <Bits Read>
FACESIG_INLINE void multiply_run(const Ints (&codes)[8], const int8_t* probe, Ints (&sums)[2]) {
#ifdef FACESIG_SHORT_SUMS
  if constexpr (Read == Bits::three) {  // 16 products of at most 7 x 63 fit in 16 bits
    Shorts part = Shorts::dot2(codes[0], four_codes(probe));
    FACESIG_UNROLL
    for (size_t l = 1; l < 8; ++l) part = Shorts::dot2(codes[l], four_codes(probe + 4 * l)) + part;
    sums[0] = sums[0] + part.widened();
    return;
  }
#endif
  FACESIG_UNROLL
  for (size_t l = 0; l < 8; ++l)
    sums[l % 2] = dot4(sums[l % 2], codes[l], four_codes(probe + 4 * l));
}

// A few probes: each run is multiplied as it arrives, and runs that they hide are never read.
template <Bits Read, int Planes>
void stream_products(const ScreenJob& job) {
  constexpr int zero = Read == Bits::three ? 0 : Read == Bits::coarse ? kCoarseZero : kFineZero;
  constexpr size_t fine_lines = kLinesRead<Read> - kRunLines<Read>;
  const Layout& layout = *job.layout;
  const size_t code_stride = job.code_stride, count = job.run_count;
  // The hardware's prefetcher stops at pages and at hidden patches, so ask for runs well ahead.
  constexpr size_t lead = 160 / kLinesRead<Read>;
  const bool fetches = job.beyond_cache && count;
  size_t ahead = fetches ? lead % count : 0, group_ahead = fetches ? lead / count : 0;
  for (size_t g = 0; g < kBlockGroups; ++g) {
    const uint8_t* const coarse = job.coarse + g * layout.coarse_bytes + layout.runs_at;
    const uint8_t* const fine = job.fine + g * layout.fine_bytes;
    for (size_t at = 0; fetches && at < layout.runs_at; at += kLine) {
      prefetch_close(uintptr_t(job.coarse) + (group_ahead + 1) * layout.coarse_bytes + at);
    }
    Ints sums[Planes][kLineVectors][2];
    FACESIG_UNROLL
    for (size_t p = 0; p < Planes; ++p) {
      const int32_t total =
          job.planes == 2 ? job.probes[p / 2].total[p % 2] : job.probes[p].total[0];
      FACESIG_UNROLL
      for (size_t v = 0; v < kLineVectors; ++v) {
        sums[p][v][0] = without_offset(zero, total);
        sums[p][v][1] = Ints::all(0);
      }
    }
    for (size_t i = 0; i < count; ++i) {
      const size_t run = job.runs[i];
      if (fetches) {
        const size_t later = job.runs[ahead];
        const uintptr_t next_coarse =
            uintptr_t(job.coarse) + group_ahead * layout.coarse_bytes + layout.runs_at;
        const uintptr_t next_fine = uintptr_t(job.fine) + group_ahead * layout.fine_bytes;
        FACESIG_UNROLL
        for (size_t l = 0; l < kLinesRead<Read>; ++l) {
          prefetch_close(l < kRunLines<Read>
                             ? next_coarse + (later * kRunLines<Read> + l) * kLine
                             : next_fine + (later * kFineLines + l - kCoarseLines) * kLine);
        }
        if (++ahead == count) ahead = 0, ++group_ahead;
      }
      FACESIG_UNROLL
      for (size_t v = 0; v < kLineVectors; ++v) {
        Ints codes[8];
        unpack_run<Read>(coarse + run * kRunLines<Read> * kLine + v * kVectorBytes,
                         fine + run * fine_lines * kLine + v * kVectorBytes, codes);
        FACESIG_UNROLL
        for (size_t p = 0; p < Planes; ++p)
          multiply_run<Read>(codes, job.codes + p * code_stride + run * kRunNumbers, sums[p][v]);
      }
    }
    FACESIG_UNROLL
    for (size_t p = 0; p < Planes; ++p) {
      FACESIG_UNROLL
      for (size_t v = 0; v < kLineVectors; ++v) {
        Ints sum = sums[p][v][0] + sums[p][v][1];
        if constexpr (Read == Bits::three) sum = sum + sum + Ints::all(-7 * job.probes[p].total[0]);
        sum.store(job.sums + p * kBlockRows + g * kGroupRows + v * F32::lanes);
      }
    }
  }
}

template <Bits Read>
FACESIG_INLINE void stream(const ScreenJob& job) {
  with_count<kFewProbes>(job.probe_count * job.planes,
                         [&](auto n) { stream_products<Read, decltype(n)::value>(job); });
}

// Plain lines of codes for one block, and the probes' codes that they are multiplied by.
struct CodeProduct {
  const uint8_t* rows;
  size_t group_stride, lines;
  const int8_t* probes;
  size_t probe_stride;
  const int8_t* starts;  // of 16-bit sums, `probe_stride` apart
};

template <int Probes, bool Short, class Start, class Meanwhile>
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
  const auto multiply = [&](size_t line, auto& into, auto dot) FACESIG_INLINE_LAMBDA {
    Ints codes[kTileVectors];
    FACESIG_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v) codes[v] = Ints::load(rows[v] + line * kLine);
    FACESIG_UNROLL
    for (size_t p = 0; p < Probes; ++p) {
      const Ints probe = four_codes(probes + p * in.probe_stride + 4 * line);
      FACESIG_UNROLL
      for (size_t v = 0; v < kTileVectors; ++v) into[p][v] = dot(into[p][v], codes[v], probe);
    }
  };
  size_t line = 0;
  do {
    meanwhile();
    if constexpr (!Short) {
      multiply(line++, sums, [](Ints sum, Ints a, Ints b) { return dot4(sum, a, b); });
    } else {
#ifdef FACESIG_SHORT_SUMS
      Shorts parts[Probes][kTileVectors];
      FACESIG_UNROLL
      for (size_t p = 0; p < Probes; ++p) {
        const Ints first =
            four_codes(in.starts + (p0 + p) * in.probe_stride + 4 * line / kShortLines);
        FACESIG_UNROLL
        for (size_t v = 0; v < kTileVectors; ++v) parts[p][v] = {first.v};
      }
      FACESIG_UNROLL
      for (size_t l = 0; l < kShortLines; ++l)
        multiply(line++, parts,
                 [](Shorts sum, Ints a, Ints b) { return Shorts::dot2(a, b) + sum; });
      FACESIG_UNROLL
      for (size_t p = 0; p < Probes; ++p) {
        FACESIG_UNROLL
        for (size_t v = 0; v < kTileVectors; ++v) sums[p][v] = sums[p][v] + parts[p][v].widened();
      }
#endif
    }
  } while (line < in.lines);
  FACESIG_UNROLL
  for (size_t p = 0; p < Probes; ++p) {
    FACESIG_UNROLL
    for (size_t v = 0; v < kTileVectors; ++v)
      sums[p][v].store(out + (p0 + p) * kBlockRows + (v0 + v) * F32::lanes);
  }
}

// out[p][r] = start(p, r) + the product of probe p and row r. Calls meanwhile() for each step of
// each tile, and hands it back.
template <bool Short, class Start, class Meanwhile>
FACESIG_INLINE Meanwhile code_products(const CodeProduct in, size_t probes, Start start,
                                       Meanwhile meanwhile, int32_t* out) {
  for (size_t p0 = 0; p0 < probes; p0 += kTileProbes) {
    with_count<kTileProbes>(probes - p0, [&](auto tile) FACESIG_INLINE_LAMBDA {
      for (size_t v0 = 0; v0 < kBlockRows / F32::lanes; v0 += kTileVectors)
        code_tile<decltype(tile)::value, Short>(in, p0, v0, start, meanwhile, out);
    });
  }
  return meanwhile;
}

// Fetches the next block at an even pace. A burst of prefetches would stall the arithmetic.
struct FetchNext {
  FetchNext(const ScreenJob& job, size_t steps) {
    const size_t coarse_bytes = kBlockGroups * job.layout->coarse_bytes,
                 fine_bytes = kBlockGroups * job.layout->fine_bytes;
    // A sketch is one stretch of memory, whose halves are fetched side by side.
    const size_t first = fine_bytes ? coarse_bytes : coarse_bytes / 2;
    coarse = uintptr_t(job.coarse) + coarse_bytes, coarse_step = (first + steps - 1) / steps;
    fine = fine_bytes ? uintptr_t(job.fine) + fine_bytes : coarse + first;
    fine_step = (coarse_bytes + fine_bytes - first + steps - 1) / steps;
  }
  FACESIG_INLINE void operator()() {
    prefetch(coarse += coarse_step);
    prefetch(fine += fine_step);
  }
  uintptr_t coarse, fine, coarse_step, fine_step;
};

// Many probes: a panel of runs is unpacked once, and stays in the L1 cache for all of them.
// Pooled codes need no unpacking, and three-bit codes are never used here.
inline void panel_products(const ScreenJob& job) {
  const Layout& layout = *job.layout;
  const size_t tiles =
      (job.probe_count + kTileProbes - 1) / kTileProbes * (kBlockRows / F32::lanes / kTileVectors);
  const size_t packed = layout.form == Form::full ? kBlockGroups : 0;
  FetchNext fetch_next(
      job, (packed * kCoarseLines + tiles * 8 / (kShortSums ? kShortLines : 1)) * layout.runs);
  for (size_t first = 0; first < layout.runs; first += kPanelRuns) {
    const size_t runs = smaller(kPanelRuns, layout.runs - first);
    for (size_t g = 0; g < packed; ++g) {
      const uint8_t* coarse =
          job.coarse + g * layout.coarse_bytes + layout.runs_at + first * kCoarseLines * kLine;
      const uint8_t* fine = job.fine + g * layout.fine_bytes + first * kFineLines * kLine;
      for (size_t run = 0; run < runs;
           ++run, coarse += kCoarseLines * kLine, fine += kFineLines * kLine) {
        FACESIG_UNROLL
        for (size_t l = 0; l < kCoarseLines; ++l) fetch_next();
        for (size_t at = 0; at < kLine; at += kVectorBytes) {
          Ints codes[8];
          unpack_run<Bits::split>(coarse + at, fine + at, codes);
          FACESIG_UNROLL
          for (size_t l = 0; l < 8; ++l)
            codes[l].store(job.panel + g * kPanelGroupBytes + (run * 8 + l) * kLine + at);
        }
      }
    }
    const int8_t* const starts =
        job.codes + layout.runs * kRunNumbers + 4 * (layout.flag_lines + layout.attribute_lines);
    const CodeProduct in{packed ? job.panel : job.coarse + layout.runs_at + first * 8 * kLine,
                         packed ? kPanelGroupBytes : layout.coarse_bytes,
                         runs * 8,
                         job.codes + first * kRunNumbers,
                         job.code_stride,
                         starts + first * kRunNumbers / kShortLines};
    const ScreenProbe* const probes = job.probes;
    int32_t* const sums = job.sums;
    const auto start = [=](size_t p, size_t r) {
      return first ? Ints::load(sums + p * kBlockRows + r)
                   : without_offset(kShortSums ? 0 : kFineZero, probes[p].total[0]);
    };
    fetch_next = code_products<kShortSums>(in, job.probe_count, start, fetch_next, sums);
  }
}

// Turns a block's integer sums into bounds. `Bare` is the fast case: see is_bare.
template <bool Bare>
class Bounds {
 public:
  explicit Bounds(const ScreenJob& job)
      : job_(job),
        group_bytes_(job.layout->coarse_bytes),
        second_(job.planes == 2),
        distance_(job.layout->metric == Metric::l2),
        patches_(job.layout->flag_lines),
        pooled_(job.layout->form == Form::pooled) {}

  FACESIG_INLINE Screened find_passing() const {
    const Header error = job_.use_fine ? kFineError : kCoarseError;
    Screened found{};
    const bool twice = Bare && job_.probe_count > kFewProbes;
    for (size_t i = 0, count = twice ? roughly_passing() : job_.probe_count; i < count; ++i) {
      const size_t p = twice ? job_.passing[i] : i;
      const uint64_t rows = passed(p, error);
      job_.passing[found.probes] = uint32_t(p);
      found.probes += rows != 0, found.pairs += size_t(count_bits(rows));
    }
    if (!job_.use_fine) found.coarse_pairs = found.pairs;
    const bool may_drop_fine =
        job_.use_fine && job_.layout->form == Form::full && job_.probe_count <= kFewProbes;
    for (size_t p = 0; may_drop_fine && p < job_.probe_count; ++p)
      found.coarse_pairs += size_t(count_bits(passed(p, kCoarseError)));
    return found;
  }

  // The slack allows for rounding errors that all point along the probe. Real ones point anywhere,
  // so n of them add up to about slack / sqrt(n). The likely low is the estimate less 5 times that.
  FACESIG_INLINE void collect(size_t probes, const uint32_t* slots, Candidates* lists) const {
    const Header error = job_.use_fine ? kFineError : kCoarseError;
    const F32 likely_share = F32::all(5 / ::sqrtf(float(job_.layout->numbers))), one = F32::all(1);
    const bool patches = !Bare && patches_;
    for (const uint32_t* p = job_.passing; p < job_.passing + probes; ++p) {
      Candidates list = lists[*p];
      const F32 cutoff = F32::all(job_.cutoffs[*p]);
      FACESIG_UNROLL
      for (size_t r = 0; r < kBlockRows; r += F32::lanes) {
        const Bound bound = of(*p, r, error);
        const F32 upper = min(bound.upper(), F32::all(HUGE_VALF));
        const unsigned some = patches ? less(F32::all(0), bound.shared) : kAllLanes<float>;
        const unsigned chosen = unsigned(job_.live >> r) & some & ~less(upper, cutoff);
        if (F32::lanes < 16 && !chosen) continue;
        const F32 share =
            pooled_ ? one : min(patches ? likely_share / sqrt(bound.shared) : likely_share, one);
        F32 likely = bound.estimate - fma(bound.slack, share, bound.attribute_slack);
        // A plain embedding has no visibility flag, so one of length 0 may be hidden, and must not
        // raise the cutoff. 0 / 0 makes its likely low NaN, which max() below turns into -inf.
        if (!patches) likely = likely + F32::all(0) / header(kLength, r);
        push(list, chosen, upper, max(likely, F32::all(-HUGE_VALF)), Ints::load(slots + r));
      }
      lists[*p].size = list.size;
    }
  }

 private:
  struct Bound {
    F32 estimate, slack, attribute_slack, shared;
    FACESIG_INLINE F32 upper() const { return estimate + (Bare ? slack : slack + attribute_slack); }
  };

  FACESIG_INLINE F32 header(Header line, size_t r) const {
    const uint8_t* const group = job_.coarse + r / kGroupRows * group_bytes_;
    return F32::load(reinterpret_cast<const float*>(group + line * kLine) + r % kGroupRows);
  }

  // A cheaper bound for bare rows: in each lane, the largest product with the largest slack.
  FACESIG_INLINE size_t roughly_passing() const {
    constexpr size_t vectors = kBlockRows / F32::lanes;
    F32 scales[vectors], length = F32::all(0), error = length;
    FACESIG_UNROLL
    for (size_t v = 0; v < vectors; ++v) {
      scales[v] = header(kScale, v * F32::lanes);
      length = max(header(kLength, v * F32::lanes), length);
      error = max(header(kFineError, v * F32::lanes), error);
    }
    size_t passing = 0;
    for (size_t p = 0; p < job_.probe_count; ++p) {
      const auto product = [&](size_t v) FACESIG_INLINE_LAMBDA {
        return to_float(Ints::load(job_.sums + p * kBlockRows + v * F32::lanes)) * scales[v];
      };
      F32 largest = product(0);
      FACESIG_UNROLL
      for (size_t v = 1; v < vectors; ++v) largest = max(product(v), largest);
      const ScreenProbe& probe = job_.probes[p];
      const F32 slack =
          fma(error, F32::all(probe.per_error[0]), length * F32::all(probe.per_length[0]));
      job_.passing[passing] = uint32_t(p);
      passing += less(fma(largest, F32::all(probe.scale[0]), slack), F32::all(job_.cutoffs[p])) !=
                 kAllLanes<float>;
    }
    return passing;
  }

  // Of probe p, and a vector of rows from r on.
  FACESIG_INLINE Bound of(size_t p, size_t r, Header error) const {
    const ScreenProbe& probe = job_.probes[p];
    const auto whole = [&](size_t row) FACESIG_INLINE_LAMBDA {
      return to_float(Ints::load(job_.sums + row * kBlockRows + r));
    };
    const size_t count = job_.probe_count, planes = job_.planes, second = !Bare && second_;
    F32 estimate = whole(p * planes) * F32::all(probe.scale[0]);
    if (second) estimate = fma(whole(p * planes + 1), F32::all(probe.scale[1]), estimate);
    const F32 length = header(kLength, r), weight = F32::all(job_.attribute_weight);
    Bound bound{estimate * header(kScale, r),
                fma(header(error, r), F32::all(probe.per_error[second]),
                    length * F32::all(probe.per_length[second])),
                F32::all(0), F32::all(1)};
    if (Bare) return bound;
    if (patches_) {
      bound.shared = whole(count * planes + p);
      // With no patch shared the score is -inf, so any bound is valid.
      const F32 share = F32::all(1) / max(bound.shared, F32::all(1));
      bound.estimate = bound.estimate * share;
      if (pooled_)
        bound.slack = fma(header(kCoarseError, r), F32::all(probe.spread), bound.slack) * share;
    }
    if (distance_) {  // the probe's factors are already doubled
      bound.estimate = bound.estimate +
                       fma(length * length, F32::all(float(kRounding - 1)), F32::all(probe.offset));
    } else if (job_.attribute_codes) {
      bound.estimate = fma(whole(count * (planes + 1) + p) * F32::all(probe.attribute_scale),
                           header(kAttributeScale, r), bound.estimate);
      bound.attribute_slack = fma(header(kAttributeError, r), F32::all(probe.per_attribute_error),
                                  F32::all(probe.attribute_slack));
    } else if (job_.attribute_cosines) {
      bound.estimate =
          fma(F32::load(job_.attribute_cosines + p * kBlockRows + r), weight, bound.estimate);
      bound.attribute_slack = F32::all(float(kRounding)) * weight;
    }
    return bound;
  }

  FACESIG_INLINE uint64_t passed(size_t p, Header error) const {
    const F32 cutoff = F32::all(job_.cutoffs[p]);
    uint64_t failed = 0;
    FACESIG_UNROLL
    for (size_t r = 0; r < kBlockRows; r += F32::lanes)
      failed |= uint64_t{less(of(p, r, error).upper(), cutoff)} << r;
    return ~failed & job_.live;
  }

  const ScreenJob job_;
  const size_t group_bytes_;
  const bool second_, distance_, patches_, pooled_;
};

// Plain embeddings with no attributes, compared by a dot product of one plane of probe codes.
FACESIG_INLINE bool is_bare(const ScreenJob& job) {
  return !job.layout->flag_lines && job.layout->metric != Metric::l2 && !job.attribute_codes &&
         !job.attribute_cosines && job.planes == 1;
}

// Finds the probes for which any row of the block may reach the cutoff.
inline Screened screen(const ScreenJob& job) {
  const Layout& layout = *job.layout;
  const size_t count = job.probe_count;
  if (count > kFewProbes) {
    panel_products(job);
  } else if (layout.form == Form::full) {
    job.use_fine ? stream<Bits::split>(job) : stream<Bits::coarse>(job);
  } else {
    layout.form == Form::pooled ? stream<Bits::plain>(job) : stream<Bits::three>(job);
  }

  // Counting shared patches is one more dot product, of flags, and the attributes are another.
  const ScreenProbe* const probes = job.probes;
  for (int part = 0; part < 2; ++part) {
    const bool flags = part == 0;
    if (flags ? !layout.flag_lines : !job.attribute_codes) continue;
    const CodeProduct in{
        job.coarse + (flags ? layout.flags_at : layout.attributes_at),
        layout.coarse_bytes,
        flags ? layout.flag_lines : layout.attribute_lines,
        job.codes + layout.runs * kRunNumbers + (flags ? 0 : 4 * layout.flag_lines),
        job.code_stride * job.planes,
        nullptr};
    const auto start = [=](size_t p, size_t) {
      return flags ? without_offset(0, probes[p].flag_total)
                   : without_offset(kAttributeZero, probes[p].attribute_total);
    };
    code_products<false>(
        in, count, start, [] {}, job.sums + count * (job.planes + !flags) * kBlockRows);
  }
  return is_bare(job) ? Bounds<true>(job).find_passing() : Bounds<false>(job).find_passing();
}

// Adds what passed the screen to the lists of those probes. Each needs room for a block more.
inline void collect(const ScreenJob& job, size_t probes, const uint32_t* slots, Candidates* lists) {
  is_bare(job) ? Bounds<true>(job).collect(probes, slots, lists)
               : Bounds<false>(job).collect(probes, slots, lists);
}

}  // namespace facesig::FACESIG_LEVEL
