#include "sluice/session/planner/trace.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/variable_aliases.h"
#include "sluice/session/planner/register_state.h"
#include "sluice/session/runtime/blame.h"
#include "sluice/session/runtime/loop_steps.h"
#include "sluice/session/runtime/nan_check.h"

namespace sluice {
namespace {

using enum RegisterState::Kind;

// Unrolled, a loop is fused and sliced like any other steps, but its plan grows with its length.
constexpr int kMostIterationsToUnroll = 1024;
constexpr size_t kMostInstructionsToUnroll = 400'000;

struct CannotUnroll {};

std::string list_nodes(std::vector<const Node*> nodes) {
  std::ranges::sort(nodes, {}, &Node::id);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  std::string text;
  for (const Node* node : nodes) {
    text += cat("\n  '", node->name, "' ", node->outputs[0].dtype, node->outputs[0].shape,
                node->made_at());
    const std::lock_guard lock(node->graph->mutex);
    const auto parts = node->graph->variables.find(node);
    if (parts != node->graph->variables.end() && !parts->second.owner.empty()) {
      text += ", owned by optimizer " + parts->second.owner;
    }
  }
  return text;
}

// Kernels rely on their op's signature. The graph checked it against the dtypes that were declared,
// but a file may declare one dtype for a loop variable, say, and deliver another.
void require_signature(const OpDef& def, const std::vector<Value*>& inputs) {
  if (def.has(kForwards)) return;
  const std::vector<const Arg*> args = args_of(def, inputs.size());
  absl::flat_hash_map<std::string_view, DType> shared;
  for (size_t i = 0; i < args.size(); ++i) {
    const Arg& arg = *args[i];
    const DType dtype = inputs[i]->dtype;
    if (!arg.allowed.contains(dtype)) fail("input '", arg.name, "' turns out to be ", dtype);
    if (arg.type_attr.empty() || arg.type_attr == arg.count_attr) continue;
    const DType first = shared.try_emplace(arg.type_attr, dtype).first->second;
    if (dtype != first) fail("inputs must have one dtype, but there are ", first, " and ", dtype);
  }
}

class Tracer {
 public:
  Tracer(const Program& program, std::span<Array* const> arguments, const PlanOptions& options,
         bool unrolls)
      : program_(program),
        options_(options),
        unrolls_(unrolls),
        flow_(options.device),
        registers_(program.num_registers) {
    for (size_t i = 0; i < arguments.size(); ++i) accept(program.parameters[i], *arguments[i]);
    for (const Preset& preset : program.presets) {
      Value* constant = preset.constant.has_value() ? flow_.constant(preset.constant) : nullptr;
      registers_[preset.target] =
          preset.same_as != kNoRegister
              ? registers_[preset.same_as]
              : RegisterState{preset.is_skipped ? kSkipped : kKnown, constant};
    }
  }

  std::variant<Traced, Staged> run() && {
    trace_all(program_.instructions);
    for (const Program::Result& result : program_.results)
      note_if_uninitialized(read(result.operand));
    refuse_if_anything_is_missing();
    for (const Program::Update& update : program_.updates) {
      if (registers_[update.value].kind == kUnsized) await(update.value);
    }
    if (awaited_.empty()) return finish();
    for (Register awaited : awaited_) registers_[awaited].is_awaited = true;
    Staged stages = cut_into_stages(program_, registers_);
    stages.head.may_unroll = stages.tail.may_unroll = unrolls_;
    // A container that only this trace knows of can't be handed to another stage.
    const auto is_handle = [](const Preset& preset) { return preset.constant.dtype() == resource; };
    if (unrolls_ && std::ranges::any_of(stages.tail.presets, is_handle)) throw CannotUnroll();
    return stages;
  }

 private:
  void trace_all(const std::vector<Instruction>& instructions) {
    for (const Instruction& instruction : instructions) {
      try {
        trace(instruction);
      } catch (const std::exception&) {
        rethrow_blaming(instruction.loop == nullptr ? instruction.node : nullptr);
      }
    }
  }

  // Asks for a stage that computes `source` before the rest is planned.
  void await(Register source) { awaited_.push_back(source); }

  void accept(const Program::Parameter& parameter, const Array& argument) {
    RegisterState& state = registers_[parameter.target];
    if (!argument.has_value()) {
      state = {kUninitialized, flow_.add_argument({}, {}), parameter.variable};
      return;
    }
    state = {kKnown, flow_.add_argument(argument.dtype(), argument.shape())};
    state.value->is_steady = parameter.variable != nullptr && program_.is_read_only;
    if (parameter.is_keyed) state.value = flow_.constant(argument.copy());
  }

  RegisterState read(const Operand& operand) const {
    if (operand.gate != kNoRegister && registers_[operand.gate].kind > kUnsized) {
      return {registers_[operand.gate].kind};
    }
    return registers_[operand.value];
  }

  void note_if_uninitialized(const RegisterState& state) {
    if (state.kind == kUninitialized) uninitialized_.push_back(state.variable);
  }

  // Leaves the instruction out of this flow. A skipped write leaves its variables as they were.
  void leave_out(const Instruction& instruction, RegisterState::Kind why) {
    registers_[instruction.done] = {why};
    for (size_t i = 0; i < instruction.outputs.size(); ++i) {
      const bool is_skipped_write = why == kSkipped && i < instruction.written_inputs.size();
      registers_[instruction.outputs[i]] =
          is_skipped_write ? registers_[instruction.inputs[instruction.written_inputs[i]].value]
                           : RegisterState{why};
    }
  }

  void give(const Instruction& instruction, const std::vector<RegisterState>& outputs) {
    registers_[instruction.done] = {kKnown};
    for (size_t i = 0; i < instruction.outputs.size(); ++i) {
      registers_[instruction.outputs[i]] = outputs.at(i);
    }
  }

  RegisterState known(const Array& value) { return {kKnown, flow_.constant(value)}; }

  void trace(const Instruction& instruction) {
    const OpDef& def = instruction.loop != nullptr ? loop_op() : *instruction.def;
    if (def.has(kMustBeFed)) {
      unfed_.push_back(instruction.node);
      return leave_out(instruction, kMissing);
    }
    std::vector<RegisterState> inputs;
    inputs.reserve(instruction.inputs.size());
    for (const Operand& input : instruction.inputs) inputs.push_back(read(input));
    if (def.has(kMerges)) return trace_merge(instruction, inputs);

    RegisterState::Kind worst = kKnown;
    for (const RegisterState& input : inputs) worst = std::max(worst, input.kind);
    for (Register control : instruction.controls) worst = std::max(worst, registers_[control].kind);
    if (worst == kSkipped && def.has(kIgnoresSkips)) return give(instruction, {});
    if (worst == kSkipped) return leave_out(instruction, kSkipped);

    // Asking for every predicate and shape that is in sight keeps the stages few.
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_predicate = def.has(kSwitches) && i == 1;
      if (inputs[i].kind == kUnsized ||
          (is_predicate && inputs[i].kind == kKnown && !inputs[i].value->is_constant())) {
        await(instruction.inputs[i].value);
        worst = std::max(worst, kDeferred);
      }
    }
    if (worst == kDeferred) return leave_out(instruction, kDeferred);

    if (instruction.node->def == nullptr) refuse_defective(*instruction.node);
    const bool assigns = !def.inputs.empty() && def.inputs[0].role == Arg::kAssigned;
    const bool ignores_first =
        assigns || def.has(kSwitches | kAsksIfInitialized) || is_snapshot(*instruction.node);
    for (size_t i = ignores_first ? 1 : 0; i < inputs.size(); ++i) {
      note_if_uninitialized(inputs[i]);
      if (inputs[i].kind == kUninitialized) worst = kMissing;
    }
    if (worst == kMissing) return leave_out(instruction, kMissing);

    if (instruction.loop != nullptr && unrolls_) {
      unroll(instruction, inputs);
    } else if (def.has(kSwitches)) {
      const bool picks_second = inputs[1].value->value.item<bool>();
      give(instruction, picks_second ? std::vector{RegisterState{kSkipped}, inputs[0]}
                                     : std::vector{inputs[0], RegisterState{kSkipped}});
    } else if (def.has(kAsksIfInitialized)) {
      give(instruction, {known(inputs[0].kind == kKnown)});
    } else if (assigns) {
      trace_assignment(instruction, inputs[0], inputs[1]);
    } else if (ignores_first) {
      give(instruction, inputs);
    } else {
      trace_step(instruction, inputs);
    }
  }

  void trace_merge(const Instruction& instruction, const std::vector<RegisterState>& inputs) {
    for (Register control : instruction.controls) {
      if (registers_[control].kind == kDeferred) return leave_out(instruction, kDeferred);
    }
    if (std::ranges::count(inputs, kDeferred, &RegisterState::kind) > 0) {
      return leave_out(instruction, kDeferred);
    }
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].kind == kSkipped) continue;
      note_if_uninitialized(inputs[i]);
      return give(instruction, {inputs[i], known(i)});
    }
    leave_out(instruction, kSkipped);
  }

  // An assignment moves no data: the value simply is the variable from here on.
  void trace_assignment(const Instruction& instruction, const RegisterState& variable,
                        const RegisterState& value) {
    const TensorInfo* before =
        variable.kind == kKnown ? variable.value : variable.variable->outputs.data();
    Inference inference(instruction.node->attrs, {before, value.value});
    instruction.def->infer(inference);
    give(instruction, {value});
  }

  // Traces one iteration after another, as long as the condition folds to a constant.
  void unroll(const Instruction& instruction, const std::vector<RegisterState>& inputs) {
    const Loop& loop = *instruction.loop;
    const std::vector<Register> awaited_before = std::exchange(awaited_, {});
    const auto read_all = [&](const std::vector<Operand>& operands) {
      std::vector<RegisterState> states(operands.size());
      std::ranges::transform(operands, states.begin(),
                             [&](const Operand& each) { return read(each); });
      return states;
    };
    std::vector<RegisterState> current = inputs;
    for (int iteration = 0;; ++iteration) {
      unrolled_ += loop.body.size();
      if (iteration > kMostIterationsToUnroll || unrolled_ > kMostInstructionsToUnroll)
        throw CannotUnroll();
      for (size_t i = 0; i < current.size(); ++i) registers_[loop.parameters[i]] = current[i];
      trace_all(loop.body);
      const RegisterState& condition = registers_[loop.condition];
      if (!awaited_.empty()) {
        await_deciding_inputs(instruction, inputs, std::exchange(awaited_, awaited_before));
        return leave_out(instruction, kDeferred);
      }
      if (condition.kind != kKnown || !condition.value->is_constant()) throw CannotUnroll();
      if (!condition.value->value.item<bool>()) break;
      current = read_all(loop.next);
    }
    awaited_ = awaited_before;
    give(instruction, read_all(loop.exits));
  }

  // A body may wait for a flag or a sequence length from outside the loop. Then it pays to plan
  // for each value of those; if it waits for anything else, the loop has to run as a loop.
  void await_deciding_inputs(const Instruction& instruction,
                             const std::vector<RegisterState>& inputs,
                             const std::vector<Register>& awaited_inside) {
    std::vector<const Value*> pending;
    pending.reserve(awaited_inside.size());
    for (Register inside : awaited_inside) pending.push_back(registers_[inside].value);
    absl::flat_hash_set<const Value*> seen;
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (value->is_constant() || !seen.insert(value).second) continue;
      const auto input = std::ranges::find(inputs, value, &RegisterState::value);
      const bool is_length = value->dtype.is_integer() && !flow_.containers().empty();
      if (input != inputs.end() && value->size() == 1 && (value->dtype == bool_ || is_length)) {
        await(instruction.inputs[input - inputs.begin()].value);
      } else if (input == inputs.end() && value->producer != nullptr &&
                 !value->producer->def->has(kStateful | kDataDependentShape)) {
        pending.insert(pending.end(), value->producer->inputs.begin(),
                       value->producer->inputs.end());
      } else {
        throw CannotUnroll();
      }
    }
  }

  std::vector<Value*> add_step(const Instruction& instruction, const std::vector<Value*>& inputs) {
    if (instruction.loop != nullptr)
      return add_loop_step(flow_, *instruction.loop, program_.num_registers, inputs,
                           *options_.runtime);
    const OpDef& def = *instruction.def;
    require_signature(def, inputs);
    if (def.has(kUsesContainer) && !unrolls_)
      return add_container_step(flow_, def, inputs, instruction.node->attrs);
    return flow_.add_step(def, inputs, instruction.node->attrs);
  }

  void trace_step(const Instruction& instruction, const std::vector<RegisterState>& inputs) {
    std::vector<Value*> values(inputs.size());
    std::ranges::transform(inputs, values.begin(), &RegisterState::value);
    flow_.set_origin(instruction.node);
    std::vector<RegisterState> outputs;
    try {
      for (Value* output : add_step(instruction, values)) {
        const bool is_unsized =
            output->producer != nullptr && output->producer->def->has(kDataDependentShape);
        outputs.push_back({is_unsized ? kUnsized : kKnown, output});
        if (options_.check_nans && !values.empty() && output->is_constant())
          refuse_nan(output->value);
      }
    } catch (const ValuesNeeded& needed) {
      bool is_among_inputs = false;
      for (size_t i = 0; i < values.size(); ++i) {
        if (std::ranges::count(needed.values, values[i]) == 0) continue;
        is_among_inputs = true;
        await(instruction.inputs[i].value);
      }
      require<errors::InternalError>(is_among_inputs,
                                     "its lowering needs a value that it computes itself");
      return leave_out(instruction, kDeferred);
    }
    give(instruction, outputs);
  }

  void refuse_if_anything_is_missing() const {
    std::string variables;
    if (!uninitialized_.empty()) {
      variables =
          "these variables are uninitialized; run an initializer that was made after them, or "
          "restore them:" +
          list_nodes(uninitialized_);
    }
    if (!unfed_.empty()) {
      fail("these placeholders must be fed:", list_nodes(unfed_), variables.empty() ? "" : "\nand ",
           variables);
    }
    require<errors::FailedPreconditionError>(variables.empty(), variables);
  }

  void add_result(Value* value) {
    require(value != nullptr, "a value is never computed, because a loop's edges are malformed");
    flow_.add_result(value);
  }

  Traced finish() {
    std::vector<bool> is_skipped;
    for (const Program::Result& result : program_.results) {
      const RegisterState state = read(result.operand);
      if (state.kind == kSkipped && result.node != nullptr) {
        fail("can't fetch ", result.node->label(),
             ": it is in a branch that this run doesn't take");
      }
      if (state.kind != kSkipped) add_result(state.value);
      is_skipped.push_back(state.kind == kSkipped);
    }
    std::vector<int> updated;
    for (const Program::Update& update : program_.updates) {
      Value* value = registers_[update.value].value;
      if (value == flow_.arguments()[update.parameter]) continue;
      add_result(value);
      updated.push_back(update.parameter);
    }
    return {std::move(flow_), std::move(updated), std::move(is_skipped)};
  }

  const Program& program_;
  const PlanOptions& options_;
  bool unrolls_;
  size_t unrolled_ = 0;
  Flow flow_;
  std::vector<RegisterState> registers_;
  std::vector<Register> awaited_;
  std::vector<const Node*> unfed_;
  std::vector<const Node*> uninitialized_;
};

}  // namespace

std::variant<Traced, Staged> trace(const Program& program, std::span<Array* const> arguments,
                                   const PlanOptions& options) {
  if (options.rewrites && program.may_unroll) {
    try {
      return Tracer(program, arguments, options, true).run();
    } catch (const CannotUnroll&) {  // NOLINT(bugprone-empty-catch): the trace below always works.
    }
  }
  return Tracer(program, arguments, options, false).run();
}

}  // namespace sluice
