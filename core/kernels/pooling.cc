#include "sluice/core/kernels/pooling.h"

#include <algorithm>
#include <tuple>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/pooling.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

// The part of one window that lies inside the image. `kSide` is its size if that is known.
template <class T, int kSide>
struct Patch {
  HWY_INLINE int64_t size() const { return rows * columns; }

  // Calls `visit(offset, tap)` on each pixel from the `kSkipped`th on.
  template <int kSkipped = 0, class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    if constexpr (kSide > 0) {
      SLUICE_UNROLL
      for (int i = kSkipped; i < kSide * kSide; ++i) {
        visit(start + i / kSide * row_step + i % kSide * column_step, broadcast(static_cast<T>(i)));
      }
    } else {
      for (int64_t y = 0; y < rows; ++y) {
        for (int64_t x = y == 0 ? kSkipped : 0; x < columns; ++x) {
          visit(start + y * row_step + x * column_step,
                broadcast(static_cast<T>(first_tap + y * taps_in_row + x)));
        }
      }
    }
  }

  int64_t start;
  int64_t row_step;
  int64_t column_step;
  int64_t rows = kSide;
  int64_t columns = kSide;
  int64_t first_tap = 0;
  int64_t taps_in_row = kSide;
};

HWY_INLINE Range taps_inside(const WindowAxis& axis, int64_t start) {
  return {std::max<int64_t>(0, -start), std::min(axis.size, axis.input - start)};
}

// Calls `visit(patch, output, lanes)` for each vector of the outputs.
template <class T, class Visit>
HWY_INLINE void for_each_window(const PoolShape& shape, Range channels, const Visit& visit) {
  const WindowAxis rows = shape.window.rows;
  const WindowAxis columns = shape.window.columns;
  const int64_t depth = shape.channels;
  const int64_t row_step = columns.input * depth;
  const auto visit_channels = [&](auto patch, int64_t output) HWY_ATTR {
    const int64_t start = patch.start;
    for_each_vector<T>(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      patch.start = start + channel;
      visit(patch, output + channel, lanes);
    });
  };
  // Whole 2x2 and 3x3 windows are by far the most common, and too little work to pay for loops.
  const bool is_two_by_two = rows.size == 2 && columns.size == 2 && columns.padding == 0;
  const bool is_three_by_three = rows.size == 3 && columns.size == 3;
  const int64_t whole_columns = is_two_by_two ? columns.outputs_with(1).end : 0;

  int64_t output = 0;
  for (int64_t image = 0; image < shape.images; ++image) {
    for (int64_t y = 0; y < rows.output; ++y) {
      const Range ys = taps_inside(rows, rows.position(y));
      const int64_t row = (image * rows.input + rows.position(y) + ys.begin) * row_step;
      int64_t x = 0;
      for (; ys.size() == 2 && x < whole_columns; ++x, output += depth) {
        visit_channels(Patch<T, 2>{row + x * columns.stride * depth, row_step, depth}, output);
      }
      for (; x < columns.output; ++x, output += depth) {
        const Range xs = taps_inside(columns, columns.position(x));
        const int64_t start = row + (columns.position(x) + xs.begin) * depth;
        if (is_three_by_three && ys.size() == 3 && xs.size() == 3) {
          visit_channels(Patch<T, 3>{start, row_step, depth}, output);
        } else {
          visit_channels(Patch<T, 0>{start, row_step, depth, ys.size(), xs.size(),
                                     ys.begin * columns.size + xs.begin, columns.size},
                         output);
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
  for_each_window<T>(shape, {0, shape.channels}, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
    const auto share_of = share(patch, at, lanes);
    patch.for_each([&](int64_t offset, VectorOf<T> tap) HWY_ATTR {
      const VectorOf<T> part = share_of(tap);
      lanes.store(adds ? hn::Add(part, lanes.load(spread + offset)) : part, spread + offset);
    });
  });
}

template <class T>
HWY_FLATTEN void max_pool(const PoolShape& shape, Range channels, const T* input, T* output) {
  for_each_window<T>(shape, channels, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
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
  for_each_window<T>(shape, channels, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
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
  for_each_window<T>(shape, {0, shape.channels}, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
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
  for_each_window<T>(shape, {0, shape.channels}, [&](auto patch, int64_t at, auto lanes) HWY_ATTR {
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
