#pragma once

#include <string>
#include <vector>

#include "sluice/graph/input.h"

// Elementwise maths. Operands broadcast against each other as NumPy's do and must have one dtype,
// which a plain number takes from the tensor beside it.
namespace sluice {

Tensor add(const Input& x, const Input& y, const std::string& name = {});
Tensor subtract(const Input& x, const Input& y, const std::string& name = {});
Tensor multiply(const Input& x, const Input& y, const std::string& name = {});
/// True division: uint8 gives float32, and the other integers float64.
Tensor divide(const Input& x, const Input& y, const std::string& name = {});
/// Another name for `divide`.
Tensor truediv(const Input& x, const Input& y, const std::string& name = {});
/// Division within the operands' dtype. Integers round toward zero.
Tensor realdiv(const Input& x, const Input& y, const std::string& name = {});
/// Python 2's division: `floordiv` for integers, and `realdiv` for floats.
Tensor div(const Input& x, const Input& y, const std::string& name = {});
/// `x / y`, or zero where `y` is zero.
Tensor div_no_nan(const Input& x, const Input& y, const std::string& name = {});
/// `x * y`, or zero where `y` is zero, even if `x` is infinite or NaN there.
Tensor multiply_no_nan(const Input& x, const Input& y, const std::string& name = {});
/// Rounds toward minus infinity. A run that divides an integer by zero throws.
Tensor floordiv(const Input& x, const Input& y, const std::string& name = {});
/// The remainder of `floordiv`, which has the sign of `y`.
Tensor floormod(const Input& x, const Input& y, const std::string& name = {});
/// Another name for `floormod`.
Tensor mod(const Input& x, const Input& y, const std::string& name = {});
/// Python's `x ** y`. A run that raises an integer to a negative power throws.
Tensor pow(const Input& x, const Input& y, const std::string& name = {});
Tensor squared_difference(const Input& x, const Input& y, const std::string& name = {});
/// NaN where either operand is.
Tensor maximum(const Input& x, const Input& y, const std::string& name = {});
/// NaN where either operand is.
Tensor minimum(const Input& x, const Input& y, const std::string& name = {});
Tensor atan2(const Input& y, const Input& x, const std::string& name = {});
/// The sum of tensors that have one shape.
Tensor add_n(const std::vector<Tensor>& inputs, const std::string& name = {}, CallSite = {});
Tensor clip_by_value(const Input& t, const Input& clip_value_min, const Input& clip_value_max,
                     const std::string& name = {});

Tensor negative(const Input& x, const std::string& name = {});
Tensor abs(const Input& x, const std::string& name = {});
Tensor sign(const Input& x, const std::string& name = {});
Tensor square(const Input& x, const std::string& name = {});
Tensor sqrt(const Input& x, const std::string& name = {});
/// `1 / sqrt(x)`
Tensor rsqrt(const Input& x, const std::string& name = {});
Tensor reciprocal(const Input& x, const std::string& name = {});
Tensor floor(const Input& x, const std::string& name = {});
Tensor ceil(const Input& x, const std::string& name = {});
/// Halves go to the even neighbour.
Tensor round(const Input& x, const std::string& name = {});
Tensor exp(const Input& x, const std::string& name = {});
/// `exp(x) - 1`, accurate near zero.
Tensor expm1(const Input& x, const std::string& name = {});
/// The log of a softmax is computed and differentiated as `nn::log_softmax`, so it stays finite.
Tensor log(const Input& x, const std::string& name = {});
/// `log(1 + x)`, accurate near zero.
Tensor log1p(const Input& x, const std::string& name = {});
Tensor sin(const Input& x, const std::string& name = {});
Tensor cos(const Input& x, const std::string& name = {});
Tensor tan(const Input& x, const std::string& name = {});
Tensor asin(const Input& x, const std::string& name = {});
Tensor acos(const Input& x, const std::string& name = {});
Tensor atan(const Input& x, const std::string& name = {});
Tensor sinh(const Input& x, const std::string& name = {});
Tensor cosh(const Input& x, const std::string& name = {});
Tensor tanh(const Input& x, const std::string& name = {});
Tensor erf(const Input& x, const std::string& name = {});
Tensor erfc(const Input& x, const std::string& name = {});
Tensor sigmoid(const Input& x, const std::string& name = {});
/// `log(sigmoid(x))`, which stays finite for very negative `x`.
Tensor log_sigmoid(const Input& x, const std::string& name = {});

Tensor equal(const Input& x, const Input& y, const std::string& name = {});
Tensor not_equal(const Input& x, const Input& y, const std::string& name = {});
Tensor less(const Input& x, const Input& y, const std::string& name = {});
Tensor less_equal(const Input& x, const Input& y, const std::string& name = {});
Tensor greater(const Input& x, const Input& y, const std::string& name = {});
Tensor greater_equal(const Input& x, const Input& y, const std::string& name = {});
Tensor is_nan(const Input& x, const std::string& name = {});
Tensor is_inf(const Input& x, const std::string& name = {});
Tensor is_finite(const Input& x, const std::string& name = {});
/// `tensor`, unchanged. A run in which it holds an infinity or a NaN throws with `message`.
Tensor check_numerics(const Input& tensor, const std::string& message,
                      const std::string& name = {});

Tensor logical_and(const Input& x, const Input& y, const std::string& name = {});
Tensor logical_or(const Input& x, const Input& y, const std::string& name = {});
Tensor logical_xor(const Input& x, const Input& y, const std::string& name = {});
Tensor logical_not(const Input& x, const std::string& name = {});

/// `x` where `condition` holds, and `y` elsewhere. Those two have one shape. The condition has it
/// too, or is a scalar, or is a vector that picks whole rows.
Tensor where(const Input& condition, const Input& x, const Input& y, const std::string& name = {});
/// As `where`, but the three operands broadcast against each other.
Tensor where_v2(const Input& condition, const Input& x, const Input& y,
                const std::string& name = {});

/// Floats become integers by rounding toward zero, and anything but zero is true.
/// A tensor that has `dtype` already comes back as it is.
Tensor cast(const Input& x, DType dtype, const std::string& name = {});
Tensor to_float(const Input& x, const std::string& name = {});
Tensor to_double(const Input& x, const std::string& name = {});
Tensor to_int32(const Input& x, const std::string& name = {});
Tensor to_int64(const Input& x, const std::string& name = {});

// As in TensorFlow 1, `==` and `!=` compare the symbols; `equal` and `not_equal` compare values.
Tensor operator+(const Input& x, const Input& y);
Tensor operator-(const Input& x, const Input& y);
Tensor operator*(const Input& x, const Input& y);
/// True division, as `divide`.
Tensor operator/(const Input& x, const Input& y);
/// Python's remainder, as `floormod`.
Tensor operator%(const Input& x, const Input& y);
Tensor operator-(const Input& x);
Tensor operator<(const Input& x, const Input& y);
Tensor operator<=(const Input& x, const Input& y);
Tensor operator>(const Input& x, const Input& y);
Tensor operator>=(const Input& x, const Input& y);
Tensor operator&(const Input& x, const Input& y);
Tensor operator|(const Input& x, const Input& y);
Tensor operator^(const Input& x, const Input& y);
Tensor operator~(const Input& x);

// `x += y` is `x = x + y`: it rebinds the handle. It would not assign to a variable, so a
// `Variable` is refused; use `assign_add`.
class Variable;
Tensor& operator+=(Tensor& x, const Input& y);
Tensor& operator-=(Tensor& x, const Input& y);
Tensor& operator*=(Tensor& x, const Input& y);
Tensor& operator/=(Tensor& x, const Input& y);
void operator+=(Variable& x, const Input& y) = delete;
void operator-=(Variable& x, const Input& y) = delete;
void operator*=(Variable& x, const Input& y) = delete;
void operator/=(Variable& x, const Input& y) = delete;

}  // namespace sluice
