#pragma once

#include <cstdint>

#include "sluice/core/dtype.h"

// Normalization's loops over a matrix with a row for each pixel and a column for each channel.
// Each works on rows [first, last), on the calling thread, in float32 or float64.
namespace sluice::kernels {

struct ChannelRows {
  DType dtype;
  int64_t channels;
  int64_t first;
  int64_t last;
};

/// Writes each channel's sum of `x`, and after those each one's sum of `x²`. For float32 they are
/// accurate enough to give the variance even where the mean is a million times the deviation.
void channel_moments(const ChannelRows& rows, const void* x, double* sums);

struct GradientSums {
  const void* dy;
  const void* x;
  /// One for each channel.
  const void* mean;
  /// If given, `dy` counts as zero wherever this isn't positive, and is written so to `gated`.
  const void* gate;
  void* gated;
};
/// Writes each channel's sum of `dy`, and after those each one's sum of `dy * (x - mean)`.
void channel_gradient_sums(const ChannelRows& rows, const GradientSums& operands, double* sums);

/// `(x - center) * factor + shift + addend * weight`, and then perhaps ReLU. `x` and `addend` are
/// matrices, and the others have one element for each channel. The last two may be null.
struct ChannelAffine {
  const void* x;
  const void* center;
  const void* factor;
  const void* shift;
  const void* addend;
  const void* weight;
  bool relu;
};
void channel_affine(const ChannelRows& rows, const ChannelAffine& operands, void* out);

/// Sums the channels within `radius` of each. `scratch` has room for `channels + 2 * radius`.
void sum_nearby_channels(const ChannelRows& rows, int64_t radius, const void* x, void* out,
                         void* scratch);

}  // namespace sluice::kernels
