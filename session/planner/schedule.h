#pragma once

#include <span>

#include "sluice/graph/flow.h"
#include "sluice/session/planner/trace.h"
#include "sluice/session/runtime/plan.h"

namespace sluice {

/// A step that runs plans of its own lists them in this attribute, for errors and drawings.
inline constexpr std::string_view kNestedPlans = "_nested_plans";
using NestedPlans = std::vector<std::shared_ptr<const Plan>>;

/// Orders the steps of `flow`, gives every value its memory and binds the kernels. The flow's last
/// results are the new values of `updated_arguments`, which end up in those arguments' memory.
Plan schedule(Flow& flow, std::span<const int> updated_arguments, const PlanOptions& options);

/// Whether the step's kernel may throw.
bool may_fail(const Step& step);

}  // namespace sluice
