#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/workers.h"
#include "sluice/graph/op_context.h"

namespace sluice {

class Flow;
class Profiler;
struct OpDef;

/// Named positions that live in a session and are saved in its checkpoints, such as how far each
/// random stream has been read. They start at zero.
class Counters {
 public:
  /// The reference stays valid, so a kernel looks its counter up once, when it is bound.
  std::atomic<int64_t>& operator[](const std::string& name);
  std::map<std::string, int64_t> values() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::atomic<int64_t>> counters_;
};

/// What lasts for one `Session::run`.
struct RunState {
  /// Keeps a string that a kernel made until the run's results have been copied out.
  std::string_view keep(const std::string& text) {
    return keep(Array(text)).span<std::string_view>().front();
  }
  const Array& keep(Array array) { return kept.emplace_back(std::move(array)); }

  void check_deadline() const {
    require<errors::DeadlineExceededError>(
        !deadline || std::chrono::steady_clock::now() <= *deadline,
        "the run has passed its time limit");
  }

  std::vector<Array> kept;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  /// Where tensor arrays and stacks live if the planner couldn't resolve them.
  std::shared_ptr<Flow> containers;
  /// Set while the run is being profiled.
  Profiler* profiler = nullptr;
};

/// The memory that a kernel works on. Outputs start uninitialised and overlap no input, except that
/// a `kElementwise` op's output may be exactly an input of the same size.
struct KernelArgs {
  template <class T = std::byte>
  const T* in(int i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T = std::byte>
  T* out(int i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
  /// Input `i`, a variable that the op's signature says it updates.
  template <class T = std::byte>
  T* state(int i) const {
    return static_cast<T*>(inputs[i]);
  }
  /// `Kernel::scratch_bytes` of aligned memory that only this call uses.
  template <class T = std::byte>
  T* scratch() const {
    return static_cast<T*>(scratch_memory);
  }
  /// How a `kDataDependentShape` op gives each output.
  void set_output(int i, Array value) const { *static_cast<Array*>(outputs[i]) = std::move(value); }

  void* const* inputs;
  void* const* outputs;
  void* scratch_memory;
  /// Has `Binding::threads()` workers.
  Workers& workers;
  RunState& run;
};

/// An op bound to concrete shapes. Concurrent runs share it, so it keeps no state of its own, and
/// it allocates nothing. Errors that it throws get the op's name added.
struct Kernel {
  std::function<void(const KernelArgs&)> run{};
  size_t scratch_bytes = 0;
};

/// Where a plan's kernels will run.
struct Device {
  int threads = 1;
  /// Null while folding constants.
  Counters* counters = nullptr;
};

/// The context of `OpDef::bind` and of the planner's other questions: every shape is known.
class Binding : public OpContext {
 public:
  Binding(const Attrs& attrs, std::vector<const TensorInfo*> inputs,
          std::vector<const TensorInfo*> outputs, const Device& device, const Node* origin)
      : OpContext(attrs, std::move(inputs)),
        outputs_(std::move(outputs)),
        device_(device),
        origin_(origin) {}

  /// The value of an input that inference asked for.
  const Array& value(int i) const;
  std::vector<int64_t> ints(int i) const { return value(i).to_vector<int64_t>(); }
  int64_t size(int i) const { return shape(i).num_elements(); }

  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  DType output_dtype(int i = 0) const { return outputs_[i]->dtype; }
  const Shape& output_shape(int i = 0) const { return outputs_[i]->shape; }
  int64_t output_size(int i = 0) const { return output_shape(i).num_elements(); }

  const Device& device() const { return device_; }
  int threads() const { return device_.threads; }
  /// For a `kStateful` op: the session's counter named after its node, plus `suffix`.
  std::atomic<int64_t>& counter(std::string_view suffix = {}) const;

 private:
  std::vector<const TensorInfo*> outputs_;
  Device device_;
  const Node* origin_;
};

/// Runs a stateless op at once on host arrays, on the calling thread.
std::vector<Array> evaluate_op(const OpDef& def, const std::vector<Array>& inputs,
                               const Attrs& attrs = {});

}  // namespace sluice
