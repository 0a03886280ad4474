#include "sluice/keras/model.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/ops/basic.h"

namespace sluice::keras::detail {
namespace {

// Models that follow one `set_random_seed` must still differ, or an ensemble would be all alike.
std::optional<int64_t> next_seed_of_default_graph() {
  const Graph graph = get_default_graph();
  if (!graph.seed()) return {};
  auto seed = static_cast<uint32_t>(*graph.seed());
  for (const unsigned char c : graph.unique_name("keras_model")) seed = seed * 131 + c;
  return seed;
}

// MaxPooling2D becomes max_pooling2d.
std::string snake_case(const std::string& name) {
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1])) result += '_';
    result += absl::ascii_tolower(name[i]);
  }
  return result;
}

}  // namespace

Model::Model(const SequentialOptions& options)
    : name(options.name),
      seed(options.seed ? options.seed : next_seed_of_default_graph()),
      session(graph, options.config) {
  const Scope scope = graph.as_default();
  if (seed) set_random_seed(*seed);
}

void Model::require_built() const {
  require<errors::FailedPreconditionError>(
      is_built(),
      "the model has no weights yet: give its first layer an input_shape, or call build or fit");
}

Tensor Model::output() const {
  require_built();
  return built.empty() ? input : built.back().output;
}

void Model::append(Layer layer) {
  const auto is_taken = [&](const std::string& wanted) {
    return std::ranges::any_of(layers,
                               [&](const Layer& other) { return name_of(other) == wanted; });
  };
  std::string chosen = name_of(layer);
  require(!is_taken(chosen), "the model already has a layer called '", chosen, "'");
  const std::string stem = snake_case(class_name_of(layer));
  for (int n = 0; chosen.empty() || is_taken(chosen); ++n)
    chosen = n == 0 ? stem : cat(stem, '_', n);
  std::visit([&](auto& kind) { kind.options.name = chosen; }, layer);

  if (is_built()) built.push_back(build_layer(layer, output()));
  layers.push_back(std::move(layer));
}

void Model::build(const Shape& example_shape) {
  const Scope scope = graph.as_default();
  const Tensor first = placeholder(float32, Shape{None}.concatenate(example_shape), "input");
  std::vector<BuiltLayer> stack;
  stack.reserve(layers.size());
  for (const Layer& layer : layers) {
    stack.push_back(build_layer(layer, stack.empty() ? first : stack.back().output));
  }
  input = first;
  built = std::move(stack);
}

void Model::initialize_layers(size_t first) {
  std::vector<Operation> initializers;
  for (size_t i = first; i < built.size(); ++i) {
    for (const auto& weight : built[i].weights)
      initializers.push_back(weight.variable.initializer());
  }
  if (!initializers.empty()) session.run(initializers);
}

void Model::forget_compiling(std::string reason) {
  compiled.reset();
  evaluation.reset();
  training.reset();
  why_not_compiled = std::move(reason);
}

std::vector<Variable> Model::weights() const {
  require_built();
  std::vector<Variable> variables;
  for (const BuiltLayer& layer : built) {
    for (const auto& weight : layer.weights) variables.push_back(weight.variable);
  }
  return variables;
}

std::vector<Variable> Model::trainable_weights() const {
  std::vector<Variable> variables;
  for (size_t i = 0; i < built.size(); ++i) {
    for (const auto& weight : built[i].weights) {
      if (weight.learned && is_trainable(layers[i])) variables.push_back(weight.variable);
    }
  }
  return variables;
}

void Model::set_weights(const std::vector<Array>& values) {
  const std::vector<Variable> variables = weights();
  require(values.size() == variables.size(), "the model has ", variables.size(), " weights, not ",
          values.size());
  SessionState state;
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& weight = variables[i].op().name();
    require(values[i].has_value() && values[i].shape() == variables[i].shape(), "the weight '",
            weight, "' has the shape ", variables[i].shape(), ", not ", values[i].shape());
    state.variables[weight] = values[i].convert(float32).copy();
  }
  session.write_state(std::move(state));
}

Array Model::prepare_examples(const Array& x) {
  require(x.rank() > 0, "x should have one row for each example, but is a scalar");
  if (!is_built()) {
    build(x.rank() == 1 ? Shape{1} : x.shape().slice(1));
    initialize_layers();
  }
  const Array examples = match_last_axis(x, input.shape());
  require(examples.shape().is_compatible_with(input.shape()), "the model takes x of shape ",
          input.shape(), ", not ", x.shape());
  return examples.astype(float32);
}

int64_t Model::inference_batch_size(const Array& x, const PredictOptions& options) {
  require(options.batch_size.value_or(1) > 0, "the batch size must be positive");
  // Enough to hide the cost of a run, and little enough for any model's activations.
  constexpr int64_t kElements = int64_t{1} << 20;
  constexpr int64_t kMostRows = 4096;
  const int64_t row_size = std::max<int64_t>(x.shape().slice(1).num_elements(), 1);
  return options.batch_size.value_or(std::clamp<int64_t>(kElements / row_size, 1, kMostRows));
}

Array match_last_axis(const Array& array, const Shape& shape) {
  if (array.rank() + 1 == shape.rank() && shape[-1] == 1)
    return array.reshape(array.shape().concatenate({1}));
  if (array.rank() == shape.rank() + 1 && array.shape()[-1] == 1) {
    return array.reshape(array.shape().slice(0, shape.rank()));
  }
  return array;
}

}  // namespace sluice::keras::detail
