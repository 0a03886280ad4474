#include "sluice/session/runtime/profiler.h"

#include <algorithm>
#include <tuple>

namespace sluice {

void Profiler::time(const Plan::Description& task, const std::function<void()>& work) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  const Clock::time_point begin = Clock::now();
  work();
  const Clock::time_point end = Clock::now();
  KernelTime time{.op = task.op,
                  .name = task.origin != nullptr ? task.origin->name : "",
                  .signature = task.signature,
                  .start_us = Microseconds(begin - start_).count(),
                  .duration_us = Microseconds(end - begin).count()};
  const std::lock_guard lock(mutex_);
  events_.push_back({std::move(time), std::this_thread::get_id()});
}

std::vector<KernelTime> Profiler::times() const {
  std::vector<std::thread::id> threads{caller_};
  std::vector<KernelTime> times;
  for (const Event& event : events_) {
    if (std::ranges::count(threads, event.thread) == 0) threads.push_back(event.thread);
    times.emplace_back(event.time).thread =
        static_cast<int>(std::ranges::find(threads, event.thread) - threads.begin());
  }
  std::ranges::sort(times, {}, [](const KernelTime& time) {
    return std::tuple(time.thread, time.start_us, -time.duration_us);
  });
  // A task lies inside those of its thread that are still going on. Other threads work only inside
  // a task of the caller's.
  std::vector<const KernelTime*> open;
  for (KernelTime& time : times) {
    std::erase_if(open, [&](const KernelTime* outer) {
      return outer->thread != time.thread || outer->start_us + outer->duration_us <= time.start_us;
    });
    time.depth = static_cast<int>(open.size()) + (time.thread > 0 ? 1 : 0);
    open.push_back(&time);
  }
  return times;
}

}  // namespace sluice
