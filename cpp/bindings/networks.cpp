// Bindings of the depthwise-separable network.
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
