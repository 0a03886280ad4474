#include "sluice/graph/tensor.h"

#include <ostream>

#include "sluice/core/errors.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/runner.h"

namespace sluice {
namespace {

std::shared_ptr<Node> share(Node& node) { return {node.graph->shared_from_this(), &node}; }

Array run_in_default_session(const Fetch& fetch, const FeedDict& feeds) {
  Array result;
  get_default_session().run_into({&fetch, 1}, feeds, {&result, 1});
  return result;
}

}  // namespace

std::string Node::label() const { return cat(type, " '", name, "'"); }

std::string Node::made_at() const { return where.made_at(); }

Tensor::Tensor(Node& node, int index) : node_(share(node)), index_(index) {
  if (index < 0 || index >= std::ssize(node.outputs)) {
    fail(node.label(), " has no output ", index, "; it has ", node.outputs.size());
  }
}

Node& Tensor::node() const {
  require(node_ != nullptr, "a tensor is null, as a gradient is where no path leads to it");
  return *node_;
}

std::string Tensor::name() const { return node().name + ":" + std::to_string(index_); }
DType Tensor::dtype() const { return node().outputs[index_].dtype; }
const Shape& Tensor::shape() const { return node().outputs[index_].shape; }
Operation Tensor::op() const { return Operation(node()); }
Graph Tensor::graph() const { return op().graph(); }

void Tensor::set_shape(const Shape& shape, CallSite) const {
  Shape& known = node().outputs[index_].shape;
  require(known.is_compatible_with(shape), "can't set the shape of '", name(), "' to ", shape,
          ": it is ", known);
  known = known.merge_with(shape);
}

Array Tensor::eval() const { return eval({}); }
Array Tensor::eval(const FeedDict& feeds) const { return run_in_default_session(*this, feeds); }

Operation::Operation(Node& node) : node_(share(node)) {}

Node& Operation::node() const {
  require(node_ != nullptr, "an operation is null");
  return *node_;
}

const std::string& Operation::name() const { return node().name; }
const std::string& Operation::type() const { return node().type; }
const std::string& Operation::device() const { return node().device; }
const Attrs& Operation::attrs() const { return node().attrs; }
Tensor Operation::output(int index) const { return {node(), index}; }
Graph Operation::graph() const { return Graph(node().graph->shared_from_this()); }

std::vector<Tensor> Operation::inputs() const {
  std::vector<Tensor> tensors;
  for (const Output& input : node().inputs) tensors.push_back(input.tensor());
  return tensors;
}

std::vector<Operation> Operation::control_inputs() const {
  std::vector<Operation> operations;
  for (Node* input : node().control_inputs) operations.emplace_back(*input);
  return operations;
}

std::vector<Tensor> Operation::outputs() const {
  std::vector<Tensor> tensors(node().outputs.size());
  for (int i = 0; i < std::ssize(tensors); ++i) tensors[i] = output(i);
  return tensors;
}

void Operation::run() const { run({}); }
void Operation::run(const FeedDict& feeds) const { run_in_default_session(*this, feeds); }

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor) return out << "None";
  return out << "Tensor(\"" << tensor.name() << "\", shape=" << tensor.shape()
             << ", dtype=" << tensor.dtype() << ")";
}

std::ostream& operator<<(std::ostream& out, const Operation& operation) {
  return out << (operation ? operation.node().label() : "None");
}

}  // namespace sluice
