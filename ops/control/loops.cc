// The ops that frame a loop, and the functions that build loops. The planner and the gradient
// builder treat a loop as a whole, so these ops have neither kernels nor rules of much interest.

#include "sluice/graph/control/loop_builder.h"
#include "sluice/ops/array.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/size_along.h"

namespace sluice {
namespace {

void infer_enter(Inference& c) {
  if (c.attr<bool>("is_constant", false)) {
    c.outputs().push_back(c.input(0));
  } else {
    // A graph file doesn't say which sizes of a loop variable stay; `while_loop` adds that.
    c.output(c.dtype(0), Shape::of_rank(c.shape(0).rank()));
  }
}

void infer_condition(Inference& c) {
  require(c.shape(0).is_compatible_with({}), "a loop's condition must be a scalar, not of shape ",
          c.shape(0));
  c.output(bool_, {});
}

// For `gradients` inside a body, with respect to something outside it.
void pass_gradient(Backward& b) {
  b.set(0, [&] { return b.grad(); });
}

// Goes through the rows of `elems` with a state, and stacks what each step gives as its next state.
Tensor stack_steps(const Tensor& elems, DType dtype, const Tensor& initial,
                   const std::function<Tensor(const Tensor&, const Tensor&)>& step) {
  const Tensor rows = convert_to_tensor(size_along(elems, 0));
  const TensorArray inputs = TensorArray(elems.dtype(), {.size = rows}).unstack(elems);
  const auto [count, last, outputs] =
      while_loop([&](const Tensor& i, const Tensor&, const TensorArray&) { return i < rows; },
                 [&](const Tensor& i, const Tensor& state, const TensorArray& results) {
                   const Tensor result = step(state, inputs.read(i));
                   return std::tuple(i + 1, initial ? result : state, results.write(i, result));
                 },
                 std::tuple(0, initial ? initial : rows, TensorArray(dtype, {.size = rows})));
  return outputs.stack();
}

}  // namespace

void add_loop_ops(OpTable& table) {
  for (const std::string prefix : {"", "Ref"}) {
    table.add({.name = prefix + "Enter",
               .inputs = {{"data", "T"}},
               .traits = kEntersLoop | kForwards,
               .infer = infer_enter,
               .gradient = pass_gradient});
    for (const auto& [name, trait] :
         {std::pair{"NextIteration", kRepeatsLoop}, {"Exit", kLeavesLoop}}) {
      table.add({.name = prefix + name,
                 .inputs = {{"data", "T"}},
                 .traits = trait | kForwards,
                 .infer = infer_like_input,
                 .gradient = pass_gradient});
    }
  }
  table.add({.name = "LoopCond",
             .inputs = {{"input", "", bool_}},
             .traits = kDecidesLoop | kForwards,
             .infer = infer_condition,
             .gradient = no_gradient});
}

Tensors while_loop(const std::function<Tensor(const Tensors&)>& cond,
                   const std::function<Tensors(const Tensors&)>& body,
                   const std::vector<Input>& loop_vars, const WhileOptions& options) {
  const OpScope scope(options.name, "while", loop_vars);
  const std::vector<Shape>& given = options.shape_invariants;
  require(given.empty() || given.size() == loop_vars.size(), "there are ", given.size(),
          " shape_invariants for ", loop_vars.size(), " loop variables");
  Tensors initial;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < loop_vars.size(); ++i) {
    const Shape& first = initial.emplace_back(convert_to_tensor(loop_vars[i])).shape();
    shapes.push_back(given.empty() ? first : given[i]);
    require(first.is_compatible_with(shapes[i]), "loop variable ", i, " has shape ", first,
            ", not its invariant ", shapes[i]);
  }
  if (!options.maximum_iterations.is_given())
    return LoopBuilder().build(initial, shapes, cond, body);

  const Tensor limit = convert_to_tensor(options.maximum_iterations, {}, "maximum_iterations");
  initial.push_back(zeros_like(limit));
  shapes.emplace_back();
  const auto without_count = [](const Tensors& all) { return Tensors(all.begin(), all.end() - 1); };
  return without_count(LoopBuilder().build(
      initial, shapes,
      [&](const Tensors& now) {
        const Tensor has_time = now.back() < limit;
        return logical_and(has_time, cond(without_count(now)));
      },
      [&](const Tensors& now) {
        Tensors next = body(without_count(now));
        next.push_back(now.back() + 1);
        return next;
      }));
}

Tensor map_fn(const std::function<Tensor(const Tensor&)>& fn, const Input& elems, DType dtype,
              const std::string& name) {
  const OpScope scope(name, "map", {elems});
  return stack_steps(convert_to_tensor(elems), dtype.is_valid() ? dtype : elems.dtype(), {},
                     [&](const Tensor& /*state*/, const Tensor& row) { return fn(row); });
}

Tensor scan(const std::function<Tensor(const Tensor&, const Tensor&)>& fn, const Input& elems,
            const Input& initializer, const std::string& name) {
  const OpScope scope(name, "scan", {elems, initializer});
  const Tensor rows = convert_to_tensor(elems);
  return stack_steps(rows, initializer.dtype(), convert_to_tensor(initializer), fn);
}

}  // namespace sluice
