// Ops that combine two or more numbers.

#include "sluice/core/kernels/elementwise.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/elementwise/family.h"

namespace sluice {
namespace {

using elementwise::formula_op;
using elementwise::gradient_by;
using T = const Tensor&;

Tensor passed_on(T, T, T, T g) { return g; }

/// `g` where `chosen` holds, and zero elsewhere.
Tensor masked(T chosen, T g) { return where(chosen, g, zeros_like(g)); }
Tensor masked_out(T chosen, T g) { return where(chosen, zeros_like(g), g); }

Tensor exponent_gradient(T x, T, T z, T g) {
  // A base that has no logarithm gives the exponent no gradient.
  return g * z * log(where(x > 0, x, ones_like(x)));
}

OpDef binary(const std::string& name, DTypes allowed, std::function<void(Backward&)> gradient,
             const std::string& formula = {}) {
  return formula_op(name, {"x", "y"}, allowed, std::move(gradient), formula);
}

/// An op that has no result for some integers.
OpDef checked(OpDef def) {
  def.traits |= kChecksValues;
  return def;
}

OpDef add_n_op() {
  OpDef def = elementwise_op("AddN", {"inputs"}, kNumbers, [](const Binding& b) {
    return kernels::BlockFunction{kernels::add_n_loop(b.dtype(0)),
                                  static_cast<double>(b.num_inputs())};
  });
  def.inputs[0].count_attr = "N";
  def.gradient = [](Backward& b) {
    for (int i = 0; i < b.num_inputs(); ++i) b.set(i, [&] { return b.grad(); });
  };
  return elementwise::without_broadcasting(std::move(def));
}

/// The dtype that two operands will share: a tensor's, if either is one.
DType shared_dtype(const Input& x, const Input& y) {
  if (!x.is_host()) return x.dtype();
  return !y.is_host() || y.dtype().is_floating() ? y.dtype() : x.dtype();
}

}  // namespace

void add_arithmetic_ops(OpTable& table) {
  const auto of_sum = gradient_by(passed_on, passed_on);
  const auto of_quotient = gradient_by([](T, T y, T, T g) { return g / y; },
                                       [](T, T y, T z, T g) { return g * (-z / y); });
  table.add(binary("Add", kNumbers, of_sum));
  table.add(binary("AddV2", kNumbers, of_sum, "Add"));
  table.add(binary("Sub", kNumbers, gradient_by(passed_on, [](T, T, T, T g) { return -g; })));
  table.add(binary(
      "Mul", kNumbers,
      gradient_by([](T, T y, T, T g) { return g * y; }, [](T x, T, T, T g) { return g * x; })));
  table.add(binary("MulNoNan", kFloats,
                   gradient_by([](T, T y, T, T g) { return multiply_no_nan(g, y); },
                               [](T x, T, T, T g) { return multiply_no_nan(x, g); })));
  table.add(checked(binary("RealDiv", kNumbers, of_quotient, "Div")));
  table.add(binary("DivNoNan", kFloats,
                   gradient_by([](T, T y, T, T g) { return div_no_nan(g, y); },
                               [](T, T y, T z, T g) { return g * div_no_nan(-z, y); })));
  table.add(checked(binary("Div", kNumbers, of_quotient)));
  table.add(checked(binary("TruncateDiv", kIndices | uint8, no_gradient, "Div")));
  table.add(checked(binary("FloorDiv", kNumbers, no_gradient)));
  table.add(checked(binary("Mod", kNumbers, no_gradient)));
  table.add(checked(binary("TruncateMod", kNumbers, no_gradient, "Mod")));
  table.add(checked(binary("FloorMod", kNumbers, gradient_by(passed_on, [](T x, T y, T, T g) {
                             return -g * floordiv(x, y);
                           }))));
  table.add(checked(binary(
      "Pow", kNumbers,
      gradient_by([](T x, T y, T, T g) { return g * y * pow(x, y - 1); }, exponent_gradient))));
  table.add(binary("SquaredDifference", kNumbers,
                   gradient_by([](T x, T y, T, T g) { return 2 * g * (x - y); },
                               [](T x, T y, T, T g) { return -(2 * g * (x - y)); })));
  // On a tie, the first operand takes the whole gradient.
  table.add(binary("Maximum", kNumbers,
                   gradient_by([](T x, T y, T, T g) { return masked(x >= y, g); },
                               [](T x, T y, T, T g) { return masked_out(x >= y, g); })));
  table.add(binary("Minimum", kNumbers,
                   gradient_by([](T x, T y, T, T g) { return masked(x <= y, g); },
                               [](T x, T y, T, T g) { return masked_out(x <= y, g); })));
  table.add(formula_op("Atan2", {"y", "x"}, kFloats,
                       gradient_by([](T y, T x, T, T g) { return g * x / (x * x + y * y); },
                                   [](T y, T x, T, T g) { return -g * y / (x * x + y * y); })));
  table.add(add_n_op());
}

Tensor add(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Add", {x, y}, {}, name);
}
Tensor subtract(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Sub", {x, y}, {}, name);
}
Tensor multiply(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Mul", {x, y}, {}, name);
}
Tensor realdiv(const Input& x, const Input& y, const std::string& name) {
  return apply_op("RealDiv", {x, y}, {}, name);
}
Tensor div_no_nan(const Input& x, const Input& y, const std::string& name) {
  return apply_op("DivNoNan", {x, y}, {}, name_or(name, "div_no_nan"));
}
Tensor multiply_no_nan(const Input& x, const Input& y, const std::string& name) {
  return apply_op("MulNoNan", {x, y}, {}, name_or(name, "multiply_no_nan"));
}
Tensor floordiv(const Input& x, const Input& y, const std::string& name) {
  return apply_op("FloorDiv", {x, y}, {}, name_or(name, "floordiv"));
}
Tensor floormod(const Input& x, const Input& y, const std::string& name) {
  return apply_op("FloorMod", {x, y}, {}, name);
}
Tensor mod(const Input& x, const Input& y, const std::string& name) { return floormod(x, y, name); }
Tensor pow(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Pow", {x, y}, {}, name);
}
Tensor squared_difference(const Input& x, const Input& y, const std::string& name) {
  return apply_op("SquaredDifference", {x, y}, {}, name);
}
Tensor maximum(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Maximum", {x, y}, {}, name);
}
Tensor minimum(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Minimum", {x, y}, {}, name);
}
Tensor atan2(const Input& y, const Input& x, const std::string& name) {
  return apply_op("Atan2", {y, x}, {}, name);
}

Tensor divide(const Input& x, const Input& y, const std::string& name) {
  const DType dtype = shared_dtype(x, y);
  // Mismatched tensors go on as they are, for the op to refuse.
  const bool mismatched = !x.is_host() && !y.is_host() && x.dtype() != y.dtype();
  if (!dtype.is_integer() || mismatched) return realdiv(x, y, name_or(name, "truediv"));
  const OpScope scope(name, "truediv", {x, y});
  const DType real = dtype == uint8 ? float32 : float64;
  const Tensor numerator = x.is_host() ? x.to_tensor(real, "x") : cast(x, real);
  const Tensor denominator = y.is_host() ? y.to_tensor(real, "y") : cast(y, real);
  return realdiv(numerator, denominator, scope.name());
}
Tensor truediv(const Input& x, const Input& y, const std::string& name) {
  return divide(x, y, name);
}
Tensor div(const Input& x, const Input& y, const std::string& name) {
  return (shared_dtype(x, y).is_integer() ? floordiv : realdiv)(x, y, name_or(name, "div"));
}

Tensor add_n(const std::vector<Tensor>& inputs, const std::string& name, CallSite) {
  require(!inputs.empty(), "add_n needs at least one tensor");
  if (inputs.size() == 1) return name.empty() ? inputs[0] : identity(inputs[0], name);
  return apply_op("AddN", {inputs.begin(), inputs.end()}, {}, name);
}

Tensor clip_by_value(const Input& t, const Input& clip_value_min, const Input& clip_value_max,
                     const std::string& name) {
  // A table's gradient stays sparse, as in TensorFlow.
  if (auto rows = t.is_host() ? std::nullopt : IndexedSlices::behind(t.to_tensor())) {
    rows->values = clip_by_value(rows->values, clip_value_min, clip_value_max, name);
    return rows->to_tensor();
  }
  const OpScope scope(name, "clip_by_value", {t, clip_value_min, clip_value_max});
  const Tensor values = convert_to_tensor(t, {}, "t");
  const Tensor clipped = maximum(minimum(values, clip_value_max), clip_value_min, scope.name());
  require(clipped.shape().is_compatible_with(values.shape()), "clip_by_value: the bounds stretch ",
          values.shape(), " to ", clipped.shape());
  return clipped;
}

Tensor operator+(const Input& x, const Input& y) { return add(x, y, "add"); }
Tensor operator-(const Input& x, const Input& y) { return subtract(x, y, "sub"); }
Tensor operator*(const Input& x, const Input& y) { return multiply(x, y, "mul"); }
Tensor operator/(const Input& x, const Input& y) { return divide(x, y); }
Tensor operator%(const Input& x, const Input& y) { return floormod(x, y, "mod"); }
Tensor& operator+=(Tensor& x, const Input& y) { return x = x + y; }
Tensor& operator-=(Tensor& x, const Input& y) { return x = x - y; }
Tensor& operator*=(Tensor& x, const Input& y) { return x = x * y; }
Tensor& operator/=(Tensor& x, const Input& y) { return x = x / y; }

}  // namespace sluice
