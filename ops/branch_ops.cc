// Switch and Merge, of which `cond` is made. They have no kernels: a plan holds only the branches
// that are taken, and there is one plan for each way that the predicates fall.

#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

void infer_switch(Inference& c) {
  require(c.shape(1).is_compatible_with({}), "the predicate must be a scalar, not of shape ",
          c.shape(1));
  infer_like_input(c);
  infer_like_input(c);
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

}  // namespace sluice
