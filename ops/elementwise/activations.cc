#include "sluice/ops/activations.h"

#include "sluice/ops/array.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/elementwise/family.h"

namespace sluice {
namespace {

using elementwise::formula_op;
using T = const Tensor&;

struct Activation {
  std::string name;
  DTypes allowed = kFloats;
  /// Whether its gradient op takes its output, and not its input.
  bool from_output = false;
  /// The derivative of its slope, in what the gradient op takes. Null if that is zero.
  Tensor (*curvature)(T) = nullptr;
};

/// Adds the activation and its gradient op, which multiplies a gradient by its slope.
void add_activation(OpTable& table, const Activation& activation) {
  const auto times_slope = [op = activation.name + "Grad"](const Backward& b, T at) {
    return apply_op(op, {b.grad(), at}, b.attrs().only({"alpha"}));
  };
  table.add(formula_op(activation.name, {"features"}, activation.allowed, [=](Backward& b) {
    b.set(0, [&] { return times_slope(b, activation.from_output ? b.output() : b.input(0)); });
  }));
  OpDef def = formula_op(activation.name + "Grad", {"gradients", "features"}, activation.allowed,
                         [=](Backward& b) {
                           b.set(0, [&] { return times_slope(b, b.input(1)); });
                           b.set(1, [&] {
                             if (activation.curvature == nullptr) return zeros_like(b.input(1));
                             return b.grad() * b.input(0) * activation.curvature(b.input(1));
                           });
                         });
  table.add(elementwise::without_broadcasting(std::move(def)));
}

Tensor one_where_negative(T y) { return cast(y < 0, y.dtype()); }
Tensor softplus_curvature(T x) { return sigmoid(x) * sigmoid(-x); }
Tensor softsign_curvature(T x) { return -2 * sign(x) / pow(abs(x) + 1, 3); }

void infer_bias_add(Inference& c) {
  Shape value = c.shape(0);
  const Shape& bias = c.shape(1);
  require_rank_at_least(value, 2, "the value");
  require(bias.is_compatible_with({value[-1]}),
          "the bias must be a vector as long as the last axis of ", value, ", but is ", bias);
  // In a matrix, the channels come last either way.
  if (value.rank() > 2) require_nhwc(c.attrs());
  if (bias[0] != None) value.set(-1, bias[0]);
  c.output(c.dtype(0), value);
}

}  // namespace

void add_activation_ops(OpTable& table) {
  add_activation(table, {.name = "Relu", .allowed = kNumbers, .from_output = true});
  add_activation(table, {.name = "Relu6", .allowed = kNumbers, .from_output = true});
  add_activation(table, {.name = "LeakyRelu"});
  add_activation(table, {.name = "Elu", .from_output = true, .curvature = one_where_negative});
  add_activation(table, {.name = "Selu", .from_output = true, .curvature = one_where_negative});
  add_activation(table, {.name = "Softplus", .curvature = softplus_curvature});
  add_activation(table, {.name = "Softsign", .curvature = softsign_curvature});

  const auto passed_on = [](T, T, T, T g) { return g; };
  OpDef bias_add = formula_op("BiasAdd", {"value", "bias"}, kNumbers,
                              elementwise::gradient_by(passed_on, passed_on), "Add");
  bias_add.infer = infer_bias_add;
  bias_add.simplify = elementwise::apply_identities;
  table.add(std::move(bias_add));
}

namespace nn {

Tensor relu(const Input& features, const std::string& name) {
  return apply_op("Relu", {features}, {}, name);
}
Tensor relu6(const Input& features, const std::string& name) {
  return apply_op("Relu6", {features}, {}, name);
}
Tensor elu(const Input& features, const std::string& name) {
  return apply_op("Elu", {features}, {}, name);
}
Tensor selu(const Input& features, const std::string& name) {
  return apply_op("Selu", {features}, {}, name);
}
Tensor softplus(const Input& features, const std::string& name) {
  return apply_op("Softplus", {features}, {}, name);
}
Tensor softsign(const Input& features, const std::string& name) {
  return apply_op("Softsign", {features}, {}, name);
}

Tensor leaky_relu(const Input& features, double alpha, const std::string& name) {
  const Input real = features.dtype().is_integer() ? Input(to_float(features)) : features;
  return apply_op("LeakyRelu", {real}, {{"alpha", alpha}}, name);
}

Tensor swish(const Input& features, const std::string& name) {
  const OpScope scope(name, "swish", {features});
  return multiply(features, sigmoid(features), scope.name());
}

Tensor bias_add(const Input& value, const Input& bias, const std::string& name) {
  return apply_op("BiasAdd", {value, bias}, {{"data_format", "NHWC"}}, name);
}

}  // namespace nn
}  // namespace sluice
