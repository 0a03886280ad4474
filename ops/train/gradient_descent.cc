#include "sluice/ops/math.h"
#include "sluice/ops/train/optimizers.h"

namespace sluice::train {

GradientDescentOptimizer::GradientDescentOptimizer(Input learning_rate, std::string name)
    : SlotOptimizer(std::move(name)), learning_rate_(std::move(learning_rate)) {}

Operation GradientDescentOptimizer::apply_dense(const Tensor& gradient, const Variable& variable) {
  const Tensor rate = hyperparameter(learning_rate_, "learning_rate", variable);
  return add_update("ApplyGradientDescent", {variable, rate, gradient});
}

Operation GradientDescentOptimizer::apply_sparse(const IndexedSlices& gradient,
                                                 const Variable& variable) {
  const Tensor rate = hyperparameter(learning_rate_, "learning_rate", variable);
  return add_update("ScatterSub", {variable, gradient.indices, gradient.values * rate});
}

}  // namespace sluice::train
