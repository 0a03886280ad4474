#include "sluice/graph/control/loop_builder.h"

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/control/frames.h"
#include "sluice/graph/scopes.h"

namespace sluice {

Attrs enter_attrs(const std::string& frame_name, bool is_invariant) {
  return {{"frame_name", frame_name}, {"is_constant", is_invariant}};
}

Tensor open_loop_variable(const Tensor& enter, const Shape& shape) {
  enter.node().outputs[0].shape = shape;
  return apply_op("Merge", {enter}, {{"N", 2}});
}

void close_loop_variable(const Tensor& merge, const Tensor& next_value) {
  merge.node().inputs.push_back(Output::of(apply_op("NextIteration", {next_value})));
}

LoopBuilder::LoopBuilder() : frame_name_(get_default_graph().unique_name("while_context")) {}

std::vector<Tensor> LoopBuilder::build(const std::vector<Tensor>& initial,
                                       const std::vector<Shape>& shapes, const Condition& condition,
                                       const Body& body) {
  require(!initial.empty(), "a loop needs at least one variable");
  std::vector<Tensor> merged;
  for (const Tensor& value : initial) {
    merged.push_back(apply_op("Enter", {value}, enter_attrs(frame_name_, false)));
    adopt(merged.back().node());
  }
  const Scope inside = build_in(this);
  for (size_t i = 0; i < merged.size(); ++i) merged[i] = open_loop_variable(merged[i], shapes[i]);
  pivot_ = merged[0];
  const Tensor goes_on = apply_op("LoopCond", {condition(merged)});

  std::vector<Tensor> current;
  std::vector<Tensor> results;
  for (const Tensor& merge : merged) {
    const Operation sides = add_op("Switch", {merge, goes_on});
    current.push_back(apply_op("Identity", {sides.output(1)}));
    results.push_back(apply_op("Exit", {sides.output(0)}));
  }
  pivot_ = current[0];
  const std::vector<Tensor> next = body(current);

  require(next.size() == merged.size(), "the loop has ", merged.size(),
          " variables, but its body gives ", next.size());
  // Were a next value to come straight from the condition's part, it would outlive the loop.
  const Scope only_in_body = control_dependencies({pivot_});
  for (size_t i = 0; i < next.size(); ++i) {
    require(next[i].dtype() == merged[i].dtype() && next[i].shape().is_compatible_with(shapes[i]),
            "loop variable ", i, " starts as ", merged[i].dtype(), shapes[i],
            ", but the body gives ", next[i].dtype(), next[i].shape(),
            "; a shape that changes needs shape_invariants");
    close_loop_variable(merged[i], next[i]);
  }
  return results;
}

void LoopBuilder::connect(Node& node) {
  capture_inputs(node);
  const auto is_the_same_throughout = [](const Output& input) { return is_invariant(*input.node); };
  if (std::ranges::all_of(node.inputs, is_the_same_throughout))
    node.control_inputs.push_back(&pivot_.node());
}

Node* LoopBuilder::capture_control(Node& control) {
  if (owns(control)) return &control;
  // Only values can enter a loop, so a constant that waits for `control` stands in for it.
  const Scope outside = build_in(outer_);
  const Scope after = control_dependencies({Operation(control)});
  return &capture(Input(true).to_tensor({}, "dependency")).node();
}

Tensor LoopBuilder::bring_in(const Tensor& tensor) {
  return add_gate("Enter", {tensor}, enter_attrs(frame_name_, true)).output();
}

}  // namespace sluice
