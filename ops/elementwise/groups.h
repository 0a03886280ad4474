#pragma once

#include <vector>

#include "sluice/graph/flow.h"

// Which steps can share a loop over blocks.
namespace sluice::elementwise {

/// What a step can be in such a loop.
enum class Role {
  kNone,
  /// An elementwise op that has a `block`.
  kCall,
  /// A reshape that keeps the rows, and so changes nothing.
  kAlias,
  /// Equal pieces that are written side by side. Nothing in the loop can use the result.
  kConcat,
  /// A sum or mean over the innermost axes, at least. Nothing in the loop can use the result.
  kSum,
};

struct Member {
  Step* step;
  Role role;
};

/// Steps that all go over the same number of elements, producers first.
using Group = std::vector<Member>;

/// Puts each step that has a role into one group. No path leaves a group and comes back, even
/// through other groups, so each can become one step. Takes linear time.
std::vector<Group> find_groups(Flow& flow);

/// The tensor whose elements a member goes over.
const Value& domain_of(const Member& member);

/// How many of a member's first inputs have elements that it reads.
size_t count_operands(const Member& member);

/// The axis of a `kConcat` member.
int concat_axis(const Step& concat);

/// For a `kSum` member: its input's shape, with 1 along each axis that it sums.
Shape summed_shape(const Step& sum);

inline int64_t rows_of(const Value& value) { return value.shape.rank() > 0 ? value.shape[0] : 1; }

}  // namespace sluice::elementwise
