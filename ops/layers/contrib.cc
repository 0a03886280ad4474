#include "sluice/ops/layers/contrib.h"

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/layers.h"
#include "sluice/ops/reductions.h"

namespace sluice::contrib::layers {
namespace {

namespace core = sluice::layers;

class FullyConnected : public core::Dense {
  using Dense::Dense;

  std::pair<std::string, std::string> weight_names() const override {
    return {"weights", "biases"};
  }
};

class BatchNorm : public core::BatchNormalization {
 public:
  explicit BatchNorm(const BatchNormOptions& options)
      : BatchNormalization({.momentum = options.decay,
                            .epsilon = options.epsilon,
                            .center = options.center,
                            .scale = options.scale,
                            .trainable = options.trainable}),
        collection_(options.updates_collections) {}

 private:
  void publish_update(const Operation& update) const override {
    if (collection_) add_to_collection(*collection_, update);
  }

  std::optional<std::string> collection_;
};

Regularizer scaled_penalty(const Input& scale, const char* name, Tensor (*penalty)(const Tensor&)) {
  if (scale.is_host()) {
    const auto factor = scale.to_array().item<double>();
    require(factor >= 0, name, "'s scale must not be negative, but is ", factor);
  }
  return [scale, name, penalty](const Tensor& weights) {
    const OpScope scope({}, name, {weights});
    return multiply(scale, penalty(weights), scope.name());
  };
}

}  // namespace

Initializer xavier_initializer(const XavierOptions& options) {
  return options.uniform ? glorot_uniform_initializer(options.seed)
                         : glorot_normal_initializer(options.seed);
}

Initializer xavier_initializer_conv2d(const XavierOptions& options) {
  return xavier_initializer(options);
}

Regularizer l1_regularizer(const Input& scale) {
  return scaled_penalty(scale, "l1_regularizer",
                        [](const Tensor& w) { return reduce_sum(abs(w)); });
}

Regularizer l2_regularizer(const Input& scale) {
  return scaled_penalty(scale, "l2_regularizer", [](const Tensor& w) { return nn::l2_loss(w); });
}

Tensor flatten(const Input& inputs, const std::string& scope) {
  const OpScope names(scope, "Flatten", {inputs});
  return core::flatten(inputs);
}

Tensor fully_connected(const Input& inputs, int64_t num_outputs,
                       const FullyConnectedOptions& options) {
  const auto graph = graph_of({inputs}).as_default();
  const auto scope =
      variable_scope(options.scope, {.default_name = "fully_connected", .reuse = options.reuse});
  FullyConnected layer(num_outputs,
                       {.use_bias = options.biases_initializer && !options.normalizer_fn,
                        .kernel_initializer = options.weights_initializer,
                        .bias_initializer = options.biases_initializer,
                        .kernel_regularizer = options.weights_regularizer,
                        .bias_regularizer = options.biases_regularizer,
                        .trainable = options.trainable});
  layer.use_scope(scope);
  return options.activation_fn(options.normalizer_fn(layer(inputs)));
}

Tensor batch_norm(const Input& inputs, const BatchNormOptions& options) {
  const auto graph = graph_of({inputs}).as_default();
  const auto scope =
      variable_scope(options.scope, {.default_name = "BatchNorm", .reuse = options.reuse});
  BatchNorm layer(options);
  layer.use_scope(scope);
  const Input training = options.is_training.is_given() ? options.is_training : Input(true);

  // TensorFlow treats a matrix as one-pixel images here, which decides the moving variance's bias.
  const Tensor x = convert_to_tensor(inputs);
  const int64_t features = x.shape()[-1];
  Tensor y = x.shape().rank() == 2 && features != None
                 ? reshape(layer(reshape(x, {-1, 1, 1, features}), training), {-1, features})
                 : layer(x, training);
  if (!options.updates_collections) {
    const auto after = control_dependencies(layer.updates());
    y = identity(y);
  }
  return options.activation_fn(y);
}

}  // namespace sluice::contrib::layers
