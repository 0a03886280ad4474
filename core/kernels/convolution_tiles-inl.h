// Convolution straight from its definition. The direct and the interleaved method are the same
// loops with the roles swapped: one broadcasts the image's numbers and loads vectors of the
// filter's, and the other does the reverse.

// Highway includes this once for each instruction set.
#if defined(SLUICE_CORE_KERNELS_CONVOLUTION_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_CONVOLUTION_TILES_INL_H_
#undef SLUICE_CORE_KERNELS_CONVOLUTION_TILES_INL_H_
#else
#define SLUICE_CORE_KERNELS_CONVOLUTION_TILES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <type_traits>

#include "sluice/core/kernels/channels-inl.h"
#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/kernels/gemm_panel-inl.h"
#include "sluice/core/memory.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

/// Doubles are seldom hot, and get few tile shapes so that they compile quickly.
template <class T>
inline constexpr int kPanelVectors = std::is_same_v<T, float> ? kTileVectors : 1;

/// Loads `rows` vectors that lie `stride` apart, and zeros after them.
template <class T, class Lanes>
HWY_INLINE void load_square(const T* from, int64_t stride, int64_t rows, Lanes lanes,
                            VectorOf<T> (&square)[kTileLanes<T>]) {
  SLUICE_UNROLL
  for (int i = 0; i < kTileLanes<T>; ++i) {
    square[i] = i < rows ? lanes.load(from + i * stride) : broadcast(T{0});
  }
}

template <class T, class Lanes>
HWY_INLINE void load_transposed(const T* from, int64_t stride, int64_t rows, Lanes lanes,
                                VectorOf<T> (&square)[kTileLanes<T>]) {
  load_square(from, stride, rows, lanes, square);
  transpose_square(hn::ScalableTag<T>(), square);
}

/// Reads one tap of a filter, a square at a time. `square[i]` is for input channel `in + i`, and
/// has the output channels from `out` on. Zeros follow the last of either.
template <class T>
HWY_NOINLINE void read_filter_block(const ConvolutionShape& shape, const T* filter, int64_t tap,
                                    int64_t in, int64_t out, VectorOf<T> (&square)[kTileLanes<T>]) {
  constexpr int kLanes = kTileLanes<T>;
  const int64_t ins = std::min<int64_t>(kLanes, shape.in_channels - in);
  const int64_t outs = std::min<int64_t>(kLanes, shape.out_channels - out);
  const int64_t tap_size = shape.in_channels * shape.out_channels;
  if (shape.filter_is_transposed) {
    const T* block =
        filter + (shape.window.taps() - 1 - tap) * tap_size + out * shape.in_channels + in;
    load_transposed(block, shape.in_channels, outs, FirstLanes<T>{ins}, square);
  } else {
    const T* block = filter + tap * tap_size + in * shape.out_channels + out;
    load_square(block, shape.out_channels, ins, FirstLanes<T>{outs}, square);
  }
}

/// What the two methods differ in.
template <class T, bool kInterleaved>
struct Roles {
  /// The elements in one number of an image.
  static constexpr int kGroup = kInterleaved ? kTileLanes<T> : 1;
  /// The output channels in one vector of a tile.
  static constexpr int kChannels = kInterleaved ? 1 : kTileLanes<T>;

  static HWY_INLINE VectorOf<T> image(const T* from) {
    return kInterleaved ? AllLanes<T>().load(from) : broadcast(*from);
  }
  static HWY_INLINE VectorOf<T> filter(const T* from) {
    return kInterleaved ? broadcast(*from) : AllLanes<T>().load(from);
  }
};

/// One step of a tile: adds `row(r) * column(v)` to each sum.
template <class T, int kRows, int kVectors, class Row, class Column>
HWY_INLINE void add_outer_product(Tile<T, kRows, kVectors>& tile, const Row& row,
                                  const Column& column) {
  VectorOf<T> columns[kVectors];
  SLUICE_UNROLL
  for (int v = 0; v < kVectors; ++v) columns[v] = column(v);
  SLUICE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const VectorOf<T> factor = row(r);
    SLUICE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      tile.sums[r][v] = hn::MulAdd(factor, columns[v], tile.sums[r][v]);
    }
  }
}

/// A tile's rows are output pixels, and its columns output channels.
/// The packed filter is [panels, taps, input channels, panel].
template <class T, bool kInterleaved>
class TiledConvolution final : public ConvolutionMethod<T> {
 public:
  TiledConvolution(const ConvolutionShape& shape, const Recipe& recipe)
      : shape_(shape), panel_(recipe.panel) {}

  int64_t packed_size() const override {
    if (panel_ == shape_.out_channels && !shape_.filter_is_transposed) return 0;
    return round_up(shape_.out_channels, panel_) * depth();
  }

  HWY_FLATTEN void pack(const T* filter, Range channels, T* packed) const override {
    for (int64_t tap = 0; tap < shape_.window.taps(); ++tap) {
      for (int64_t in = 0; in < shape_.in_channels; in += kLanes) {
        for (int64_t out = channels.begin; out < channels.end; out += kLanes) {
          T* block = packed + column_offset(out) + (tap * shape_.in_channels + in) * panel_;
          const FirstLanes<T> lanes{std::min<int64_t>(kLanes, panel_ - out % panel_)};
          VectorOf<T> square[kLanes];
          read_filter_block(shape_, filter, tap, in, out, square);
          for (int64_t i = 0; i < std::min<int64_t>(kLanes, shape_.in_channels - in); ++i) {
            lanes.store(square[i], block + i * panel_);
          }
        }
      }
    }
  }

  void convolve(const ConvolutionPiece<T>& piece) const override {
    const int64_t width = kInterleaved ? kPanelVectors<T> : panel_;
    for (int64_t out = piece.channels.begin; out < piece.channels.end; out += width) {
      const int64_t count = std::min(width, piece.channels.end - out);
      with_constant<kPanelVectors<T>>(
          ceil_div<int64_t>(count, Role::kChannels),
          [&]<int kVectors>() HWY_ATTR { convolve_columns<kVectors>(piece, out, count); });
    }
  }

 private:
  using Role = Roles<T, kInterleaved>;
  static constexpr int kLanes = kTileLanes<T>;

  // What the tiles of one region share.
  struct Walk {
    TapWalk rows;
    TapWalk columns;
    // The numbers that each tap multiplies.
    int64_t run;
    const T* filter;
    int64_t filter_stride;
    const VectorOf<T>* bias;
    Activation activation;
    int64_t elements;
  };

  int64_t depth() const { return shape_.window.taps() * shape_.in_channels; }
  int64_t column_offset(int64_t out) const { return (out - out % panel_) * depth() + out % panel_; }

  template <int kVectors>
  HWY_NOINLINE void convolve_columns(const ConvolutionPiece<T>& piece, int64_t out,
                                     int64_t count) const {
    VectorOf<T> bias[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const int64_t left = std::min<int64_t>(kLanes, count - v * kLanes);
      bias[v] = piece.bias == nullptr ? broadcast(T{0})
                : kInterleaved        ? broadcast(piece.bias[out + v])
                                      : FirstLanes<T>{left}.load(piece.bias + out + v * kLanes);
    }
    const Window& window = piece.regions.window;
    const int64_t pixel = shape_.in_channels * Role::kGroup;
    const int64_t tap = shape_.in_channels * panel_;
    const ImagePair<T> images{piece.images, piece.input, pixel, piece.output + out * Role::kGroup,
                              shape_.out_channels * Role::kGroup};
    Walk walk{{}, {}, 0, nullptr, panel_, bias, piece.activation, count * Role::kGroup};
    for (const Span& rows : piece.regions.rows) {
      for (const Span& columns : piece.regions.columns) {
        walk.rows = TapWalk::along(window.rows, rows, window.columns.input * pixel,
                                   window.columns.size * tap);
        walk.columns = TapWalk::along(window.columns, columns, pixel, tap);
        walk.filter =
            piece.filter + column_offset(out) + walk.rows.filter_start + walk.columns.filter_start;
        walk.run = shape_.in_channels;
        // Taps that are neighbours in both the image and the filter make one long run.
        for (TapWalk* taps : {&walk.columns, &walk.rows}) {
          const bool follows =
              taps->input_step == walk.run * Role::kGroup && taps->filter_step == walk.run * panel_;
          if (taps->count > 1 && !follows) break;
          if (taps->count > 1) walk.run *= std::exchange(taps->count, 1);
        }
        for_each_tile(window, rows, columns, images, tile_rows(kVectors),
                      [&](const PixelTile<T>& pixels) HWY_ATTR {
                        with_constant<tile_rows(kVectors)>(pixels.count, [&]<int kRows>() HWY_ATTR {
                          multiply<kRows, kVectors>(walk, pixels);
                        });
                      });
      }
    }
  }

  template <int kRows, int kVectors>
  static HWY_NOINLINE HWY_FLATTEN void multiply(const Walk& walk, const PixelTile<T>& pixels) {
    Tile<T, kRows, kVectors> tile;
    tile.for_each([&](VectorOf<T>& sum, int, int column)
                      HWY_ATTR { sum = walk.bias[column / kLanes]; });
    const T* inputs[kRows];
    SLUICE_UNROLL
    for (int row = 0; row < kRows; ++row) inputs[row] = pixels.inputs[row];

    for (int64_t y = 0; y < walk.rows.count; ++y) {
      for (int64_t x = 0; x < walk.columns.count; ++x) {
        const T* filter = walk.filter + y * walk.rows.filter_step + x * walk.columns.filter_step;
        int64_t at = y * walk.rows.input_step + x * walk.columns.input_step;
        const int64_t end = at + walk.run * Role::kGroup;
        do {
          add_outer_product(
              tile, [&](int row) HWY_ATTR { return Role::image(inputs[row] + at); },
              [&](int v) HWY_ATTR { return Role::filter(filter + v * Role::kChannels); });
          filter += walk.filter_stride;
          at += Role::kGroup;
        } while (at != end);
      }
    }

    tile.activate(walk.activation);
    const FirstLanes<T> last{walk.elements - (kVectors - 1) * kLanes};
    const bool is_whole = kInterleaved || last.count == kLanes;
    tile.for_each([&](VectorOf<T>& sum, int row, int column) HWY_ATTR {
      if (is_whole || column < (kVectors - 1) * kLanes) {
        AllLanes<T>().store(sum, pixels.outputs[row] + column);
      } else {
        last.store(sum, pixels.outputs[row] + column);
      }
    });
  }

  ConvolutionShape shape_;
  int64_t panel_;
};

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
    if (!spans_taps_) return 0;
    const Window& window = piece.regions.window;
    const Shape size{piece.images, window.rows.padded_input(), window.columns.padded_input(),
                     pixel()};
    return static_cast<int64_t>(byte_size(dtype_of<T>, size) / sizeof(T));
  }

  void add(const GradientPiece<T>& piece) const override {
    const Window window = spans_taps_ ? copy_with_padding(piece.regions.window, piece.images,
                                                          pixel(), piece.input, piece.scratch)
                                      : piece.regions.window;
    for (int64_t out = piece.channels.begin; out < piece.channels.end; out += width_) {
      const int64_t count = std::min(width_, piece.channels.end - out);
      with_constant<kPanelVectors<T>>(
          ceil_div<int64_t>(count, Role::kChannels),
          [&]<int kVectors>() HWY_ATTR { add_columns<kVectors>(piece, window, out, count); });
    }
  }

 private:
  using Role = Roles<T, kInterleaved>;
  static constexpr int kLanes = kTileLanes<T>;

  struct Walk {
    const GradientPiece<T>& piece;
    const Window& window;
    int64_t out;
    int64_t count;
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

  template <int kVectors>
  HWY_NOINLINE void add_columns(const GradientPiece<T>& piece, const Window& window, int64_t out,
                                int64_t count) const {
    const int64_t ins = shape_.in_channels;
    const int64_t depth = window.taps() * ins;
    const int64_t segment = spans_taps_ ? depth : ins;
    const auto tiles = static_cast<int>(ceil_div<int64_t>(segment, tile_rows(kVectors)));
    const T* input = spans_taps_ ? piece.scratch : piece.input;
    Walk walk{piece, window, out, count};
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
        walk.sums = piece.sums + (start + rows.begin) * shape_.out_channels + out;
        with_constant<tile_rows(kVectors)>(
            rows.size(), [&]<int kRows>() HWY_ATTR { multiply<kRows, kVectors>(walk); });
      }
    }
  }

  template <int kRows, int kVectors>
  HWY_NOINLINE HWY_FLATTEN void multiply(const Walk& walk) const {
    const WindowAxis& rows = walk.window.rows;
    const WindowAxis& columns = walk.window.columns;
    const int64_t gradient_pixel = shape_.out_channels * Role::kGroup;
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
          const T* gradient = walk.piece.gradient + first * gradient_pixel +
                              walk.out * Role::kGroup + i * outer.gradient_step;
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
