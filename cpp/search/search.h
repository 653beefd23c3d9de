// Exact search: the rows that scoring every row would give, best first, and the lower id in a tie.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "kernels/score.h"
#include "search/collector.h"

namespace facesig {

// The rows to search. A row's place is its slot: segment `slot / segment_rows` holds it.
struct Table {
  Layout layout;
  size_t segment_rows;  // a multiple of kBlockRows
  std::vector<Segment> segments;
  size_t slots;
  const int64_t* ids;   // (slots), to break ties; null if a row's id is its slot
  const uint8_t* live;  // (slots), 0 for a row to leave out; null if there is none
};

struct Query {
  size_t k = std::numeric_limits<size_t>::max();
  float floor = std::numeric_limits<float>::lowest();  // so -inf is never a hit
  bool screen = true;                                  // off, for tests and benchmarks
  const float* floors = nullptr;  // (probes), each one's own, where that is above `floor`
};

// Gets each probe's hits once, from any thread. It may take the vector's contents.
using HitSink = std::function<void(size_t probe, std::vector<Hit>& hits)>;

// Returns how many pairs had to be scored in float32.
size_t search(const Context& context, const Table& table, const Batch& probes,
              const Matching& matching, Query query, const HitSink& sink);

}  // namespace facesig
