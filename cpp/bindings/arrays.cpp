// Bindings that do in one step what would take NumPy several, or Python a loop.
#include <cmath>
#include <cstring>

#include "bindings/common.h"

namespace facesig::bindings {
namespace {

// False for a number that is not finite, or that float32 could not hold in full precision.
bool narrow(const double* in, size_t count, float* out) {
  bool plain = true;
  for (size_t i = 0; i < count; ++i) {
    const double size = std::abs(in[i]);
    const bool fits = (size < 0x1p127) & ((size > 0x1p-80) | (size == 0));
    out[i] = float(fits ? in[i] : 0);
    plain &= fits;
  }
  return plain;
}

py::object finite_copy(py::handle source, size_t axes) {
  const bool single = py::array_t<float, py::array::c_style>::check_(source);
  if (!single && !py::array_t<double, py::array::c_style>::check_(source)) return py::none();
  const auto array = py::reinterpret_borrow<py::array>(source);
  const size_t given = size_t(array.ndim()), count = size_t(array.size());
  if (given < 2 || given > axes || !count || uintptr_t(array.data()) % size_t(array.itemsize()))
    return py::none();
  std::vector<py::ssize_t> shape(axes, 1);
  std::copy_n(array.shape() + 1, given - 1, shape.end() - py::ssize_t(given - 1));
  shape[0] = array.shape(0);
  py::array_t<float> copy(std::move(shape));
  const void* const in = array.data();
  float* const out = copy.mutable_data();
  const auto part = [=](size_t at, size_t size) {
    return single ? default_level().copy_finite(static_cast<const float*>(in) + at, size, out + at)
                  : narrow(static_cast<const double*>(in) + at, size, out + at);
  };
  std::atomic<bool> finite{true};
  if (count < 1 << 18) {
    finite = part(0, count);
  } else {
    constexpr size_t step = 1 << 15;
    without_gil([&](const Context& context) {
      parallel(context, divide_up(count, step), 16 * double(count), [&](Tasks& tasks) {
        for (size_t task, thread = tasks.join(); tasks.next_of(thread, task);) {
          if (!part(task * step, std::min(step, count - task * step))) finite = false;
        }
      });
    });
  }
  if (!finite) return py::none();
  make_read_only(copy);
  return std::move(copy);
}

// What a 1-D array of objects holds at each place; a negative place counts from the end.
py::object take_objects(const py::array& objects, const py::array& places) {
  const auto size = int64_t(objects.size());
  if (objects.dtype().kind() != 'O' || objects.ndim() != 1 ||
      (size > 1 && objects.strides(0) != sizeof(PyObject*)))
    throw py::type_error("expected a packed column of objects");
  const size_t count = size_t(places.size());
  const int64_t* const from = data_of<int64_t>(places, count);
  py::array taken(objects.dtype(), {places.shape(), places.shape() + places.ndim()});
  const auto in = static_cast<PyObject* const*>(objects.data());
  const auto out = static_cast<PyObject**>(taken.mutable_data());  // nulls
  for (size_t i = 0; i < count; ++i) {
    if (from[i] < -size || from[i] >= size) throw py::index_error("a place is out of range");
    Py_XINCREF(out[i] = in[from[i] + (from[i] < 0 ? size : 0)]);
  }
  return std::move(taken);
}

py::array_t<int64_t> array_of(const std::vector<int64_t>& values) {
  auto array = new_array<int64_t>(values.size());
  std::copy(values.begin(), values.end(), array.mutable_data());
  return array;
}

py::array distinct(const py::array& given) {
  const int64_t* const in = data_of<int64_t>(given, size_t(given.size()));
  std::vector<int64_t> values(in, in + given.size());
  values.erase(std::remove_if(values.begin(), values.end(), [](int64_t v) { return v < 0; }),
               values.end());
  if (std::is_sorted(values.begin(), values.end())) {
    values.erase(std::unique(values.begin(), values.end()), values.end());
    return array_of(values);
  }
  py::array_t<int64_t> sorted = array_of(values);
  sorted.attr("sort")();  // NumPy's is many times faster than the standard library's
  return distinct(sorted);
}

py::array postings(const py::array& array, const std::vector<int64_t>& keys) {
  const int64_t *const packed = data_of<int64_t>(array, size_t(array.size())), *const end =
                                                                                   packed +
                                                                                   array.size();
  std::vector<int64_t> slots;
  for (const int64_t key : keys) {
    for (const int64_t* at = std::lower_bound(packed, end, key * kScored);
         at < end && *at >> 31 == key; ++at)
      slots.push_back(*at & (kScored - 1));
  }
  if (slots.size() > 256) return distinct(array_of(slots));
  std::sort(slots.begin(), slots.end());
  return array_of(slots);
}

py::array_t<int64_t> find_ids(const py::array& column, size_t covered, const py::object& sorter,
                              const py::array& asked) {
  if (covered > size_t(column.size())) throw py::value_error("there are too few ids");
  const int64_t* const ids = data_of<int64_t>(column, size_t(column.size()));
  const int64_t* const order = data_or_null<int64_t>(sorter, covered);
  const int64_t* const wanted = data_of<int64_t>(asked, size_t(asked.size()));
  auto slots = new_array<int64_t>(asked.size());
  int64_t* const out = slots.mutable_data();
  const auto slot_at = [=](size_t place) { return order ? size_t(order[place]) : place; };
  for (py::ssize_t i = 0; i < asked.size(); ++i) {
    // Until an entry is gone, the gallery's own ids are its slots plus a constant.
    size_t place = covered ? size_t(wanted[i]) - size_t(ids[0]) : 0;
    if (order || place >= covered || ids[place] != wanted[i]) {
      place = 0;
      for (size_t left = covered; left > 1; left -= left / 2)
        place += ids[slot_at(place + left / 2)] <= wanted[i] ? left / 2 : 0;
    }
    out[i] = covered && ids[slot_at(place)] == wanted[i] ? int64_t(slot_at(place)) : -1;
  }
  return slots;
}

}  // namespace

void bind_arrays(py::module_& module) {
  module.def("finite_copy", &finite_copy);
  module.def("take_objects", &take_objects);
  module.def("distinct", &distinct);
  module.def("postings", &postings);
  module.def("find_ids", &find_ids);
}

}  // namespace facesig::bindings
