#include "sluice/ops/layers/layer.h"

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"

namespace sluice::layers {

void Layer::use_scope(const std::string& name) {
  if (!name.empty()) use_scope(variable_scope(name));
}

void Layer::use_scope(const VariableScope& scope) {
  require<errors::FailedPreconditionError>(!built_, "The layer '", name_,
                                           "' has made its variables, so its scope is fixed");
  scope_ = scope;
}

const std::string& Layer::scope_name() const {
  require<errors::FailedPreconditionError>(scope_.has_value(), "The layer '", name_,
                                           "' has no scope until it is called");
  return scope_->name();
}

std::vector<Variable> Layer::weights() const {
  std::vector<Variable> all = trainable_weights_;
  all.insert(all.end(), non_trainable_weights_.begin(), non_trainable_weights_.end());
  return all;
}

Layer::Call Layer::enter(const Input& inputs) {
  Scope graph = graph_of({inputs}).as_default();
  if (!scope_) {
    // A suffix would give a layer that is to reuse variables a scope that has none.
    use_scope(reuse_ ? variable_scope(name_) : variable_scope("", {.default_name = name_}));
  }
  Call call{.graph = std::move(graph),
            .variables = variable_scope(*scope_, {.reuse = reuse_, .auxiliary_name_scope = false}),
            .names = name_scope(scope_->original_name_scope()),
            .inputs = convert_to_tensor(inputs)};
  if (!built_) {
    build(call.inputs.dtype(), call.inputs.shape());
    built_ = true;
  }
  return call;
}

Variable Layer::add_weight(const std::string& name, GetVariableOptions options) {
  options.trainable = options.trainable && trainable_;
  Variable weight = get_variable(name, options.shape, options);
  (options.trainable ? trainable_weights_ : non_trainable_weights_).push_back(weight);
  return weight;
}

void Layer::add_update(const Operation& update) {
  if (!trainable_) return;
  updates_.push_back(update);
  publish_update(update);
}

void Layer::publish_update(const Operation& update) const {
  add_to_collection(GraphKeys::UPDATE_OPS, update);
}

}  // namespace sluice::layers
