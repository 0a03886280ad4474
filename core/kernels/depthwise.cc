#include "sluice/core/kernels/depthwise.h"

#include <algorithm>
#include <span>
#include <tuple>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

// The lanes of a vector of each pixel's channels.
template <class T, class Lanes>
struct OwnLanes {
  HWY_INLINE VectorOf<T> load(const T* from) const { return lanes.load(from); }
  HWY_INLINE VectorOf<T> load_weights(const T* from) const { return lanes.load(from); }
  HWY_INLINE void store(VectorOf<T> v, T* to) const { lanes.store(v, to); }

  Lanes lanes;
};

// The lanes of neighbouring pixels that share a vector, which has them where the input does. It has
// gaps if there is a stride; the output has them if there is a spacing.
template <class T>
class SharedLanes {
 public:
  HWY_INLINE SharedLanes(const WindowAxis& columns, int64_t channels)
      : channels_(channels),
        input_step_(columns.stride * channels),
        output_step_(columns.spacing * channels),
        repeat_(channels, 0),
        close_gaps_(channels, input_step_),
        drop_first_(channels, [=](int64_t pixel, int64_t channel) {
          return (pixel + 1) * channels + channel;
        }) {}

  int64_t pixels() const { return pixels_; }
  // Takes as many pixels as fit.
  void share_among(int64_t most) {
    pixels_ = std::min(most, runs_in_vector<T>(channels_, input_step_));
  }

  HWY_INLINE VectorOf<T> load(const T* from) const {
    return FirstLanes<T>{(pixels_ - 1) * input_step_ + channels_}.load(from);
  }
  HWY_INLINE VectorOf<T> load_weights(const T* from) const {
    return repeat_(FirstLanes<T>{channels_}.load(from));
  }
  HWY_INLINE void store(VectorOf<T> v, T* to) const {
    v = close_gaps_(v);
    if (output_step_ == channels_) return FirstLanes<T>{pixels_ * channels_}.store(v, to);
    for (int64_t pixel = 0; pixel < pixels_; ++pixel, v = drop_first_(v)) {
      FirstLanes<T>{channels_}.store(v, to + pixel * output_step_);
    }
  }

 private:
  int64_t channels_;
  int64_t input_step_;
  int64_t output_step_;
  int64_t pixels_ = 1;
  LanePicks<T> repeat_;
  LanePicks<T> close_gaps_;
  LanePicks<T> drop_first_;
};

// What a tile needs beside its pixels, each of which may be several that share a vector.
template <class T>
struct Taps {
  TapWalk rows;
  TapWalk columns;
  const T* filter;
  int64_t channels;
  const SharedLanes<T>& shared;
};

// Calls `convolve(channel, lanes)` on each vector from `first_channel` on.
template <class T, class Convolve>
HWY_INLINE void for_each_vector_of(const Taps<T>& taps, int64_t first_channel,
                                   const Convolve& convolve) {
  if (taps.shared.pixels() > 1) return convolve(0, SharedLanes<T>(taps.shared));
  for_each_vector<T>({first_channel, taps.channels},
                     [&]<class Lanes>(int64_t channel, Lanes lanes)
                         HWY_ATTR { convolve(channel, OwnLanes<T, Lanes>{lanes}); });
}

template <int kPixels, int kVectors, class T, class Lanes>
HWY_INLINE void convolve_vectors(const PixelTile<T>& pixels, const Taps<T>& taps, int64_t channel,
                                 const Lanes& lanes) {
  const TapWalk& rows = taps.rows;
  const TapWalk& columns = taps.columns;
  Tile<T, kPixels, kVectors> tile;
  for (int64_t y = 0; y < rows.count; ++y) {
    for (int64_t x = 0; x < columns.count; ++x) {
      const int64_t at = y * rows.input_step + x * columns.input_step + channel;
      const T* filter = taps.filter + y * rows.filter_step + x * columns.filter_step + channel;
      VectorOf<T> weights[kVectors];
      tile.for_each([&](VectorOf<T>& sum, int pixel, int lane) HWY_ATTR {
        VectorOf<T>& weight = weights[lane / kTileLanes<T>];
        if (pixel == 0) weight = lanes.load_weights(filter + lane);
        sum = hn::MulAdd(lanes.load(pixels.inputs[pixel] + at + lane), weight, sum);
      });
    }
  }
  tile.for_each([&](VectorOf<T>& sum, int pixel, int lane)
                    HWY_ATTR { lanes.store(sum, pixels.outputs[pixel] + channel + lane); });
}

// For pixels that lie anywhere.
template <class T, int kPixels>
HWY_NOINLINE HWY_FLATTEN void convolve_pixels(const PixelTile<T>& pixels, const Taps<T>& taps) {
  // Few pixels take several vectors each, or each sum would wait for its own last step.
  constexpr int kVectors = kPixels <= 2 ? 4 : 1;
  constexpr int64_t kWidth = int64_t{kVectors} * kTileLanes<T>;
  int64_t done = 0;
  for (; kVectors > 1 && done + kWidth <= taps.channels; done += kWidth) {
    convolve_vectors<kPixels, kVectors>(pixels, taps, done, OwnLanes<T, AllLanes<T>>());
  }
  for_each_vector_of(taps, done, [&](int64_t channel, const auto& lanes) HWY_ATTR {
    convolve_vectors<kPixels, 1>(pixels, taps, channel, lanes);
  });
}

constexpr int kStripPixels = 8;
constexpr int kFewestInStrip = 4;
constexpr int kMostSlidingTaps = 4;

// Neighbours in a row, whose windows overlap. They may hang over its ends.
template <class T>
struct Strip {
  // The start of the row of the first taps.
  const T* input;
  // Where in it the first pixel's first tap lies, and the end of what may be read.
  int64_t first;
  int64_t end;
  // How many taps lead from one pixel's input to the next one's.
  int64_t period;
  T* output;
  int64_t output_step;
  int64_t pixels;
};

// Adds `kTaps` taps of each row, a period apart from tap `x` on. One load serves a pixel for each.
template <int kTaps, class T, class Lanes>
HWY_INLINE void slide(Tile<T, kStripPixels, 1>& tile, const Strip<T>& strip, const Taps<T>& taps,
                      int64_t x, int64_t channel, const Lanes& lanes) {
  const int64_t input_step = strip.period * taps.columns.input_step;
  const int64_t filter_step = strip.period * taps.columns.filter_step;
  for (int64_t y = 0; y < taps.rows.count; ++y) {
    const T* filter =
        taps.filter + y * taps.rows.filter_step + x * taps.columns.filter_step + channel;
    VectorOf<T> weights[kTaps];
    SLUICE_UNROLL
    for (int tap = 0; tap < kTaps; ++tap)
      weights[tap] = lanes.load_weights(filter + tap * filter_step);
    const T* row = strip.input + y * taps.rows.input_step + channel;
    int64_t at = strip.first + x * taps.columns.input_step;
    SLUICE_UNROLL
    for (int i = 0; i < kStripPixels + kTaps - 1; ++i, at += input_step) {
      if (HWY_UNLIKELY(static_cast<uint64_t>(at) >= static_cast<uint64_t>(strip.end))) continue;
      const VectorOf<T> value = lanes.load(row + at);
      SLUICE_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        if (tap > i || i - tap >= kStripPixels) continue;
        tile.sums[i - tap][0] = hn::MulAdd(value, weights[tap], tile.sums[i - tap][0]);
      }
    }
  }
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void convolve_strip(const Strip<T>& strip, const Taps<T>& taps) {
  const int64_t width = taps.columns.count;
  for_each_vector_of(taps, 0, [&](int64_t channel, const auto& lanes) HWY_ATTR {
    Tile<T, kStripPixels, 1> tile;
    for (int64_t phase = 0; phase < strip.period; ++phase) {
      for (int64_t x = phase; x < width; x += kMostSlidingTaps * strip.period) {
        int count = 1;
        while (count < kMostSlidingTaps && x + count * strip.period < width) ++count;
        with_constant<kMostSlidingTaps>(count, [&]<int kTaps>() HWY_ATTR {
          slide<kTaps>(tile, strip, taps, x, channel, lanes);
        });
      }
    }
    tile.for_each([&](VectorOf<T>& sum, int pixel, int) HWY_ATTR {
      if (pixel < strip.pixels)
        lanes.store(sum, strip.output + pixel * strip.output_step + channel);
    });
  });
}

template <class T>
void convolve_by_strips(const Window& window, const Span& ys, const Span& xs,
                        const ImagePair<T>& images, const Taps<T>& taps) {
  const int64_t advance = window.columns.stride * taps.channels;
  const int64_t output_step = window.columns.spacing * taps.channels;
  const int64_t period = advance / taps.columns.input_step;
  const int64_t reach = (taps.columns.count - 1) * taps.columns.input_step + 1;
  const Span row_starts{.first_output = xs.first_output, .outputs = 1};
  for_each_tile(window, ys, row_starts, images, 1, [&](const PixelTile<T>& row) HWY_ATTR {
    for (int64_t x = 0; x < xs.outputs; x += kStripPixels) {
      const int64_t pixels = std::min<int64_t>(kStripPixels, xs.outputs - x);
      const int64_t first = xs.first_input * taps.channels + x * advance;
      const int64_t end = std::clamp<int64_t>(first + (pixels - 1) * advance + reach, 0,
                                              window.columns.input * taps.channels);
      convolve_strip<T>({row.inputs[0], first, end, period, row.outputs[0] + x * output_step,
                         output_step, pixels},
                        taps);
    }
  });
}

template <class T>
void convolve_by_tiles(const Window& window, const Span& ys, const Span& xs,
                       const ImagePair<T>& images, const Taps<T>& taps) {
  for_each_tile(window, ys, xs, images, kMaxTilePixels, [&](const PixelTile<T>& tile) HWY_ATTR {
    with_constant<kMaxTilePixels>(
        tile.count, [&]<int kPixels>() HWY_ATTR { convolve_pixels<T, kPixels>(tile, taps); });
  });
}

// Whether `pixels` neighbours, whose inputs start `advance` apart, share enough loads. Those cost
// more where they straddle cache lines.
template <class T>
bool make_strips(int64_t pixels, int64_t advance, const TapWalk& taps) {
  const int64_t fewest_uses = advance % kTileLanes<T> == 0 ? 4 : 3;
  return pixels >= kFewestInStrip && advance % taps.input_step == 0 &&
         taps.count * taps.input_step >= fewest_uses * advance;
}

template <class T>
void convolve_region(Window window, const Span& ys, Span xs, const ImagePair<T>& images,
                     const Taps<T>& taps) {
  const int64_t shared = taps.shared.pixels();
  if (shared > 1) {
    if (xs.outputs % shared != 0) {
      // The last vector steps back to fit, and computes some outputs twice.
      const int64_t last = xs.outputs - shared;
      convolve_by_tiles(window, ys,
                        {.first_output = xs.first_output + last * window.columns.spacing,
                         .outputs = 1,
                         .first_input = xs.first_input + last * window.columns.stride},
                        images, taps);
    }
    // From here on, the pixels of a vector count as one.
    window.columns.stride *= shared;
    window.columns.spacing *= shared;
    xs.outputs /= shared;
  }
  const bool slides =
      make_strips<T>(xs.outputs, window.columns.stride * taps.channels, taps.columns);
  (slides ? convolve_by_strips<T> : convolve_by_tiles<T>)(window, ys, xs, images, taps);
}

template <class T>
void convolve(const Regions& regions, const ImagePair<T>& images, const T* filter,
              bool reverses_taps) {
  const Window& window = regions.window;
  const int64_t channels = images.input_depth;
  const int64_t tap = reverses_taps ? -channels : channels;
  if (reverses_taps) filter += (window.taps() - 1) * channels;
  const WindowAxis& across = window.columns;
  SharedLanes<T> shared(across, channels);
  shared.share_among(across.output);
  // Strips take in a row's ends, unless those would split a shared vector.
  const Span whole_row{
      .outputs = across.output, .taps = across.size, .first_input = across.position(0)};
  const bool takes_whole_rows = shared.pixels() == 1 && across.spacing == 1 &&
                                make_strips<T>(across.output, across.stride * channels,
                                               TapWalk::along(across, whole_row, channels, tap));
  const auto column_spans = takes_whole_rows ? std::span(&whole_row, 1) : regions.columns;
  // Images go in groups that stay in the cache for their edges, and fill the tiles of small
  // regions.
  constexpr int64_t kCachedElements = (128 << 10) / sizeof(T);
  const int64_t input_size = window.input_pixels() * channels;
  const int64_t group_size = std::clamp<int64_t>(kCachedElements / input_size, 1, kMaxTilePixels);
  for (int64_t i = 0; i < images.images; i += group_size) {
    const ImagePair<T> group{std::min(group_size, images.images - i), images.input + i * input_size,
                             channels, images.output + i * window.output_pixels() * channels,
                             channels};
    for (const Span& ys : regions.rows) {
      const auto rows = TapWalk::along(window.rows, ys, window.columns.input * channels,
                                       window.columns.size * tap);
      for (const Span& xs : column_spans) {
        const auto columns = TapWalk::along(across, xs, channels, tap);
        const T* first = filter + rows.filter_start + columns.filter_start;
        shared.share_among(xs.outputs);
        convolve_region<T>(window, ys, xs, group, {rows, columns, first, channels, shared});
      }
    }
  }
}

constexpr std::tuple kLoops{&convolve<float>, &convolve<double>};

}  // namespace

const auto* all_depthwise_loops() { return &kLoops; }

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(all_depthwise_loops);

template <class T>
DepthwiseLoop<T> depthwise_loop() {
  return std::get<DepthwiseLoop<T>>(*HWY_DYNAMIC_DISPATCH(all_depthwise_loops)());
}

template DepthwiseLoop<float> depthwise_loop<float>();
template DepthwiseLoop<double> depthwise_loop<double>();

}  // namespace sluice::kernels
#endif
