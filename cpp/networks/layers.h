// The layers of a depthwise-separable network and its input, as the plain data that a SIMD level
// takes.
//
// The image is (channels, height, width) floats, and a map is (height, width, channels). Every
// layer ends in a bias and a PReLU.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace facesig {

constexpr size_t kStemStep = 32;     // the stem has a multiple of this many outputs
constexpr size_t kOutputStep = 64;   // and a pointwise layer, of this many
constexpr size_t kWeightGroup = 16;  // outputs whose weights share a cache line

// A CPU with no 8-bit dot product runs 1.5 times as fast if it accumulates a run of words in 16
// bits. So that this can't overflow, a run's weights of one sign add up to at most 32767 / 127.
constexpr size_t kRunWords = 4;
constexpr int kRunLimit = 258;

struct MapShape {
  size_t height, width, channels;
};

struct Activation {
  const float *bias, *slope;
};

// A pixel enters the network as gain * level + offset.
struct Scaling {
  float gain = 1, offset = 0;
};

// A 3 x 3 convolution of the scaled image, padded with zeros.
struct Stem {
  MapShape in;
  Scaling scaling;
  size_t outputs;      // at most a panel's width
  const float* panel;  // (3 columns, 3 rows, in.channels, kPanelBytes / 4)
  Activation activation;
};

// 3 x 3, padded with zeros.
struct Depthwise {
  MapShape in;
  size_t stride;
  const float* filters;  // (3, 3, in.channels)
  Activation activation;
};

// Pixels in 8 bits. Word j of a pixel holds its channels j, j + words, j + 2 words and j + 3 words,
// where words is a quarter of the channels. A vector's room must follow the last pixel's codes.
struct Rounded {
  uint8_t* codes;
  float* ranges;  // two a pixel
};

struct Pointwise {
  size_t inputs, outputs;
  const int8_t* weights;       // (outputs / kWeightGroup, words, kWeightGroup, 4), within +-127
  const float *scales, *sums;  // of each output's weights
  Activation activation;
};

constexpr int32_t kLongestSide = 1 << 22;  // of an image, so that a float holds any place in it

// A turned and scaled view of an image, whose RGB pixels lie row after row.
struct Window {
  const uint8_t* pixels;
  int32_t height, width;  // of the image
  const float* back;      // 2 x 3, from the window's pixels to the image's
  int samples;            // that are averaged for each pixel, each way
  bool replicate;         // beyond its edge the image repeats its last pixels, or else is black
};

struct NetworkKernels {
  void (*cut_window)(const Window&, size_t height, size_t width, float* planes);
  // `strip` is room for three rows of the image, and six pixels more.
  void (*stem_row)(const Stem&, const float* image, size_t y, float* strip, float* out);
  // `rows` lie above, at and below the one to be made, and `row` is room for that.
  void (*depthwise_row)(const Depthwise&, const float* const* rows, float* row, Rounded out);
  void (*round_pixels)(const float* values, size_t pixels, size_t channels, Rounded out);
  void (*pointwise)(const Pointwise&, Rounded in, size_t pixels, float* out);
};

}  // namespace facesig
