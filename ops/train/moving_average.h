#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "sluice/graph/gradients.h"

namespace sluice::train {

/// Moves `variable` towards `value` by the share `1 - decay`, and gives its new value.
Tensor assign_moving_average(const Variable& variable, const Input& value, const Input& decay,
                             const std::string& name = {});

struct MovingAverageOptions {
  /// A step count, which caps the decay at `(1 + n) / (10 + n)` so that early averages move faster.
  Input num_updates{};
  std::string name = "ExponentialMovingAverage";
};

/// Keeps a shadow variable for each tensor that it is applied to. A variable's shadow starts at the
/// variable's initial value, and any other tensor's at zero.
class ExponentialMovingAverage {
 public:
  explicit ExponentialMovingAverage(Input decay, MovingAverageOptions options = {});

  /// An operation that updates the averages of `var_list` once.
  Operation apply(const TensorList& var_list);
  /// The same for all trainable variables.
  Operation apply(CallSite = {});

  /// The shadow of `var`; null if `apply` hasn't been given it.
  Variable average(const Tensor& var) const;
  /// The name that the shadow of `var` has, or would have.
  std::string average_name(const Tensor& var) const;
  /// A name map for a `Saver` that restores each averaged or trainable variable from its shadow in
  /// the checkpoint, and the other variables from themselves.
  std::map<std::string, Variable> variables_to_restore() const;

 private:
  Variable make_shadow(const Tensor& var) const;

  Input decay_;
  MovingAverageOptions options_;
  std::unordered_map<Tensor, Variable> averages_;
};

}  // namespace sluice::train
