#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/graph/variable.h"

// The ops that every graph starts from: placeholders, constants, groups and assignments.
namespace sluice {

/// A tensor that each run must feed. A shape of `{}` is a scalar; leaving it out allows any.
Tensor placeholder(DType dtype, const Shape& shape = Shape::unknown(), const std::string& name = {},
                   CallSite = {});
struct PlaceholderOptions {
  KeywordsOnly _{};
  Shape shape = Shape::unknown();
  std::string name;
};
/// For a name without a shape: `placeholder(float32, {.name = "keep_prob"})`.
template <class = void>
Tensor placeholder(DType dtype, const PlaceholderOptions& options, CallSite site = {}) {
  return placeholder(dtype, options.shape, options.name, site);
}

Tensor placeholder_with_default(const Input& input, const Shape& shape,
                                const std::string& name = {});

struct ConstantOptions {
  DType dtype{};
  /// Reshapes the value, or repeats a single one.
  Shape shape = Shape::unknown();
  std::string name{};
};
Tensor constant(const Input& value, const ConstantOptions& options = {});
Tensor constant(const Input& value, DType dtype);

Tensor identity(const Input& input, const std::string& name = {});
std::vector<Tensor> identity_n(const std::vector<Tensor>& inputs, const std::string& name = {});
/// The identity, with no gradient through it.
Tensor stop_gradient(const Input& input, const std::string& name = {});

Operation no_op(const std::string& name = {}, CallSite = {});
/// One operation that runs all of `inputs`.
Operation group(const std::vector<Operation>& inputs, const std::string& name = {}, CallSite = {});
Operation group(std::initializer_list<Operation> inputs, const std::string& name = {},
                CallSite = {});
Operation group(const std::vector<Tensor>& inputs, const std::string& name = {}, CallSite = {});

/// Throws `InvalidArgumentError`, showing `data`, in a run where `condition` is false.
Operation Assert(const Input& condition, const std::vector<Input>& data, int summarize = 3,
                 const std::string& name = {});

struct AssignOptions {
  bool validate_shape = true;
  std::string name{};
};
/// Each gives the variable's new value.
Tensor assign(const Tensor& ref, const Input& value, const AssignOptions& options = {});
Tensor assign_add(const Tensor& ref, const Input& value, const std::string& name = {});
Tensor assign_sub(const Tensor& ref, const Input& value, const std::string& name = {});
Tensor is_variable_initialized(const Variable& variable, CallSite = {});

Operation variables_initializer(const std::vector<Variable>& variables,
                                const std::string& name = "init", CallSite = {});
Operation global_variables_initializer(CallSite = {});
Operation local_variables_initializer(CallSite = {});
/// The old name of `global_variables_initializer`.
Operation initialize_all_variables(CallSite = {});

}  // namespace sluice
