#include "sluice/core/kernels/reduce.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "sluice/core/errors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/reduce.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

/// Folds a vector's worth of rows at a time, each of more than `kRun / 2` and at most `kRun`
/// elements, so that several fit one load. Gives how many rows that made.
template <class Op, class T, int kRun, class Term>
HWY_INLINE int64_t fold_tiny_rows(int64_t rows, int64_t length, const Term& term, T divisor,
                                  T* out) {
  constexpr int kLanes = fold::kLanes<T>;
  if constexpr (2 * kRun > kLanes) {
    return 0;
  } else {
    if (rows < kLanes) return 0;
    if (length > kRun) return fold_tiny_rows<Op, T, 2 * kRun>(rows, length, term, divisor, out);
    const hn::ScalableTag<T> d;
    const LanePicks<T> spread(kRun, length);
    const LanePicks<T> place_in_run(kRun, 0);
    const auto is_element = hn::Lt(place_in_run(hn::Iota(d, 0)), hn::Set(d, length));
    const FirstLanes<T> loaded{kLanes / kRun * length};
    int64_t row = 0;
    for (; row + kLanes <= rows; row += kLanes) {
      const auto totals = fold::runs<Op, kRun>([&](int part) HWY_ATTR {
        const auto elements = spread(term(row * length + part * loaded.count, loaded));
        return hn::IfThenElse(is_element, elements, hn::Set(d, Op::kIdentity));
      });
      hn::StoreU(divisor == 1 ? totals : totals / hn::Set(d, divisor), d, out + row);
    }
    return row;
  }
}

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

  if (const int64_t rows = reduction.sizes.outer;
      stride == 1 && fold::are_short_rows<T>(rows, length)) {
    const int64_t done = fold_tiny_rows<Op, T, 2>(rows, length, term, divisor, out);
    return fold::short_rows<Op, T>(
        rows - done, length,
        [&](int64_t row, int64_t i, auto lanes)
            HWY_ATTR { return term((done + row) * length + i, lanes); },
        [&](int64_t row, auto totals, auto lanes)
            HWY_ATTR { lanes.store(totals / broadcast<T>(divisor), out + done + row); });
  }
  if (stride == 1) {
    for (int64_t row = 0; row < reduction.sizes.outer; ++row, in += length) {
      out[row] = divide(fold::row<Op, T>(length, term));
    }
    return;
  }
  // So few terms lose nothing by staying in their own type.
  constexpr int64_t kFewRows = 8;
  if (length <= kFewRows && divisor == 1) {
    for (int64_t i = 0; i < reduction.sizes.outer; ++i, in += length * stride, out += inner) {
      for_each_vector<T>({0, inner}, [&](int64_t column, auto lanes) HWY_ATTR {
        lanes.store(
            fold::terms<Op>(
                length, [&](int64_t row) HWY_ATTR { return term(row * stride + column, lanes); }),
            out + column);
      });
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

/// The order of integers doesn't matter, so the compiler is free to vectorise this.
template <class Op, class T>
HWY_INLINE T fold_integer_row(const T* row, int64_t length, T total) {
  int64_t i = 0;
  const auto take_batches_of = [&](int64_t batch) HWY_ATTR {
    for (; i + batch <= length; i += batch) {
      for (int64_t j = 0; j < batch; ++j) total = Op::of(total, row[i + j]);
    }
  };
  take_batches_of(simd::kBatch);
  take_batches_of(simd::kBatch / 4);
  take_batches_of(1);
  return total;
}

template <class Op, class T>
HWY_INLINE void fold_integer_columns(const Reduction& reduction, const T* in, T identity, T* out) {
  const int64_t length = reduction.sizes.length;
  const int64_t inner = reduction.sizes.inner;
  const int64_t stride = reduction.stride;
  // Highway can neither mask bytes nor, on every processor, multiply wide integers.
  if constexpr (sizeof(T) >= 4 && !std::is_same_v<Op, fold::Product>) {
    // Totals stay in a register for a batch of rows, if those are narrow or few.
    constexpr int64_t kFewRows = 8;
    if (length > 0 && (inner < simd::kBatch || length <= kFewRows)) {
      for (int64_t first = 0; first < length; first += simd::kBatch) {
        const int64_t end = std::min(first + simd::kBatch, length);
        for_each_vector<T>({0, inner}, [&](int64_t column, auto lanes) HWY_ATTR {
          auto totals = first == 0 ? broadcast(identity) : lanes.load(out + column);
          for (int64_t row = first; row < end; ++row)
            totals = Op::of(totals, lanes.load(in + row * stride + column));
          lanes.store(totals, out + column);
        });
      }
      return;
    }
  }
  std::fill_n(out, inner, identity);
  for (int64_t row = 0; row < length; ++row, in += stride) {
    simd::generate(out, inner, [=](int64_t i) HWY_ATTR { return Op::of(out[i], in[i]); });
  }
}

template <class Op, class T>
HWY_NOINLINE HWY_FLATTEN void fold_integers(const Reduction& reduction, const void* elements,
                                            void* results, T identity) {
  const auto [outer, length, inner] = reduction.sizes;
  const T* in = static_cast<const T*>(elements);
  T* out = static_cast<T*>(results);
  for (int64_t i = 0; i < outer; ++i, in += length * reduction.stride, out += inner) {
    if (reduction.stride == 1) {
      *out = fold_integer_row<Op>(in, length, identity);
    } else {
      fold_integer_columns<Op>(reduction, in, identity, out);
    }
  }
}

/// `T` is a byte for bool, whose largest value is `highest`.
template <class T>
void reduce_integers(const Reduction& reduction, const void* in, void* out,
                     T highest = std::numeric_limits<T>::max()) {
  using Wrapping = std::make_unsigned_t<T>;
  switch (reduction.fold) {
    case Fold::kSum:
      return fold_integers<fold::Sum, Wrapping>(reduction, in, out, 0);
    case Fold::kProduct:
      return fold_integers<fold::Product, Wrapping>(reduction, in, out, 1);
    case Fold::kMax:
      return fold_integers<fold::Max>(reduction, in, out, std::numeric_limits<T>::min());
    case Fold::kMin:
      return fold_integers<fold::Min>(reduction, in, out, highest);
    case Fold::kSumOfSquares:
      fail<errors::InternalError>("only floats have a sum of squares");
  }
}

void reduce_any(const Reduction& reduction, const void* in, void* out) {
  const DType dtype = reduction.dtype;
  if (dtype == float32) return reduce_as<float>(reduction, in, out);
  if (dtype == float64) return reduce_as<double>(reduction, in, out);
  if (dtype == int32) return reduce_integers<int32_t>(reduction, in, out);
  if (dtype == int64) return reduce_integers<int64_t>(reduction, in, out);
  reduce_integers<uint8_t>(reduction, in, out, dtype == bool_ ? 1 : UINT8_MAX);
}

template <class T>
HWY_FLATTEN void sum_segments_as(const Segments& segments, const void* elements, void* sums) {
  const T* in = static_cast<const T*>(elements);
  const int64_t width = segments.width;
  for (int64_t segment = 0; segment < segments.count; ++segment) {
    const int64_t* rows = segments.rows + segments.starts[segment];
    const int64_t count = segments.starts[segment + 1] - segments.starts[segment];
    T* out = static_cast<T*>(sums) + segment * width;
    for_each_vector<T>({0, width}, [&](int64_t column, auto lanes) HWY_ATTR {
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

HWY_EXPORT(reduce_any);
HWY_EXPORT(sum_float_segments);

void reduce(const Reduction& reduction, const void* in, void* out) {
  HWY_DYNAMIC_DISPATCH(reduce_any)(reduction, in, out);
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

}  // namespace sluice::kernels
#endif
