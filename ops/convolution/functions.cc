// The public convolutions and pools.

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/math.h"
#include "sluice/ops/pooling.h"
#include "sluice/ops/size_along.h"

namespace sluice::nn {
namespace {

Attrs convolution_attrs(const Sizes& strides, const Padding& padding,
                        const ConvolutionOptions& options) {
  return {{"strides", strides.nhwc("strides")},
          {"padding", padding.kind},
          {"explicit_paddings", padding.amounts},
          {"dilations", options.dilations.nhwc("dilations")},
          {"data_format", options.data_format}};
}

Attrs pool_attrs(const Sizes& ksize, const Sizes& strides, const std::string& padding,
                 const PoolOptions& options) {
  return {{"ksize", ksize.nhwc("ksize")},
          {"strides", strides.nhwc("strides")},
          {"padding", padding},
          {"data_format", options.data_format}};
}

// TensorFlow's depthwise kernels ignore their `dilations`. To mean the same there, a dilated one
// deals the pixels out to `rate` smaller images, in which the filter's taps are neighbours.
Tensor dilated_depthwise(const Tensor& input, const Tensor& filter,
                         const std::vector<int64_t>& rate, const Attrs& attrs) {
  const auto& padding = attrs.get<std::string>("padding");
  require(padding == "SAME" || padding == "VALID", "padding must be 'SAME' or 'VALID', but is '",
          padding, "'");
  require(attrs.get<std::vector<int64_t>>("strides") == std::vector<int64_t>(4, 1),
          "a depthwise convolution can't have both a rate and strides");
  const auto size_of = [](const Tensor& tensor, int axis) {
    return convert_to_tensor(size_along(tensor, axis), int32);
  };
  std::vector<Tensor> paddings;
  std::vector<Tensor> crops;
  for (const int axis : {1, 2}) {
    const Tensor zeros = (size_of(filter, axis - 1) - 1) * (padding == "SAME" ? rate[axis] : 0);
    const Tensor before = floordiv(zeros, 2);
    const Tensor extra = floormod(-(size_of(input, axis) + zeros), rate[axis]);
    paddings.push_back(stack({before, zeros - before + extra}));
    crops.push_back(stack({zeros_like(extra), extra}));
  }
  const Tensor dealt = space_to_batch_nd(input, {rate[1], rate[2]}, paddings);
  const Tensor convolved =
      apply_op("DepthwiseConv2dNative", {dealt, filter}, attrs.with({{"padding", "VALID"}}));
  return batch_to_space_nd(convolved, {rate[1], rate[2]}, crops);
}

}  // namespace

Tensor conv2d(const Input& input, const Input& filter, const Sizes& strides, const Padding& padding,
              const ConvolutionOptions& options) {
  return apply_op("Conv2D", {input, filter}, convolution_attrs(strides, padding, options),
                  options.name);
}

Tensor conv2d_backprop_input(const Input& input_sizes, const Input& filter,
                             const Input& out_backprop, const Sizes& strides,
                             const Padding& padding, const ConvolutionOptions& options) {
  return apply_op("Conv2DBackpropInput", {input_sizes, filter, out_backprop},
                  convolution_attrs(strides, padding, options), options.name);
}

Tensor conv2d_backprop_filter(const Input& input, const Input& filter_sizes,
                              const Input& out_backprop, const Sizes& strides,
                              const Padding& padding, const ConvolutionOptions& options) {
  return apply_op("Conv2DBackpropFilter", {input, filter_sizes, out_backprop},
                  convolution_attrs(strides, padding, options), options.name);
}

Tensor conv1d(const Input& value, const Input& filters, int64_t stride, const std::string& padding,
              const ConvolutionOptions& options) {
  const OpScope scope(options.name, "conv1d", {value, filters});
  const std::vector<int64_t>& dilations = options.dilations.values;
  require(dilations.size() == 1 || dilations.size() == 3,
          "conv1d's dilations must have 1 or 3 numbers, but has ", dilations.size());
  const Tensor tensor = filters.any_tensor() ? filters.any_tensor() : value.any_tensor();
  const DType dtype = tensor ? tensor.dtype() : value.dtype();
  const Tensor image = expand_dims(value.to_tensor(dtype), 1);
  const Tensor filter = expand_dims(filters.to_tensor(dtype), 0);
  const Tensor result =
      conv2d(image, filter, {1, stride}, padding,
             {.data_format = options.data_format == "NWC" ? "NHWC" : options.data_format,
              .dilations = {1, dilations[dilations.size() / 2]},
              .name = scope.name()});
  return squeeze(result, {1});
}

Tensor conv2d_transpose(const Input& value, const Input& filter, const Input& output_shape,
                        const Sizes& strides, const Padding& padding,
                        const ConvolutionOptions& options) {
  return apply_op("Conv2DBackpropInput", {output_shape, filter, value},
                  convolution_attrs(strides, padding, options),
                  name_or(options.name, "conv2d_transpose"));
}

Tensor atrous_conv2d(const Input& value, const Input& filters, int64_t rate,
                     const std::string& padding, const std::string& name) {
  return conv2d(value, filters, 1, padding,
                {.dilations = rate, .name = name_or(name, "convolution")});
}

Tensor depthwise_conv2d(const Input& input, const Input& filter, const Sizes& strides,
                        const std::string& padding, const DepthwiseOptions& options) {
  const OpScope scope(options.name, "depthwise", {input, filter});
  const Attrs attrs{{"strides", strides.nhwc("strides")},
                    {"padding", padding},
                    {"data_format", options.data_format}};
  const std::vector<int64_t> rate = options.rate.nhwc("rate");
  if (rate == std::vector<int64_t>(4, 1)) {
    return apply_op("DepthwiseConv2dNative", {input, filter}, attrs, scope.name());
  }
  const Tensor images = convert_to_tensor(input);
  return dilated_depthwise(images, convert_to_tensor(filter, images.dtype()), rate, attrs);
}

Tensor separable_conv2d(const Input& input, const Input& depthwise_filter,
                        const Input& pointwise_filter, const Sizes& strides,
                        const std::string& padding, const DepthwiseOptions& options) {
  const OpScope scope(options.name, "separable_conv2d",
                      {input, depthwise_filter, pointwise_filter});
  const Tensor spread =
      depthwise_conv2d(input, depthwise_filter, strides, padding,
                       {.rate = options.rate, .data_format = options.data_format});
  const Tensor mixer = convert_to_tensor(pointwise_filter, spread.dtype(), "pointwise_filter");
  require(mixer.shape().is_compatible_with({1, 1, None, None}),
          "pointwise_filter must have shape [1,1,?,?], but has shape ", mixer.shape());
  return conv2d(spread, mixer, 1, "VALID", {.name = scope.name()});
}

Tensor max_pool(const Input& value, const Sizes& ksize, const Sizes& strides,
                const std::string& padding, const PoolOptions& options) {
  return apply_op("MaxPool", {value}, pool_attrs(ksize, strides, padding, options), options.name);
}

Tensor avg_pool(const Input& value, const Sizes& ksize, const Sizes& strides,
                const std::string& padding, const PoolOptions& options) {
  return apply_op("AvgPool", {value}, pool_attrs(ksize, strides, padding, options), options.name);
}

}  // namespace sluice::nn
