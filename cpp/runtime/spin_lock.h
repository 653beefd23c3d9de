// A lock for sections of a few nanoseconds, where a mutex's sleep and wake-up would cost far more.
#pragma once

#include <atomic>
#include <thread>

namespace facesig {

class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) {
      for (int spins = 0; held_.load(std::memory_order_relaxed); ++spins) {
        if (spins > 4096) std::this_thread::yield();  // its holder may have lost its core
      }
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

}  // namespace facesig
