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

#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/kernels/gemm_panel-inl.h"
#include "sluice/core/kernels/vectors-inl.h"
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
  // The square of the next input channels comes after all the output channels, and from further
  // away than the processor looks ahead.
  const auto prefetch = [&](const T* block, int64_t ahead, int64_t stride, int64_t rows) {
    if (in + 2 * kLanes > shape.in_channels) return;
    for (int64_t row = 0; row < rows; ++row) __builtin_prefetch(block + ahead + row * stride, 0, 2);
  };
  if (shape.filter_is_transposed) {
    const T* block =
        filter + (shape.window.taps() - 1 - tap) * tap_size + out * shape.in_channels + in;
    prefetch(block, kLanes, shape.in_channels, outs);
    load_transposed(block, shape.in_channels, outs, FirstLanes<T>{ins}, square);
  } else {
    const T* block = filter + tap * tap_size + in * shape.out_channels + out;
    prefetch(block, kLanes * shape.out_channels, shape.out_channels, ins);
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
    VectorOf<T> factor = row(r);
#if HWY_ARCH_X86
    // Otherwise GCC loads it again for each use.
    if constexpr (kVectors > 1) asm("" : "+v"(factor.raw));
#endif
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
      : shape_(shape),
        width_(kInterleaved ? kPanelVectors<T> : recipe.panel),
        panel_(recipe.panel) {
    // Tiles read whole vectors straight from the filter as fast, until their columns of it crowd
    // into too few sets of the second-level cache.
    constexpr int64_t kLargestInPlace = 512 * 1024;
    if (!shape.filter_is_transposed && shape.out_channels % kLanes == 0 &&
        (shape.filter_size() <= kLargestInPlace || recipe.spares_packing)) {
      panel_ = shape.out_channels;
    }
  }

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
    for (int64_t out = piece.channels.begin; out < piece.channels.end; out += width_) {
      const int64_t count = std::min(width_, piece.channels.end - out);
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
        const auto add_step = [&](Tile<T, kRows, kVectors>& sums, int ahead) HWY_ATTR {
          const T* weights = filter + ahead * walk.filter_stride;
          add_outer_product(
              sums,
              [&](int row)
                  HWY_ATTR { return Role::image(inputs[row] + at + ahead * Role::kGroup); },
              [&](int v) HWY_ATTR { return Role::filter(weights + v * Role::kChannels); });
        };
        // So few sums would each wait for their own last step, so three tiles take turns.
        if constexpr (kRows * kVectors <= 2) {
          Tile<T, kRows, kVectors> second;
          Tile<T, kRows, kVectors> third;
          for (; end - at > 3 * Role::kGroup; at += 3 * Role::kGroup) {
            add_step(tile, 0);
            add_step(second, 1);
            add_step(third, 2);
            filter += 3 * walk.filter_stride;
          }
          tile.for_each([&](VectorOf<T>& sum, int row, int column) HWY_ATTR {
            sum += second.sums[row][column / kLanes] + third.sums[row][column / kLanes];
          });
        }
        do {
          add_step(tile, 0);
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
  // The output channels of a tile, and of a row of the packed filter.
  int64_t width_;
  int64_t panel_;
};

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
