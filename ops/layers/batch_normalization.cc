#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/layers.h"
#include "sluice/ops/layers/training_mode.h"
#include "sluice/ops/normalization.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/moving_average.h"

namespace sluice::layers {
namespace {

// Both ways of normalising give the result, then the mean and the variance that the moving averages
// should move towards. Outside training those are the averages themselves, which then stay put.

std::vector<Tensor> normalize_fused(const BatchNormalization& layer, const Tensor& x,
                                    double epsilon, bool training) {
  const Shape& features = layer.moving_mean().shape();
  const Tensor gamma = layer.gamma() ? Tensor(layer.gamma()) : ones(features);
  const Tensor beta = layer.beta() ? Tensor(layer.beta()) : zeros(features);
  if (training) {
    const auto [y, mean, variance] = nn::fused_batch_norm(x, gamma, beta, {.epsilon = epsilon});
    return {y, mean, variance};
  }
  const Tensor mean = layer.moving_mean().value();
  const Tensor variance = layer.moving_variance().value();
  const nn::FusedBatchNormOptions options{
      .mean = mean, .variance = variance, .epsilon = epsilon, .is_training = false};
  return {nn::fused_batch_norm(x, gamma, beta, options).y, mean, variance};
}

std::vector<Tensor> normalize(const BatchNormalization& layer, const Tensor& x, int axis,
                              double epsilon, bool training) {
  const int rank = x.shape().rank();
  nn::Moments moments{layer.moving_mean().value(), layer.moving_variance().value()};
  if (training) {
    std::vector<int64_t> other_axes;
    for (int each = 0; each < rank; ++each) {
      if (each != axis) other_axes.push_back(each);
    }
    moments = nn::moments(x, other_axes);
  }
  const auto along_axis = [&](const Tensor& vector) -> Input {
    if (!vector) return {};
    if (axis == rank - 1) return vector;
    std::vector<int64_t> sizes(rank - axis, 1);
    sizes.front() = -1;
    return reshape(vector, sizes);
  };
  // Braces fix the order in which the nodes are made.
  const Input operands[] = {along_axis(moments.mean), along_axis(moments.variance),
                            along_axis(layer.beta()), along_axis(layer.gamma())};
  const auto& [mean, variance, beta, gamma] = operands;
  return {nn::batch_normalization(x, mean, variance, beta, gamma, epsilon), moments.mean,
          moments.variance};
}

}  // namespace

BatchNormalization::BatchNormalization(BatchNormalizationOptions options)
    : Layer(name_or(options.name, "batch_normalization"), options.trainable, options.reuse),
      options_(std::move(options)) {
  require(options_.momentum >= 0 && options_.momentum <= 1,
          "Batch normalization's momentum must be in [0, 1], but is ", options_.momentum);
}

void BatchNormalization::build(DType dtype, const Shape& input_shape) {
  require(input_shape.rank() >= 2 && input_shape[options_.axis] != None, "The layer '",
          scope_name(), "' needs inputs with two axes or more and a known size along axis ",
          options_.axis, ", but they have shape ", input_shape);
  require(dtype.is_floating(), "The layer '", scope_name(), "' needs floats, but got ", dtype);
  const auto add = [&](const std::string& name, const Initializer& initializer,
                       const Regularizer& regularizer, bool trainable) {
    return add_weight(name, {.shape = {input_shape[options_.axis]},
                             .dtype = dtype,
                             .initializer = initializer,
                             .regularizer = regularizer,
                             .trainable = trainable});
  };
  if (options_.scale) {
    gamma_ = add("gamma", options_.gamma_initializer, options_.gamma_regularizer, true);
  }
  if (options_.center) {
    beta_ = add("beta", options_.beta_initializer, options_.beta_regularizer, true);
  }
  moving_mean_ = add("moving_mean", options_.moving_mean_initializer, {}, false);
  moving_variance_ = add("moving_variance", options_.moving_variance_initializer, {}, false);
}

Tensor BatchNormalization::operator()(const Input& inputs, const Input& training) {
  const Call call = enter(inputs);
  const Tensor& x = call.inputs;
  const int axis = x.shape().index_of(options_.axis);
  const bool fused = options_.fused && x.dtype() == float32 && x.shape().rank() == 4 && axis == 3;
  const auto branch = [&](bool in_training) {
    return [&, in_training] {
      return fused ? normalize_fused(*this, x, options_.epsilon, in_training)
                   : normalize(*this, x, axis, options_.epsilon, in_training);
    };
  };
  const std::vector<Tensor> results = by_mode(training, branch(true), branch(false));
  if (known_mode(training).value_or(true)) {
    add_update(train::assign_moving_average(moving_mean_, results[1], options_.momentum));
    add_update(train::assign_moving_average(moving_variance_, results[2], options_.momentum));
  }
  results[0].set_shape(x.shape());
  return results[0];
}

Tensor batch_normalization(const Input& inputs, const BatchNormalizationOptions& options) {
  return call_once(BatchNormalization(options), options.name, inputs, options.training);
}

}  // namespace sluice::layers
