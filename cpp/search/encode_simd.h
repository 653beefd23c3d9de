// Rounds vectors to integer codes, measures what that loses, and lays codes out as layout.h says.
#pragma once

#include "kernels/patch_simd.h"

namespace facesig::FACESIG_LEVEL {

// Writes the bytes round(x / scale) + zero, within `limit` of zero, and if asked what they leave
// over. Lengths and errors are within 12 u of their size, where u = 2^-24. A vector that could
// overflow or underflow the screen's arithmetic gets no codes, and an infinite error.
inline Quantised quantise(const float* x, size_t patches, size_t numbers, int limit, int zero,
                          void* codes, float* rest) {
  uint8_t* const out = static_cast<uint8_t*>(codes);
  F32 peaks = F32::all(0);
  each_vector<float>(patches * numbers,
                     [&](size_t i, auto n) { peaks = max(abs(load(x + i, n)), peaks); });
  const float peak = -least(F32::all(0) - peaks), scale = peak / float(limit);
  bool usable = peak == 0 || (peak > 1e-10f && peak < 1e9f);

  // Adding this rounds to a whole number, and leaves it in the low bits.
  const F32 rounder = F32::all(0x1.8p23f), shifted = F32::all(0x1.8p23f + float(zero));
  const F32 inverse = F32::all(peak > 0 ? float(limit) / peak : 0), step = F32::all(-scale);
  double longest[3] = {}, total = 0;
  for (size_t patch = 0; usable && patch < patches; ++patch) {
    double squares[3] = {};
    for (size_t done = 0; done < numbers; done += kSquaredAtOnce) {
      const size_t start = patch * numbers + done;
      F32 lengths = F32::all(0), errors = lengths, coarse_errors = lengths, totals = lengths;
      each_vector<float>(smaller(kSquaredAtOnce, numbers - done), [&](size_t i, auto n) {
        const F32 value = load(x + start + i, n), biased = fma(value, inverse, shifted);
        const F32 code = biased - shifted, error = fma(code, step, value);
        store_low_bytes(bits_of(biased), out + start + i, n);
        if (rest) store(error, rest + start + i, n);
        const F32 eighths = fma(code, F32::all(0.125f), F32::all(0.0625f)) + rounder - rounder;
        const F32 coarse_error = fma(eighths, F32::all(-8 * scale), value);
        lengths = fma(value, value, lengths), errors = fma(error, error, errors);
        coarse_errors = fma(coarse_error, coarse_error, coarse_errors), totals = totals + code;
      });
      squares[0] += sum(lengths), squares[1] += sum(errors), squares[2] += sum(coarse_errors);
      total += sum(totals);
    }
    usable = squares[0] == squares[0];  // the peak passes over NaN
    for (int i = 0; i < 3; ++i) longest[i] = squares[i] > longest[i] ? squares[i] : longest[i];
  }
  if (!usable) {
    memset(out, zero, patches * numbers);
    if (rest) memset(rest, 0, patches * numbers * sizeof *rest);
    return {0, 0, HUGE_VALF, HUGE_VALF, 0};
  }
  return {scale, ::sqrtf(float(longest[0])), ::sqrtf(float(longest[1])), ::sqrtf(float(longest[2])),
          int32_t(total)};
}

// Writes the codes 0 to 7 of a unit or zero vector. They are clipped, with the step that leaves the
// least error for normally distributed numbers: 0.586 deviations, for an error of length 0.19.
inline Quantised quantise_three_bits(const float* x, size_t numbers, uint8_t* out) {
  const float length = ::sqrtf(float(squared_length(x, numbers)));
  const float scale = 0.293f * length / ::sqrtf(float(numbers));
  const F32 inverse = F32::all(scale > 0 ? 0.5f / scale : 0), rounder = F32::all(0x1.8p23f);
  double squares = 0;
  for (size_t done = 0; done < numbers; done += kSquaredAtOnce) {
    F32 errors = F32::all(0);
    each_vector<float>(smaller(kSquaredAtOnce, numbers - done), [&](size_t i, auto n) {
      const F32 value = load(x + done + i, n), place = fma(value, inverse, F32::all(3.5f));
      const F32 biased = min(max(place, F32::all(0)), F32::all(7)) + rounder;
      store_low_bytes(bits_of(biased), out + done + i, n);
      // Lanes past the end count as zeros, which only makes the error a little too large.
      const F32 odd = fma(biased - rounder, F32::all(2), F32::all(-7));
      const F32 error = fma(odd, F32::all(-scale), value);
      errors = fma(error, error, errors);
    });
    squares += sum(errors);
  }
  return {scale, length, ::sqrtf(float(squares)), 0, 0};
}

// Writes the sum of a row's unit patches over sqrt(patches), and returns its spread: more than the
// length of the rest of the row, by what screen_simd.h needs for rounding.
inline float pool(const Layout& layout, const float* x, uint64_t mask, float* pooled) {
  const F32 scale = F32::all(1 / ::sqrtf(float(layout.patches)));
  each_vector<float>(layout.numbers, [&](size_t i, auto n) {
    F32 total = F32::all(0);
    for (size_t j = 0; j < layout.patches; ++j) total = total + load(x + j * layout.numbers + i, n);
    store(total * scale, pooled + i, n);
  });
  return float(::sqrt(count_bits(mask) * (1 + 0x1p-12) - squared_length(pooled, layout.numbers)));
}

template <int Next>
FACESIG_INLINE void split_pieces(const Ints (&codes)[8], Ints (&lines)[8]) {
  if constexpr (Next < kAllPieces) {
    constexpr Piece piece = kPieces[Next];
    constexpr uint32_t mask = (((1u << piece.width) - 1) << piece.line_bit) * 0x01010101u;
    lines[piece.line] =
        lines[piece.line] |
        (shift<piece.line_bit - piece.code_bit>(codes[piece.code]) & Ints::all(int32_t(mask)));
    split_pieces<Next + 1>(codes, lines);
  }
}

// Makes a group of kGroupRows rows of words. Each has a word for every line before the runs, and
// then its plain codes, with room for an even number of runs.
inline void interleave(const Layout& layout, const float* rows, size_t stride, uint8_t* coarse,
                       uint8_t* fine) {
  const size_t head = layout.runs_at / kLine, runs = layout.runs;
  const Form form = layout.form;
  for (size_t r = 0; r < kGroupRows;
       r += F32::lanes, coarse += 4 * F32::lanes, fine += 4 * F32::lanes) {
    each_column(rows + r * stride, stride, F32::lanes, head, [&](size_t line, F32 words) {
      if (line < head) bits_of(words).store(coarse + line * kLine);
    });
    for (size_t first = 0; first < runs; first += 2) {
      Ints codes[2][8];
      each_column(rows + r * stride + head + 8 * first, stride, F32::lanes, 16,
                  [&](size_t line, F32 words) { codes[line / 8][line % 8] = bits_of(words); });
      for (size_t run = first; run < smaller(first + 2, runs); ++run) {
        Ints lines[8] = {};
        split_pieces<0>(codes[run - first], lines);
        uint8_t* const out = coarse + layout.runs_at + run * layout.run_lines * kLine;
        FACESIG_UNROLL
        for (size_t l = 0; l < 8; ++l) {
          if (form == Form::pooled) {
            codes[run - first][l].store(out + l * kLine);
          } else if (l >= kCoarseLines) {
            lines[l].store((form == Form::full ? fine + run * kFineLines * kLine : out) +
                           (l - kCoarseLines) * kLine);
          } else if (form == Form::full) {
            lines[l].store(out + l * kLine);
          }
        }
      }
    }
  }
}

}  // namespace facesig::FACESIG_LEVEL
