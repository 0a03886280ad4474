#pragma once

#include <array>
#include <cstdint>

#include "sluice/core/shape.h"

namespace sluice::kernels {

/// A walk over the elements of a buffer: position `i` is at `offset + sum(i[a] * strides[a])`.
/// Slices, transposes, reversals and broadcasts are all such walks. Everything counts elements.
struct StridedView {
  /// The whole of a row-major buffer.
  static StridedView dense(const Shape& shape) {
    StridedView view{.dims = shape};
    int64_t stride = 1;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      view.strides[axis] = stride;
      stride *= shape[axis];
    }
    return view;
  }

  /// Whether the walk visits consecutive elements from `offset` on.
  bool is_contiguous() const {
    const StridedView packed = dense(dims);
    for (int axis = 0; axis < dims.rank(); ++axis) {
      if (dims[axis] != 1 && strides[axis] != packed.strides[axis]) return false;
    }
    return true;
  }

  /// May have more axes than the tensor that the walk fills, as a tile's does.
  Shape dims{};
  std::array<int64_t, kMaxRank> strides{};
  int64_t offset = 0;
};

}  // namespace sluice::kernels
