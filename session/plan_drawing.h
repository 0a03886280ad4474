#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sluice/session/runtime/plan.h"

namespace sluice {

/// Draws the stages of a run in Graphviz's language, with a box around each nested plan.
std::string draw_plans(const std::vector<std::shared_ptr<const Plan>>& stages);

}  // namespace sluice
