// Cuts a window out of an image by bilinear interpolation, straight into the planes of floats that
// a network takes. Nothing is rounded, so a GPU that does the same sums gets the same pixels.
#pragma once

#include "networks/layers.h"
#include "simd/simd.h"

namespace facesig::FACESIG_LEVEL {

constexpr int kWindowRun = 32;  // samples that go through each step together

// The two pixels on either side of each place along one axis, and their weights.
struct Neighbours {
  int32_t before[kWindowRun], after[kWindowRun];
  float before_weight[kWindowRun], after_weight[kWindowRun];

  FACESIG_INLINE void find(const float* columns, float step, float start, int32_t length,
                           bool replicate) {
    const F32 one = F32::all(1), zero = F32::all(0), outside = F32::all(replicate ? 0.0f : -1.0f);
    const F32 rounder = F32::all(0x1.8p23f), last = F32::all(float(length - 1));
    const auto neighbour = [&](F32 at, F32 weight, int32_t* index,
                               float* out) FACESIG_INLINE_LAMBDA {
      const F32 inside = min(max(at, zero), last);
      // Added to `rounder`, a whole number lies in the lowest bits.
      (bits_of(inside + rounder) & Ints::all(kLongestSide - 1)).store(index);
      (weight * fma(min(abs(inside - at), one), outside, one)).store(out);
    };
    for (int i = 0; i < kWindowRun; i += int(F32::lanes)) {
      const F32 free = F32::load(columns + i) * F32::all(step) + F32::all(start);
      const F32 place = min(max(free, zero - one), last + one);
      const F32 left = (place - F32::all(0.5f) + rounder) - rounder, share = place - left;
      neighbour(left, one - share, before + i, before_weight + i);
      neighbour(left + one, share, after + i, after_weight + i);
    }
  }
};

// Gives (3, kWindowRun) levels, for these columns of a row of the window.
inline void sample_run(const Window& window, const float* columns, float row, float* out) {
  const float* back = window.back;
  Neighbours x, y;
  x.find(columns, back[0], back[1] * row + back[2], window.width, window.replicate);
  y.find(columns, back[3], back[4] * row + back[5], window.height, window.replicate);
  uint32_t corners[4][kWindowRun];
  const uint8_t* const pixels = window.pixels;
  const int32_t stride = window.width, last = window.height * stride - 1;
  for (int i = 0; i < kWindowRun; ++i) {
    const int32_t above = y.before[i] * stride, below = y.after[i] * stride;
    const int32_t at[4] = {above + x.before[i], above + x.after[i], below + x.before[i],
                           below + x.after[i]};
    // A pixel is read as a word, with one byte too many, unless it is the image's last.
    if (at[3] < last) {
      FACESIG_UNROLL
      for (int k = 0; k < 4; ++k) memcpy(&corners[k][i], pixels + 3 * size_t(at[k]), 4);
    } else {
      for (int k = 0; k < 4; ++k) {
        corners[k][i] = 0;
        memcpy(&corners[k][i], pixels + 3 * size_t(at[k]), 3);
      }
    }
  }
  for (int i = 0; i < kWindowRun; i += int(F32::lanes)) {
    F32 red = F32::all(0), green = red, blue = red;
    FACESIG_UNROLL
    for (int k = 0; k < 4; ++k) {
      const F32 weight = F32::load((k < 2 ? y.before_weight : y.after_weight) + i) *
                         F32::load((k % 2 ? x.after_weight : x.before_weight) + i);
      const Ints word = Ints::load(corners[k] + i), byte = Ints::all(255);
      red = fma(to_float(word & byte), weight, red);
      green = fma(to_float(shift<-8>(word) & byte), weight, green);
      blue = fma(to_float(shift<-16>(word) & byte), weight, blue);
    }
    red.store(out + i), green.store(out + kWindowRun + i), blue.store(out + 2 * kWindowRun + i);
  }
}

// A whole photo, or a tile of one, needs no interpolation. Its corner is at (left, top).
inline void copy_window(const Window& window, size_t left, size_t top, size_t height, size_t width,
                        float* out) {
  const size_t rows = size_t(window.height) - top, plane = height * width;
  const size_t columns = smaller(size_t(window.width) - left, width);
  for (size_t y = 0; y < height; ++y, out += width) {
    size_t x = 0;
    if (y < rows) {
      const uint8_t* pixel = window.pixels + 3 * ((top + y) * size_t(window.width) + left);
      for (; x < columns; ++x, pixel += 3)
        out[x] = pixel[0], out[plane + x] = pixel[1], out[2 * plane + x] = pixel[2];
    }
    for (; x < width; ++x) out[x] = out[plane + x] = out[2 * plane + x] = 0;
  }
}

inline bool is_pixel(float place, int32_t length) {
  return place >= 0 && place < float(length) && place == float(int32_t(place));
}

inline void cut_window(const Window& window, size_t height, size_t width, float* out) {
  const int samples = window.samples;
  const float* back = window.back;
  const bool shifted = back[0] == 1 && back[1] == 0 && back[3] == 0 && back[4] == 1;
  if (shifted && samples == 1 && !window.replicate && is_pixel(back[2], window.width) &&
      is_pixel(back[5], window.height))
    return copy_window(window, size_t(back[2]), size_t(back[5]), height, width, out);
  const float step = 1 / float(samples), first = (step - 1) / 2, share = step * step;
  for (size_t top = 0; top < height; ++top) {
    for (size_t left = 0; left < width; left += kWindowRun) {
      float sums[3 * kWindowRun] = {}, columns[kWindowRun], levels[3 * kWindowRun];
      for (int across = 0; across < samples; ++across) {
        const float start = float(left) + (first + float(across) * step);
#pragma omp simd
        for (int i = 0; i < kWindowRun; ++i) columns[i] = start + float(i);
        for (int down = 0; down < samples; ++down) {
          sample_run(window, columns, float(top) + (first + float(down) * step), levels);
          for (int i = 0; i < 3 * kWindowRun; i += int(F32::lanes))
            fma(F32::load(levels + i), F32::all(share), F32::load(sums + i)).store(sums + i);
        }
      }
      const size_t count = smaller<size_t>(kWindowRun, width - left);
      for (size_t c = 0; c < 3; ++c)
        memcpy(out + (c * height + top) * width + left, sums + c * kWindowRun, count * sizeof *out);
    }
  }
}

}  // namespace facesig::FACESIG_LEVEL
