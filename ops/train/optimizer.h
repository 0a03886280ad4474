#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sluice/graph/attrs.h"
#include "sluice/graph/backward.h"
#include "sluice/graph/variable.h"

namespace sluice::train {

/// Each variable with its gradient, which is null where the loss doesn't depend on it.
using GradsAndVars = std::vector<std::pair<Tensor, Variable>>;

/// The variables to work on. Left out, it means the graph's trainable variables. A list that is
/// given but empty is a mistake, usually a misspelt scope, and is refused.
struct VarList {
  VarList() = default;
  VarList(std::vector<Variable> variables) : variables(std::move(variables)), is_given(true) {}
  VarList(std::initializer_list<Variable> variables) : variables(variables), is_given(true) {}

  std::vector<Variable> variables;
  bool is_given = false;
};

struct MinimizeOptions {
  /// Goes up by one after each step.
  Variable global_step{};
  VarList var_list{};
  std::string name{};
  /// The gradient that the loss starts with; ones by default.
  Tensor grad_loss{};
};

struct ComputeGradientsOptions {
  VarList var_list{};
  Tensor grad_loss{};
};

struct ApplyGradientsOptions {
  Variable global_step{};
  std::string name{};
};

/// Builds the operation that takes one training step. A class that wraps another optimizer, say to
/// average gradients across machines, derives from this.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// `compute_gradients`, then `apply_gradients`.
  Operation minimize(const Tensor& loss, const MinimizeOptions& options = {}, CallSite = {});

  virtual GradsAndVars compute_gradients(const Tensor& loss,
                                         const ComputeGradientsOptions& options = {},
                                         CallSite = {});
  /// Updates each variable that has a gradient. Throws if none has.
  virtual Operation apply_gradients(const GradsAndVars& grads_and_vars,
                                    const ApplyGradientsOptions& options = {}, CallSite = {}) = 0;

  virtual std::string get_name() const = 0;
  /// The state called `name` that is kept for `variable`, such as Adam's "m"; null if there is
  /// none.
  virtual Variable get_slot(const Variable& variable, const std::string& name) const = 0;
  virtual std::vector<std::string> get_slot_names() const = 0;
  /// All of the optimizer's own variables in the default graph, in the order of their names.
  virtual std::vector<Variable> variables() const = 0;
};

/// An optimizer that updates each variable on its own, from its gradient and from state in slots.
class SlotOptimizer : public Optimizer {
 public:
  Operation apply_gradients(const GradsAndVars& grads_and_vars,
                            const ApplyGradientsOptions& options = {}, CallSite = {}) override;

  std::string get_name() const override { return name_; }
  Variable get_slot(const Variable& variable, const std::string& name) const override;
  std::vector<std::string> get_slot_names() const override;
  std::vector<Variable> variables() const override;

 protected:
  explicit SlotOptimizer(std::string name) : name_(std::move(name)) {}

  /// Makes the state that `variables` need, through `add_slot` and `add_shared_state`.
  virtual void create_slots(const std::vector<Variable>& variables) = 0;
  virtual Operation apply_dense(const Tensor& gradient, const Variable& variable) = 0;
  /// No row occurs twice in `gradient`, unless `accepts_repeated_rows`.
  virtual Operation apply_sparse(const IndexedSlices& gradient, const Variable& variable) = 0;
  virtual bool accepts_repeated_rows() const { return false; }
  /// Work that follows the updates of all variables.
  virtual std::vector<Operation> finish(const std::vector<Operation>& /*updates*/) { return {}; }

  /// Gives `variable` a slot of its own shape that starts full of `value`, unless it has one.
  void add_slot(const Variable& variable, const std::string& name, double value = 0);
  /// Makes one variable for the whole default graph, unless there is one.
  void add_shared_state(const std::string& name, const Input& initial_value);
  Variable shared_state(const std::string& name) const;

  /// `value` as a scalar of the dtype of `variable`. One node serves all variables of a step.
  Tensor hyperparameter(const Input& value, const std::string& name, const Variable& variable);
  /// Adds the op `type`, or its `Resource` twin if the first input is a resource variable.
  static Operation add_update(const std::string& type, const std::vector<Input>& inputs,
                              Attrs attrs = {});

 private:
  Operation update(const Tensor& gradient, const Variable& variable);

  std::string name_;
  std::map<std::string, std::unordered_map<Tensor, Variable>> slots_;
  std::multimap<std::string, Variable> shared_state_;
  // Both belong to the `apply_gradients` call in progress.
  std::string step_scope_;
  std::map<std::pair<std::string, DType::Id>, Tensor> hyperparameters_;
};

}  // namespace sluice::train
