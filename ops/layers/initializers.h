#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "sluice/graph/input.h"

namespace sluice {

/// How a variable gets its first value: a function of its shape and dtype, or the value itself.
class Initializer {
 public:
  /// Left out, so that the enclosing scope's or the default one is used.
  Initializer() = default;
  template <std::invocable<const Shape&, DType> Function>
  Initializer(Function function) : function_(std::move(function)) {}
  /// A tensor, an array or a number, which also gives the variable its shape and dtype.
  template <std::convertible_to<Input> Value>
  Initializer(const Value& value) : value_(value) {}

  explicit operator bool() const { return function_ || value_.is_given(); }
  /// The value, if it was made from one.
  const Input& value() const { return value_; }

  /// Adds the ops that compute a first value.
  Tensor operator()(const Shape& shape, DType dtype = float32) const;

 private:
  std::function<Tensor(const Shape&, DType)> function_;
  Input value_;
};

Initializer zeros_initializer();
Initializer ones_initializer();
/// One number everywhere, or as many values as the variable has elements.
Initializer constant_initializer(const Input& value = 0);

struct NormalInitializerOptions {
  double mean = 0;
  double stddev = 1;
  std::optional<int64_t> seed{};
};
Initializer random_normal_initializer(const NormalInitializerOptions& options = {});
Initializer random_normal_initializer(double mean, double stddev);
/// Draws again any value that is more than two standard deviations from the mean.
Initializer truncated_normal_initializer(const NormalInitializerOptions& options = {});
Initializer truncated_normal_initializer(double mean, double stddev);

struct UniformInitializerOptions {
  double minval = 0;
  double maxval = 1;
  std::optional<int64_t> seed{};
};
Initializer random_uniform_initializer(const UniformInitializerOptions& options = {});
Initializer random_uniform_initializer(double minval, double maxval);

struct VarianceScalingOptions {
  double scale = 1;
  /// "fan_in", "fan_out" or "fan_avg".
  std::string mode = "fan_in";
  /// "truncated_normal" (also called "normal"), "untruncated_normal" or "uniform".
  std::string distribution = "truncated_normal";
  std::optional<int64_t> seed{};
};
/// Values with the variance `scale / n`, where `n` counts a unit's inputs, its outputs or both.
Initializer variance_scaling_initializer(const VarianceScalingOptions& options = {});

/// Variance `2 / (fan_in + fan_out)`. The default of `get_variable` and of the layers.
Initializer glorot_uniform_initializer(std::optional<int64_t> seed = {});
Initializer glorot_normal_initializer(std::optional<int64_t> seed = {});

struct OrthogonalOptions {
  double gain = 1;
  std::optional<int64_t> seed{};
};
/// A random matrix with orthonormal rows or columns; all axes but the last count as its rows.
/// It is drawn while the graph is built, so running the initializer again gives the same matrix.
Initializer orthogonal_initializer(const OrthogonalOptions& options = {});

namespace initializers {

/// Variance `2 / fan_in`, for layers behind a ReLU.
Initializer he_normal(std::optional<int64_t> seed = {});
Initializer he_uniform(std::optional<int64_t> seed = {});
/// Variance `1 / fan_in`.
Initializer lecun_normal(std::optional<int64_t> seed = {});
Initializer lecun_uniform(std::optional<int64_t> seed = {});

}  // namespace initializers
}  // namespace sluice
