#include "sluice/ops/train/optimizers.h"

namespace sluice::train {

AdadeltaOptimizer::AdadeltaOptimizer(Input learning_rate, AdadeltaOptions options)
    : SlotOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

void AdadeltaOptimizer::create_slots(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    add_slot(variable, "accum");
    add_slot(variable, "accum_update");
  }
}

std::vector<Input> AdadeltaOptimizer::operands(const Tensor& gradient, const Variable& variable) {
  return {variable,
          get_slot(variable, "accum"),
          get_slot(variable, "accum_update"),
          hyperparameter(learning_rate_, "lr", variable),
          hyperparameter(options_.rho, "rho", variable),
          hyperparameter(options_.epsilon, "epsilon", variable),
          gradient};
}

Operation AdadeltaOptimizer::apply_dense(const Tensor& gradient, const Variable& variable) {
  return add_update("ApplyAdadelta", operands(gradient, variable));
}

Operation AdadeltaOptimizer::apply_sparse(const IndexedSlices& gradient, const Variable& variable) {
  std::vector<Input> inputs = operands(gradient.values, variable);
  inputs.emplace_back(gradient.indices);
  return add_update("SparseApplyAdadelta", inputs);
}

}  // namespace sluice::train
