#include "sluice/ops/epilogue.h"

#include <string>

namespace sluice {
namespace {

using kernels::Activation;

/// What `step` adds to `product`, if that is one vector for every row.
Value* bias_added(const Step& step, const Value* product) {
  const bool adds =
      step.is("Add") || step.is("AddV2") ||
      (step.is("BiasAdd") && step.attrs.get<std::string>("data_format", "NHWC") == "NHWC");
  if (!adds || step.output()->shape != product->shape) return nullptr;
  Value* other = step.inputs[step.inputs[0] == product ? 1 : 0];
  const int64_t width = product->shape[-1];
  const bool is_row = other->size() == width && (width == 1 || other->shape[-1] == width);
  return is_row && other != product ? other : nullptr;
}

Activation activation_of(const Step& step) {
  if (step.is("Relu")) return {Activation::kRelu};
  if (step.is("Relu6")) return {Activation::kRelu6};
  if (!step.is("LeakyRelu")) return {};
  // The tile scales negative sums, but a slope above 1 applies to the positive ones.
  const float slope = step.attrs.get<float>("alpha", 0.2F);
  return slope <= 1 ? Activation{Activation::kLeakyRelu, slope} : Activation{};
}

}  // namespace

EpilogueMatch match_epilogue(Flow& flow, Value* product) {
  EpilogueMatch match{.result = product};
  if (const Step* user = product->sole_user()) {
    if (Value* bias = bias_added(*user, product)) {
      match.bias = bias->shape.rank() == 1 ? bias : flow.reshape(bias, {bias->size()});
      match.result = user->output();
    }
  }
  if (const Step* user = match.result->sole_user()) {
    match.activation = activation_of(*user);
    if (match.activation.kind != Activation::kNone) match.result = user->output();
  }
  return match;
}

Attrs with_activation(const Attrs& attrs, Activation activation) {
  return attrs.with({{"activation", int{activation.kind}}, {"slope", activation.slope}});
}

Activation activation_in(const Attrs& attrs) {
  return {static_cast<Activation::Kind>(attrs.get<int64_t>("activation", Activation::kNone)),
          attrs.get<float>("slope", 0)};
}

}  // namespace sluice
