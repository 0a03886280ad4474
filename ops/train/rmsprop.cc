#include "sluice/ops/train/optimizers.h"

namespace sluice::train {

RMSPropOptimizer::RMSPropOptimizer(Input learning_rate, RMSPropOptions options)
    : SlotOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

void RMSPropOptimizer::create_slots(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    add_slot(variable, "rms", 1);
    if (options_.centered) add_slot(variable, "mg");
    add_slot(variable, "momentum");
  }
}

std::vector<Input> RMSPropOptimizer::operands(const Tensor& gradient, const Variable& variable) {
  std::vector<Input> inputs = {variable,
                               get_slot(variable, "rms"),
                               get_slot(variable, "momentum"),
                               hyperparameter(learning_rate_, "learning_rate", variable),
                               hyperparameter(options_.decay, "decay", variable),
                               hyperparameter(options_.momentum, "momentum", variable),
                               hyperparameter(options_.epsilon, "epsilon", variable),
                               gradient};
  if (options_.centered) inputs.emplace(inputs.begin() + 1, get_slot(variable, "mg"));
  return inputs;
}

Operation RMSPropOptimizer::apply_dense(const Tensor& gradient, const Variable& variable) {
  return add_update(options_.centered ? "ApplyCenteredRMSProp" : "ApplyRMSProp",
                    operands(gradient, variable));
}

Operation RMSPropOptimizer::apply_sparse(const IndexedSlices& gradient, const Variable& variable) {
  std::vector<Input> inputs = operands(gradient.values, variable);
  inputs.emplace_back(gradient.indices);
  return add_update(options_.centered ? "SparseApplyCenteredRMSProp" : "SparseApplyRMSProp",
                    inputs);
}

}  // namespace sluice::train
