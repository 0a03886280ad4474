// A filter's gradient straight from its definition, for the direct and the interleaved method.

// Highway includes this once for each instruction set.
#if defined(SLUICE_CORE_KERNELS_CONVOLUTION_GRADIENT_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_CONVOLUTION_GRADIENT_TILES_INL_H_
#undef SLUICE_CORE_KERNELS_CONVOLUTION_GRADIENT_TILES_INL_H_
#else
#define SLUICE_CORE_KERNELS_CONVOLUTION_GRADIENT_TILES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "sluice/core/kernels/convolution_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

/// Copies images into the middle of the zeros that `window` implies, and gives the window that
/// reads the copy.
template <class T>
Window copy_with_padding(const Window& window, int64_t images, int64_t depth, const T* from,
                         T* to) {
  Window padded = window;
  for (WindowAxis* axis : {&padded.rows, &padded.columns}) {
    axis->input = axis->padded_input();
    axis->padding = 0;
  }
  const int64_t row_size = padded.columns.input * depth;
  const int64_t before = std::min(window.columns.padding * depth, row_size);
  const int64_t copied = std::min(window.columns.input * depth, row_size - before);
  for (int64_t image = 0; image < images; ++image) {
    for (int64_t y = 0; y < padded.rows.input; ++y, to += row_size) {
      const int64_t row = y - window.rows.padding;
      if (row < 0 || row >= window.rows.input) {
        std::fill_n(to, row_size, T{0});
        continue;
      }
      const T* source = from + (image * window.rows.input + row) * window.columns.input * depth;
      std::fill(std::copy_n(source, copied, std::fill_n(to, before, T{0})), to + row_size, T{0});
    }
  }
  return padded;
}

/// A tile's rows are some of the filter's taps and input channels, its columns are output channels,
/// and it sums over pixels. A tile within one tap walks just the pixels where that tap meets the
/// image. With too few input channels for that, tiles span taps and read a padded copy.
template <class T, bool kInterleaved>
class TiledFilterGradient final : public FilterGradientMethod<T> {
 public:
  TiledFilterGradient(const ConvolutionShape& shape, const Recipe& recipe)
      : shape_(shape), width_(kInterleaved ? kPanelVectors<T> : recipe.panel) {
    const int64_t vectors =
        ceil_div<int64_t>(std::min(width_, shape.out_channels), Role::kChannels);
    spans_taps_ = shape.in_channels < kMaxTilePixels && shape.in_channels * vectors < 16 &&
                  shape.window.taps() > 1;
  }

  int64_t scratch_size(const PieceShape& piece) const override {
    if (!spans_taps_) return panel_copy_size(piece);
    const Window& window = piece.regions.window;
    const Shape size{piece.images, window.rows.padded_input(), window.columns.padded_input(),
                     pixel()};
    return panel_copy_size(piece) + static_cast<int64_t>(byte_size(dtype_of<T>, size) / sizeof(T));
  }

  void add(const GradientPiece<T>& piece) const override {
    T* padded = piece.scratch + panel_copy_size(piece);
    const Window window = spans_taps_ ? copy_with_padding(piece.regions.window, piece.images,
                                                          pixel(), piece.input, padded)
                                      : piece.regions.window;
    for (int64_t out = piece.channels.begin; out < piece.channels.end; out += width_) {
      Walk walk{.piece = piece,
                .window = window,
                .count = std::min(width_, piece.channels.end - out),
                .gradient = piece.gradient + out * Role::kGroup,
                .gradient_pixel = shape_.out_channels * Role::kGroup};
      if (panel_copy_size(piece) > 0) copy_panel(walk);
      with_constant<kPanelVectors<T>>(
          ceil_div<int64_t>(walk.count, Role::kChannels), [&]<int kVectors>() HWY_ATTR {
            add_columns<kVectors>(walk, spans_taps_ ? padded : piece.input, piece.sums + out);
          });
    }
  }

 private:
  using Role = Roles<T, kInterleaved>;
  static constexpr int kLanes = kTileLanes<T>;

  struct Walk {
    const GradientPiece<T>& piece;
    const Window& window;
    // The output channels of a tile, and their gradient.
    int64_t count;
    const T* gradient;
    int64_t gradient_pixel;
    // The output pixels to sum over.
    Range ys{};
    Range xs{};
    // For each row of the tile, what it reads for the first of them.
    const T* inputs[kMaxTilePixels]{};
    T* sums = nullptr;
  };

  struct Stretch {
    int64_t count;
    int64_t input_step;
    int64_t gradient_step;
  };

  int64_t pixel() const { return shape_.in_channels * Role::kGroup; }

  // Every tile reads its columns of the gradient. If there are many tiles and the columns are a
  // small part of each pixel, they are first put together, or they would share few cache sets.
  int64_t panel_copy_size(const PieceShape& piece) const {
    constexpr int64_t kFewestRows = 72;
    const bool copies =
        shape_.out_channels > width_ && shape_.window.taps() * shape_.in_channels >= kFewestRows;
    return copies ? piece.images * piece.regions.window.output_pixels() * width_ * Role::kGroup : 0;
  }

  void copy_panel(Walk& walk) const {
    const int64_t stride = width_ * Role::kGroup;
    T* copy = walk.piece.scratch;
    for (int64_t i = 0; i < walk.piece.images * walk.window.output_pixels(); ++i) {
      for_each_vector<T>({0, walk.count * Role::kGroup}, [&](int64_t at, auto lanes) HWY_ATTR {
        lanes.store(lanes.load(walk.gradient + i * walk.gradient_pixel + at),
                    copy + i * stride + at);
      });
    }
    walk.gradient = copy;
    walk.gradient_pixel = stride;
  }

  template <int kVectors>
  HWY_NOINLINE void add_columns(Walk& walk, const T* input, T* sums) const {
    const Window& window = walk.window;
    const int64_t ins = shape_.in_channels;
    const int64_t depth = window.taps() * ins;
    const int64_t segment = spans_taps_ ? depth : ins;
    const auto tiles = static_cast<int>(ceil_div<int64_t>(segment, tile_rows(kVectors)));

    for (int64_t start = 0; start < depth; start += segment) {
      walk.ys = window.rows.outputs_with(start / ins / window.columns.size);
      walk.xs = window.columns.outputs_with(start / ins % window.columns.size);
      int64_t in = 0;
      int64_t tap_x = start / ins % window.columns.size;
      int64_t tap_y = start / ins / window.columns.size;
      for (int tile = 0; tile < tiles; ++tile) {
        const Range rows = Range::share(segment, tile, tiles);
        for (int64_t row = 0; row < rows.size(); ++row) {
          const int64_t at = window.rows.position(walk.ys.begin, tap_y) * window.columns.input +
                             window.columns.position(walk.xs.begin, tap_x);
          walk.inputs[row] = input + (at * ins + in) * Role::kGroup;
          if (++in < ins) continue;
          in = 0;
          if (++tap_x < window.columns.size) continue;
          tap_x = 0;
          ++tap_y;
        }
        walk.sums = sums + (start + rows.begin) * shape_.out_channels;
        with_constant<tile_rows(kVectors)>(
            rows.size(), [&]<int kRows>() HWY_ATTR { multiply<kRows, kVectors>(walk); });
      }
    }
  }

  template <int kRows, int kVectors>
  HWY_NOINLINE HWY_FLATTEN void multiply(const Walk& walk) const {
    const WindowAxis& rows = walk.window.rows;
    const WindowAxis& columns = walk.window.columns;
    const int64_t gradient_pixel = walk.gradient_pixel;
    // The inner loop goes along a row, unless the images are single columns.
    Stretch outer{walk.ys.size(), rows.stride * columns.input * pixel(),
                  columns.output * gradient_pixel};
    Stretch inner{walk.xs.size(), columns.stride * pixel(), gradient_pixel};
    if (inner.count == 1) std::swap(outer, inner);
    const FirstLanes<T> last{walk.count * Role::kGroup - (kVectors - 1) * kLanes};
    const T* inputs[kRows];
    SLUICE_UNROLL
    for (int row = 0; row < kRows; ++row) inputs[row] = walk.inputs[row];

    Tile<T, kRows, kVectors> tile;
    const auto add_pixels = [&](auto last_lanes) HWY_ATTR {
      for (int64_t image = 0; image < walk.piece.images; ++image) {
        const int64_t first =
            (image * rows.output + walk.ys.begin) * columns.output + walk.xs.begin;
        for (int64_t i = 0; i < outer.count; ++i) {
          const T* gradient = walk.gradient + first * gradient_pixel + i * outer.gradient_step;
          int64_t at = image * rows.input * columns.input * pixel() + i * outer.input_step;
          const int64_t end = at + inner.count * inner.input_step;
          for (; at != end; at += inner.input_step, gradient += inner.gradient_step) {
            add_outer_product(
                tile, [&](int row) HWY_ATTR { return Role::image(inputs[row] + at); },
                [&](int v) HWY_ATTR {
                  return v + 1 < kVectors ? AllLanes<T>().load(gradient + v * kLanes)
                                          : last_lanes.load(gradient + v * kLanes);
                });
          }
        }
      }
    };
    // A masked load costs nothing more on AVX-512, so there one loop serves.
    if (kInterleaved || (HWY_TARGET > HWY_AVX3 && last.count == kLanes)) {
      add_pixels(AllLanes<T>());
    } else {
      add_pixels(last);
    }

    const bool is_first = walk.piece.is_first;
    if constexpr (kInterleaved) {
      tile.for_each([&](VectorOf<T>& lanes, int row, int column) HWY_ATTR {
        T& sum = walk.sums[row * shape_.out_channels + column / kLanes];
        sum = (is_first ? 0 : sum) + hn::GetLane(hn::SumOfLanes(hn::ScalableTag<T>(), lanes));
      });
    } else {
      if (!is_first) tile.add(walk.sums, shape_.out_channels, walk.count);
      tile.store(walk.sums, shape_.out_channels, walk.count);
    }
  }

  ConvolutionShape shape_;
  // The output channels of a tile.
  int64_t width_;
  bool spans_taps_;
};

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
