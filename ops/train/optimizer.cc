#include "sluice/ops/train/optimizer.h"

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/gradients.h"
#include "sluice/graph/node.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/slots.h"

namespace sluice::train {
namespace {

std::vector<Variable> variables_in(const GradsAndVars& grads_and_vars, bool only_with_gradient) {
  std::vector<Variable> variables;
  for (const auto& [gradient, variable] : grads_and_vars) {
    if (gradient || !only_with_gradient) variables.push_back(variable);
  }
  return variables;
}

[[noreturn]] void fail_without_gradients(const GradsAndVars& grads_and_vars,
                                         const std::string& reason) {
  std::string names;
  for (const auto& [_, variable] : grads_and_vars) {
    names += cat(names.empty() ? "'" : ", '", variable.name(), "'");
  }
  fail("No gradients provided for any variable (", names, ")", reason);
}

/// A formula that squares the gradient must see each row's whole gradient at once.
IndexedSlices sum_repeated_rows(const IndexedSlices& gradient) {
  const auto [rows, positions] = unique(gradient.indices);
  return {.values = unsorted_segment_sum(gradient.values, positions, size(rows)),
          .indices = rows,
          .num_rows = gradient.num_rows};
}

}  // namespace

Operation Optimizer::minimize(const Tensor& loss, const MinimizeOptions& options, CallSite) {
  const GradsAndVars grads_and_vars =
      compute_gradients(loss, {.var_list = options.var_list, .grad_loss = options.grad_loss});
  if (variables_in(grads_and_vars, /*only_with_gradient=*/true).empty()) {
    const Operation blocker = find_gradient_blocker(loss, variables_in(grads_and_vars, false));
    fail_without_gradients(grads_and_vars,
                           blocker ? cat(": the path to the loss '", loss.name(), "' goes through ",
                                         blocker.node().label(), blocker.node().made_at(),
                                         ", which lets no gradient through")
                                   : cat(": the loss '", loss.name(), "' doesn't depend on them"));
  }
  return apply_gradients(grads_and_vars,
                         {.global_step = options.global_step, .name = options.name});
}

GradsAndVars Optimizer::compute_gradients(const Tensor& loss,
                                          const ComputeGradientsOptions& options, CallSite) {
  require(loss.dtype().is_floating(), "The loss '", loss.name(), "' is ", loss.dtype(),
          ", but only float32 and float64 can be minimized");
  const auto graph = loss.graph().as_default();
  const std::vector<Variable> variables =
      options.var_list.is_given ? options.var_list.variables : trainable_variables();
  require(!variables.empty(), "No variables to optimize: ",
          options.var_list.is_given ? "var_list is empty" : "the graph has no trainable ones");

  const std::vector<Tensor> found = gradients(loss, variables, {.grad_ys = options.grad_loss});
  GradsAndVars grads_and_vars;
  for (size_t i = 0; i < variables.size(); ++i) grads_and_vars.emplace_back(found[i], variables[i]);
  return grads_and_vars;
}

Operation SlotOptimizer::apply_gradients(const GradsAndVars& grads_and_vars,
                                         const ApplyGradientsOptions& options, CallSite) {
  require(!grads_and_vars.empty(), "No variables to optimize: grads_and_vars is empty");
  const std::vector<Variable> trained = variables_in(grads_and_vars, /*only_with_gradient=*/true);
  if (trained.empty()) fail_without_gradients(grads_and_vars, "");
  const auto graph = trained.front().graph().as_default();
  create_slots(trained);

  const OpScope scope(options.name, name_);
  step_scope_ = scope.name();
  hyperparameters_.clear();
  // Sluice needs no such edges, but TensorFlow would update a variable while a gradient reads it.
  std::vector<Operation> gradients;
  for (const auto& [gradient, variable] : grads_and_vars) {
    if (!gradient) continue;
    const std::optional<IndexedSlices> rows = IndexedSlices::behind(gradient);
    gradients.emplace_back(rows ? rows->values : gradient);
  }
  const Operation gate = group(gradients, "gradients_ready");
  std::vector<Operation> updates;
  for (const auto& [gradient, variable] : grads_and_vars) {
    const auto after = control_dependencies({gate});
    if (gradient) updates.push_back(update(gradient, variable));
  }
  for (const Operation& follower : finish(updates)) updates.push_back(follower);

  Operation step = group(updates, options.global_step ? "update" : scope.name());
  if (options.global_step) {
    const auto after = control_dependencies({step});
    step = options.global_step.assign_add(1, scope.name());
  }
  add_to_collection(GraphKeys::TRAIN_OP, step);
  return step;
}

Operation SlotOptimizer::update(const Tensor& gradient, const Variable& variable) {
  const auto scope = name_scope("update_" + variable.op().name());
  const std::optional<IndexedSlices> rows = IndexedSlices::behind(gradient);
  if (!rows) return apply_dense(gradient, variable);
  return apply_sparse(accepts_repeated_rows() ? *rows : sum_repeated_rows(*rows), variable);
}

Variable SlotOptimizer::get_slot(const Variable& variable, const std::string& name) const {
  const auto slots = slots_.find(name);
  if (slots == slots_.end() || !slots->second.contains(variable)) return {};
  return slots->second.at(variable);
}

std::vector<std::string> SlotOptimizer::get_slot_names() const {
  std::vector<std::string> names;
  names.reserve(slots_.size());
  for (const auto& [name, _] : slots_) names.push_back(name);
  return names;
}

std::vector<Variable> SlotOptimizer::variables() const {
  std::vector<Variable> own;
  for (const auto& [_, variable] : shared_state_) own.push_back(variable);
  for (const auto& [_, slots] : slots_) {
    for (const auto& [primary, slot] : slots) own.push_back(slot);
  }
  std::erase_if(own, [](const Variable& each) { return each.graph() != get_default_graph(); });
  std::ranges::sort(own, {}, &Variable::name);
  return own;
}

void SlotOptimizer::add_slot(const Variable& variable, const std::string& name, double value) {
  if (get_slot(variable, name)) return;
  const Variable slot = create_slot(variable, name_, constant_initializer(value));
  set_owner(slot, name_);
  slots_[name][variable] = slot;
}

void SlotOptimizer::add_shared_state(const std::string& name, const Input& initial_value) {
  if (shared_state(name)) return;
  const Variable variable(initial_value, {.trainable = false, .name = name});
  set_owner(variable, name_);
  shared_state_.emplace(name, variable);
}

Variable SlotOptimizer::shared_state(const std::string& name) const {
  for (const auto& [its_name, variable] : shared_state_) {
    if (its_name == name && variable.graph() == get_default_graph()) return variable;
  }
  return {};
}

Tensor SlotOptimizer::hyperparameter(const Input& value, const std::string& name,
                                     const Variable& variable) {
  Tensor& tensor = hyperparameters_[{name, variable.dtype().id()}];
  if (!tensor) {
    const auto scope = name_scope(step_scope_);
    tensor = cast(convert_to_tensor(value, {}, name), variable.dtype());
  }
  return tensor;
}

Operation SlotOptimizer::add_update(const std::string& type, const std::vector<Input>& inputs,
                                    Attrs attrs) {
  const bool is_resource = Variable::from_tensor(inputs.front().any_tensor()).is_resource();
  return add_op(is_resource ? "Resource" + type : type, inputs, std::move(attrs));
}

}  // namespace sluice::train
