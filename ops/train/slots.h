#pragma once

#include <string>

#include "sluice/graph/variable.h"
#include "sluice/ops/layers/initializers.h"

namespace sluice::train {

/// Makes state that belongs to `primary`, under the name `primary/name`. It is not trainable.
/// `initializer` is a value, or a function that fills the shape of `primary` with one number.
Variable create_slot(const Tensor& primary, const std::string& name,
                     const Initializer& initializer);

/// Lets the error about uninitialised variables say which optimizer made `variable`.
void set_owner(const Variable& variable, const std::string& owner);

}  // namespace sluice::train
