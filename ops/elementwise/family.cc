#include "sluice/ops/elementwise/family.h"

#include <utility>

#include "sluice/core/kernels/elementwise.h"

namespace sluice {

using kernels::StridedView;
using kernels::Walk;

OpDef elementwise_op(std::string name, const std::vector<std::string>& inputs, DTypes allowed,
                     std::function<kernels::BlockFunction(const Binding&)> block) {
  OpDef def{.name = std::move(name), .traits = kElementwise};
  for (const std::string& input : inputs) def.inputs.push_back({input, "T", allowed});
  def.infer = [](Inference& c) { c.output(c.dtype(0), broadcast_inputs(c)); };
  def.bind = [block](const Binding& b) { return bind_elementwise(b, block(b)); };
  def.block = std::move(block);
  def.fuse = elementwise::fuse;
  return def;
}

Shape broadcast_inputs(const OpContext& c) {
  Shape shape = c.shape(0);
  for (int i = 1; i < c.num_inputs(); ++i) shape = broadcast_shapes(shape, c.shape(i));
  return shape;
}

Kernel bind_elementwise(const Binding& b, kernels::BlockFunction function) {
  const Shape& shape = b.output_shape();
  const int64_t size = b.output_size();
  // With nothing to broadcast and too little to share out, a program would be all overhead.
  constexpr int64_t kSmall = 4096;
  bool is_one_call = size <= kSmall;
  for (int i = 0; i < b.num_inputs(); ++i) is_one_call &= b.size(i) == size;
  if (is_one_call) {
    return {[function, size](const KernelArgs& args) {
      function.loop(args.inputs, args.outputs[0], size, function.parameter);
    }};
  }

  kernels::BlockProgram program;
  std::vector<int> operands(b.num_inputs());
  for (int i = 0; i < b.num_inputs(); ++i) {
    const StridedView view = broadcast_view(StridedView::dense(b.shape(i)), shape);
    operands[i] = program.load(Walk(view, b.dtype(i).size()));
  }
  const size_t bytes = b.output_dtype().size();
  const int result = program.call(function, std::move(operands), bytes);
  program.stores.push_back({result, 0, Walk(StridedView::dense(shape), bytes)});
  return elementwise::bind_program(std::move(program), size, b.threads());
}

namespace elementwise {
namespace {

void infer_same_shapes(Inference& c) {
  require(c.num_inputs() > 0, "there must be at least one input");
  Shape shape = c.shape(0);
  for (int i = 1; i < c.num_inputs(); ++i) {
    require(shape.is_compatible_with(c.shape(i)), "the inputs must have one shape, but are ", shape,
            " and ", c.shape(i));
    shape = shape.merge_with(c.shape(i));
  }
  c.output(c.dtype(0), shape);
}

}  // namespace

OpDef formula_op(const std::string& name, const std::vector<std::string>& inputs, DTypes allowed,
                 std::function<void(Backward&)> gradient, const std::string& formula) {
  OpDef def =
      elementwise_op(name, inputs, allowed, [formula = name_or(formula, name)](const Binding& b) {
        const kernels::BlockLoop loop = kernels::formula_loop(formula, b.dtype(0));
        if (loop == nullptr) fail_unsupported(b.dtype(0));
        // The leaky ReLUs' slope is the only parameter that a formula takes.
        return kernels::BlockFunction{loop, b.attr<float>("alpha", 0.2F)};
      });
  def.gradient = std::move(gradient);
  def.simplify = simplify;
  return def;
}

std::function<void(Backward&)> gradient_by(UnaryRule rule) {
  return [rule](Backward& b) { b.set(0, [&] { return rule(b.input(0), b.output(), b.grad()); }); };
}

std::function<void(Backward&)> gradient_by(BinaryRule for_x, BinaryRule for_y) {
  return [for_x, for_y](Backward& b) {
    b.set(0, [&] { return for_x(b.input(0), b.input(1), b.output(), b.grad()); });
    b.set(1, [&] { return for_y(b.input(0), b.input(1), b.output(), b.grad()); });
  };
}

OpDef without_broadcasting(OpDef def) {
  def.infer = infer_same_shapes;
  def.simplify = apply_identities;
  return def;
}

Kernel bind_program(kernels::BlockProgram program, int64_t size, int threads) {
  kernels::BlockRunner runner(std::move(program), size, threads);
  const size_t scratch_bytes = runner.scratch_bytes();
  return {[runner = std::move(runner)](const KernelArgs& args) {
            runner.run(args.inputs, args.outputs, args.scratch(), args.workers);
          },
          scratch_bytes};
}

std::optional<View> view_of(const Flow& flow, const Value& value) {
  const Step* maker = value.producer;
  if (maker == nullptr || value.size() == 0) return std::nullopt;
  // A fill has no `view`, since what it repeats is not its first input.
  if (maker->is("Fill")) return View{{.dims = value.shape}, maker->inputs[1]};
  if (!maker->def->view) return std::nullopt;
  const std::optional<StridedView> view = maker->def->view(flow.binding(*maker), value.index);
  return view ? std::optional(View{*view, maker->inputs[0]}) : std::nullopt;
}

Value* broadcast_to(Flow& flow, Value* value, const Shape& shape) {
  if (value->size() == shape.num_elements()) return flow.reshape(value, shape);
  return flow.add("BroadcastTo", {value, flow.constant(shape.as_list())});
}

}  // namespace elementwise
}  // namespace sluice
