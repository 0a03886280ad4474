#include "sluice/core/kernels/depthwise.h"

#include <algorithm>
#include <tuple>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

template <class T, int kPixels>
HWY_NOINLINE HWY_FLATTEN void convolve_pixels(const PixelTile<T>& pixels, const TapWalk& rows,
                                              const TapWalk& columns, const T* filter,
                                              int64_t channels) {
  for_each_vector<T>({0, channels}, [&](int64_t channel, auto lanes) HWY_ATTR {
    Tile<T, kPixels, 1> tile;
    for (int64_t y = 0; y < rows.count; ++y) {
      for (int64_t x = 0; x < columns.count; ++x) {
        const int64_t at = y * rows.input_step + x * columns.input_step + channel;
        const VectorOf<T> weights =
            lanes.load(filter + y * rows.filter_step + x * columns.filter_step + channel);
        tile.for_each([&](VectorOf<T>& sum, int pixel, int) HWY_ATTR {
          sum = hn::MulAdd(lanes.load(pixels.inputs[pixel] + at), weights, sum);
        });
      }
    }
    tile.for_each([&](VectorOf<T>& sum, int pixel, int)
                      HWY_ATTR { lanes.store(sum, pixels.outputs[pixel] + channel); });
  });
}

template <class T>
void convolve(const Regions& regions, const ImagePair<T>& images, const T* filter,
              bool reverses_taps) {
  const Window& window = regions.window;
  const int64_t channels = images.input_depth;
  const int64_t tap = reverses_taps ? -channels : channels;
  if (reverses_taps) filter += (window.taps() - 1) * channels;
  // One image at a time, which is then in the cache for its edges.
  ImagePair<T> image = images;
  image.images = 1;
  for (int64_t i = 0; i < images.images; ++i) {
    image.input = images.input + i * window.input_pixels() * channels;
    image.output = images.output + i * window.output_pixels() * channels;
    for (const Span& ys : regions.rows) {
      const auto rows = TapWalk::along(window.rows, ys, window.columns.input * channels,
                                       window.columns.size * tap);
      for (const Span& xs : regions.columns) {
        const auto columns = TapWalk::along(window.columns, xs, channels, tap);
        const T* first = filter + rows.filter_start + columns.filter_start;
        for_each_tile(window, ys, xs, image, kMaxTilePixels,
                      [&](const PixelTile<T>& tile) HWY_ATTR {
                        with_constant<kMaxTilePixels>(tile.count, [&]<int kPixels>() HWY_ATTR {
                          convolve_pixels<T, kPixels>(tile, rows, columns, first, channels);
                        });
                      });
      }
    }
  }
}

// Adds to `sums` the products of `count` pixels along a row.
template <class T>
HWY_INLINE void add_row_products(const T* input, int64_t input_step, const T* gradient,
                                 int64_t count, int64_t channels, T* sums) {
  for_each_vector<T>({0, channels}, [&](int64_t channel, auto lanes) HWY_ATTR {
    // Two sums take turns, to hide some of the latency.
    VectorOf<T> sum = broadcast(T{0});
    VectorOf<T> other = sum;
    for (int64_t x = 0; x < count; ++x) {
      sum = std::exchange(other, hn::MulAdd(lanes.load(input + x * input_step + channel),
                                            lanes.load(gradient + x * channels + channel), sum));
    }
    lanes.store(hn::Add(hn::Add(sum, other), lanes.load(sums + channel)), sums + channel);
  });
}

template <class T>
HWY_FLATTEN void filter_gradient(const Window& window, int64_t images, int64_t channels,
                                 const T* input, const T* gradient, T* sums) {
  const WindowAxis& rows = window.rows;
  const WindowAxis& columns = window.columns;
  std::fill_n(sums, window.taps() * channels, T{0});
  for (int64_t row = 0; row < images * rows.output; ++row) {
    const int64_t image = row / rows.output;
    for (int64_t tap_x = 0; tap_x < columns.size; ++tap_x) {
      const Range xs = columns.outputs_with(tap_x);
      for (int64_t tap_y = 0; tap_y < rows.size && xs.size() > 0; ++tap_y) {
        const int64_t y = rows.position(row - image * rows.output, tap_y);
        if (y < 0 || y >= rows.input) continue;
        const int64_t pixel =
            (image * rows.input + y) * columns.input + columns.position(xs.begin, tap_x);
        add_row_products(input + pixel * channels, columns.stride * channels,
                         gradient + (row * columns.output + xs.begin) * channels, xs.size(),
                         channels, sums + (tap_y * columns.size + tap_x) * channels);
      }
    }
  }
}

constexpr std::tuple kKernels{DepthwiseKernels<float>{convolve<float>, filter_gradient<float>},
                              DepthwiseKernels<double>{convolve<double>, filter_gradient<double>}};

}  // namespace

const auto* all_depthwise_kernels() { return &kKernels; }

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(all_depthwise_kernels);

template <class T>
const DepthwiseKernels<T>& depthwise_kernels() {
  return std::get<DepthwiseKernels<T>>(*HWY_DYNAMIC_DISPATCH(all_depthwise_kernels)());
}

template const DepthwiseKernels<float>& depthwise_kernels();
template const DepthwiseKernels<double>& depthwise_kernels();

}  // namespace sluice::kernels
#endif
