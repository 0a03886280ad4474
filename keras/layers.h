#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "sluice/keras/activations.h"
#include "sluice/keras/initializers.h"
#include "sluice/ops/layers/layers.h"

// A layer here is only a description. The model that it is added to makes and owns its weights.
//
// In every layer's options, `input_shape` is the shape of one example, which only a model's first
// layer needs. Without it the model is built when it first sees data. A layer without a `name` is
// numbered within its model: dense, dense_1 and so on. Images are [height, width, channels].
namespace sluice::keras {
namespace layers {

using sluice::layers::Size2D;

struct LayerOptions {
  Shape input_shape = Shape::unknown();
  std::string name{};
};

struct DenseOptions {
  ActivationFunction activation = "linear";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  bool trainable = true;
  Shape input_shape = Shape::unknown();
  std::string name{};
};

struct Dense {
  static constexpr const char* kClassName = "Dense";
  explicit Dense(int64_t units, DenseOptions options = {})
      : units(units), options(std::move(options)) {}

  int64_t units;
  DenseOptions options;
};

struct Conv2DOptions {
  Size2D strides = 1;
  /// "valid" or "same".
  std::string padding = "valid";
  Size2D dilation_rate = 1;
  ActivationFunction activation = "linear";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  bool trainable = true;
  Shape input_shape = Shape::unknown();
  std::string name{};
};

struct Conv2D {
  static constexpr const char* kClassName = "Conv2D";
  Conv2D(int64_t filters, Size2D kernel_size, Conv2DOptions options = {})
      : filters(filters), kernel_size(kernel_size), options(std::move(options)) {}

  int64_t filters;
  Size2D kernel_size;
  Conv2DOptions options;
};

struct Pooling2DOptions {
  /// By default the pool's size.
  std::optional<Size2D> strides{};
  std::string padding = "valid";
  Shape input_shape = Shape::unknown();
  std::string name{};
};

struct Pooling2D {
  explicit Pooling2D(Size2D pool_size = 2, Pooling2DOptions options = {})
      : pool_size(pool_size), options(std::move(options)) {}
  /// For `MaxPooling2D({2, 2})`, which would otherwise be ambiguous.
  explicit Pooling2D(const int64_t (&pool_size)[2], Pooling2DOptions options = {})
      : Pooling2D(Size2D(pool_size[0], pool_size[1]), std::move(options)) {}

  Size2D pool_size;
  Pooling2DOptions options;
};

struct MaxPooling2D : Pooling2D {
  static constexpr const char* kClassName = "MaxPooling2D";
  using Pooling2D::Pooling2D;
};

struct AveragePooling2D : Pooling2D {
  static constexpr const char* kClassName = "AveragePooling2D";
  using Pooling2D::Pooling2D;
};

struct GlobalPoolingOptions {
  bool keepdims = false;
  Shape input_shape = Shape::unknown();
  std::string name{};
};

struct GlobalAveragePooling2D {
  static constexpr const char* kClassName = "GlobalAveragePooling2D";
  explicit GlobalAveragePooling2D(GlobalPoolingOptions options = {})
      : options(std::move(options)) {}

  GlobalPoolingOptions options;
};

struct Flatten {
  static constexpr const char* kClassName = "Flatten";
  explicit Flatten(LayerOptions options = {}) : options(std::move(options)) {}

  LayerOptions options;
};

struct Reshape {
  static constexpr const char* kClassName = "Reshape";
  /// The new shape of one example, in which one size may be -1.
  explicit Reshape(const Shape& target_shape, LayerOptions options = {})
      : target_shape(target_shape), options(std::move(options)) {}

  Shape target_shape;
  LayerOptions options;
};

struct Activation {
  static constexpr const char* kClassName = "Activation";
  explicit Activation(ActivationFunction activation, LayerOptions options = {})
      : activation(std::move(activation)), options(std::move(options)) {}

  ActivationFunction activation;
  LayerOptions options;
};

struct DropoutOptions {
  /// Has the batch's axis too. `None` stands for the input's own size.
  Shape noise_shape = Shape::unknown();
  std::optional<int64_t> seed{};
  Shape input_shape = Shape::unknown();
  std::string name{};
};

struct Dropout {
  static constexpr const char* kClassName = "Dropout";
  /// `rate` is the share that is dropped in training.
  explicit Dropout(double rate, DropoutOptions options = {})
      : rate(rate), options(std::move(options)) {}

  double rate;
  DropoutOptions options;
};

struct BatchNormalizationOptions {
  int64_t axis = -1;
  double momentum = 0.99;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  /// If false, the layer uses its moving averages in training too.
  bool trainable = true;
  Shape input_shape = Shape::unknown();
  std::string name{};
};

struct BatchNormalization {
  static constexpr const char* kClassName = "BatchNormalization";
  explicit BatchNormalization(BatchNormalizationOptions options = {})
      : options(std::move(options)) {}

  BatchNormalizationOptions options;
};

}  // namespace layers

using Layer =
    std::variant<layers::Dense, layers::Conv2D, layers::MaxPooling2D, layers::AveragePooling2D,
                 layers::GlobalAveragePooling2D, layers::Flatten, layers::Reshape,
                 layers::Activation, layers::Dropout, layers::BatchNormalization>;

/// Such as "Dense".
std::string class_name_of(const Layer& layer);
const std::string& name_of(const Layer& layer);
/// False for a layer that is frozen, or of a kind without weights.
bool is_trainable(const Layer& layer);

}  // namespace sluice::keras
