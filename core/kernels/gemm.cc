#include "sluice/core/kernels/gemm.h"

#include <algorithm>
#include <type_traits>

#include "sluice/core/kernels/gemm_methods.h"
#include "sluice/core/memory.h"

namespace sluice::kernels {
namespace {

/// About four microseconds of multiply-adds: enough to pay for a fork and the other core's misses.
constexpr double kShareWork = 500'000;
/// With fewer rows or columns than this, a product waits for memory as if it had this many.
constexpr int64_t kMemoryBoundSize = 4;

/// Columns, where `b` is the larger operand and wide enough, or where there are too few rows.
bool shares_rows(int64_t m, int64_t n, int threads, int64_t column_unit) {
  if (m < threads) return n <= column_unit;
  return m >= n || n < 2 * column_unit * threads;
}

/// For a product that plain loops finish before another method would have been set up.
template <class T>
bool gemm_if_tiny(const Gemm<T>& product) {
  constexpr int64_t kMostResults = 32;
  constexpr int64_t kMostMultiplyAdds = 64;
  const Epilogue<T>& epilogue = product.epilogue;
  const int64_t results = product.m * product.n;
  if (results > kMostResults || results * product.k > kMostMultiplyAdds || epilogue.addend ||
      epilogue.bias || epilogue.gate || epilogue.activation.kind != Activation::kNone) {
    return false;
  }
  for (int64_t row = 0; row < product.m; ++row) {
    for (int64_t column = 0; column < product.n; ++column) {
      T sum = 0;
      for (int64_t k = 0; k < product.k; ++k)
        sum += *product.a.at(row, k) * *product.b.at(k, column);
      product.c[row * product.c_stride + column] = sum;
    }
  }
  return true;
}

}  // namespace

GemmShares::GemmShares(int64_t m, int64_t n, int64_t k, int threads)
    : by_rows_(shares_rows(m, n, threads, kColumnUnit)) {
  const double work = static_cast<double>(std::max(m, kMemoryBoundSize)) *
                      static_cast<double>(std::max(n, kMemoryBoundSize)) * static_cast<double>(k);
  const int64_t most = std::clamp<int64_t>(by_rows_ ? m : ceil_div(n, kColumnUnit), 1, threads);
  count_ = static_cast<int>(std::clamp<double>(work / kShareWork, 1, static_cast<double>(most)));
}

template <class T>
void gemm(const Gemm<T>& product) {
  if (product.m == 0 || product.n == 0) return;
  if constexpr (std::is_integral_v<T>) {
    gemm_of_integers(product);
  } else {
    if (gemm_if_tiny(product) || gemm_if_narrow(product)) return;
    if constexpr (std::is_same_v<T, float>) {
      if (gemm_if_sparse(product)) return;
    }
    gemm_by_tiles(product);
  }
}

template <class T>
void gemm(const Gemm<T>& product, Workers& workers) {
  const GemmShares shares(product.m, product.n, product.k, workers.count());
  workers.run(shares.count(), [&](int share) { gemm(shares.of(product, share)); });
}

template void gemm(const Gemm<float>&);
template void gemm(const Gemm<double>&);
template void gemm(const Gemm<int32_t>&);
template void gemm(const Gemm<int64_t>&);
template void gemm(const Gemm<float>&, Workers&);
template void gemm(const Gemm<double>&, Workers&);

}  // namespace sluice::kernels
