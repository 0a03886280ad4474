#include "sluice/core/workers.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "sluice/core/cpu.h"
#include "sluice/core/cpu_quota.h"

namespace sluice {
namespace {

// Long enough to bridge what a training loop does between two steps.
constexpr auto kPollingBeforeSleep = std::chrono::milliseconds(1);

std::atomic<int> processes_on_our_cores = 1;

// Polls until `done()` or until `patience` is over, and says which. It yields now and then, so that
// it costs little when another process wants the core.
template <class Done>
bool poll(const Done& done, std::chrono::nanoseconds patience = std::chrono::nanoseconds::max()) {
  constexpr int kPollsPerYield = 512;
  std::chrono::steady_clock::time_point start;
  for (int round = 0;; ++round) {
    for (int i = 0; i < kPollsPerYield; ++i) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) start = now;
    if (now - start > patience) return false;
    std::this_thread::yield();
  }
}

// One thread, and the cache line through which it is handed a part.
class alignas(128) Helper {
 public:
  using Call = void (*)(const void*, int);

  explicit Helper(int part) : part_(part), thread_([this] { serve(); }) {}
  ~Helper() {
    signal(kStopping);
    thread_.join();
  }

  void post(Call call, const void* task) {
    call_ = call;
    task_ = task;
    signal(kPosted);
  }

  // Waits for the posted part, or runs it here if the thread hasn't begun it.
  std::exception_ptr finish() {
    if (!run_if_posted()) poll([&] { return state_.load(std::memory_order_acquire) != kRunning; });
    return error_ ? std::exchange(error_, nullptr) : nullptr;
  }

 private:
  enum State { kIdle, kAsleep, kPosted, kRunning, kStopping };

  void signal(State state) {
    if (state_.exchange(state) == kAsleep) state_.notify_one();
  }

  bool run_if_posted() {
    State expected = kPosted;
    if (state_.load(std::memory_order_relaxed) != kPosted ||
        !state_.compare_exchange_strong(expected, kRunning)) {
      return false;
    }
    try {
      call_(task_, part_);
    } catch (...) {
      error_ = std::current_exception();
    }
    state_.store(kIdle, std::memory_order_release);
    return true;
  }

  void serve() {
    const FlushDenormals flush;
    const auto is_called = [&] {
      const State state = state_.load(std::memory_order_relaxed);
      return state == kPosted || state == kStopping;
    };
    while (state_.load(std::memory_order_relaxed) != kStopping) {
      State idle = kIdle;
      if (poll(is_called, kPollingBeforeSleep)) {
        run_if_posted();
      } else if (state_.compare_exchange_strong(idle, kAsleep)) {
        state_.wait(kAsleep);
      }
    }
  }

  std::atomic<State> state_ = kIdle;
  Call call_ = nullptr;
  const void* task_ = nullptr;
  std::exception_ptr error_;
  int part_;
  std::thread thread_;
};

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  static const double quota = cpu_quota();
  const auto usable = static_cast<int>(std::lround(std::min<double>(cores, quota)));
  return std::max(1, usable / processes_on_our_cores);
}

void share_cores(int processes) { processes_on_our_cores = std::max(processes, 1); }

class Workers::Pool {
 public:
  // Takes the pool, with at least `count` helpers, unless it is taken or they can't be started.
  bool take(int count) {
    if (is_taken.exchange(true, std::memory_order_acquire)) return false;
    try {
      while (std::ssize(helpers) < count) {
        helpers.push_back(std::make_unique<Helper>(static_cast<int>(helpers.size()) + 1));
      }
      return true;
    } catch (const std::exception&) {
      is_taken.store(false, std::memory_order_release);
      return false;
    }
  }

  std::atomic<bool> is_taken = false;
  // Helper i runs part i + 1.
  std::vector<std::unique_ptr<Helper>> helpers;
};

Workers::Workers(int count) : count_(std::max(count, 1)), pool_(std::make_unique<Pool>()) {}

Workers::~Workers() = default;

Workers& Workers::serial() {
  static Workers one(1);
  return one;
}

void Workers::fork(int parts, void (*call)(const void*, int), const void* task) {
  if (parts > count_ || !pool_->take(parts - 1)) {
    for (int part = 0; part < parts; ++part) call(task, part);
    return;
  }
  auto& helpers = pool_->helpers;
  std::exception_ptr error;
  for (int i = 0; i < parts - 1; ++i) helpers[i]->post(call, task);
  try {
    call(task, 0);
  } catch (...) {
    error = std::current_exception();
  }
  for (int i = 0; i < parts - 1; ++i) {
    std::exception_ptr theirs = helpers[i]->finish();
    if (!error) error = std::move(theirs);
  }
  pool_->is_taken.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
}

}  // namespace sluice
