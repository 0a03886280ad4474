#include "sluice/session/planner/hoisting.h"

#include <algorithm>

namespace sluice {
namespace {

// Prepared weights stay in memory, so a step that makes much more than it takes stays where it is.
constexpr int64_t kMostGrowth = 8;
constexpr int64_t kSmallSize = 1 << 16;

bool may_hoist(const Step& step) {
  if (!step.def->is_repeatable()) return false;
  int64_t allowed = kSmallSize;
  for (const Value* input : step.inputs) allowed += kMostGrowth * input->size();
  return std::ranges::all_of(step.outputs,
                             [&](const Value* output) { return output->size() <= allowed; });
}

}  // namespace

std::optional<Flow> hoist_weight_preparation(Flow& flow) {
  Flow hoisted(flow.device());
  std::vector<Value*> copies(flow.num_values());
  for (const Value* argument : flow.arguments()) {
    Value* copy = hoisted.add_argument(argument->dtype, argument->shape);
    if (argument->is_steady) copies[argument->id] = copy;
  }
  const auto is_hoisted = [&](const Value* value) { return copies[value->id] != nullptr; };

  std::vector<Value*> prepared;
  for (const Step* step : flow.sorted_steps()) {
    const auto is_fixed = [&](const Value* input) {
      return is_hoisted(input) || input->is_constant();
    };
    if (!may_hoist(*step) || !std::ranges::all_of(step->inputs, is_fixed)) {
      for (Value* input : step->inputs) {
        // A reshape is free where it is, and would be a copy if it were handed over.
        while (input->producer != nullptr && input->producer->def->has(kReshapes))
          input = input->producer->inputs[0];
        if (is_hoisted(input) && input->producer != nullptr) prepared.push_back(input);
      }
      continue;
    }
    std::vector<Value*> inputs;
    for (const Value* input : step->inputs) {
      inputs.push_back(is_hoisted(input) ? copies[input->id] : hoisted.constant(input->value));
    }
    std::vector<TensorInfo> outputs;
    for (const Value* output : step->outputs) outputs.push_back({output->dtype, output->shape});
    hoisted.set_origin(step->origin);
    for (Value* copy :
         hoisted.add_exactly(*step->def, std::move(inputs), step->attrs, outputs).outputs) {
      copies[step->outputs[copy->index]->id] = copy;
    }
  }
  if (prepared.empty()) return std::nullopt;

  for (Value* value : prepared) {
    if (copies[value->id]->is_result) continue;
    hoisted.add_result(copies[value->id]);
    flow.replace(value, flow.add_argument(value->dtype, value->shape));
  }
  return hoisted;
}

}  // namespace sluice
