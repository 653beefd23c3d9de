// The loops of a depthwise-separable network.
//
// Only the pointwise products, which are nine tenths of the work, are in 8 bits. Each pixel is
// rounded to its own range as it is made, so nothing is calibrated, and nothing can clip.
#pragma once

#include "kernels/panel_simd.h"
#include "networks/layers.h"
#include "networks/windows_simd.h"

namespace facesig::FACESIG_LEVEL {

#ifdef FACESIG_SHORT_SUMS
constexpr float kLargestCode = 127;
#else
constexpr float kLargestCode = 255;
#endif

// `bend` is the slope less 1.
FACESIG_INLINE F32 prelu(F32 x, F32 bend) { return fma(min(x, F32::all(0)), bend, x); }
FACESIG_INLINE F32 bend_of(Activation activation, size_t channel) {
  return F32::load(activation.slope + channel) - F32::all(1);
}

inline void stem_row(const Stem& layer, const float* image, size_t y, float* strip, float* out) {
  const size_t width = layer.in.width, channels = layer.in.channels, column = 3 * channels;
  const float gain = layer.scaling.gain, offset = layer.scaling.offset;
  // With three rows side by side, each pixel's nine neighbours lie together.
  memset(strip, 0, (width + 2) * column * sizeof *strip);
  for (size_t k = y ? 0 : 1; k < 3 && y + k <= layer.in.height; ++k) {
    for (size_t c = 0; c < channels; ++c) {
      const float* from = image + (c * layer.in.height + y + k - 1) * width;
      float* to = strip + column + k * channels + c;
      for (size_t x = 0; x < width; ++x) to[x * column] = gain * from[x] + offset;
    }
  }
  const Activation activation = layer.activation;
  panel_product(layer.panel, layer.outputs, 3 * column, strip, width, column, Product{},
                [=, outputs = layer.outputs](size_t x, size_t c, F32 sums) FACESIG_INLINE_LAMBDA {
                  prelu(sums + F32::load(activation.bias + c), bend_of(activation, c))
                      .store(out + x * outputs + c);
                });
}

// Gives codes such that a value is about range[0] * (code - kCodeShift) + range[1].
FACESIG_INLINE void round_pixel(const float* values, size_t channels, uint8_t* codes,
                                float* range) {
  F32 low = F32::all(0), high = F32::all(1e-20f);
  for (size_t c = 0; c < channels; c += 2 * F32::lanes) {
    const F32 a = F32::load(values + c), b = F32::load(values + c + F32::lanes);
    low = min(min(a, b), low);
    high = max(max(a, b), high);
  }
  const float below = -least(low), step = (below - least(F32::all(0) - high)) / (kLargestCode - 2);
  // Added to 2^23, a number is rounded, and lies in the lowest bits.
  const float gain = 1 / step, zero = (below * gain + 0.5f) + 0x1p23f;
  range[0] = step;
  range[1] = (kCodeShift - (zero - 0x1p23f)) * step;
  const size_t words = channels / 4;
  each_vector<float>(words, [&](size_t j, auto n) FACESIG_INLINE_LAMBDA {
    const auto code = [&](size_t part) FACESIG_INLINE_LAMBDA {
      float rounded[F32::lanes];
      fma(load(values + part * words + j, n), F32::all(gain), F32::all(zero)).store(rounded);
      return Ints::load(rounded);
    };
    ((code(0) & Ints::all(255)) | shift<8>(code(1)) | shift<16>(code(2)) | shift<24>(code(3)))
        .store(codes + 4 * j);
  });
}

inline void round_pixels(const float* values, size_t pixels, size_t channels, Rounded out) {
  for (size_t x = 0; x < pixels; ++x)
    round_pixel(values + x * channels, channels, out.codes + x * channels, out.ranges + 2 * x);
}

inline void depthwise_row(const Depthwise& layer, const float* const* rows, float* row,
                          Rounded out) {
  const size_t channels = layer.in.channels, length = layer.in.width * channels;
  const size_t step = layer.stride * channels;
  const float *above = rows[0], *level = rows[1], *below = rows[2];
  for (size_t c = 0; c < channels; c += F32::lanes) {
    F32 filter[9];
    FACESIG_UNROLL
    for (size_t i = 0; i < 9; ++i) filter[i] = F32::load(layer.filters + i * channels + c);
    const F32 bias = F32::load(layer.activation.bias + c), bend = bend_of(layer.activation, c);
    const auto column = [&](F32 sum, size_t at, int side) FACESIG_INLINE_LAMBDA {
      sum = fma(F32::load(above + at), filter[side], sum);
      sum = fma(F32::load(level + at), filter[3 + side], sum);
      return fma(F32::load(below + at), filter[6 + side], sum);
    };
    float* to = row + c;
    for (size_t at = c; at < length; at += step, to += channels) {
      F32 sum = column(bias, at, 1);
      if (at >= channels) sum = column(sum, at - channels, 0);
      if (at + channels < length) sum = column(sum, at + channels, 2);
      prelu(sum, bend).store(to);
    }
  }
  round_pixels(row, (length + step - 1) / step, channels, out);
}

template <int Pixels>
void pointwise_tile(const Pointwise& layer, const uint8_t* codes, const float* ranges,
                    size_t output, float* out) {
  const size_t channels = layer.inputs, outputs = layer.outputs;
  const int8_t* weights[kTileVectors];
  Ints sums[Pixels][kTileVectors];
  FACESIG_UNROLL
  for (int v = 0; v < kTileVectors; ++v) {
    const size_t c = output + v * F32::lanes, within = c % kWeightGroup;
    weights[v] = layer.weights + (c - within) * channels + 4 * within;
    FACESIG_UNROLL
    for (int p = 0; p < Pixels; ++p) sums[p][v] = Ints::all(0);
  }
  // Calls step(pixel, vector, codes, weights) for the word that starts at byte j.
  const auto each_product = [&](size_t j, auto step) FACESIG_INLINE_LAMBDA {
    Ints w[kTileVectors];
    FACESIG_UNROLL
    for (int v = 0; v < kTileVectors; ++v) w[v] = Ints::load(weights[v] + j * kWeightGroup);
    FACESIG_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      int32_t word;
      memcpy(&word, codes + p * channels + j, 4);
      const Ints x = Ints::all(word);
      FACESIG_UNROLL
      for (int v = 0; v < kTileVectors; ++v) step(p, v, x, w[v]);
    }
  };
  size_t j = 0;
#ifdef FACESIG_SHORT_SUMS
  do {
    Shorts run[Pixels][kTileVectors];
    each_product(j, [&](int p, int v, Ints x, Ints w)
                        FACESIG_INLINE_LAMBDA { run[p][v] = Shorts::dot2(x, w); });
    FACESIG_UNROLL
    for (size_t word = 1; word + 1 < kRunWords; ++word) {
      each_product(j + 4 * word, [&](int p, int v, Ints x, Ints w) FACESIG_INLINE_LAMBDA {
        run[p][v] = run[p][v] + Shorts::dot2(x, w);
      });
    }
    each_product(j + 4 * (kRunWords - 1), [&](int p, int v, Ints x, Ints w) FACESIG_INLINE_LAMBDA {
      sums[p][v] = sums[p][v] + (run[p][v] + Shorts::dot2(x, w)).widened();
    });
  } while ((j += 4 * kRunWords) < channels);
#else
  do {
    each_product(j, [&](int p, int v, Ints x, Ints w)
                        FACESIG_INLINE_LAMBDA { sums[p][v] = dot4(sums[p][v], x, w); });
  } while ((j += 4) < channels);
#endif
  FACESIG_UNROLL
  for (int v = 0; v < kTileVectors; ++v) {
    const size_t c = output + v * F32::lanes;
    const F32 scale = F32::load(layer.scales + c), total = F32::load(layer.sums + c);
    const F32 bias = F32::load(layer.activation.bias + c), bend = bend_of(layer.activation, c);
    FACESIG_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      const F32 product = to_float(sums[p][v]) * F32::all(ranges[2 * p]);
      const F32 offset = fma(total, F32::all(ranges[2 * p + 1]), bias);
      prelu(fma(product, scale, offset), bend).store(out + p * outputs + c);
    }
  }
}

inline void pointwise(const Pointwise& layer, Rounded in, size_t pixels, float* out) {
  for (size_t c = 0; c < layer.outputs; c += kTileVectors * F32::lanes) {
    for (size_t at = 0; at < pixels; at += kByteTileRows) {
      with_count<kByteTileRows>(pixels - at, [&](auto tile) {
        pointwise_tile<decltype(tile)::value>(layer, in.codes + at * layer.inputs,
                                              in.ranges + 2 * at, c, out + at * layer.outputs);
      });
    }
  }
}

constexpr NetworkKernels kNetworkKernels{cut_window, stem_row, depthwise_row, round_pixels,
                                         pointwise};

}  // namespace facesig::FACESIG_LEVEL
