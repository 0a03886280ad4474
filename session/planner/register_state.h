#pragma once

#include <vector>

#include "sluice/graph/flow.h"
#include "sluice/session/planner/trace.h"

namespace sluice {

/// What tracing has found out about a register.
struct RegisterState {
  /// An instruction is in the highest state of any of its inputs, from `kUnsized` on.
  enum Kind {
    kKnown,
    kUninitialized,
    /// Its kernel decides its shape, so nothing can be planned on it in this stage.
    kUnsized,
    /// Follows from a placeholder or variable without a value: the run is going to be refused.
    kMissing,
    /// Can't be planned until a later stage.
    kDeferred,
    /// Lies in a branch that isn't taken.
    kSkipped,
  };

  Kind kind = kDeferred;
  /// Null in a `done` register.
  Value* value = nullptr;
  /// For `kUninitialized`: the variable.
  const Node* variable = nullptr;
  /// A deferred instruction waits for this register to be computed.
  bool is_awaited = false;
};

/// Cuts `program` so that the head computes the awaited registers and nothing else.
Staged cut_into_stages(const Program& program, const std::vector<RegisterState>& registers);

}  // namespace sluice
