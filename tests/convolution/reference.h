#pragma once

#include <cstdint>

#include "sluice/core/array.h"
#include "sluice/core/kernels/window.h"

// Convolutions and pools by their definitions, in float64.
namespace sluice::testing {

/// Calls `visit(input pixel, output pixel, tap)` wherever a tap meets an image of the batch.
template <class Visit>
void for_each_tap(const kernels::Window& window, int64_t batch, const Visit& visit) {
  const auto& [rows, columns] = window;
  for (int64_t output = 0; output < batch * window.output_pixels(); ++output) {
    const int64_t image = output / window.output_pixels();
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t y = output / columns.output % rows.output * rows.stride +
                        tap / columns.size * rows.dilation - rows.padding;
      const int64_t x = output % columns.output * columns.stride +
                        tap % columns.size * columns.dilation - columns.padding;
      if (y < 0 || y >= rows.input || x < 0 || x >= columns.input) continue;
      visit((image * rows.input + y) * columns.input + x, output, tap);
    }
  }
}

/// An axis with `before` and `after` zeros around its input.
kernels::WindowAxis padded_axis(int64_t input, int64_t size, int64_t before, int64_t after,
                                int64_t stride = 1, int64_t dilation = 1);

/// A convolution's result, and its gradients given that of the result.
struct ConvolutionValues {
  Array result;
  Array input_gradient;
  Array filter_gradient;
};
ConvolutionValues reference_convolution(const kernels::Window& window, const Array& input,
                                        const Array& filter, const Array& gradient,
                                        bool is_depthwise = false);

struct MaxPoolValues {
  Array result;
  /// Taps.
  Array winners;
};
MaxPoolValues reference_max_pool(const kernels::Window& window, const Array& input);
Array reference_unpool(const kernels::Window& window, const Array& pooled, const Array& winners);

}  // namespace sluice::testing
