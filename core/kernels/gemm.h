#pragma once

#include <cstdint>

#include "sluice/core/kernels/activation.h"

namespace sluice {
class Workers;
}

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
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView<T> a{};
  MatrixView<T> b{};
  T* c = nullptr;
  int64_t c_stride = 0;
  Epilogue<T> epilogue{};
};

/// On the calling thread, for float or double. It needs no memory but its stack. It is fastest
/// when `b` has contiguous rows that are whole vectors, which it then seldom has to copy.
template <class T>
void gemm(const Gemm<T>& product);

/// On as many of the workers as the size is worth.
template <class T>
void gemm(const Gemm<T>& product, Workers& workers);

}  // namespace sluice::kernels
