#include "sluice/core/kernels/resample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Blends elements [done, inner) of some rows, in vectors as wide as still fit.
template <size_t kLanes, class T>
HWY_INLINE void blend(const std::vector<Tap>& taps, const T* rows, T* out, int64_t done,
                      int64_t inner) {
  const hn::CappedTag<T, kLanes> d;
  for (; done + int64_t{kLanes} <= inner; done += kLanes) {
    auto sum = hn::Zero(d);
    for (const Tap& tap : taps) {
      sum = hn::MulAdd(hn::Set(d, tap.weight), hn::LoadU(d, rows + tap.source * inner + done), sum);
    }
    hn::StoreU(sum, d, out + done);
  }
  if constexpr (kLanes > 1) blend<kLanes / 2>(taps, rows, out, done, inner);
}

template <class T>
void resample_rows(const Resampling& taps, const AlongAxis& sizes, const T* in, T* out,
                   Range rows) {
  const int64_t places = std::ssize(taps);
  int64_t place = rows.begin % places;
  in += rows.begin / places * sizes.length * sizes.inner;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    blend<HWY_LANES(T)>(taps[place], in, out + row * sizes.inner, 0, sizes.inner);
    if (++place == places) {
      place = 0;
      in += sizes.length * sizes.inner;
    }
  }
}

}  // namespace

void resample_floats(const Resampling& taps, const AlongAxis& sizes, const float* in, float* out,
                     Range rows) {
  resample_rows(taps, sizes, in, out, rows);
}

void resample_doubles(const Resampling& taps, const AlongAxis& sizes, const double* in, double* out,
                      Range rows) {
  resample_rows(taps, sizes, in, out, rows);
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(resample_floats);
HWY_EXPORT(resample_doubles);

namespace {

template <class T, class Loop>
void share_rows(Loop loop, const Resampling& taps, const AlongAxis& sizes, const T* in, T* out,
                Workers& workers) {
  constexpr int64_t kGrainElements = 1 << 15;
  workers.for_ranges(sizes.outer * std::ssize(taps), kGrainElements / (sizes.inner + 16),
                     [&](Range rows, int) { loop(taps, sizes, in, out, rows); });
}

}  // namespace

void resample(const Resampling& taps, const AlongAxis& sizes, const float* in, float* out,
              Workers& workers) {
  share_rows(HWY_DYNAMIC_DISPATCH(resample_floats), taps, sizes, in, out, workers);
}

void resample(const Resampling& taps, const AlongAxis& sizes, const double* in, double* out,
              Workers& workers) {
  share_rows(HWY_DYNAMIC_DISPATCH(resample_doubles), taps, sizes, in, out, workers);
}

}  // namespace sluice::kernels
#endif
