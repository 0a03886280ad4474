#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/graph/input.h"

// Random tensors, and dropout.
//
// Each run draws new values. They repeat from session to session if the op has a `seed` or its
// graph has one (`set_random_seed`). An op without a seed of its own derives it from its name, so
// adding other ops to the graph doesn't change its values.
namespace sluice {

struct RandomUniformOptions {
  /// 0 if left out.
  Input minval{};
  /// Never drawn. 1 if left out, but integers need one.
  Input maxval{};
  DType dtype = float32;
  std::optional<int64_t> seed{};
  std::string name{};
};
Tensor random_uniform(const Input& shape, const RandomUniformOptions& options = {});
Tensor random_uniform(const Input& shape, const Input& minval, const Input& maxval,
                      DType dtype = float32);

struct RandomNormalOptions {
  /// 0 if left out.
  Input mean{};
  /// 1 if left out.
  Input stddev{};
  DType dtype = float32;
  std::optional<int64_t> seed{};
  std::string name{};
};
Tensor random_normal(const Input& shape, const RandomNormalOptions& options = {});
Tensor random_normal(const Input& shape, const Input& mean, const Input& stddev);

/// Normal values, drawn again until they lie within two `stddev` of the mean.
Tensor truncated_normal(const Input& shape, const RandomNormalOptions& options = {});
Tensor truncated_normal(const Input& shape, const Input& mean, const Input& stddev);

struct MultinomialOptions {
  std::optional<int64_t> seed{};
  std::string name{};
  DType output_dtype = int64;
};
/// For each row of `logits`, `num_samples` class numbers drawn from its softmax.
Tensor multinomial(const Input& logits, const Input& num_samples,
                   const MultinomialOptions& options = {});

struct ShuffleOptions {
  std::optional<int64_t> seed{};
  std::string name{};
};
/// The rows of `value` in a random order.
Tensor random_shuffle(const Input& value, const ShuffleOptions& options = {});

namespace nn {

/// Takes one of `keep_prob` and `rate`.
struct DropoutOptions {
  KeywordsOnly _{};
  /// The share of elements to keep, in (0, 1].
  Input keep_prob{};
  /// The share to drop, in [0, 1).
  Input rate{};
  /// The shape of the mask, which is broadcast: elements along an axis of size 1 share their fate.
  Input noise_shape{};
  std::optional<int64_t> seed{};
  std::string name{};
};

/// Zeroes elements at random and scales up the others, so that the expected value is `x`.
/// Keeping everything gives exactly `x`.
Tensor dropout(const Input& x, const DropoutOptions& options);
template <class = void>
Tensor dropout(const Input& x, const Input& keep_prob) {
  return dropout(x, DropoutOptions{.keep_prob = keep_prob});
}

}  // namespace nn
}  // namespace sluice
