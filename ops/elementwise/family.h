#pragma once

// What the files of this folder share.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/kernels/block_program.h"
#include "sluice/ops/elementwise.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"

namespace sluice::elementwise {

/// An op that runs the kernels' formula of the same name, or the one called `formula`.
OpDef formula_op(const std::string& name, const std::vector<std::string>& inputs, DTypes allowed,
                 std::function<void(Backward&)> gradient, const std::string& formula = {});

/// The gradient of an operand, given the operands, the result `z` and its gradient `g`.
using UnaryRule = Tensor (*)(const Tensor& x, const Tensor& z, const Tensor& g);
using BinaryRule = Tensor (*)(const Tensor& x, const Tensor& y, const Tensor& z, const Tensor& g);

std::function<void(Backward&)> gradient_by(UnaryRule rule);
std::function<void(Backward&)> gradient_by(BinaryRule for_x, BinaryRule for_y);

/// `def`, but with inputs that must have one shape, as a gradient op's do.
OpDef without_broadcasting(OpDef def);

/// The kernel that runs `program` on `size` elements.
Kernel bind_program(kernels::BlockProgram program, int64_t size, int threads);

/// A walk over the elements of another value.
struct View : kernels::StridedView {
  Value* source;
};
/// The view that gives `value`, if it is a slice, a tiling, a fill or the like.
std::optional<View> view_of(const Flow& flow, const Value& value);

/// `value` stretched to `shape`, which elementwise steps read without its being made.
Value* broadcast_to(Flow& flow, Value* value, const Shape& shape);

// The planner's rules.

/// Drops `x * 1`, `x + 0` and the like.
bool apply_identities(Flow& flow, Step& step);
/// Does that, and for an op that broadcasts, works on operands as they were before any tiling.
bool simplify(Flow& flow, Step& step);
/// Merges steps that go over the same elements into one loop.
bool fuse(Flow& flow, Step& step);

}  // namespace sluice::elementwise
