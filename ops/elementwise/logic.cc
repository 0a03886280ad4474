// Ops that make or take booleans.

#include "sluice/core/kernels/elementwise.h"
#include "sluice/ops/array.h"
#include "sluice/ops/elementwise/family.h"

namespace sluice {
namespace {

OpDef predicate(const std::string& name, const std::vector<std::string>& inputs, DTypes allowed) {
  OpDef def = elementwise::formula_op(name, inputs, allowed, no_gradient);
  def.infer = [](Inference& c) { c.output(bool_, broadcast_inputs(c)); };
  return def;
}

OpDef connective(const std::string& name, const std::vector<std::string>& inputs) {
  OpDef def = predicate(name, inputs, bool_);
  for (Arg& input : def.inputs) input.type_attr.clear();
  return def;
}

/// Sends each element of the gradient to the operand that it was picked from.
void select_gradient(Backward& b) {
  const Tensor zeros = zeros_like(b.grad());
  b.set(1, [&] { return apply_op(b.op().type(), {b.input(0), b.grad(), zeros}); });
  b.set(2, [&] { return apply_op(b.op().type(), {b.input(0), zeros, b.grad()}); });
}

OpDef select_v2_op() {
  OpDef def = elementwise_op(
      "SelectV2", {"t", "e"}, kNumbers | bool_ | string,
      [](const Binding& b) { return kernels::BlockFunction{kernels::select_loop(b.dtype(1))}; });
  def.inputs.insert(def.inputs.begin(), {"condition", "", bool_});
  def.infer = [](Inference& c) { c.output(c.dtype(1), broadcast_inputs(c)); };
  def.gradient = select_gradient;
  def.simplify = elementwise::simplify;
  return def;
}

void infer_select(Inference& c) {
  require(c.shape(1).is_compatible_with(c.shape(2)), "x and y must have one shape, but are ",
          c.shape(1), " and ", c.shape(2));
  Shape shape = c.shape(1).merge_with(c.shape(2));
  const Shape& condition = c.shape(0);
  if (condition.rank() > 0) {
    const bool picks_rows = condition.rank() == 1 && shape.rank() != 0;
    const Shape implied = picks_rows ? condition.concatenate(shape.slice(1)) : condition;
    require(implied.is_compatible_with(shape), "the condition is ", condition,
            ", but must be a scalar, or have the shape of x or of its first axis; x is ", shape);
    shape = shape.merge_with(implied);
  }
  c.output(c.dtype(1), shape);
}

/// A vector condition lines up with the first axis, where broadcasting would take the last.
void lower_select(Flow& flow, Step& step) {
  Value* condition = step.inputs[0];
  if (condition->shape.rank() == 1 && step.output()->shape.rank() > 1) {
    Shape column = condition->shape;
    while (column.rank() < step.output()->shape.rank()) column.push_back(1);
    condition = flow.reshape(condition, column);
  }
  flow.replace(step.output(), flow.add("SelectV2", {condition, step.inputs[1], step.inputs[2]}));
}

}  // namespace

void add_logic_ops(OpTable& table) {
  for (const char* name : {"Equal", "NotEqual"}) {
    table.add(predicate(name, {"x", "y"}, kNumbers | bool_ | string));
  }
  for (const char* name : {"Less", "LessEqual", "Greater", "GreaterEqual"}) {
    table.add(predicate(name, {"x", "y"}, kNumbers));
  }
  for (const char* name : {"IsNan", "IsInf", "IsFinite"})
    table.add(predicate(name, {"x"}, kFloats));
  table.add(connective("LogicalAnd", {"x", "y"}));
  table.add(connective("LogicalOr", {"x", "y"}));
  table.add(connective("LogicalNot", {"x"}));

  OpDef select_v2 = select_v2_op();
  table.add({.name = "Select",
             .inputs = select_v2.inputs,
             .infer = infer_select,
             .gradient = select_gradient,
             .lower = lower_select});
  table.add(std::move(select_v2));
}

Tensor equal(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Equal", {x, y}, {}, name);
}
Tensor not_equal(const Input& x, const Input& y, const std::string& name) {
  return apply_op("NotEqual", {x, y}, {}, name);
}
Tensor less(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Less", {x, y}, {}, name);
}
Tensor less_equal(const Input& x, const Input& y, const std::string& name) {
  return apply_op("LessEqual", {x, y}, {}, name);
}
Tensor greater(const Input& x, const Input& y, const std::string& name) {
  return apply_op("Greater", {x, y}, {}, name);
}
Tensor greater_equal(const Input& x, const Input& y, const std::string& name) {
  return apply_op("GreaterEqual", {x, y}, {}, name);
}
Tensor logical_and(const Input& x, const Input& y, const std::string& name) {
  return apply_op("LogicalAnd", {x, y}, {}, name);
}
Tensor logical_or(const Input& x, const Input& y, const std::string& name) {
  return apply_op("LogicalOr", {x, y}, {}, name);
}
Tensor logical_not(const Input& x, const std::string& name) {
  return apply_op("LogicalNot", {x}, {}, name);
}
Tensor is_nan(const Input& x, const std::string& name) { return apply_op("IsNan", {x}, {}, name); }
Tensor is_inf(const Input& x, const std::string& name) { return apply_op("IsInf", {x}, {}, name); }
Tensor is_finite(const Input& x, const std::string& name) {
  return apply_op("IsFinite", {x}, {}, name);
}

Tensor logical_xor(const Input& x, const Input& y, const std::string& name) {
  const Tensor either = logical_or(x, y);
  return logical_and(either, logical_not(logical_and(x, y)), name_or(name, "LogicalXor"));
}

Tensor where(const Input& condition, const Input& x, const Input& y, const std::string& name) {
  return apply_op("Select", {condition, x, y}, {}, name);
}
Tensor where_v2(const Input& condition, const Input& x, const Input& y, const std::string& name) {
  return apply_op("SelectV2", {condition, x, y}, {}, name);
}

Tensor operator<(const Input& x, const Input& y) { return less(x, y); }
Tensor operator<=(const Input& x, const Input& y) { return less_equal(x, y); }
Tensor operator>(const Input& x, const Input& y) { return greater(x, y); }
Tensor operator>=(const Input& x, const Input& y) { return greater_equal(x, y); }
Tensor operator&(const Input& x, const Input& y) { return logical_and(x, y, "and"); }
Tensor operator|(const Input& x, const Input& y) { return logical_or(x, y, "or"); }
Tensor operator^(const Input& x, const Input& y) { return logical_xor(x, y, "xor"); }
Tensor operator~(const Input& x) { return logical_not(x); }

}  // namespace sluice
