// Shares tasks among threads, in a way that survives fork() and can be interrupted.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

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
  Tasks(size_t count, size_t threads, const std::function<void()>* poll, Tasks* outer)
      : count_(count),
        threads_(threads),
        poll_(poll),
        outer_(outer),
        taken_(threads > 1 ? threads : 0) {}

  size_t threads() const { return threads_; }

  bool next(size_t& task) {
    return running() && (task = next_.fetch_add(1, std::memory_order_relaxed)) < count_;
  }
  // This thread's number: 0 for the caller, and for a helper the same from one job to the next.
  size_t join() const;
  // In place of `next`, gives each thread a stretch of its own first. What it reads then follows
  // on, and may still be in its cache from the last call.
  bool next_of(size_t thread, size_t& task);
  // False once the job is cancelled. A long task should ask now and then.
  bool running();
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }

 private:
  const size_t count_, threads_;
  const std::function<void()>* const poll_;
  Tasks* const outer_;  // the job that this is one task of, if any
  const std::thread::id caller_ = std::this_thread::get_id();
  // What is written often has a cache line of its own.
  alignas(64) std::chrono::steady_clock::time_point polled_{};
  alignas(64) std::atomic<size_t> next_{0};
  struct alignas(64) Taken {
    std::atomic<size_t> count{0};
  };
  alignas(64) std::vector<Taken> taken_;  // of each stretch
  std::atomic<bool> cancelled_{false};
};

// How many threads `parallel` would use. `work`, a rough count of multiply-adds, keeps a small job
// on the caller's thread, and so does being inside another job.
size_t threads_for(size_t tasks, double work);

void run_parallel(const Context& context, size_t tasks, double work,
                  const std::function<void(Tasks&)>& worker);

// Runs `worker` on the caller's thread, and once on each other that wakes while there is work left.
// Rethrows the first exception.
template <class Worker>
void parallel(const Context& context, size_t tasks, double work, const Worker& worker) {
  run_parallel(context, tasks, work, std::cref(worker));  // a copy would be allocated
}

}  // namespace facesig
