// Winograd's method. Blocks of tiles are transformed, multiplied by the transformed filter as one
// small matrix product for each point of the square, and transformed back.

#include <algorithm>
#include <bit>
#include <type_traits>

#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/convolution_winograd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/convolution_tiles-inl.h"
#include "sluice/core/kernels/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

constexpr int kLanes = kTileLanes<float>;
constexpr AllLanes<float> kWhole;

// Rows here lie at fixed offsets and need no registers for their addresses, so a tile may be taller
// than usual. Heights are even, which halves the shapes to compile.
constexpr int tall_rows(int vectors) {
  return std::min(16, (kVectorRegisters - vectors - 1) / vectors / 2 * 2);
}

// Where a block of transformed tiles lies in scratch memory. Inputs are [points, vectors of
// channels, tiles, lanes], and outputs or their gradients [points, tiles, panel].
struct BlockLayout {
  BlockLayout(const ConvolutionShape& shape, const Recipe& recipe)
      : ins(shape.in_channels),
        outs(shape.out_channels),
        panel(recipe.panel),
        points(recipe.points * recipe.points) {
    // A block reads the whole filter, so it needs some tiles; but it should leave the filter room
    // in the second-level cache.
    constexpr int64_t kBlockElements = 96 * 1024;
    tiles = std::clamp<int64_t>(kBlockElements / (points * (ins + panel)) / 2 * 2, 16, 32);
    // The extra vector keeps the points of a tile from sharing one set of the cache.
    input_stride = padded_ins() * tiles + kLanes;
    output_stride = panel * tiles + kLanes;
  }

  int64_t padded_ins() const { return round_up<int64_t>(ins, kLanes); }
  int64_t outputs_offset() const { return points * input_stride; }
  int64_t size() const { return points * (input_stride + output_stride); }
  // A transformed filter, or its gradient, is [panels, points, padded input channels, panel].
  int64_t filter_stride() const { return padded_ins() * panel + kLanes; }
  int64_t filter_size() const { return ceil_div(outs, panel) * points * filter_stride(); }
  int64_t filter_offset(int64_t in, int64_t out) const {
    return out / panel * points * filter_stride() + in * panel + out % panel;
  }

  int64_t ins;
  int64_t outs;
  int64_t panel;
  int64_t points;
  int64_t tiles;
  int64_t input_stride;
  int64_t output_stride;
};

template <int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const BlockLayout& layout, const float* inputs,
                                            const float* filter, float* outputs) {
  Tile<float, kRows, kVectors> tile;
  for (int64_t in = 0; in < layout.ins; in += kLanes, inputs += layout.tiles * kLanes) {
    tile.multiply_add(
        std::min<int64_t>(kLanes, layout.ins - in),
        [&](int row, int64_t k) HWY_ATTR { return inputs[row * kLanes + k]; },
        filter + in * layout.panel, layout.panel);
  }
  tile.store(outputs, layout.panel);
}

// outputs[tiles, panel] = inputs[tiles, channels] * filter[channels, panel], at each point.
void multiply_points(const BlockLayout& layout, int64_t tiles, int64_t vectors, const float* inputs,
                     const float* filter, float* outputs) {
  with_constant<kTileVectors>(vectors, [&]<int kVectors>() HWY_ATTR {
    constexpr int kMostPairs = tall_rows(kVectors) / 2;
    const int64_t pairs = ceil_div<int64_t>(tiles, 2);
    const int64_t step = ceil_div(pairs, ceil_div<int64_t>(pairs, kMostPairs));
    for (int64_t point = 0; point < layout.points; ++point) {
      for (int64_t pair = 0; pair < pairs; pair += step) {
        with_constant<kMostPairs>(std::min(step, pairs - pair), [&]<int kPairs>() HWY_ATTR {
          multiply_tile<2 * kPairs, kVectors>(
              layout, inputs + point * layout.input_stride + 2 * pair * kLanes,
              filter + point * layout.filter_stride(),
              outputs + point * layout.output_stride + 2 * pair * layout.panel);
        });
      }
    }
  });
}

// sums[channels, panel] += transpose(inputs[tiles, channels]) * gradients[tiles, panel], at each
// point.
HWY_FLATTEN void add_point_products(const BlockLayout& layout, int64_t tiles, int64_t vectors,
                                    const float* inputs, const float* gradients, bool is_first,
                                    float* sums) {
  with_constant<kTileVectors>(vectors, [&]<int kVectors>() HWY_ATTR {
    constexpr int kRows = std::min<int>(kLanes, std::bit_floor<unsigned>(tall_rows(kVectors)));
    for (int64_t point = 0; point < layout.points; ++point) {
      for (int64_t in = 0; in < layout.ins; in += kRows) {
        const float* rows = inputs + point * layout.input_stride +
                            in / kLanes * layout.tiles * kLanes + in % kLanes;
        float* to = sums + point * layout.filter_stride() + in * layout.panel;
        Tile<float, kRows, kVectors> tile;
        tile.multiply_add(
            tiles, [&](int row, int64_t k) HWY_ATTR { return rows[k * kLanes + row]; },
            gradients + point * layout.output_stride, layout.panel);
        if (!is_first) tile.add(to, layout.panel);
        tile.store(to, layout.panel);
      }
    }
  });
}

// The square of one tile in an image, which may stick out on any side.
struct Square {
  HWY_INLINE bool is_inside(int side) const {
    return y >= 0 && x >= 0 && y + side <= height && x + side <= width;
  }
  HWY_INLINE bool has_row(int row) const { return y + row >= 0 && y + row < height; }
  HWY_INLINE bool has_column(int column) const { return x + column >= 0 && x + column < width; }
  HWY_INLINE int64_t offset(int row, int column) const {
    return ((image * height + y + row) * width + x + column) * depth;
  }

  int64_t image;
  int64_t y;
  int64_t x;
  int64_t height;
  int64_t width;
  int64_t depth;
};

// The tiles of a piece, each with `side` outputs along both axes.
struct TileGrid {
  TileGrid(const Window& window, int64_t images, int64_t side)
      : window(window),
        side(side),
        rows(ceil_div(window.rows.output, side)),
        columns(ceil_div(window.columns.output, side)),
        count(images * rows * columns) {}

  template <class Visit>
  HWY_INLINE void for_each_block(int64_t most, const Visit& visit) const {
    const auto blocks = static_cast<int>(ceil_div(count, most));
    for (int block = 0; block < blocks; ++block) visit(Range::share(count, block, blocks, 2));
  }

  // Calls `visit(index in the block, square)` for the inputs or the outputs of each tile.
  template <class Visit>
  HWY_INLINE void for_each_square(Range block, bool of_inputs, int64_t depth,
                                  const Visit& visit) const {
    Square square{block.begin / (rows * columns),
                  0,
                  0,
                  of_inputs ? window.rows.input : window.rows.output,
                  of_inputs ? window.columns.input : window.columns.output,
                  depth};
    int64_t y = block.begin / columns % rows;
    int64_t x = block.begin % columns;
    for (int64_t index = 0; index < block.size(); ++index) {
      square.y = y * side - (of_inputs ? window.rows.padding : 0);
      square.x = x * side - (of_inputs ? window.columns.padding : 0);
      visit(index, square);
      if (++x < columns) continue;
      x = 0;
      if (++y < rows) continue;
      y = 0;
      ++square.image;
    }
  }

  const Window& window;
  int64_t side;
  int64_t rows;
  int64_t columns;
  int64_t count;
};

// Transforms a square of an image, with zeros outside it, and stores its points `stride` apart.
template <class Transform, class Lanes>
HWY_INLINE void transform_from_image(const Square& square, const float* image, Lanes lanes,
                                     float* points, int64_t stride) {
  const int64_t corner = square.offset(0, 0);
  const int64_t row_step = square.width * square.depth;
  const auto load = [&](int y, int x) HWY_ATTR {
    return lanes.load(image + (corner + y * row_step + x * square.depth));
  };
  const auto store = [&](int y, const Floats* row) HWY_ATTR {
    SLUICE_UNROLL
    for (int x = 0; x < Transform::kTo; ++x) {
      kWhole.store(row[x], points + (y * Transform::kTo + x) * stride);
    }
  };
  if (std::is_empty_v<Lanes> && square.is_inside(Transform::kFrom)) {
    transform_square<Transform>(load, store);
  } else {
    transform_square<Transform>(
        [&](int y, int x) HWY_ATTR {
          return square.has_column(x) && square.has_row(y) ? load(y, x) : broadcast(0.0F);
        },
        store);
  }
}

template <int kPoints>
HWY_NOINLINE HWY_FLATTEN void transform_inputs(const BlockLayout& layout, const TileGrid& grid,
                                               Range block, const float* images, float* inputs) {
  grid.for_each_square(block, true, layout.ins, [&](int64_t tile, const Square& square) HWY_ATTR {
    for_each_vector<float>({0, layout.ins}, [&](int64_t in, auto lanes) HWY_ATTR {
      transform_from_image<Cointerpolate<kPoints>>(square, images + in, lanes,
                                                   inputs + in * layout.tiles + tile * kLanes,
                                                   layout.input_stride);
    });
  });
}

template <int kPoints>
HWY_INLINE Floats scaled(Floats value, int y, int x) {
  return hn::Mul(value,
                 broadcast(kWinogradPoints<kPoints>.scale[y] * kWinogradPoints<kPoints>.scale[x]));
}

template <int kPoints, int kTaps>
class WinogradConvolution final : public ConvolutionMethod<float> {
 public:
  WinogradConvolution(const ConvolutionShape& shape, const Recipe& recipe)
      : shape_(shape), layout_(shape, recipe) {}

  int64_t packed_size() const override { return layout_.filter_size(); }
  int64_t scratch_size(const PieceShape&) const override { return layout_.size(); }

  HWY_FLATTEN void pack(const float* filter, Range channels, float* packed) const override {
    Floats taps[kLanes][kTaps * kTaps];
    const int64_t stride = layout_.filter_stride();
    for (int64_t in = 0; in < layout_.ins; in += kLanes) {
      for (int64_t out = channels.begin; out < channels.end; out += kLanes) {
        for (int tap = 0; tap < kTaps * kTaps; ++tap) {
          read_filter_block(shape_, filter, tap, in, out,
                            [&](int64_t i, Floats row) HWY_ATTR { taps[i][tap] = row; });
        }
        float* to = packed + layout_.filter_offset(in, out);
        for (int64_t i = 0; i < std::min<int64_t>(kLanes, layout_.ins - in); ++i) {
          transform_square<Evaluate<kPoints, kTaps>>(
              [&](int y, int x) HWY_ATTR { return taps[i][y * kTaps + x]; },
              [&](int y, const Floats* row) HWY_ATTR {
                SLUICE_UNROLL
                for (int x = 0; x < kPoints; ++x) {
                  kWhole.store(scaled<kPoints>(row[x], y, x),
                               to + (y * kPoints + x) * stride + i * layout_.panel);
                }
              });
        }
      }
    }
  }

  void convolve(const ConvolutionPiece<float>& piece) const override {
    const TileGrid grid(piece.regions.window, piece.images, kSide);
    float* inputs = piece.scratch;
    float* outputs = piece.scratch + layout_.outputs_offset();
    grid.for_each_block(layout_.tiles, [&](Range block) HWY_ATTR {
      transform_inputs<kPoints>(layout_, grid, block, piece.input, inputs);
      for (int64_t out = piece.channels.begin; out < piece.channels.end; out += layout_.panel) {
        const Range channels{out, std::min(out + layout_.panel, piece.channels.end)};
        multiply_points(layout_, block.size(), ceil_div<int64_t>(channels.size(), kLanes), inputs,
                        piece.filter + layout_.filter_offset(0, out), outputs);
        transform_outputs(piece, grid, block, channels, outputs);
      }
    });
  }

 private:
  static constexpr int kSide = kPoints - kTaps + 1;

  HWY_NOINLINE HWY_FLATTEN void transform_outputs(const ConvolutionPiece<float>& piece,
                                                  const TileGrid& grid, Range block, Range channels,
                                                  const float* outputs) const {
    const int64_t stride = layout_.output_stride;
    const Activation activation = piece.activation;
    grid.for_each_square(block, false, layout_.outs, [&](int64_t tile, Square square) HWY_ATTR {
      for_each_vector<float>(channels, [&](int64_t out, auto lanes) HWY_ATTR {
        const float* points = outputs + tile * layout_.panel + (out - channels.begin);
        const Floats bias = piece.bias ? lanes.load(piece.bias + out) : broadcast(0.0F);
        float* image = piece.output + out;
        transform_square<Project<kPoints, kSide>>(
            [&](int y, int x) HWY_ATTR { return kWhole.load(points + (y * kPoints + x) * stride); },
            [&](int y, const Floats* row) HWY_ATTR {
              if (square.y + y >= square.height) return;
              Tile<float, 1, kSide> result;
              result.for_each([&](Floats& sum, int, int column)
                                  HWY_ATTR { sum = hn::Add(row[column / kLanes], bias); });
              result.activate(activation);
              SLUICE_UNROLL
              for (int x = 0; x < kSide; ++x) {
                if (square.x + x < square.width) {
                  lanes.store(result.sums[0][x], image + square.offset(y, x));
                }
              }
            });
      });
    });
  }

  ConvolutionShape shape_;
  BlockLayout layout_;
};

// The same products, with the outputs' gradient in the filter's place.
template <int kPoints, int kTaps>
class WinogradFilterGradient final : public FilterGradientMethod<float> {
 public:
  WinogradFilterGradient(const ConvolutionShape& shape, const Recipe& recipe)
      : layout_(shape, recipe) {}

  int64_t sums_size() const override { return layout_.filter_size(); }
  int64_t scratch_size(const PieceShape&) const override { return layout_.size(); }

  void add(const GradientPiece<float>& piece) const override {
    const TileGrid grid(piece.regions.window, piece.images, kSide);
    float* inputs = piece.scratch;
    float* gradients = piece.scratch + layout_.outputs_offset();
    grid.for_each_block(layout_.tiles, [&](Range block) HWY_ATTR {
      transform_inputs<kPoints>(layout_, grid, block, piece.input, inputs);
      for (int64_t out = piece.channels.begin; out < piece.channels.end; out += layout_.panel) {
        const Range channels{out, std::min(out + layout_.panel, piece.channels.end)};
        transform_gradients(piece.gradient, grid, block, channels, gradients);
        add_point_products(layout_, block.size(), ceil_div<int64_t>(channels.size(), kLanes),
                           inputs, gradients, piece.is_first && block.begin == 0,
                           piece.sums + layout_.filter_offset(0, out));
      }
    });
  }

  HWY_FLATTEN void finish(const float* sums, Range channels, float* gradient) const override {
    const int64_t stride = layout_.filter_stride();
    const int64_t tap_size = layout_.ins * layout_.outs;
    for (int64_t in = 0; in < layout_.ins; ++in) {
      for_each_vector<float>(channels, [&](int64_t out, auto lanes) HWY_ATTR {
        const float* points = sums + layout_.filter_offset(in, out);
        float* taps = gradient + in * layout_.outs + out;
        transform_square<Project<kPoints, kTaps>>(
            [&](int y, int x) HWY_ATTR {
              return scaled<kPoints>(kWhole.load(points + (y * kPoints + x) * stride), y, x);
            },
            [&](int y, const Floats* row) HWY_ATTR {
              SLUICE_UNROLL
              for (int x = 0; x < kTaps; ++x)
                lanes.store(row[x], taps + (y * kTaps + x) * tap_size);
            });
      });
    }
  }

 private:
  static constexpr int kSide = kPoints - kTaps + 1;

  HWY_NOINLINE HWY_FLATTEN void transform_gradients(const float* images, const TileGrid& grid,
                                                    Range block, Range channels,
                                                    float* gradients) const {
    grid.for_each_square(block, false, layout_.outs, [&](int64_t tile, Square square) HWY_ATTR {
      for_each_vector<float>(channels, [&](int64_t out, auto lanes) HWY_ATTR {
        transform_from_image<Evaluate<kPoints, kSide>>(
            square, images + out, lanes, gradients + tile * layout_.panel + (out - channels.begin),
            layout_.output_stride);
      });
    });
  }

  BlockLayout layout_;
};

template <template <int, int> class Method, class Pointer>
Pointer make_form(const ConvolutionShape& shape, const Recipe& recipe) {
  const auto* form = std::ranges::find_if(kWinogradForms, [&](WinogradForm each) {
    return each.points == recipe.points && each.taps == shape.window.rows.size;
  });
  Pointer method;
  with_constant<std::size(kWinogradForms)>(form - kWinogradForms + 1, [&]<int kNumber>() {
    constexpr WinogradForm kForm = kWinogradForms[kNumber - 1];
    method = std::make_shared<Method<kForm.points, kForm.taps>>(shape, recipe);
  });
  return method;
}

}  // namespace

MethodPointer<float> make_winograd(const ConvolutionShape& shape, const Recipe& recipe) {
  return make_form<WinogradConvolution, MethodPointer<float>>(shape, recipe);
}

GradientMethodPointer<float> make_winograd_gradient(const ConvolutionShape& shape,
                                                    const Recipe& recipe) {
  return make_form<WinogradFilterGradient, GradientMethodPointer<float>>(shape, recipe);
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(make_winograd);
HWY_EXPORT(make_winograd_gradient);

MethodPointer<float> winograd_method(const ConvolutionShape& shape, const Recipe& recipe) {
  return HWY_DYNAMIC_DISPATCH(make_winograd)(shape, recipe);
}

GradientMethodPointer<float> winograd_gradient_method(const ConvolutionShape& shape,
                                                      const Recipe& recipe) {
  return HWY_DYNAMIC_DISPATCH(make_winograd_gradient)(shape, recipe);
}

}  // namespace sluice::kernels
#endif
