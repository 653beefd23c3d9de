// A network like MobileNet: one plain convolution, and then depthwise-separable blocks.
#pragma once

#include <vector>

#include "kernels/level.h"
#include "runtime/buffer.h"

namespace facesig {

// A convolution as ONNX stores it, with its bias and the slopes of the PReLU that follows.
struct Convolution {
  size_t outputs;
  const float *weights, *bias, *slope;
};

// It copies the weights. Once it is built, any number of threads may run it at once. Sizes that
// layers.h does not allow throw std::invalid_argument.
class SeparableNetwork {
 public:
  SeparableNetwork(MapShape image, const Convolution& stem, Scaling scaling = {});
  void add_block(const Convolution& depthwise, size_t stride, const Convolution& pointwise);
  // Ends the network in a linear layer with its own (outputs, channels) weights for each cell of
  // the last map. Its map holds each cell's share of the embedding.
  void add_cells(const std::vector<const float*>& weights, size_t outputs);

  // Of the image, of the stem's map, of each block's, and of the cells'.
  const std::vector<MapShape>& shapes() const { return shapes_; }

  // On the calling thread. maps[i] gets the map of shapes()[i + 1], unless it is null.
  void run(const Level& level, const float* image, float* const* maps) const;

 private:
  const float* keep(Buffer<float> numbers);
  Activation keep_activation(const Convolution& layer);
  Pointwise keep_rounded(const float* weights, size_t channels, size_t outputs, Activation);

  std::vector<MapShape> shapes_;
  Stem stem_{};
  std::vector<Depthwise> depthwise_;
  std::vector<Pointwise> pointwise_, cells_;
  std::vector<Buffer<float>> floats_;
  std::vector<Buffer<int8_t>> bytes_;
};

constexpr size_t size_of(MapShape shape) { return shape.height * shape.width * shape.channels; }

}  // namespace facesig
