#pragma once

#include <functional>
#include <vector>

#include "sluice/graph/control/frames.h"

namespace sluice {

/// `roots` and every node that `visit_needs` leads to from them, in the order of creation.
/// `visit_needs(node, need)` calls `need` on each node that `node` needs.
std::vector<Node*> ancestors(const std::vector<Node*>& roots, const VisitNeeds& visit_needs);

/// Calls `need` on the producer of each input of `node`.
void visit_data_needs(const Node& node, const std::function<void(Node*)>& need);

/// The nodes whose values go into `outputs`, in the order of creation.
std::vector<Node*> data_ancestors(const std::vector<Output>& outputs);

/// An op and what it is applied to.
struct NodeForm {
  const OpDef* def;
  std::vector<Output> inputs;
  /// The node whose inputs those are, if the op stands for a pair.
  Node* inner = nullptr;
  /// Nodes between the pair that only move elements, such as a transpose, in order. The op's result
  /// goes through them in place of their first input.
  std::vector<Node*> moves{};
};

/// How `node` is computed and differentiated: as its op's `stable_form` says, unless that would
/// skip a tensor that `must_visit`, and otherwise as written.
NodeForm stable_form_of(const Node& node, const std::function<bool(const Output&)>& must_visit);

}  // namespace sluice
