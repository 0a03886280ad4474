#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sluice/graph/runner.h"

namespace sluice {

struct ConfigProto {
  /// Threads that work on a run, counting the caller. 0 means one for each available core.
  int intra_op_parallelism_threads = 0;
  /// Accepted for ported programs, and without effect: a plan has no scheduler and one device.
  int inter_op_parallelism_threads = 0;
  bool allow_soft_placement = false;
  bool log_device_placement = false;
  std::map<std::string, int> device_count{};
  struct GpuOptions {
    bool allow_growth = false;
    double per_process_gpu_memory_fraction = 0;
  } gpu_options{};

  /// A run that takes longer throws `DeadlineExceededError`. 0 means no limit.
  int64_t operation_timeout_in_ms = 0;
  /// False, or `SLUICE_REWRITES=0` in the environment, turns off rewrites that are only for speed.
  bool rewrites = true;
  /// Makes a run throw at the first op that makes a NaN, and name it. Slow.
  bool check_nans = false;
};

/// Everything that a session keeps from run to run.
struct SessionState {
  /// By node name, without `:0`. Only those that are initialised.
  std::map<std::string, Array> variables;
  /// The positions of random streams.
  std::map<std::string, int64_t> counters;
};

/// One kernel's part in a profiled run.
struct KernelTime {
  std::string op;
  /// The node that it came from.
  std::string name;
  /// The dtypes and shapes of its inputs and outputs.
  std::string signature;
  int thread = 0;
  /// 0, or how many steps that run plans of their own it lies inside.
  int depth = 0;
  double start_us = 0;
  double duration_us = 0;
};

/// Runs a graph and holds its variables' values. Any number of threads may call `run` at once.
class Session : public Runner {
 public:
  explicit Session(const ConfigProto& config = {});
  explicit Session(const Graph& graph, const ConfigProto& config = {});
  ~Session() override;

  /// Computes one tensor, or runs one operation. The result is the caller's.
  template <std::convertible_to<Fetch> One>
  Array run(const One& fetch, const FeedDict& feeds = {}) {
    return std::move(run({Fetch(fetch)}, feeds)[0]);
  }
  /// `auto [_, cost] = sess.run({train, loss}, {{x, images}, {y, labels}});`
  template <size_t N>
  std::array<Array, N> run(const Fetch (&fetches)[N], const FeedDict& feeds = {}) {
    std::array<Array, N> results;
    run_into(fetches, feeds, results);
    return results;
  }
  template <std::convertible_to<Fetch> Each>
  std::vector<Array> run(const std::vector<Each>& fetches, const FeedDict& feeds = {}) {
    std::vector<Array> results(fetches.size());
    if constexpr (std::same_as<Each, Fetch>) {
      run_into(fetches, feeds, results);
    } else {
      run_into(std::vector<Fetch>(fetches.begin(), fetches.end()), feeds, results);
    }
    return results;
  }
  void run_into(std::span<const Fetch> fetches, std::span<const Feed> feeds,
                std::span<Array> results) override;

  /// Sets a variable without adding a node. The value is copied, and converted as a feed is.
  void load(const Variable& variable, const Array& value) override;

  /// Lends `reader` a consistent state, without copying it. Runs that write wait until it returns,
  /// and it must keep none of the arrays.
  void read_state(const std::function<void(const SessionState&)>& reader) const;
  /// Sets the variables and counters that `state` has, all or nothing, and takes over its arrays.
  void write_state(SessionState state);

  /// Runs once, as `run` does, and times each kernel.
  std::vector<KernelTime> profile(const std::vector<Fetch>& fetches, const FeedDict& feeds = {});
  /// The plan that `run` would use, in Graphviz's language.
  std::string plan_as_graphviz(const std::vector<Fetch>& fetches, const FeedDict& feeds = {});

  Graph graph() const;
  /// How many threads a run may use, the caller's included.
  int threads() const;
  /// Frees the variables, plans and threads now. A later run throws.
  void close();

 private:
  class Engine;

  Engine& engine() const;

  std::unique_ptr<Engine> engine_;
};

/// A session that is its thread's default for as long as it lives.
class InteractiveSession : public Session {
 public:
  using Session::Session;

 private:
  Scope default_session_ = as_default();
};

}  // namespace sluice
