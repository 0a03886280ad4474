// Where along an axis the largest or smallest element lies.

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "sluice/core/kernels/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/extremes.cc"
#include <hwy/foreach_target.h>
// Must come after foreach_target.h.
#include "sluice/core/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

/// Whether `x` takes the place of the extreme so far.
template <Fold kFold, class T>
HWY_INLINE bool beats(T x, T best) {
  // NOLINTNEXTLINE(misc-redundant-expression): a test for NaN that suits every type.
  return (kFold == Fold::kMax ? x > best : x < best) | ((x != x) & (best == best));
}

/// A row of integers must fill a vector.
template <Fold kFold, class T>
HWY_INLINE T extreme_of_row(const T* row, int64_t length) {
  using Op = fold::Extreme<kFold == Fold::kMax>;
  if constexpr (std::is_floating_point_v<T>) {
    return fold::row<Op>(row, length);
  } else {
    const AllLanes<T> lanes;
    auto extremes = lanes.load(row + length - lanes.count);
    for (int64_t i = 0; i + lanes.count < length; i += lanes.count) {
      extremes = Op::of(extremes, lanes.load(row + i));
    }
    return fold::across_lanes<Op>(extremes);
  }
}

template <Fold kFold, class T>
HWY_INLINE int64_t search_row(const T* row, int64_t length) {
  const hn::ScalableTag<T> d;
  const auto extreme = broadcast(extreme_of_row<kFold>(row, length));
  // The extreme is in the row, so the search ends before any lane that lies past it.
  for (int64_t i = 0; i < length; i += fold::kLanes<T>) {
    const auto x = length - i >= fold::kLanes<T> ? hn::LoadU(d, row + i)
                                                 : simd::load_partial(d, row + i, length - i);
    const intptr_t lane = hn::FindFirstTrue(d, hn::Or(hn::Eq(x, extreme), hn::Not(hn::Eq(x, x))));
    if (lane >= 0) return i + lane;
  }
  return 0;
}

/// Searches `kColumns` columns, which lie `gap` apart, side by side and without branches.
template <Fold kFold, int kColumns, class T>
HWY_INLINE std::array<int64_t, kColumns> search_columns(const T* in, int64_t length, int64_t stride,
                                                        int64_t gap = 1) {
  T extremes[kColumns];
  std::array<int64_t, kColumns> places{};
  for (int j = 0; j < kColumns; ++j) extremes[j] = in[j * gap];
  for (int64_t step = 1; step < length; ++step) {
    for (int j = 0; j < kColumns; ++j) {
      const T x = in[step * stride + j * gap];
      const bool wins = beats<kFold>(x, extremes[j]);
      extremes[j] = wins ? x : extremes[j];
      places[j] = wins ? step : places[j];
    }
  }
  return places;
}

constexpr int kWide = 32;
constexpr int64_t kBlockRows = 512;

/// For long columns that are too few to fill vectors, which a reduction can by joining rows: finds
/// the block of rows that holds each extreme, and searches only that.
template <Fold kFold, class T>
HWY_INLINE std::array<int64_t, kWide> search_by_blocks(const T* in, int64_t length, int64_t width) {
  T extremes[kWide];
  std::array<int64_t, kWide> places{};
  std::copy_n(in, width, extremes);
  const int64_t block = std::max(kBlockRows, 16 * std::lround(std::sqrt(length)));
  for (int64_t first = 0; first < length; first += block) {
    T of_block[kWide];
    reduce({kFold, dtype_of<T>, {1, std::min(block, length - first), width}, width},
           in + first * width, of_block);
    for (int64_t j = 0; j < width; ++j) {
      if (!beats<kFold>(of_block[j], extremes[j])) continue;
      extremes[j] = of_block[j];
      places[j] = first;
    }
  }
  for (int64_t j = 0; j < width; ++j) {
    const int64_t first = places[j];
    places[j] +=
        search_columns<kFold, 1>(in + first * width + j, std::min(block, length - first), width)[0];
  }
  return places;
}

/// Where the places go.
struct Results {
  template <size_t kCount>
  HWY_INLINE void put(int64_t at, const std::array<int64_t, kCount>& places,
                      int64_t count = kCount) const {
    for (int64_t j = 0; j < count; ++j) {
      if (is_wide) {
        static_cast<int64_t*>(out)[at + j] = places[j];
      } else {
        static_cast<int32_t*>(out)[at + j] = static_cast<int32_t>(places[j]);
      }
    }
  }

  void* out;
  bool is_wide;
};

template <Fold kFold, class T>
HWY_INLINE void search_rows(const T* in, int64_t rows, int64_t length, Results results) {
  // Rows up to this long are searched side by side, and longer ones a vector at a time.
  constexpr int64_t kShort = std::is_integral_v<T> ? fold::kLanes<T> : 4;
  int64_t row = 0;
  for (; length <= kShort && row + kWide <= rows; row += kWide) {
    results.put(row, search_columns<kFold, kWide>(in + row * length, length, 1, length));
  }
  for (; row < rows; ++row) {
    const T* elements = in + row * length;
    results.put(row, length <= kShort ? search_columns<kFold, 1>(elements, length, 1)
                                      : std::array{search_row<kFold>(elements, length)});
  }
}

/// Takes the widest groups of columns that fit. The last steps back, and searches some twice.
template <Fold kFold, int kColumns, class T>
HWY_INLINE void search_table(const Search& search, const T* table, int64_t at, Results results) {
  const int64_t width = search.sizes.inner;
  if constexpr (kColumns > 1) {
    constexpr int kNarrower = kColumns == kWide ? kWide / 4 : 1;
    if (width < kColumns) return search_table<kFold, kNarrower>(search, table, at, results);
  }
  for (int64_t next = 0; next < width; next += kColumns) {
    const int64_t column = std::min(next, width - kColumns);
    results.put(at + column, search_columns<kFold, kColumns>(table + column, search.sizes.length,
                                                             search.stride));
  }
}

template <Fold kFold, class T>
HWY_NOINLINE HWY_FLATTEN void search_as(const Search& search, const void* elements, void* out) {
  const auto [outer, length, inner] = search.sizes;
  const T* in = static_cast<const T*>(elements);
  const Results results{out, search.index_type == int64};
  if (search.stride == 1) return search_rows<kFold>(in, outer, length, results);
  const bool is_long_and_narrow =
      search.stride == inner && inner < kWide && length > 4 * kBlockRows;
  for (int64_t i = 0; i < outer; ++i) {
    const T* table = in + i * length * search.stride;
    if (is_long_and_narrow) {
      results.put(i * search.stride, search_by_blocks<kFold>(table, length, inner), inner);
    } else {
      search_table<kFold, kWide>(search, table, i * search.stride, results);
    }
  }
}

void search_any(const Search& search, const void* in, void* out) {
  visit_numbers(search.dtype == bool_ ? uint8 : search.dtype, [&]<class T>() {
    const bool for_largest = search.fold == Fold::kMax;
    (for_largest ? search_as<Fold::kMax, T> : search_as<Fold::kMin, T>)(search, in, out);
  });
}

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(search_any);

void find_extremes(const Search& search, const void* in, void* out) {
  HWY_DYNAMIC_DISPATCH(search_any)(search, in, out);
}

}  // namespace sluice::kernels
#endif
