// The layers that aren't about images: dense, flatten and dropout.

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/layers.h"
#include "sluice/ops/layers/training_mode.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/random.h"

namespace sluice::layers {

Dense::Dense(int64_t units, DenseOptions options)
    : Layer(name_or(options.name, "dense"), options.trainable, options.reuse),
      units_(units),
      options_(std::move(options)) {
  require(units > 0, "A dense layer needs a positive number of units, but has ", units);
}

void Dense::build(DType dtype, const Shape& input_shape) {
  require(input_shape.rank() >= 2 && input_shape[-1] != None, "The dense layer '", scope_name(),
          "' needs inputs with two axes or more, the last of known size, but they have shape ",
          input_shape);
  require(dtype.is_floating(), "The dense layer '", scope_name(), "' needs floats, but got ",
          dtype);
  const auto [kernel_name, bias_name] = weight_names();
  kernel_ = add_weight(kernel_name, {.shape = {input_shape[-1], units_},
                                     .dtype = dtype,
                                     .initializer = options_.kernel_initializer,
                                     .regularizer = options_.kernel_regularizer});
  if (!options_.use_bias) return;
  bias_ = add_weight(bias_name, {.shape = {units_},
                                 .dtype = dtype,
                                 .initializer = options_.bias_initializer,
                                 .regularizer = options_.bias_regularizer});
}

Tensor Dense::operator()(const Input& inputs) {
  const Call call = enter(inputs);
  const Tensor product = call.inputs.shape().rank() > 2 ? tensordot(call.inputs, kernel_, 1)
                                                        : matmul(call.inputs, kernel_);
  return options_.activation(bias_ ? nn::bias_add(product, bias_) : product);
}

Tensor dense(const Input& inputs, int64_t units, const DenseOptions& options) {
  return call_once(Dense(units, options), options.name, inputs);
}

Tensor flatten(const Input& inputs, const std::string& name) {
  const OpScope scope(name, "flatten", {inputs});
  const Tensor x = convert_to_tensor(inputs);
  require(x.shape().rank() != 0, "flatten needs a batch, but '", x.name(), "' is a scalar");
  const int64_t features = x.shape().slice(1).num_elements();
  return features > 0 ? reshape(x, {-1, features}) : reshape(x, {shape(x)[0], features});
}

Tensor dropout(const Input& inputs, const DropoutOptions& options) {
  const OpScope scope(options.name, "dropout", {inputs});
  const Input rate = options.rate.is_given() ? options.rate : Input(0.5);
  const auto dropped = [&] {
    return std::vector{nn::dropout(
        inputs, {.rate = rate, .noise_shape = options.noise_shape, .seed = options.seed})};
  };
  return by_mode(options.training, dropped, [&] { return std::vector{identity(inputs)}; }).front();
}

}  // namespace sluice::layers
