// Products of integer matrices, which wrap on overflow.

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "sluice/core/kernels/gemm_methods.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/gemm_integers.cc"
#include <hwy/foreach_target.h>
// Must come after foreach_target.h.
#include "sluice/core/kernels/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Plain loops over a packed panel of `b`, whose fixed width lets the compiler vectorise them.
template <class T>
HWY_FLATTEN void multiply(const Gemm<T>& product) {
  using Wrapping = std::make_unsigned_t<T>;
  constexpr int64_t kWidth = 4 * hn::MaxLanes(hn::ScalableTag<T>());
  constexpr int64_t kDepth = 64;
  HWY_ALIGN Wrapping panel[kDepth][kWidth];
  for (int64_t column = 0; column < product.n; column += kWidth) {
    const int64_t width = std::min(kWidth, product.n - column);
    // An empty sum still has to be written.
    for (int64_t first = 0; first < std::max<int64_t>(product.k, 1); first += kDepth) {
      const int64_t depth = std::min(kDepth, product.k - first);
      std::memset(panel, 0, (depth + 3) / 4 * 4 * sizeof(panel[0]));
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < width; ++j) panel[k][j] = *product.b.at(first + k, column + j);
      }
      for (int64_t row = 0; row < product.m; ++row) {
        T* results = product.c + row * product.c_stride + column;
        HWY_ALIGN Wrapping sums[kWidth] = {};
        if (first > 0) std::copy_n(results, width, sums);
        const auto factor = [&](int64_t k) {
          return k < depth ? static_cast<Wrapping>(*product.a.at(row, first + k)) : 0;
        };
        // Four terms at a time, since the sums go through memory.
        for (int64_t k = 0; k < depth; k += 4) {
          const Wrapping f[] = {factor(k), factor(k + 1), factor(k + 2), factor(k + 3)};
          for (int64_t j = 0; j < kWidth; ++j) {
            sums[j] += f[0] * panel[k][j] + f[1] * panel[k + 1][j] + f[2] * panel[k + 2][j] +
                       f[3] * panel[k + 3][j];
          }
        }
        std::copy_n(sums, width, results);
      }
    }
  }
}

void multiply_int32(const Gemm<int32_t>& product) { multiply(product); }
void multiply_int64(const Gemm<int64_t>& product) { multiply(product); }

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(multiply_int32);
HWY_EXPORT(multiply_int64);

void gemm_of_integers(const Gemm<int32_t>& product) {
  HWY_DYNAMIC_DISPATCH(multiply_int32)(product);
}
void gemm_of_integers(const Gemm<int64_t>& product) {
  HWY_DYNAMIC_DISPATCH(multiply_int64)(product);
}

}  // namespace sluice::kernels
#endif
