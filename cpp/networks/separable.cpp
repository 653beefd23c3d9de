#include "networks/separable.h"

#include <array>
#include <cmath>
#include <stdexcept>

namespace facesig {
namespace {

constexpr size_t kPanelWidth = kPanelBytes / sizeof(float);

// The least quantisation scale at which one output's weights fit in int8 and keep to kRunLimit.
float least_scale(const float* row, size_t words) {
  float largest = 1e-30f, largest_run = 0;
  for (const float* half : {row, row + 2 * words}) {
    for (size_t first = 0; first < words; first += kRunWords) {
      float sum = 0, sizes = 0;
      for (size_t i = 0; i < 2 * kRunWords; ++i) {
        const float weight = half[i / kRunWords * words + first + i % kRunWords];
        sum += weight, sizes += std::abs(weight), largest = std::max(largest, std::abs(weight));
      }
      largest_run = std::max(largest_run, (sizes + std::abs(sum)) / 2);
    }
  }
  return std::max(largest / 127, largest_run / (kRunLimit - kRunWords));  // rounding may add halves
}

// Writes one output's weights in 8 bits, in the order that Pointwise gives, and returns their
// scale.
float round_weights(const float* row, size_t channels, int8_t* out, float& sum) {
  const size_t words = channels / 4;
  const float scale = least_scale(row, words), gain = 1 / scale;
  int total = 0;
  for (size_t part = 0; part < 4; ++part) {
    for (size_t j = 0; j < words; ++j) {
      const int code = int(row[part * words + j] * gain + 128.5f) - 128;
      out[4 * kWeightGroup * j + part] = int8_t(code);
      total += code;
    }
  }
  sum = float(total) * scale;
  return scale;
}

// The rows of a band: enough pixels to repay loading a layer's weights.
size_t band_rows(MapShape shape) { return divide_up(84, shape.width); }
// Whole bands, with room for the two rows before the newest.
size_t ring_rows(MapShape shape) { return round_up(band_rows(shape) + 2, band_rows(shape)); }

// The rows above, at and below y.
std::array<const float*, 3> rows_round(size_t y, const float* ring, MapShape shape,
                                       const float* zeros) {
  const auto row = [&](size_t at) {
    return ring + at % ring_rows(shape) * shape.width * shape.channels;
  };
  return {y ? row(y - 1) : zeros, row(y), y + 1 < shape.height ? row(y + 1) : zeros};
}

Rounded from(Rounded all, size_t pixel, size_t channels) {
  return {all.codes + pixel * channels, all.ranges + 2 * pixel};
}

}  // namespace

SeparableNetwork::SeparableNetwork(MapShape image, const Convolution& stem, Scaling scaling)
    : shapes_{image, {image.height, image.width, stem.outputs}} {
  if (!size_of(image) || !stem.outputs || stem.outputs % kStemStep || stem.outputs > kPanelWidth)
    throw std::invalid_argument("the first layer must have an image, and 32 or 64 outputs");
  Buffer<float> panel(9 * image.channels * kPanelWidth, 0);
  const float* weight = stem.weights;
  for (size_t output = 0; output < stem.outputs; ++output) {
    for (size_t c = 0; c < image.channels; ++c) {
      for (size_t i = 0; i < 9; ++i)
        panel[((i % 3 * 3 + i / 3) * image.channels + c) * kPanelWidth + output] = *weight++;
    }
  }
  stem_ = {image, scaling, stem.outputs, keep(std::move(panel)), keep_activation(stem)};
}

void SeparableNetwork::add_block(const Convolution& depthwise, size_t stride,
                                 const Convolution& pointwise) {
  const MapShape in = shapes_.back();
  const size_t channels = in.channels, outputs = pointwise.outputs;
  if (!stride || !cells_.empty() || depthwise.outputs != channels || !outputs ||
      outputs % kOutputStep)
    throw std::invalid_argument("a block must fit the last, and have a multiple of 64 outputs");
  Buffer<float> filters(9 * channels);
  for (size_t i = 0; i < 9 * channels; ++i)
    filters[i % 9 * channels + i / 9] = depthwise.weights[i];
  depthwise_.push_back({in, stride, keep(std::move(filters)), keep_activation(depthwise)});
  pointwise_.push_back(
      keep_rounded(pointwise.weights, channels, outputs, keep_activation(pointwise)));
  shapes_.push_back({divide_up(in.height, stride), divide_up(in.width, stride), outputs});
}

void SeparableNetwork::add_cells(const std::vector<const float*>& weights, size_t outputs) {
  const MapShape in = shapes_.back();
  if (!cells_.empty() || weights.size() != in.height * in.width || !outputs ||
      outputs % kOutputStep)
    throw std::invalid_argument("each cell needs weights, for a multiple of 64 outputs");
  const Activation none{keep(Buffer<float>(outputs, 0)), keep(Buffer<float>(outputs, 1))};
  for (const float* own : weights) cells_.push_back(keep_rounded(own, in.channels, outputs, none));
  shapes_.push_back({in.height, in.width, outputs});
}

// A map in floats would not fit in the cache. So it is made a band at a time, and the next
// depthwise layer reads it at once: only rounded pixels pass from one block to the next.
void SeparableNetwork::run(const Level& level, const float* image, float* const* maps) const {
  size_t longest = 0, ring_size = 0, largest = 0;
  for (const MapShape& shape : shapes_) {
    longest = std::max(longest, 3 * (shape.width + 2) * shape.channels);
    ring_size = std::max(ring_size, ring_rows(shape) * shape.width * shape.channels);
    largest = std::max(largest, size_of(shape));
  }
  const size_t pixels = stem_.in.height * stem_.in.width;
  const Buffer<float> zeros(longest / 3, 0), row(longest), ring(ring_size), ranges(4 * pixels);
  const Buffer<uint8_t> codes(2 * (largest += 64));
  Rounded in{codes.data(), ranges.data()}, out{in.codes + largest, in.ranges + 2 * pixels};

  for (size_t i = 0; i <= depthwise_.size(); ++i, std::swap(in, out)) {
    const MapShape shape = shapes_[i + 1];
    const size_t length = shape.width * shape.channels, band = band_rows(shape);
    for (size_t top = 0, next = 0; top < shape.height; top += band) {
      const size_t end = std::min(top + band, shape.height);
      float* const made = ring.data() + top % ring_rows(shape) * length;
      if (i == 0) {
        for (size_t y = top; y < end; ++y)
          level.network.stem_row(stem_, image, y, row.data(), made + (y - top) * length);
      } else {
        const Pointwise& layer = pointwise_[i - 1];
        level.network.pointwise(layer, from(in, top * shape.width, layer.inputs),
                                (end - top) * shape.width, made);
      }
      if (maps[i]) std::copy_n(made, (end - top) * length, maps[i] + top * length);
      if (i == depthwise_.size()) {
        if (cells_.empty() || !maps[i + 1]) continue;
        const size_t first = top * shape.width, count = (end - top) * shape.width;
        level.network.round_pixels(made, count, shape.channels, out);
        for (size_t at = 0; at < count; ++at) {
          const Pointwise& cell = cells_[first + at];
          level.network.pointwise(cell, from(out, at, cell.inputs), 1,
                                  maps[i + 1] + (first + at) * cell.outputs);
        }
        continue;
      }
      const size_t stride = depthwise_[i].stride, ready = end < shape.height ? end - 1 : end;
      for (; next * stride < ready; ++next) {
        const auto rows = rows_round(next * stride, ring.data(), shape, zeros.data());
        level.network.depthwise_row(depthwise_[i], rows.data(), row.data(),
                                    from(out, next * shapes_[i + 2].width, shape.channels));
      }
    }
  }
}

const float* SeparableNetwork::keep(Buffer<float> numbers) {
  return floats_.emplace_back(std::move(numbers)).data();
}

Pointwise SeparableNetwork::keep_rounded(const float* weights, size_t channels, size_t outputs,
                                         Activation activation) {
  Buffer<float> scales(outputs), sums(outputs);
  int8_t* const codes = bytes_.emplace_back(outputs * channels).data();
  for (size_t c = 0; c < outputs; ++c) {
    const size_t within = c % kWeightGroup;
    int8_t* const out = codes + (c - within) * channels + 4 * within;
    scales[c] = round_weights(weights + c * channels, channels, out, sums[c]);
  }
  return {channels, outputs, codes, keep(std::move(scales)), keep(std::move(sums)), activation};
}

Activation SeparableNetwork::keep_activation(const Convolution& layer) {
  Buffer<float> both(2 * layer.outputs);
  std::copy_n(layer.slope, layer.outputs, std::copy_n(layer.bias, layer.outputs, both.data()));
  const float* bias = keep(std::move(both));
  return {bias, bias + layer.outputs};
}

}  // namespace facesig
