// Convolution and pooling layers.

#include <absl/strings/ascii.h>

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/layers/layers.h"
#include "sluice/ops/pooling.h"

namespace sluice::layers {
namespace {

nn::Sizes sizes(Size2D size) { return {size.height, size.width}; }

/// The ops' spelling of a layer's `padding`, once its `data_format` has been checked too.
template <class Options>
std::string padding_of(const Options& options) {
  require<errors::UnimplementedError>(options.data_format == "channels_last", "data_format is '",
                                      options.data_format,
                                      "', but only channels_last is supported");
  std::string padding = absl::AsciiStrToUpper(options.padding);
  require(padding == "SAME" || padding == "VALID", "padding is '", options.padding,
          "', but must be same or valid");
  return padding;
}

/// The size along `axis` that a transposed convolution makes of `images`.
struct EnlargedAxis {
  int64_t known_size(const Tensor& images) const {
    return images.shape()[axis] == None ? None : images.shape()[axis] * stride + overhang;
  }
  Input size(const Tensor& images) const {
    if (known_size(images) != None) return known_size(images);
    return shape(images)[axis] * stride + overhang;
  }

  int axis;
  int64_t stride;
  int64_t overhang;
};

}  // namespace

Conv2D::Conv2D(const std::string& default_name, int64_t filters, Size2D kernel_size,
               Conv2DOptions options)
    : Layer(name_or(options.name, default_name), options.trainable, options.reuse),
      filters_(filters),
      kernel_size_(kernel_size),
      options_(std::move(options)) {
  options_.padding = padding_of(options_);
  require(filters > 0 && kernel_size.height > 0 && kernel_size.width > 0,
          "A convolution layer needs positive sizes, but has ", filters, " filters of ",
          kernel_size.height, "x", kernel_size.width);
}

void Conv2D::build(DType dtype, const Shape& input_shape) {
  require(input_shape.rank() == 4 && input_shape[3] != None, "The layer '", scope_name(),
          "' needs [batch, height, width, channels] with the channels known, but got shape ",
          input_shape);
  require(dtype.is_floating(), "The layer '", scope_name(), "' needs floats, but got ", dtype);
  kernel_ = add_weight("kernel", {.shape = kernel_shape(input_shape[3]),
                                  .dtype = dtype,
                                  .initializer = options_.kernel_initializer,
                                  .regularizer = options_.kernel_regularizer});
  if (!options_.use_bias) return;
  bias_ = add_weight("bias", {.shape = {filters_},
                              .dtype = dtype,
                              .initializer = options_.bias_initializer,
                              .regularizer = options_.bias_regularizer});
}

Tensor Conv2D::operator()(const Input& inputs) {
  const Call call = enter(inputs);
  const Tensor convolved = convolve(call.inputs);
  return options_.activation(bias_ ? nn::bias_add(convolved, bias_) : convolved);
}

Shape Conv2D::kernel_shape(int64_t channels) const {
  return {kernel_size_.height, kernel_size_.width, channels, filters_};
}

Tensor Conv2D::convolve(const Tensor& inputs) const {
  return nn::conv2d(inputs, kernel_, sizes(options_.strides), options_.padding,
                    {.dilations = sizes(options_.dilation_rate)});
}

Shape Conv2DTranspose::kernel_shape(int64_t channels) const {
  return {kernel_size_.height, kernel_size_.width, filters_, channels};
}

Tensor Conv2DTranspose::convolve(const Tensor& inputs) const {
  const auto enlarge = [&](int axis, int64_t Size2D::* side) {
    const int64_t stride = options_.strides.*side;
    const int64_t reach = (kernel_size_.*side - 1) * options_.dilation_rate.*side + 1;
    return EnlargedAxis{axis, stride,
                        options_.padding == "SAME" ? 0 : std::max<int64_t>(reach - stride, 0)};
  };
  const EnlargedAxis height = enlarge(1, &Size2D::height);
  const EnlargedAxis width = enlarge(2, &Size2D::width);
  Tensor result = nn::conv2d_transpose(
      inputs, kernel(), {shape(inputs)[0], height.size(inputs), width.size(inputs), filters_},
      sizes(options_.strides), options_.padding, {.dilations = sizes(options_.dilation_rate)});
  result.set_shape(
      {inputs.shape()[0], height.known_size(inputs), width.known_size(inputs), filters_});
  return result;
}

Tensor conv2d(const Input& inputs, int64_t filters, Size2D kernel_size,
              const Conv2DOptions& options) {
  return call_once(Conv2D(filters, kernel_size, options), options.name, inputs);
}

Tensor conv2d_transpose(const Input& inputs, int64_t filters, Size2D kernel_size,
                        const Conv2DOptions& options) {
  return call_once(Conv2DTranspose(filters, kernel_size, options), options.name, inputs);
}

Tensor max_pooling2d(const Input& inputs, Size2D pool_size, Size2D strides,
                     const Pooling2DOptions& options) {
  const OpScope scope(options.name, "max_pooling2d", {inputs});
  return nn::max_pool(inputs, sizes(pool_size), sizes(strides), padding_of(options));
}

Tensor average_pooling2d(const Input& inputs, Size2D pool_size, Size2D strides,
                         const Pooling2DOptions& options) {
  const OpScope scope(options.name, "average_pooling2d", {inputs});
  return nn::avg_pool(inputs, sizes(pool_size), sizes(strides), padding_of(options));
}

}  // namespace sluice::layers
