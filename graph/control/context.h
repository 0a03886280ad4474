#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>

#include "sluice/graph/graph.h"
#include "sluice/graph/input.h"
#include "sluice/graph/node.h"

namespace sluice {

/// A branch or a loop body that is being built. Tensors from outside are brought in through a
/// `Switch` or an `Enter`, so that nothing inside runs unless it should.
class BuildContext {
 public:
  /// Nests in the default graph's current context.
  BuildContext();
  virtual ~BuildContext() = default;
  BuildContext(const BuildContext&) = delete;
  BuildContext& operator=(const BuildContext&) = delete;

  /// Rewires a node that is about to be added in this context.
  virtual void connect(Node& node) = 0;
  /// Notes that `node` is inside.
  void adopt(const Node& node);
  /// `tensor` as nodes inside can use it.
  Tensor capture(const Tensor& tensor);
  /// A node that nodes inside can wait for in place of `control`.
  virtual Node* capture_control(Node& control);

 protected:
  /// Makes the node that brings in a tensor from outside.
  virtual Tensor bring_in(const Tensor& tensor) = 0;

  bool owns(const Node& node) const { return own_.contains(&node); }
  void capture_inputs(Node& node);
  /// Adds `type` in the enclosing context, in the form that passes `inputs[0]` on as what it is.
  Operation add_gate(const std::string& type, const std::vector<Input>& inputs, Attrs attrs = {});

  BuildContext* outer_;

 private:
  absl::flat_hash_set<const Node*> own_;
  absl::flat_hash_map<Output, Tensor> captured_;
};

/// Builds in `context`, or outside all if that is null, free of the control dependencies in force.
Scope build_in(BuildContext* context);

/// One side of a `cond`.
class BranchContext : public BuildContext {
 public:
  /// `pivot` is a tensor that exists only if this side is taken.
  BranchContext(Tensor predicate, int side, Tensor pivot);

  void connect(Node& node) override;

 private:
  Tensor bring_in(const Tensor& tensor) override;

  Tensor predicate_;
  int side_;
  Tensor pivot_;
};

}  // namespace sluice
