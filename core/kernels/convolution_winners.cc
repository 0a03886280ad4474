// The gradients of a convolution whose result was max-pooled. Only each window's winner has a
// gradient, and behind a ReLU only some of those, so these loops list the winners of each output
// channel and visit nothing else. A vector holds neighbouring numbers of a winner's input patch.

#include <algorithm>
#include <bit>
#include <vector>

#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/convolution_winners.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/convolution_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

using Floats = VectorOf<float>;
constexpr int kLanes = kTileLanes<float>;
constexpr AllLanes<float> kWhole;

// The most rows of a patch, and vectors of each row, that are in registers at once.
constexpr int kPassRows = kVectorRegisters == 32 ? 5 : 2;
constexpr int kPassVectors = 5;

// Some rows and vectors of the patch in one plane.
struct Pass {
  int64_t plane;
  Range rows;
  Range vectors;
  // Of its weights or sums, which are [output channels, rows, vectors, lanes].
  int64_t offset;

  int64_t size() const { return rows.size() * vectors.size() * kLanes; }
};

// Images are copied to planes of one vector of channels each, with their padding. A plane fits the
// first-level cache, and a row of a patch is contiguous in it.
class Planes {
 public:
  // `shape` is the forward convolution's.
  explicit Planes(const ConvolutionShape& shape)
      : shape_(shape), depth_(std::min<int64_t>(shape.in_channels, kLanes)) {
    const int64_t rows = shape.window.rows.size;
    const int64_t vectors = ceil_div<int64_t>(shape.window.columns.size * depth_, kLanes);
    const auto row_parts = static_cast<int>(ceil_div<int64_t>(rows, kPassRows));
    const auto vector_parts = static_cast<int>(ceil_div<int64_t>(vectors, kPassVectors));
    for (int64_t plane = 0; plane < count(); ++plane) {
      for (int part = 0; part < row_parts * vector_parts; ++part) {
        passes_.push_back({plane, Range::share(rows, part / vector_parts, row_parts),
                           Range::share(vectors, part % vector_parts, vector_parts), filter_size_});
        filter_size_ += passes_.back().size() * shape.out_channels;
      }
    }
  }

  int64_t count() const { return ceil_div(shape_.in_channels, depth_); }
  int64_t depth() const { return depth_; }
  int64_t filter_size() const { return filter_size_; }
  const std::vector<Pass>& passes() const { return passes_; }

  int64_t row_size(const Window& window) const { return window.columns.padded_input() * depth_; }
  // With room for the last vector of a patch to stick out.
  int64_t plane_size(const Window& window, int64_t images) const {
    const Shape size{images, window.rows.padded_input(), row_size(window)};
    return round_up<int64_t>(byte_size(float32, size) / sizeof(float), kLanes) + kLanes;
  }

  // Calls `visit(offset in the images, offset in the plane, lanes)` on each pixel that both have.
  template <class Visit>
  HWY_INLINE void for_each_pixel(const Window& window, int64_t images, int64_t plane,
                                 const Visit& visit) const {
    const WindowAxis rows = window.rows;
    const WindowAxis columns = window.columns;
    const int64_t channels = shape_.in_channels;
    const int64_t first_x = std::max<int64_t>(0, -columns.padding);
    const int64_t end_x = std::min(columns.input, columns.padded_input() - columns.padding);
    const int64_t end_y = std::min(rows.input, rows.padded_input() - rows.padding);
    const FirstLanes<float> lanes{std::min(depth_, channels - plane * depth_)};
    for (int64_t image = 0; image < images; ++image) {
      for (int64_t y = std::max<int64_t>(0, -rows.padding); y < end_y; ++y) {
        const int64_t from = (image * rows.input + y) * columns.input * channels + plane * depth_;
        const int64_t to = (image * rows.padded_input() + y + rows.padding) * row_size(window);
        for (int64_t x = first_x; x < end_x; ++x) {
          visit(from + x * channels, to + (x + columns.padding) * depth_, lanes);
        }
      }
    }
  }

  // Visits the filter a square at a time: a vector of a pass, by a vector of output channels.
  // `visit(offset in the passes, stride there, lanes, offsets in the filter)` gets an offset for
  // each number of the pass's vector, which is negative if that lies outside the patch.
  template <class Visit>
  HWY_INLINE void for_each_square(Range channels, const Visit& visit) const {
    const int64_t width = shape_.window.columns.size;
    for (const Pass& pass : passes_) {
      int64_t at = pass.offset;
      for (int64_t row = pass.rows.begin; row < pass.rows.end; ++row) {
        for (int64_t v = pass.vectors.begin; v < pass.vectors.end; ++v, at += kLanes) {
          int64_t offsets[kLanes];
          for (int lane = 0; lane < kLanes; ++lane) {
            const int64_t column = (v * kLanes + lane) / depth_;
            const int64_t in = pass.plane * depth_ + (v * kLanes + lane) % depth_;
            offsets[lane] =
                column < width && in < shape_.in_channels
                    ? ((row * width + column) * shape_.in_channels + in) * shape_.out_channels
                    : -1;
          }
          for (int64_t out = channels.begin; out < channels.end; out += kLanes) {
            visit(at + out * pass.size(), pass.size(), out,
                  FirstLanes<float>{std::min<int64_t>(kLanes, channels.end - out)}, offsets);
          }
        }
      }
    }
  }

 private:
  ConvolutionShape shape_;
  int64_t depth_;
  std::vector<Pass> passes_;
  int64_t filter_size_ = 0;
};

// For each output channel, the winners whose gradient isn't zero, and where their patches start
// in a plane. It lives in scratch memory.
class WinnerLists {
 public:
  static int64_t scratch_size(const Window& pool, int64_t images, int64_t channels) {
    return (2 * channels + 2) * capacity(pool, images) + round_up<int64_t>(channels, kLanes);
  }

  WinnerLists(const Window& pool, int64_t images, int64_t channels, float* scratch)
      : pool_(pool),
        images_(images),
        channels_(channels),
        capacity_(capacity(pool, images)),
        per_width_(1.0F / static_cast<float>(pool.columns.size)),
        gradients_(scratch),
        starts_(reinterpret_cast<int32_t*>(scratch + channels * capacity_)),
        window_starts_(starts_ + channels * capacity_),
        window_rows_(window_starts_ + capacity_),
        counts_(window_rows_ + capacity_) {}

  int64_t count(int64_t channel) const { return counts_[channel]; }
  const float* gradients(int64_t channel) const { return gradients_ + channel * capacity_; }
  const int32_t* starts(int64_t channel) const { return starts_ + channel * capacity_; }

  HWY_NOINLINE HWY_FLATTEN void fill(const Planes& planes, const Window& window, Range channels,
                                     const float* pooled, const float* winners) {
    const auto row_step = static_cast<int32_t>(window.rows.stride * planes.row_size(window));
    const auto column_step = static_cast<int32_t>(window.columns.stride * planes.depth());
    int64_t windows = 0;
    for (int64_t image = 0; image < images_; ++image) {
      for (int64_t y = 0; y < pool_.rows.output; ++y) {
        for (int64_t x = 0; x < pool_.columns.output; ++x, ++windows) {
          window_rows_[windows] = pool_.rows.position(y);
          window_starts_[windows] = image * window.rows.padded_input() * planes.row_size(window) +
                                    pool_.rows.position(y) * row_step +
                                    pool_.columns.position(x) * column_step;
        }
      }
    }
    std::fill(counts_ + channels.begin, counts_ + channels.end, 0);
    for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
      const FirstLanes<float> lanes{std::min<int64_t>(kLanes, channels.end - channel)};
      for (int64_t first = 0; first < windows; first += kLanes) {
        Floats gradients[kLanes];
        Floats taps[kLanes];
        const int64_t at = first * channels_ + channel;
        load_transposed(pooled + at, channels_, windows - first, lanes, gradients);
        load_transposed(winners + at, channels_, windows - first, lanes, taps);
        for (int i = 0; i < lanes.count; ++i) {
          append(channel + i, first, gradients[i], taps[i], row_step, column_step);
        }
      }
    }
  }

 private:
  // Appending stores whole vectors.
  static int64_t capacity(const Window& pool, int64_t images) {
    return round_up<int64_t>(images * pool.output_pixels(), kLanes) + kLanes;
  }

  // Takes a vector of one channel's windows, from the `first` on.
  HWY_INLINE void append(int64_t channel, int64_t first, Floats gradient, Floats tap,
                         int32_t row_step, int32_t column_step) {
    const hn::ScalableTag<float> d;
    const hn::ScalableTag<int32_t> ints;

    const auto y =
        hn::ConvertTo(ints, hn::Mul(hn::Add(tap, broadcast(0.5F)), broadcast(per_width_)));
    const auto x =
        hn::Sub(hn::ConvertTo(ints, tap), hn::Mul(y, broadcast<int32_t>(pool_.columns.size)));
    const auto start =
        hn::Add(hn::LoadU(ints, window_starts_ + first),
                hn::Add(hn::Mul(y, broadcast(row_step)), hn::Mul(x, broadcast(column_step))));
    // A window at the edge of a band may have its winner in the next band.
    const auto row = hn::Add(y, hn::LoadU(ints, window_rows_ + first));
    const auto is_in_band = hn::And(hn::Gt(row, broadcast<int32_t>(-1)),
                                    hn::Lt(row, broadcast<int32_t>(pool_.rows.input)));
    const auto keeps = hn::AndNot(hn::Eq(gradient, hn::Zero(d)), hn::RebindMask(d, is_in_band));
    const int64_t end = channel * capacity_ + counts_[channel];
    counts_[channel] += static_cast<int32_t>(hn::CountTrue(d, keeps));
#if HWY_TARGET <= HWY_AVX3
    hn::StoreU(hn::Compress(gradient, keeps), d, gradients_ + end);
    hn::StoreU(hn::Compress(start, hn::RebindMask(ints, keeps)), ints, starts_ + end);
#else
    // Without an instruction for it, Highway 1.0 copies a whole table for each `Compress`.
    hn::StoreU(hn::IfThenElseZero(keeps, gradient), d, gradients_ + end);
    hn::StoreU(start, ints, starts_ + end);
    for (int64_t from = end, to = end; from < end + kLanes; ++from) {
      const float value = gradients_[from];
      gradients_[to] = value;
      starts_[to] = starts_[from];
      to += std::bit_cast<uint32_t>(value) != 0;
    }
#endif
  }

  const Window& pool_;
  int64_t images_;
  int64_t channels_;
  int64_t capacity_;
  float per_width_;
  float* gradients_;
  int32_t* starts_;
  // For each window of the pool: where its first tap's patch starts, and that tap's row.
  int32_t* window_starts_;
  int32_t* window_rows_;
  int32_t* counts_;
};

// Calls `walk.operator()<rows, vectors>()` with the size of `pass`.
template <class Walk>
HWY_INLINE void with_size_of(const Pass& pass, const Walk& walk) {
  with_constant<kPassRows>(pass.rows.size(), [&]<int kRows>() HWY_ATTR {
    with_constant<kPassVectors>(pass.vectors.size(), [&]<int kVectors>() HWY_ATTR {
      walk.template operator()<kRows, kVectors>();
    });
  });
}

// Calls `visit(vector, address)` on each vector of `tile` and its place in a patch.
template <class Element, int kRows, int kVectors, class Visit>
HWY_INLINE void for_each_in_patch(Tile<float, kRows, kVectors>& tile, Element* patch,
                                  int64_t row_step, const Visit& visit) {
  tile.for_each([&](Floats& vector, int row, int column) HWY_ATTR {
    if (column == 0) {
      if (row > 0) patch += row_step;
      // Otherwise GCC works out every vector's offset beforehand, and runs out of registers.
      asm("" : "+r"(patch));
    }
    visit(vector, patch + column);
  });
}

// Adds each winner's patch, times its gradient, to its channel's sums.
template <int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void gather_patches(const WinnerLists& lists, Range channels,
                                             const float* plane, int64_t row_step, bool is_first,
                                             float* sums) {
  for (int64_t channel = channels.begin; channel < channels.end; ++channel) {
    const int64_t count = lists.count(channel);
    if (count == 0 && !is_first) continue;
    const float* gradients = lists.gradients(channel);
    const int32_t* starts = lists.starts(channel);
    Tile<float, kRows, kVectors> tile;
    float* to = sums + channel * kRows * tile.kColumns;
    tile.for_each([&](Floats&, int row, int column)
                      HWY_ATTR { __builtin_prefetch(to + row * tile.kColumns + column); });
    for (int64_t i = 0; i < count; ++i) {
      const Floats gradient = broadcast(gradients[i]);
      for_each_in_patch(tile, plane + starts[i], row_step,
                        [&](Floats& sum, const float* at)
                            HWY_ATTR { sum = hn::MulAdd(gradient, kWhole.load(at), sum); });
    }
    if (!is_first) tile.add(to, tile.kColumns);
    tile.store(to, tile.kColumns);
  }
}

// Adds each channel's weights, times a winner's gradient, to that winner's patch.
template <int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void scatter_weights(const WinnerLists& lists, int64_t channels,
                                              const float* weights, int64_t row_step,
                                              float* plane) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t count = lists.count(channel);
    const float* gradients = lists.gradients(channel);
    const int32_t* starts = lists.starts(channel);
    Tile<float, kRows, kVectors> tile;
    tile.for_each([&](Floats& weight, int row, int column) HWY_ATTR {
      weight = kWhole.load(weights + (channel * kRows + row) * tile.kColumns + column);
    });
    for (int64_t i = 0; i < count; ++i) {
      const Floats gradient = broadcast(gradients[i]);
      for_each_in_patch(tile, plane + starts[i], row_step, [&](Floats& weight, float* at) HWY_ATTR {
        kWhole.store(hn::MulAdd(gradient, weight, kWhole.load(at)), at);
      });
    }
  }
}

class WinnersFilterGradient final : public FilterGradientMethod<float> {
 public:
  explicit WinnersFilterGradient(const ConvolutionShape& shape)
      : channels_(shape.out_channels), planes_(shape) {}

  int64_t sums_size() const override { return planes_.filter_size(); }
  int64_t scratch_size(const PieceShape& piece) const override {
    return planes_.plane_size(piece.regions.window, piece.images) +
           WinnerLists::scratch_size(piece.pool, piece.images, channels_);
  }

  void add(const GradientPiece<float>& piece) const override {
    const Window& window = piece.regions.window;
    const int64_t plane_size = planes_.plane_size(window, piece.images);
    const int64_t row_step = planes_.row_size(window) * window.rows.dilation;
    float* plane = piece.scratch;
    WinnerLists lists(piece.pool, piece.images, channels_, plane + plane_size);
    lists.fill(planes_, window, piece.channels, piece.gradient, piece.winners);
    std::fill_n(plane, plane_size, 0.0F);
    int64_t loaded = -1;
    for (const Pass& pass : planes_.passes()) {
      if (std::exchange(loaded, pass.plane) != pass.plane) {
        planes_.for_each_pixel(window, piece.images, pass.plane,
                               [&](int64_t from, int64_t to, auto lanes) HWY_ATTR {
                                 lanes.store(lanes.load(piece.input + from), plane + to);
                               });
      }
      with_size_of(pass, [&]<int kRows, int kVectors>() HWY_ATTR {
        gather_patches<kRows, kVectors>(
            lists, piece.channels, plane + pass.rows.begin * row_step + pass.vectors.begin * kLanes,
            row_step, piece.is_first, piece.sums + pass.offset);
      });
    }
  }

  HWY_FLATTEN void finish(const float* sums, Range channels, float* gradient) const override {
    planes_.for_each_square(channels, [&](int64_t at, int64_t stride, int64_t out, auto lanes,
                                          const int64_t* offsets) HWY_ATTR {
      Floats square[kLanes];
      load_transposed(sums + at, stride, lanes.count, kWhole, square);
      for (int i = 0; i < kLanes; ++i) {
        if (offsets[i] >= 0) lanes.store(square[i], gradient + offsets[i] + out);
      }
    });
  }

 private:
  int64_t channels_;
  Planes planes_;
};

// The transposed convolution that gives the input's gradient. It has no bias or activation.
class WinnersInputGradient final : public ConvolutionMethod<float> {
 public:
  explicit WinnersInputGradient(const ConvolutionShape& shape)
      : channels_(shape.in_channels), depth_(shape.out_channels), planes_(shape.transposed()) {}

  int64_t packed_size() const override { return planes_.filter_size(); }
  int64_t scratch_size(const PieceShape& piece) const override {
    return planes_.plane_size(piece.regions.window.transposed(), piece.images) +
           WinnerLists::scratch_size(piece.pool, piece.images, channels_);
  }

  // Its one panel is the whole filter.
  HWY_FLATTEN void pack(const float* filter, Range, float* packed) const override {
    planes_.for_each_square({0, channels_}, [&](int64_t at, int64_t stride, int64_t out, auto lanes,
                                                const int64_t* offsets) HWY_ATTR {
      Floats square[kLanes];
      for (int i = 0; i < kLanes; ++i) {
        square[i] = offsets[i] >= 0 ? lanes.load(filter + offsets[i] + out) : broadcast(0.0F);
      }
      transpose_square(hn::ScalableTag<float>(), square);
      for (int i = 0; i < lanes.count; ++i) kWhole.store(square[i], packed + at + i * stride);
    });
  }

  void convolve(const ConvolutionPiece<float>& piece) const override {
    const Window window = piece.regions.window.transposed();
    std::fill_n(piece.output, piece.images * window.input_pixels() * depth_, 0.0F);
    if (window.rows.output == 0) return;
    const int64_t plane_size = planes_.plane_size(window, piece.images);
    const int64_t row_step = planes_.row_size(window) * window.rows.dilation;
    float* plane = piece.scratch;
    WinnerLists lists(piece.pool, piece.images, channels_, plane + plane_size);
    lists.fill(planes_, window, {0, channels_}, piece.input, piece.winners);
    const Pass* pass = planes_.passes().data();
    const int64_t passes_each = std::ssize(planes_.passes()) / planes_.count();
    for (int64_t index = 0; index < planes_.count(); ++index) {
      std::fill_n(plane, plane_size, 0.0F);
      for (const Pass* end = pass + passes_each; pass != end; ++pass) {
        with_size_of(*pass, [&]<int kRows, int kVectors>() HWY_ATTR {
          scatter_weights<kRows, kVectors>(
              lists, channels_, piece.filter + pass->offset, row_step,
              plane + pass->rows.begin * row_step + pass->vectors.begin * kLanes);
        });
      }
      planes_.for_each_pixel(window, piece.images, index,
                             [&](int64_t to, int64_t from, auto lanes) HWY_ATTR {
                               lanes.store(lanes.load(plane + from), piece.output + to);
                             });
    }
  }

 private:
  // The pooled gradient's, and the result's.
  int64_t channels_;
  int64_t depth_;
  Planes planes_;
};

}  // namespace

MethodPointer<float> make_winners(const ConvolutionShape& shape) {
  return std::make_shared<WinnersInputGradient>(shape);
}

GradientMethodPointer<float> make_winners_gradient(const ConvolutionShape& shape) {
  return std::make_shared<WinnersFilterGradient>(shape);
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(make_winners);
HWY_EXPORT(make_winners_gradient);

MethodPointer<float> winners_method(const ConvolutionShape& shape) {
  return HWY_DYNAMIC_DISPATCH(make_winners)(shape);
}

GradientMethodPointer<float> winners_gradient_method(const ConvolutionShape& shape) {
  return HWY_DYNAMIC_DISPATCH(make_winners_gradient)(shape);
}

}  // namespace sluice::kernels
#endif
