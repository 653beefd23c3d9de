// Narrows shortlists down to hits: raises their cutoffs, scores what is left, and sorts it.
#pragma once

#include "search/pass.h"

namespace facesig {

// A hash table of each person's highest value, which keeps people in the order first seen.
class PersonBests {
 public:
  void clear(size_t most) {
    for (bits_ = 4; size_t{1} << bits_ < 4 * most;) ++bits_;
    std::fill_n(places_.room(size_t{1} << bits_), size_t{1} << bits_, 0);
    people_.room(most), values_.room(most + kSpare), size_ = 0;
  }

  // Records a value, and returns that person's highest so far.
  float offer(uint32_t person, float value) {
    size_t at = size_t(person * uint64_t{0x9e3779b97f4a7c15} >> (64 - bits_));
    while (places_[at] && people_[places_[at] - 1] != person)
      at = (at + 1) & ((size_t{1} << bits_) - 1);
    if (!places_[at]) people_[size_] = person, values_[size_] = value, places_[at] = ++size_;
    float& best = values_[places_[at] - 1];
    return best = std::max(best, value);
  }

  size_t size() const { return size_; }
  const float* values() const { return &values_[0]; }

 private:
  Scratch<uint32_t> places_, people_;
  Scratch<float> values_;
  uint32_t bits_ = 0, size_ = 0;
};

// It has scratch memory, so each thread needs its own.
class Ranker {
 public:
  Ranker(Pass& pass, Shortlists& lists)
      : pass_(pass), kernels_(pass.probes.level.search), lists_(lists), depth_(2 * pass.query.k) {}

  // Makes room in a full list by raising its cutoff. If over `most` remain, it scores them too.
  void prune(size_t p, size_t most);

  // Adds another thread's candidates.
  void merge(size_t p, const Shortlists& other);

  // Scores all that may be hits of probes [first, end).
  void rescore(size_t first, size_t end);

  // A rescored list's hits. They are the true ones unless the cutoff was guessed too high.
  std::vector<Hit>& hits(size_t p);

 private:
  struct Queued {
    uint32_t slot, probe, place;
  };

  uint32_t person(uint32_t slot) const;
  float kth_best(float* values, const Candidates& list);
  void raise_cutoff(size_t p);
  void drop_outscored(Candidates& list);
  void queue(size_t p, const float* values, float least);
  void score_queued(bool shared_rows);
  void sort_hits(const Candidates& list);

  Pass& pass_;
  const SearchKernels& kernels_;
  Shortlists& lists_;
  size_t depth_;  // how many rows it last took to find k people
  PersonBests bests_;
  Scratch<float> middles_, leaders_;
  Scratch<uint32_t> keys_;
  std::vector<Queued> queued_;
  std::vector<Hit> hits_;
};

}  // namespace facesig
