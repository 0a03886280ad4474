#pragma once

#include <optional>
#include <vector>

#include "sluice/core/kernels/convolution.h"
#include "sluice/graph/flow.h"

// The planner's own ops for convolutions and pools, and their rules.
namespace sluice {

/// A `_Convolution`: either a `Conv2D` or its input's gradient, with whatever has been fused in.
struct ConvolutionStep {
  static ConvolutionStep of(const Step& step);
  kernels::ConvolutionShape shape() const {
    return {input->shape[0], window, input->shape[3], channels, transposed};
  }
  /// Gives the result, and then the pool's winners if they are kept.
  std::vector<Value*> add_to(Flow& flow) const;

  Value* input = nullptr;
  Value* filter = nullptr;
  kernels::Window window{};
  /// The result's.
  int64_t channels = 0;
  /// Whether the filter is read backwards, as for the input's gradient.
  bool transposed = false;
  Value* bias = nullptr;
  kernels::Activation activation{};
  std::optional<kernels::Window> pool{};
  bool keeps_winners = false;
  /// Set if `input` is pooled by this window, and belongs at `winners`.
  std::optional<kernels::Window> unpool{};
  Value* winners = nullptr;
};

/// A `_FilterGradient`.
struct FilterGradientStep {
  Value* add_to(Flow& flow) const;

  Value* input = nullptr;
  Value* gradient = nullptr;
  kernels::Window window{};
  /// Set if `gradient` is pooled by this window, and belongs at `winners`.
  std::optional<kernels::Window> unpool{};
  Value* winners = nullptr;
};

/// What the best method costs in float32, in the units of `kernels::Recipe`.
double convolution_cost(const kernels::ConvolutionShape& shape, int threads);
double filter_gradient_cost(const kernels::ConvolutionShape& shape, int threads);

/// The split of an op that treats each example on its own.
RowSplit split_every_row(const Binding& binding);

void add_convolution_steps(OpTable& table);
void add_depthwise_steps(OpTable& table);

// Rules, for `_Convolution`, `_FilterGradient`, `_MaxPool` and `_Unpool`.
bool absorb_padding(Flow& flow, Step& convolution);
bool absorb_padding_in_filter_gradient(Flow& flow, Step& gradient);
bool remove_stride(Flow& flow, Step& convolution);
bool remove_stride_from_filter_gradient(Flow& flow, Step& gradient);
bool widen_pixels(Flow& flow, Step& convolution);
bool widen_pixels_in_filter_gradient(Flow& flow, Step& gradient);
bool fuse_convolution(Flow& flow, Step& convolution);
bool fuse_filter_gradient(Flow& flow, Step& gradient);
bool share_max_pool(Flow& flow, Step& pool);
bool unpool_after_activation(Flow& flow, Step& unpool);
bool sum_before_unpool(Flow& flow, Step& unpool);

}  // namespace sluice
