#pragma once

#include <string>

#include "sluice/graph/input.h"

// Batch normalization and local response normalization.
namespace sluice::nn {

/// `(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`, with broadcasting.
/// `offset` and `scale` may be `{}`.
Tensor batch_normalization(const Input& x, const Input& mean, const Input& variance,
                           const Input& offset, const Input& scale, const Input& variance_epsilon,
                           const std::string& name = {});

struct FusedBatchNormOptions {
  /// The statistics to use when not training.
  Input mean{};
  Input variance{};
  /// Raised to 1.001e-5 if it is less, as in TensorFlow.
  double epsilon = 0.001;
  std::string data_format = "NHWC";
  bool is_training = true;
  std::string name{};
};

struct FusedBatchNorm {
  Tensor y;
  /// In training, the batch's statistics for the moving averages; the variance is the unbiased one.
  Tensor batch_mean;
  Tensor batch_variance;
};

/// Normalizes each channel of a batch of images, by the batch's own statistics when training.
FusedBatchNorm fused_batch_norm(const Input& x, const Input& scale, const Input& offset,
                                const FusedBatchNormOptions& options = {});

struct LrnOptions {
  int depth_radius = 5;
  double bias = 1;
  double alpha = 1;
  double beta = 0.5;
  std::string name{};
};

/// Divides each element of a batch of images by `pow(bias + alpha * s, beta)`, where `s` is the sum
/// of squares over the channels within `depth_radius` of its own.
Tensor local_response_normalization(const Input& input, const LrnOptions& options = {});
/// The short name of `local_response_normalization`.
Tensor lrn(const Input& input, const LrnOptions& options = {});
Tensor lrn(const Input& input, int depth_radius, double bias = 1, double alpha = 1,
           double beta = 0.5);

}  // namespace sluice::nn
