#pragma once

#include <string>

#include "sluice/graph/input.h"
#include "sluice/ops/window.h"

// Pools over images laid out as [batch, height, width, channels]. `padding` is "SAME" or "VALID".
namespace sluice::nn {

struct PoolOptions {
  /// Only channels-last is supported, as on TensorFlow's CPU kernels.
  std::string data_format = "NHWC";
  std::string name{};
};

/// The largest value in each window, or NaN if it holds one. The gradient goes to the first of
/// equal values. A window of `{1, 1, 1, n}` pools over channels instead.
Tensor max_pool(const Input& value, const Sizes& ksize, const Sizes& strides,
                const std::string& padding, const PoolOptions& options = {});

/// The mean of each window, in which padding doesn't count.
Tensor avg_pool(const Input& value, const Sizes& ksize, const Sizes& strides,
                const std::string& padding, const PoolOptions& options = {});

}  // namespace sluice::nn
