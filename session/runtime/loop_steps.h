#pragma once

#include <vector>

#include "sluice/graph/flow.h"
#include "sluice/session/planner/program.h"

// The steps for control flow that the planner leaves to run time.
namespace sluice {

struct Runtime;

const OpDef& loop_op();

/// Adds a step that runs `loop`, with a plan for each set of shapes that an iteration meets.
std::vector<Value*> add_loop_step(Flow& flow, const Loop& loop, int num_registers,
                                  const std::vector<Value*>& inputs, Runtime& runtime);

/// Adds a step that applies a container op to the run's own containers.
std::vector<Value*> add_container_step(Flow& flow, const OpDef& def,
                                       const std::vector<Value*>& inputs, const Attrs& attrs);

}  // namespace sluice
