#pragma once

#include <cstdint>

#include "sluice/core/kernels/window.h"

// Convolutions of each channel on its own, over consecutive images, on the calling thread.
// A filter is [taps, channels].
namespace sluice::kernels {

/// With a transposed window and `reverses_taps`, this is the gradient of the input.
template <class T>
using DepthwiseLoop = void (*)(const Regions&, const ImagePair<T>&, const T* filter,
                               bool reverses_taps);

/// The gradient of the filter, from some rows of the result's. They count on from image to image.
template <class T>
using DepthwiseGradientLoop = void (*)(const Window&, Range rows, int64_t channels, const T* input,
                                       const T* gradient, T* filter_gradient);

/// Those of the instruction set in use, for float or double.
template <class T>
DepthwiseLoop<T> depthwise_loop();
template <class T>
DepthwiseGradientLoop<T> depthwise_gradient_loop();

}  // namespace sluice::kernels
