// The maths of each elementwise op, one row each, and the loops that are made from it.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <limits>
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

/// A division of integers that is rounded toward zero.
template <class T>
struct Division {
  using Wrapping = std::make_unsigned_t<T>;

  HWY_INLINE T rest() const {
    return static_cast<T>(static_cast<Wrapping>(x) - static_cast<Wrapping>(quotient) * y);
  }
  HWY_INLINE bool rounded_up() const { return int{rest() != 0} & int{(rest() ^ y) < 0}; }

  T x;
  T y;
  T quotient;
};

/// For a formula of a `Division`. Integers don't divide in vectors, but float64 does, and its
/// quotient has the right whole part wherever the operands fit it with a bit to spare.
template <class Formula, class T>
HWY_FLATTEN void dividing_loop(const void* const* operands, void* out, int64_t count,
                               double /*parameter*/) {
  using Wrapping = std::make_unsigned_t<T>;
  // It also leaves out the lowest int32, whose quotient by -1 would trap.
  constexpr T kLargest = std::min<int64_t>(std::numeric_limits<T>::max(), int64_t{1} << 52);

  for (int64_t first = 0; first < count; first += simd::kBatch) {
    const T* x = static_cast<const T*>(operands[0]) + first;
    const T* y = static_cast<const T*>(operands[1]) + first;
    T* to = static_cast<T*>(out) + first;
    Wrapping misfits = count - first < simd::kBatch;
    if (misfits == 0) {
      for (int64_t i = 0; i < simd::kBatch; ++i) {
        misfits |= y[i] == 0;
        misfits |= max(x[i], y[i]) > kLargest;
        misfits |= min(x[i], y[i]) < -kLargest;
      }
    }
    if (misfits == 0) {
      simd::generate(to, simd::kBatch, [=](int64_t i) HWY_ATTR {
        const auto quotient = static_cast<T>(static_cast<double>(x[i]) / static_cast<double>(y[i]));
        return Formula()(Division<T>{x[i], y[i], quotient});
      });
    } else {
      for (int64_t i = 0; i < std::min(count - first, simd::kBatch); ++i) {
        require(y[i] != 0, "Integer division by zero");
        const T quotient = std::cmp_equal(y[i], -1) ? -static_cast<Wrapping>(x[i]) : x[i] / y[i];
        to[i] = Formula()(Division<T>{x[i], y[i], quotient});
      }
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
  kInteger = 1U << 2,
  /// Integers, computed without a sign, so that overflow wraps around.
  kWrapping = 1U << 3,
  kBool = 1U << 4,
  kString = 1U << 5,
};

template <unsigned kKinds, class Formula, size_t... I>
BlockLoop loop_for(DType dtype) {
  if constexpr (kKinds & kSingle) {
    if (dtype == float32) return vector_loop<Formula, float, I...>;
  }
  if constexpr (kKinds & kDouble) {
    if (dtype == float64) return vector_loop<Formula, double, I...>;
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

template <class Formula>
constexpr Row dividing(std::string_view name, Formula) {
  return {name, [](DType dtype) -> BlockLoop {
            if (dtype == int32) return dividing_loop<Formula, int32_t>;
            if (dtype == int64) return dividing_loop<Formula, int64_t>;
            return dtype == uint8 ? dividing_loop<Formula, uint8_t> : nullptr;
          }};
}

template <class T>
HWY_INLINE Lanes<T> floor_remainder(Lanes<T> x, Lanes<T> y) {
  const Lanes<T> rest = fmod(x, y);
  return pick((rest > 0 && y < 0) || (rest < 0 && y > 0), rest + y, rest);
}

template <std::integral T>
T power(T x, T y) {
  require(std::cmp_greater_equal(y, 0), "Integers to negative integer powers are not allowed");
  uint64_t result = 1;
  for (auto factor = static_cast<uint64_t>(x); y != 0; y >>= 1, factor *= factor) {
    result *= 1 + (factor - 1) * (y & 1);  // A branch on the bit couldn't be predicted.
  }
  return static_cast<T>(result);
}

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluFloor = 1.7580993408473768;

// A row's result is a function of `x`, of `x` and `y`, or of their `division`. A name has more than
// one row where the maths differs between dtypes, and the first with a loop wins.
// clang-format off
#define SLUICE_UNARY(name, kinds, result) \
  unary<kinds>(name, [](auto x) HWY_ATTR { return result; })
#define SLUICE_BINARY(name, kinds, result) \
  binary<kinds>(name, [](auto x, auto y) HWY_ATTR { return result; })
#define SLUICE_DIVIDING(name, result) \
  dividing(name, [](auto division) HWY_ATTR { return result; })
// clang-format on

constexpr Row kFormulas[] = {
    SLUICE_BINARY("Add", kReal | kWrapping, x + y),
    SLUICE_BINARY("Sub", kReal | kWrapping, x - y),
    SLUICE_BINARY("Mul", kReal | kWrapping, (x * y)),
    SLUICE_BINARY("Div", kReal, x / y),
    SLUICE_DIVIDING("Div", division.quotient),
    SLUICE_BINARY("DivNoNan", kReal, pick(y == 0, 0, x / y)),
    SLUICE_BINARY("MulNoNan", kReal, pick(y == 0, 0, (x * y))),
    SLUICE_BINARY("FloorDiv", kReal, floor(x / y)),
    SLUICE_DIVIDING("FloorDiv", division.quotient - division.rounded_up()),
    SLUICE_BINARY("FloorMod", kReal, floor_remainder(x, y)),
    SLUICE_DIVIDING("FloorMod", division.rest() + pick(division.rounded_up(), division.y, 0)),
    SLUICE_BINARY("Mod", kReal, fmod(x, y)),
    SLUICE_DIVIDING("Mod", division.rest()),
    SLUICE_BINARY("Pow", kReal, pow(x, y)),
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
    SLUICE_UNARY("Erf", kReal, erf(x)),
    SLUICE_UNARY("Erfc", kReal, erfc(x)),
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
#undef SLUICE_DIVIDING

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
