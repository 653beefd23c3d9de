// Gathers one probe's best rows from all threads. A scan knows nothing of top-k or range.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

namespace facesig {

struct Hit {
  float score;
  int64_t id, slot;
};

// A row that the screen could not rule out.
struct Candidate {
  float upper, estimate;
  int64_t slot;
};

// Keeps the best k rows that score at least `floor`. A range search has no limit on k.
//
// The bar is always the floor or the exact score of a k-th best row, so a candidate whose upper
// bound is below it can be dropped. Candidates wait, because most are dropped by a later bar.
// Hold `mutex` for everything but bar().
class alignas(64) Collector {
 public:
  void start(size_t k, float floor) {
    k_ = k;
    bar_.store(floor, std::memory_order_relaxed);
  }

  float bar() const { return bar_.load(std::memory_order_relaxed); }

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
    bar_.store(hits_.front().score, std::memory_order_relaxed);
  }

  void defer(Candidate candidate) {
    likely_ += candidate.estimate >= bar();
    waiting_.push_back(candidate);
    std::push_heap(waiting_.begin(), waiting_.end(), weaker);
  }

  // Whether enough likely hits are waiting that scoring them would raise the bar well.
  bool ripe() const { return likely_ / 2 >= k_; }

  // Drops what the bar has overtaken, and says if there are still too many.
  bool crowded(size_t room) {
    if (waiting_.size() < room) return false;
    const auto beaten = [this](const Candidate& candidate) { return candidate.upper < bar(); };
    waiting_.erase(std::remove_if(waiting_.begin(), waiting_.end(), beaten), waiting_.end());
    std::make_heap(waiting_.begin(), waiting_.end(), weaker);
    return waiting_.size() > room / 2;
  }

  // Takes the most promising candidate, if it may be a hit, or with `likely_only`, if it should be.
  bool take(bool likely_only, Candidate& best) {
    likely_ = 0;
    if (!waiting_.empty() && waiting_.front().upper < bar()) waiting_.clear();
    if (waiting_.empty() || (likely_only && waiting_.front().estimate < bar())) return false;
    std::pop_heap(waiting_.begin(), waiting_.end(), weaker);
    best = waiting_.back();
    waiting_.pop_back();
    return true;
  }

  // Best first.
  std::vector<Hit>& sorted_hits() {
    std::sort(hits_.begin(), hits_.end(), better);
    return hits_;
  }

  std::mutex mutex;

 private:
  static constexpr auto better = [](const Hit& a, const Hit& b) {
    return a.score != b.score ? a.score > b.score : a.id < b.id;
  };
  static constexpr auto weaker = [](const Candidate& a, const Candidate& b) {
    return a.upper < b.upper;
  };

  size_t k_ = 0, likely_ = 0;
  std::vector<Hit> hits_;  // once there are k, a heap with the worst on top
  std::vector<Candidate> waiting_;
  alignas(64) std::atomic<float> bar_{0};  // read for every block, so away from what is written
};

}  // namespace facesig
