#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sluice/graph/kernel.h"
#include "sluice/graph/op_def.h"

// For defining an elementwise op, inside the library or outside it.
namespace sluice {

/// An op whose `inputs` share a dtype and broadcast against each other, and whose one output has
/// that dtype too. `block` picks its loop; the op then runs on all threads and fuses with its
/// neighbours. Set its `gradient` and pass it to `register_op`.
OpDef elementwise_op(std::string name, const std::vector<std::string>& inputs, DTypes allowed,
                     std::function<kernels::BlockFunction(const Binding&)> block);

/// The shape that all the inputs broadcast to. Throws if there is none.
Shape broadcast_inputs(const OpContext& c);

/// A kernel that applies `function` to the inputs, broadcast to the shape of the one output.
Kernel bind_elementwise(const Binding& b, kernels::BlockFunction function);

}  // namespace sluice
