#pragma once

#include <string>
#include <vector>

#include "sluice/graph/input.h"

namespace sluice {

class Runner;

struct VariableOptions {
  bool trainable = true;
  /// The collections to join; by default the global variables.
  std::vector<std::string> collections{};
  /// If false, the variable's shape is unknown and an assignment may change it.
  bool validate_shape = true;
  std::string name{};
  DType dtype{};
};

/// A tensor whose value lives in a session from run to run. Copying it copies the handle; a new
/// variable is made from another's `initialized_value()`.
class Variable : public Tensor {
 public:
  Variable() = default;
  explicit Variable(const Input& initial_value, const VariableOptions& options = {});

  /// The variable that `tensor` is, such as the one found under the name `w:0`. Throws if none.
  static Variable from_tensor(const Tensor& tensor);

  bool trainable() const;
  Operation initializer() const;
  Tensor initial_value() const;
  /// For the initial value of another variable, whose initializer then runs after this one's.
  Tensor initialized_value() const;
  /// What ops read when they are given the variable.
  Tensor value() const;
  /// A read that obeys the control dependencies in force.
  Tensor read_value() const;
  /// Whether it is one of TensorFlow's resource variables, which only imported graphs have.
  bool is_resource() const;

  /// Each gives the new value.
  Tensor assign(const Input& value, const std::string& name = {}) const;
  Tensor assign_add(const Input& delta, const std::string& name = {}) const;
  Tensor assign_sub(const Input& delta, const std::string& name = {}) const;

  /// Sets the value in a session, or in the default one, without adding a node.
  void load(const Array& value, Runner& session) const;
  void load(const Array& value) const;
};

/// Whether `Variable::from_tensor` takes it.
bool is_variable(const Tensor& tensor);

}  // namespace sluice
