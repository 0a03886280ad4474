#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/graph/variable.h"

// The step counter, and learning rates that follow it.
namespace sluice::train {

/// The default graph's step counter; null if it has none.
Variable get_global_step();
/// Makes the int64 variable `global_step`. Throws if the graph has one.
Variable create_global_step(CallSite = {});
Variable get_or_create_global_step(CallSite = {});
/// The counter's value in `session`.
int64_t global_step(Runner& session, const Tensor& global_step_tensor);

struct DecayOptions {
  /// Rounds `global_step / decay_steps` down, so that the rate falls in stairs.
  bool staircase = false;
  std::string name{};
};

/// `learning_rate * decay_rate ^ (global_step / decay_steps)`
Tensor exponential_decay(const Input& learning_rate, const Input& global_step,
                         const Input& decay_steps, const Input& decay_rate,
                         const DecayOptions& options = {});

/// `learning_rate / (1 + decay_rate * global_step / decay_steps)`
Tensor inverse_time_decay(const Input& learning_rate, const Input& global_step,
                          const Input& decay_steps, const Input& decay_rate,
                          const DecayOptions& options = {});

/// `values[0]` while `x <= boundaries[0]`, `values[1]` while `x <= boundaries[1]`, and so on.
/// There is one more value than there are boundaries.
Tensor piecewise_constant(const Input& x, const std::vector<double>& boundaries,
                          const std::vector<double>& values, const std::string& name = {});

}  // namespace sluice::train
