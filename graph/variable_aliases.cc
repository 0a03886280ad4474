#include "sluice/graph/variable_aliases.h"

#include "sluice/graph/build.h"
#include "sluice/graph/control/frames.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/variable.h"

namespace sluice {
namespace {

// Where the search for a variable has led before, so that a chain of writes isn't walked again.
struct Shortcuts : absl::flat_hash_map<const Node*, Node*> {};

bool is_handle(const Node& node) { return node.def != nullptr && node.def->has(kVariableHandle); }

bool is_named_after_its_variable(const Node& node, std::string_view suffix) {
  if (node.def == nullptr || node.inputs.empty() || !is_handle(*node.inputs[0].node)) return false;
  const std::string& variable = node.inputs[0].node->name;
  return node.name.starts_with(variable) &&
         std::string_view(node.name).substr(variable.size()) == suffix;
}

}  // namespace

bool is_snapshot(const Node& node) {
  return node.type == "Identity" && is_named_after_its_variable(node, "/read");
}

bool is_initializer(const Node& node) {
  return is_named_after_its_variable(node, "/Assign") && node.def->inputs[0].role == Arg::kAssigned;
}

bool carries_handle(const Node& node) {
  const DType* type = std::get_if<DType>(node.attrs.find("T"));
  return node.type.starts_with("Ref") || (type != nullptr && *type == resource);
}

bool passes_variable_on(const Node& node) {
  if (node.def == nullptr || node.inputs.empty()) return false;
  if (node.def->has(kSwitches) || node.def->inputs[0].role >= Arg::kUpdated) return true;
  if (node.def->has(kEntersLoop | kRepeatsLoop | kLeavesLoop)) return is_invariant(node);
  return is_snapshot(node) || (node.def->has(kForwards) && carries_handle(node));
}

Node* variable_behind(Output output) {
  Node* node = output.node;
  if (passes_variable_on(*node)) {
    auto& shortcuts = node->graph->extension<Shortcuts>();
    while (passes_variable_on(*node)) {
      const auto known = shortcuts.find(node);
      node = known != shortcuts.end() ? known->second : node->inputs[0].node;
    }
    shortcuts[output.node] = node;
  }
  return is_handle(*node) ? node : nullptr;
}

Tensor update_variable(const std::string& op, const Tensor& variable, const Input& value,
                       const std::string& name, bool validate_shape) {
  if (variable.node().type == "VarHandleOp") {
    const Scope after =
        control_dependencies({add_op(op + "VariableOp", {variable, value}, {}, name)});
    return Variable::from_tensor(variable).read_value();
  }
  return apply_op(op, {variable, value},
                  validate_shape ? Attrs() : Attrs{{"validate_shape", false}}, name);
}

}  // namespace sluice
