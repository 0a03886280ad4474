#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sluice/graph/node.h"

namespace sluice {

/// Names a value in a `Program`. Each is written once, so a variable has one for each value that
/// it takes during a run.
using Register = int;
inline constexpr Register kNoRegister = -1;

struct Operand {
  Register value = kNoRegister;
  /// For a variable that was reached through other nodes: if they are skipped, so is this.
  Register gate = kNoRegister;
};

struct Loop;

/// One node of the graph, or one whole loop, with its reads of variables resolved.
struct Instruction {
  /// Calls `visit` on each register that the instruction needs.
  template <class Visit>
  void for_each_need(const Visit& visit) const {
    for (const Operand& input : inputs) {
      visit(input.value);
      if (input.gate != kNoRegister) visit(input.gate);
    }
    for (Register control : controls) visit(control);
  }

  const Node* node = nullptr;
  const OpDef* def = nullptr;
  std::vector<Operand> inputs{};
  /// The `done` registers of its control inputs.
  std::vector<Register> controls{};
  /// The node's outputs, or the next values of the variables that it writes.
  std::vector<Register> outputs{};
  /// For the first outputs, if they are variables: the input that each is the next value of.
  std::vector<int> written_inputs{};
  /// Holds no value, only whether the instruction ran or was skipped.
  Register done = kNoRegister;
  /// Set in place of `def`.
  std::shared_ptr<const Loop> loop{};
};

/// One iteration, from the condition on. The body's nodes are skipped once the condition is false.
struct Loop {
  /// Where the body finds each input of the instruction. The first ones change, through `next`.
  std::vector<Register> parameters;
  std::vector<Instruction> body;
  Register condition = kNoRegister;
  std::vector<Operand> next;
  /// For each output of the instruction: its value in the last iteration.
  std::vector<Operand> exits;
};

/// What a register holds before a program starts, where an earlier stage has settled that.
struct Preset {
  Register target;
  bool is_skipped = false;
  Array constant{};
  /// A parameter that it is another name for.
  Register same_as = kNoRegister;
};

/// The work behind one set of fetches and feeds, before any shape is known.
struct Program {
  struct Parameter {
    Register target;
    /// The handle, if the argument is a variable; it may then be uninitialised.
    const Node* variable = nullptr;
    /// Whether there is a plan for each of its values, not only for each shape.
    bool is_keyed = false;
  };
  struct Result {
    Operand operand;
    /// What was fetched. If this is null, a skipped result is no error but comes out as no array.
    const Node* node = nullptr;
  };
  /// The value that a variable is left with.
  struct Update {
    int parameter;
    Register value;
  };

  /// Whether to try to unroll loops and resolve containers while planning.
  bool may_unroll = true;
  /// Whether the whole run, in all its stages, leaves the variables as they are.
  bool is_read_only = false;
  int num_registers = 0;
  std::vector<Parameter> parameters;
  std::vector<Preset> presets;
  /// Producers first.
  std::vector<Instruction> instructions;
  std::vector<Result> results;
  std::vector<Update> updates;
};

/// A program, and where its arguments come from: first the feeds that it uses, then variables.
struct CompiledRun {
  Program program;
  std::vector<int> used_feeds;
};

/// Says, after `prefix`, why an imported node has no `OpDef`.
[[noreturn]] void refuse_defective(const Node& node, const std::string& prefix = {});

/// Prunes the graph to what `fetches` need, and decides which value of a variable each op sees:
/// that after the last write that the op depends on. Operations (index `Fetch::kOperation`) run
/// but have no result.
CompiledRun compile_run(std::span<const Output> fetches, std::span<const Output> feeds);

}  // namespace sluice
