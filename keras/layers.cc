// Builds each kind of layer from `sluice::layers`.

#include "sluice/keras/layers.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <memory>

#include "sluice/core/errors.h"
#include "sluice/graph/scopes.h"
#include "sluice/keras/built_layer.h"
#include "sluice/ops/array.h"
#include "sluice/ops/reductions.h"

namespace sluice::keras {
namespace detail {
namespace {

namespace base = sluice::layers;
using Updates = std::vector<Operation>;

// Keras allows characters that the name of a node can't have.
std::string scope_for(std::string name) {
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return name.starts_with('_') ? "layer" + name : name;
}

// A layer without weights that does the same in training.
template <class Function>
BuiltLayer stateless(const std::string& scope, const Tensor& input, const Function& function) {
  BuiltLayer built;
  built.call = [scope, function](const Tensor& x, bool /*training*/, Updates& /*updates*/) {
    const Scope names = name_scope(scope);
    return function(x);
  };
  Updates none;
  built.output = built.call(input, false, none);
  return built;
}

// What Dense and Conv2D share. `settings` comes with what is particular to each.
template <class Base, class Settings, class Options, class... Sizes>
BuiltLayer with_kernel(Settings settings, const Options& options, const Tensor& input,
                       Sizes... sizes) {
  settings.activation = options.activation.function();
  settings.use_bias = options.use_bias;
  settings.kernel_initializer = options.kernel_initializer.function();
  settings.bias_initializer = options.bias_initializer.function();
  settings.name = scope_for(options.name);
  const auto layer = std::make_shared<Base>(sizes..., settings);

  BuiltLayer built{.call = [layer](const Tensor& x, bool, Updates&) { return (*layer)(x); },
                   .output = (*layer)(input)};
  built.weights.push_back({"kernel", layer->kernel(), true, options.kernel_regularizer});
  if (options.use_bias)
    built.weights.push_back({"bias", layer->bias(), true, options.bias_regularizer});
  return built;
}

void require_images(const Tensor& input) {
  require(input.shape().rank() == 4, "it takes images of shape [count,height,width,channels], not ",
          input.shape());
}

BuiltLayer build(const layers::Dense& layer, const Tensor& input) {
  return with_kernel<base::Dense>(base::DenseOptions{}, layer.options, input, layer.units);
}

BuiltLayer build(const layers::Conv2D& layer, const Tensor& input) {
  require_images(input);
  const auto& o = layer.options;
  return with_kernel<base::Conv2D>(
      base::Conv2DOptions{
          .strides = o.strides, .padding = o.padding, .dilation_rate = o.dilation_rate},
      o, input, layer.filters, layer.kernel_size);
}

BuiltLayer build_pool(const layers::Pooling2D& layer, const Tensor& input,
                      decltype(&base::max_pooling2d) pool) {
  require_images(input);
  return stateless(scope_for(layer.options.name), input, [layer, pool](const Tensor& x) {
    return pool(x, layer.pool_size, layer.options.strides.value_or(layer.pool_size),
                {.padding = layer.options.padding});
  });
}

BuiltLayer build(const layers::MaxPooling2D& layer, const Tensor& input) {
  return build_pool(layer, input, base::max_pooling2d);
}

BuiltLayer build(const layers::AveragePooling2D& layer, const Tensor& input) {
  return build_pool(layer, input, base::average_pooling2d);
}

BuiltLayer build(const layers::GlobalAveragePooling2D& layer, const Tensor& input) {
  require_images(input);
  return stateless(scope_for(layer.options.name), input,
                   [keep = layer.options.keepdims](const Tensor& x) {
                     return reduce_mean(x, std::vector{1, 2}, keep);
                   });
}

BuiltLayer build(const layers::Flatten& layer, const Tensor& input) {
  return stateless(scope_for(layer.options.name), input,
                   [](const Tensor& x) { return base::flatten(x); });
}

BuiltLayer build(const layers::Reshape& layer, const Tensor& input) {
  // The batch's axis takes the -1, so the target's own has to be worked out here.
  const Shape example = input.shape().slice(1);
  const int64_t count = example.num_elements();
  Shape target = layer.target_shape;
  const int64_t open_axis = std::ranges::find(target, None) - target.begin();
  if (open_axis < target.rank()) {
    target.set(open_axis, 1);
    target.set(open_axis,
               std::max<int64_t>(count / std::max<int64_t>(target.num_elements(), 1), 1));
  }
  require(count > 0 && target.num_elements() == count, "it can't reshape examples of shape ",
          example, " to ", layer.target_shape);
  return stateless(scope_for(layer.options.name), input, [target](const Tensor& x) {
    return reshape(x, Shape{None}.concatenate(target));
  });
}

BuiltLayer build(const layers::Activation& layer, const Tensor& input) {
  return stateless(scope_for(layer.options.name), input, layer.activation.function());
}

Input noise_shape_for(const Shape& wanted, const Tensor& x) {
  if (!wanted.has_rank()) return {};
  std::vector<Tensor> sizes(wanted.rank());
  for (int axis = 0; axis < wanted.rank(); ++axis) {
    sizes[axis] = wanted[axis] == None ? shape(x)[axis] : convert_to_tensor(wanted[axis], int32);
  }
  return sizes;
}

BuiltLayer build(const layers::Dropout& layer, const Tensor& input) {
  require(layer.rate >= 0 && layer.rate < 1, "the rate should be in [0, 1), not ", layer.rate);
  const auto call = [layer](const Tensor& x, bool training, Updates& /*updates*/) {
    if (!training || layer.rate == 0) return x;
    return base::dropout(x, {.rate = layer.rate,
                             .noise_shape = noise_shape_for(layer.options.noise_shape, x),
                             .seed = layer.options.seed,
                             .training = true,
                             .name = scope_for(layer.options.name)});
  };
  return {.call = call, .output = input};
}

BuiltLayer build(const layers::BatchNormalization& description, const Tensor& input) {
  const auto& o = description.options;
  const auto layer = std::make_shared<base::BatchNormalization>(
      base::BatchNormalizationOptions{.axis = o.axis,
                                      .momentum = o.momentum,
                                      .epsilon = o.epsilon,
                                      .center = o.center,
                                      .scale = o.scale,
                                      .beta_initializer = o.beta_initializer.function(),
                                      .gamma_initializer = o.gamma_initializer.function(),
                                      .name = scope_for(o.name)});
  const auto call = [layer](const Tensor& x, bool training, Updates& updates) {
    const auto earlier = std::ssize(layer->updates());
    Tensor y = (*layer)(x, training);
    updates.insert(updates.end(), layer->updates().begin() + earlier, layer->updates().end());
    return y;
  };
  BuiltLayer built{.call = call, .output = (*layer)(input, false)};
  if (o.scale) built.weights.push_back({"gamma", layer->gamma(), true, o.gamma_regularizer});
  if (o.center) built.weights.push_back({"beta", layer->beta(), true, o.beta_regularizer});
  built.weights.push_back({"moving_mean", layer->moving_mean(), false});
  built.weights.push_back({"moving_variance", layer->moving_variance(), false});
  return built;
}

}  // namespace

BuiltLayer build_layer(const Layer& layer, const Tensor& input) {
  const Scope graph = input.graph().as_default();
  try {
    return std::visit([&](const auto& kind) { return build(kind, input); }, layer);
  } catch (errors::OpError& error) {
    error.add_context(cat(class_name_of(layer), " layer '", name_of(layer), "': "));
    throw;
  }
}

}  // namespace detail

std::string class_name_of(const Layer& layer) {
  return std::visit([](const auto& kind) { return kind.kClassName; }, layer);
}

const std::string& name_of(const Layer& layer) {
  return std::visit([](const auto& kind) -> const std::string& { return kind.options.name; },
                    layer);
}

bool is_trainable(const Layer& layer) {
  const auto ask = [](const auto& kind) {
    if constexpr (requires { kind.options.trainable; }) return kind.options.trainable;
    return false;
  };
  return std::visit(ask, layer);
}

}  // namespace sluice::keras
