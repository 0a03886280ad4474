#pragma once

#include <optional>

#include "sluice/graph/flow.h"

namespace sluice {

/// Moves the steps that need only variables and constants, such as packing a filter or folding a
/// batch norm into it, to a flow of their own, which need not run again until a variable changes.
/// That flow takes the same arguments, and `flow` takes its results as further ones.
std::optional<Flow> hoist_weight_preparation(Flow& flow);

}  // namespace sluice
