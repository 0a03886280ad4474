#pragma once

#include <string_view>

#include "sluice/core/dtype.h"
#include "sluice/core/kernels/block_function.h"

// The loops of the elementwise ops, for the instruction set in use.
namespace sluice::kernels {

/// The loop of a formula such as "Add" or "TanhGrad", on operands of `dtype`; null if there is
/// none. Those that divide integers or raise them to a power throw where that has no result.
BlockLoop formula_loop(std::string_view name, DType dtype);

/// Between numbers and bool. A float that is out of an integer's range gives what x86 gives.
BlockLoop cast_loop(DType from, DType to);

/// Picks from the second or third operand, of `dtype`, as the first is true or false.
BlockLoop select_loop(DType dtype);

/// Adds as many operands as the parameter says.
BlockLoop add_n_loop(DType dtype);

/// The floats `start + i * step`, for `i` from the parameter on. Its two operands are one double
/// each.
BlockLoop progression_loop(DType dtype);

}  // namespace sluice::kernels
