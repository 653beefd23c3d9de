// Array checks and the release of the GIL, for all bindings.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <thread>

#include "search/search.h"

namespace facesig::bindings {

namespace py = pybind11;
using namespace py::literals;

void bind_arrays(py::module_& module);
void bind_flat(py::module_& module);
void bind_kernels(py::module_& module);
void bind_networks(py::module_& module);
void bind_search(py::module_& module);
void bind_storage(py::module_& module);

// The data of a C-ordered array of exactly `size` Ts. Python has made it so; this is the last
// guard against reading past its end.
template <class T>
const T* data_of(py::handle object, size_t size) {
  if (!py::array_t<T, py::array::c_style>::check_(object))
    throw py::type_error("expected a C-ordered array of another dtype");
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (size_t(array.size()) != size) throw py::value_error("an array has the wrong size");
  return static_cast<const T*>(array.data());
}

// As py::array_t<T>({sizes...}), without the allocations that take a tenth of a small search.
template <class T, class... Sizes>
py::array_t<T> new_array(Sizes... sizes) {
  Py_intptr_t shape[] = {Py_intptr_t(sizes)...};
  const auto& numpy = py::detail::npy_api::get();
  PyObject* const array =
      numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, py::dtype::of<T>().release().ptr(),
                                  sizeof...(sizes), shape, nullptr, nullptr, 0, nullptr);
  if (!array) throw py::error_already_set();
  return py::reinterpret_steal<py::array_t<T>>(array);
}

inline void make_read_only(py::array& array) {
  py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
}

template <class T>
const T* data_or_null(py::handle object, size_t size) {
  return object.is_none() ? nullptr : data_of<T>(object, size);
}

inline const uint8_t* flags_or_null(py::handle object, size_t size) {
  return reinterpret_cast<const uint8_t*>(data_or_null<bool>(object, size));
}

// From (features, visible, attributes), which must outlive the result.
inline Batch batch_of(const Layout& layout, const py::tuple& arrays, const char* name) {
  const size_t count = py::len(arrays[0]);
  return {count, data_of<float>(arrays[0], count * layout.length),
          flags_or_null(arrays[1], count * layout.patches),
          data_or_null<float>(arrays[2], count * layout.attributes), name};
}

inline Weights weights_of(py::handle weights, size_t probes, size_t attributes) {
  if (weights.is_none()) return {};
  const bool per_probe = weights.cast<py::array>().ndim() == 2;
  return {data_of<double>(weights, (per_probe ? probes : 1) * attributes), per_probe};
}

inline Matching matching_of(const Layout& layout, const Batch& probes, float weight,
                            py::handle weights) {
  if (weight > 0 && (!probes.attributes || !layout.attributes))
    throw py::value_error("an attribute weight needs attributes");
  return {weight, weights_of(weights, probes.count, layout.attributes)};
}

inline std::optional<Slots> slots_of(const Table& table, py::handle only) {
  if (only.is_none()) return std::nullopt;
  const size_t count = py::len(only);
  const int64_t* const slots = data_of<int64_t>(only, count);
  if (count && (slots[0] < 0 || size_t(slots[count - 1]) >= table.slots ||
                std::adjacent_find(slots, slots + count, std::greater_equal<>()) != slots + count))
    throw py::value_error("expected ascending slots of this table");
  return Slots{slots, count};
}

// Of a _core.Table, which must outlive the result.
const Table& table_of(py::handle held);

// Set only by tests, which compare all levels in one process.
inline const Level* chosen_level = nullptr;

// While Python exits, it ends a daemon thread that asks for the GIL by unwinding its stack, which
// aborts the process at our first destructor or catch. Such a thread sleeps here instead.
inline void take_gil(PyThreadState* thread) {
  struct Sleeper {
    bool unwinding = true;
    ~Sleeper() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } sleeper;
  PyEval_RestoreThread(thread);
  sleeper.unwinding = false;
}

// Runs body(context) without the GIL, and lets Ctrl-C stop it.
template <class Body>
auto without_gil(Body body) {
  PyThreadState* const thread = PyThreadState_Get();
  const auto poll = [thread] {
    take_gil(thread);
    std::optional<py::error_already_set> error;
    if (PyErr_CheckSignals() != 0) error.emplace();
    PyEval_SaveThread();
    if (error) throw *error;
  };
  const Context context{chosen_level ? chosen_level : &default_level(), poll};
  struct Released {
    PyThreadState* thread;
    ~Released() noexcept(false) { take_gil(thread); }
  } released{PyEval_SaveThread()};
  return body(context);
}

}  // namespace facesig::bindings
