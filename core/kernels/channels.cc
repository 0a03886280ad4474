#include "sluice/core/kernels/channels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/channels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

/// A matrix from the first of `rows` on, or null.
template <class T, class Void>
T* from_first_row(const ChannelRows& rows, Void* matrix) {
  return matrix ? static_cast<T*>(matrix) + rows.first * rows.channels : nullptr;
}

/// One value for each channel, repeated for each of the rows that are joined.
template <class T>
class PerChannel {
 public:
  PerChannel(const void* values, int64_t channels, int64_t joined)
      : values_(static_cast<const T*>(values)) {
    if (joined == 1 || values == nullptr) return;
    for (int64_t i = 0; i < joined; ++i) std::copy_n(values_, channels, repeated_ + i * channels);
    values_ = repeated_;
  }
  const T* data() const { return values_; }

 private:
  const T* values_;
  HWY_ALIGN T repeated_[fold::kMaxColumns];
};

template <class T>
struct Pair {
  Pair operator+(const Pair& other) const { return {first + other.first, second + other.second}; }

  VectorOf<T> first;
  VectorOf<T> second;
};

/// Sums `term(0)` to `term(n - 1)`, in two chains.
template <class T, class Term>
Pair<T> sum_pairs(int64_t n, const Term& term) {
  const auto zero = hn::Zero(hn::ScalableTag<T>());
  Pair<T> even{zero, zero}, odd = even;
  for (int64_t i = 1; i < n; i += 2) {
    even = even + term(i - 1);
    odd = odd + term(i);
  }
  return n % 2 == 0 ? even + odd : even + odd + term(n - 1);
}

template <class T, class Add>
void two_sums_per_channel(const ChannelRows& rows, double* sums, const Add& add) {
  const int64_t channels = rows.channels;
  fold::columns<fold::Sum, T, 2>(
      {rows.last - rows.first, channels, channels, fold::rows_to_join<T>(channels)}, add,
      [&](int64_t first, int64_t count, auto totals) {
        std::copy_n(totals[0], count, sums + first);
        std::copy_n(totals[1], count, sums + channels + first);
      });
}

template <class T>
HWY_FLATTEN void moments_as(const ChannelRows& rows, const void* matrix, double* sums) {
  const T* x = from_first_row<const T>(rows, matrix);
  two_sums_per_channel<T>(rows, sums, [&](fold::Strip strip, auto lanes, auto totals) HWY_ATTR {
    // Distances from the strip's first row are small, so little of their squares is rounded away.
    const auto base = lanes.load(x + strip.at(0));
    const auto [distances, squares] = sum_pairs<T>(strip.rows, [&](int64_t row) HWY_ATTR {
      const auto distance = lanes.load(x + strip.at(row)) - base;
      return Pair<T>{distance, distance * distance};
    });
    const auto n = hn::Set(hn::ScalableTag<double>(), static_cast<double>(strip.rows));
    fold::accumulate<fold::Sum>(
        totals[0], [&](auto b, auto d) HWY_ATTR { return n * b + d; }, base, distances);
    fold::accumulate<fold::Sum>(
        totals[1], [&](auto b, auto d, auto dd) HWY_ATTR { return (n * b + d + d) * b + dd; }, base,
        distances, squares);
  });
}

template <class T, bool kGated>
HWY_FLATTEN void gradient_sums_as(const ChannelRows& rows, const GradientSums& operands,
                                  double* sums) {
  const T* dy = from_first_row<const T>(rows, operands.dy);
  const T* x = from_first_row<const T>(rows, operands.x);
  const T* gate = from_first_row<const T>(rows, operands.gate);
  T* gated = from_first_row<T>(rows, operands.gated);
  const PerChannel<T> means(operands.mean, rows.channels, fold::rows_to_join<T>(rows.channels));
  two_sums_per_channel<T>(rows, sums, [&](fold::Strip strip, auto lanes, auto totals) HWY_ATTR {
    const auto mean = lanes.load(means.data() + strip.column);
    const auto [plain, weighted] = sum_pairs<T>(strip.rows, [&](int64_t row) HWY_ATTR {
      const int64_t at = strip.at(row);
      auto gradient = lanes.load(dy + at);
      if constexpr (kGated) {
        const auto is_open = hn::Gt(lanes.load(gate + at), hn::Zero(hn::ScalableTag<T>()));
        gradient = hn::IfThenElseZero(is_open, gradient);
        lanes.store(gradient, gated + at);
      }
      return Pair<T>{gradient, gradient * (lanes.load(x + at) - mean)};
    });
    fold::accumulate<fold::Sum>(totals[0], plain);
    fold::accumulate<fold::Sum>(totals[1], weighted);
  });
}

template <class T>
HWY_FLATTEN void affine_as(const ChannelRows& rows, const ChannelAffine& operands, void* result) {
  const int64_t channels = rows.channels;
  int64_t joined = fold::rows_to_join<T>(channels);
  while (joined * channels < 8 * fold::kLanes<T>) joined *= 2;
  const PerChannel<T> centers(operands.center, channels, joined);
  const PerChannel<T> factors(operands.factor, channels, joined);
  const PerChannel<T> shifts(operands.shift, channels, joined);
  const PerChannel<T> weights(operands.weight, channels, joined);
  const T *center = centers.data(), *factor = factors.data(), *shift = shifts.data();
  const T* weight = weights.data();
  const T* x = from_first_row<const T>(rows, operands.x);
  const T* addend = from_first_row<const T>(rows, operands.addend);
  T* out = from_first_row<T>(rows, result);
  const auto floor = simd::splat<VectorOf<T>>(operands.relu ? 0 : -simd::kInfinity);

  const int64_t size = (rows.last - rows.first) * channels;
  const auto finish_with = [&](const auto& last_term) HWY_ATTR {
    for (int64_t row = 0; row < size; row += joined * channels) {
      const int64_t width = std::min(joined * channels, size - row);
      for_each_vector<T>({0, width}, [&](int64_t i, auto lanes) HWY_ATTR {
        const auto centered = lanes.load(x + row + i) - lanes.load(center + i);
        const auto y = hn::MulAdd(centered, lanes.load(factor + i), lanes.load(shift + i));
        lanes.store(simd::at_least(last_term(y, row, i, lanes), floor), out + row + i);
      });
    }
  };
  if (weight) {
    finish_with([&](auto y, int64_t row, int64_t i, auto lanes) HWY_ATTR {
      return hn::MulAdd(lanes.load(addend + row + i), lanes.load(weight + i), y);
    });
  } else if (addend) {
    finish_with([&](auto y, int64_t row, int64_t i, auto lanes)
                    HWY_ATTR { return y + lanes.load(addend + row + i); });
  } else {
    finish_with([](auto y, int64_t, int64_t, auto) HWY_ATTR { return y; });
  }
}

template <class T>
HWY_FLATTEN void nearby_sums_as(const ChannelRows& rows, int64_t radius, const void* matrix,
                                void* result, void* scratch) {
  const int64_t channels = rows.channels;
  const T* x = from_first_row<const T>(rows, matrix);
  T* out = from_first_row<T>(rows, result);
  T* padded = static_cast<T*>(scratch);
  std::fill_n(padded, channels + 2 * radius, 0);
  for (int64_t row = rows.first; row < rows.last; ++row, x += channels, out += channels) {
    std::copy_n(x, channels, padded + radius);
    for_each_vector<T>({0, channels}, [&](int64_t i, auto lanes) HWY_ATTR {
      const auto neighbour = [&](int64_t k) HWY_ATTR { return lanes.load(padded + i + k); };
      lanes.store(fold::terms<fold::Sum>(2 * radius + 1, neighbour), out + i);
    });
  }
}

void moments(const ChannelRows& rows, const void* x, double* sums) {
  (rows.dtype == float32 ? moments_as<float> : moments_as<double>)(rows, x, sums);
}

void gradient_sums(const ChannelRows& rows, const GradientSums& operands, double* sums) {
  visit_floats(rows.dtype, [&]<class T>() {
    (operands.gate ? gradient_sums_as<T, true> : gradient_sums_as<T, false>)(rows, operands, sums);
  });
}

void affine(const ChannelRows& rows, const ChannelAffine& operands, void* out) {
  (rows.dtype == float32 ? affine_as<float> : affine_as<double>)(rows, operands, out);
}

void nearby_sums(const ChannelRows& rows, int64_t radius, const void* x, void* out, void* scratch) {
  const auto compute = rows.dtype == float32 ? nearby_sums_as<float> : nearby_sums_as<double>;
  compute(rows, radius, x, out, scratch);
}

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(moments);
HWY_EXPORT(gradient_sums);
HWY_EXPORT(affine);
HWY_EXPORT(nearby_sums);

void channel_moments(const ChannelRows& rows, const void* x, double* sums) {
  HWY_DYNAMIC_DISPATCH(moments)(rows, x, sums);
}

void channel_gradient_sums(const ChannelRows& rows, const GradientSums& operands, double* sums) {
  HWY_DYNAMIC_DISPATCH(gradient_sums)(rows, operands, sums);
}

void channel_affine(const ChannelRows& rows, const ChannelAffine& operands, void* out) {
  HWY_DYNAMIC_DISPATCH(affine)(rows, operands, out);
}

void sum_nearby_channels(const ChannelRows& rows, int64_t radius, const void* x, void* out,
                         void* scratch) {
  HWY_DYNAMIC_DISPATCH(nearby_sums)(rows, radius, x, out, scratch);
}

}  // namespace sluice::kernels
#endif
