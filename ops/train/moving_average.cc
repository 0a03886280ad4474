#include "sluice/ops/train/moving_average.h"

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/train/slots.h"

namespace sluice::train {

Tensor assign_moving_average(const Variable& variable, const Input& value, const Input& decay,
                             const std::string& name) {
  const OpScope scope(name, "AssignMovingAvg", {variable});
  // In float64, so that a decay close to one keeps its digits.
  const Input share = decay.is_host() ? Input(1 - decay.to_array(float64).item<double>())
                                      : Input(cast(1 - decay, variable.dtype()));
  return variable.assign_sub((variable - value) * share, scope.name());
}

ExponentialMovingAverage::ExponentialMovingAverage(Input decay, MovingAverageOptions options)
    : decay_(std::move(decay)), options_(std::move(options)) {}

Operation ExponentialMovingAverage::apply(const TensorList& var_list) {
  require(!var_list.empty(), "There is nothing to average");
  const auto graph = var_list.front().graph().as_default();
  for (const Tensor& var : var_list) {
    if (!average(var)) averages_.emplace(var, make_shadow(var));
  }

  const OpScope scope(options_.name, "ExponentialMovingAverage");
  Input decay = decay_;
  if (options_.num_updates.is_given()) {
    const Tensor n = cast(options_.num_updates, float32, "num_updates");
    const Tensor numerator = 1 + n;
    decay = minimum(decay_, numerator / (10 + n));
  }
  std::vector<Tensor> updates;
  for (const Tensor& var : var_list) {
    // A fresh read, so that an average applied after a training step sees that step's result.
    const Tensor value = is_variable(var) ? Variable::from_tensor(var).read_value() : var;
    updates.push_back(assign_moving_average(average(var), value, decay));
  }
  return group(updates, scope.name());
}

Operation ExponentialMovingAverage::apply(CallSite) { return apply(trainable_variables()); }

Variable ExponentialMovingAverage::make_shadow(const Tensor& var) const {
  require(var.dtype().is_floating(), "Only floats can be averaged, but '", var.name(), "' is ",
          var.dtype());
  const auto outside = init_scope();
  Initializer start = zeros_initializer();
  if (is_variable(var)) {
    start = Variable::from_tensor(var).initialized_value();
    add_to_collection(GraphKeys::MOVING_AVERAGE_VARIABLES, var);
  }
  Variable shadow = create_slot(var, options_.name, start);
  set_owner(shadow, options_.name);
  return shadow;
}

Variable ExponentialMovingAverage::average(const Tensor& var) const {
  return averages_.contains(var) ? averages_.at(var) : Variable();
}

std::string ExponentialMovingAverage::average_name(const Tensor& var) const {
  if (const Variable shadow = average(var)) return shadow.op().name();
  return var.op().name() + "/" + options_.name;
}

std::map<std::string, Variable> ExponentialMovingAverage::variables_to_restore() const {
  std::vector<Variable> averaged = get_collection(GraphKeys::MOVING_AVERAGE_VARIABLES);
  for (const Variable& variable : trainable_variables()) averaged.push_back(variable);

  std::map<std::string, Variable> by_name;
  for (const Variable& variable : averaged) by_name.emplace(average_name(variable), variable);
  for (const Variable& variable : global_variables()) {
    if (!by_name.contains(average_name(variable))) by_name.emplace(variable.op().name(), variable);
  }
  return by_name;
}

}  // namespace sluice::train
