// FusedBatchNorm and FusedBatchNormGrad, in their three versions.

#include "sluice/graph/gradients.h"
#include "sluice/ops/arguments.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/math.h"
#include "sluice/ops/normalization.h"
#include "sluice/ops/normalization/channel_steps.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

float epsilon_in(const Attrs& attrs) { return attrs.get<float>("epsilon", 1e-4F); }
bool is_training(const Attrs& attrs) { return attrs.get<bool>("is_training", true); }

/// Checks that input `images` is NHWC and that inputs [first, last) have an element for each of its
/// channels. Gives its shape.
Shape check_channels(const Inference& c, int images, int first, int last) {
  require_nhwc(c.attrs());
  Shape shape = c.shape(images).with_rank(4);
  for (int i = first; i < last; ++i) {
    require(c.shape(i).is_compatible_with({shape[3]}), "images of shape ", shape,
            " need parameters and statistics with one element for each channel, but input ", i,
            " has shape ", c.shape(i));
    require(c.dtype(i) == c.dtype(images), "the images are ", c.dtype(images), ", but input ", i,
            " is ", c.dtype(i));
    shape.set(3, c.shape(i).merge_with({shape[3]})[0]);
  }
  return shape;
}

/// The outputs are `y`, the mean and variance for the moving averages, and the mean and variance
/// for the gradient. The third version adds one that only GPUs use.
void infer_batch_norm(Inference& c, int version) {
  const Shape shape = check_channels(c, 0, 1, is_training(c.attrs()) ? 3 : 5);
  c.output(c.dtype(0), shape);
  for (int i = 0; i < 4; ++i) c.output(c.dtype(0), {shape[3]});
  if (version == 3) c.output(c.dtype(0), {});
}

/// Replaces the first outputs with `values`, and any others, which mean nothing, with zeros.
void replace_outputs(Flow& flow, const Step& step, std::vector<Value*> values) {
  const std::vector<Value*> outputs = step.outputs;
  for (size_t i = values.size(); i < outputs.size(); ++i) {
    values.push_back(flow.constant(Array::zeros(outputs[i]->dtype, outputs[i]->shape)));
  }
  for (size_t i = 0; i < outputs.size(); ++i) flow.replace(outputs[i], values[i]);
}

void lower_batch_norm(Flow& flow, Step& step) {
  Value* x = step.inputs[0];
  Value* scale = step.inputs[1];
  Value* offset = step.inputs[2];
  const float epsilon = epsilon_in(step.attrs);
  if (is_training(step.attrs)) {
    const BatchStatistics batch = batch_statistics(flow, x, scale, offset, epsilon);
    Value* mean = batch.normalization.center;
    Value* y = scale_channels(flow, x, batch.normalization);
    replace_outputs(flow, step, {y, mean, batch.unbiased_variance, mean, batch.variance});
  } else {
    Value* mean = step.inputs[3];
    Value* variance = step.inputs[4];
    Value* factor = normalizing_factor(flow, scale, variance, epsilon);
    Value* y = scale_channels(flow, x, {mean, factor, offset});
    replace_outputs(flow, step, {y, mean, variance, mean, variance});
  }
}

/// As in TensorFlow, no gradient flows through the statistics that go in or come out.
void batch_norm_gradient(Backward& b) {
  const bool training = is_training(b.attrs());
  std::vector<Input> inputs = {b.grad(0), b.input(0), b.input(1),
                               training ? b.output(3) : b.input(3),
                               training ? b.output(4) : b.input(4)};
  if (b.num_outputs() > 5) inputs.emplace_back(b.output(5));
  const std::string version = b.op().type().substr(std::string_view("FusedBatchNorm").size());
  const Operation op = add_op("FusedBatchNormGrad" + version, inputs,
                              b.attrs().only({"epsilon", "data_format", "is_training"}));
  for (int i = 0; i < 3; ++i) b.set(i, [&] { return op.output(i); });
}

/// The outputs are the gradients of `x`, the scale and the offset, and two that are empty.
void infer_batch_norm_grad(Inference& c) {
  const Shape shape = check_channels(c, 1, 2, 5);
  require(c.shape(0).is_compatible_with(shape), "the gradient's shape, ", c.shape(0),
          ", isn't that of the images, ", shape);
  c.output(c.dtype(0), shape.merge_with(c.shape(0)));
  for (const int64_t size : {shape[3], shape[3], int64_t{0}, int64_t{0}}) {
    c.output(c.dtype(0), {size});
  }
}

void lower_batch_norm_grad(Flow& flow, Step& step) {
  const auto [x, scale, offset] =
      batch_norm_gradients(flow, step.inputs, epsilon_in(step.attrs), is_training(step.attrs));
  replace_outputs(flow, step, {x, scale, offset});
}

/// Spells the op out in differentiable ones, and differentiates those.
void batch_norm_grad_gradient(Backward& b) {
  const std::vector<Tensor> inputs = {identity(b.input(0)), identity(b.input(1)),
                                      identity(b.input(2))};
  const Tensor& dy = inputs[0];
  const Tensor& x = inputs[1];
  const bool training = is_training(b.attrs());
  const Input pixels = {0, 1, 2};
  const auto [mean, variance] =
      training ? nn::moments(x, pixels) : nn::Moments{b.input(3), b.input(4)};
  const Tensor inverse = rsqrt(variance + epsilon_in(b.attrs()));
  const Tensor normalized = (x - mean) * inverse;
  const Tensor weighted = dy * normalized;
  Tensor direction = dy;
  if (training) {
    direction -= reduce_mean(dy, pixels);
    direction -= normalized * reduce_mean(weighted, pixels);
  }
  const std::vector<Tensor> results = gradients(
      {direction * (inputs[2] * inverse), reduce_sum(weighted, pixels), reduce_sum(dy, pixels)},
      inputs, {.grad_ys = {b.grad(0), b.grad(1), b.grad(2)}});
  for (int i = 0; i < 3; ++i) b.set(i, [&] { return results[i]; });
}

}  // namespace

void add_batch_norm_ops(OpTable& table) {
  for (const int version : {1, 2, 3}) {
    const std::string suffix = version == 1 ? "" : cat("V", version);
    const auto images = [](const char* name) { return Arg{name, "T", kFloats}; };
    const auto vector = [&](const char* name) {
      return Arg{name, version == 1 ? "T" : "U", kFloats};
    };
    table.add({.name = "FusedBatchNorm" + suffix,
               .inputs = {images("x"), vector("scale"), vector("offset"), vector("mean"),
                          vector("variance")},
               .infer = [version](Inference& c) { infer_batch_norm(c, version); },
               .gradient = batch_norm_gradient,
               .lower = lower_batch_norm});

    OpDef grad{.name = "FusedBatchNormGrad" + suffix,
               .inputs = {images("y_backprop"), images("x"), vector("scale"),
                          vector("reserve_space_1"), vector("reserve_space_2")},
               .infer = infer_batch_norm_grad,
               .gradient = batch_norm_grad_gradient,
               .lower = lower_batch_norm_grad};
    if (version == 3) grad.inputs.push_back(vector("reserve_space_3"));
    table.add(std::move(grad));
  }
}

namespace nn {

Tensor batch_normalization(const Input& x, const Input& mean, const Input& variance,
                           const Input& offset, const Input& scale, const Input& variance_epsilon,
                           const std::string& name) {
  const OpScope scope(name, "batchnorm", {x, mean, variance, offset, scale});
  const Tensor input = convert_to_tensor(x);
  Tensor factor = rsqrt(variance.to_tensor(input.dtype()) + variance_epsilon);
  if (scale.is_given()) factor *= scale;
  const Tensor scaled = input * factor;
  const Tensor scaled_mean = mean * factor;
  return scaled + (offset.is_given() ? offset - scaled_mean : -scaled_mean);
}

FusedBatchNorm fused_batch_norm(const Input& x, const Input& scale, const Input& offset,
                                const FusedBatchNormOptions& options) {
  constexpr double kLeastEpsilon = 1.001e-5;
  const bool has_statistics = options.mean.is_given() || options.variance.is_given();
  require_of_call(
      has_statistics != options.is_training,
      "fused_batch_norm takes a mean and a variance if, and only if, is_training is false");
  const auto or_empty = [&](const Input& statistic) {
    return options.is_training ? Input(Array::empty(float32, {0})) : statistic;
  };
  const Operation op = add_op(
      "FusedBatchNorm", {x, scale, offset, or_empty(options.mean), or_empty(options.variance)},
      {{"epsilon", std::max(options.epsilon, kLeastEpsilon)},
       {"data_format", options.data_format},
       {"is_training", options.is_training}},
      options.name);
  return {op.output(0), op.output(1), op.output(2)};
}

}  // namespace nn
}  // namespace sluice
