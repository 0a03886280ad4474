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

// How many neighbouring pixels of a row can share a vector.
template <class T>
int64_t pixels_to_join(const WindowAxis& columns, int64_t channels) {
  const bool are_adjacent = columns.stride == 1 && columns.spacing == 1;
  return are_adjacent ? std::max<int64_t>(kTileLanes<T> / channels, 1) : 1;
}

// What a tile needs beside its pixels, each of which may be `joined` neighbours.
template <class T>
struct Taps {
  TapWalk rows;
  TapWalk columns;
  const T* filter;
  int64_t channels;
  int64_t joined;
  // The channel of each lane, in joined pixels.
  const hwy::MakeSigned<T>* lane_channels;
};

template <class T, int kPixels>
HWY_NOINLINE HWY_FLATTEN void convolve_pixels(const PixelTile<T>& pixels, const Taps<T>& taps) {
  const TapWalk& rows = taps.rows;
  const TapWalk& columns = taps.columns;
  const auto convolve_vector = [&](int64_t channel, auto lanes, const auto& load_weights) HWY_ATTR {
    Tile<T, kPixels, 1> tile;
    for (int64_t y = 0; y < rows.count; ++y) {
      for (int64_t x = 0; x < columns.count; ++x) {
        const int64_t at = y * rows.input_step + x * columns.input_step + channel;
        const VectorOf<T> weights =
            load_weights(taps.filter + y * rows.filter_step + x * columns.filter_step + channel);
        tile.for_each([&](VectorOf<T>& sum, int pixel, int) HWY_ATTR {
          sum = hn::MulAdd(lanes.load(pixels.inputs[pixel] + at), weights, sum);
        });
      }
    }
    tile.for_each([&](VectorOf<T>& sum, int pixel, int)
                      HWY_ATTR { lanes.store(sum, pixels.outputs[pixel] + channel); });
  };
  if (taps.joined > 1) {
    const auto repeat = hn::SetTableIndices(hn::ScalableTag<T>(), taps.lane_channels);
    return convolve_vector(
        0, FirstLanes<T>{taps.joined * taps.channels}, [&](const T* from) HWY_ATTR {
          return hn::TableLookupLanes(FirstLanes<T>{taps.channels}.load(from), repeat);
        });
  }
  for_each_vector<T>({0, taps.channels}, [&](int64_t channel, auto lanes) HWY_ATTR {
    convolve_vector(channel, lanes, [=](const T* from) HWY_ATTR { return lanes.load(from); });
  });
}

template <class T>
void convolve_region(Window window, const Span& ys, Span xs, const ImagePair<T>& image,
                     const Taps<T>& taps) {
  const auto convolve_span = [&](const Span& span) HWY_ATTR {
    for_each_tile(window, ys, span, image, kMaxTilePixels, [&](const PixelTile<T>& tile) HWY_ATTR {
      with_constant<kMaxTilePixels>(
          tile.count, [&]<int kPixels>() HWY_ATTR { convolve_pixels<T, kPixels>(tile, taps); });
    });
  };
  if (taps.joined > 1) {
    window.columns.stride = window.columns.spacing = taps.joined;
    if (xs.outputs % taps.joined != 0) {
      // The last joined pixel steps back to fit, and computes some outputs twice.
      const int64_t last = xs.outputs - taps.joined;
      convolve_span({.first_output = xs.first_output + last,
                     .outputs = 1,
                     .first_input = xs.first_input + last});
    }
    xs.outputs /= taps.joined;
  }
  convolve_span(xs);
}

template <class T>
void convolve(const Regions& regions, const ImagePair<T>& images, const T* filter,
              bool reverses_taps) {
  const Window& window = regions.window;
  const int64_t channels = images.input_depth;
  const int64_t tap = reverses_taps ? -channels : channels;
  if (reverses_taps) filter += (window.taps() - 1) * channels;
  const int64_t joined = pixels_to_join<T>(window.columns, channels);
  hwy::MakeSigned<T> lane_channels[kTileLanes<T>] = {};
  for (int lane = 0; joined > 1 && lane < kTileLanes<T>; ++lane)
    lane_channels[lane] = lane % channels;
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
        convolve_region<T>(
            window, ys, xs, image,
            {rows, columns, first, channels, std::min(joined, xs.outputs), lane_channels});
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

// The same for adjacent pixels, `joined` of which share a vector.
template <class T>
HWY_INLINE void add_joined_row_products(const T* input, const T* gradient, int64_t count,
                                        int64_t channels, int64_t joined, T* sums) {
  const int64_t width = joined * channels;
  VectorOf<T> sum = broadcast(T{0});
  VectorOf<T> other = sum;
  for (int64_t at = 0; at < count * channels; at += width) {
    const FirstLanes<T> lanes{std::min(width, count * channels - at)};
    sum = std::exchange(other, hn::MulAdd(lanes.load(input + at), lanes.load(gradient + at), sum));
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
HWY_FLATTEN void filter_gradient(const Window& window, int64_t images, int64_t channels,
                                 const T* input, const T* gradient, T* sums) {
  const WindowAxis& rows = window.rows;
  const WindowAxis& columns = window.columns;
  std::fill_n(sums, window.taps() * channels, T{0});
  // Taking joined pixels apart again only pays on a long row.
  const int64_t joined =
      columns.output >= 2 * kTileLanes<T> ? pixels_to_join<T>(columns, channels) : 1;
  for (int64_t row = 0; row < images * rows.output; ++row) {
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
        if (joined > 1) {
          add_joined_row_products(inputs, gradients, xs.size(), channels, joined, tap_sums);
        } else {
          add_row_products(inputs, columns.stride * channels, gradients, xs.size(), channels,
                           tap_sums);
        }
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
