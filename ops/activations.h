#pragma once

#include <string>

#include "sluice/ops/math.h"

// Activation functions, and the bias that comes before them. A NaN passes through each.
namespace sluice::nn {

using sluice::sigmoid;
using sluice::tanh;

/// `max(features, 0)`
Tensor relu(const Input& features, const std::string& name = {});
/// `min(max(features, 0), 6)`
Tensor relu6(const Input& features, const std::string& name = {});
/// `features` where they are positive, and `alpha * features` elsewhere.
Tensor leaky_relu(const Input& features, double alpha = 0.2, const std::string& name = {});
/// `features` where they are positive, and `exp(features) - 1` elsewhere.
Tensor elu(const Input& features, const std::string& name = {});
/// `elu`, scaled so that activations keep zero mean and unit variance.
Tensor selu(const Input& features, const std::string& name = {});
/// `log(exp(features) + 1)`
Tensor softplus(const Input& features, const std::string& name = {});
/// `features / (abs(features) + 1)`
Tensor softsign(const Input& features, const std::string& name = {});
/// `features * sigmoid(features)`
Tensor swish(const Input& features, const std::string& name = {});

/// Adds the vector `bias` along the last axis of `value`.
Tensor bias_add(const Input& value, const Input& bias, const std::string& name = {});

}  // namespace sluice::nn
