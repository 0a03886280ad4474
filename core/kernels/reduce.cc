#include "sluice/core/kernels/reduce.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/reduce.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Op, bool kSquares, class T>
HWY_NOINLINE HWY_FLATTEN void reduce_with(const Reduction& reduction, const T* in, T* out) {
  const int64_t length = reduction.sizes.length;
  const int64_t inner = reduction.sizes.inner;
  const int64_t stride = reduction.stride;
  const double divisor = reduction.divisor;
  const auto divide = [divisor, inverse = 1 / divisor](double total) {
    // The error of the inverse is far too small for a float32 result to show.
    return static_cast<T>(sizeof(T) < sizeof(double) ? total * inverse : total / divisor);
  };
  const auto term = [&](int64_t i, auto lanes) HWY_ATTR {
    const auto x = lanes.load(in + i);
    return kSquares ? x * x : x;
  };

  if (stride == 1) {
    for (int64_t row = 0; row < reduction.sizes.outer; ++row, in += length) {
      out[row] = divide(fold::row<Op, T>(length, term));
    }
    return;
  }
  // Joined rows must be taken apart again, which only pays if there are many.
  const bool joins = stride == inner && length >= 8 * fold::kLanes<T>;
  const fold::Table table{length, inner, stride, joins ? fold::rows_to_join<T>(inner) : 1};
  for (int64_t i = 0; i < reduction.sizes.outer; ++i, in += length * stride, out += inner) {
    fold::columns<Op, T, 1>(
        table,
        [&](const fold::Strip& strip, auto lanes, auto totals) HWY_ATTR {
          const auto block = fold::terms<Op>(
              strip.rows, [&](int64_t row) HWY_ATTR { return term(strip.at(row), lanes); });
          fold::accumulate<Op>(totals[0], lanes.pad(block, Op::kIdentity));
        },
        [&](int64_t first, int64_t count, auto totals)
            HWY_ATTR { std::transform(totals[0], totals[0] + count, out + first, divide); });
  }
}

template <class T>
void reduce_as(const Reduction& reduction, const void* elements, void* results) {
  const T* in = static_cast<const T*>(elements);
  T* out = static_cast<T*>(results);
  switch (reduction.fold) {
    case Fold::kSum:
      return reduce_with<fold::Sum, false>(reduction, in, out);
    case Fold::kSumOfSquares:
      return reduce_with<fold::Sum, true>(reduction, in, out);
    case Fold::kProduct:
      return reduce_with<fold::Product, false>(reduction, in, out);
    case Fold::kMax:
      return reduce_with<fold::Max, false>(reduction, in, out);
    case Fold::kMin:
      return reduce_with<fold::Min, false>(reduction, in, out);
  }
}

void reduce_floats(const Reduction& reduction, const void* in, void* out) {
  (reduction.dtype == float32 ? reduce_as<float> : reduce_as<double>)(reduction, in, out);
}

HWY_FLATTEN int64_t find_extreme_in_row(Fold which, const float* row, int64_t length) {
  const hn::ScalableTag<float> d;
  const auto extreme = simd::splat<fold::Vector<float>>(
      which == Fold::kMax ? fold::row<fold::Max>(row, length) : fold::row<fold::Min>(row, length));
  // The extreme is in the row, so the search ends before any lane that lies past it.
  for (int64_t i = 0; i < length; i += fold::kLanes<float>) {
    const auto x = length - i >= fold::kLanes<float> ? hn::LoadU(d, row + i)
                                                     : simd::load_partial(d, row + i, length - i);
    const intptr_t lane = hn::FindFirstTrue(d, hn::Or(hn::Eq(x, extreme), hn::IsNaN(x)));
    if (lane >= 0) return i + lane;
  }
  return 0;
}

template <class T>
HWY_FLATTEN void sum_segments_as(const Segments& segments, const void* elements, void* sums) {
  const T* in = static_cast<const T*>(elements);
  const int64_t width = segments.width;
  for (int64_t segment = 0; segment < segments.count; ++segment) {
    const int64_t* rows = segments.rows + segments.starts[segment];
    const int64_t count = segments.starts[segment + 1] - segments.starts[segment];
    T* out = static_cast<T*>(sums) + segment * width;
    fold::for_vectors<T>(width, [&](int64_t column, auto lanes) HWY_ATTR {
      const auto block_from = [&](int64_t first) HWY_ATTR {
        return fold::terms<fold::Sum>(
            std::min(fold::kBlock, count - first),
            [&](int64_t i) HWY_ATTR { return lanes.load(in + rows[first + i] * width + column); });
      };
      if (count <= fold::kBlock) return lanes.store(block_from(0), out + column);
      double totals[fold::kLanes<T>] = {};
      for (int64_t first = 0; first < count; first += fold::kBlock) {
        fold::accumulate<fold::Sum>(totals, block_from(first));
      }
      std::copy_n(totals, std::min(fold::kLanes<T>, width - column), out + column);
    });
  }
}

void sum_float_segments(DType dtype, const Segments& segments, const void* in, void* out) {
  (dtype == float32 ? sum_segments_as<float> : sum_segments_as<double>)(segments, in, out);
}

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(reduce_floats);
HWY_EXPORT(find_extreme_in_row);
HWY_EXPORT(sum_float_segments);

namespace {

/// What running totals are kept in: integers wrap, and floats keep more digits.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T, class Combine>
void reduce_plainly(const Reduction& reduction, const T* in, T* out, T identity, Combine combine) {
  const auto [outer, length, inner] = reduction.sizes;
  for (int64_t i = 0; i < outer; ++i, out += inner) {
    if (reduction.stride == 1) {
      *out = std::accumulate(in, in + length, identity, combine);
      in += length;
      continue;
    }
    std::fill_n(out, inner, identity);
    for (int64_t step = 0; step < length; ++step, in += reduction.stride) {
      std::transform(out, out + inner, in, out, combine);
    }
  }
}

template <class T>
void reduce_integers(const Reduction& reduction, const T* in, T* out) {
  using Limits = std::numeric_limits<T>;
  switch (reduction.fold) {
    case Fold::kSum:
      return reduce_plainly(reduction, in, out, T{0}, std::plus<uint64_t>());
    case Fold::kSumOfSquares:
      return reduce_plainly(reduction, in, out, T{0},
                            [](uint64_t total, uint64_t x) { return total + x * x; });
    case Fold::kProduct:
      return reduce_plainly(reduction, in, out, T{1}, std::multiplies<uint64_t>());
    case Fold::kMax:
      return reduce_plainly(reduction, in, out, Limits::min(), std::ranges::max);
    case Fold::kMin:
      return reduce_plainly(reduction, in, out, Limits::max(), std::ranges::min);
  }
}

template <class T>
int64_t find_extreme(Fold fold, const T* in, int64_t length, int64_t stride) {
  if constexpr (std::is_same_v<T, float>) {
    if (stride == 1) return HWY_DYNAMIC_DISPATCH(find_extreme_in_row)(fold, in, length);
  }
  int64_t best = 0;
  T extreme = in[0];
  for (int64_t i = 0; i < length; ++i) {
    const T x = in[i * stride];
    if (x != x) return i;
    if (fold == Fold::kMax ? x > extreme : x < extreme) {
      extreme = x;
      best = i;
    }
  }
  return best;
}

template <class T, class Combine>
void scan_with(const Scan& scan, const T* in, T* out, Total<T> identity, Combine combine) {
  const auto [outer, length, inner] = scan.sizes;
  const int64_t step = scan.reverse ? -inner : inner;
  const auto down_the_axis = [&]<int kColumns>(int64_t at) {
    std::array<Total<T>, kColumns> totals;
    totals.fill(identity);
    for (int64_t k = 0; k < length; ++k, at += step) {
      for (int j = 0; j < kColumns; ++j) {
        const Total<T> before = totals[j];
        totals[j] = combine(before, in[at + j]);
        out[at + j] = static_cast<T>(scan.exclusive ? before : totals[j]);
      }
    }
  };
  // A cache line's worth of columns goes together.
  constexpr int kWide = 16;
  for (int64_t i = 0; i < outer; ++i) {
    int64_t at = (i * length + (scan.reverse ? length - 1 : 0)) * inner;
    const int64_t end = at + inner;
    for (; at + kWide <= end; at += kWide) down_the_axis.template operator()<kWide>(at);
    for (; at < end; ++at) down_the_axis.template operator()<1>(at);
  }
}

}  // namespace

void reduce(const Reduction& reduction, const void* in, void* out) {
  if (reduction.dtype.is_floating()) return HWY_DYNAMIC_DISPATCH(reduce_floats)(reduction, in, out);
  visit_among<int32_t, int64_t, uint8_t, bool>(reduction.dtype, [&]<class T>() {
    reduce_integers(reduction, static_cast<const T*>(in), static_cast<T*>(out));
  });
}

void find_extremes(Fold fold, DType dtype, const AlongAxis& sizes, const void* in, DType index_type,
                   void* out) {
  visit_numbers_and_bool(dtype, [&]<class T>() {
    for (int64_t i = 0, at = 0; i < sizes.outer; ++i) {
      const T* rows = static_cast<const T*>(in) + i * sizes.length * sizes.inner;
      for (int64_t column = 0; column < sizes.inner; ++column, ++at) {
        const int64_t index = find_extreme(fold, rows + column, sizes.length, sizes.inner);
        if (index_type == int64) {
          static_cast<int64_t*>(out)[at] = index;
        } else {
          static_cast<int32_t*>(out)[at] = static_cast<int32_t>(index);
        }
      }
    }
  });
}

void sum_segments(DType dtype, const Segments& segments, const void* in, void* out) {
  if (dtype.is_floating()) {
    return HWY_DYNAMIC_DISPATCH(sum_float_segments)(dtype, segments, in, out);
  }
  visit_among<int32_t, int64_t, uint8_t>(dtype, [&]<class T>() {
    const int64_t width = segments.width;
    T* sum = static_cast<T*>(out);
    for (int64_t segment = 0; segment < segments.count; ++segment, sum += width) {
      std::fill_n(sum, width, 0);
      for (int64_t i = segments.starts[segment]; i < segments.starts[segment + 1]; ++i) {
        const T* row = static_cast<const T*>(in) + segments.rows[i] * width;
        std::transform(sum, sum + width, row, sum, std::plus<uint64_t>());
      }
    }
  });
}

void scan(const Scan& scan, const void* in, void* out) {
  visit_numbers(scan.dtype, [&]<class T>() {
    const T* elements = static_cast<const T*>(in);
    if (scan.fold == Fold::kSum) {
      scan_with(scan, elements, static_cast<T*>(out), 0, std::plus<Total<T>>());
    } else {
      scan_with(scan, elements, static_cast<T*>(out), 1, std::multiplies<Total<T>>());
    }
  });
}

}  // namespace sluice::kernels
#endif
