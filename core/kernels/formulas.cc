// The maths of each elementwise op, one row each, and the loops that are made from it.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <type_traits>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/core/kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/formulas.cc"
#include <hwy/foreach_target.h>
// Must come after foreach_target.h.
#include "sluice/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE::lanes {
namespace {

/// A formula's last argument, if it takes the loop's parameter.
struct Parameter {
  double value;
};

template <class Formula, class... Operands>
HWY_INLINE auto call(Parameter parameter, Operands... operands) {
  if constexpr (std::invocable<Formula, Operands...>) {
    return Formula()(operands...);
  } else {
    return Formula()(operands..., parameter);
  }
}

/// One element at a time.
template <class Formula, class T, size_t... I>
HWY_FLATTEN void scalar_loop(const void* const* operands, void* out, int64_t count,
                             double parameter) {
  const std::array in{static_cast<const T*>(operands[I])...};
  using Result = decltype(call<Formula>({}, in[I][0]...));
  using Out = std::conditional_t<std::same_as<Result, bool>, bool, T>;
  const auto element = [&](int64_t i) HWY_ATTR { return call<Formula>({parameter}, in[I][i]...); };
  if constexpr (std::integral<T>) {
    simd::generate(static_cast<Out*>(out), count, element);
  } else {
    for (int64_t i = 0; i < count; ++i) static_cast<Out*>(out)[i] = element(i);
  }
}

/// On floats. The tail goes through the same instructions, so an element's bits don't depend on
/// where a block ends.
template <class Formula, class T, size_t... I>
HWY_FLATTEN void vector_loop(const void* const* operands, void* out, int64_t count,
                             double parameter) {
  const hn::ScalableTag<T> d;
  const std::array in{static_cast<const T*>(operands[I])...};
  constexpr bool kCompares = std::same_as<decltype(call<Formula>({}, Lanes<T>(I)...)), Truths<T>>;
  auto* to = static_cast<std::conditional_t<kCompares, bool, T>*>(out);
  int64_t i = 0;
  for (; i + kCount<T> <= count; i += kCount<T>) {
    const auto y = call<Formula>({parameter}, Lanes<T>(hn::LoadU(d, in[I] + i))...);
    if constexpr (kCompares) {
      y.store(to + i);
    } else {
      hn::StoreU(y.v, d, to + i);
    }
  }
  if (const int64_t rest = count - i; rest > 0) {
    const auto y = call<Formula>({parameter}, Lanes<T>(simd::load_partial(d, in[I] + i, rest))...);
    if constexpr (kCompares) {
      bool truths[kCount<T>];
      y.store(truths);
      std::copy_n(truths, rest, to + i);
    } else {
      simd::store_partial(y.v, d, to + i, rest);
    }
  }
}

/// Which loops a formula has.
enum Kind : unsigned {
  /// float32, in vectors.
  kSingle = 1U << 0,
  /// float64, in vectors.
  kDouble = 1U << 1,
  kReal = kSingle | kDouble,
  /// Both kinds of float, an element at a time.
  kLibrary = 1U << 2,
  kInteger = 1U << 3,
  /// Integers, computed without a sign, so that overflow wraps around.
  kWrapping = 1U << 4,
  kBool = 1U << 5,
  kString = 1U << 6,
};

template <unsigned kKinds, class Formula, size_t... I>
BlockLoop loop_for(DType dtype) {
  if constexpr (kKinds & kSingle) {
    if (dtype == float32) return vector_loop<Formula, float, I...>;
  }
  if constexpr (kKinds & kDouble) {
    if (dtype == float64) return vector_loop<Formula, double, I...>;
  }
  if constexpr (kKinds & kLibrary) {
    if (dtype == float32) return scalar_loop<Formula, float, I...>;
    if (dtype == float64) return scalar_loop<Formula, double, I...>;
  }
  if constexpr (kKinds & (kInteger | kWrapping)) {
    using Int32 = std::conditional_t<(kKinds & kWrapping) != 0, uint32_t, int32_t>;
    using Int64 = std::conditional_t<(kKinds & kWrapping) != 0, uint64_t, int64_t>;
    if (dtype == int32) return scalar_loop<Formula, Int32, I...>;
    if (dtype == int64) return scalar_loop<Formula, Int64, I...>;
    if (dtype == uint8) return scalar_loop<Formula, uint8_t, I...>;
  }
  if constexpr (kKinds & kBool) {
    if (dtype == bool_) return scalar_loop<Formula, uint8_t, I...>;
  }
  if constexpr (kKinds & kString) {
    if (dtype == string) return scalar_loop<Formula, std::string_view, I...>;
  }
  return nullptr;
}

struct Row {
  std::string_view name;
  BlockLoop (*loop_for)(DType);
};

template <unsigned kKinds, class Formula>
constexpr Row unary(std::string_view name, Formula) {
  return {name, loop_for<kKinds, Formula, 0>};
}

template <unsigned kKinds, class Formula>
constexpr Row binary(std::string_view name, Formula) {
  return {name, loop_for<kKinds, Formula, 0, 1>};
}

template <std::integral T>
T quotient(T x, T y) {
  require(y != 0, "Integer division by zero");
  // The lowest integer over -1 would trap.
  return std::cmp_equal(y, -1) ? static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x)) : x / y;
}

template <class T>
HWY_INLINE T remainder(T x, T y) {
  if constexpr (std::integral<T>) {
    require(y != 0, "Integer division by zero");
    return std::cmp_equal(y, -1) ? 0 : x % y;
  } else {
    using std::fmod;
    return fmod(x, y);
  }
}

/// Whether rounding `x / y` toward zero went up.
template <class T>
HWY_INLINE auto rounded_up(T rest, T y) {
  return (rest > 0 && y < 0) || (rest < 0 && y > 0);
}

template <std::integral T>
T floor_quotient(T x, T y) {
  return quotient(x, y) - rounded_up(remainder(x, y), y);
}

template <class T>
HWY_INLINE T floor_remainder(T x, T y) {
  const T rest = remainder(x, y);
  if constexpr (std::integral<T>) {
    return rounded_up(rest, y) ? rest + y : rest;
  } else {
    return pick(rounded_up(rest, y), rest + y, rest);
  }
}

template <std::integral T>
T power(T x, T y) {
  require(std::cmp_greater_equal(y, 0), "Integers to negative integer powers are not allowed");
  uint64_t result = 1;
  for (auto factor = static_cast<uint64_t>(x); y != 0; y /= 2, factor *= factor) {
    if (y % 2 != 0) result *= factor;
  }
  return static_cast<T>(result);
}

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluFloor = 1.7580993408473768;

// A row's result is a function of `x`, or of `x` and `y`. A name has more than one row where the
// maths differs between dtypes, and the first with a loop wins.
// clang-format off
#define SLUICE_UNARY(name, kinds, result) \
  unary<kinds>(name, [](auto x) HWY_ATTR { return result; })
#define SLUICE_BINARY(name, kinds, result) \
  binary<kinds>(name, [](auto x, auto y) HWY_ATTR { return result; })
// clang-format on

constexpr Row kFormulas[] = {
    SLUICE_BINARY("Add", kReal | kWrapping, x + y),
    SLUICE_BINARY("Sub", kReal | kWrapping, x - y),
    SLUICE_BINARY("Mul", kReal | kWrapping, (x * y)),
    SLUICE_BINARY("Div", kReal, x / y),
    SLUICE_BINARY("Div", kInteger, quotient(x, y)),
    SLUICE_BINARY("DivNoNan", kReal, pick(y == 0, 0, x / y)),
    SLUICE_BINARY("MulNoNan", kReal, pick(y == 0, 0, (x * y))),
    SLUICE_BINARY("FloorDiv", kReal, floor(x / y)),
    SLUICE_BINARY("FloorDiv", kInteger, floor_quotient(x, y)),
    SLUICE_BINARY("FloorMod", kSingle | kLibrary | kInteger, floor_remainder(x, y)),
    SLUICE_BINARY("Mod", kSingle | kLibrary | kInteger, remainder(x, y)),
    SLUICE_BINARY("Pow", kSingle, pow(x, y)),
    SLUICE_BINARY("Pow", kLibrary, std::pow(x, y)),
    SLUICE_BINARY("Pow", kInteger, power(x, y)),
    SLUICE_BINARY("SquaredDifference", kReal | kWrapping, (x - y) * (x - y)),
    SLUICE_BINARY("Maximum", kReal | kInteger, max(x, y)),
    SLUICE_BINARY("Minimum", kReal | kInteger, min(x, y)),
    SLUICE_BINARY("Atan2", kReal, atan2(x, y)),

    SLUICE_UNARY("Neg", kReal | kWrapping, -x),
    SLUICE_UNARY("Abs", kReal | kInteger, abs(x)),
    SLUICE_UNARY("Sign", kReal | kInteger, pick(x > 0, 1, pick(x == 0 || is_nan(x), 0, -1))),
    SLUICE_UNARY("Square", kReal | kWrapping, (x * x)),
    SLUICE_UNARY("Sqrt", kReal, sqrt(x)),
    SLUICE_UNARY("Rsqrt", kSingle, rsqrt(x)),
    SLUICE_UNARY("Rsqrt", kDouble, 1 / sqrt(x)),
    SLUICE_UNARY("Reciprocal", kReal, 1 / x),
    SLUICE_UNARY("Floor", kReal, floor(x)),
    SLUICE_UNARY("Ceil", kReal, ceil(x)),
    SLUICE_UNARY("Round", kReal, nearbyint(x)),
    SLUICE_UNARY("Round", kWrapping, x),
    SLUICE_UNARY("Exp", kReal, exp(x)),
    SLUICE_UNARY("Expm1", kReal, expm1(x)),
    SLUICE_UNARY("Log", kReal, log(x)),
    SLUICE_UNARY("Log1p", kReal, log1p(x)),
    SLUICE_UNARY("Sin", kReal, turned_sine(x, 0)),
    SLUICE_UNARY("Cos", kReal, turned_sine(x, 1)),
    SLUICE_UNARY("Tan", kReal, turned_sine(x, 0) / turned_sine(x, 1)),
    SLUICE_UNARY("Asin", kReal, asin(x)),
    SLUICE_UNARY("Acos", kReal, acos(x)),
    SLUICE_UNARY("Atan", kReal, atan(x)),
    SLUICE_UNARY("Sinh", kReal, sinh(x)),
    SLUICE_UNARY("Cosh", kReal, half_exp(x) + 0.25 / half_exp(x)),
    SLUICE_UNARY("Erf", kSingle, erf(x)),
    SLUICE_UNARY("Erf", kLibrary, std::erf(x)),
    SLUICE_UNARY("Erfc", kLibrary, std::erfc(x)),
    SLUICE_UNARY("Tanh", kReal, tanh(x)),
    SLUICE_UNARY("Sigmoid", kReal, sigmoid(x)),

    // x is the function's result, and y the gradient that comes back.
    SLUICE_BINARY("SqrtGrad", kReal, 0.5 * y / x),
    SLUICE_BINARY("RsqrtGrad", kReal, -0.5 * y * x * (x * x)),
    SLUICE_BINARY("ReciprocalGrad", kReal, -y*(x* x)),
    SLUICE_BINARY("TanhGrad", kReal, (1 - x * x) * y),
    SLUICE_BINARY("SigmoidGrad", kReal, (1 - x) * x * y),

    SLUICE_UNARY("Relu", kReal | kInteger, relu(x)),
    SLUICE_UNARY("Relu6", kReal | kInteger, pick(x > 6, 6, relu(x))),
    SLUICE_UNARY("Elu", kReal, pick(x < 0, expm1_below_zero(x), x)),
    SLUICE_UNARY("Selu", kReal, pick(x < 0, expm1_below_zero(x) * kSeluFloor, (x * kSeluScale))),
    SLUICE_UNARY("Softplus", kReal, relu(x) + log1p(exp(-abs(x)))),
    SLUICE_UNARY("Softsign", kReal, x / (abs(x) + 1)),
    unary<kReal>("LeakyRelu",
                 [](auto x, Parameter slope) HWY_ATTR {
                   const auto scaled = x * slope.value;
                   return pick(x < scaled, scaled, x);
                 }),

    // x is the gradient that comes back, and y the function's operand or, for the ELUs, its result.
    SLUICE_BINARY("ReluGrad", kReal | kInteger, pick(y > 0, x, 0)),
    SLUICE_BINARY("Relu6Grad", kReal | kInteger, pick(y > 0 && y < 6, x, 0)),
    SLUICE_BINARY("EluGrad", kReal, pick(y < 0, (y + 1) * x, x)),
    SLUICE_BINARY("SeluGrad", kReal, pick(y < 0, y + kSeluFloor, kSeluScale) * x),
    SLUICE_BINARY("SoftplusGrad", kReal, sigmoid(y) * x),
    SLUICE_BINARY("SoftsignGrad", kReal, x / ((abs(y) + 1) * (abs(y) + 1))),
    binary<kReal>("LeakyReluGrad", [](auto x, auto y, Parameter slope)
                                       HWY_ATTR { return pick(y > 0, x, (x * slope.value)); }),

    SLUICE_BINARY("Equal", kReal | kWrapping | kBool | kString, x == y),
    SLUICE_BINARY("NotEqual", kReal | kWrapping | kBool | kString, !(x == y)),
    SLUICE_BINARY("Less", kReal | kInteger, x < y),
    SLUICE_BINARY("LessEqual", kReal | kInteger, x <= y),
    SLUICE_BINARY("Greater", kReal | kInteger, x > y),
    SLUICE_BINARY("GreaterEqual", kReal | kInteger, x >= y),
    SLUICE_UNARY("IsNan", kReal, is_nan(x)),
    SLUICE_UNARY("IsInf", kReal, abs(x) == simd::kInfinity),
    SLUICE_UNARY("IsFinite", kReal, abs(x) < simd::kInfinity),
    SLUICE_BINARY("LogicalAnd", kBool, (x & y) != 0),
    SLUICE_BINARY("LogicalOr", kBool, (x | y) != 0),
    SLUICE_UNARY("LogicalNot", kBool, !x),
};

#undef SLUICE_UNARY
#undef SLUICE_BINARY

}  // namespace

BlockLoop find_formula(std::string_view name, DType dtype) {
  for (const Row& row : kFormulas) {
    if (row.name != name) continue;
    if (const BlockLoop loop = row.loop_for(dtype)) return loop;
  }
  return nullptr;
}

}  // namespace sluice::kernels::HWY_NAMESPACE::lanes

namespace sluice::kernels::HWY_NAMESPACE {
using lanes::find_formula;
}
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(find_formula);

BlockLoop formula_loop(std::string_view name, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_formula)(name, dtype);
}

}  // namespace sluice::kernels
#endif
