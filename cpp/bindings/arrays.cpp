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
  if (count < 1 << 19) {
    finite = part(0, count);
  } else {
    const size_t step = round_up(std::min<size_t>(count / 8, 1 << 21), 16);
    without_gil([&](const Context& context) {
      parallel(context, divide_up(count, step), 16 * double(count), [&](Tasks& tasks) {
        for (size_t task; tasks.next(task);) {
          if (!part(task * step, std::min(step, count - task * step))) finite = false;
        }
      });
    });
  }
  if (!finite) return py::none();
  py::detail::array_proxy(copy.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return std::move(copy);
}

struct Span {
  int64_t start;
  uint32_t size, checksum;
};

py::array first_equal(const py::buffer& text, const py::array& given, std::string_view nobody) {
  const py::buffer_info bytes = text.request();
  const std::string_view all(static_cast<const char*>(bytes.ptr), size_t(bytes.size));
  const size_t count = size_t(given.size());
  if (given.ndim() != 1 || given.itemsize() != sizeof(Span) || count >= kScored)
    throw py::value_error("expected a column of spans");
  const auto span_at = [base = static_cast<const char*>(given.data()),
                        stride = given.strides(0)](size_t i) {
    Span span;
    std::memcpy(&span, base + py::ssize_t(i) * stride, sizeof span);
    return span;
  };
  const auto piece = [&](Span span) {
    return all.substr(std::min(size_t(span.start), all.size()), span.size);
  };
  py::array_t<int32_t> firsts(static_cast<py::ssize_t>(count));
  int32_t* const out = firsts.mutable_data();
  without_gil([&](const Context&) {
    size_t places = 16;
    while (places < 2 * count) places *= 2;
    std::vector<std::pair<uint32_t, int32_t>> seen(places, {0, -1});
    for (size_t i = 0; i < count; ++i) {
      const Span span = span_at(i);
      size_t at = span.checksum & (places - 1);
      while (seen[at].second >= 0 && (seen[at].first != span.checksum ||
                                      piece(span_at(size_t(seen[at].second))) != piece(span)))
        at = (at + 1) & (places - 1);
      if (seen[at].second < 0) seen[at] = {span.checksum, int32_t(i)};
      out[i] = span.size == nobody.size() && piece(span) == nobody ? -1 : seen[at].second;
    }
  });
  return std::move(firsts);
}

}  // namespace

void bind_arrays(py::module_& module) {
  module.def("finite_copy", &finite_copy);
  module.def("first_equal", &first_equal, "text"_a, "spans"_a, "nobody"_a);
}

}  // namespace facesig::bindings
