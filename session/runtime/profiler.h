#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "sluice/session/runtime/plan.h"
#include "sluice/session/session.h"

namespace sluice {

/// Collects the time of each task of one run, from any thread.
class Profiler {
 public:
  void time(const Plan::Description& task, const std::function<void()>& work);

  /// By thread, then by start.
  std::vector<KernelTime> times() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Event {
    KernelTime time;
    std::thread::id thread;
  };

  Clock::time_point start_ = Clock::now();
  std::thread::id caller_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace sluice
