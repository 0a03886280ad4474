#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/graph/build.h"
#include "sluice/ops/layers/variable_scope.h"

namespace sluice {

/// A function to apply to a layer's output: one of ours such as `nn::relu`, a lambda, or none.
class Activation {
 public:
  Activation() = default;
  Activation(std::nullptr_t) {}
  Activation(Tensor (*function)(const Input&, const std::string&))
      : function_([function](const Tensor& x) { return function(x, {}); }) {}
  /// A function with an options struct, such as `nn::softmax`, at its defaults.
  template <class Options>
    requires std::is_aggregate_v<Options>
  Activation(Tensor (*function)(const Input&, const Options&))
      : function_([function](const Tensor& x) { return function(x, {}); }) {}
  /// Anything else, such as a lambda that gives `nn::leaky_relu` its slope.
  template <class Function>
    requires(!std::same_as<Function, Activation>) && std::invocable<Function, const Tensor&>
  Activation(Function function) : function_(std::move(function)) {}

  explicit operator bool() const { return static_cast<bool>(function_); }
  /// The identity if there is no function.
  Tensor operator()(const Tensor& x) const { return function_ ? function_(x) : x; }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

namespace layers {

/// The base of what owns variables. A layer takes a variable scope when it is first called, makes
/// its variables there, and uses the same ones in every later call.
class Layer {
 public:
  virtual ~Layer() = default;

  /// Before the first call: uses exactly this scope, where a layer would otherwise add a suffix to
  /// its name to make it new. An empty name changes nothing.
  void use_scope(const std::string& name);
  void use_scope(const VariableScope& scope);
  /// Such as `model/dense_1`. Throws before the layer has a scope.
  const std::string& scope_name() const;

  bool built() const { return built_; }
  bool trainable() const { return trainable_; }
  /// The trainable variables, then the others.
  std::vector<Variable> weights() const;
  const std::vector<Variable>& trainable_weights() const { return trainable_weights_; }
  const std::vector<Variable>& non_trainable_weights() const { return non_trainable_weights_; }
  /// What its calls have added to `GraphKeys::UPDATE_OPS`.
  const std::vector<Operation>& updates() const { return updates_; }

 protected:
  /// `name` is what the scope is called, but for a suffix.
  Layer(std::string name, bool trainable, Reuse reuse)
      : name_(std::move(name)), trainable_(trainable), reuse_(reuse) {}

  /// What is in force during one call.
  struct [[nodiscard]] Call {
    Scope graph;
    EnteredVariableScope variables;
    Scope names;
    Tensor inputs;
  };
  /// Starts a call: enters the graph of `inputs` and the layer's scopes, and builds it if need be.
  Call enter(const Input& inputs);
  /// Makes the variables, through `add_weight`, for inputs of this dtype and shape.
  virtual void build(DType dtype, const Shape& input_shape) = 0;

  Variable add_weight(const std::string& name, GetVariableOptions options);
  /// For an operation that should run with each training step. A frozen layer drops it.
  void add_update(const Operation& update);
  /// By default in `GraphKeys::UPDATE_OPS`.
  virtual void publish_update(const Operation& update) const;

 private:
  std::string name_;
  bool trainable_;
  Reuse reuse_;
  bool built_ = false;
  std::optional<VariableScope> scope_;
  std::vector<Variable> trainable_weights_;
  std::vector<Variable> non_trainable_weights_;
  std::vector<Operation> updates_;
};

/// The function form of a layer: calls it in the scope `name`, or in a new one if that is empty.
template <std::derived_from<Layer> Kind, class... More>
Tensor call_once(Kind layer, const std::string& name, const Input& inputs, const More&... more) {
  const Scope graph = graph_of({inputs}).as_default();
  layer.use_scope(name);
  return layer(inputs, more...);
}

}  // namespace layers
}  // namespace sluice
