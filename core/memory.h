#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "sluice/core/dtype.h"
#include "sluice/core/shape.h"

namespace sluice {

/// A cache line, and the widest vector. Kernels run faster on it but must not rely on it.
inline constexpr size_t kAlignment = 64;

/// The largest tensor, 1 TiB. A larger one is refused before any memory is asked for.
inline constexpr size_t kMaxTensorBytes = size_t{1} << 40;

template <class Integer>
constexpr Integer ceil_div(Integer n, std::type_identity_t<Integer> step) {
  return (n + step - 1) / step;
}

template <class Integer>
constexpr Integer round_up(Integer n, std::type_identity_t<Integer> step) {
  return ceil_div(n, step) * step;
}

/// The bytes of a tensor. Throws `ResourceExhaustedError` past `kMaxTensorBytes`.
size_t byte_size(DType dtype, const Shape& shape);

/// Uninitialised memory. Throws `ResourceExhaustedError` with the size if there is none.
std::shared_ptr<std::byte> allocate(size_t bytes);

}  // namespace sluice
