#include "sluice/keras/losses.h"

#include <utility>
#include <vector>

#include "sluice/core/errors.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"

namespace sluice::keras {
namespace {

using Y = const Tensor&;

// Keras keeps probabilities this far from 0 and 1.
constexpr double kEpsilon = 1e-7;

Tensor clipped(Y probabilities) { return clip_by_value(probabilities, kEpsilon, 1 - kEpsilon); }

// Null if the model's outputs are probabilities that don't come straight from `op`.
Tensor find_logits(const Spec& spec, Y y_pred, std::string_view op) {
  if (spec.flag("from_logits")) return y_pred;
  return y_pred.op().type() == op ? y_pred.op().inputs()[0] : Tensor();
}

Tensor softmax_logits(const Spec& spec, Y y_pred) {
  const Tensor logits = find_logits(spec, y_pred, "Softmax");
  return logits ? logits : log(clipped(y_pred / reduce_sum(y_pred, -1, true)));
}

Tensor categorical_crossentropy(const Spec& spec, Y y_true, Y y_pred) {
  return nn::softmax_cross_entropy_with_logits(
      {.labels = y_true, .logits = softmax_logits(spec, y_pred)});
}

Tensor sparse_categorical_crossentropy(const Spec& spec, Y y_true, Y y_pred) {
  return nn::sparse_softmax_cross_entropy_with_logits(
      {.labels = y_true, .logits = softmax_logits(spec, y_pred)});
}

Tensor binary_crossentropy(const Spec& spec, Y y_true, Y y_pred) {
  Tensor logits = find_logits(spec, y_pred, "Sigmoid");
  if (!logits) {
    const Tensor probabilities = clipped(y_pred);
    logits = log(probabilities / (1 - probabilities));
  }
  return nn::sigmoid_cross_entropy_with_logits({.labels = y_true, .logits = logits});
}

Tensor huber(const Spec& spec, Y y_true, Y y_pred) {
  const Tensor error = abs(y_pred - y_true);
  const Tensor near = minimum(error, spec.number("delta"));
  return near * (error - 0.5 * near);
}

Tensor kl_divergence(const Spec& /*spec*/, Y y_true, Y y_pred) {
  const Tensor p = clip_by_value(y_true, kEpsilon, 1);
  return reduce_sum(p * log(p / clip_by_value(y_pred, kEpsilon, 1)), -1);
}

Tensor sparse_categorical_accuracy(const Spec& /*spec*/, Y y_true, Y y_pred) {
  return to_float(equal(y_true, argmax(y_pred, -1)));
}

Tensor categorical_accuracy(const Spec& spec, Y y_true, Y y_pred) {
  return sparse_categorical_accuracy(spec, argmax(y_true, -1), y_pred);
}

Tensor binary_accuracy(const Spec& spec, Y y_true, Y y_pred) {
  return to_float(equal(y_true, to_float(y_pred > spec.number("threshold"))));
}

struct Known {
  std::vector<std::string_view> names;
  std::map<std::string, Spec::Value> defaults;
  Tensor (*compute)(const Spec&, Y y_true, Y y_pred);
};

const std::vector<Known>& known_measures() {
  static const std::vector<Known> table = {
      {{"categorical_crossentropy"}, {{"from_logits", false}}, categorical_crossentropy},
      {{"sparse_categorical_crossentropy"},
       {{"from_logits", false}},
       sparse_categorical_crossentropy},
      {{"binary_crossentropy"}, {{"from_logits", false}}, binary_crossentropy},
      {{"mean_squared_error", "mse"},
       {},
       [](const Spec&, Y t, Y p) { return squared_difference(p, t); }},
      {{"mean_absolute_error", "mae"}, {}, [](const Spec&, Y t, Y p) { return abs(p - t); }},
      {{"mean_absolute_percentage_error", "mape"},
       {},
       [](const Spec&, Y t, Y p) { return 100 * abs(p - t) / maximum(abs(t), kEpsilon); }},
      {{"huber", "huber_loss"}, {{"delta", 1.0}}, huber},
      {{"kl_divergence", "kld", "kullback_leibler_divergence"}, {}, kl_divergence},
      // `compile` replaces this one with the kind that suits the model.
      {{"accuracy", "acc"}, {}, categorical_accuracy},
      {{"categorical_accuracy"}, {}, categorical_accuracy},
      {{"sparse_categorical_accuracy"}, {}, sparse_categorical_accuracy},
      {{"binary_accuracy"}, {{"threshold", 0.5}}, binary_accuracy},
  };
  return table;
}

}  // namespace

Measure::Measure(const Spec& spec, std::string name) : name_(std::move(name)) {
  const Known& known = detail::look_up(known_measures(), "loss or metric", spec.class_name);
  require<errors::UnimplementedError>(!spec.is_on("label_smoothing"),
                                      "Sluice has no label_smoothing");
  spec_ = Spec{std::string(known.names[0]), known.defaults}.overridden_by(spec);
  if (name_.empty()) name_ = spec_.class_name;
  function_ = [settings = spec_, compute = known.compute](Y y_true, Y y_pred) {
    return compute(settings, y_true, y_pred);
  };
}

Measure::Measure(std::string name, Function function)
    : name_(std::move(name)), function_(std::move(function)) {}

bool Measure::takes_class_numbers() const { return spec_.class_name.starts_with("sparse_"); }

Tensor Measure::operator()(const Tensor& y_true, const Tensor& y_pred) const {
  const bool has_class_numbers = y_true.dtype().is_integer();
  require(spec_.class_name.empty() || takes_class_numbers() == has_class_numbers, name_,
          has_class_numbers
              ? " needs labels like the model's outputs, but the loss takes class numbers"
              : " needs class numbers, but the loss takes labels like the model's outputs");
  return function_(y_true, y_pred);
}

namespace losses {

Loss CategoricalCrossentropy(const CrossentropyOptions& options) {
  return Loss(Spec{"categorical_crossentropy", {{"from_logits", options.from_logits}}});
}

Loss SparseCategoricalCrossentropy(const CrossentropyOptions& options) {
  return Loss(Spec{"sparse_categorical_crossentropy", {{"from_logits", options.from_logits}}});
}

Loss BinaryCrossentropy(const CrossentropyOptions& options) {
  return Loss(Spec{"binary_crossentropy", {{"from_logits", options.from_logits}}});
}

Loss MeanSquaredError() { return "mean_squared_error"; }
Loss MeanAbsoluteError() { return "mean_absolute_error"; }
Loss Huber(double delta) { return Loss(Spec{"huber", {{"delta", delta}}}); }

}  // namespace losses

namespace metrics {

Metric CategoricalAccuracy() { return "categorical_accuracy"; }
Metric SparseCategoricalAccuracy() { return "sparse_categorical_accuracy"; }
Metric BinaryAccuracy(double threshold) {
  return Metric(Spec{"binary_accuracy", {{"threshold", threshold}}});
}

}  // namespace metrics
}  // namespace sluice::keras
