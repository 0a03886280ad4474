#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sluice/graph/node.h"

// The structure behind TensorFlow's Switch, Merge and Enter nodes. It is worked out from the edges
// as each node is added, so it is the same for graphs that we build and graphs that we import.
namespace sluice {

/// One `while_loop`.
struct Frame {
  std::string name;
  Frame* parent = nullptr;
  /// The branch, in the parent frame, that the loop as a whole is in.
  const Branch* branch = nullptr;
};

/// One side of a predicate, within a frame.
struct Branch {
  Output predicate;
  /// The output of the `Switch`: 1 where the predicate is true.
  int side = 0;
  const Branch* parent = nullptr;
  int depth = 1;
};

/// Sets the frame and branch of a node that is about to be added. Throws if its inputs are in
/// different frames.
void locate(Node& node);

const Branch* branch_of(const Output& output);

/// The frame that `node` runs in, which for an `Exit` is the one that it leaves.
Frame* home_of(const Node& node);

/// Whether `node` is an `Enter` whose value every iteration sees.
bool is_invariant(const Node& node);

/// Whether `node` is the `Merge` at which a loop variable starts each iteration.
bool is_loop_merge(const Node& node);

/// A node, or a whole loop with all that is nested in it.
struct Unit {
  Node* node = nullptr;
  Frame* loop = nullptr;
  /// For a loop, in the order of creation.
  std::vector<Node*> members{};
};

using VisitNeeds = std::function<void(const Node&, const std::function<void(Node*)>&)>;

/// Orders `nodes`, which are in the order of creation, so that each comes after those of them that
/// it needs. Loops that don't contain `level` count as one unit each. Throws on a cycle.
std::vector<Unit> order_units(std::span<Node* const> nodes, const Frame* level,
                              const VisitNeeds& visit_needs);

/// The parts of a loop that `members` include.
struct LoopParts {
  struct Variable {
    Node* enter = nullptr;
    Node* merge = nullptr;
    /// The `Switch`es on the loop's predicate that take the merged value.
    std::vector<Node*> switches{};
    Node* next = nullptr;
  };

  /// Throws if the nodes don't make a proper loop.
  LoopParts(const Frame& frame, std::span<Node* const> members);

  Node* condition = nullptr;
  std::vector<Variable> variables;
  std::vector<Node*> invariants;
  std::vector<Node*> exits;
};

}  // namespace sluice
