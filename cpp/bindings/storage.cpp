// Bindings for a gallery on disk: maps of its files, and passes over all of its labels.
#include "bindings/common.h"
#include "search/checksum.h"

#ifndef _WIN32
#include <sys/mman.h>
#endif

namespace facesig::bindings {
namespace {

#ifndef _WIN32
// Before Python 3.13, each `mmap.mmap` keeps a file descriptor open. This keeps none.
py::array map_file(int descriptor, size_t size, bool scattered) {
  struct Map {
    ~Map() { munmap(start, size); }
    void* start;
    size_t size;
  };
  void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) {
    PyErr_SetFromErrno(PyExc_OSError);
    throw py::error_already_set();
  }
  const py::capsule owner(new Map{start, size}, [](void* map) { delete static_cast<Map*>(map); });
  if (scattered) madvise(start, size, MADV_RANDOM);
  py::array_t<uint8_t> bytes(py::ssize_t(size), static_cast<const uint8_t*>(start), owner);
  make_read_only(bytes);
  return std::move(bytes);
}
#endif

// A column of spans, and the text that they point into. Both must outlive it.
class Spans {
 public:
  Spans(const py::buffer& text, const py::array& spans)
      : first_(static_cast<const char*>(spans.data())), count_(size_t(spans.size())) {
    if (spans.ndim() != 1 || spans.itemsize() != sizeof(Span) || count_ >= kScored)
      throw py::value_error("expected a column of spans");
    const py::buffer_info bytes = text.request();
    text_ = {static_cast<const char*>(bytes.ptr), size_t(bytes.size)};
    stride_ = spans.strides(0);
  }

  size_t size() const { return count_; }
  uint32_t checksum(size_t i) const { return at(i).checksum; }

  // A damaged span may point anywhere, so it is cut to the text.
  std::string_view operator[](size_t i) const {
    const Span span = at(i);
    return text_.substr(std::min(size_t(span.start), text_.size()), span.size);
  }

 private:
  struct Span {
    int64_t start;
    uint32_t size, checksum;
  };

  Span at(size_t i) const {
    Span span;
    std::memcpy(&span, first_ + py::ssize_t(i) * stride_, sizeof span);
    return span;
  }

  const char* first_;
  size_t count_;
  py::ssize_t stride_;
  std::string_view text_;
};

template <class T, class Function>
py::array_t<T> for_each_span(const Spans& spans, Function function) {
  py::array_t<T> values = new_array<T>(spans.size());
  T* const out = values.mutable_data();
  constexpr size_t step = 1 << 12;
  without_gil([&](const Context& context) {
    parallel(context, divide_up(spans.size(), step), 400 * double(spans.size()), [&](Tasks& tasks) {
      for (size_t task; tasks.next(task);) {
        for (size_t i = task * step; i < std::min((task + 1) * step, spans.size()); ++i)
          out[i] = function(i);
      }
    });
  });
  return values;
}

py::array sound_spans(const py::buffer& text, const py::array& given) {
  const Spans spans(text, given);
  return for_each_span<bool>(spans, [&](size_t i) {
    const std::string_view piece = spans[i];
    return !piece.empty() && crc32(piece.data(), piece.size()) == spans.checksum(i);
  });
}

py::array span_hashes(const py::buffer& text, const py::array& given) {
  const Spans spans(text, given);
  return for_each_span<uint64_t>(spans, [&](size_t i) {
    uint64_t hash = 0xcbf29ce484222325;  // FNV-1a, which is the same on every machine
    for (const char byte : spans[i]) hash = (hash ^ uint8_t(byte)) * 0x100000001b3;
    return hash;
  });
}

py::array first_equal(const py::buffer& text, const py::array& given, std::string_view nobody) {
  const Spans spans(text, given);
  py::array_t<int32_t> firsts = new_array<int32_t>(spans.size());
  int32_t* const out = firsts.mutable_data();
  without_gil([&](const Context& context) {
    size_t places = 16;
    while (places < 2 * spans.size()) places *= 2;
    std::vector<std::pair<uint32_t, int32_t>> seen(places, {0, -1});
    for (size_t i = 0, ahead = 16; i < spans.size(); ++i, ++ahead) {
      if (ahead < spans.size())
        context.level->fetch(&seen[spans.checksum(ahead) & (places - 1)], 1);
      const uint32_t checksum = spans.checksum(i);
      size_t at = checksum & (places - 1);
      while (seen[at].second >= 0 &&
             (seen[at].first != checksum || spans[size_t(seen[at].second)] != spans[i]))
        at = (at + 1) & (places - 1);
      if (seen[at].second < 0) seen[at] = {checksum, int32_t(i)};
      out[i] = spans[i] == nobody ? -1 : seen[at].second;
    }
  });
  return std::move(firsts);
}

}  // namespace

void bind_storage(py::module_& module) {
#ifndef _WIN32
  module.def("map_file", &map_file, "descriptor"_a, "size"_a, "scattered"_a);
#endif
  module.def("sound_spans", &sound_spans, "text"_a, "spans"_a);
  module.def("span_hashes", &span_hashes, "text"_a, "spans"_a);
  module.def("first_equal", &first_equal, "text"_a, "spans"_a, "nobody"_a);
}

}  // namespace facesig::bindings
