#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/graph/call_site.h"

namespace sluice {

class Attrs;
class Graph;
class Index;
class Operation;
struct Feed;
struct Node;

using FeedDict = std::vector<Feed>;

/// One output of a node: a symbol that has a value only during a run. It keeps its graph alive.
/// A default-made tensor is null, as Python's `None`; `gradients` gives one where there is no path.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Node& node, int index);

  explicit operator bool() const { return node_ != nullptr; }

  /// Such as `dense/kernel:0`.
  std::string name() const;
  DType dtype() const;
  /// What is known of the shape while building.
  const Shape& shape() const;
  const Shape& get_shape() const { return shape(); }
  /// Adds to what is known of the shape. Throws if it contradicts that.
  void set_shape(const Shape& shape, CallSite = {}) const;

  Operation op() const;
  int value_index() const { return index_; }
  Graph graph() const;
  /// Throws if the tensor is null.
  Node& node() const;

  /// Runs this tensor in the default session.
  Array eval() const;
  Array eval(const FeedDict& feeds) const;

  /// NumPy's slicing; `Index` has the notation.
  Tensor operator[](const Index& index) const;
  Tensor operator[](std::initializer_list<Index> indices) const;

  /// The same symbol, as in TensorFlow 1. `equal` compares values.
  bool operator==(const Tensor&) const = default;

 private:
  std::shared_ptr<Node> node_;
  int index_ = 0;
};

/// A node of a graph. It keeps its graph alive.
class Operation {
 public:
  Operation() = default;
  explicit Operation(Node& node);
  /// The node that makes `tensor`, so that either can stand in a list of dependencies.
  Operation(const Tensor& tensor) : Operation(tensor.node()) {}

  explicit operator bool() const { return node_ != nullptr; }

  const std::string& name() const;
  /// Such as `MatMul`.
  const std::string& type() const;
  const std::string& device() const;
  const Attrs& attrs() const;
  std::vector<Tensor> inputs() const;
  std::vector<Operation> control_inputs() const;
  std::vector<Tensor> outputs() const;
  Tensor output(int index = 0) const;
  Graph graph() const;
  /// Throws if the operation is null.
  Node& node() const;

  /// Runs this operation in the default session.
  void run() const;
  void run(const FeedDict& feeds) const;

  bool operator==(const Operation&) const = default;

 private:
  std::shared_ptr<Node> node_;
};

/// Something to run: a tensor, an operation, or the name of one (`"b:0"`, `"train"`).
struct Fetch {
  Fetch(const Tensor& tensor) : node(&tensor.node()), index(tensor.value_index()), owner(tensor) {}
  Fetch(const Operation& operation) : node(&operation.node()), owner(operation) {}
  Fetch(std::string name) : name(std::move(name)) {}
  Fetch(const char* name) : name(name) {}

  /// The `index` of an operation as a whole.
  static constexpr int kOperation = -1;

  Node* node = nullptr;
  int index = kOperation;
  Operation owner;
  /// Set instead of `node`.
  std::string name;
};

/// A value for a tensor during one run.
struct Feed {
  Fetch tensor;
  Array value;
};

std::ostream& operator<<(std::ostream& out, const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Operation& operation);

}  // namespace sluice

template <>
struct std::hash<sluice::Tensor> {
  size_t operator()(const sluice::Tensor& tensor) const {
    return tensor ? std::hash<sluice::Node*>()(&tensor.node()) + tensor.value_index() : 0;
  }
};
