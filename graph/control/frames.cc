#include "sluice/graph/control/frames.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>
#include <map>

#include "sluice/core/errors.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/limits.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/topological_order.h"

namespace sluice {
namespace {

struct Structure {
  std::map<std::pair<const Frame*, std::string>, Frame> frames;
  // Two for each Switch, in the order of its outputs.
  std::deque<std::array<Branch, 2>> branches;
};

bool has_trait(const Node& node, uint32_t traits) {
  return node.def != nullptr && node.def->has(traits);
}

bool is_loop_switch(const Node& node) {
  return has_trait(node, kSwitches) && node.inputs.size() == 2 &&
         has_trait(*node.inputs[1].node, kDecidesLoop);
}

bool is_branch_switch(const Node& node) {
  return has_trait(node, kSwitches) && node.inputs.size() == 2 && !is_loop_switch(node);
}

int depth_of(const Branch* branch) { return branch != nullptr ? branch->depth : 0; }

std::string describe(const Frame* frame) {
  return frame != nullptr ? cat("inside the loop '", frame->name, "'") : "outside any loop";
}

Frame* enter_frame(const Node& node) {
  int depth = 0;
  for (const Frame* outer = node.frame; outer != nullptr; outer = outer->parent) ++depth;
  require(depth < kMaxNestedLoops, "loops may be nested at most ", kMaxNestedLoops, " deep");
  const auto& name = node.attrs.get<std::string>("frame_name");
  Frame& frame = node.graph->extension<Structure>()
                     .frames.try_emplace({node.frame, name}, Frame{name, node.frame})
                     .first->second;
  if (depth_of(node.branch) > depth_of(frame.branch)) frame.branch = node.branch;
  return &frame;
}

// The outermost loop around `node` that doesn't contain `level`.
Frame* loop_below(const Node& node, const Frame* level) {
  const auto contains_level = [&](const Frame* frame) {
    const Frame* inner = level;
    while (inner != nullptr && inner != frame) inner = inner->parent;
    return inner == frame;
  };
  Frame* outermost = nullptr;
  for (Frame* frame = home_of(node); !contains_level(frame); frame = frame->parent)
    outermost = frame;
  return outermost;
}

}  // namespace

void locate(Node& node) {
  const Node* first = nullptr;
  const auto follow = [&](const Node& source, const Branch* branch) {
    if (first == nullptr) first = &source;
    if (source.frame != first->frame) {
      fail("'", first->name, "' is ", describe(first->frame), " but '", source.name, "' is ",
           describe(source.frame));
    }
    node.frame = source.frame;
    if (depth_of(branch) > depth_of(node.branch)) node.branch = branch;
  };
  for (const Output& input : node.inputs) follow(*input.node, branch_of(input));
  for (const Node* control : node.control_inputs) {
    follow(*control, is_branch_switch(*control) ? control->branch->parent : control->branch);
  }

  if (has_trait(node, kEntersLoop)) {
    node.frame = enter_frame(node);
    node.branch = nullptr;
  } else if (has_trait(node, kLeavesLoop)) {
    require(node.frame != nullptr && !node.inputs.empty(), "it is outside any loop");
    node.branch = node.frame->branch;
    node.frame = node.frame->parent;
  } else if (has_trait(node, kMerges) && node.branch != nullptr) {
    node.branch = node.branch->parent;
  } else if (is_branch_switch(node)) {
    require(depth_of(node.branch) < kMaxNestedBranches, "branches may be nested at most ",
            kMaxNestedBranches, " deep");
    const Branch untaken{node.inputs[1], 0, node.branch, depth_of(node.branch) + 1};
    auto& sides =
        node.graph->extension<Structure>().branches.emplace_back(std::array{untaken, untaken});
    sides[1].side = 1;
    node.branch = sides.data();
  }
}

const Branch* branch_of(const Output& output) {
  return is_branch_switch(*output.node) ? output.node->branch + output.index : output.node->branch;
}

Frame* home_of(const Node& node) {
  return has_trait(node, kLeavesLoop) ? node.inputs[0].node->frame : node.frame;
}

bool is_invariant(const Node& node) {
  const bool* is_constant = std::get_if<bool>(node.attrs.find("is_constant"));
  return has_trait(node, kEntersLoop) && is_constant != nullptr && *is_constant;
}

bool is_loop_merge(const Node& node) {
  return has_trait(node, kMerges) && has_trait(*node.inputs[0].node, kEntersLoop) &&
         !is_invariant(*node.inputs[0].node);
}

std::vector<Unit> order_units(std::span<Node* const> nodes, const Frame* level,
                              const VisitNeeds& visit_needs) {
  std::vector<Unit> units;
  absl::flat_hash_map<const Node*, int> unit_of;
  absl::flat_hash_map<const Frame*, int> unit_of_loop;
  for (Node* node : nodes) {
    Frame* loop = loop_below(*node, level);
    int unit = static_cast<int>(units.size());
    if (loop != nullptr) unit = unit_of_loop.try_emplace(loop, unit).first->second;
    if (unit == std::ssize(units)) units.push_back({loop == nullptr ? node : nullptr, loop});
    if (loop != nullptr) units[unit].members.push_back(node);
    unit_of[node] = unit;
  }
  // A loop gains nodes when it is differentiated, so with loops the order of creation isn't enough.
  if (unit_of_loop.empty()) return units;

  std::vector<std::vector<int>> waiters(units.size());
  for (const Node* node : nodes) {
    const int waiter = unit_of[node];
    visit_needs(*node, [&](const Node* need) {
      const auto found = unit_of.find(need);
      if (found == unit_of.end() || found->second == waiter || has_trait(*need, kRepeatsLoop))
        return;
      waiters[found->second].push_back(waiter);
    });
  }
  std::vector<Unit> ordered;
  for (const int unit : topological_order(waiters)) ordered.push_back(std::move(units[unit]));
  require(ordered.size() == units.size(), "a loop needs one of its own results in order to start");
  return ordered;
}

LoopParts::LoopParts(const Frame& frame, std::span<Node* const> members) {
  absl::flat_hash_map<const Node*, size_t> variable_of_merge;
  for (Node* node : members) {
    if (home_of(*node) != &frame) continue;
    if (is_invariant(*node)) {
      invariants.push_back(node);
    } else if (has_trait(*node, kLeavesLoop)) {
      exits.push_back(node);
    } else if (has_trait(*node, kDecidesLoop)) {
      require(condition == nullptr, "the loop '", frame.name, "' has two conditions");
      condition = node;
    } else if (is_loop_merge(*node)) {
      const bool is_closed = node->inputs.size() == 2 &&
                             has_trait(*node->inputs[1].node, kRepeatsLoop) &&
                             node->inputs[1].node->frame == &frame && node->inputs[1].index == 0;
      require(is_closed, "the loop variable '", node->name, "' has no next value");
      variable_of_merge[node] = variables.size();
      variables.push_back(
          {.enter = node->inputs[0].node, .merge = node, .next = node->inputs[1].node});
    } else if (is_loop_switch(*node) && variable_of_merge.contains(node->inputs[0].node)) {
      variables[variable_of_merge[node->inputs[0].node]].switches.push_back(node);
    }
  }
  require(condition != nullptr, "the loop '", frame.name, "' has no condition");
}

}  // namespace sluice
