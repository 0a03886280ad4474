// Winograd's method. Blocks of tiles are transformed, multiplied by the transformed filter as one
// small matrix product for each point of a tile, and transformed back.

#include <algorithm>
#include <bit>
#include <type_traits>

#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/kernels/winograd_grid.h"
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
        points(shape.window.columns.size > 1 ? recipe.points * recipe.points : recipe.points) {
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

// Transforms a tile of an image, with zeros outside it, and stores its points `stride` apart.
template <class Transform, bool kSquare, class Lanes>
HWY_INLINE void transform_from_image(TilePlace place, const float* image, Lanes lanes,
                                     float* points, int64_t stride) {
  const auto load = [&](int y, int x) HWY_ATTR { return lanes.load(image + place.offset(y, x)); };
  // The points come in order.
  const auto store = [&](int, int, Floats value) HWY_ATTR {
    kWhole.store(value, points);
    points += stride;
  };
  if (std::is_empty_v<Lanes> && place.is_inside(Transform::kFrom, kSquare ? Transform::kFrom : 1)) {
    transform_tile<Transform, kSquare>(load, store);
  } else {
    transform_tile<Transform, kSquare>(
        [&](int y, int x) HWY_ATTR { return place.has(y, x) ? load(y, x) : broadcast(0.0F); },
        store);
  }
}

template <int kPoints, bool kSquare>
HWY_NOINLINE HWY_FLATTEN void transform_inputs(const BlockLayout& layout, const TileGrid& grid,
                                               Range block, const float* images, float* inputs) {
  grid.for_each_place(
      block, TileGrid::kInputs, layout.ins, [&](int64_t tile, TilePlace place) HWY_ATTR {
        for_each_vector<float>({0, layout.ins}, [&](int64_t in, auto lanes) HWY_ATTR {
          transform_from_image<Cointerpolate<kPoints>, kSquare>(
              place, images + in, lanes, inputs + in * layout.tiles + tile * kLanes,
              layout.input_stride);
        });
      });
}

template <WinogradForm kForm>
HWY_INLINE Floats scaled(Floats value, int y, int x) {
  const auto& scale = kWinogradPoints<kForm.points>.scale;
  return hn::Mul(value, broadcast(kForm.is_square ? scale[y] * scale[x] : scale[y]));
}

template <WinogradForm kForm>
class WinogradConvolution final : public ConvolutionMethod<float> {
 public:
  WinogradConvolution(const ConvolutionShape& shape, const Recipe& recipe)
      : shape_(shape), layout_(shape, recipe) {}

  int64_t packed_size() const override { return layout_.filter_size(); }
  int64_t scratch_size(const PieceShape&) const override { return layout_.size(); }

  HWY_FLATTEN void pack(const float* filter, Range channels, float* packed) const override {
    constexpr int kTaps = kForm.area(kForm.taps);
    Floats taps[kTaps][kLanes];
    const int64_t stride = layout_.filter_stride();
    for (int64_t in = 0; in < layout_.ins; in += kLanes) {
      for (int64_t out = channels.begin; out < channels.end; out += kLanes) {
        for (int tap = 0; tap < kTaps; ++tap)
          read_filter_block(shape_, filter, tap, in, out, taps[tap]);
        for (int64_t i = 0; i < std::min<int64_t>(kLanes, layout_.ins - in); ++i) {
          float* to = packed + layout_.filter_offset(in + i, out);
          transform_tile<Evaluate<kForm.points, kForm.taps>, kForm.is_square>(
              [&](int y, int x) HWY_ATTR { return taps[y * kForm.across(kForm.taps) + x][i]; },
              [&](int y, int x, Floats value) HWY_ATTR {
                kWhole.store(scaled<kForm>(value, y, x), std::exchange(to, to + stride));
              });
        }
      }
    }
  }

  void convolve(const ConvolutionPiece<float>& piece) const override {
    const TileGrid grid(piece, kForm);
    float* inputs = piece.scratch;
    float* outputs = piece.scratch + layout_.outputs_offset();
    grid.for_each_block(layout_.tiles, [&](Range block) HWY_ATTR {
      transform_inputs<kForm.points, kForm.is_square>(layout_, grid, block, piece.input, inputs);
      for (int64_t out = piece.channels.begin; out < piece.channels.end; out += layout_.panel) {
        const Range channels{out, std::min(out + layout_.panel, piece.channels.end)};
        multiply_points(layout_, block.size(), ceil_div<int64_t>(channels.size(), kLanes), inputs,
                        piece.filter + layout_.filter_offset(0, out), outputs);
        transform_outputs(piece, grid, block, channels, outputs);
      }
    });
  }

 private:
  HWY_NOINLINE HWY_FLATTEN void transform_outputs(const ConvolutionPiece<float>& piece,
                                                  const TileGrid& grid, Range block, Range channels,
                                                  const float* outputs) const {
    constexpr int kWidth = kForm.across(kForm.side());
    const int64_t stride = layout_.output_stride;
    const Activation activation = piece.activation;
    grid.for_each_place(
        block, TileGrid::kOutputs, layout_.outs, [&](int64_t tile, TilePlace place) HWY_ATTR {
          for_each_vector<float>(channels, [&](int64_t out, auto lanes) HWY_ATTR {
            const float* points = outputs + tile * layout_.panel + (out - channels.begin);
            const Floats bias = piece.bias ? lanes.load(piece.bias + out) : broadcast(0.0F);
            float* image = piece.output + out;
            Tile<float, 1, kWidth> row;
            transform_tile<Project<kForm.points, kForm.side()>, kForm.is_square>(
                [&](int y, int x) HWY_ATTR {
                  return kWhole.load(points + (y * kForm.across(kForm.points) + x) * stride);
                },
                [&](int y, int x, Floats value) HWY_ATTR {
                  row.sums[0][x] = hn::Add(value, bias);
                  if (x + 1 < kWidth || place.y + y >= place.height) return;
                  row.activate(activation);
                  SLUICE_UNROLL
                  for (int i = 0; i < kWidth; ++i) {
                    if (place.x + i < place.width)
                      lanes.store(row.sums[0][i], image + place.offset(y, i));
                  }
                });
          });
        });
  }

  ConvolutionShape shape_;
  BlockLayout layout_;
};

// The same products, with the outputs' gradient in the filter's place.
template <WinogradForm kForm>
class WinogradFilterGradient final : public FilterGradientMethod<float> {
 public:
  WinogradFilterGradient(const ConvolutionShape& shape, const Recipe& recipe)
      : layout_(shape, recipe) {}

  int64_t sums_size() const override { return layout_.filter_size(); }
  int64_t scratch_size(const PieceShape&) const override { return layout_.size(); }

  void add(const GradientPiece<float>& piece) const override {
    const TileGrid grid(piece, kForm);
    float* inputs = piece.scratch;
    float* gradients = piece.scratch + layout_.outputs_offset();
    grid.for_each_block(layout_.tiles, [&](Range block) HWY_ATTR {
      transform_inputs<kForm.points, kForm.is_square>(layout_, grid, block, piece.input, inputs);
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
      for (int64_t out = channels.begin; out < channels.end; out += kLanes) {
        const FirstLanes<float> lanes{std::min<int64_t>(kLanes, channels.end - out)};
        const float* points = sums + layout_.filter_offset(in, out);
        float* tap = gradient + in * layout_.outs + out;
        transform_tile<Project<kForm.points, kForm.taps>, kForm.is_square>(
            [&](int y, int x) HWY_ATTR {
              const float* point = points + (y * kForm.across(kForm.points) + x) * stride;
              return scaled<kForm>(kWhole.load(point), y, x);
            },
            [&](int, int, Floats value)
                HWY_ATTR { lanes.store(value, std::exchange(tap, tap + tap_size)); });
      }
    }
  }

 private:
  HWY_NOINLINE HWY_FLATTEN void transform_gradients(const float* images, const TileGrid& grid,
                                                    Range block, Range channels,
                                                    float* gradients) const {
    grid.for_each_place(
        block, TileGrid::kOutputs, layout_.outs, [&](int64_t tile, TilePlace place) HWY_ATTR {
          for_each_vector<float>(channels, [&](int64_t out, auto lanes) HWY_ATTR {
            transform_from_image<Evaluate<kForm.points, kForm.side()>, kForm.is_square>(
                place, images + out, lanes,
                gradients + tile * layout_.panel + (out - channels.begin), layout_.output_stride);
          });
        });
  }

  BlockLayout layout_;
};

template <template <WinogradForm> class Method, class Pointer>
Pointer make_form(const ConvolutionShape& shape, const Recipe& recipe) {
  const auto* form = std::ranges::find_if(kWinogradForms, [&](WinogradForm each) {
    return each.points == recipe.points && each.fits(shape.window);
  });
  Pointer method;
  with_constant<std::size(kWinogradForms)>(form - kWinogradForms + 1, [&]<int kNumber>() {
    method = std::make_shared<Method<kWinogradForms[kNumber - 1]>>(shape, recipe);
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
