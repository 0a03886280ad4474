#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sluice/graph/input.h"

// The `training` argument of layers, which is a bool, a scalar tensor, or left out for false.
namespace sluice::layers {

/// Nothing if only a run can tell.
std::optional<bool> known_mode(const Input& training);

using Branch = std::function<std::vector<Tensor>()>;

/// Builds only the branch that is needed if the mode is known, and otherwise a `cond` over both.
std::vector<Tensor> by_mode(const Input& training, const Branch& in_training,
                            const Branch& otherwise);

}  // namespace sluice::layers
