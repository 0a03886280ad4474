#pragma once

#include <string>

#include "sluice/graph/input.h"
#include "sluice/ops/window.h"

// Convolutions of float32 or float64 images, laid out as [batch, height, width, channels].
namespace sluice::nn {

struct ConvolutionOptions {
  /// Only channels-last is supported, as on TensorFlow's CPU kernels.
  std::string data_format = "NHWC";
  Sizes dilations = 1;
  std::string name{};
};

/// `filter` is [height, width, in_channels, out_channels].
Tensor conv2d(const Input& input, const Input& filter, const Sizes& strides, const Padding& padding,
              const ConvolutionOptions& options = {});

/// `value` is [batch, width, in_channels] and `filters` is [width, in_channels, out_channels].
Tensor conv1d(const Input& value, const Input& filters, int64_t stride, const std::string& padding,
              const ConvolutionOptions& options = {});

/// The gradient of `conv2d` with respect to an input of `output_shape`, used to enlarge images.
/// `filter` is [height, width, out_channels, in_channels].
Tensor conv2d_transpose(const Input& value, const Input& filter, const Input& output_shape,
                        const Sizes& strides, const Padding& padding = "SAME",
                        const ConvolutionOptions& options = {});

/// `conv2d` with `rate - 1` holes between the filter's taps.
Tensor atrous_conv2d(const Input& value, const Input& filters, int64_t rate,
                     const std::string& padding, const std::string& name = {});

struct DepthwiseOptions {
  /// The dilation.
  Sizes rate = 1;
  std::string name{};
  std::string data_format = "NHWC";
};

/// Convolves each channel on its own. `filter` is [height, width, in_channels, multiplier], and the
/// result has `in_channels * multiplier` channels.
Tensor depthwise_conv2d(const Input& input, const Input& filter, const Sizes& strides,
                        const std::string& padding, const DepthwiseOptions& options = {});

/// `depthwise_conv2d`, and then a 1x1 `conv2d` that mixes the channels.
Tensor separable_conv2d(const Input& input, const Input& depthwise_filter,
                        const Input& pointwise_filter, const Sizes& strides,
                        const std::string& padding, const DepthwiseOptions& options = {});

/// The gradients of `conv2d`, given that of its result.
Tensor conv2d_backprop_input(const Input& input_sizes, const Input& filter,
                             const Input& out_backprop, const Sizes& strides,
                             const Padding& padding, const ConvolutionOptions& options = {});
Tensor conv2d_backprop_filter(const Input& input, const Input& filter_sizes,
                              const Input& out_backprop, const Sizes& strides,
                              const Padding& padding, const ConvolutionOptions& options = {});

}  // namespace sluice::nn
