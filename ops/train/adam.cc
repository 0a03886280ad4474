#include "sluice/graph/scopes.h"
#include "sluice/ops/math.h"
#include "sluice/ops/train/optimizers.h"

namespace sluice::train {

AdamOptimizer::AdamOptimizer(Input learning_rate, AdamOptions options)
    : SlotOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      options_(std::move(options)) {}

void AdamOptimizer::create_slots(const std::vector<Variable>& variables) {
  // A plain 0 or 1 would otherwise make an integer variable.
  const auto as_float = [](const Input& beta) {
    return beta.is_host() && !beta.dtype().is_floating() ? Input(beta.to_array(float32)) : beta;
  };
  add_shared_state("beta1_power", as_float(options_.beta1));
  add_shared_state("beta2_power", as_float(options_.beta2));
  for (const Variable& variable : variables) {
    add_slot(variable, "m");
    add_slot(variable, "v");
  }
}

Operation AdamOptimizer::apply_dense(const Tensor& gradient, const Variable& variable) {
  return add_update("ApplyAdam", {variable, get_slot(variable, "m"), get_slot(variable, "v"),
                                  cast(shared_state("beta1_power").value(), variable.dtype()),
                                  cast(shared_state("beta2_power").value(), variable.dtype()),
                                  hyperparameter(learning_rate_, "learning_rate", variable),
                                  hyperparameter(options_.beta1, "beta1", variable),
                                  hyperparameter(options_.beta2, "beta2", variable),
                                  hyperparameter(options_.epsilon, "epsilon", variable), gradient});
}

Operation AdamOptimizer::apply_sparse(const IndexedSlices& gradient, const Variable& variable) {
  // Every row's moments decay, so there is no cheaper way than one dense pass.
  return apply_dense(gradient.to_tensor(), variable);
}

std::vector<Operation> AdamOptimizer::finish(const std::vector<Operation>& updates) {
  const auto after = control_dependencies(updates);
  const auto advance = [&](const Input& beta, const std::string& name) -> Operation {
    const Variable power = shared_state(name + "_power");
    return power.assign(power * hyperparameter(beta, name, power));
  };
  return {advance(options_.beta1, "beta1"), advance(options_.beta2, "beta2")};
}

}  // namespace sluice::train
