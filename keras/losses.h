#pragma once

#include <functional>
#include <string>

#include "sluice/graph/tensor.h"
#include "sluice/keras/spec.h"

namespace sluice::keras {

/// A loss or a metric: a name such as "mse" or "accuracy", one of the objects in `losses` and
/// `metrics`, or a function of your own. A model reports the mean of its values.
class Measure {
 public:
  using Function = std::function<Tensor(const Tensor& y_true, const Tensor& y_pred)>;

  Measure(const char* name) : Measure(Spec{name}, name) {}
  Measure(const std::string& name) : Measure(Spec{name}, name) {}
  explicit Measure(const Spec& spec, std::string name = {});
  /// `y_true` has the shape of `y_pred`, unless the model's loss is a sparse one.
  Measure(std::string name, Function function);

  /// Its key in a history.
  const std::string& name() const { return name_; }
  /// Under Keras's name for the function. Empty for one of your own.
  const Spec& spec() const { return spec_; }
  /// Whether `y_true` holds the classes' numbers, without the last axis of `y_pred`.
  bool takes_class_numbers() const;

  /// If `y_pred` comes straight from a softmax or sigmoid, cross-entropies use the logits instead.
  Tensor operator()(const Tensor& y_true, const Tensor& y_pred) const;

 private:
  Spec spec_;
  std::string name_;
  Function function_;
};

using Loss = Measure;
using Metric = Measure;

namespace losses {

struct CrossentropyOptions {
  /// Whether the model's outputs are logits instead of probabilities.
  bool from_logits = false;
};
Loss CategoricalCrossentropy(const CrossentropyOptions& options = {});
Loss SparseCategoricalCrossentropy(const CrossentropyOptions& options = {});
Loss BinaryCrossentropy(const CrossentropyOptions& options = {});
Loss MeanSquaredError();
Loss MeanAbsoluteError();
Loss Huber(double delta = 1);

}  // namespace losses

namespace metrics {

Metric CategoricalAccuracy();
Metric SparseCategoricalAccuracy();
Metric BinaryAccuracy(double threshold = 0.5);
using losses::MeanAbsoluteError;
using losses::MeanSquaredError;

}  // namespace metrics
}  // namespace sluice::keras
