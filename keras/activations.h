#pragma once

#include <concepts>
#include <string>
#include <utility>

#include "sluice/ops/layers/layer.h"
#include "sluice/ops/softmax.h"

namespace sluice::keras {

/// A name such as "relu", one of our functions such as `nn::relu`, or a function of your own.
/// A model that uses one of your own can't be saved as `.h5`.
class ActivationFunction {
 public:
  ActivationFunction(const char* name = "linear") : ActivationFunction(std::string(name)) {}
  ActivationFunction(const std::string& name);
  ActivationFunction(Tensor (*function)(const Input&, const std::string&));
  ActivationFunction(Tensor (*function)(const Input&, const nn::SoftmaxOptions&));
  template <class Function>
    requires(!std::same_as<Function, ActivationFunction>) && std::invocable<Function, const Tensor&>
  ActivationFunction(Function function) : function_(std::move(function)) {}

  /// Keras's name for it; empty if it has none.
  const std::string& name() const { return name_; }
  const Activation& function() const { return function_; }

 private:
  std::string name_;
  Activation function_;
};

}  // namespace sluice::keras
