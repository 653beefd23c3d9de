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
constexpr std::chrono::microseconds kSpinFor{100};  // a few times what sleeping and waking cost
constexpr double kWorkPerThread = 0.9e6;  // a few times what it costs the caller to wake a thread

thread_local Tasks* team_tasks = nullptr;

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
// would hang. A leader made in this process has no such past, whoever else used OpenMP. Without
// OpenMP, each helper is a leader that works alone.
class Leader {
 public:
  Leader() {
    std::thread([this] { serve(); }).detach();
  }

  void offer(const std::function<void()>& job) {
    job_ = &job;
    announce(State::offered);
  }

  // A job that it has not begun is taken back, so that nobody waits for a thread to wake.
  bool finished_within(std::chrono::milliseconds time) {
    const auto idle = [this] { return state_ == State::idle; };
    if (change(State::offered, State::idle) || spin_until(idle)) return true;
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, idle);
  }

 private:
  enum class State { idle, offered, working };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void announce(State state) {
    state_ = state;
    {
      std::lock_guard lock(mutex_);
    }  // whoever saw the old state is now waiting
    changed_.notify_all();
  }

  void serve() {
    for (;;) {
      if (!spin_until([this] { return state_ == State::offered; })) {
        std::unique_lock lock(mutex_);
        // Even if the job is gone by then, it spins again: another is likely to follow.
        if (state_ != State::offered) changed_.wait(lock);
      }
      if (!change(State::offered, State::working)) continue;
      (*job_)();
      announce(State::idle);
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<State> state_{State::idle};
  const std::function<void()>* job_ = nullptr;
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
  const auto work = [&] {
    team_tasks = &tasks;
    guarded([&] { worker(tasks); });
    team_tasks = nullptr;
  };
  const std::function<void()> job = [&] {
    if (tasks.threads() == 2) return work();
#ifdef _OPENMP
#pragma omp parallel num_threads(int(tasks.threads() - 1))
#endif
    work();
  };
  std::vector<Leader*> leaders(kOpenMp ? 1 : tasks.threads() - 1);
  std::generate(leaders.begin(), leaders.end(), borrow_leader);
  for (Leader* leader : leaders) leader->offer(job);
  work();
  for (Leader* leader : leaders) {
    while (!leader->finished_within(kPollEvery)) guarded([&] { tasks.running(); });
    return_leader(leader);
  }
  if (failure) std::rethrow_exception(failure);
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

bool Tasks::next_of(size_t thread, size_t& task) {
  if (threads_ == 1) return next(task);
  for (size_t i = 0; i < threads_ && running(); ++i) {
    const size_t stretch = (thread + i) % threads_;
    task = count_ * stretch / threads_ + taken_[stretch].count++;
    if (task < count_ * (stretch + 1) / threads_) return true;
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
