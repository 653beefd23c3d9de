// The extension module facesig._core. python/facesig/_core.pyi documents it.
#include "bindings/common.h"

PYBIND11_MODULE(_core, module) {
  using namespace facesig;
  using namespace facesig::bindings;

  module.def("simd", [] { return (chosen_level ? *chosen_level : default_level()).name; });
  module.def("simd_levels", [] {
    std::vector<std::string> names;
    for (const Level* level : usable_levels()) names.push_back(level->name);
    return names;
  });
  module.def(
      "use_level",
      [](const std::optional<std::string>& name) {
        chosen_level = name ? &find_level(*name) : nullptr;
      },
      "name"_a);
  module.def("threads", &thread_count);
  module.def("set_threads", &set_thread_count, "threads"_a);
  bind_arrays(module);
  bind_search(module);
  bind_storage(module);
  bind_flat(module);
  bind_kernels(module);
  bind_networks(module);
}
