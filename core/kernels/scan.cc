// Running sums and products.

#include <algorithm>
#include <functional>
#include <type_traits>

#include "sluice/core/kernels/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/scan.cc"
#include <hwy/foreach_target.h>
// Must come after foreach_target.h.
#include "sluice/core/kernels/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

/// What running totals are kept in: integers wrap, and floats keep more digits.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

/// Scans `kColumns` neighbours side by side, from the element that comes first.
template <int kColumns, class Combine, class T>
HWY_INLINE void scan_columns(const Scan& scan, const T* in, T* out) {
  const int64_t step = scan.reverse ? -scan.stride : scan.stride;
  int64_t length = scan.sizes.length;
  Total<T> totals[kColumns];
  std::fill_n(totals, kColumns, scan.fold == Fold::kSum ? 0 : 1);
  if (scan.exclusive) {
    std::copy_n(totals, kColumns, out);
    if (--length > 0) out += step;
  }
  for (int64_t k = 0; k < length; ++k) {
    for (int j = 0; j < kColumns; ++j) totals[j] = Combine()(totals[j], in[k * step + j]);
    for (int j = 0; j < kColumns; ++j) out[k * step + j] = static_cast<T>(totals[j]);
  }
}

template <class T, class Combine>
HWY_NOINLINE HWY_FLATTEN void scan_as(const Scan& scan, const void* elements, void* results) {
  const T* in = static_cast<const T*>(elements);
  T* out = static_cast<T*>(results);
  const auto [outer, length, inner] = scan.sizes;
  for (int64_t i = 0; i < outer; ++i) {
    int64_t at = (i * length + (scan.reverse ? length - 1 : 0)) * scan.stride;
    const int64_t end = at + inner;
    // The wider the strips, the longer the runs of memory that are read and written.
    for (; at + 256 <= end; at += 256) scan_columns<256, Combine>(scan, in + at, out + at);
    for (; at + 16 <= end; at += 16) scan_columns<16, Combine>(scan, in + at, out + at);
    for (; at < end; ++at) scan_columns<1, Combine>(scan, in + at, out + at);
  }
}

void scan_any(const Scan& scan, const void* in, void* out) {
  visit_numbers(scan.dtype, [&]<class T>() {
    (scan.fold == Fold::kSum ? scan_as<T, std::plus<Total<T>>>
                             : scan_as<T, std::multiplies<Total<T>>>)(scan, in, out);
  });
}

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(scan_any);

void scan(const Scan& scan, const void* in, void* out) {
  if (scan.sizes.length > 0) HWY_DYNAMIC_DISPATCH(scan_any)(scan, in, out);
}

}  // namespace sluice::kernels
#endif
