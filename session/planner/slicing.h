#pragma once

#include "sluice/graph/flow.h"
#include "sluice/session/planner/trace.h"

namespace sluice {

/// Replaces each run of steps that treats rows independently with one step that takes a slice of
/// the rows through all of them before it starts the next. Slices are sliced again where only some
/// of their steps, those without large weights, gain from smaller ones.
void slice_rows(Flow& flow, const PlanOptions& options);

}  // namespace sluice
