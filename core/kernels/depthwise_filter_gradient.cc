// The gradient of a depthwise convolution's filter.

#include <algorithm>
#include <tuple>
#include <utility>

#include "sluice/core/kernels/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/depthwise_filter_gradient.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

// Adds to `sums` the products of `count` pixels along a row.
template <class T>
HWY_INLINE void add_row_products(const T* input, int64_t input_step, const T* gradient,
                                 int64_t count, int64_t channels, T* sums) {
  // Several sums hide the latency: of neighbouring vectors, or else two that take turns.
  using Wide = Tile<T, 1, 4>;
  int64_t done = 0;
  for (; done + Wide::kColumns <= channels; done += Wide::kColumns) {
    Wide tile;
    for (int64_t x = 0; x < count; ++x) {
      tile.for_each([&](VectorOf<T>& sum, int, int lane) HWY_ATTR {
        sum = hn::MulAdd(AllLanes<T>().load(input + x * input_step + done + lane),
                         AllLanes<T>().load(gradient + x * channels + done + lane), sum);
      });
    }
    tile.add(sums + done, 0);
    tile.store(sums + done, 0);
  }
  for_each_vector<T>({done, channels}, [&](int64_t channel, auto lanes) HWY_ATTR {
    VectorOf<T> sum = broadcast(T{0});
    VectorOf<T> other = sum;
    for (int64_t x = 0; x < count; ++x) {
      sum = std::exchange(other, hn::MulAdd(lanes.load(input + x * input_step + channel),
                                            lanes.load(gradient + x * channels + channel), sum));
    }
    lanes.store(hn::Add(hn::Add(sum, other), lanes.load(sums + channel)), sums + channel);
  });
}

// The same for pixels of so few channels that `shared` of them fit a vector.
template <class T>
HWY_INLINE void add_shared_row_products(const T* input, int64_t input_step, const T* gradient,
                                        int64_t count, int64_t channels, int64_t shared,
                                        const LanePicks<T>& close_gaps, T* sums) {
  const int64_t width = shared * channels;
  VectorOf<T> sum = broadcast(T{0});
  VectorOf<T> other = sum;
  for (int64_t x = 0; x < count; x += shared) {
    const int64_t pixels = std::min(shared, count - x);
    const FirstLanes<T> inputs{(pixels - 1) * input_step + channels};
    sum = std::exchange(
        other, hn::MulAdd(close_gaps(inputs.load(input + x * input_step)),
                          FirstLanes<T>{pixels * channels}.load(gradient + x * channels), sum));
  }
  T of_lanes[kTileLanes<T>];
  AllLanes<T>().store(hn::Add(sum, other), of_lanes);
  for (int64_t channel = 0; channel < channels; ++channel) {
    T total = 0;
    for (int64_t lane = channel; lane < width; lane += channels) total += of_lanes[lane];
    sums[channel] += total;
  }
}

template <class T>
HWY_FLATTEN void filter_gradient(const Window& window, Range output_rows, int64_t channels,
                                 const T* input, const T* gradient, T* sums) {
  const WindowAxis& rows = window.rows;
  const WindowAxis& columns = window.columns;
  std::fill_n(sums, window.taps() * channels, T{0});
  const int64_t step = columns.stride * channels;
  // Taking a shared vector apart again only pays on a long row.
  const int64_t shared =
      columns.output >= 2 * kTileLanes<T> ? runs_in_vector<T>(channels, step) : 1;
  const LanePicks<T> close_gaps(channels, step);
  for (int64_t row = output_rows.begin; row < output_rows.end; ++row) {
    const int64_t image = row / rows.output;
    for (int64_t tap_x = 0; tap_x < columns.size; ++tap_x) {
      const Range xs = columns.outputs_with(tap_x);
      for (int64_t tap_y = 0; tap_y < rows.size && xs.size() > 0; ++tap_y) {
        const int64_t y = rows.position(row - image * rows.output, tap_y);
        if (y < 0 || y >= rows.input) continue;
        const int64_t pixel =
            (image * rows.input + y) * columns.input + columns.position(xs.begin, tap_x);
        const T* inputs = input + pixel * channels;
        const T* gradients = gradient + (row * columns.output + xs.begin) * channels;
        T* tap_sums = sums + (tap_y * columns.size + tap_x) * channels;
        if (shared > 1) {
          add_shared_row_products(inputs, step, gradients, xs.size(), channels, shared, close_gaps,
                                  tap_sums);
        } else {
          add_row_products(inputs, step, gradients, xs.size(), channels, tap_sums);
        }
      }
    }
  }
}

constexpr std::tuple kLoops{&filter_gradient<float>, &filter_gradient<double>};

}  // namespace

const auto* all_depthwise_gradient_loops() { return &kLoops; }

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(all_depthwise_gradient_loops);

template <class T>
DepthwiseGradientLoop<T> depthwise_gradient_loop() {
  return std::get<DepthwiseGradientLoop<T>>(*HWY_DYNAMIC_DISPATCH(all_depthwise_gradient_loops)());
}

template DepthwiseGradientLoop<float> depthwise_gradient_loop<float>();
template DepthwiseGradientLoop<double> depthwise_gradient_loop<double>();

}  // namespace sluice::kernels
#endif
