#include "sluice/session/planner/program.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>

#include "sluice/core/errors.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/traversal.h"
#include "sluice/graph/variable_aliases.h"
#include "sluice/session/planner/writes.h"

namespace sluice {
namespace {

void require_outside_loops(const Node& node, const char* verb) {
  if (node.frame == nullptr) return;
  fail("can't ", verb, " ", node.label(), node.made_at(), ": it is inside the loop '",
       node.frame->name, "'");
}

// Stands for an op that we lack, which is no error while its branch isn't taken.
const OpDef& defective_op() {
  static const OpDef def{.name = "_Defective"};
  return def;
}

class Compiler {
 public:
  Compiler(std::span<const Output> fetches, std::span<const Output> feeds) : fetches_(fetches) {
    for (int i = 0; i < std::ssize(feeds); ++i) {
      require_outside_loops(*feeds[i].node, "feed");
      if (!feeds_.try_emplace(feeds[i], Fed{i}).second) {
        fail("'", feeds[i].tensor().name(), "' is fed twice");
      }
    }
  }

  CompiledRun compile() && {
    prune();
    order_initializers();
    find_variables_read_after_writes();
    program().instructions = translate_all(nodes_, nullptr);
    for (const Output& fetch : fetches_) {
      if (fetch.index == Fetch::kOperation) continue;
      const Writes writes = is_fed(fetch) ? Writes() : uses_.at(fetch.node).writes;
      program().results.push_back({read(fetch, writes), fetch.node});
    }
    for (const Node* node : nodes_) {
      const Use& use = uses_.at(node);
      if (!use.form.def->has(kVariableHandle)) continue;
      const int parameter = static_cast<int>(program().parameters.size());
      program().parameters.push_back({.target = use.outputs[0], .variable = node});
      if (use.latest != use.outputs[0]) program().updates.push_back({parameter, use.latest});
    }
    program().is_read_only = program().updates.empty();
    return std::move(run_);
  }

 private:
  struct Fed {
    int position;
    Register target = kNoRegister;
  };

  // What this run knows of a node.
  struct Use {
    NodeForm form;
    std::vector<Node*> controls;
    // The variable that its outputs are, if they aren't values.
    const Node* variable = nullptr;
    bool follows_a_write = false;
    Writes writes;
    std::vector<Register> outputs;
    Register done = kNoRegister;
    // For a handle.
    bool is_read_after_a_write = false;
    Register latest = kNoRegister;
  };

  Program& program() { return run_.program; }
  Register new_register() { return program().num_registers++; }
  bool is_fed(const Output& output) const { return feeds_.contains(output); }

  // Running a node whose only output is fed, or waiting for it, takes no work.
  bool is_replaced(Node* node) const { return node->outputs.size() == 1 && is_fed({node, 0}); }

  const Node* variable_of(const Output& output) const {
    return is_fed(output) ? nullptr : uses_.at(output.node).variable;
  }

  static bool writes_input(const Use& use, size_t i) {
    const std::vector<Arg>& args = use.form.def->inputs;
    return i < args.size() && args[i].role >= Arg::kUpdated;
  }

  template <class Visit>
  void for_each_need(const Use& use, const Visit& visit) const {
    for (const Output& input : use.form.inputs) {
      if (!is_fed(input)) visit(input.node);
    }
    for (const Node* move : use.form.moves) {
      for (const Output& input : std::span(move->inputs).subspan(1)) {
        if (!is_fed(input)) visit(input.node);
      }
    }
    for (Node* control : use.controls) visit(control);
  }

  VisitNeeds visit_needs() const {
    return [this](const Node& node, const auto& need) { for_each_need(uses_.at(&node), need); };
  }

  void prune() {
    std::vector<Node*> roots;
    for (const Output& fetch : fetches_) {
      require_outside_loops(*fetch.node, "fetch");
      if (!is_fed(fetch) && !is_replaced(fetch.node)) roots.push_back(fetch.node);
    }
    nodes_ = ancestors(roots, [&](const Node& node, const auto& need) {
      Use& use = uses_[&node];
      use.form = stable_form_of(node, [&](const Output& between) { return is_fed(between); });
      if (use.form.def == nullptr) use.form.def = &defective_op();
      use.controls = node.control_inputs;
      const auto wait_as = [&](const Node* skipped) {
        std::ranges::copy(skipped->control_inputs, std::back_inserter(use.controls));
      };
      if (use.form.inner != nullptr) wait_as(use.form.inner);
      std::ranges::for_each(use.form.moves, wait_as);
      std::erase_if(use.controls, [&](Node* control) { return is_replaced(control); });
      for_each_need(use, need);
    });
    for (const Node* node : nodes_) {
      if (node->def == nullptr && (node->branch == nullptr || find_op(node->type) != nullptr))
        refuse_defective(*node, node->label() + ": ");
      for (const Output& input : node->inputs) {
        require(input.node->id < node->id || is_loop_merge(*node), "the graph has a cycle at '",
                node->name, "'");
      }
      if (uses_.at(node).form.def->has(kVariableHandle)) uses_.at(node).variable = node;
      if (passes_variable_on(*node)) uses_.at(node).variable = variable_of(node->inputs[0]);
    }
  }

  // Makes whatever an initial value reads of another variable wait for that one's initializer.
  void order_initializers() {
    absl::flat_hash_map<const Node*, Node*> initializers;
    std::vector<Node*> roots;
    for (Node* node : nodes_) {
      if (!is_initializer(*node)) continue;
      initializers[node->inputs[0].node] = node;
      roots.push_back(node);
    }
    for (const Node* reader : ancestors(roots, visit_needs())) {
      Use& use = uses_.at(reader);
      for (const Output& input : use.form.inputs) {
        const auto found = initializers.find(variable_of(input));
        if (found != initializers.end() && found->second->id < reader->id &&
            !is_snapshot(*reader) && reader->frame == nullptr) {
          use.controls.push_back(found->second);
        }
      }
    }
  }

  // Only these variables need a place in `Writes`, which keeps the tables few and small.
  void find_variables_read_after_writes() {
    const auto note_read = [&](const Output& output) {
      if (const Node* variable = variable_of(output))
        uses_.at(variable).is_read_after_a_write = true;
    };
    const bool a_loop_writes = std::ranges::any_of(nodes_, [&](const Node* node) {
      return node->frame != nullptr && writes_input(uses_.at(node), 0);
    });
    for (const Node* node : nodes_) {
      Use& use = uses_.at(node);
      use.follows_a_write = a_loop_writes;
      for_each_need(
          use, [&](const Node* need) { use.follows_a_write |= uses_.at(need).follows_a_write; });
      for (size_t i = 0; i < use.form.inputs.size() && use.follows_a_write; ++i) {
        if (!writes_input(use, i)) note_read(use.form.inputs[i]);
      }
      use.follows_a_write |= writes_input(use, 0);
    }
    for (const Output& fetch : fetches_) {
      if (fetch.index != Fetch::kOperation) note_read(fetch);
    }
  }

  Operand read(const Output& output, const Writes& writes) {
    if (const auto fed = feeds_.find(output); fed != feeds_.end()) {
      if (fed->second.target == kNoRegister) {
        fed->second.target = new_register();
        program().parameters.push_back({.target = fed->second.target});
        run_.used_feeds.push_back(fed->second.position);
      }
      return {fed->second.target};
    }
    const Use& producer = uses_.at(output.node);
    if (output.index >= std::ssize(producer.outputs))
      fail("'", output.node->name, "' is used in a way that no loop allows");
    if (producer.variable == nullptr) return {producer.outputs[output.index]};
    const bool is_switch = producer.form.def->has(kSwitches);
    const Register gate = is_switch ? producer.outputs[output.index] : producer.done;
    return {value_seen(producer.variable, writes), gate};
  }

  Register value_seen(const Node* variable, const Writes& writes) const {
    const Register written = writes.find(*variable);
    return written != kNoRegister ? written : uses_.at(variable).outputs[0];
  }

  Writes writes_before(const Use& use) const {
    std::vector<Writes> tables;
    for_each_need(use, [&](const Node* need) {
      if (const Writes& writes = uses_.at(need).writes; !writes.empty()) tables.push_back(writes);
    });
    return Writes::merge(std::move(tables));
  }

  void add_controls(const Use& use, Instruction& instruction) const {
    for (const Node* control : use.controls) {
      const Register done = uses_.at(control).done;
      if (done != kNoRegister) instruction.controls.push_back(done);
    }
  }

  std::vector<Instruction> translate_all(std::span<Node* const> nodes, const Frame* level) {
    std::vector<Instruction> instructions;
    for (const Unit& unit : order_units(nodes, level, visit_needs())) {
      if (unit.loop != nullptr) {
        instructions.push_back(translate_loop(unit));
      } else {
        translate(*unit.node, instructions);
      }
    }
    return instructions;
  }

  void translate(const Node& node, std::vector<Instruction>& instructions) {
    Use& use = uses_.at(&node);
    use.writes = writes_before(use);
    if (use.form.def->has(kVariableHandle)) {
      use.outputs = {use.latest = new_register()};
      return;
    }

    Instruction instruction{.node = &node, .def = use.form.def};
    for (const Output& input : use.form.inputs)
      instruction.inputs.push_back(read(input, use.writes));
    add_controls(use, instruction);
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      if (writes_input(use, i)) add_write(instruction, i, use);
    }
    if (instruction.written_inputs.empty()) {
      for (size_t i = 0; i < node.outputs.size(); ++i)
        instruction.outputs.push_back(new_register());
    }
    use.outputs = instruction.outputs;
    use.done = instruction.done = new_register();
    instructions.push_back(std::move(instruction));
    for (const Node* move : use.form.moves) instructions.push_back(translate_move(*move, use));
  }

  Instruction translate_move(const Node& move, Use& use) {
    Instruction instruction{.node = &move, .def = move.def, .inputs = {{use.outputs[0]}}};
    for (const Output& input : std::span(move.inputs).subspan(1)) {
      instruction.inputs.push_back(read(input, use.writes));
    }
    use.outputs = instruction.outputs = {new_register()};
    use.done = instruction.done = new_register();
    return instruction;
  }

  // A write applies to the variable's current value, whether or not it depends on the last write.
  void add_write(Instruction& instruction, int input, Use& use) {
    const Node* variable = variable_of(use.form.inputs[input]);
    if (variable == nullptr)
      fail(instruction.node->label(), " can't write to a variable that is fed");
    Use& handle = uses_.at(variable);
    instruction.inputs[input].value = handle.latest;
    if (std::ranges::count(instruction.outputs, handle.latest) > 0) {
      fail(instruction.node->label(), " is given variable '", variable->name, "' twice");
    }
    instruction.outputs.push_back(handle.latest = new_register());
    instruction.written_inputs.push_back(input);
    if (handle.is_read_after_a_write) use.writes = use.writes.with(*variable, handle.latest);
  }

  // One of the graph's variables that a loop uses, and its registers outside the loop.
  struct SharedVariable {
    const Node* handle = nullptr;
    bool is_written = false;
    Register first = kNoRegister;
    Register latest = kNoRegister;
  };

  std::vector<SharedVariable> variables_in(const Unit& unit) const {
    std::map<int, SharedVariable> by_id;
    for (const Node* node : unit.members) {
      const Use& use = uses_.at(node);
      require(!use.form.def->has(kVariableHandle), "variable '", node->name,
              "' was made inside a loop");
      for (size_t i = 0; i < use.form.inputs.size(); ++i) {
        const Node* handle = variable_of(use.form.inputs[i]);
        if (handle == nullptr) continue;
        SharedVariable& shared = by_id[handle->id];
        shared = {handle, shared.is_written || writes_input(use, i), uses_.at(handle).outputs.at(0),
                  uses_.at(handle).latest};
      }
    }
    std::vector<SharedVariable> variables;
    variables.reserve(by_id.size());
    for (const auto& [id, shared] : by_id) variables.push_back(shared);
    return variables;
  }

  // Variables that the loop writes go round with its own, so each iteration starts from the last
  // one's writes. Its inputs are those variables, its own, its invariants, and variables it reads.
  Instruction translate_loop(const Unit& unit) {
    const LoopParts parts(*unit.loop, unit.members);
    auto loop = std::make_shared<Loop>();
    Instruction instruction{.node = parts.condition, .loop = loop};
    const auto add_input = [&](Operand operand) {
      instruction.inputs.push_back(operand);
      return loop->parameters.emplace_back(new_register());
    };

    std::vector<Node*> enters = parts.invariants;
    for (const LoopParts::Variable& variable : parts.variables) enters.push_back(variable.enter);
    Writes writes;
    for (const Node* enter : enters) {
      writes = Writes::merge({writes, writes_before(uses_.at(enter))});
      add_controls(uses_.at(enter), instruction);
    }

    const std::vector<SharedVariable> shared = variables_in(unit);
    std::vector<Register> inside(shared.size());
    for (size_t i = 0; i < shared.size(); ++i) {
      if (shared[i].is_written) inside[i] = add_input({shared[i].latest});
    }
    absl::flat_hash_set<const Node*> framing(enters.begin(), enters.end());
    for (const LoopParts::Variable& variable : parts.variables) {
      uses_.at(variable.merge).outputs = {add_input(read(variable.enter->inputs[0], writes))};
      framing.insert(variable.merge);
    }
    for (const Node* enter : parts.invariants) {
      uses_.at(enter).outputs = {add_input(read(enter->inputs[0], writes))};
    }
    for (size_t i = 0; i < shared.size(); ++i) {
      if (!shared[i].is_written) inside[i] = add_input({value_seen(shared[i].handle, writes)});
      Use& handle = uses_.at(shared[i].handle);
      handle.outputs[0] = handle.latest = inside[i];
    }

    std::vector<Node*> body = unit.members;
    std::erase_if(body, [&](const Node* node) { return framing.contains(node); });
    loop->body = translate_all(body, unit.loop);
    loop->condition = uses_.at(parts.condition).outputs[0];

    for (const SharedVariable& variable : shared) {
      Use& handle = uses_.at(variable.handle);
      handle.outputs[0] = variable.first;
      const Register last = std::exchange(handle.latest, variable.latest);
      if (!variable.is_written) continue;
      instruction.written_inputs.push_back(static_cast<int>(loop->next.size()));
      instruction.outputs.push_back(handle.latest = new_register());
      loop->next.push_back({last});
      loop->exits.push_back({last});
      writes = writes.with(*variable.handle, handle.latest);
    }
    for (const LoopParts::Variable& variable : parts.variables)
      loop->next.push_back({uses_.at(variable.next).outputs[0]});
    instruction.done = new_register();
    for (const Node* exit : parts.exits) {
      Use& use = uses_.at(exit);
      loop->exits.push_back({use.outputs[0]});
      use.outputs = {instruction.outputs.emplace_back(new_register())};
      use.done = instruction.done;
      use.writes = writes;
    }
    return instruction;
  }

  std::span<const Output> fetches_;
  absl::flat_hash_map<Output, Fed> feeds_;
  std::vector<Node*> nodes_;
  absl::flat_hash_map<const Node*, Use> uses_;
  CompiledRun run_;
};

}  // namespace

void refuse_defective(const Node& node, const std::string& prefix) {
  if (find_op(node.type) != nullptr) fail(prefix, node.defect);
  fail<errors::UnimplementedError>(prefix, node.defect);
}

CompiledRun compile_run(std::span<const Output> fetches, std::span<const Output> feeds) {
  return Compiler(fetches, feeds).compile();
}

}  // namespace sluice
