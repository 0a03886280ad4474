#pragma once

#include <cstdint>

#include "sluice/core/kernels/window.h"

// Convolutions of each channel on its own, over consecutive images, on the calling thread.
// A filter is [taps, channels].
namespace sluice::kernels {

template <class T>
struct DepthwiseKernels {
  /// With a transposed window and `reverses_taps`, this is the gradient of the input.
  void (*convolve)(const Regions&, const ImagePair<T>&, const T* filter, bool reverses_taps);
  /// Sums over some rows of the gradient, which count on from one image to the next.
  void (*filter_gradient)(const Window&, Range rows, int64_t channels, const T* input,
                          const T* gradient, T* filter_gradient);
};

/// Those of the instruction set in use, for float or double.
template <class T>
const DepthwiseKernels<T>& depthwise_kernels();

}  // namespace sluice::kernels
