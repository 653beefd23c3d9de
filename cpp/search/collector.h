// Gathers one probe's best rows from all threads. A scan knows nothing of top-k or range.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "runtime/spin_lock.h"

namespace facesig {

struct Hit {
  float score;
  int64_t id, slot;
};

// Keeps the best k rows that score at least `floor`. A range search has no limit on k.
//
// The bar is always the floor or the exact score of a k-th best row, so a row whose upper bound is
// below it can be dropped.
class alignas(64) Collector {
 public:
  void start(size_t k, float floor) {
    k_ = k;
    bar_.store(floor, std::memory_order_relaxed);
  }

  float bar() const { return bar_.load(std::memory_order_relaxed); }

  // Hold `mutex`.
  void offer(Hit hit) {
    if (!(hit.score >= bar())) return;
    if (hits_.size() < k_) {
      hits_.push_back(hit);
      if (hits_.size() < k_) return;
      std::make_heap(hits_.begin(), hits_.end(), better);
    } else if (better(hit, hits_.front())) {
      std::pop_heap(hits_.begin(), hits_.end(), better);
      hits_.back() = hit;
      std::push_heap(hits_.begin(), hits_.end(), better);
    }
    if (hits_.front().score > bar()) bar_.store(hits_.front().score, std::memory_order_relaxed);
  }

  // Best first.
  std::vector<Hit>& sorted_hits() {
    std::sort(hits_.begin(), hits_.end(), better);
    return hits_;
  }

  SpinLock mutex;

 private:
  static constexpr auto better = [](const Hit& a, const Hit& b) {
    return a.score != b.score ? a.score > b.score : a.id < b.id;
  };

  size_t k_ = 0;
  std::vector<Hit> hits_;                  // once there are k, a heap with the worst on top
  alignas(64) std::atomic<float> bar_{0};  // read for every block, so away from what is written
};

}  // namespace facesig
