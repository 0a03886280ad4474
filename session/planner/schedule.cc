#include "sluice/session/planner/schedule.h"

#include <algorithm>
#include <ranges>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/memory.h"
#include "sluice/session/planner/storage.h"
#include "sluice/session/runtime/blame.h"
#include "sluice/session/runtime/nan_check.h"

namespace sluice {
namespace {

// Runs each side effect as soon as it can run, in the order of their creation. So a check fails
// early, and a gradient leaves for other machines while the rest are still being computed.
void hasten_side_effects(const Flow& flow, std::vector<Step*>& steps) {
  std::vector<int> first_to_need(flow.num_steps(), flow.num_steps());
  for (const Step* step : std::views::reverse(steps)) {
    int& first = first_to_need[step->id];
    if (step->def->has(kSideEffect)) first = std::min(first, step->id);
    for (const Value* input : step->inputs) {
      if (input->producer == nullptr) continue;
      first_to_need[input->producer->id] = std::min(first_to_need[input->producer->id], first);
    }
  }
  std::ranges::stable_sort(steps, {}, [&](const Step* step) { return first_to_need[step->id]; });
}

// Puts off the steps that change variables, and what follows from them, until all others have run.
// Reads then come before writes, and nearly all that may fail does too.
std::vector<Step*> order_steps(Flow& flow, std::span<const int> updated_arguments) {
  std::vector<bool> is_variable(flow.num_values());
  for (int argument : updated_arguments) is_variable[flow.arguments()[argument]->id] = true;
  std::vector<Step*> steps = flow.sorted_steps();
  hasten_side_effects(flow, steps);
  std::vector<bool> is_late(flow.num_steps());
  for (const Value* next_value : std::span(flow.results()).last(updated_arguments.size())) {
    // The first of the steps that make the value in the variable's own memory.
    const Value* first = next_value;
    while (first->before_update() != nullptr) first = first->before_update();
    const Step* step = first->producer;
    if (step == nullptr || step->def->has(kSideEffect)) continue;
    if (!step->def->has(kElementwise) && !step->def->works_in_place) continue;
    is_late[step->id] = std::ranges::any_of(
        step->inputs, [&](const Value* input) { return is_variable[input->id]; });
  }
  bool effects_are_late = false;
  for (const Step* step : steps) {
    const auto follows_late_step = [&](const Value* input) {
      return input->producer != nullptr && is_late[input->producer->id];
    };
    const bool writes_variable = !step->updated_inputs.empty() && !step->def->has(kSideEffect);
    if (writes_variable || std::ranges::any_of(step->inputs, follows_late_step)) {
      is_late[step->id] = true;
    }
    // Side effects keep their order.
    if (step->def->has(kSideEffect)) is_late[step->id] = effects_are_late |= is_late[step->id];
  }
  std::ranges::stable_partition(steps, [&](const Step* step) { return !is_late[step->id]; });
  return steps;
}

// The time from which no step can fail. A write before then goes to a copy of its variable.
int find_safe_time(const std::vector<Step*>& steps, const PlanOptions& options) {
  int time = static_cast<int>(steps.size());
  while (time > 0 && !options.check_nans && !may_fail(*steps[time - 1])) --time;
  return time;
}

std::string signature_of(const Step& step) {
  std::string text;
  const auto list = [&](const std::vector<Value*>& values) {
    for (const Value* value : values) {
      text += value->dtype == float32 ? "[" : value->dtype.name() + "[";
      for (int64_t size : value->shape)
        text += (text.back() == '[' ? "" : ",") + std::to_string(size);
      text += "] ";
    }
  };
  list(step.inputs);
  text += "-> ";
  list(step.outputs);
  text.pop_back();
  return text;
}

Kernel with_nan_check(Kernel kernel, const Step& step) {
  const auto infos = [](const std::vector<Value*>& values) {
    std::vector<TensorInfo> result(values.size());
    std::ranges::transform(values, result.begin(), [](const Value* value) {
      return TensorInfo{value->dtype, value->shape};
    });
    return result;
  };
  kernel.run = [run = kernel.run, inputs = infos(step.inputs),
                outputs = infos(step.outputs)](const KernelArgs& args) {
    bool is_in_an_input = false;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      is_in_an_input |= has_nan(Array::wrap(inputs[i].dtype, inputs[i].shape, args.in(i)));
    }
    run(args);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      refuse_nan(Array::wrap(outputs[i].dtype, outputs[i].shape, args.out(i)), is_in_an_input);
    }
  };
  return kernel;
}

Kernel copy_kernel(size_t bytes) {
  return {[bytes](const KernelArgs& args) {
    args.workers.for_ranges(
        static_cast<int64_t>(bytes), kernels::kCopyGrainBytes, [&](Range range, int) {
          kernels::copy_bytes(args.out() + range.begin, args.in(0) + range.begin, range.size());
        });
  }};
}

class Scheduler {
 public:
  Scheduler(Flow& flow, std::span<const int> updated_arguments, const PlanOptions& options)
      : flow_(flow),
        options_(options),
        steps_(order_steps(flow, updated_arguments)),
        storage_(flow, steps_, find_safe_time(steps_, options), updated_arguments, plan_),
        task_of_value_(flow.num_values(), -1) {}

  Plan finish() && {
    for (int time = 0; time <= std::ssize(steps_); ++time) {
      if (time == storage_.first_write()) plan_.first_write = plan_.tasks.size();
      for (const Copy& copy : storage_.copies_before(time)) add_copy(copy);
      if (time < std::ssize(steps_)) add_step(*steps_[time], time);
    }
    plan_.places = storage_.resolve(locations_, most_operands_);
    return std::move(plan_);
  }

 private:
  void add_task(Kernel kernel, Plan::Description description, const std::vector<Location>& operands,
                size_t num_inputs) {
    plan_.tasks.push_back({.kernel = std::move(kernel),
                           .first_place = static_cast<int>(locations_.size()),
                           .num_inputs = static_cast<int>(num_inputs),
                           .num_outputs = static_cast<int>(operands.size() - num_inputs - 1)});
    plan_.descriptions.push_back(std::move(description));
    locations_.insert(locations_.end(), operands.begin(), operands.end());
    most_operands_ = std::max(most_operands_, operands.size());
  }

  std::vector<int> tasks_behind(const std::vector<Value*>& values) const {
    std::vector<int> tasks;
    for (const Value* value : values) {
      if (task_of_value_[value->id] >= 0) tasks.push_back(task_of_value_[value->id]);
    }
    return tasks;
  }

  void add_copy(const Copy& copy) {
    if (copy.value->size() == 0) return;
    add_task(
        copy_kernel(byte_size(copy.value->dtype, copy.value->shape)),
        {.op = "_Copy", .signature = cat(copy.value->shape), .needs = tasks_behind({copy.value})},
        {copy.from, copy.to, {}}, 1);
  }

  void add_step(const Step& step, int time) {
    const bool is_sized_by_kernel = step.def->has(kDataDependentShape);
    const auto is_empty = [](const Value* value) { return value->size() == 0; };
    if (storage_.is_view(step)) {
      for (const Value* output : step.outputs)
        task_of_value_[output->id] = task_of_value_[step.inputs[0]->id];
      return;
    }
    if (!is_sized_by_kernel && !step.def->has(kSideEffect) &&
        std::ranges::all_of(step.outputs, is_empty))
      return;

    Kernel kernel = bind(step);
    if (options_.check_nans && !is_sized_by_kernel)
      kernel = with_nan_check(std::move(kernel), step);
    std::vector<Location> operands;
    for (const Value* input : step.inputs) operands.push_back(storage_.location(*input));
    for (const Value* output : step.outputs) operands.push_back(storage_.location(*output));
    for (size_t i = 0; i < step.updated_inputs.size(); ++i) {
      operands[step.updated_inputs[i]] = operands[step.inputs.size() + i];
    }
    operands.push_back(storage_.add_scratch(kernel.scratch_bytes, time, step.origin));

    Plan::Description description{.op = step.def->name,
                                  .origin = step.origin,
                                  .signature = signature_of(step),
                                  .needs = tasks_behind(step.inputs),
                                  .parts = nested_plans(step)};
    for (const Value* output : step.outputs)
      task_of_value_[output->id] = static_cast<int>(plan_.tasks.size());
    add_task(std::move(kernel), std::move(description), operands, step.inputs.size());
  }

  Kernel bind(const Step& step) const {
    try {
      require<errors::UnimplementedError>(step.def->bind != nullptr, "the op has no kernel");
      return step.def->bind(flow_.binding(step));
    } catch (...) {
      rethrow_blaming(step.origin);
    }
  }

  static std::vector<std::shared_ptr<const Plan>> nested_plans(const Step& step) {
    if (!step.attrs.contains(kNestedPlans)) return {};
    return *static_cast<const NestedPlans*>(step.attrs.get<OpaqueAttr>(kNestedPlans).get());
  }

  Flow& flow_;
  const PlanOptions& options_;
  Plan plan_;
  std::vector<Step*> steps_;
  Storage storage_;
  std::vector<int> task_of_value_;
  std::vector<Location> locations_;
  size_t most_operands_ = 0;
};

}  // namespace

bool may_fail(const Step& step) {
  if (step.def->has(kSideEffect | kDataDependentShape)) return true;
  // Arithmetic on floats raises no error, since they have infinities and NaN.
  return step.def->has(kChecksValues) &&
         !(step.def->has(kElementwise) && step.output()->dtype.is_floating());
}

Plan schedule(Flow& flow, std::span<const int> updated_arguments, const PlanOptions& options) {
  return Scheduler(flow, updated_arguments, options).finish();
}

}  // namespace sluice
