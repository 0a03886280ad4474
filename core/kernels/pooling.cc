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

  HWY_INLINE Patch moved_to(int64_t new_start) const {
    Patch moved = *this;
    moved.start = new_start;
    return moved;
  }
  HWY_INLINE Patch column(int64_t x) const {
    return {start + x * column_step, row_step,    column_step, rows, 1,
            first_tap + x,           taps_in_row, area};
  }

  int64_t start;
  int64_t row_step;
  int64_t column_step;
  int64_t rows = kRows;
  int64_t columns = kColumns;
  int64_t first_tap = 0;
  int64_t taps_in_row = kColumns;
  // The pixels that count towards a mean, of which some may lie outside the band.
  int64_t area = int64_t{kRows} * kColumns;
};

// Calls `visit(patch)`, with its sizes in the template if it is a whole window of the most common
// kinds, which are too little work for loops.
template <class T, class Visit>
HWY_INLINE void with_known_size(const Window& window, const Patch<T>& patch, const Visit& visit) {
  const auto is = [&](int64_t rows, int64_t columns) {
    return patch.rows == rows && patch.columns == columns && window.taps() == rows * columns;
  };
  if constexpr (std::is_floating_point_v<T>) {
    if (is(2, 2)) return visit(Patch<T, 2, 2>{patch.start, patch.row_step, patch.column_step});
    if (is(3, 3)) return visit(Patch<T, 3, 3>{patch.start, patch.row_step, patch.column_step});
    if (is(1, 3)) return visit(Patch<T, 1, 3>{patch.start, patch.row_step, patch.column_step});
    if (is(3, 1)) return visit(Patch<T, 3, 1>{patch.start, patch.row_step, patch.column_step});
  }
  visit(patch);
}

HWY_INLINE Range taps_inside(const WindowAxis& axis, int64_t start) {
  return {std::max<int64_t>(0, -start), std::min(axis.size, axis.input - start)};
}

// Calls `visit(patch, outputs)` on each run of neighbouring windows whose patches are all like
// that of the first. `outputs` counts pixels.
template <class T, class Visit>
HWY_INLINE void for_each_run(const PoolShape& shape, const Visit& visit) {
  const auto [rows, columns] = shape.window;
  const int64_t depth = shape.channels;
  const int64_t row_step = columns.input * depth;
  const int64_t last_whole = columns.outputs_with(columns.size - 1).end;
  Range outputs{0, 0};
  for (int64_t image = 0; image < shape.images; ++image) {
    for (int64_t y = 0; y < rows.output; ++y) {
      const Range ys = taps_inside(rows, rows.position(y));
      const int64_t counted_rows = ys.size() + std::min(ys.begin, shape.rows_above) +
                                   std::min(rows.size - ys.end, shape.rows_below);
      const int64_t row = (image * rows.input + rows.position(y) + ys.begin) * row_step;
      for (int64_t x = 0; x < columns.output; x += outputs.size()) {
        const Range xs = taps_inside(columns, columns.position(x));
        outputs = {outputs.end, outputs.end + (xs.size() == columns.size ? last_whole - x : 1)};
        visit(Patch<T>{row + (columns.position(x) + xs.begin) * depth, row_step, depth, ys.size(),
                       xs.size(), ys.begin * columns.size + xs.begin, columns.size,
                       counted_rows * xs.size()},
              outputs);
      }
    }
  }
}

// The lanes of a vector of outputs, and those of the inputs at one of their taps.
template <class T, class Lanes>
struct AdjacentInputs {
  HWY_INLINE VectorOf<T> load(const T* from) const { return outputs.load(from); }
  HWY_INLINE void add(VectorOf<T> v, T* to) const { outputs.store(hn::Add(v, load(to)), to); }

  Lanes outputs;
};

// The same for several windows of a few channels each, which lie a stride apart.
template <class T>
struct SpacedInputs {
  HWY_INLINE VectorOf<T> load(const T* from) const { return gather(inputs.load(from)); }
  // `v` must be zero past the outputs.
  HWY_INLINE void add(VectorOf<T> v, T* to) const {
    inputs.store(hn::Add(scatter(v), inputs.load(to)), to);
  }

  FirstLanes<T> outputs;
  FirstLanes<T> inputs;
  const LanePicks<T>& gather;
  const LanePicks<T>& scatter;
};

// Cuts runs of windows into vectors, and calls `visit(patch, output, lanes)` on each.
template <class T>
class Vectors {
 public:
  HWY_INLINE Vectors(const PoolShape& shape, Range channels)
      : channels_(channels),
        depth_(shape.channels),
        step_(shape.window.columns.stride * depth_),
        spaced_(channels.size() == depth_ && step_ > depth_ ? runs_in_vector<T>(depth_, step_) : 1),
        gather_(depth_, step_),
        scatter_(step_, [this](int64_t window, int64_t place) {
          // The gaps between windows take the last lane, which lies past the outputs.
          return place < depth_ ? window * depth_ + place : kTileLanes<T> - 1;
        }) {}

  // How many strided windows share a vector.
  int64_t spaced() const { return spaced_; }

  template <class Patch, class Visit>
  HWY_INLINE void for_each(Patch patch, Range outputs, const Visit& visit) const {
    if constexpr (sizeof(T) >= 4) {
      if (spaced_ > 1) return for_each_spaced(patch, outputs, visit);
    }
    for_each_adjacent(patch, outputs, visit);
  }

  // Apart, and with copies of all that they read, these loops keep everything in registers.
  template <class Patch, class Visit>
  HWY_NOINLINE HWY_FLATTEN void for_each_adjacent(Patch patch, Range outputs, Visit visit) const {
    const int64_t depth = depth_;
    const int64_t step = step_;
    // Adjacent windows are like one with all their channels.
    const bool joins = channels_.size() == step;
    const Range run = joins ? Range{0, outputs.size() * depth} : channels_;
    const int64_t end = (joins ? outputs.begin + 1 : outputs.end) * depth;
    for (int64_t at = outputs.begin * depth, start = patch.start; at < end;
         at += depth, start += step) {
      for_each_vector<T>(run, [&]<class Lanes>(int64_t channel, Lanes lanes) HWY_ATTR {
        visit(patch.moved_to(start + channel), at + channel, AdjacentInputs<T, Lanes>{lanes});
      });
    }
  }

 private:
  template <class Patch, class Visit>
  HWY_NOINLINE HWY_FLATTEN void for_each_spaced(Patch patch, Range outputs, Visit visit) const {
    const auto [depth, step, spaced] = std::tuple(depth_, step_, spaced_);
    for (int64_t x = 0; x < outputs.size(); x += spaced) {
      const int64_t windows = std::min(spaced, outputs.size() - x);
      visit(patch.moved_to(patch.start + x * step), (outputs.begin + x) * depth,
            SpacedInputs<T>{{windows * depth}, {(windows - 1) * step + depth}, gather_, scatter_});
    }
  }

  Range channels_;
  int64_t depth_;
  int64_t step_;
  int64_t spaced_;
  LanePicks<T> gather_;
  LanePicks<T> scatter_;
};

// Calls `visit(patch, output, lanes)` for each vector of the outputs.
template <class T, class Visit>
HWY_INLINE void for_each_window(const PoolShape& shape, Range channels, const Visit& visit) {
  const Vectors<T> vectors(shape, channels);
  for_each_run<T>(shape, [&](const Patch<T>& first, Range outputs) HWY_ATTR {
    with_known_size(shape.window, first,
                    [&](auto patch) HWY_ATTR { vectors.for_each(patch, outputs, visit); });
  });
}

// Whether each input lies in exactly one window.
bool covers_once(const WindowAxis& axis) {
  return axis.stride == axis.size && axis.padding >= 0 && axis.position(axis.output) >= axis.input;
}

// Sets `spread` to the sum of what each window gives its pixels: `share(patch, output, lanes)`
// is a function of the tap.
template <class T, class Share>
HWY_INLINE void spread_windows(const PoolShape& shape, T* spread, const Share& share) {
  const Vectors<T> vectors(shape, {0, shape.channels});
  // Stores alone will do if no pixel has two shares, but only sums let windows share a vector,
  // which pays from three on.
  const bool adds =
      !covers_once(shape.window.rows) || !covers_once(shape.window.columns) || vectors.spaced() > 2;
  if (adds) std::fill_n(spread, shape.images * shape.input_size(), T{0});
  // A load waits long for a store that overlaps it in part, as those of a window's row would.
  const bool goes_by_columns = adds && shape.channels < kTileLanes<T>;

  const auto give = [=](auto patch, int64_t at, auto lanes) HWY_ATTR {
    const auto share_of = share(patch, at, lanes.outputs);
    patch.for_each([&](int64_t offset, VectorOf<T> tap) HWY_ATTR {
      adds ? lanes.add(share_of(tap), spread + offset)
           : lanes.outputs.store(share_of(tap), spread + offset);
    });
  };
  for_each_run<T>(shape, [&](const Patch<T>& first, Range outputs) HWY_ATTR {
    if (goes_by_columns) {
      for (int64_t x = 0; x < first.columns; ++x) vectors.for_each(first.column(x), outputs, give);
    } else {
      with_known_size(shape.window, first, [&](auto patch) HWY_ATTR {
        vectors.for_each_adjacent(patch, outputs, give);
      });
    }
  });
}

template <class T>
HWY_FLATTEN void max_pool(const PoolShape& shape, Range channels, const T* input, T* output) {
  for_each_window<T>(shape, channels, [=](auto patch, int64_t at, auto lanes) HWY_ATTR {
    VectorOf<T> best = lanes.load(input + patch.start);
    patch.template for_each<1>([&](int64_t offset, VectorOf<T>) HWY_ATTR {
      const VectorOf<T> value = lanes.load(input + offset);
      best = std::is_integral_v<T> ? hn::Max(best, value) : simd::max(best, value);
    });
    lanes.outputs.store(best, output + at);
  });
}

template <class T>
HWY_FLATTEN void find_winners(const PoolShape& shape, Range channels, const T* input, T* output,
                              T* winners) {
  for_each_window<T>(shape, channels, [=](auto patch, int64_t at, auto lanes) HWY_ATTR {
    VectorOf<T> best = lanes.load(input + patch.start);
    VectorOf<T> winner = broadcast(static_cast<T>(patch.first_tap));
    patch.template for_each<1>([&](int64_t offset, VectorOf<T> tap) HWY_ATTR {
      const VectorOf<T> value = lanes.load(input + offset);
      const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(wins, tap, winner);
    });
    lanes.outputs.store(best, output + at);
    lanes.outputs.store(winner, winners + at);
  });
}

template <class T>
HWY_FLATTEN void unpool(const PoolShape& shape, const T* pooled, const T* winners, T* spread) {
  spread_windows(shape, spread, [=](auto, int64_t at, auto lanes) HWY_ATTR {
    return [value = lanes.load(pooled + at), winner = lanes.load(winners + at)](VectorOf<T> tap)
               HWY_ATTR { return hn::IfThenElseZero(hn::Eq(winner, tap), value); };
  });
}

template <class T>
HWY_FLATTEN void pick_winners(const PoolShape& shape, const T* spread, const T* winners,
                              T* pooled) {
  for_each_window<T>(shape, {0, shape.channels}, [=](auto patch, int64_t at, auto lanes) HWY_ATTR {
    const VectorOf<T> winner = lanes.outputs.load(winners + at);
    VectorOf<T> picked = broadcast(T{0});
    patch.for_each([&](int64_t offset, VectorOf<T> tap) HWY_ATTR {
      picked = hn::IfThenElse(hn::Eq(winner, tap), lanes.load(spread + offset), picked);
    });
    lanes.outputs.store(picked, pooled + at);
  });
}

template <class T>
HWY_FLATTEN void average_pool(const PoolShape& shape, const T* input, T* output) {
  for_each_window<T>(shape, {0, shape.channels}, [=](auto patch, int64_t at, auto lanes) HWY_ATTR {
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
    lanes.outputs.store(hn::Div(sum, broadcast(static_cast<T>(patch.area))), output + at);
  });
}

template <class T>
HWY_FLATTEN void average_pool_gradient(const PoolShape& shape, const T* pooled, T* spread) {
  spread_windows(shape, spread, [=](auto patch, int64_t at, auto lanes) HWY_ATTR {
    const VectorOf<T> mean = hn::Mul(lanes.load(pooled + at), broadcast(T{1} / patch.area));
    return [mean](VectorOf<T>) HWY_ATTR { return mean; };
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
