#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/ops/layers/layer.h"

// A layer with variables comes as a function, which makes a layer and calls it once, and as a class
// that can be called on several inputs. Images are NHWC.
namespace sluice::layers {

/// A height and a width: `3` or `{3, 5}`.
struct Size2D {
  Size2D(int64_t both) : height(both), width(both) {}
  Size2D(int64_t height, int64_t width) : height(height), width(width) {}

  int64_t height;
  int64_t width;
};

struct DenseOptions {
  Activation activation{};
  bool use_bias = true;
  /// By default that of `get_variable`.
  Initializer kernel_initializer{};
  Initializer bias_initializer = zeros_initializer();
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  bool trainable = true;
  std::string name{};
  Reuse reuse{};
};

/// `activation(inputs * kernel + bias)`, along the last axis.
class Dense : public Layer {
 public:
  explicit Dense(int64_t units, DenseOptions options = {});
  Tensor operator()(const Input& inputs);

  const Variable& kernel() const { return kernel_; }
  /// Null without `use_bias`.
  const Variable& bias() const { return bias_; }

 protected:
  void build(DType dtype, const Shape& input_shape) override;
  /// What the kernel and the bias are called.
  virtual std::pair<std::string, std::string> weight_names() const { return {"kernel", "bias"}; }

 private:
  int64_t units_;
  DenseOptions options_;
  Variable kernel_;
  Variable bias_;
};
Tensor dense(const Input& inputs, int64_t units, const DenseOptions& options = {});

struct Conv2DOptions {
  Size2D strides = 1;
  /// "valid" or "same", in either case.
  std::string padding = "valid";
  std::string data_format = "channels_last";
  Size2D dilation_rate = 1;
  Activation activation{};
  bool use_bias = true;
  Initializer kernel_initializer{};
  Initializer bias_initializer = zeros_initializer();
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  bool trainable = true;
  std::string name{};
  Reuse reuse{};
};

/// `activation(conv2d(inputs, kernel) + bias)`. The kernel is [height, width, channels, filters].
class Conv2D : public Layer {
 public:
  Conv2D(int64_t filters, Size2D kernel_size, const Conv2DOptions& options = {})
      : Conv2D("conv2d", filters, kernel_size, options) {}
  Tensor operator()(const Input& inputs);

  const Variable& kernel() const { return kernel_; }
  /// Null without `use_bias`.
  const Variable& bias() const { return bias_; }

 protected:
  Conv2D(const std::string& default_name, int64_t filters, Size2D kernel_size,
         Conv2DOptions options);

  void build(DType dtype, const Shape& input_shape) override;
  virtual Shape kernel_shape(int64_t channels) const;
  virtual Tensor convolve(const Tensor& inputs) const;

  int64_t filters_;
  Size2D kernel_size_;
  Conv2DOptions options_;

 private:
  Variable kernel_;
  Variable bias_;
};
Tensor conv2d(const Input& inputs, int64_t filters, Size2D kernel_size,
              const Conv2DOptions& options = {});

/// Goes from the shape of a convolution's output to that of its input, so strides enlarge an image.
/// The kernel is [height, width, filters, channels].
class Conv2DTranspose : public Conv2D {
 public:
  Conv2DTranspose(int64_t filters, Size2D kernel_size, const Conv2DOptions& options = {})
      : Conv2D("conv2d_transpose", filters, kernel_size, options) {}

 private:
  Shape kernel_shape(int64_t channels) const override;
  Tensor convolve(const Tensor& inputs) const override;
};
Tensor conv2d_transpose(const Input& inputs, int64_t filters, Size2D kernel_size,
                        const Conv2DOptions& options = {});

struct Pooling2DOptions {
  std::string padding = "valid";
  std::string data_format = "channels_last";
  std::string name{};
};
Tensor max_pooling2d(const Input& inputs, Size2D pool_size, Size2D strides,
                     const Pooling2DOptions& options = {});
Tensor average_pooling2d(const Input& inputs, Size2D pool_size, Size2D strides,
                         const Pooling2DOptions& options = {});

/// Keeps the first axis and joins the others.
Tensor flatten(const Input& inputs, const std::string& name = {});

struct DropoutOptions {
  /// The share that is dropped, where `nn::dropout` takes the share that is kept.
  Input rate{};  // 0.5 if left out.
  Input noise_shape{};
  std::optional<int64_t> seed{};
  /// A bool or a scalar bool tensor. False if left out, and then nothing is dropped.
  Input training{};
  std::string name{};
};
Tensor dropout(const Input& inputs, const DropoutOptions& options = {});

struct BatchNormalizationOptions {
  /// The axis of the features. Statistics are taken over all the others.
  int64_t axis = -1;
  double momentum = 0.99;
  double epsilon = 1e-3;
  /// Whether to add `beta`, and to multiply by `gamma`.
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = zeros_initializer();
  Initializer gamma_initializer = ones_initializer();
  Initializer moving_mean_initializer = zeros_initializer();
  Initializer moving_variance_initializer = ones_initializer();
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  /// For the function: a bool or a scalar bool tensor. False if left out.
  Input training{};
  bool trainable = true;
  std::string name{};
  Reuse reuse{};
  /// Whether float32 images go through `FusedBatchNorm`, whose moving variance is the unbiased one.
  bool fused = true;
};

/// Normalises by the batch's mean and variance in training, and by their moving averages otherwise.
/// Those averages move only when the ops in `GraphKeys::UPDATE_OPS` run.
class BatchNormalization : public Layer {
 public:
  explicit BatchNormalization(BatchNormalizationOptions options = {});
  Tensor operator()(const Input& inputs, const Input& training = {});

  /// Null without `scale`.
  const Variable& gamma() const { return gamma_; }
  /// Null without `center`.
  const Variable& beta() const { return beta_; }
  const Variable& moving_mean() const { return moving_mean_; }
  const Variable& moving_variance() const { return moving_variance_; }

 protected:
  void build(DType dtype, const Shape& input_shape) override;

 private:
  BatchNormalizationOptions options_;
  Variable gamma_;
  Variable beta_;
  Variable moving_mean_;
  Variable moving_variance_;
};
Tensor batch_normalization(const Input& inputs, const BatchNormalizationOptions& options = {});

}  // namespace sluice::layers
