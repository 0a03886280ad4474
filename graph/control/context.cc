#include "sluice/graph/control/context.h"

#include "sluice/graph/build.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/variable_aliases.h"

namespace sluice {

BuildContext::BuildContext() : outer_(get_default_graph().state().context) {}

void BuildContext::adopt(const Node& node) {
  for (BuildContext* context = this; context != nullptr; context = context->outer_) {
    context->own_.insert(&node);
  }
}

Tensor BuildContext::capture(const Tensor& tensor) {
  if (owns(tensor.node())) return tensor;
  if (const auto known = captured_.find(Output::of(tensor)); known != captured_.end())
    return known->second;
  Tensor inside = bring_in(tensor);
  captured_.emplace(Output::of(tensor), inside);
  return inside;
}

Node* BuildContext::capture_control(Node& control) {
  return outer_ != nullptr ? outer_->capture_control(control) : &control;
}

void BuildContext::capture_inputs(Node& node) {
  for (Node*& control : node.control_inputs) control = capture_control(*control);
  for (Output& input : node.inputs) input = Output::of(capture(input.tensor()));
}

Operation BuildContext::add_gate(const std::string& type, const std::vector<Input>& inputs,
                                 Attrs attrs) {
  const Scope outside = build_in(outer_);
  const Output source = Output::of(inputs[0].any_tensor());
  const Node* variable = variable_behind(source);
  const bool is_handle =
      variable != nullptr && (variable == source.node || carries_handle(*source.node));
  const bool is_resource = is_handle && variable->type == "VarHandleOp";
  if (is_resource) attrs.set({"T", resource});
  Operation gate =
      add_op(is_handle && !is_resource ? "Ref" + type : type, inputs, std::move(attrs));
  adopt(gate.node());
  return gate;
}

Scope build_in(BuildContext* context) {
  const Graph graph = get_default_graph();
  GraphState& state = graph.state();
  return Scope([graph, context = std::exchange(state.context, context),
                controls = std::exchange(state.control_inputs, {})] {
    graph.state().context = context;
    graph.state().control_inputs = controls;
  });
}

BranchContext::BranchContext(Tensor predicate, int side, Tensor pivot)
    : predicate_(std::move(predicate)), side_(side), pivot_(std::move(pivot)) {
  adopt(pivot_.node());
}

void BranchContext::connect(Node& node) {
  capture_inputs(node);
  if (node.inputs.empty()) node.control_inputs.push_back(&pivot_.node());
}

Tensor BranchContext::bring_in(const Tensor& tensor) {
  return add_gate("Switch", {tensor, predicate_}).output(side_);
}

}  // namespace sluice
