#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/graph/tensor.h"

namespace sluice {

struct GraphState;

/// Python's `with` block: a setting holds until this object dies.
class [[nodiscard]] Scope {
 public:
  explicit Scope(std::function<void()> leave) : leave_(std::move(leave)) {}
  Scope(Scope&& other) noexcept : leave_(std::exchange(other.leave_, nullptr)) {}
  Scope& operator=(Scope&&) = delete;
  ~Scope() {
    if (leave_) leave_();
  }

 private:
  std::function<void()> leave_;
};

/// A set of nodes that only grows. Copying a `Graph` copies the handle.
/// One thread at a time may build, while any number run sessions on it.
class Graph {
 public:
  Graph();
  explicit Graph(std::shared_ptr<GraphState> state) : state_(std::move(state)) {}

  /// Makes this the graph that the calling thread adds nodes to.
  Scope as_default() const;

  /// In the order of their creation.
  std::vector<Operation> get_operations() const;
  /// A wrong name throws `NotFoundError`, with near matches.
  Operation get_operation_by_name(const std::string& name) const;
  Tensor get_tensor_by_name(const std::string& name) const;

  /// `name` under the current name scope, with a suffix such as `_1` if it has been used.
  std::string unique_name(const std::string& name, bool mark_as_used = true) const;
  /// The current name scope, without a final slash.
  std::string get_name_scope() const;

  /// From now on, adding a node throws: this catches a loop that grows the graph.
  void finalize() const;
  bool finalized() const;

  std::optional<int64_t> seed() const;

  GraphState& state() const { return *state_; }
  bool operator==(const Graph&) const = default;

 private:
  std::shared_ptr<GraphState> state_;
};

Graph get_default_graph();
/// Starts a new default graph. Handles to the old one stay valid.
void reset_default_graph();
/// Makes the default graph's random ops, from here on, repeatable.
void set_random_seed(int64_t seed);

}  // namespace sluice
