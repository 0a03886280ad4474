// Switch and Merge, of which `cond` is made. They have no kernels: a plan holds only the branches
// that are taken, and there is one plan for each way that the predicates fall.

#include "sluice/graph/control/context.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

void infer_switch(Inference& c) {
  require(c.shape(1).is_compatible_with({}), "the predicate must be a scalar, not of shape ",
          c.shape(1));
  c.outputs() = {c.input(0), c.input(0)};
}

// The zeros for a side that has no gradient are skipped along with that side.
void switch_gradient(Backward& b) {
  b.set(0, [&] { return apply_op("Merge", {b.grad(0), b.grad(1)}, {}, "cond_grad"); });
}

void infer_merge(Inference& c) {
  require(c.num_inputs() > 0, "there is nothing to merge");
  Shape shape = c.shape(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = shape.most_specific_compatible_shape(c.shape(i));
  c.output(c.dtype(0), shape);
  c.output(int32, {});
}

void merge_gradient(Backward& b) {
  for (int i = 0; i < b.num_inputs(); ++i) {
    b.set(i, [&] {
      const Tensor was_taken = apply_op("Equal", {b.output(1), i});
      return add_op("Switch", {b.grad(), was_taken}, {}, "cond_grad").output(1);
    });
  }
}

}  // namespace

void add_branch_ops(OpTable& table) {
  table.add({.name = "ControlTrigger",
             .traits = kForwards | kIgnoresSkips,
             .infer = [](Inference&) {},
             .gradient = no_gradient});
  for (const std::string prefix : {"", "Ref"}) {
    table.add({.name = prefix + "Switch",
               .inputs = {{"data", "T"}, {"pred", "", bool_}},
               .traits = kSwitches,
               .infer = infer_switch,
               .gradient = switch_gradient});
    table.add({.name = prefix + "Merge",
               .inputs = {{.name = "inputs", .type_attr = "T", .count_attr = "N"}},
               .traits = kMerges,
               .infer = infer_merge,
               .gradient = merge_gradient});
  }
}

Tensors cond_list(const Input& pred, const std::function<Tensors()>& true_fn,
                  const std::function<Tensors()>& false_fn, const std::string& name) {
  const OpScope scope(name, "cond", {pred});
  const Tensor given = convert_to_tensor(pred, bool_);
  const Operation pivots = add_op("Switch", {given, given});
  const Tensor predicate = identity(given, "pred_id");
  const auto build = [&](int side, const char* pivot_name,
                         const std::function<Tensors()>& function) {
    BranchContext context(predicate, side, identity(pivots.output(side), pivot_name));
    const Scope inside = build_in(&context);
    Tensors results = function();
    for (Tensor& result : results) result = context.capture(convert_to_tensor(result));
    return results;
  };
  const Tensors if_true = build(1, "switch_t", true_fn);
  Tensors results = build(0, "switch_f", false_fn);
  require(if_true.size() == results.size(), "the branches of '", scope.name(), "' give ",
          if_true.size(), " and ", results.size(), " tensors");
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = apply_op("Merge", {results[i], if_true[i]});
  return results;
}

Tensor after(const Operation& operation) {
  const Scope in_graph = operation.graph().as_default();
  const Scope waiting = control_dependencies({operation});
  return constant(true, {.name = "done"});
}

}  // namespace sluice
