// Bindings of the depthwise-separable network, and of cutting its input out of an image.
#include <array>

#include "bindings/common.h"
#include "networks/separable.h"

namespace facesig::bindings {
namespace {

// From (weights, bias, slope), which must outlive the result.
Convolution convolution_of(const py::tuple& arrays, size_t weights_each) {
  const size_t outputs = py::len(arrays[0]);
  return {outputs, data_of<float>(arrays[0], outputs * weights_each),
          data_of<float>(arrays[1], outputs), data_of<float>(arrays[2], outputs)};
}

py::array_t<float> cut_windows(const py::list& images, py::handle back,
                               const std::vector<int>& samples, size_t height, size_t width,
                               bool replicate) {
  const size_t count = samples.size();
  const float* matrices = data_of<float>(back, 6 * count);
  std::vector<Window> windows;
  for (size_t i = 0; i < count; ++i) {
    const auto image = images[i].cast<py::array>();
    const auto rows = size_t(image.shape(0)), columns = size_t(image.shape(1));
    if (!rows || !columns || rows * columns > INT32_MAX ||
        std::max(rows, columns) > size_t{kLongestSide} || samples[i] < 1)
      throw py::value_error("an image is empty or too large, or has no samples");
    windows.push_back({data_of<uint8_t>(image, rows * columns * 3), int32_t(rows), int32_t(columns),
                       matrices + 6 * i, samples[i], replicate});
  }
  auto planes = new_array<float>(count, 3, height, width);
  float* const out = planes.mutable_data();
  without_gil([&](const Context& context) {
    for (size_t i = 0; i < count; ++i)
      context.level->network.cut_window(windows[i], height, width, out + i * 3 * height * width);
  });
  return planes;
}

void add_cells(SeparableNetwork& network, const py::list& cells) {
  const size_t outputs = py::len(cells[0]), channels = network.shapes().back().channels;
  std::vector<const float*> weights;
  for (const py::handle cell : cells) weights.push_back(data_of<float>(cell, outputs * channels));
  without_gil([&](const Context&) { network.add_cells(weights, outputs); });
}

py::list run_network(const SeparableNetwork& network, py::handle image,
                     const std::vector<size_t>& layers) {
  const std::vector<MapShape>& shapes = network.shapes();
  const float* pixels = data_of<float>(image, size_of(shapes[0]));
  std::vector<float*> maps(shapes.size() - 1);
  py::list results;
  for (const size_t layer : layers) {
    if (layer >= maps.size() || maps[layer]) throw py::value_error("name each layer at most once");
    const MapShape shape = shapes[layer + 1];
    py::array_t<float> map({size_t{1}, shape.height, shape.width, shape.channels});
    maps[layer] = map.mutable_data();
    results.append(map);
  }
  without_gil([&](const Context& context) { network.run(*context.level, pixels, maps.data()); });
  return results;
}

}  // namespace

void bind_networks(py::module_& module) {
  module.def("cut_windows", &cut_windows, "images"_a, "back"_a, "samples"_a, "height"_a, "width"_a,
             "replicate"_a);
  py::class_<SeparableNetwork>(module, "SeparableNetwork")
      .def(py::init([](std::array<size_t, 3> image, std::array<float, 2> scaling,
                       const py::tuple& stem,
                       const std::vector<std::tuple<py::tuple, size_t, py::tuple>>& blocks) {
             auto network = std::make_unique<SeparableNetwork>(
                 MapShape{image[0], image[1], image[2]}, convolution_of(stem, 9 * image[2]),
                 Scaling{scaling[0], scaling[1]});
             for (const auto& [depthwise, stride, pointwise] : blocks) {
               network->add_block(convolution_of(depthwise, 9), stride,
                                  convolution_of(pointwise, network->shapes().back().channels));
             }
             return network;
           }),
           "image"_a, "scaling"_a, "stem"_a, "blocks"_a)
      .def("add_cells", &add_cells, "weights"_a)
      .def("run", &run_network, "image"_a, "layers"_a);
}

}  // namespace facesig::bindings
