// A C++ gallery's rows and ids, in segments that it owns.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "runtime/buffer.h"
#include "search/encode.h"
#include "search/search.h"

namespace facesig::api {

class Entries {
 public:
  explicit Entries(const Layout& layout)
      : table_{layout, rows_for(layout), {}, 0, nullptr, nullptr} {}

  const Table& table() const { return table_; }
  size_t size() const { return ids_.size() - dead_; }

  // `ids` rise, from above all that are here. After an error, the entries are as they were.
  void append(Batch batch, const int64_t* ids) {
    const Layout& layout = table_.layout;
    const size_t start = table_.slots, end = start + batch.count;
    reserve(end);
    for (size_t slot = start; slot < end;) {
      const size_t at = slot % table_.segment_rows, done = slot - start;
      const Batch part{std::min(end - slot, table_.segment_rows - at),
                       batch.features + done * layout.length,
                       batch.visible ? batch.visible + done * layout.patches : nullptr,
                       batch.attributes + done * layout.attributes};
      encode({}, layout, part, writable_[slot / table_.segment_rows], at);
      slot += part.count;
    }
    ids_.insert(ids_.end(), ids, ids + batch.count);
    live_.resize(end, 1);
    table_.slots = end;
  }

  bool remove(int64_t id) {
    const size_t slot = size_t(std::lower_bound(ids_.begin(), ids_.end(), id) - ids_.begin());
    if (slot == ids_.size() || ids_[slot] != id || !live_[slot]) return false;
    live_[slot] = 0;
    ++dead_;
    return true;
  }

  bool mostly_dead() const { return dead_ > size(); }

  // The live rows alone. Stored patches have unit length, so they keep their bits.
  Entries packed() const {
    const Layout& layout = table_.layout;
    Entries fresh(layout);
    for (size_t slot = 0; slot < table_.slots; ++slot) {
      if (!live_[slot]) continue;
      const Segment& segment = table_.segments[slot / table_.segment_rows];
      const size_t row = slot % table_.segment_rows;
      uint8_t visible[kMaxPatches];
      for (size_t p = 0; p < layout.patches; ++p) visible[p] = segment.masks[row] >> p & 1;
      fresh.append({1, segment.vectors + row * layout.length, visible,
                    segment.attributes + row * layout.attributes},
                   &ids_[slot]);
    }
    return fresh;
  }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  static size_t rows_for(const Layout& layout) {
    const size_t rows = (size_t{1} << 22) / (layout.length + layout.attributes);  // 16 MB
    return round_up(std::clamp<size_t>(rows, 1, 1 << 16), kBlockRows);
  }

  // calloc, so that the pages of a segment cost nothing until they are filled.
  template <class T>
  T* zeros(size_t count) {
    size_t room = count * sizeof(T) + kLine;
    void* start = memory_.emplace_back(std::unique_ptr<void, Free>(std::calloc(room, 1))).get();
    if (!start) throw std::bad_alloc();
    return static_cast<T*>(std::align(kLine, count * sizeof(T), start, room));
  }

  // Makes every allocation that `slots` rows need, so that nothing can fail half-way later.
  void reserve(size_t slots) {
    const Layout& layout = table_.layout;
    const size_t rows = table_.segment_rows, groups = rows / kGroupRows;
    while (writable_.size() * rows < slots) {
      writable_.push_back({zeros<float>(rows * layout.length),
                           zeros<float>(rows * layout.attributes), zeros<uint64_t>(rows),
                           zeros<uint8_t>(groups * layout.coarse_bytes),
                           zeros<uint8_t>(groups * layout.fine_bytes)});
    }
    while (table_.segments.size() < writable_.size()) {
      const WritableSegment& s = writable_[table_.segments.size()];
      table_.segments.push_back({s.vectors, s.attributes, s.masks, s.coarse, s.fine});
    }
    const size_t room = slots + slots / 2;
    if (slots > ids_.capacity()) ids_.reserve(room);
    table_.ids = ids_.data();
    if (slots > live_.capacity()) live_.reserve(room);
    table_.live = live_.data();
  }

  Table table_;
  std::vector<std::unique_ptr<void, Free>> memory_;
  std::vector<WritableSegment> writable_;
  std::vector<int64_t> ids_;
  std::vector<uint8_t> live_;
  size_t dead_ = 0;
};

}  // namespace facesig::api
