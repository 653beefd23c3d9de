// Bindings of the segment layout and the search.
#include "search/search.h"

#include "bindings/common.h"
#include "search/encode.h"
#include "search/verifier.h"

namespace facesig::bindings {
namespace {

size_t capacity_of(const py::tuple& arrays) { return py::len(arrays[0]); }

// From (vectors, attributes, masks, coarse, fine), which must outlive the result.
Segment segment_of(const Layout& layout, const py::tuple& arrays) {
  const size_t rows = capacity_of(arrays), groups = rows / kGroupRows;
  if (rows % kBlockRows) throw py::value_error("a segment must have room for whole blocks");
  return {data_of<float>(arrays[0], rows * layout.length),
          data_of<float>(arrays[1], rows * layout.attributes), data_of<uint64_t>(arrays[2], rows),
          data_of<uint8_t>(arrays[3], groups * layout.coarse_bytes),
          data_of<uint8_t>(arrays[4], groups * layout.fine_bytes)};
}

void encode_rows(const Layout& layout, const py::tuple& signatures, const py::tuple& arrays,
                 size_t at) {
  const Batch batch = batch_of(layout, signatures, "signatures");
  segment_of(layout, arrays);
  if (at > capacity_of(arrays) || batch.count > capacity_of(arrays) - at)
    throw py::value_error("the rows do not fit in the segment");
  if (layout.attributes && !batch.attributes) throw py::value_error("the rows need attributes");
  const auto writable = [&](size_t i) { return arrays[i].cast<py::array>().mutable_data(); };
  const WritableSegment segment{static_cast<float*>(writable(0)), static_cast<float*>(writable(1)),
                                static_cast<uint64_t*>(writable(2)),
                                static_cast<uint8_t*>(writable(3)),
                                static_cast<uint8_t*>(writable(4))};
  without_gil([&](const Context& context) { encode(context, layout, batch, segment, at); });
}

// It must have room for as many rows as its segment.
const uint8_t* sketch_of(const Layout& layout, py::handle array, const py::tuple& segment) {
  if (!has_sketch(layout)) throw py::value_error("such rows have no sketch");
  const size_t groups = capacity_of(segment) / kGroupRows;
  return data_of<uint8_t>(array, groups * sketch_layout(layout).coarse_bytes);
}

void sketch_rows(const Layout& layout, const py::tuple& arrays, py::array sketch, size_t at,
                 size_t end) {
  const Segment segment = segment_of(layout, arrays);
  sketch_of(layout, sketch, arrays);
  if (at > end || end > capacity_of(arrays))
    throw py::value_error("the rows are not in the segment");
  uint8_t* const out = static_cast<uint8_t*>(sketch.mutable_data());
  without_gil(
      [&](const Context& context) { encode_sketch(context, layout, segment, out, at, end - at); });
}

Checksums checksums_of(py::handle object, size_t slots) {
  if (object.is_none()) return {};
  if (!py::array_t<uint32_t>::check_(object)) throw py::type_error("expected uint32 checksums");
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (array.ndim() != 1 || size_t(array.size()) != slots)
    throw py::value_error("expected a checksum for each slot");
  return {static_cast<const uint8_t*>(array.data()), array.strides(0)};
}

std::unique_ptr<Verifier> new_verifier(const py::array& rows, const py::array& codes,
                                       const py::object& sketch, const Verifier* earlier) {
  const size_t slots = size_t(rows.size());
  return std::make_unique<Verifier>(slots, checksums_of(rows, slots), checksums_of(codes, slots),
                                    checksums_of(sketch, slots), earlier);
}

// A Table that keeps its arrays alive.
class HeldTable {
 public:
  HeldTable(const Layout& layout, size_t segment_rows, std::vector<py::tuple> segments,
            size_t slots, py::object ids, py::object live, std::vector<py::array> sketches,
            py::object verifier)
      : table_{layout,
               segment_rows,
               {},
               slots,
               data_or_null<int64_t>(ids, slots),
               flags_or_null(live, slots)},
        segments_(std::move(segments)),
        sketches_(std::move(sketches)),
        ids_(std::move(ids)),
        live_(std::move(live)),
        verifier_(std::move(verifier)) {
    table_.verifier = verifier_.cast<Verifier*>();
    if (table_.verifier && (!table_.ids || table_.verifier->slots() != slots))
      throw py::value_error("a verifier needs ids, and checksums for the same slots");
    if (segment_rows == 0 || segment_rows % kBlockRows)
      throw py::value_error("segment_rows must be whole blocks");
    for (size_t start = 0; start < slots; start += segment_rows) {
      const size_t index = start / segment_rows;
      if (index >= segments_.size() ||
          capacity_of(segments_[index]) < std::min(segment_rows, slots - start)) {
        throw py::value_error("the segments hold fewer rows than there are slots");
      }
      table_.segments.push_back(segment_of(layout, segments_[index]));
      if (!sketches_.empty())
        table_.sketches.push_back(sketch_of(layout, sketches_.at(index), segments_[index]));
    }
  }

  py::tuple top(const py::tuple& arrays, size_t k, float weight, const py::object& weights,
                bool screen, const py::object& floors, const py::object& only,
                const py::object& people) const {
    const Batch probes = batch_of(table_.layout, arrays, "probes");
    const Query query{k,
                      Query().floor,
                      screen,
                      data_or_null<float>(floors, probes.count),
                      slots_of(table_, only),
                      data_or_null<int32_t>(people, table_.slots)};
    const Matching matching = matching_of(table_.layout, probes, weight, weights);
    auto scores = new_array<float>(probes.count, k);
    auto ids = new_array<int64_t>(probes.count, k), slots = new_array<int64_t>(probes.count, k);
    const Output out{scores.mutable_data(), ids.mutable_data(), slots.mutable_data()};
    const size_t scored = without_gil([&](const Context& context) {
      return search(context, table_, probes, matching, query,
                    [&](size_t probe, std::vector<Hit>& hits) {
                      for (size_t i = 0; i < k; ++i)
                        out.put(probe * k + i, i < hits.size() ? hits[i] : Hit{-HUGE_VALF, -1, -1});
                    });
    });
    return py::make_tuple(scores, ids, slots, scored);
  }

  py::tuple at_least(const py::tuple& arrays, float floor, float weight, const py::object& weights,
                     bool screen, const py::object& only) const {
    const Batch probes = batch_of(table_.layout, arrays, "probes");
    const Matching matching = matching_of(table_.layout, probes, weight, weights);
    const Query query{Query().k, std::max(floor, Query().floor), screen, nullptr,
                      slots_of(table_, only)};
    std::vector<std::vector<Hit>> found(probes.count);
    const size_t scored = without_gil([&](const Context& context) {
      return search(context, table_, probes, matching, query,
                    [&](size_t probe, std::vector<Hit>& hits) { found[probe] = std::move(hits); });
    });
    py::array_t<int64_t> limits(py::ssize_t(probes.count + 1));
    int64_t* ends = limits.mutable_data();
    ends[0] = 0;
    for (size_t p = 0; p < probes.count; ++p) ends[p + 1] = ends[p] + int64_t(found[p].size());
    py::array_t<float> scores(ends[probes.count]);
    py::array_t<int64_t> ids(ends[probes.count]), slots(ends[probes.count]);
    const Output out{scores.mutable_data(), ids.mutable_data(), slots.mutable_data()};
    for (size_t p = 0; p < probes.count; ++p) {
      const std::vector<Hit> hits = std::move(found[p]);
      for (size_t i = 0; i < hits.size(); ++i) out.put(size_t(ends[p]) + i, hits[i]);
    }
    return py::make_tuple(limits, scores, ids, slots, scored);
  }

  void verify(const py::array& given) const {
    const size_t count = size_t(given.size());
    const int64_t* const slots = data_of<int64_t>(given, count);
    if (std::any_of(slots, slots + count, [&](int64_t s) { return size_t(s) >= table_.slots; }))
      throw py::index_error("a slot is out of range");
    if (!table_.verifier) return;
    const double work = 4 * double(count * table_.layout.length);
    without_gil([&](const Context& context) {
      parallel(context, divide_up(count, kBlockRows), work, [&](Tasks& tasks) {
        for (size_t task, thread = tasks.join(); tasks.next_of(thread, task);) {
          const size_t first = task * kBlockRows, size = std::min(kBlockRows, count - first);
          uint32_t some[kBlockRows];
          for (size_t i = 0; i < size; ++i) some[i] = uint32_t(slots[first + i]);
          table_.verifier->verify(table_, some, size);
        }
      });
    });
  }

  const Table& table() const { return table_; }

 private:
  struct Output {
    float* scores;
    int64_t *ids, *slots;
    void put(size_t at, Hit hit) const {
      scores[at] = hit.score, ids[at] = hit.id, slots[at] = hit.slot;
    }
  };

  Table table_;
  std::vector<py::tuple> segments_;
  std::vector<py::array> sketches_;
  py::object ids_, live_, verifier_;
};

}  // namespace

const Table& table_of(py::handle held) { return held.cast<const HeldTable&>().table(); }

void bind_search(py::module_& module) {
  module.attr("BLOCK_ROWS") = kBlockRows;
  module.attr("GROUP_ROWS") = kGroupRows;
  py::enum_<Metric>(module, "Metric")
      .value("cosine", Metric::cosine)
      .value("inner_product", Metric::inner_product)
      .value("l2", Metric::l2);
  py::class_<Layout>(module, "Layout")
      .def(py::init<size_t, size_t, size_t, Metric>(), "patches"_a, "numbers"_a, "attributes"_a,
           "metric"_a = Metric::cosine)
      .def("uses_sketch", &uses_sketch, "probes"_a, "floor"_a)
      .def_property_readonly("sketch_bytes",
                             [](const Layout& layout) {
                               return has_sketch(layout) ? sketch_layout(layout).coarse_bytes : 0;
                             })
      .def_readonly("patches", &Layout::patches)
      .def_readonly("numbers", &Layout::numbers)
      .def_readonly("attributes", &Layout::attributes)
      .def_readonly("metric", &Layout::metric)
      .def_readonly("coarse_bytes", &Layout::coarse_bytes)
      .def_readonly("fine_bytes", &Layout::fine_bytes);
  module.def("encode", &encode_rows, "layout"_a, "rows"_a, "segment"_a, "at"_a);
  module.def("encode_sketch", &sketch_rows, "layout"_a, "segment"_a, "sketch"_a, "at"_a, "end"_a);
  py::register_exception<DamagedRow>(module, "DamagedRowError");
  py::class_<Verifier>(module, "Verifier")
      .def(py::init(&new_verifier), "rows"_a, "codes"_a, "sketch"_a, "earlier"_a,
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>(), py::keep_alive<1, 4>());
  py::class_<HeldTable>(module, "Table")
      .def(py::init<const Layout&, size_t, std::vector<py::tuple>, size_t, py::object, py::object,
                    std::vector<py::array>, py::object>(),
           "layout"_a, "segment_rows"_a, "segments"_a, "slots"_a, "ids"_a, "live"_a, "sketches"_a,
           "verifier"_a)
      .def("verify", &HeldTable::verify, "slots"_a)
      .def("top", &HeldTable::top, "probes"_a, "k"_a, "attribute_weight"_a = 0,
           "weights"_a = py::none(), "screen"_a = true, "floors"_a = py::none(),
           "only"_a = py::none(), "people"_a = py::none())
      .def("at_least", &HeldTable::at_least, "probes"_a, "floor"_a, "attribute_weight"_a = 0,
           "weights"_a = py::none(), "screen"_a = true, "only"_a = py::none());
}

}  // namespace facesig::bindings
