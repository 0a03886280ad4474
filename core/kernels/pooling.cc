#include "sluice/core/kernels/pooling.h"

#include <algorithm>
#include <tuple>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/pooling.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

// The part of one window that lies inside the image. The template has its sizes if they are known.
template <class T, int kRows = 0, int kColumns = 0>
struct Patch {
  HWY_INLINE int64_t size() const { return (rows + rows_beyond) * columns; }

  // Calls `visit(offset, tap)` on each pixel from the `kSkipped`th on.
  template <int kSkipped = 0, class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    if constexpr (kRows > 0) {
      SLUICE_UNROLL
      for (int i = kSkipped; i < kRows * kColumns; ++i) {
        visit(start + i / kColumns * row_step + i % kColumns * column_step,
              broadcast(static_cast<T>(i)));
      }
    } else {
      VectorOf<T> row_tap = broadcast(static_cast<T>(first_tap));
      for (int64_t y = 0; y < rows; ++y) {
        VectorOf<T> tap = row_tap;
        for (int64_t x = 0; x < columns; ++x, tap = hn::Add(tap, broadcast(T{1}))) {
          if (x + y >= kSkipped) visit(start + y * row_step + x * column_step, tap);
        }
        row_tap = hn::Add(row_tap, broadcast(static_cast<T>(taps_in_row)));
      }
    }
  }

  int64_t start;
  int64_t row_step;
  int64_t column_step;
  int64_t rows = kRows;
  int64_t columns = kColumns;
  int64_t first_tap = 0;
  int64_t taps_in_row = kColumns;
  // In the image, but outside the band.
  int64_t rows_beyond = 0;
};

// A vector's worth of neighbouring windows, of a few channels each, which lie a stride apart. It
// loads from the input and stores to the output.
template <class T>
struct SpacedLanes {
  HWY_INLINE VectorOf<T> load(const T* from) const {
    return hn::TableLookupLanes(inputs.load(from),
                                hn::SetTableIndices(hn::ScalableTag<T>(), picks));
  }
  HWY_INLINE void store(VectorOf<T> v, T* to) const { outputs.store(v, to); }

  FirstLanes<T> inputs;
  FirstLanes<T> outputs;
  const hwy::MakeSigned<T>* picks;
};

HWY_INLINE Range taps_inside(const WindowAxis& axis, int64_t start) {
  return {std::max<int64_t>(0, -start), std::min(axis.size, axis.input - start)};
}

// What a loop's `lanes` do: load inputs and store outputs, or also the other way round.
enum Access { kForward, kBothWays };

// Calls `visit(patch, output, lanes)` for each vector of the outputs.
template <class T, Access kAccess, class Visit>
HWY_INLINE void for_each_window(const PoolShape& shape, Range channels, const Visit& visit) {
  const WindowAxis rows = shape.window.rows;
  const WindowAxis columns = shape.window.columns;
  const int64_t depth = shape.channels;
  const int64_t row_step = columns.input * depth;
  const int64_t window_step = columns.stride * depth;
  const bool has_all_channels = channels.size() == depth;

  constexpr bool kMaySpace = kAccess == kForward && sizeof(T) >= 4;
  const int64_t spaced = kMaySpace && has_all_channels && depth + window_step <= kTileLanes<T>
                             ? 1 + (kTileLanes<T> - depth) / window_step
                             : 1;
  hwy::MakeSigned<T> picks[kTileLanes<T>] = {};
  for (int64_t lane = 0; spaced > 1 && lane < spaced * depth; ++lane)
    picks[lane] = lane / depth * window_step + lane % depth;

  // Visits `count` neighbouring windows, which are all like the first.
  const auto visit_windows = [&](auto patch, int64_t output, int64_t count) HWY_ATTR {
    Range run = channels;
    if (has_all_channels && columns.stride == 1) {
      // Adjacent windows are like one with all their channels.
      run.end = count * depth;
      count = 1;
    } else if constexpr (kMaySpace) {
      for (; spaced > 1 && count > 0;
           count -= spaced, output += spaced * depth, patch.start += spaced * window_step) {
        const int64_t windows = std::min(spaced, count);
        visit(patch, output,
              SpacedLanes<T>{{(windows - 1) * window_step + depth}, {windows * depth}, picks});
      }
    }
    for (int64_t start = patch.start; count > 0; --count, output += depth, start += window_step) {
      for_each_vector<T>(run, [&](int64_t channel, auto lanes) HWY_ATTR {
        patch.start = start + channel;
        visit(patch, output + channel, lanes);
      });
    }
  };

  const int64_t last_whole = columns.outputs_with(columns.size - 1).end;
  int64_t output = 0;
  for (int64_t image = 0; image < shape.images; ++image) {
    for (int64_t y = 0; y < rows.output; ++y) {
      const Range ys = taps_inside(rows, rows.position(y));
      const int64_t rows_beyond =
          std::min(ys.begin, shape.rows_above) + std::min(rows.size - ys.end, shape.rows_below);
      const int64_t row = (image * rows.input + rows.position(y) + ys.begin) * row_step;
      for (int64_t x = 0, count = 0; x < columns.output; x += count, output += count * depth) {
        const Range xs = taps_inside(columns, columns.position(x));
        const int64_t start = row + (columns.position(x) + xs.begin) * depth;
        count = xs.size() == columns.size ? last_whole - x : 1;
        // Whole windows of these sizes are by far the most common, and too little work for loops.
        const bool is_whole = xs.size() == columns.size && ys.size() == rows.size;
        const auto visit_if_sized = [&]<int kRows, int kColumns>(Patch<T, kRows, kColumns> patch)
                                        HWY_ATTR {
                                          if (!std::is_floating_point_v<T> || !is_whole ||
                                              rows.size != kRows || columns.size != kColumns)
                                            return false;
                                          patch = {start, row_step, depth};
                                          visit_windows(patch, output, count);
                                          return true;
                                        };
        if (!visit_if_sized(Patch<T, 2, 2>()) && !visit_if_sized(Patch<T, 3, 3>()) &&
            !visit_if_sized(Patch<T, 1, 3>()) && !visit_if_sized(Patch<T, 3, 1>())) {
          visit_windows(Patch<T>{start, row_step, depth, ys.size(), xs.size(),
                                 ys.begin * columns.size + xs.begin, columns.size, rows_beyond},
                        output, count);
        }
      }
    }
  }
}

// Whether each input lies in exactly one window.
bool covers_once(const WindowAxis& axis) {
  return axis.stride == axis.size && axis.padding >= 0 && axis.position(axis.output) >= axis.input;
}

// Sets `spread` to the sum of what each window gives its pixels: `share(patch, output, lanes)`
// is a function of the tap.
template <class T, class Share>
HWY_INLINE void spread_windows(const PoolShape& shape, T* spread, const Share& share) {
  const bool adds = !covers_once(shape.window.rows) || !covers_once(shape.window.columns);
  if (adds) std::fill_n(spread, shape.images * shape.input_size(), T{0});
  for_each_window<T, kBothWays>(
      shape, {0, shape.channels}, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
        const auto share_of = share(patch, at, lanes);
        patch.for_each([&](int64_t offset, VectorOf<T> tap) HWY_ATTR {
          const VectorOf<T> part = share_of(tap);
          lanes.store(adds ? hn::Add(part, lanes.load(spread + offset)) : part, spread + offset);
        });
      });
}

template <class T>
HWY_FLATTEN void max_pool(const PoolShape& shape, Range channels, const T* input, T* output) {
  for_each_window<T, kForward>(shape, channels, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
    VectorOf<T> best = lanes.load(input + patch.start);
    patch.template for_each<1>([&](int64_t offset, VectorOf<T>) HWY_ATTR {
      const VectorOf<T> value = lanes.load(input + offset);
      best = std::is_integral_v<T> ? hn::Max(best, value) : simd::max(best, value);
    });
    lanes.store(best, output + at);
  });
}

template <class T>
HWY_FLATTEN void find_winners(const PoolShape& shape, Range channels, const T* input, T* output,
                              T* winners) {
  for_each_window<T, kForward>(shape, channels, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
    VectorOf<T> best = lanes.load(input + patch.start);
    VectorOf<T> winner = broadcast(static_cast<T>(patch.first_tap));
    patch.template for_each<1>([&](int64_t offset, VectorOf<T> tap) HWY_ATTR {
      const VectorOf<T> value = lanes.load(input + offset);
      const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(wins, tap, winner);
    });
    lanes.store(best, output + at);
    lanes.store(winner, winners + at);
  });
}

template <class T>
HWY_FLATTEN void unpool(const PoolShape& shape, const T* pooled, const T* winners, T* spread) {
  spread_windows(shape, spread, [&](auto, int64_t at, auto lanes) HWY_ATTR {
    return [value = lanes.load(pooled + at), winner = lanes.load(winners + at)](VectorOf<T> tap)
               HWY_ATTR { return hn::IfThenElseZero(hn::Eq(winner, tap), value); };
  });
}

template <class T>
HWY_FLATTEN void pick_winners(const PoolShape& shape, const T* spread, const T* winners,
                              T* pooled) {
  for_each_window<T, kBothWays>(
      shape, {0, shape.channels}, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
        const VectorOf<T> winner = lanes.load(winners + at);
        VectorOf<T> picked = broadcast(T{0});
        patch.for_each([&](int64_t offset, VectorOf<T> tap) HWY_ATTR {
          picked = hn::IfThenElse(hn::Eq(winner, tap), lanes.load(spread + offset), picked);
        });
        lanes.store(picked, pooled + at);
      });
}

template <class T>
HWY_FLATTEN void average_pool(const PoolShape& shape, const T* input, T* output) {
  for_each_window<T, kForward>(
      shape, {0, shape.channels}, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
        // Summing row by row keeps the mean of a whole image accurate.
        VectorOf<T> sum = broadcast(T{0});
        for (int64_t y = 0; y < patch.rows; ++y) {
          const T* row = input + patch.start + y * patch.row_step;
          VectorOf<T> row_sum = lanes.load(row);
          for (int64_t x = 1; x < patch.columns; ++x) {
            row_sum = hn::Add(row_sum, lanes.load(row + x * patch.column_step));
          }
          sum = hn::Add(sum, row_sum);
        }
        lanes.store(hn::Div(sum, broadcast(static_cast<T>(patch.size()))), output + at);
      });
}

template <class T>
HWY_FLATTEN void average_pool_gradient(const PoolShape& shape, const T* pooled, T* spread) {
  spread_windows(shape, spread, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
    return [mean = hn::Div(lanes.load(pooled + at), broadcast(static_cast<T>(patch.size())))](
               VectorOf<T>) HWY_ATTR { return mean; };
  });
}

template <class T>
constexpr PoolKernels<T> kernels_for() {
  if constexpr (std::is_integral_v<T>) {
    return {max_pool<T>};
  } else {
    return {max_pool<T>,     find_winners<T>, unpool<T>,
            pick_winners<T>, average_pool<T>, average_pool_gradient<T>};
  }
}

constexpr std::tuple kKernels{kernels_for<float>(), kernels_for<double>(), kernels_for<int32_t>(),
                              kernels_for<int64_t>(), kernels_for<uint8_t>()};

}  // namespace

const auto* all_pool_kernels() { return &kKernels; }

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(all_pool_kernels);

template <class T>
const PoolKernels<T>& pool_kernels() {
  return std::get<PoolKernels<T>>(*HWY_DYNAMIC_DISPATCH(all_pool_kernels)());
}

template const PoolKernels<float>& pool_kernels();
template const PoolKernels<double>& pool_kernels();
template const PoolKernels<int32_t>& pool_kernels();
template const PoolKernels<int64_t>& pool_kernels();
template const PoolKernels<uint8_t>& pool_kernels();

}  // namespace sluice::kernels
#endif
