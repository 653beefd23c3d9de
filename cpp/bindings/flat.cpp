// The search by FAISS's conventions, for compat.faiss. A small search takes about a microsecond,
// and so would each step that NumPy took to convert its answer.
#include "bindings/common.h"

namespace facesig::bindings {
namespace {

// Turns the core's score into FAISS's distance, or back.
float flipped(const Table& table, float value) {
  return table.layout.metric == Metric::l2 ? -value : value;
}

Batch queries_of(const Layout& layout, py::handle array) {
  const size_t count = py::len(array);
  return {count, data_of<float>(array, count * layout.length)};
}

py::tuple nearest(const Table& table, py::handle array, Query query) {
  const Batch queries = queries_of(table.layout, array);
  const size_t k = query.k;
  py::array_t<float> distances({queries.count, k});
  py::array_t<int64_t> slots({queries.count, k});
  const auto put = [&, distance = distances.mutable_data(), slot = slots.mutable_data()](
                       size_t probe, std::vector<Hit>& hits) {
    for (size_t i = 0; i < k; ++i) {
      const Hit hit = i < hits.size() ? hits[i] : Hit{Query().floor, -1, -1};
      distance[probe * k + i] = flipped(table, hit.score), slot[probe * k + i] = hit.slot;
    }
  };
  without_gil(
      [&](const Context& context) { search(context, table, queries, {}, query, std::cref(put)); });
  return py::make_tuple(distances, slots);
}

// All of a table's live rows, or `only` some.
class Scan {
 public:
  Scan(py::object table, py::object only)
      : table_(table_of(table)), held_(std::move(table)), only_(std::move(only)) {
    query_.only = slots_of(table_, only_);
  }

  py::tuple top(py::handle array, size_t k) const {
    Query query = query_;
    query.k = k;
    return nearest(table_, array, query);
  }

  py::tuple within(py::handle array, float radius) const {
    const Batch queries = queries_of(table_.layout, array);
    const float floor = flipped(table_, radius);
    Query query = query_;
    query.floor = std::isnan(floor) ? HUGE_VALF : std::max(floor, query.floor);
    std::vector<std::vector<Hit>> found(queries.count);
    without_gil([&](const Context& context) {
      search(context, table_, queries, {}, query, [&](size_t probe, std::vector<Hit>& hits) {
        while (!hits.empty() && !(hits.back().score > floor)) hits.pop_back();
        std::sort(hits.begin(), hits.end(), [](Hit a, Hit b) { return a.slot < b.slot; });
        found[probe] = std::move(hits);
      });
    });
    py::array_t<uint64_t> limits(py::ssize_t(queries.count + 1));
    uint64_t* const ends = limits.mutable_data();
    ends[0] = 0;
    for (size_t p = 0; p < queries.count; ++p) ends[p + 1] = ends[p] + found[p].size();
    const auto total = py::ssize_t(ends[queries.count]);
    py::array_t<float> distances(total);
    py::array_t<int64_t> slots(total);
    float* distance = distances.mutable_data();
    int64_t* slot = slots.mutable_data();
    for (const std::vector<Hit>& hits : found) {
      for (const Hit& hit : hits) *distance++ = flipped(table_, hit.score), *slot++ = hit.slot;
    }
    return py::make_tuple(limits, distances, slots);
  }

 private:
  const Table& table_;
  py::object held_, only_;
  Query query_;
};

// Searches the caller's rows where they lie. They have no codes, so every one is scored.
py::tuple nearest_rows(const Layout& layout, py::handle queries, py::handle array, size_t k) {
  if (layout.metric == Metric::cosine) throw py::value_error("cosine needs prepared rows");
  const Batch rows = queries_of(layout, array);
  const size_t room = round_up(rows.count + 1, kBlockRows);
  const std::vector<uint64_t> masks(room, 1);
  const Segment segment{rows.features, nullptr, masks.data(), nullptr, nullptr};
  Query query{k};
  query.screen = false;
  return nearest({layout, room, {segment}, rows.count, nullptr, nullptr}, queries, query);
}

}  // namespace

void bind_flat(py::module_& module) {
  py::class_<Scan>(module, "Scan")
      .def(py::init<py::object, py::object>())
      .def("nearest", &Scan::top)
      .def("within", &Scan::within);
  module.def("nearest_rows", &nearest_rows);
}

}  // namespace facesig::bindings
