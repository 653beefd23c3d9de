// Exact search: the rows that scoring every row would give, best first, and the lower id in a tie.
//
// A scan (scanner.h) bounds every score from integer codes, and lists the rows whose bound reaches
// the probe's cutoff. The cutoff is the caller's threshold, or an estimate of the k-th best score.
// The listed rows are then scored in float32 (ranker.h). If k of them reach the cutoff, no row that
// was left out can be a hit. If not, which takes contrived data, that probe is searched again
// without the codes.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "search/table.h"

namespace facesig {

struct Hit {
  float score;
  int64_t id, slot;
};

struct Slots {
  const int64_t* values;  // ascending
  size_t count;
};

struct Query {
  size_t k = std::numeric_limits<size_t>::max();
  float floor = std::numeric_limits<float>::lowest();  // so -inf is never a hit
  bool screen = true;              // off where there are no codes, and for tests and benchmarks
  const float* floors = nullptr;   // (probes), each one's own, where that is above `floor`
  std::optional<Slots> only = {};  // the rows to search, in place of the live ones
  // (slots): a person's number, or -1 for a person alone. Each then gives only their best row.
  // It needs the cosine metric.
  const int32_t* people = nullptr;
};

// Gets each probe's hits once, from any thread. It may take the vector's contents.
using HitSink = std::function<void(size_t probe, std::vector<Hit>& hits)>;

// Whether so many probes, whose lowest floor this is, would use a table's sketch.
bool uses_sketch(const Layout& layout, size_t probes, float floor);

// Returns how many pairs had to be scored in float32.
size_t search(const Context& context, const Table& table, const Batch& probes,
              const Matching& matching, Query query, const HitSink& sink);

}  // namespace facesig
