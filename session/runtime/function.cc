#include "sluice/session/runtime/function.h"

#include <optional>

#include "sluice/session/planner/rewrite.h"
#include "sluice/session/planner/schedule.h"
#include "sluice/session/planner/slicing.h"

namespace sluice {
namespace {

constexpr size_t kMostPlans = 128;

}  // namespace

// Either a plan, or two stages.
struct Function::Specialization {
  std::vector<TensorInfo> arguments;
  std::shared_ptr<const Plan> plan;
  std::unique_ptr<const Function> head;
  std::unique_ptr<const Function> tail;
};

Function::Function(Program program, Runtime& runtime)
    : program_(std::move(program)), runtime_(runtime), specializations_(kMostPlans) {}

Function::~Function() = default;

std::shared_ptr<const Function::Specialization> Function::find(
    std::span<Array* const> arguments) const {
  uint64_t hash = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Array& argument = *arguments[i];
    hash = mix_hash(hash, argument.size());
    if (program_.parameters[i].is_keyed && argument.dtype() != string) {
      for (std::byte byte : std::span(argument.bytes(), argument.nbytes())) {
        hash = mix_hash(hash, std::to_integer<uint64_t>(byte));
      }
    }
  }
  const auto matches = [&](const Specialization& known) {
    return std::ranges::equal(
        known.arguments, arguments, [](const TensorInfo& info, const Array* argument) {
          return info.dtype == argument->dtype() && info.shape == argument->shape() &&
                 (!info.value.has_value() || identical(info.value, *argument));
        });
  };
  return specializations_.find_or_make(hash, matches, [&] { return specialize(arguments); });
}

std::shared_ptr<const Function::Specialization> Function::specialize(
    std::span<Array* const> arguments) const {
  auto made = std::make_shared<Specialization>();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Array& argument = *arguments[i];
    made->arguments.push_back({argument.dtype(), argument.shape(),
                               program_.parameters[i].is_keyed ? argument.copy() : Array()});
  }
  const PlanOptions& options = runtime_.options;
  std::variant<Traced, Staged> outcome = trace(program_, arguments, options);
  if (auto* stages = std::get_if<Staged>(&outcome)) {
    if (!stages->head.instructions.empty()) {
      made->head = std::make_unique<Function>(std::move(stages->head), runtime_);
    }
    made->tail = std::make_unique<Function>(std::move(stages->tail), runtime_);
    return made;
  }
  auto& [flow, updated_arguments, skipped_results] = std::get<Traced>(outcome);
  if (options.rewrites) {
    rewrite(flow);
    slice_rows(flow, options);
  }
  auto plan = std::make_shared<Plan>(schedule(flow, updated_arguments, options));
  for (int i = 0; i < std::ssize(skipped_results); ++i) {
    if (skipped_results[i])
      plan->result_outputs.insert(plan->result_outputs.begin() + i, Plan::kSkipped);
  }
  made->plan = std::move(plan);
  return made;
}

void Function::run(std::span<Array* const> arguments, std::span<Array> results, RunState& state,
                   std::vector<std::shared_ptr<const Plan>>* plans_used) const {
  std::shared_ptr<const Specialization> current = find(arguments);
  // A tail takes the arguments of the stage before it, and the results of that stage's head.
  std::vector<Array*> extended;
  std::vector<std::vector<Array>> handed_over;
  while (current->plan == nullptr) {
    if (const Function* head = current->head.get()) {
      if (plans_used != nullptr) head->run(arguments, {}, state, plans_used);
      std::vector<Array>& values = handed_over.emplace_back(head->program().results.size());
      head->run(arguments, values, state);
      if (extended.empty()) extended.assign(arguments.begin(), arguments.end());
      for (Array& value : values) extended.push_back(&value);
      arguments = extended;
    }
    current = current->tail->find(arguments);
  }
  if (plans_used != nullptr) return plans_used->push_back(current->plan);
  run_plan(*current->plan, arguments, results, state);
}

void Function::run_plan(const Plan& plan, std::span<Array* const> arguments,
                        std::span<Array> results, RunState& state) const {
  std::optional<ArenaPool::Lease> arena;
  try {
    arena.emplace(runtime_.arenas, plan.arena_bytes);
  } catch (errors::OpError& error) {
    if (plan.largest != nullptr)
      error.add_context(plan.largest->label() + ": ", plan.largest->made_at());
    throw;
  }
  plan.run(arguments, results, arena->memory(), runtime_.workers, state);
}

}  // namespace sluice
