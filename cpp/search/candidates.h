// Rows that the screen could not rule out. They wait, because a later bar drops most of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/spin_lock.h"

namespace facesig {

struct Candidate {
  float upper, estimate;
  int64_t slot;
};

inline constexpr auto weaker = [](const Candidate& a, const Candidate& b) {
  return a.upper < b.upper;
};

// One thread's candidates for one probe. Sharing them as they come costs more than the scan.
class Waiting {
 public:
  void add(Candidate candidate, float bar) {
    (candidate.estimate >= bar ? likely_ : others_).push_back(candidate);
  }

  // Those expected to beat the bar: scoring them is what raises it.
  size_t likely() const { return likely_.size(); }

  // Calls score(candidate), best first, for as long as a likely one still is.
  template <class Bar, class Score>
  void settle_likely(Bar bar, Score score) {
    std::sort(likely_.rbegin(), likely_.rend(), weaker);
    for (const Candidate& candidate : likely_) {
      candidate.estimate >= bar() ? score(candidate) : others_.push_back(candidate);
    }
    likely_.clear();
  }

  // Whether there are too many, even without those that the bar has overtaken.
  bool crowded(size_t room, float bar) {
    if (likely_.size() + others_.size() < room) return false;
    drop_below(bar);
    return others_.size() > room / 2;
  }

  // Gives up all that may still be hits, the best last.
  std::vector<Candidate> release(float bar) {
    drop_below(bar);
    std::sort(others_.begin(), others_.end(), weaker);
    return std::exchange(others_, {});
  }

 private:
  void drop_below(float bar) {
    others_.insert(others_.end(), likely_.begin(), likely_.end());
    likely_.clear();
    const auto beaten = [=](const Candidate& candidate) { return candidate.upper < bar; };
    others_.erase(std::remove_if(others_.begin(), others_.end(), beaten), others_.end());
  }

  std::vector<Candidate> likely_, others_;
};

// One probe's candidates that must now be scored, by whichever threads are free.
class alignas(64) Due {
 public:
  void merge(const std::vector<Candidate>& sorted) {
    if (sorted.empty()) return;
    std::lock_guard lock(mutex_);
    const auto added = queue_.insert(queue_.end(), sorted.begin(), sorted.end());
    std::inplace_merge(queue_.begin(), added, queue_.end(), weaker);
  }

  // Takes up to `most` of the best, if they reach the bar, and says how many.
  size_t take(float bar, size_t most, Candidate* out) {
    std::lock_guard lock(mutex_);
    size_t count = 0;
    for (; count < most && !queue_.empty() && queue_.back().upper >= bar; queue_.pop_back())
      out[count++] = queue_.back();
    if (count < most) queue_ = std::vector<Candidate>();
    return count;
  }

 private:
  SpinLock mutex_;
  std::vector<Candidate> queue_;  // the best last
};

}  // namespace facesig
