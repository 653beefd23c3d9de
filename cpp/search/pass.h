// One pass of some probes over a table, and the rows that a thread has listed for them.
#pragma once

#include <atomic>
#include <cmath>

#include "search/probe_codes.h"
#include "search/search.h"

namespace facesig {

struct Pass {
  const Context& context;
  const Table& table;
  const Query& query;
  const size_t rows;  // to be scanned
  const size_t first;
  const Probes probes;
  const bool attribute_codes;
  std::unique_ptr<ProbeCodes> codes = {}, sketch_codes = {};  // neither for a plain scan
  std::atomic<size_t> scored{0};

  // Whether there is a k-th best score for a cutoff to follow.
  bool ranked() const { return query.k < rows; }

  float floor(size_t p) const {
    if (!probes.masks[p]) return HUGE_VALF;  // it has no hit, and so would never get a cutoff
    return query.floors ? std::max(query.floor, query.floors[first + p]) : query.floor;
  }
};

// For each probe, its candidates and its cutoff. Every row that is not listed scores below that.
class Shortlists {
 public:
  explicit Shortlists(const Pass& pass)
      : lists_(pass.probes.count), cutoffs_(pass.probes.count), rooms_(pass.probes.count) {
    const size_t k = pass.ranked() ? pass.query.k : 0;
    const size_t limit = 3 * k + (pass.codes ? 16 : 256);
    const size_t places = places_for(std::min(pass.rows, limit + 3 * k + 32));
    first_rooms_ = Buffer<float>(3 * places * pass.probes.count);
    for (size_t p = 0; p < pass.probes.count; ++p) {
      lists_[p] = list_in(&first_rooms_[3 * places * p], places);
      cutoffs_[p] = pass.floor(p);
      rooms_[p].limit = limit, rooms_[p].places = places;
    }
  }

  Candidates& operator[](size_t p) const { return lists_[p]; }
  float* cutoffs() const { return cutoffs_.data(); }

  // A list that is not full has room for a block more.
  bool full(size_t p) const { return lists_[p].size >= rooms_[p].limit; }

  void set_limit(size_t p, size_t limit) {
    Room& room = rooms_[p];
    room.limit = limit;
    if (places_for(limit) <= room.places) return;
    room.places = places_for(limit + limit / 2);
    Buffer<float> memory(3 * room.places);
    const Candidates old = lists_[p];
    Candidates& list = lists_[p] = list_in(memory.data(), room.places);
    list.size = old.size;
    std::copy_n(old.uppers, old.size, list.uppers);
    std::copy_n(old.likely_lows, old.size, list.likely_lows);
    std::copy_n(old.slots, old.size, list.slots);
    room.memory = std::move(memory);
  }

  static Candidates list_in(float* memory, size_t places) {
    return {memory, memory + places, reinterpret_cast<uint32_t*>(memory + 2 * places), 0};
  }

 private:
  struct Room {
    size_t limit, places;
    Buffer<float> memory;  // once it has outgrown its first room
  };

  static size_t places_for(size_t limit) { return round_up(limit + kBlockRows + kSpare, 16); }

  Buffer<Candidates> lists_;
  Buffer<float> cutoffs_, first_rooms_;
  std::vector<Room> rooms_;
};

}  // namespace facesig
