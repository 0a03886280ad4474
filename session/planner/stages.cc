#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <ranges>

#include "sluice/session/planner/register_state.h"

namespace sluice {
namespace {

class Cutter {
 public:
  Cutter(const Program& program, const std::vector<RegisterState>& registers)
      : program_(program), registers_(registers), is_from_head_(registers.size()) {
    for (const RegisterState& state : registers) {
      if (state.is_awaited && state.kind == RegisterState::kKnown) keyed_.insert(state.value);
    }
    head().num_registers = tail().num_registers = program.num_registers;
    head().is_read_only = tail().is_read_only = program.is_read_only;
    head().parameters = tail().parameters = program.parameters;
    head().presets = tail().presets = program.presets;
    tail().results = program.results;
    tail().updates = program.updates;
  }

  Staged cut() && {
    // An awaited value that is just an argument, such as a fed flag, needs no head.
    for (Program::Parameter& parameter : tail().parameters) {
      parameter.is_keyed |= keyed_.erase(registers_[parameter.target].value) > 0;
    }
    divide_instructions();
    for (const Instruction& instruction : tail().instructions) {
      instruction.for_each_need([&](Register need) { hand_over(need); });
    }
    for (const Program::Result& result : program_.results) {
      hand_over(result.operand.value);
      if (result.operand.gate != kNoRegister) hand_over(result.operand.gate);
    }
    for (const Program::Update& update : program_.updates) hand_over(update.value);
    return std::move(stages_);
  }

 private:
  Program& head() { return stages_.head; }
  Program& tail() { return stages_.tail; }

  void divide_instructions() {
    std::vector<bool> is_needed(registers_.size());
    for (size_t i = 0; i < registers_.size(); ++i) {
      const RegisterState& state = registers_[i];
      is_needed[i] = state.is_awaited && state.value->producer != nullptr;
    }
    for (const Instruction& instruction : std::views::reverse(program_.instructions)) {
      const bool is_in_head = is_needed[instruction.done] ||
                              std::ranges::any_of(instruction.outputs, [&](Register output) {
                                return is_needed[output];
                              });
      (is_in_head ? head() : tail()).instructions.push_back(instruction);
      if (!is_in_head) continue;
      instruction.for_each_need([&](Register need) { is_needed[need] = true; });
      is_from_head_[instruction.done] = true;
      for (Register output : instruction.outputs) is_from_head_[output] = true;
    }
    std::ranges::reverse(head().instructions);
    std::ranges::reverse(tail().instructions);
  }

  // Makes a register that the head writes available to the tail, without a copy where it can.
  void hand_over(Register source) {
    if (!is_from_head_[source]) return;
    is_from_head_[source] = false;
    const RegisterState& state = registers_[source];
    if (state.value == nullptr || state.value->is_constant()) {
      tail().presets.push_back({.target = source,
                                .is_skipped = state.kind == RegisterState::kSkipped,
                                .constant = state.value != nullptr ? state.value->value : Array()});
    } else if (state.value->producer == nullptr) {
      tail().presets.push_back(
          {.target = source, .same_as = program_.parameters[state.value->index].target});
    } else {
      head().results.push_back({{source}});
      tail().parameters.push_back({.target = source, .is_keyed = keyed_.contains(state.value)});
    }
  }

  const Program& program_;
  const std::vector<RegisterState>& registers_;
  absl::flat_hash_set<const Value*> keyed_;
  std::vector<bool> is_from_head_;
  Staged stages_;
};

}  // namespace

Staged cut_into_stages(const Program& program, const std::vector<RegisterState>& registers) {
  return Cutter(program, registers).cut();
}

}  // namespace sluice
