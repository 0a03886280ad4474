#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/graph/attrs.h"
#include "sluice/graph/call_site.h"
#include "sluice/graph/tensor.h"

namespace sluice {

struct Branch;
struct Frame;
struct GraphState;
struct OpDef;

/// What is known of a tensor, while building or while planning.
struct TensorInfo {
  DType dtype{};
  Shape shape{};
  /// Set if the value is known too.
  Array value{};
  /// For an integer scalar or vector of which only some elements are known, such as
  /// `{shape(x)[0], 10}`: those elements, with `None` for the others.
  std::optional<Shape> partial_value{};
};

/// A `Tensor` that doesn't keep its graph alive, for the graph's own use.
struct Output {
  static Output of(const Tensor& tensor) { return {&tensor.node(), tensor.value_index()}; }
  Tensor tensor() const { return {*node, index}; }
  const TensorInfo& info() const;

  bool operator==(const Output&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Output& output) {
    return Hash::combine(std::move(hash), output.node, output.index);
  }

  Node* node = nullptr;
  int index = 0;
};

struct Node {
  /// `MatMul 'dense/logits'`
  std::string label() const;
  /// ` (made at train.cc:12)`, or nothing for an imported node.
  std::string made_at() const;

  GraphState* graph = nullptr;
  /// The place in the order of creation. A node's inputs come before it, but for a loop's back
  /// edge.
  int id = 0;
  std::string name;
  std::string type;
  /// Null for an imported node that can't run here; `defect` then says why.
  const OpDef* def = nullptr;
  std::string defect;
  std::vector<Output> inputs;
  std::vector<Node*> control_inputs;
  Attrs attrs;
  std::vector<TensorInfo> outputs;
  std::string device;
  SourceLine where;
  /// The innermost loop and branch that its outputs are in, or null.
  Frame* frame = nullptr;
  const Branch* branch = nullptr;
};

inline const TensorInfo& Output::info() const { return node->outputs[index]; }

}  // namespace sluice
