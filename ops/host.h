#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/graph/index.h"

/// What a Python program does with NumPy between runs. These work at once on `Array`s, on the
/// kernels that graphs use, and add no node.
namespace sluice::host {

/// `array[indices]` for an integer array: picks rows, or places along another axis.
Array take(const Array& array, const Array& indices, int64_t axis = 0);
/// `array[mask]`: the rows at which a boolean array is true.
Array compress(const Array& array, const Array& mask);
/// The places of the true or nonzero elements in the flattened array.
Array flatnonzero(const Array& array);
/// NumPy's slicing, in the notation of `Index`: `slice(images, {all, Slice{0, 10}})`.
Array slice(const Array& array, std::initializer_list<Index> indices);
Array concatenate(const std::vector<Array>& arrays, int64_t axis = 0);
/// By default the axes are reversed.
Array transpose(const Array& array, const std::vector<int64_t>& axes = {});
Array tile(const Array& array, const std::vector<int64_t>& multiples);

/// Each reduces one axis, or all of them. Sums of integers and booleans are int64, and their means
/// float64.
Array sum(const Array& array, std::optional<int64_t> axis = {});
Array mean(const Array& array, std::optional<int64_t> axis = {});
Array max(const Array& array, std::optional<int64_t> axis = {});
Array min(const Array& array, std::optional<int64_t> axis = {});
/// Without an axis, the place in the flattened array.
Array argmax(const Array& array, std::optional<int64_t> axis = {});
Array argmin(const Array& array, std::optional<int64_t> axis = {});

Array matmul(const Array& a, const Array& b);
Array clip(const Array& array, double low, double high);
Array abs(const Array& array);
/// Integers become float64 first.
Array sqrt(const Array& array);
Array exp(const Array& array);
Array log(const Array& array);
Array sin(const Array& array);
Array cos(const Array& array);

/// [0, n) or [start, stop), as int64.
Array arange(int64_t n);
Array arange(int64_t start, int64_t stop, int64_t step = 1);
Array linspace(double start, double stop, int64_t num, DType dtype = float32);
Array full(const Shape& shape, double value, DType dtype = float32);
Array one_hot(const Array& labels, int64_t depth, DType dtype = float32);

/// [0, n) as int64, in an order that depends only on `seed`.
Array permutation(int64_t n, uint64_t seed);

/// One side of an operator: an array, or a plain number, which takes the other side's dtype unless
/// it would be truncated or wrap there.
struct Operand {
  Operand(const Array& array) : value(array) {}
  template <Number T>
  Operand(T number) : value(number), is_plain(true) {}

  Array value;
  bool is_plain = false;
};

/// The elementwise op called `op`, such as "Maximum", in a dtype that holds both sides.
Array combine(std::string_view op, const Operand& a, const Operand& b);
/// True division: integers become float32, or float64 if they are 32 bits wide or more.
Array divide(const Operand& a, const Operand& b);

/// Two arrays, or an array and a number in either order.
template <class A, class B>
concept Operands = (std::same_as<A, Array> && (std::same_as<B, Array> || Number<B>)) ||
                   (Number<A> && std::same_as<B, Array>);

}  // namespace sluice::host

namespace sluice {

// Operators on arrays broadcast, and comparisons give arrays of booleans, as NumPy's do.
#define SLUICE_HOST_OPERATOR(symbol, result)      \
  template <class A, class B>                     \
    requires host::Operands<A, B>                 \
  Array operator symbol(const A& a, const B& b) { \
    return result;                                \
  }
SLUICE_HOST_OPERATOR(+, host::combine("Add", a, b))
SLUICE_HOST_OPERATOR(-, host::combine("Sub", a, b))
SLUICE_HOST_OPERATOR(*, host::combine("Mul", a, b))
SLUICE_HOST_OPERATOR(/, host::divide(a, b))
SLUICE_HOST_OPERATOR(%, host::combine("FloorMod", a, b))
SLUICE_HOST_OPERATOR(==, host::combine("Equal", a, b))
SLUICE_HOST_OPERATOR(!=, host::combine("NotEqual", a, b))
SLUICE_HOST_OPERATOR(<, host::combine("Less", a, b))
SLUICE_HOST_OPERATOR(<=, host::combine("LessEqual", a, b))
SLUICE_HOST_OPERATOR(>, host::combine("Greater", a, b))
SLUICE_HOST_OPERATOR(>=, host::combine("GreaterEqual", a, b))
SLUICE_HOST_OPERATOR(&, host::combine("LogicalAnd", a, b))
SLUICE_HOST_OPERATOR(|, host::combine("LogicalOr", a, b))
#undef SLUICE_HOST_OPERATOR

template <std::same_as<Array> A>
Array operator-(const A& a) {
  return host::combine("Mul", a, -1);
}

}  // namespace sluice
