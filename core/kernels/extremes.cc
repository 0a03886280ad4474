// Where along an axis the largest or smallest element lies.

#include <algorithm>
#include <functional>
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

template <class T>
HWY_INLINE int64_t find_extreme_in_row(Fold which, const T* row, int64_t length) {
  const hn::ScalableTag<T> d;
  const auto extreme = simd::splat<VectorOf<T>>(
      which == Fold::kMax ? fold::row<fold::Max>(row, length) : fold::row<fold::Min>(row, length));
  // The extreme is in the row, so the search ends before any lane that lies past it.
  for (int64_t i = 0; i < length; i += fold::kLanes<T>) {
    const auto x = length - i >= fold::kLanes<T> ? hn::LoadU(d, row + i)
                                                 : simd::load_partial(d, row + i, length - i);
    const intptr_t lane = hn::FindFirstTrue(d, hn::Or(hn::Eq(x, extreme), hn::IsNaN(x)));
    if (lane >= 0) return i + lane;
  }
  return 0;
}

/// Searches `kColumns` neighbours side by side, without branches.
template <int kColumns, class Beats, class T>
HWY_INLINE void search_columns(const T* in, int64_t length, int64_t stride, int64_t* places) {
  T extremes[kColumns];
  int64_t found[kColumns] = {};
  std::copy_n(in, kColumns, extremes);
  for (int64_t step = 1; step < length; ++step) {
    for (int j = 0; j < kColumns; ++j) {
      const T x = in[step * stride + j];
      const T best = extremes[j];
      // NOLINTNEXTLINE(misc-redundant-expression): a test for NaN that suits every type.
      const bool wins = Beats()(x, best) | ((x != x) & (best == best));
      extremes[j] = wins ? x : best;
      found[j] = wins ? step : found[j];
    }
  }
  std::copy_n(found, kColumns, places);
}

template <class Beats, class T>
HWY_INLINE int64_t search_one(const Search& search, const T* in) {
  if constexpr (std::is_floating_point_v<T>) {
    if (search.stride == 1) return find_extreme_in_row(search.fold, in, search.sizes.length);
  }
  int64_t place = 0;
  search_columns<1, Beats>(in, search.sizes.length, search.stride, &place);
  return place;
}

template <class T, class Beats>
HWY_NOINLINE HWY_FLATTEN void search_as(const Search& search, const void* elements, void* out) {
  constexpr int kWide = 32;
  const auto [outer, length, inner] = search.sizes;
  for (int64_t i = 0; i < outer; ++i) {
    for (int64_t column = 0; column < inner;) {
      const T* in = static_cast<const T*>(elements) + i * length * search.stride + column;
      const int count = column + kWide <= inner ? kWide : 1;
      int64_t places[kWide];
      if (count == kWide) {
        search_columns<kWide, Beats>(in, length, search.stride, places);
      } else {
        places[0] = search_one<Beats>(search, in);
      }
      const int64_t at = i * search.stride + column;
      if (search.index_type == int64) {
        std::copy_n(places, count, static_cast<int64_t*>(out) + at);
      } else {
        std::copy_n(places, count, static_cast<int32_t*>(out) + at);
      }
      column += count;
    }
  }
}

void search_any(const Search& search, const void* in, void* out) {
  visit_numbers(search.dtype == bool_ ? uint8 : search.dtype, [&]<class T>() {
    const bool for_largest = search.fold == Fold::kMax;
    (for_largest ? search_as<T, std::greater<T>> : search_as<T, std::less<T>>)(search, in, out);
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
