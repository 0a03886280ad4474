#pragma once

#include "sluice/core/kernels/channels.h"
#include "sluice/graph/flow.h"

// Batch normalization as the planner runs it: sums over the pixels, a little arithmetic on each
// channel's sums, and a pass over the pixels again. The passes split by rows, so they run on a
// slice of the batch while the convolution beside them has it in cache.
namespace sluice {

/// What turns `x` into `(x - center) * factor + shift`, with one element for each channel.
struct ChannelScaling {
  Value* center;
  Value* factor;
  Value* shift;
};
Value* scale_channels(Flow& flow, Value* x, const ChannelScaling& scaling);

/// `scale / sqrt(variance + epsilon)`
Value* normalizing_factor(Flow& flow, Value* scale, Value* variance, float epsilon);

struct BatchStatistics {
  /// Its center is the mean.
  ChannelScaling normalization;
  Value* variance;
  Value* unbiased_variance;
};
BatchStatistics batch_statistics(Flow& flow, Value* x, Value* scale, Value* offset, float epsilon);

struct BatchNormGradients {
  Value* x;
  Value* scale;
  Value* offset;
};
/// From the inputs of a `FusedBatchNormGrad`.
BatchNormGradients batch_norm_gradients(Flow& flow, const std::vector<Value*>& inputs,
                                        float epsilon, bool is_training);

/// Shares the pixels of a step's input 0 among its threads.
class PixelShares {
 public:
  explicit PixelShares(const Binding& b);

  int parts() const { return parts_; }
  int64_t channels() const { return all_.channels; }
  kernels::ChannelRows rows(int part) const;

 private:
  kernels::ChannelRows all_;
  int parts_;
};

}  // namespace sluice
