#include "sluice/graph/control/loop_history.h"

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/scopes.h"

namespace sluice {
namespace {

// A constant in the frame and branch of `anchor`.
Tensor constant_beside(const Tensor& anchor, const Input& value) {
  const Scope after = control_dependencies({anchor});
  return value.to_tensor();
}

}  // namespace

ReversedLoop::ReversedLoop(const Frame& forward, const LoopParts& parts)
    : forward_(forward), forward_condition_(*parts.condition, 0) {
  require(!parts.variables.empty(), "the loop '", forward.name, "' has no variables");
  const Scope as_written = build_in(nullptr);
  forward_start_ = apply_op("Identity", {parts.variables[0].enter->inputs[0].tensor()});
  num_iterations_ = add_forward_variable(0, [&](const Tensor& count) {
    forward_iteration_ = count;
    return apply_op("Add", {count, constant_beside(count, 1)});
  });
}

Tensor ReversedLoop::add_forward_variable(const Input& initial,
                                          const std::function<Tensor(const Tensor&)>& step) const {
  const Tensor first =
      initial.is_host() ? constant_beside(forward_start_, initial) : initial.to_tensor();
  const Tensor merge =
      open_loop_variable(apply_op("Enter", {first}, enter_attrs(forward_.name, false)), {});
  const Operation sides = add_op("Switch", {merge, forward_condition_});
  close_loop_variable(merge, step(apply_op("Identity", {sides.output(1)})));
  return apply_op("Exit", {sides.output(0)});
}

std::vector<Tensor> ReversedLoop::run(std::vector<Tensor> initial, std::vector<Shape> shapes,
                                      const Body& body) {
  initial.insert(initial.begin(), num_iterations_);
  shapes.insert(shapes.begin(), Shape());
  std::vector<Tensor> results = build(
      initial, shapes,
      [](const std::vector<Tensor>& values) { return apply_op("Greater", {values[0], 0}); },
      [&](const std::vector<Tensor>& values) {
        iteration_ = apply_op("Sub", {values[0], 1});
        std::vector<Tensor> next = body({values.begin() + 1, values.end()});
        next.insert(next.begin(), iteration_);
        return next;
      });
  results.erase(results.begin());
  return results;
}

Tensor ReversedLoop::bring_in(const Tensor& tensor) {
  const Node& node = tensor.node();
  if (node.frame != &forward_) return LoopBuilder::bring_in(tensor);
  if (is_invariant(node)) return capture(node.inputs[0].tensor());
  const Scope inside = build_in(this);
  Tensor value = node.type == "Const" ? apply_op("Const", {}, node.attrs) : recall(tensor);
  if (const Branch* branch = branch_of(Output::of(tensor))) {
    value = add_op("Switch", {value, branch->predicate.tensor()}).output(branch->side);
  }
  value.set_shape(tensor.shape());
  return value;
}

Tensor ReversedLoop::recall(const Tensor& tensor) {
  Tensor history;
  Tensor written;
  {
    const Scope as_written = build_in(nullptr);
    const Operation array =
        add_op("TensorArrayV3", {constant_beside(forward_start_, 0)},
               {{"dtype", tensor.dtype()}, {"dynamic_size", true}, {"clear_after_read", false}},
               "history");
    history = array.output(0);
    written = add_forward_variable(array.output(1), [&](const Tensor& flow) {
      const Tensor handle = apply_op("Enter", {history}, enter_attrs(forward_.name, true));
      return apply_op("TensorArrayWriteV3", {handle, forward_iteration_,
                                             defined_in_every_iteration(tensor, handle), flow});
    });
  }
  return apply_op("TensorArrayReadV3", {history, iteration_, written}, {{"dtype", tensor.dtype()}});
}

// `tensor`, or a stand-in of its dtype in those iterations that don't take its branch.
Tensor ReversedLoop::defined_in_every_iteration(const Tensor& tensor,
                                                const Tensor& any_handle) const {
  Tensor value = tensor;
  for (const Branch* branch = branch_of(Output::of(tensor)); branch != nullptr;
       branch = branch->parent) {
    const Tensor stand_in =
        tensor.dtype() == resource
            ? any_handle
            : constant_beside(forward_iteration_, Array::zeros(tensor.dtype(), {}));
    const Tensor otherwise =
        add_op("Switch", {stand_in, branch->predicate.tensor()}).output(1 - branch->side);
    value = apply_op("Merge", {value, otherwise});
  }
  return value;
}

}  // namespace sluice
