#include "sluice/ops/train/schedules.h"

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/runner.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/arguments.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/variable_scope.h"
#include "sluice/ops/math.h"

namespace sluice::train {
namespace {

DType rate_dtype(const Input& learning_rate) {
  return learning_rate.dtype().is_floating() ? learning_rate.dtype() : float32;
}

/// How many times `decay_steps` have passed.
Tensor periods(const Input& global_step, const Input& decay_steps, bool staircase, DType dtype) {
  require_of_call(global_step.is_given(),
                  "a decay needs a global_step, but it is null; use get_or_create_global_step");
  if (decay_steps.is_host()) {
    const auto steps = decay_steps.to_array().item<double>();
    require(steps > 0, "decay_steps must be positive, but is ", steps);
  }
  const Tensor step = cast(global_step, dtype);
  const Tensor passed = step / cast(decay_steps, dtype);
  return staircase ? floor(passed) : passed;
}

}  // namespace

Variable get_global_step() {
  const std::vector<Variable> steps = get_collection(GraphKeys::GLOBAL_STEP);
  require(steps.size() <= 1, "The graph has ", steps.size(), " global steps");
  if (!steps.empty()) return steps.front();
  Node* named = get_default_graph().state().find("global_step");
  return named ? Variable::from_tensor(Tensor(*named, 0)) : Variable();
}

Variable create_global_step(CallSite) {
  require<errors::AlreadyExistsError>(!get_global_step(), "The graph has a global step already");
  return make_variable(get_variable_scope().full_name("global_step"),
                       {.shape = {},
                        .dtype = int64,
                        .initializer = zeros_initializer(),
                        .trainable = false,
                        .collections = {GraphKeys::GLOBAL_VARIABLES, GraphKeys::GLOBAL_STEP}});
}

Variable get_or_create_global_step(CallSite) {
  const Variable step = get_global_step();
  return step ? step : create_global_step();
}

int64_t global_step(Runner& session, const Tensor& global_step_tensor) {
  const auto scope = session.as_default();
  return global_step_tensor.eval().item<int64_t>();
}

Tensor exponential_decay(const Input& learning_rate, const Input& global_step,
                         const Input& decay_steps, const Input& decay_rate,
                         const DecayOptions& options) {
  const OpScope scope(options.name, "ExponentialDecay", {learning_rate, global_step});
  const DType dtype = rate_dtype(learning_rate);
  const Tensor rate = learning_rate.to_tensor(dtype, "learning_rate");
  const Tensor passed = periods(global_step, decay_steps, options.staircase, dtype);
  return multiply(rate, pow(cast(decay_rate, dtype), passed), scope.name());
}

Tensor inverse_time_decay(const Input& learning_rate, const Input& global_step,
                          const Input& decay_steps, const Input& decay_rate,
                          const DecayOptions& options) {
  const OpScope scope(options.name, "InverseTimeDecay", {learning_rate, global_step});
  const DType dtype = rate_dtype(learning_rate);
  const Tensor passed = periods(global_step, decay_steps, options.staircase, dtype);
  return realdiv(learning_rate, 1 + cast(decay_rate, dtype) * passed, scope.name());
}

Tensor piecewise_constant(const Input& x, const std::vector<double>& boundaries,
                          const std::vector<double>& values, const std::string& name) {
  require(values.size() == boundaries.size() + 1, "piecewise_constant needs ",
          boundaries.size() + 1, " values for ", boundaries.size(), " boundaries, but has ",
          values.size());
  require(std::ranges::is_sorted(boundaries), "piecewise_constant's boundaries ", Array(boundaries),
          " must rise");
  const OpScope scope(name, "PiecewiseConstant", {x});
  const Tensor position = cast(x, x.dtype().is_floating() ? x.dtype() : float64);
  Tensor result = constant(values.back());
  for (size_t i = boundaries.size(); i-- > 0;) {
    result = where(position <= boundaries[i], values[i], result);
  }
  return identity(result, scope.name());
}

}  // namespace sluice::train
