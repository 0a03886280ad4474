#include "sluice/keras/activations.h"

#include <numbers>
#include <vector>

#include "sluice/keras/spec.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/math.h"

namespace sluice::keras {
namespace {

struct Known {
  std::vector<std::string_view> names;
  Tensor (*function)(const Input&, const std::string&);
};

const std::vector<Known>& known_activations() {
  using Name = const std::string&;
  // hard_sigmoid is left out, because Keras 2 and 3 mean different functions by it.
  static const std::vector<Known> table = {
      {{"linear"}, [](const Input& x, Name) { return convert_to_tensor(x); }},
      {{"relu"}, nn::relu},
      {{"relu6"}, nn::relu6},
      {{"leaky_relu"}, [](const Input& x, Name) { return nn::leaky_relu(x); }},
      {{"elu"}, nn::elu},
      {{"selu"}, nn::selu},
      {{"gelu"}, [](const Input& x, Name) { return 0.5 * x * (1 + erf(x / std::numbers::sqrt2)); }},
      {{"swish", "silu"}, nn::swish},
      {{"softplus"}, nn::softplus},
      {{"softsign"}, nn::softsign},
      {{"sigmoid"}, sigmoid},
      {{"tanh"}, tanh},
      {{"exponential"}, exp},
      {{"softmax", "softmax_v2"}, [](const Input& x, Name) { return nn::softmax(x); }},
      {{"log_softmax"}, [](const Input& x, Name) { return nn::log_softmax(x); }},
  };
  return table;
}

}  // namespace

ActivationFunction::ActivationFunction(const std::string& name) {
  const Known& known = detail::look_up(known_activations(), "activation", name);
  name_ = known.names[0];
  function_ = known.function;
}

ActivationFunction::ActivationFunction(Tensor (*function)(const Input&, const std::string&))
    : function_(function) {
  for (const Known& known : known_activations()) {
    if (known.function == function) name_ = known.names[0];
  }
}

ActivationFunction::ActivationFunction(Tensor (*function)(const Input&, const nn::SoftmaxOptions&))
    : function_(function) {
  if (function == static_cast<decltype(function)>(nn::softmax)) name_ = "softmax";
  if (function == static_cast<decltype(function)>(nn::log_softmax)) name_ = "log_softmax";
}

}  // namespace sluice::keras
