// Folding rows and columns into sums and extremes, for the kernels that do so. Highway
// compiles this once for each instruction set, so it has a guard that toggles.
//
// Sums are kept accurate by blocks: a few dozen terms are added in vectors of their own type, and
// the blocks' results in float64.

#if defined(SLUICE_CORE_KERNELS_FOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_FOLD_INL_H_
#undef SLUICE_CORE_KERNELS_FOLD_INL_H_
#else
#define SLUICE_CORE_KERNELS_FOLD_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "sluice/core/kernels/simd_math-inl.h"
#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE::fold {

template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// The ways to fold. Each combines vectors and numbers alike.

struct Sum {
  static constexpr double kIdentity = 0;
  template <class V>
  static HWY_INLINE V of(V a, V b) {
    return a + b;
  }
};

struct Product {
  static constexpr double kIdentity = 1;
  template <class V>
  static HWY_INLINE V of(V a, V b) {
    return a * b;
  }
};

/// The larger or the smaller of two, or a NaN if either is one.
template <bool kIsMax>
struct Extreme {
  static constexpr double kIdentity = kIsMax ? -simd::kInfinity : simd::kInfinity;
  template <class V>
  static HWY_INLINE V of(V a, V b) {
    if constexpr (std::is_integral_v<V>) {
      return (kIsMax ? a < b : b < a) ? b : a;
    } else if constexpr (std::is_floating_point_v<V>) {
      return (kIsMax ? a < b : b < a) || std::isnan(b) ? b : a;
    } else if constexpr (std::is_integral_v<hn::TFromV<V>>) {
      return kIsMax ? hn::Max(a, b) : hn::Min(a, b);
    } else {
      return kIsMax ? simd::max(a, b) : simd::min(a, b);
    }
  }
};
using Max = Extreme<true>;
using Min = Extreme<false>;

/// Folds the vectors `term(0)` to `term(n - 1)`, in four chains that hide each other's latency.
template <class Op, class Term>
HWY_INLINE auto terms(int64_t n, const Term& term) {
  auto a = simd::splat<decltype(term(0))>(Op::kIdentity);
  int64_t i = 0;
  if (n >= 4) {
    auto b = a, c = a, d = a;
    for (; i + 4 <= n; i += 4) {
      a = Op::of(a, term(i));
      b = Op::of(b, term(i + 1));
      c = Op::of(c, term(i + 2));
      d = Op::of(d, term(i + 3));
    }
    a = Op::of(Op::of(a, b), Op::of(c, d));
  }
  for (; i < n; ++i) a = Op::of(a, term(i));
  return a;
}

template <class Op, class V>
HWY_INLINE hn::TFromV<V> across_lanes(V v) {
  if constexpr (hn::MaxLanes(hn::DFromV<V>()) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return across_lanes<Op>(Op::of(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

/// How many vectors are folded before their result moves to float64.
inline constexpr int64_t kBlock = 64;

/// Folds a row of `n` elements, whose vectors are `term(i, lanes)`.
template <class Op, class T, class Term>
HWY_INLINE double row(int64_t n, const Term& term) {
  const auto last_vector = [&](int64_t i) HWY_ATTR {
    const FirstLanes<T> lanes{n - i};
    return lanes.pad(term(i, lanes), Op::kIdentity);
  };
  if (n <= kLanes<T>) return across_lanes<Op>(last_vector(0));

  double total = Op::kIdentity;
  for (int64_t i = 0; i < n;) {
    const int64_t vectors = std::min(kBlock, (n - i) / kLanes<T>);
    auto block = terms<Op>(
        vectors, [&](int64_t k) HWY_ATTR { return term(i + k * kLanes<T>, AllLanes<T>()); });
    i += vectors * kLanes<T>;
    if (i < n && n - i < kLanes<T>) {
      block = Op::of(block, last_vector(i));
      i = n;
    }
    total = Op::of(total, static_cast<double>(across_lanes<Op>(block)));
  }
  return total;
}

/// Folds `n` consecutive elements.
template <class Op, class T>
HWY_INLINE double row(const T* elements, int64_t n) {
  return row<Op, T>(n, [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(elements + i); });
}

/// Lane `i` of the result folds the `i`th run of `kCount` lanes in `part(first)`, `part(first + 1)`
/// and so on, laid end to end. That takes a few shuffles a vector, where `across_lanes` takes many.
template <class Op, int kCount, class Part>
HWY_INLINE auto runs(const Part& part, int first = 0) {
  if constexpr (kCount == 1) {
    return part(first);
  } else {
    const auto low = runs<Op, kCount / 2>(part, first);
    const auto high = runs<Op, kCount / 2>(part, first + kCount / 2);
    const hn::DFromV<std::remove_const_t<decltype(low)>> d;
    return Op::of(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
}

/// Folds `count` rows of `n` elements, whose vectors are `term(row, i, lanes)`, and gives the
/// results to `put(first_row, results, lanes)`.
template <class Op, class T, class Term, class Put>
HWY_INLINE void short_rows(int64_t count, int64_t n, const Term& term, const Put& put) {
  const int64_t whole = n / kLanes<T>;
  const FirstLanes<T> last{n % kLanes<T>};
  for_each_vector<T>({0, count}, [&](int64_t first, auto group) HWY_ATTR {
    VectorOf<T> folded[kLanes<T>];
    for (int64_t row = 0; row < group.count; ++row) {
      VectorOf<T> v = last.count > 0
                          ? last.pad(term(first + row, n - last.count, last), Op::kIdentity)
                          : simd::splat<VectorOf<T>>(Op::kIdentity);
      for (int64_t k = 0; k < whole; ++k)
        v = Op::of(v, term(first + row, k * kLanes<T>, AllLanes<T>()));
      folded[row] = v;
    }
    for (int64_t row = group.count; row < kLanes<T>; ++row) folded[row] = folded[0];
    put(first, runs<Op, kLanes<T>>([&](int row) HWY_ATTR { return folded[row]; }), group);
  });
}

/// Whether that beats folding each row alone.
template <class T>
HWY_INLINE bool are_short_rows(int64_t count, int64_t n) {
  return n <= 8 * kLanes<T> && 4 * count > kLanes<T>;
}

/// Folds `formula(v...)`, computed in float64, into one total for each lane.
template <class Op, class Formula, class V, class... More>
HWY_INLINE void accumulate(double* totals, const Formula& formula, V v, More... more) {
  const hn::ScalableTag<double> wide;
  const auto add = [&](double* to, auto... parts) HWY_ATTR {
    hn::StoreU(Op::of(hn::LoadU(wide, to), formula(parts...)), wide, to);
  };
  if constexpr (sizeof(hn::TFromV<V>) == sizeof(double)) {
    add(totals, v, more...);
  } else {
    const hn::Half<hn::DFromV<V>> half;
    add(totals, hn::PromoteTo(wide, hn::LowerHalf(half, v)),
        hn::PromoteTo(wide, hn::LowerHalf(half, more))...);
    add(totals + kLanes<double>, hn::PromoteTo(wide, hn::UpperHalf(half, v)),
        hn::PromoteTo(wide, hn::UpperHalf(half, more))...);
  }
}

template <class Op, class V>
HWY_INLINE void accumulate(double* totals, V v) {
  accumulate<Op>(totals, [](auto x) HWY_ATTR { return x; }, v);
}

/// The most columns that are in progress at once, and the longest that joined rows get.
inline constexpr int64_t kMaxColumns = 1024;

/// How many narrow rows to treat as one so that they fill whole vectors.
template <class T>
HWY_INLINE int64_t rows_to_join(int64_t width) {
  return width * kLanes<T> > kMaxColumns ? 1 : kLanes<T> / std::gcd(width, kLanes<T>);
}

struct Table {
  int64_t rows;
  int64_t width;
  /// From one row to the next. Only rows that follow each other directly can be joined.
  int64_t stride;
  int64_t joined;
};

/// A block of rows, one vector wide.
struct Strip {
  int64_t at(int64_t row) const { return offset + row * stride; }

  int64_t offset;
  int64_t stride;
  int64_t rows;
  /// The place in the joined row.
  int64_t column;
};

/// Folds each column of a table into `kTotals` numbers. `add(strip, lanes, totals)` accumulates
/// into each `totals[k]`, and `finish(first_column, count, totals)` receives the results.
template <class Op, class T, size_t kTotals, class Add, class Finish>
HWY_INLINE void columns(const Table& table, const Add& add, const Finish& finish) {
  HWY_ALIGN double storage[kTotals][kMaxColumns];
  const auto totals_from = [&](int64_t column) {
    std::array<double*, kTotals> totals;
    for (size_t k = 0; k < kTotals; ++k) totals[k] = storage[k] + column;
    return totals;
  };
  // Strips are read down their rows. The prefetcher keeps up if a block is a page or a few rows.
  const int64_t block = std::clamp<int64_t>(1024 / (table.stride * table.joined), 8, kBlock);

  for (int64_t first = 0; first < table.width; first += kMaxColumns) {
    const int64_t width = std::min(kMaxColumns, table.width - first);
    const int64_t joined_width = width * table.joined;
    for (auto& totals : storage) {
      for (int64_t i = 0; i < joined_width; i += kLanes<T>) {
        std::fill_n(totals + i, kLanes<T>, Op::kIdentity);
      }
    }
    for (int64_t row = 0; row < table.rows;) {
      // The rows that are left over at the end make one short joined row.
      const int64_t joined = std::min(table.joined, table.rows - row);
      const int64_t rows = std::min(block, (table.rows - row) / joined);
      for_each_vector<T>({0, width * joined}, [&](int64_t i, auto lanes) HWY_ATTR {
        const Strip strip{row * table.stride + first + i, joined * table.stride, rows, first + i};
        add(strip, lanes, totals_from(i));
      });
      row += rows * joined;
    }
    for (auto& totals : storage) {
      for (int64_t i = joined_width - 1; i >= width; --i) {
        totals[i - width] = Op::of(totals[i - width], totals[i]);
      }
    }
    finish(first, width, totals_from(0));
  }
}

}  // namespace sluice::kernels::HWY_NAMESPACE::fold
HWY_AFTER_NAMESPACE();

#endif
