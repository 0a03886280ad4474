// The planner's algebra. For finite operands, no rule moves a result by more than rounding.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "sluice/ops/elementwise/family.h"

namespace sluice::elementwise {
namespace {

using kernels::StridedView;

bool is_uniform(const Array& array) {
  const size_t element = array.dtype().size();
  return std::memcmp(array.bytes(), array.bytes() + element, array.nbytes() - element) == 0;
}

/// If `view` fills `shape` by broadcasting the whole of a buffer, the shape of that buffer.
std::optional<Shape> shape_before_broadcast(StridedView view, Shape shape) {
  // A tiling's view has axes of size 1 that its result lacks.
  int axis = 0;
  for (int i = 0; i < view.dims.rank(); ++i) {
    if (view.dims[i] == 1) continue;
    while (axis < shape.rank() && shape[axis] == 1) ++axis;
    if (axis == shape.rank() || shape[axis] != view.dims[i]) return std::nullopt;
    if (view.strides[i] == 0) {
      view.dims.set(i, 1);
      shape.set(axis, 1);
    }
    ++axis;
  }
  return view.is_contiguous() ? std::optional(shape) : std::nullopt;
}

/// The scalar that every element of `value` is known to be, or no array.
Array uniform_element(const Flow& flow, const Value* value) {
  if (const std::optional<View> view = view_of(flow, *value)) value = view->source;
  if (!value->is_constant() || value->size() == 0 || !is_uniform(value->value)) return {};
  return value->value.reshape({-1})[0].copy();
}

std::optional<double> number_in(const Flow& flow, const Value* value) {
  const Array element = uniform_element(flow, value);
  return element.has_value() ? std::optional(element.astype(float64).item<double>()) : std::nullopt;
}

/// The smallest value that broadcasts to `value`, as far as can be seen.
Value* before_broadcast(Flow& flow, Value* value) {
  if (value->size() <= 1) return value;
  if (const Array element = uniform_element(flow, value); element.has_value()) {
    return flow.constant(element);
  }
  const std::optional<View> view = view_of(flow, *value);
  if (!view) return value;
  Value* source = view->source;
  if (source->size() == 1) return flow.reshape(source, {});
  const std::optional<Shape> shape = shape_before_broadcast(*view, value->shape);
  const bool is_smaller = source->size() < value->size();
  return is_smaller && shape && shape->num_elements() == source->size()
             ? flow.reshape(source, *shape)
             : value;
}

// Each rule gives a value that broadcasts to the step's output, or null.

Value* added(Flow& flow, const Step& step) {
  for (const int i : {0, 1}) {
    Value* other = step.inputs[1 - i];
    if (number_in(flow, step.inputs[i]) == 0) return other;
    if (const Step* negation = step.inputs[i]->made_by("Neg")) {
      return flow.add("Sub", {other, negation->inputs[0]});
    }
  }
  return nullptr;
}

Value* subtracted(Flow& flow, const Step& step) {
  return number_in(flow, step.inputs[1]) == 0 ? step.inputs[0] : nullptr;
}

Value* multiplied(Flow& flow, const Step& step) {
  if (number_in(flow, step.inputs[1]) == 1) return step.inputs[0];
  return number_in(flow, step.inputs[0]) == 1 ? step.inputs[1] : nullptr;
}

/// Only a power of two has an exact reciprocal. With any other, `floor(x / x)` might become 0.
Value* divided(Flow& flow, const Step& step) {
  const std::optional<double> divisor = number_in(flow, step.inputs[1]);
  if (divisor == 1) return step.inputs[0];
  if (!step.output()->dtype.is_floating()) return nullptr;
  int exponent = 0;
  if (!divisor || std::frexp(*divisor, &exponent) != 0.5 || std::abs(exponent) > 100)
    return nullptr;
  const Array reciprocal = Array(1 / *divisor).astype(step.output()->dtype);
  return flow.add("Mul", {step.inputs[0], flow.constant(reciprocal)});
}

Value* raised(Flow& flow, const Step& step) {
  Value* x = step.inputs[0];
  const std::optional<double> exponent = number_in(flow, step.inputs[1]);
  if (exponent == 1) return x;
  if (exponent == 2) return flow.add("Square", {x});
  if (exponent == 3) return flow.add("Mul", {flow.add("Square", {x}), x});
  if (exponent == 4) return flow.add("Square", {flow.add("Square", {x})});
  if (!x->dtype.is_floating()) return nullptr;
  if (exponent == 0.5) return flow.add("Sqrt", {x});
  if (exponent == -0.5) return flow.add("Rsqrt", {x});
  return exponent == -1 ? flow.add("Reciprocal", {x}) : nullptr;
}

Value* negated(Flow& /*flow*/, const Step& step) {
  const Step* inner = step.inputs[0]->made_by("Neg");
  return inner != nullptr ? inner->inputs[0] : nullptr;
}

Value* converted(Flow& /*flow*/, const Step& step) {
  return step.inputs[0]->dtype == step.output()->dtype ? step.inputs[0] : nullptr;
}

Value* selected(Flow& flow, const Step& step) {
  const std::optional<double> condition = number_in(flow, step.inputs[0]);
  return condition ? step.inputs[*condition != 0 ? 1 : 2] : nullptr;
}

Value* summed(Flow& flow, const Step& step) {
  std::vector<Value*> terms = step.inputs;
  std::erase_if(terms, [&](Value* term) { return number_in(flow, term) == 0; });
  if (terms.size() <= 1) return terms.empty() ? step.inputs[0] : terms[0];
  return terms.size() < step.inputs.size() ? flow.add("AddN", terms) : nullptr;
}

struct Rule {
  std::string_view op;
  Value* (*apply)(Flow&, const Step&);
};

constexpr Rule kRules[] = {
    {"Add", added},       {"AddV2", added}, {"BiasAdd", added},     {"Sub", subtracted},
    {"Mul", multiplied},  {"Pow", raised},  {"Neg", negated},       {"Cast", converted},
    {"RealDiv", divided}, {"AddN", summed}, {"SelectV2", selected},
};

bool replace_output(Flow& flow, const Step& step, Value* replacement) {
  if (replacement == nullptr) return false;
  flow.replace(step.output(), broadcast_to(flow, replacement, step.output()->shape));
  return true;
}

}  // namespace

bool apply_identities(Flow& flow, Step& step) {
  const Rule* rule = std::ranges::find(kRules, step.def->name, &Rule::op);
  return rule != std::end(kRules) && replace_output(flow, step, rule->apply(flow, step));
}

bool simplify(Flow& flow, Step& step) {
  if (step.output()->size() == 0) return false;
  if (apply_identities(flow, step)) return true;
  std::vector<Value*> inputs = step.inputs;
  for (Value*& input : inputs) input = before_broadcast(flow, input);
  if (inputs == step.inputs) return false;
  return replace_output(flow, step, flow.add_step(*step.def, inputs, step.attrs)[0]);
}

}  // namespace sluice::elementwise
