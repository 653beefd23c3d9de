// facesig for C++ callers: exact search of signatures, with no Python.
//
// Bad arguments throw std::invalid_argument, and change nothing. Nothing that is passed in is
// written to, or kept after the call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace facesig {

// What every signature of a gallery has. Another system's embedding is one patch.
struct Shape {
  std::size_t patches;  // at most 64
  std::size_t numbers;  // in a patch
  std::size_t attributes = 0;
};

// Some signatures, as row-major arrays in the caller's memory.
struct Signatures {
  std::size_t count;
  const float* features;                  // (count, patches, numbers)
  const std::uint8_t* visible = nullptr;  // (count, patches), 0 for hidden; null if none is
  const float* attributes = nullptr;      // (count, attributes)
};

// score = the mean cosine of the patches visible in both + attribute_weight * attribute cosine
struct Matcher {
  float attribute_weight = 0.1f;        // unused if the shape has no attributes
  std::vector<double> per_attribute{};  // weights within the attribute cosine; empty for equal
};

struct Match {
  std::int64_t id;
  float score;
};
using Matches = std::vector<Match>;  // best first; among equal scores, the lower id first

// Signatures in memory. Any number of threads may search, add and remove at once. An entry that
// shares no visible patch with a probe is never a match.
class Gallery {
 public:
  explicit Gallery(Shape shape);
  Gallery(Gallery&&) noexcept;  // what is left behind can only be destroyed or assigned to
  Gallery& operator=(Gallery&&) noexcept;
  ~Gallery();

  Shape shape() const;
  std::size_t size() const;

  // Copies the signatures in, and returns their ids. Ids count from 0 and are never reused.
  std::vector<std::int64_t> add(Signatures signatures);

  // Returns how many of the ids were in the gallery.
  std::size_t remove(const std::vector<std::int64_t>& ids);

  // For each probe, its best k entries, or fewer if there are no more.
  std::vector<Matches> search(Signatures probes, std::size_t k, const Matcher& matcher = {}) const;

  // For each probe, every entry that scores at least `threshold`.
  std::vector<Matches> range_search(Signatures probes, float threshold,
                                    const Matcher& matcher = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The (probes.count, others.count) scores; minus infinity where no patch is visible in both.
std::vector<float> scores(Shape shape, Signatures probes, Signatures others,
                          const Matcher& matcher = {});

struct Runtime {
  std::string simd;  // the instruction set in use
  int threads;       // that a call from this thread may use
};
Runtime runtime();

}  // namespace facesig
