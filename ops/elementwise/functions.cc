// Functions of one number.

#include <numbers>

#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/elementwise/family.h"

namespace sluice {
namespace {

using elementwise::BinaryRule;
using elementwise::formula_op;
using elementwise::gradient_by;
using T = const Tensor&;

OpDef unary(const std::string& name, DTypes allowed, elementwise::UnaryRule rule) {
  return formula_op(name, {"x"}, allowed, rule != nullptr ? gradient_by(rule) : no_gradient);
}

/// Adds the op `name`, whose gradient is the op `nameGrad` of its result `y` and that result's
/// gradient `dy`. `for_y` differentiates the second op in `y`; in `dy` it is linear.
void add_with_gradient_op(OpTable& table, const std::string& name, BinaryRule for_y) {
  const std::string gradient_op = name + "Grad";
  table.add(formula_op(name, {"x"}, kFloats, [gradient_op](Backward& b) {
    b.set(0, [&] { return apply_op(gradient_op, {b.output(), b.grad()}); });
  }));
  OpDef def = formula_op(gradient_op, {"y", "dy"}, kFloats, [gradient_op, for_y](Backward& b) {
    b.set(0, [&] { return for_y(b.input(0), b.input(1), b.output(), b.grad()); });
    b.set(1, [&] { return apply_op(gradient_op, {b.input(0), b.grad()}); });
  });
  table.add(elementwise::without_broadcasting(std::move(def)));
}

Tensor erf_gradient(T x, T, T g) { return g * (2 * std::numbers::inv_sqrtpi) * exp(-square(x)); }

}  // namespace

void add_function_ops(OpTable& table) {
  table.add(unary("Neg", kNumbers, [](T, T, T g) { return -g; }));
  table.add(unary("Abs", kNumbers, [](T x, T, T g) { return g * sign(x); }));
  table.add(unary("Sign", kNumbers, [](T x, T, T) { return zeros_like(x); }));
  table.add(unary("Square", kNumbers, [](T x, T, T g) { return g * (x * 2); }));
  table.add(unary("Floor", kFloats, nullptr));
  table.add(unary("Ceil", kFloats, nullptr));
  table.add(unary("Round", kNumbers, nullptr));
  table.add(formula_op("Rint", {"x"}, kFloats, no_gradient, "Round"));
  table.add(unary("Exp", kFloats, [](T, T z, T g) { return g * z; }));
  table.add(unary("Expm1", kFloats, [](T x, T, T g) { return g * exp(x); }));
  table.add(unary("Log1p", kFloats, [](T x, T, T g) { return g / (x + 1); }));
  table.add(unary("Sin", kFloats, [](T x, T, T g) { return g * cos(x); }));
  table.add(unary("Cos", kFloats, [](T x, T, T g) { return -g * sin(x); }));
  table.add(unary("Tan", kFloats, [](T, T z, T g) { return g * (square(z) + 1); }));
  table.add(unary("Asin", kFloats, [](T x, T, T g) { return g * rsqrt(1 - square(x)); }));
  table.add(unary("Acos", kFloats, [](T x, T, T g) { return -g * rsqrt(1 - square(x)); }));
  table.add(unary("Atan", kFloats, [](T x, T, T g) { return g / (square(x) + 1); }));
  table.add(unary("Sinh", kFloats, [](T x, T, T g) { return g * cosh(x); }));
  table.add(unary("Cosh", kFloats, [](T x, T, T g) { return g * sinh(x); }));
  table.add(unary("Erf", kFloats, erf_gradient));
  table.add(unary("Erfc", kFloats, [](T x, T z, T g) { return erf_gradient(x, z, -g); }));

  OpDef log_op = unary("Log", kFloats, [](T x, T, T g) { return g / x; });
  log_op.stable_form = {"Softmax", "LogSoftmax"};
  table.add(std::move(log_op));

  add_with_gradient_op(table, "Sqrt", [](T y, T, T z, T g) { return -g * z / y; });
  add_with_gradient_op(table, "Rsqrt", [](T y, T dy, T, T g) { return -1.5 * g * dy * square(y); });
  add_with_gradient_op(table, "Reciprocal", [](T y, T dy, T, T g) { return -2 * g * dy * y; });
  add_with_gradient_op(table, "Tanh", [](T y, T dy, T, T g) { return -2 * g * dy * y; });
  add_with_gradient_op(table, "Sigmoid", [](T y, T dy, T, T g) { return g * dy * (1 - 2 * y); });
}

Tensor negative(const Input& x, const std::string& name) { return apply_op("Neg", {x}, {}, name); }
Tensor abs(const Input& x, const std::string& name) { return apply_op("Abs", {x}, {}, name); }
Tensor sign(const Input& x, const std::string& name) { return apply_op("Sign", {x}, {}, name); }
Tensor square(const Input& x, const std::string& name) { return apply_op("Square", {x}, {}, name); }
Tensor sqrt(const Input& x, const std::string& name) { return apply_op("Sqrt", {x}, {}, name); }
Tensor rsqrt(const Input& x, const std::string& name) { return apply_op("Rsqrt", {x}, {}, name); }
Tensor reciprocal(const Input& x, const std::string& name) {
  return apply_op("Reciprocal", {x}, {}, name);
}
Tensor floor(const Input& x, const std::string& name) { return apply_op("Floor", {x}, {}, name); }
Tensor ceil(const Input& x, const std::string& name) { return apply_op("Ceil", {x}, {}, name); }
Tensor round(const Input& x, const std::string& name) { return apply_op("Round", {x}, {}, name); }
Tensor exp(const Input& x, const std::string& name) { return apply_op("Exp", {x}, {}, name); }
Tensor expm1(const Input& x, const std::string& name) { return apply_op("Expm1", {x}, {}, name); }
Tensor log(const Input& x, const std::string& name) { return apply_op("Log", {x}, {}, name); }
Tensor log1p(const Input& x, const std::string& name) { return apply_op("Log1p", {x}, {}, name); }
Tensor sin(const Input& x, const std::string& name) { return apply_op("Sin", {x}, {}, name); }
Tensor cos(const Input& x, const std::string& name) { return apply_op("Cos", {x}, {}, name); }
Tensor tan(const Input& x, const std::string& name) { return apply_op("Tan", {x}, {}, name); }
Tensor asin(const Input& x, const std::string& name) { return apply_op("Asin", {x}, {}, name); }
Tensor acos(const Input& x, const std::string& name) { return apply_op("Acos", {x}, {}, name); }
Tensor atan(const Input& x, const std::string& name) { return apply_op("Atan", {x}, {}, name); }
Tensor sinh(const Input& x, const std::string& name) { return apply_op("Sinh", {x}, {}, name); }
Tensor cosh(const Input& x, const std::string& name) { return apply_op("Cosh", {x}, {}, name); }
Tensor tanh(const Input& x, const std::string& name) { return apply_op("Tanh", {x}, {}, name); }
Tensor erf(const Input& x, const std::string& name) { return apply_op("Erf", {x}, {}, name); }
Tensor erfc(const Input& x, const std::string& name) { return apply_op("Erfc", {x}, {}, name); }
Tensor sigmoid(const Input& x, const std::string& name) {
  return apply_op("Sigmoid", {x}, {}, name);
}

Tensor log_sigmoid(const Input& x, const std::string& name) {
  const OpScope scope(name, "LogSigmoid", {x});
  return negative(nn::softplus(-x), scope.name());
}

Tensor operator-(const Input& x) { return negative(x); }

}  // namespace sluice
