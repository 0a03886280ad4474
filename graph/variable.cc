#include "sluice/graph/variable.h"

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/runner.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/variable_aliases.h"

namespace sluice {
namespace {

VariableParts& parts_of(const Variable& variable) {
  return variable.node().graph->variables.at(&variable.node());
}

Tensor create_variable(const Input& initial_value, const VariableOptions& options) {
  require(initial_value.is_given(), "a variable needs an initial value");
  const OpScope scope(options.name, "Variable", {initial_value});
  const Scope outside = init_scope();
  const Tensor initial = convert_to_tensor(initial_value, options.dtype, "initial_value");
  require(!options.validate_shape || initial.shape().is_fully_defined(), "variable '",
          get_default_graph().get_name_scope(), "' needs an initial value of known shape, not ",
          initial.shape());
  const Shape shape = options.validate_shape ? initial.shape() : Shape::unknown();
  Tensor handle =
      apply_op("VariableV2", {}, {{"dtype", initial.dtype()}, {"shape", shape}}, scope.name());
  const Operation initializer =
      add_op("Assign", {handle, initial}, {{"validate_shape", options.validate_shape}});
  const Tensor snapshot = apply_op("Identity", {handle}, {}, "read");
  {
    GraphState& graph = *handle.node().graph;
    const std::lock_guard lock(graph.mutex);
    graph.variables[&handle.node()] = {.initializer = &initializer.node(),
                                       .initial_value = Output::of(initial),
                                       .snapshot = Output::of(snapshot),
                                       .trainable = options.trainable};
  }

  std::vector<std::string> keys = options.collections;
  if (keys.empty()) keys.push_back(GraphKeys::GLOBAL_VARIABLES);
  std::erase(keys, std::string(GraphKeys::TRAINABLE_VARIABLES));
  if (options.trainable) keys.push_back(GraphKeys::TRAINABLE_VARIABLES);
  for (const std::string& key : keys) add_to_collection(key, handle);
  return handle;
}

}  // namespace

Variable::Variable(const Input& initial_value, const VariableOptions& options)
    : Tensor(create_variable(initial_value, options)) {}

bool is_variable(const Tensor& tensor) {
  return tensor.node().graph->variables.contains(&tensor.node());
}

Variable Variable::from_tensor(const Tensor& tensor) {
  require(is_variable(tensor), "'", tensor.name(), "' is not a variable");
  Variable variable;
  static_cast<Tensor&>(variable) = tensor;
  return variable;
}

bool Variable::trainable() const { return parts_of(*this).trainable; }

bool Variable::is_resource() const { return node().type == "VarHandleOp"; }

Operation Variable::initializer() const {
  Node* node = parts_of(*this).initializer;
  require<errors::NotFoundError>(node != nullptr, "variable '", name(), "' has no initializer");
  return Operation(*node);
}

Tensor Variable::initial_value() const {
  const Output& value = parts_of(*this).initial_value;
  return value.node != nullptr ? value.tensor() : initializer().inputs().at(1);
}

Tensor Variable::initialized_value() const {
  // TensorFlow's own guard, so that the graph means the same there.
  const OpScope scope("", "cond", {*this});
  const Scope outside = init_scope();
  const Tensor is_ready =
      apply_op(is_resource() ? "VarIsInitializedOp" : "IsVariableInitialized", {*this});
  const Tensor ready =
      is_resource() ? value()
                    : apply_op("Identity", {add_op("RefSwitch", {*this, is_ready}).output(1)});
  const Tensor if_ready = is_resource() ? add_op("Switch", {ready, is_ready}).output(1) : ready;
  return apply_op("Merge", {add_op("Switch", {initial_value(), is_ready}).output(0), if_ready});
}

Tensor Variable::value() const {
  if (is_resource()) return read_value();
  const Output& snapshot = parts_of(*this).snapshot;
  return snapshot.node != nullptr ? snapshot.tensor() : Tensor(*this);
}

Tensor Variable::read_value() const {
  return is_resource() ? apply_op("ReadVariableOp", {*this}, {{"dtype", dtype()}})
                       : apply_op("Identity", {*this}, {}, "read_value");
}

Tensor Variable::assign(const Input& value, const std::string& name) const {
  return update_variable("Assign", *this, value, name);
}

Tensor Variable::assign_add(const Input& delta, const std::string& name) const {
  return update_variable("AssignAdd", *this, delta, name);
}

Tensor Variable::assign_sub(const Input& delta, const std::string& name) const {
  return update_variable("AssignSub", *this, delta, name);
}

void Variable::load(const Array& value, Runner& session) const { session.load(*this, value); }

void Variable::load(const Array& value) const { load(value, get_default_session()); }

}  // namespace sluice
