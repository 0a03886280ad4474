#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

namespace sluice {

/// The cores that this process may use, given its affinity and its container's CPU quota.
int available_cores();

/// Says that this many processes run on the same cores, so that `available_cores` gives this one's
/// part of them.
void share_cores(int processes);

/// The part `part` of [0, n) cut into `parts` even ranges, each a multiple of `unit` but the last.
struct Range {
  static Range share(int64_t n, int part, int parts, int64_t unit = 1) {
    const int64_t units = (n + unit - 1) / unit;
    return {std::min(n, units * part / parts * unit),
            std::min(n, units * (part + 1) / parts * unit)};
  }
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

/// Fork and join over a fixed number of threads, of which the caller is the first.
///
/// Part `i` normally runs on thread `i`, so a kernel that cuts its data the same way in each step
/// finds it in that core's cache. But when a thread is late or another caller has the pool, the
/// caller runs the parts itself, in turn: parts must never wait for each other.
/// A fork and join costs about a microsecond, so a part should have several of work.
class Workers {
 public:
  /// Threads start at the first fork, so one worker means that none is ever started.
  explicit Workers(int count);
  ~Workers();

  /// The calling thread alone.
  static Workers& serial();

  int count() const { return count_; }

  /// Calls `task(part)` for each part in [0, parts), where `parts <= count()`.
  /// If parts throw, the lowest one's exception comes out once all have ended.
  template <class Task>
  void run(int parts, const Task& task) {
    if (parts <= 1) {
      task(0);
    } else {
      fork(
          parts, [](const void* erased, int part) { (*static_cast<const Task*>(erased))(part); },
          &task);
    }
  }

  /// How many parts `n` items make if each part should have at least `grain` of them.
  int parts_for(int64_t n, int64_t grain) const {
    return static_cast<int>(std::clamp<int64_t>(n / std::max<int64_t>(grain, 1), 1, count_));
  }

  /// Calls `task(range, part)` on even shares of [0, n) that have at least `grain` items each.
  template <class Task>
  void for_ranges(int64_t n, int64_t grain, const Task& task) {
    const int parts = parts_for(n, grain);
    run(parts, [&](int part) { task(Range::share(n, part, parts), part); });
  }

 private:
  class Pool;

  void fork(int parts, void (*call)(const void*, int), const void* task);

  int count_;
  std::unique_ptr<Pool> pool_;
};

}  // namespace sluice
