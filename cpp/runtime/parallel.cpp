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
// Longer than Python takes between two searches, or two shards, so that helpers stay awake.
constexpr std::chrono::microseconds kSpinFor{400};
constexpr double kWorkPerThread = 0.9e6;  // a few times what it costs the caller to wake a thread

thread_local Tasks* team_tasks = nullptr;
thread_local size_t team_number = 0;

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

template <class Ready>
bool spin_until(Ready ready) {
  static const bool passive = [] {
    const char* const policy = std::getenv("OMP_WAIT_POLICY");
    return policy && (*policy == 'p' || *policy == 'P');
  }();
  const auto start = std::chrono::steady_clock::now();
  while (!ready()) {
    if (passive || std::chrono::steady_clock::now() - start > kSpinFor) return false;
  }
  return true;
}

// A thread that starts parallel regions to help callers. libgomp ties its workers to the thread
// that started them, and they are gone after fork(), so a region started from the forking thread
// would hang. A leader is started after the fork, so it gets new workers, whoever else used OpenMP.
// Without OpenMP, each helper is a leader that works alone.
class Leader {
 public:
  using Job = std::function<void(size_t member)>;

  Leader() {
    std::thread([this] { serve(); }).detach();
  }

  // libgomp ends the threads that a smaller region leaves idle, and a larger one then starts new
  // ones. So a team only grows, within the limit, and members who are not needed do nothing.
  void offer(const Job& job, size_t members, size_t limit) {
    job_ = &job;
    largest_ = std::max(members, std::min(largest_, limit));
    members_ = members == 1 ? 1 : largest_;
    ++turn_;
    notify();
  }

  // From here on no member joins in. So the caller never waits for a thread to wake, nor for
  // OpenMP's barrier, which needs them all.
  void withdraw() { ++turn_; }

  bool finished_within(std::chrono::milliseconds time) {
    const auto finished = [this] { return working_ == 0; };
    if (spin_until(finished)) return true;
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, finished);
  }

 private:
  void notify() {
    {
      std::lock_guard lock(mutex_);
    }  // whoever saw the old state is now waiting
    changed_.notify_all();
  }

  void help(uint64_t turn, size_t member) {
    if (turn_ != turn) return;
    ++working_;
    if (turn_ == turn) (*job_)(member);
    if (--working_ == 0 && turn_ != turn) notify();
  }

  void serve() {
    for (uint64_t served = 0, turn;;) {
      const auto offered = [&] { return (turn = turn_) % 2 && turn != served; };
      if (!spin_until(offered)) {
        std::unique_lock lock(mutex_);
        // Even if the job is gone by then, it spins again: another is likely to follow.
        if (!offered()) changed_.wait(lock);
        continue;
      }
      served = turn;
#ifdef _OPENMP
      if (const int members = int(members_); members > 1) {
#pragma omp parallel num_threads(members)
        help(served, size_t(omp_get_thread_num()));
        continue;
      }
#endif
      help(served, 0);
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  size_t largest_ = 0;
  alignas(64) std::atomic<uint64_t> turn_{0};  // odd while a job is on offer
  std::atomic<size_t> members_{0};
  const Job* job_ = nullptr;
  alignas(64) std::atomic<size_t> working_{0};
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

// Asking the system takes a tenth of the smallest job that is shared.
int recent_processors() {
  thread_local std::chrono::steady_clock::time_point stale{};
  thread_local int count = 0;
  if (const auto now = std::chrono::steady_clock::now(); now >= stale)
    count = processors(), stale = now + std::chrono::milliseconds(1);
  return count;
}

int threads_among(int (*at_hand)()) {
  static const bool chosen = std::getenv("OMP_NUM_THREADS") != nullptr;
  static const int quota = cpu_quota();
  return chosen ? limit() : std::min({limit(), at_hand(), quota});
}

void run_team(Tasks& tasks, const std::function<void(Tasks&)>& worker) {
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
  const auto work = [&](size_t number) {
    if (number >= tasks.threads()) return;
    team_tasks = &tasks, team_number = number;
    guarded([&] { worker(tasks); });
    team_tasks = nullptr;
  };
  const size_t helpers = tasks.threads() - 1;
  std::vector<std::pair<Leader*, Leader::Job>> leaders(kOpenMp ? 1 : helpers);
  for (size_t i = 0; i < leaders.size(); ++i)
    leaders[i] = {borrow_leader(), [&work, i](size_t member) { work(1 + i + member); }};
  const size_t limit = size_t(threads_among(recent_processors) - 1);
  for (auto& [leader, job] : leaders) leader->offer(job, kOpenMp ? helpers : 1, limit);
  work(0);
  for (auto& [leader, job] : leaders) leader->withdraw();
  // The last is returned first, so that each gets the same number next time.
  for (auto last = leaders.rbegin(); last != leaders.rend(); ++last) {
    while (!last->first->finished_within(kPollEvery)) guarded([&] { tasks.running(); });
    return_leader(last->first);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

int thread_count() { return threads_among(processors); }

void set_thread_count(int threads) { set_limit(std::max(threads, 1)); }

bool Tasks::running() {
  if (outer_) return outer_->running();
  if (cancelled_.load(std::memory_order_relaxed)) return false;
  if (poll_ && std::this_thread::get_id() == caller_) {
    const auto now = std::chrono::steady_clock::now();
    if (polled_ == decltype(polled_){}) polled_ = now;
    if (now - polled_ >= kPollEvery) {
      (*poll_)();
      polled_ = std::chrono::steady_clock::now();
    }
  }
  return true;
}

size_t Tasks::join() const { return threads_ == 1 ? 0 : team_number; }

bool Tasks::next_of(size_t thread, size_t& task) {
  if (threads_ == 1) return next(task);
  if (!running()) return false;
  for (size_t i = 0; i < threads_; ++i) {
    const size_t stretch = (thread + i) % threads_;
    const size_t first = count_ * stretch / threads_, end = count_ * (stretch + 1) / threads_;
    // Every thread ends by trying every stretch. Unlike writes, their reads need not take turns.
    std::atomic<size_t>& taken = taken_[stretch].count;
    if (first + taken.load(std::memory_order_relaxed) < end && (task = first + taken++) < end)
      return true;
  }
  return false;
}

size_t threads_for(size_t count, double work) {
  const double useful = std::min(double(count), work / kWorkPerThread);
  return useful < 2 || team_tasks
             ? 1
             : size_t(std::min(useful, double(threads_among(recent_processors))));
}

void run_parallel(const Context& context, size_t count, double work,
                  const std::function<void(Tasks&)>& worker) {
  if (count == 0) return;
  const bool polls = context.poll && work >= 16 * kWorkPerThread;
  Tasks tasks(count, threads_for(count, work), polls ? &context.poll : nullptr, team_tasks);
  tasks.threads() == 1 ? worker(tasks) : run_team(tasks, worker);
}

}  // namespace facesig
