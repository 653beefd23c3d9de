#include "runtime/parallel.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/quota.h"

#ifdef _OPENMP
#include <omp.h>
#endif
#ifndef _WIN32
#include <pthread.h>
#endif

namespace facesig {
namespace {

constexpr std::chrono::milliseconds kPollEvery{50};
constexpr double kWorkPerThread = 4e6;  // about as long as it takes to wake a thread

#ifdef _OPENMP
constexpr bool kOpenMp = true;

int processors() { return omp_get_num_procs(); }
int limit() { return omp_get_max_threads(); }
void set_limit(int threads) { omp_set_num_threads(threads); }
#else
constexpr bool kOpenMp = false;
thread_local int own_limit = 0;

int processors() {
  static const int count = std::max(int(std::thread::hardware_concurrency()), 1);
  return count;
}

int limit() {
  static const int usual = [] {
    const char* const text = std::getenv("OMP_NUM_THREADS");
    const int asked = text ? std::atoi(text) : 0;
    return asked > 0 ? asked : processors();
  }();
  return own_limit ? own_limit : usual;
}

void set_limit(int threads) { own_limit = threads; }
#endif

// A thread that starts parallel regions for callers. libgomp ties its workers to the thread that
// started them, and they are gone after fork(), so a region started from the forking thread would
// hang. A leader made in this process has no such past, whoever else used OpenMP. It also leaves
// the caller free to poll. Without OpenMP, a team is that many leaders, each working alone.
class Leader {
 public:
  Leader() {
    std::thread([this] { serve(); }).detach();
  }

  void start(std::function<void()> job) {
    std::unique_lock lock(mutex_);
    job_ = std::move(job);
    lock.unlock();
    changed_.notify_one();
  }

  bool finished_within(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, [this] { return !job_; });
  }

 private:
  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return bool(job_); });
      lock.unlock();
      job_();
      lock.lock();
      job_ = nullptr;
      lock.unlock();
      changed_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> job_;
};

// Never destroyed: leaders sleep in it until the process ends.
struct IdleLeaders {
  std::mutex mutex;
  std::vector<Leader*> leaders;
};

IdleLeaders* idle = [] {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { idle = new IdleLeaders; });
#endif
  return new IdleLeaders;
}();

Leader* borrow_leader() {
  std::lock_guard lock(idle->mutex);
  if (idle->leaders.empty()) return new Leader;
  Leader* leader = idle->leaders.back();
  idle->leaders.pop_back();
  return leader;
}

void return_leader(Leader* leader) {
  std::lock_guard lock(idle->mutex);
  idle->leaders.push_back(leader);
}

void run_team(const Context& context, Tasks& tasks, const std::function<void(Tasks&)>& worker) {
  std::mutex mutex;
  std::exception_ptr failure;
  const auto guarded = [&](const auto& step) {
    try {
      step();
    } catch (...) {
      tasks.cancel();
      std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  const auto job = [&] {
#ifdef _OPENMP
#pragma omp parallel num_threads(int(tasks.threads()))
#endif
    guarded([&] { worker(tasks); });
  };
  std::vector<Leader*> leaders(kOpenMp ? 1 : tasks.threads());
  std::generate(leaders.begin(), leaders.end(), borrow_leader);
  for (Leader* leader : leaders) leader->start(std::cref(job));
  for (Leader* leader : leaders) {
    while (!leader->finished_within(kPollEvery)) {
      if (context.poll && tasks.running()) guarded(context.poll);
    }
    return_leader(leader);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

int thread_count() {
  static const bool chosen = std::getenv("OMP_NUM_THREADS") != nullptr;
  static const int quota = cpu_quota();
  return chosen ? limit() : std::min({limit(), processors(), quota});
}

void set_thread_count(int threads) { set_limit(std::max(threads, 1)); }

bool Tasks::running() {
  if (poll_) {
    const auto now = std::chrono::steady_clock::now();
    if (polled_ == decltype(polled_){}) polled_ = now;
    if (now - polled_ >= kPollEvery) {
      (*poll_)();
      polled_ = std::chrono::steady_clock::now();
    }
  }
  return !cancelled_.load(std::memory_order_relaxed);
}

void parallel(const Context& context, size_t count, double work,
              const std::function<void(Tasks&)>& worker) {
  if (count == 0) return;
  const double useful = std::min(double(count), work / kWorkPerThread);
  const int threads = useful < 2 ? 1 : int(std::min(useful, double(thread_count())));
  if (threads == 1) {
    Tasks tasks(count, 1, context.poll && work >= kWorkPerThread ? &context.poll : nullptr);
    return worker(tasks);
  }
  Tasks tasks(count, size_t(threads), nullptr);
  run_team(context, tasks, worker);
}

}  // namespace facesig
