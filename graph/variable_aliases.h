#pragma once

#include <string>

#include "sluice/graph/input.h"
#include "sluice/graph/node.h"

// Some tensors are a variable itself and not a value that was read from it: its handle, its
// `v/read`, the output of an assignment, and any of those after a `Switch`.
namespace sluice {

/// Whether `node` is the `Identity` that TensorFlow names `v/read`.
bool is_snapshot(const Node& node);

/// Whether `node` is the assignment that TensorFlow names `v/Assign`.
bool is_initializer(const Node& node);

/// Whether `node` is in the form that TensorFlow needs to pass on a variable and not its value.
bool carries_handle(const Node& node);

/// Whether the outputs of `node` are whatever variable its first input is.
bool passes_variable_on(const Node& node);

/// The handle of the variable that `output` is, or null if it is an ordinary value.
Node* variable_behind(Output output);

/// Adds `op` (Assign, AssignAdd or AssignSub) in the variable's flavour, and gives the new value.
Tensor update_variable(const std::string& op, const Tensor& variable, const Input& value,
                       const std::string& name, bool validate_shape = true);

}  // namespace sluice
