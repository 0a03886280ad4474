#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/ops/activations.h"
#include "sluice/ops/layers/layer.h"

// The older layers of `tf.contrib`, which have their own defaults and variable names.
namespace sluice::contrib::layers {

struct XavierOptions {
  bool uniform = true;
  std::optional<int64_t> seed{};
};
/// Another name for Glorot's initializers.
Initializer xavier_initializer(const XavierOptions& options = {});
Initializer xavier_initializer_conv2d(const XavierOptions& options = {});

/// `scale * reduce_sum(abs(weights))`
Regularizer l1_regularizer(const Input& scale);
/// `scale * nn::l2_loss(weights)`
Regularizer l2_regularizer(const Input& scale);

/// Keeps the first axis and joins the others.
Tensor flatten(const Input& inputs, const std::string& scope = {});

struct FullyConnectedOptions {
  Activation activation_fn = nn::relu;
  /// Such as a call of `batch_norm`. It comes before the activation, in place of the biases.
  Activation normalizer_fn{};
  Initializer weights_initializer = xavier_initializer();
  Regularizer weights_regularizer{};
  /// `{}` means no biases.
  Initializer biases_initializer = zeros_initializer();
  Regularizer biases_regularizer{};
  Reuse reuse{};
  bool trainable = true;
  std::string scope{};
};
/// A dense layer with a ReLU by default, whose variables are called `weights` and `biases`.
Tensor fully_connected(const Input& inputs, int64_t num_outputs,
                       const FullyConnectedOptions& options = {});

struct BatchNormOptions {
  double decay = 0.999;
  bool center = true;
  bool scale = false;
  double epsilon = 0.001;
  Activation activation_fn{};
  /// Where the updates of the moving averages go. With `std::nullopt`, the result runs them itself.
  std::optional<std::string> updates_collections = "update_ops";
  /// A bool or a scalar bool tensor. True if left out.
  Input is_training{};
  Reuse reuse{};
  bool trainable = true;
  std::string scope{};
};
Tensor batch_norm(const Input& inputs, const BatchNormOptions& options = {});

}  // namespace sluice::contrib::layers
