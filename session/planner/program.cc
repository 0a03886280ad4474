#include "sluice/session/planner/program.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>

#include "sluice/core/errors.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/traversal.h"
#include "sluice/graph/variable_aliases.h"

namespace sluice {
namespace {

// For some variables, the register of the latest value that a node depends on. Writes apply in the
// order of creation, which extends that of dependency, so a later value has a higher register.
// Nodes share these tables, and most have none.
using Writes = std::shared_ptr<const std::map<const Node*, Register>>;

Writes merge(const std::vector<Writes>& tables) {
  absl::flat_hash_set<const void*> seen{nullptr};
  std::vector<Writes> distinct;
  for (const Writes& table : tables) {
    if (seen.insert(table.get()).second) distinct.push_back(table);
  }
  if (distinct.size() <= 1) return distinct.empty() ? nullptr : distinct[0];
  auto merged = std::make_shared<std::map<const Node*, Register>>();
  for (const Writes& table : distinct) {
    for (const auto& [variable, value] : *table) {
      (*merged)[variable] = std::max((*merged)[variable], value);
    }
  }
  return merged;
}

class Compiler {
 public:
  Compiler(std::span<const Output> fetches, std::span<const Output> feeds) : fetches_(fetches) {
    for (int i = 0; i < std::ssize(feeds); ++i) {
      if (!feeds_.try_emplace(feeds[i], Fed{i}).second) {
        fail("'", feeds[i].tensor().name(), "' is fed twice");
      }
    }
  }

  CompiledRun compile() && {
    prune();
    order_initializers();
    find_variables_read_after_writes();
    for (const Node* node : nodes_) translate(*node);
    for (const Output& fetch : fetches_) {
      if (fetch.index == Fetch::kOperation) continue;
      const Writes writes = is_fed(fetch) ? nullptr : uses_.at(fetch.node).writes;
      program().results.push_back({read(fetch, writes), fetch.node});
    }
    for (const Node* node : nodes_) {
      if (!node->def->has(kVariableHandle)) continue;
      const Use& use = uses_.at(node);
      const int parameter = static_cast<int>(program().parameters.size());
      program().parameters.push_back({.target = use.outputs[0], .variable = node});
      if (use.latest != use.outputs[0]) program().updates.push_back({parameter, use.latest});
    }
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
    for (Node* control : use.controls) visit(control);
  }

  void prune() {
    std::vector<Node*> roots;
    for (const Output& fetch : fetches_) {
      if (!is_fed(fetch) && !is_replaced(fetch.node)) roots.push_back(fetch.node);
    }
    nodes_ = ancestors(std::move(roots), [&](const Node& node, const auto& need) {
      Use& use = uses_[&node];
      const bool input_is_fed = !node.inputs.empty() && is_fed(node.inputs[0]);
      use.form = input_is_fed ? NodeForm{node.def, node.inputs} : stable_form_of(node);
      use.controls = node.control_inputs;
      if (use.form.def != node.def) {
        const std::vector<Node*>& inner = node.inputs[0].node->control_inputs;
        use.controls.insert(use.controls.end(), inner.begin(), inner.end());
      }
      std::erase_if(use.controls, [&](Node* control) { return is_replaced(control); });
      for_each_need(use, need);
    });
    for (const Node* node : nodes_) {
      if (node->def == nullptr) {
        if (find_op(node->type) != nullptr) fail(node->label(), ": ", node->defect);
        fail<errors::UnimplementedError>(node->label(), ": ", node->defect);
      }
      for (const Output& input : node->inputs) {
        require<errors::UnimplementedError>(input.node->id < node->id, "the graph has a cycle at '",
                                            node->name, "'");
      }
      if (node->def->has(kVariableHandle)) uses_.at(node).variable = node;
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
    const auto visit_needs = [&](const Node& node, const auto& need) {
      for_each_need(uses_.at(&node), need);
    };
    for (const Node* reader : ancestors(std::move(roots), visit_needs)) {
      Use& use = uses_.at(reader);
      for (const Output& input : use.form.inputs) {
        const auto found = initializers.find(variable_of(input));
        if (found != initializers.end() && found->second->id < reader->id &&
            !is_snapshot(*reader)) {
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
    for (const Node* node : nodes_) {
      Use& use = uses_.at(node);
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
    if (producer.variable == nullptr) return {producer.outputs[output.index]};
    const bool is_switch = producer.form.def->has(kSwitches);
    const Register gate = is_switch ? producer.outputs[output.index] : producer.done;
    const bool is_written = writes != nullptr && writes->contains(producer.variable);
    return {is_written ? writes->at(producer.variable) : uses_.at(producer.variable).outputs[0],
            gate};
  }

  void translate(const Node& node) {
    Use& use = uses_.at(&node);
    std::vector<Writes> tables;
    for_each_need(use, [&](const Node* need) {
      if (const Writes& writes = uses_.at(need).writes) tables.push_back(writes);
    });
    if (!tables.empty()) use.writes = merge(tables);
    if (use.form.def->has(kVariableHandle)) {
      use.outputs = {use.latest = new_register()};
      return;
    }

    Instruction instruction{.node = &node, .def = use.form.def};
    for (const Output& input : use.form.inputs)
      instruction.inputs.push_back(read(input, use.writes));
    for (const Node* control : use.controls) {
      const Register done = uses_.at(control).done;
      if (done != kNoRegister) instruction.controls.push_back(done);
    }
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      if (writes_input(use, i)) add_write(instruction, i, use);
    }
    if (instruction.written_inputs.empty()) {
      for (size_t i = 0; i < node.outputs.size(); ++i)
        instruction.outputs.push_back(new_register());
    }
    use.outputs = instruction.outputs;
    use.done = instruction.done = new_register();
    program().instructions.push_back(std::move(instruction));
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
    if (handle.is_read_after_a_write) {
      const std::map<const Node*, Register> write{{variable, handle.latest}};
      use.writes =
          merge({use.writes, std::make_shared<const std::map<const Node*, Register>>(write)});
    }
  }

  std::span<const Output> fetches_;
  absl::flat_hash_map<Output, Fed> feeds_;
  std::vector<Node*> nodes_;
  absl::flat_hash_map<const Node*, Use> uses_;
  CompiledRun run_;
};

}  // namespace

CompiledRun compile_run(std::span<const Output> fetches, std::span<const Output> feeds) {
  return Compiler(fetches, feeds).compile();
}

}  // namespace sluice
