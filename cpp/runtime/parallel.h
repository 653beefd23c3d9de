// Shares tasks among threads, in a way that survives fork() and can be interrupted.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>

#include "simd/dispatch.h"

namespace facesig {

// How to run one call.
struct Context {
  const Level* level = &default_level();
  // Called on the caller's thread about every 50 ms of a long call. Throwing abandons the call.
  std::function<void()> poll;
};

// The limit for this thread, which is OpenMP's in a build that has it. Unless OMP_NUM_THREADS is
// set, the CPUs at hand and a container's quota lower it.
int thread_count();

// Sets the limit for this thread.
void set_thread_count(int threads);

// Hands out 0, 1, 2, ... to whichever thread is free, so a stalled core delays nobody.
class Tasks {
 public:
  Tasks(size_t count, size_t threads, const std::function<void()>* poll)
      : count_(count), threads_(threads), poll_(poll) {}

  size_t threads() const { return threads_; }

  bool next(size_t& task) {
    return running() && (task = next_.fetch_add(1, std::memory_order_relaxed)) < count_;
  }
  // A long task asks this now and then.
  bool running();
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }

 private:
  const size_t count_, threads_;
  const std::function<void()>* const poll_;  // set when the caller's own thread does the work
  std::chrono::steady_clock::time_point polled_{};
  std::atomic<size_t> next_{0};
  std::atomic<bool> cancelled_{false};
};

// Runs `worker` once on each thread, and rethrows the first exception. `work`, a rough count of
// multiply-adds, keeps a small job on the caller's thread.
void parallel(const Context& context, size_t tasks, double work,
              const std::function<void(Tasks&)>& worker);

}  // namespace facesig
