#pragma once

#include <cstdint>

#include "sluice/core/kernels/activation.h"
#include "sluice/core/workers.h"

namespace sluice::kernels {

/// An operand of a product. One of its strides is 1.
template <class T>
struct MatrixView {
  const T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  /// The part from this row and column on.
  MatrixView from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  MatrixView transposed() const { return {data, column_stride, row_stride}; }

  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// What happens to a product before it is stored, in this order. Matrices have `c`'s stride.
template <class T>
struct Epilogue {
  /// A matrix to add. To accumulate, make it `c` itself.
  const T* addend = nullptr;
  /// A vector to add to each row.
  const T* bias = nullptr;
  Activation activation{};
  /// ReLU's gradient: the result is zero wherever this matrix isn't positive.
  const T* gate = nullptr;
};

/// `c[m, n] = epilogue(a[m, k] * b[k, n])`. Any size may be zero.
template <class T>
struct Gemm {
  /// The product that makes these rows and columns of `c`.
  Gemm part(Range rows, Range columns) const {
    const int64_t offset = rows.begin * c_stride + columns.begin;
    Gemm part = *this;
    part.m = rows.size();
    part.n = columns.size();
    part.a = a.from(rows.begin, 0);
    part.b = b.from(0, columns.begin);
    part.c += offset;
    if (epilogue.addend) part.epilogue.addend += offset;
    if (epilogue.bias) part.epilogue.bias += columns.begin;
    if (epilogue.gate) part.epilogue.gate += offset;
    return part;
  }

  /// This product as one term of a sum that gathers in `c`, with the epilogue done once overall.
  Gemm as_term(bool is_first, bool is_last) const {
    Gemm term = *this;
    if (!is_first) term.epilogue.addend = c;
    if (!is_last) term.epilogue = {.addend = term.epilogue.addend};
    return term;
  }

  /// The term that these steps of `k` make.
  Gemm term(Range steps) const {
    Gemm term = as_term(steps.begin == 0, steps.end == k);
    term.k = steps.size();
    term.a = a.from(0, steps.begin);
    term.b = b.from(steps.begin, 0);
    return term;
  }

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView<T> a{};
  MatrixView<T> b{};
  T* c = nullptr;
  int64_t c_stride = 0;
  Epilogue<T> epilogue{};
};

/// On the calling thread, for float or double; or for int32 or int64, which wrap around and take no
/// epilogue. It needs no memory but its stack. It is fastest
/// when `b` has contiguous rows that are whole vectors, which it then seldom has to copy.
/// Where `a` has many exact zeros, their products are skipped.
template <class T>
void gemm(const Gemm<T>& product);

/// On as many of the workers as the size is worth.
template <class T>
void gemm(const Gemm<T>& product, Workers& workers);

/// How to share a product among `threads`. Each reads only its share of the larger operand.
class GemmShares {
 public:
  GemmShares(int64_t m, int64_t n, int64_t k, int threads);

  int count() const { return count_; }
  template <class T>
  Gemm<T> of(const Gemm<T>& product, int share) const {
    const Range rows{0, product.m};
    const Range columns{0, product.n};
    return by_rows_ ? product.part(Range::share(product.m, share, count_), columns)
                    : product.part(rows, Range::share(product.n, share, count_, kColumnUnit));
  }

 private:
  /// A cache line of floats, so that no two threads write to one.
  static constexpr int64_t kColumnUnit = 16;

  bool by_rows_;
  int count_;
};

}  // namespace sluice::kernels
