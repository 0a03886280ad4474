#pragma once

#include "sluice/graph/node.h"

namespace sluice {

/// Inside a `catch` block: throws the error again, with the name of `node` and the line that made
/// it, unless `node` is null. Running out of memory comes out as `ResourceExhaustedError`.
[[noreturn]] void rethrow_blaming(const Node* node);

}  // namespace sluice
