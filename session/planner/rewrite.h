#pragma once

#include "sluice/graph/flow.h"

namespace sluice {

/// Applies the ops' rules that are only for speed: simplifying, then fusing, then preparing.
void rewrite(Flow& flow);

}  // namespace sluice
