#include "convolution/reference.h"

#include <algorithm>
#include <limits>

namespace sluice::testing {

kernels::WindowAxis padded_axis(int64_t input, int64_t size, int64_t before, int64_t after,
                                int64_t stride, int64_t dilation) {
  const int64_t output = (input + before + after - (size - 1) * dilation - 1) / stride + 1;
  return {input, output, size, stride, dilation, before};
}

ConvolutionValues reference_convolution(const kernels::Window& window, const Array& input,
                                        const Array& filter, const Array& gradient,
                                        bool is_depthwise) {
  const Array doubles[] = {input.astype(float64), filter.astype(float64), gradient.astype(float64)};
  ConvolutionValues values{Array::zeros(float64, gradient.shape()),
                           Array::zeros(float64, input.shape()),
                           Array::zeros(float64, filter.shape())};
  const auto* x = doubles[0].data<double>();
  const auto* w = doubles[1].data<double>();
  const auto* dy = doubles[2].data<double>();
  auto* y = values.result.data<double>();
  auto* dx = values.input_gradient.data<double>();
  auto* dw = values.filter_gradient.data<double>();
  const int64_t ins = filter.shape()[2];
  const int64_t outs = filter.shape()[3];
  for_each_tap(window, input.shape()[0], [&](int64_t from, int64_t to, int64_t tap) {
    for (int64_t in = 0; in < ins; ++in) {
      const int64_t i = from * ins + in;
      int64_t j = (tap * ins + in) * outs;
      int64_t k = (is_depthwise ? to * ins + in : to) * outs;
      for (const int64_t end = j + outs; j < end; ++j, ++k) {
        y[k] += x[i] * w[j];
        dx[i] += dy[k] * w[j];
        dw[j] += x[i] * dy[k];
      }
    }
  });
  return values;
}

MaxPoolValues reference_max_pool(const kernels::Window& window, const Array& input) {
  const int64_t channels = input.shape()[3];
  const Shape shape{input.shape()[0], window.rows.output, window.columns.output, channels};
  const std::vector<double> x = input.to_vector<double>();
  std::vector<double> best(shape.num_elements(), -std::numeric_limits<double>::infinity());
  std::vector<double> winners(best.size());
  for_each_tap(window, shape[0], [&](int64_t from, int64_t to, int64_t tap) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (x[from * channels + channel] <= best[to * channels + channel]) continue;
      best[to * channels + channel] = x[from * channels + channel];
      winners[to * channels + channel] = static_cast<double>(tap);
    }
  });
  return {Array(best, shape), Array(winners, shape)};
}

Array reference_unpool(const kernels::Window& window, const Array& pooled, const Array& winners) {
  const int64_t channels = pooled.shape()[3];
  const Shape shape{pooled.shape()[0], window.rows.input, window.columns.input, channels};
  const std::vector<double> values = pooled.to_vector<double>();
  const std::vector<int64_t> taps = winners.to_vector<int64_t>();
  std::vector<double> spread(shape.num_elements());
  for_each_tap(window, shape[0], [&](int64_t from, int64_t to, int64_t tap) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      if (taps[to * channels + channel] != tap) continue;
      spread[from * channels + channel] += values[to * channels + channel];
    }
  });
  return {spread, shape};
}

}  // namespace sluice::testing
