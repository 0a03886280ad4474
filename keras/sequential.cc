// Building a model, describing it and predicting with it.

#include "sluice/keras/sequential.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>

#include "sluice/core/errors.h"
#include "sluice/keras/model.h"
#include "sluice/ops/host.h"

namespace sluice::keras {
namespace {

std::string with_commas(int64_t number) {
  std::string digits = std::to_string(number);
  for (int64_t at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string as_tuple(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape)
    text += (text.empty() ? "" : ", ") + (size == None ? "None" : cat(size));
  return "(" + text + ")";
}

int64_t count_elements(const std::vector<Variable>& variables) {
  int64_t count = 0;
  for (const Variable& variable : variables) count += variable.shape().num_elements();
  return count;
}

}  // namespace

Sequential::Sequential(const std::vector<Layer>& layers, const SequentialOptions& options)
    : model_(std::make_unique<detail::Model>(options)) {
  for (const Layer& layer : layers) add(layer);
}

Sequential::Sequential(Sequential&&) noexcept = default;
Sequential& Sequential::operator=(Sequential&&) noexcept = default;
Sequential::~Sequential() = default;

void Sequential::add(const Layer& layer, CallSite /*site*/) {
  const size_t index = model_->layers.size();
  const Shape example =
      std::visit([](const auto& kind) { return kind.options.input_shape; }, layer);
  if (index == 0 && example.has_rank()) model_->build(example);
  model_->append(layer);
  model_->initialize_layers(index);
  model_->forget_compiling();
}

void Sequential::pop() {
  require<errors::FailedPreconditionError>(!model_->layers.empty(), "the model has no layers");
  model_->layers.pop_back();
  if (model_->is_built()) model_->built.pop_back();
  model_->forget_compiling();
}

void Sequential::set_trainable(const std::string& layer_name, bool trainable) {
  const auto found = std::ranges::find(model_->layers, layer_name, name_of);
  require<errors::NotFoundError>(found != model_->layers.end(), "the model has no layer called '",
                                 layer_name, "'");
  const auto set = [&](auto& kind) {
    if constexpr (requires { kind.options.trainable; }) kind.options.trainable = trainable;
  };
  std::visit(set, *found);
  model_->forget_compiling();
}

void Sequential::build(const Shape& input_shape) {
  require(input_shape.rank() > 0, "the input's shape should start with the batch's axis");
  if (model_->is_built()) {
    require(input_shape.is_compatible_with(input().shape()),
            "the model is already built, for inputs of shape ", input().shape());
    return;
  }
  model_->build(input_shape.slice(1));
  model_->initialize_layers();
}

void Sequential::summary() const { summary(std::cout); }

void Sequential::summary(std::ostream& out) const {
  const int64_t total = count_params();
  const int64_t trainable = count_elements(model_->trainable_weights());
  std::vector<std::string> titles;
  int width = 28;
  for (const Layer& layer : layers()) {
    titles.push_back(cat(name_of(layer), " (", class_name_of(layer), ")"));
    width = std::max(width, static_cast<int>(titles.back().size()));
  }
  const auto row = [&](const std::string& layer, const std::string& shape,
                       const std::string& count) {
    return absl::StrFormat("%-*s  %-24s %11s\n", width, layer, shape, count);
  };
  const std::string header = row("Layer (type)", "Output Shape", "Param #");
  const std::string rule = std::string(header.size() - 1, '=') + '\n';

  out << "Model: \"" << model_->name << "\"\n" << header << rule;
  for (size_t i = 0; i < titles.size(); ++i) {
    const detail::BuiltLayer& layer = model_->built[i];
    int64_t count = 0;
    for (const auto& weight : layer.weights) count += weight.variable.shape().num_elements();
    out << row(titles[i], as_tuple(layer.output.shape()), with_commas(count));
  }
  out << rule << "Total params: " << with_commas(total)
      << "\nTrainable params: " << with_commas(trainable)
      << "\nNon-trainable params: " << with_commas(total - trainable) << '\n';
}

int64_t Sequential::count_params() const { return count_elements(weights()); }

Array Sequential::predict(const Array& x, const PredictOptions& options) {
  const Array examples = model_->prepare_examples(x);
  const int64_t batch_size = detail::Model::inference_batch_size(examples, options);
  const int64_t count = examples.shape()[0];
  Array first = session().run(output(), {{input(), examples.slice(0, batch_size)}});
  if (count <= batch_size) return first;

  Array result = io::empty_rows_like(first, count);
  std::byte* next = std::copy_n(first.bytes(), first.nbytes(), result.bytes());
  for (int64_t row = batch_size; row < count; row += batch_size) {
    const Array part = session().run(output(), {{input(), examples.slice(row, row + batch_size)}});
    next = std::copy_n(part.bytes(), part.nbytes(), next);
  }
  return result;
}

Array Sequential::predict_proba(const Array& x, const PredictOptions& options) {
  return predict(x, options);
}

Array Sequential::predict_classes(const Array& x, const PredictOptions& options) {
  const Array scores = predict(x, options);
  return scores.shape()[-1] == 1 ? (scores > 0.5).astype(int64) : host::argmax(scores, -1);
}

const std::vector<Layer>& Sequential::layers() const { return model_->layers; }
std::vector<Variable> Sequential::weights() const { return model_->weights(); }
std::vector<Array> Sequential::get_weights() const { return session().run(weights()); }
void Sequential::set_weights(const std::vector<Array>& values) { model_->set_weights(values); }

Tensor Sequential::input() const {
  model_->require_built();
  return model_->input;
}

Tensor Sequential::output() const { return model_->output(); }
Session& Sequential::session() const { return model_->session; }

}  // namespace sluice::keras
