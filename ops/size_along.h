#pragma once

#include "sluice/graph/index.h"
#include "sluice/ops/array.h"

namespace sluice {

/// The size of `x` along `axis`. If that is known while building it is a plain number, which needs
/// no value of `x`; otherwise it is an int32 scalar.
inline Input size_along(const Tensor& x, int axis) {
  const int64_t known = x.shape()[axis];
  return known != None ? Input(known) : Input(shape(x)[axis]);
}

}  // namespace sluice
