#include "sluice/graph/traversal.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "sluice/graph/op_def.h"

namespace sluice {
namespace {

bool only_moves_elements(const Node& node) {
  return (node.def->has(kReshapes | kForwards) || node.def->view) && node.outputs.size() == 1 &&
         node.inputs[0].node->frame == node.frame && node.inputs[0].node->id < node.id;
}

}  // namespace

std::vector<Node*> ancestors(const std::vector<Node*>& roots, const VisitNeeds& visit_needs) {
  std::vector<Node*> found;
  absl::flat_hash_set<const Node*> seen;
  const std::function<void(Node*)> need = [&](Node* node) {
    if (seen.insert(node).second) found.push_back(node);
  };
  std::ranges::for_each(roots, need);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is walked.
  for (size_t i = 0; i < found.size(); ++i) visit_needs(*found[i], need);
  std::ranges::sort(found, {}, &Node::id);
  return found;
}

void visit_data_needs(const Node& node, const std::function<void(Node*)>& need) {
  for (const Output& input : node.inputs) need(input.node);
}

std::vector<Node*> data_ancestors(const std::vector<Output>& outputs) {
  std::vector<Node*> roots(outputs.size());
  std::ranges::transform(outputs, roots.begin(), &Output::node);
  return ancestors(roots, visit_data_needs);
}

NodeForm stable_form_of(const Node& node, const std::function<bool(const Output&)>& must_visit) {
  if (node.def == nullptr || !node.def->stable_form) return {node.def, node.inputs};
  const OpDef::StableForm& form = *node.def->stable_form;
  std::vector<Node*> moves;
  for (Output source = node.inputs[0]; source.node->def != nullptr && !must_visit(source);
       source = source.node->inputs[0]) {
    Node& inner = *source.node;
    if (inner.type == form.inner) {
      return {&get_op(form.replacement), inner.inputs, &inner, {moves.rbegin(), moves.rend()}};
    }
    if (!only_moves_elements(inner)) break;
    moves.push_back(&inner);
  }
  return {node.def, node.inputs};
}

}  // namespace sluice
