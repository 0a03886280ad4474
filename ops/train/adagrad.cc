#include "sluice/core/errors.h"
#include "sluice/ops/train/optimizers.h"

namespace sluice::train {

AdagradOptimizer::AdagradOptimizer(Input learning_rate, const AdagradOptions& options)
    : SlotOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      initial_accumulator_value_(options.initial_accumulator_value) {
  require(initial_accumulator_value_ > 0, "initial_accumulator_value must be positive, but is ",
          initial_accumulator_value_);
}

void AdagradOptimizer::create_slots(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    add_slot(variable, "accumulator", initial_accumulator_value_);
  }
}

std::vector<Input> AdagradOptimizer::operands(const Tensor& gradient, const Variable& variable) {
  return {variable, get_slot(variable, "accumulator"),
          hyperparameter(learning_rate_, "learning_rate", variable), gradient};
}

Operation AdagradOptimizer::apply_dense(const Tensor& gradient, const Variable& variable) {
  return add_update("ApplyAdagrad", operands(gradient, variable));
}

Operation AdagradOptimizer::apply_sparse(const IndexedSlices& gradient, const Variable& variable) {
  std::vector<Input> inputs = operands(gradient.values, variable);
  inputs.emplace_back(gradient.indices);
  return add_update("SparseApplyAdagrad", inputs);
}

}  // namespace sluice::train
