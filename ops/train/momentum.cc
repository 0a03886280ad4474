#include "sluice/ops/train/optimizers.h"

namespace sluice::train {

MomentumOptimizer::MomentumOptimizer(Input learning_rate, Input momentum,
                                     const MomentumOptions& options)
    : SlotOptimizer(options.name),
      learning_rate_(std::move(learning_rate)),
      momentum_(std::move(momentum)),
      use_nesterov_(options.use_nesterov) {}

void MomentumOptimizer::create_slots(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) add_slot(variable, "momentum");
}

Operation MomentumOptimizer::apply_dense(const Tensor& gradient, const Variable& variable) {
  return add_update("ApplyMomentum",
                    {variable, get_slot(variable, "momentum"),
                     hyperparameter(learning_rate_, "learning_rate", variable), gradient,
                     hyperparameter(momentum_, "momentum", variable)},
                    {{"use_nesterov", use_nesterov_}});
}

Operation MomentumOptimizer::apply_sparse(const IndexedSlices& gradient, const Variable& variable) {
  return add_update("SparseApplyMomentum",
                    {variable, get_slot(variable, "momentum"),
                     hyperparameter(learning_rate_, "learning_rate", variable), gradient.values,
                     gradient.indices, hyperparameter(momentum_, "momentum", variable)},
                    {{"use_nesterov", use_nesterov_}});
}

}  // namespace sluice::train
