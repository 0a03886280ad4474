#include "sluice/session/runtime/loop_steps.h"

#include <algorithm>
#include <cstring>

#include "sluice/session/runtime/function.h"

namespace sluice {
namespace {

std::vector<TensorInfo> input_infos(const Binding& c) {
  std::vector<TensorInfo> infos(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) infos[i] = {c.dtype(i), c.shape(i)};
  return infos;
}

std::vector<Array> wrap_inputs(const std::vector<TensorInfo>& infos, const KernelArgs& args) {
  std::vector<Array> arrays(infos.size());
  for (int i = 0; i < std::ssize(infos); ++i)
    arrays[i] = Array::wrap(infos[i].dtype, infos[i].shape, args.in(i));
  return arrays;
}

// One iteration as a function. Its results are the condition, the next values and the exits.
struct Iteration {
  Function function;
  size_t num_carried;
};

Kernel bind_loop(const Binding& c) {
  const auto iteration = std::static_pointer_cast<const Iteration>(c.attr<OpaqueAttr>("iteration"));
  return {[iteration, infos = input_infos(c), num_exits = c.num_outputs()](const KernelArgs& args) {
    std::vector<Array> values = wrap_inputs(infos, args);
    std::vector<Array*> arguments(values.size());
    std::ranges::transform(values, arguments.begin(), [](Array& value) { return &value; });
    std::vector<Array> results(iteration->function.program().results.size());
    const auto take = [&](size_t i) {
      require(results[i].has_value(), "a value of the loop is in a branch that wasn't taken");
      return std::move(results[i]);
    };
    while (true) {
      iteration->function.run(arguments, results, args.run);
      const Array goes_on = take(0);
      require(goes_on.size() == 1, "the condition has shape ", goes_on.shape());
      if (!*goes_on.data<bool>()) break;
      for (size_t i = 0; i < iteration->num_carried; ++i) values[i] = take(1 + i);
      args.run.check_deadline();
    }
    for (int i = 0; i < num_exits; ++i) args.set_output(i, take(1 + iteration->num_carried + i));
  }};
}

Kernel bind_container_op(const Binding& c) {
  const bool is_sized = c.attr<bool>("_is_sized");
  return {[&def = get_op(c.attr<std::string>("_op")), attrs = c.attrs(), infos = input_infos(c),
           is_sized](const KernelArgs& args) {
    std::shared_ptr<Flow>& flow = args.run.containers;
    if (flow == nullptr) flow = std::make_shared<Flow>(Device());
    std::vector<Value*> inputs;
    for (const Array& input : wrap_inputs(infos, args))
      inputs.push_back(flow->constant(input.copy()));
    int i = 0;
    for (const Value* output : flow->add_step(def, std::move(inputs), attrs)) {
      if (is_sized) {
        std::memcpy(args.out(i++), output->value.bytes(), output->value.nbytes());
      } else {
        args.set_output(i++, output->value);
      }
    }
  }};
}

}  // namespace

const OpDef& loop_op() {
  static const OpDef def{
      .name = "_Loop", .traits = kSideEffect | kDataDependentShape, .bind = bind_loop};
  return def;
}

std::vector<Value*> add_loop_step(Flow& flow, const Loop& loop, int num_registers,
                                  const std::vector<Value*>& inputs, Runtime& runtime) {
  Program program;
  program.may_unroll = false;
  program.num_registers = num_registers;
  program.instructions = loop.body;
  std::vector<Value*> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i >= loop.next.size() && inputs[i]->is_constant()) {
      program.presets.push_back({.target = loop.parameters[i], .constant = inputs[i]->value});
    } else {
      program.parameters.push_back({loop.parameters[i]});
      arguments.push_back(inputs[i]);
    }
  }
  program.results.push_back({{loop.condition}});
  for (const Operand& next : loop.next) program.results.push_back({next});
  for (const Operand& exit : loop.exits) program.results.push_back({exit});

  const OpaqueAttr iteration(
      new Iteration{Function(std::move(program), runtime), loop.next.size()});
  const std::vector<TensorInfo> outputs(loop.exits.size(), {.shape = Shape::unknown()});
  return flow.add_exactly(loop_op(), std::move(arguments), {{"iteration", iteration}}, outputs)
      .outputs;
}

std::vector<Value*> add_container_step(Flow& flow, const OpDef& def,
                                       const std::vector<Value*>& inputs, const Attrs& attrs) {
  static const OpDef sized{.name = "_Container", .traits = kSideEffect, .bind = bind_container_op};
  static const OpDef unsized{
      .name = "_Container", .traits = kSideEffect | kDataDependentShape, .bind = bind_container_op};
  Inference inference(attrs, {inputs.begin(), inputs.end()});
  def.infer(inference);
  const bool is_sized = std::ranges::all_of(
      inference.outputs(), [](const TensorInfo& output) { return output.shape == Shape(); });
  const Attrs all = attrs.with({{"_op", def.name}, {"_is_sized", is_sized}});
  return flow.add_exactly(is_sized ? sized : unsized, inputs, all, inference.outputs()).outputs;
}

}  // namespace sluice
