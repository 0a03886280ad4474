#pragma once

#include <cstdint>

namespace sluice::kernels {

/// One elementwise operation on `count` consecutive elements of each operand. `out` may be one of
/// the operands. `parameter` carries an attribute, such as leaky ReLU's slope.
using BlockLoop = void (*)(const void* const* operands, void* out, int64_t count, double parameter);

struct BlockFunction {
  BlockLoop loop = nullptr;
  double parameter = 0;
};

}  // namespace sluice::kernels
