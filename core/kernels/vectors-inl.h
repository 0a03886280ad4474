// Small tools for loops that walk a vector at a time.

// Highway includes this once for each instruction set.
#if defined(SLUICE_CORE_KERNELS_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_VECTORS_INL_H_
#undef SLUICE_CORE_KERNELS_VECTORS_INL_H_
#else
#define SLUICE_CORE_KERNELS_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <concepts>
#include <cstdint>
#include <utility>

#include "sluice/core/kernels/simd_math-inl.h"
#include "sluice/core/kernels/tile-inl.h"
#include "sluice/core/workers.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

template <class T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;

template <class T>
HWY_INLINE VectorOf<T> broadcast(T value) {
  return hn::Set(hn::ScalableTag<T>(), value);
}

// A loop's body is written once, for `lanes` that are either of the next two.

template <class T>
struct AllLanes {
  HWY_INLINE VectorOf<T> load(const T* from) const { return hn::LoadU(hn::ScalableTag<T>(), from); }
  HWY_INLINE void store(VectorOf<T> v, T* to) const { hn::StoreU(v, hn::ScalableTag<T>(), to); }
  HWY_INLINE VectorOf<T> pad(VectorOf<T> v, double /*filler*/) const { return v; }

  static constexpr int64_t count = kTileLanes<T>;
};

template <class T>
struct FirstLanes {
  HWY_INLINE VectorOf<T> load(const T* from) const {
    return simd::load_partial(hn::ScalableTag<T>(), from, count);
  }
  HWY_INLINE void store(VectorOf<T> v, T* to) const {
    simd::store_partial(v, hn::ScalableTag<T>(), to, count);
  }
  /// Puts `filler` in the other lanes.
  HWY_INLINE VectorOf<T> pad(VectorOf<T> v, double filler) const {
    const auto used = hn::FirstN(hn::ScalableTag<T>(), count);
    return hn::IfThenElse(used, v, simd::splat<VectorOf<T>>(filler));
  }

  int64_t count;
};

/// A rearrangement of a vector's lanes. The result is made of runs of `length` lanes, and
/// `source(run, place)` says which lane each takes. That counts round and round the vector.
template <class T>
class LanePicks {
 public:
  template <std::invocable<int64_t, int64_t> Source>
  HWY_INLINE LanePicks(int64_t length, const Source& source) {
    int64_t run = 0;
    int64_t place = 0;
    for (auto& pick : picks_) {
      pick = source(run, place) & (kTileLanes<T> - 1);
      if (++place == length) ++run, place = 0;
    }
  }
  /// Brings together runs that start `step` lanes apart.
  HWY_INLINE LanePicks(int64_t length, int64_t step)
      : LanePicks(length, [step](int64_t run, int64_t place) { return run * step + place; }) {}

  HWY_INLINE VectorOf<T> operator()(VectorOf<T> v) const {
    return hn::TableLookupLanes(v, hn::SetTableIndices(hn::ScalableTag<T>(), picks_));
  }

 private:
  hwy::MakeSigned<T> picks_[kTileLanes<T>];
};

/// How many runs of `length` elements that start `step` apart one load reaches; at least 1.
template <class T>
HWY_INLINE int64_t runs_in_vector(int64_t length, int64_t step) {
  return length + step > kTileLanes<T> ? 1 : 1 + (kTileLanes<T> - length) / step;
}

/// Calls `visit(channel, lanes)` for each vector of `channels`. `lanes` loads and stores it.
template <class T, class Visit>
HWY_INLINE void for_each_vector(Range channels, const Visit& visit) {
  int64_t channel = channels.begin;
  for (; channel + kTileLanes<T> <= channels.end; channel += kTileLanes<T>) {
    visit(channel, AllLanes<T>());
  }
  if (channel < channels.end) visit(channel, FirstLanes<T>{channels.end - channel});
}

/// Calls `visit.operator()<count>()`, for a `count` from 1 to `kMost`.
template <int kMost, class Visit>
HWY_INLINE void with_constant(int64_t count, const Visit& visit) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, visit);
  }
  visit.template operator()<kMost>();
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
