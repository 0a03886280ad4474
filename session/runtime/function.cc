#include "sluice/session/runtime/function.h"

#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <optional>

#include "sluice/core/memory.h"
#include "sluice/session/planner/hoisting.h"
#include "sluice/session/planner/rewrite.h"
#include "sluice/session/planner/schedule.h"
#include "sluice/session/planner/slicing.h"
#include "sluice/session/runtime/blame.h"

namespace sluice {
namespace {

constexpr size_t kMostPlans = 128;
constexpr size_t kMostBytesInPlans = size_t{1} << 30;
// Each stage keeps its own list of the instructions that are left.
constexpr size_t kMostStages = 1000;
constexpr size_t kMostStagedInstructions = 10'000'000;

size_t folded_bytes(const Plan& plan, const Program& program) {
  absl::flat_hash_set<const std::byte*> in_graph;
  for (const Instruction& instruction : program.instructions) {
    for (const TensorInfo& output : instruction.node->outputs)
      in_graph.insert(output.value.bytes());
  }
  size_t bytes = 0;
  for (const Array& constant : plan.constants)
    bytes += in_graph.contains(constant.bytes()) ? 0 : constant.nbytes();
  return bytes;
}

void require_stages_within_limit(size_t stages, size_t instructions) {
  require<errors::ResourceExhaustedError>(
      stages <= kMostStages && instructions <= kMostStagedInstructions,
      "the run has too many shapes or branches that depend on values, one after another: the ",
      "limit is ", kMostStages, " stages, with ", kMostStagedInstructions,
      " nodes left to plan in all. Use while_loop, or split the run");
}

}  // namespace

// Either a plan, or two stages.
struct Function::Specialization {
  std::vector<TensorInfo> arguments;
  std::shared_ptr<const Plan> plan;
  std::unique_ptr<const Function> head;
  std::unique_ptr<const Function> tail;

  // If set, the plan takes this one's results after its own arguments.
  std::shared_ptr<const Plan> preparation;
  mutable std::mutex preparing;
  mutable std::vector<Array> prepared;
  mutable std::atomic<uint64_t> prepared_version = 0;

  // What it holds beyond the graph's own constants.
  size_t bytes = 0;
};

Function::Function(Program program, Runtime& runtime)
    : program_(std::move(program)),
      runtime_(runtime),
      specializations_(kMostPlans, kMostBytesInPlans) {}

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
  make_plans(std::get<Traced>(outcome), *made);
  return made;
}

void Function::make_plans(Traced& traced, Specialization& made) const {
  const PlanOptions& options = runtime_.options;
  Flow& flow = traced.flow;
  if (options.rewrites) rewrite(flow);
  if (options.rewrites && program_.is_read_only) {
    if (std::optional<Flow> hoisted = hoist_weight_preparation(flow)) {
      made.preparation = std::make_shared<Plan>(schedule(*hoisted, {}, options));
      for (const Value* result : hoisted->results())
        made.bytes += byte_size(result->dtype, result->shape);
    }
  }
  if (options.rewrites) slice_rows(flow, options);
  auto plan = std::make_shared<Plan>(schedule(flow, traced.updated_arguments, options));
  for (int i = 0; i < std::ssize(traced.skipped_results); ++i) {
    if (!traced.skipped_results[i]) continue;
    plan->result_outputs.insert(plan->result_outputs.begin() + i, Plan::kSkipped);
  }
  made.bytes += folded_bytes(*plan, program_);
  made.plan = std::move(plan);
}

void Function::run(std::span<Array* const> arguments, std::span<Array> results, RunState& state,
                   std::vector<std::shared_ptr<const Plan>>* plans_used) const {
  std::shared_ptr<const Specialization> current = find(arguments);
  // A tail takes the arguments of the stage before it, and the results of that stage's head.
  std::vector<Array*> extended;
  std::vector<std::vector<Array>> handed_over;
  for (size_t stages = 1, instructions = 0; current->plan == nullptr; ++stages) {
    instructions += current->tail->program().instructions.size();
    require_stages_within_limit(stages, instructions);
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
  if (plans_used != nullptr) {
    if (current->preparation != nullptr) plans_used->push_back(current->preparation);
    plans_used->push_back(current->plan);
  } else if (current->preparation != nullptr) {
    absl::InlinedVector<Array*, 64> all(arguments.begin(), arguments.end());
    for (Array& weights : prepared_weights(*current, arguments, state)) all.push_back(&weights);
    run_plan(*current->plan, all, results, state);
  } else {
    run_plan(*current->plan, arguments, results, state);
  }
}

// The caller holds the variables' lock, so all concurrent runs see one version, and none is still
// using the arrays of an earlier one.
std::vector<Array>& Function::prepared_weights(const Specialization& specialization,
                                               std::span<Array* const> arguments,
                                               RunState& state) const {
  const uint64_t version = runtime_.variables.version();
  if (specialization.prepared_version != version) {
    const std::lock_guard lock(specialization.preparing);
    if (specialization.prepared_version != version) {
      specialization.prepared.assign(specialization.preparation->result_outputs.size(), {});
      run_plan(*specialization.preparation, arguments, specialization.prepared, state);
      specialization.prepared_version = version;
    }
  }
  return specialization.prepared;
}

void Function::run_plan(const Plan& plan, std::span<Array* const> arguments,
                        std::span<Array> results, RunState& state) const {
  std::optional<ArenaPool::Lease> arena;
  try {
    arena.emplace(runtime_.arenas, plan.arena_bytes);
  } catch (...) {
    rethrow_blaming(plan.largest);
  }
  plan.run(arguments, results, arena->memory(), runtime_.workers, state);
}

}  // namespace sluice
