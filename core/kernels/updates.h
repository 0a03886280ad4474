#pragma once

#include <array>
#include <cstdint>

#include "sluice/core/dtype.h"

namespace sluice::kernels {

/// The optimizers' formulas. Each comment lists the rule's state, then its scalars.
enum class UpdateRule {
  kGradientDescent,  // var; rate
  kMomentum,         // var, velocity; rate, momentum
  kNesterov,         // as kMomentum
  kAdam,             // var, m, v; beta1^t, beta2^t, rate, beta1, beta2, epsilon
  kNesterovAdam,     // as kAdam
  kRMSProp,          // var, mean square, step; rate, decay, momentum, epsilon
  kCenteredRMSProp,  // var, mean, mean square, step; as kRMSProp
  kAdagrad,          // var, accumulator; rate
  kFrozenAdagrad,    // as kAdagrad, but the accumulator is only read
  kAdadelta,         // var, mean square, mean square update; rate, decay, epsilon
};

struct UpdateOperands {
  std::array<void*, 4> state{};
  std::array<double, 6> scalars{};
};

/// Applies `count` elements of `gradient` to the state's elements from `first` on.
using UpdateLoop = void (*)(const UpdateOperands& operands, int64_t first, const void* gradient,
                            int64_t count);

/// `dtype` is float32 or float64.
UpdateLoop update_loop(UpdateRule rule, DType dtype);

}  // namespace sluice::kernels
