#include "sluice/ops/layers/losses.h"

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/targets.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"

namespace sluice::losses {
namespace {

/// `weights` is null if they are all one.
Tensor reduce(const Tensor& weighted, const Tensor& weights, Reduction reduction) {
  if (reduction == Reduction::NONE) return weighted;
  Tensor total = reduce_sum(weighted);
  if (reduction == Reduction::SUM) return total;
  const Tensor count = !weights || reduction == Reduction::SUM_OVER_BATCH_SIZE ? size(weighted)
                       : reduction == Reduction::MEAN                          ? reduce_sum(weights)
                                                      : count_nonzero(weights);
  return div_no_nan(total, cast(count, total.dtype()), "value");
}

Tensor weigh_and_collect(const Tensor& losses, const LossOptions& options) {
  const Tensor weights =
      options.weights.is_given() ? broadcast_weights(options.weights, losses) : Tensor();
  Tensor loss = reduce(weights ? losses * weights : losses, weights, options.reduction);
  if (!options.loss_collection.empty()) add_to_collection(options.loss_collection, loss);
  return loss;
}

Tensor as_float(const Input& x) { return cast(x, x.dtype().is_floating() ? x.dtype() : float32); }

/// A loss that `compare` computes from labels and predictions of one shape.
template <class Compare>
Tensor loss_between(const Input& labels, const Input& predictions, const LossOptions& options,
                    const std::string& default_name, const Compare& compare) {
  const OpScope scope(options.scope, default_name, {labels, predictions});
  const Tensor predicted = as_float(predictions);
  return weigh_and_collect(compare(matching_labels(labels, predicted), predicted), options);
}

Tensor smooth(const Tensor& labels, double smoothing, const Input& num_classes) {
  require(smoothing >= 0 && smoothing <= 1, "label_smoothing must be in [0, 1], but is ",
          smoothing);
  const Tensor uniform = smoothing / cast(num_classes, labels.dtype());
  return labels * (1 - smoothing) + uniform;
}

}  // namespace

Tensor compute_weighted_loss(const Input& losses, const LossOptions& options) {
  const OpScope scope(options.scope, "weighted_loss", {losses});
  return weigh_and_collect(as_float(losses), options);
}

Tensor mean_squared_error(const Input& labels, const Input& predictions,
                          const LossOptions& options) {
  return loss_between(labels, predictions, options, "mean_squared_error",
                      [](const Tensor& y, const Tensor& p) { return squared_difference(p, y); });
}

Tensor absolute_difference(const Input& labels, const Input& predictions,
                           const LossOptions& options) {
  return loss_between(labels, predictions, options, "absolute_difference",
                      [](const Tensor& y, const Tensor& p) { return abs(p - y); });
}

Tensor huber_loss(const Input& labels, const Input& predictions, const LossOptions& options) {
  const auto huber = [&](const Tensor& y, const Tensor& p) {
    const Tensor error = abs(p - y);
    const Tensor quadratic = minimum(error, options.delta);
    const Tensor linear = options.delta * (error - quadratic);
    return 0.5 * square(quadratic) + linear;
  };
  return loss_between(labels, predictions, options, "huber_loss", huber);
}

Tensor log_loss(const Input& labels, const Input& predictions, const LossOptions& options) {
  const auto entropy = [&](const Tensor& y, const Tensor& p) {
    const Tensor if_true = log(p + options.epsilon);
    const Tensor if_false = log(1 - p + options.epsilon);
    const Tensor false_part = (y - 1) * if_false;
    return false_part - y * if_true;
  };
  return loss_between(labels, predictions, options, "log_loss", entropy);
}

Tensor hinge_loss(const Input& labels, const Input& logits, const LossOptions& options) {
  return loss_between(labels, logits, options, "hinge_loss", [](const Tensor& y, const Tensor& z) {
    return nn::relu(1 - (2 * y - 1) * z);
  });
}

Tensor softmax_cross_entropy(const Input& onehot_labels, const Input& logits,
                             const LossOptions& options) {
  const OpScope scope(options.scope, "softmax_cross_entropy_loss", {onehot_labels, logits});
  const Tensor z = as_float(logits);
  Tensor y = cast(onehot_labels, z.dtype());
  if (options.label_smoothing != 0) y = smooth(y, options.label_smoothing, shape(y)[-1]);
  return weigh_and_collect(
      nn::softmax_cross_entropy_with_logits({.labels = y, .logits = z, .name = "xentropy"}),
      options);
}

Tensor sparse_softmax_cross_entropy(const Input& labels, const Input& logits,
                                    const LossOptions& options) {
  const OpScope scope(options.scope, "sparse_softmax_cross_entropy_loss", {labels, logits});
  const Tensor z = as_float(logits);
  const Tensor y = squeeze_to_rank(convert_to_tensor(labels), z.shape().rank() - 1);
  return weigh_and_collect(
      nn::sparse_softmax_cross_entropy_with_logits({.labels = y, .logits = z, .name = "xentropy"}),
      options);
}

Tensor sigmoid_cross_entropy(const Input& multi_class_labels, const Input& logits,
                             const LossOptions& options) {
  const auto entropy = [&](Tensor y, const Tensor& z) {
    if (options.label_smoothing != 0) y = smooth(y, options.label_smoothing, 2);
    return nn::sigmoid_cross_entropy_with_logits({.labels = y, .logits = z, .name = "xentropy"});
  };
  return loss_between(multi_class_labels, logits, options, "sigmoid_cross_entropy_loss", entropy);
}

void add_loss(const Tensor& loss) { add_to_collection(GraphKeys::LOSSES, loss); }

std::vector<Tensor> get_losses(const std::string& scope) {
  return get_collection(GraphKeys::LOSSES, scope);
}

std::vector<Tensor> get_regularization_losses(const std::string& scope) {
  return get_collection(GraphKeys::REGULARIZATION_LOSSES, scope);
}

Tensor get_regularization_loss(const std::string& scope, CallSite) {
  const std::vector<Tensor> penalties = get_regularization_losses(scope);
  return penalties.empty() ? constant(0.0) : add_n(penalties, "total_regularization_loss");
}

Tensor get_total_loss(bool add_regularization_losses, CallSite) {
  std::vector<Tensor> terms = get_losses();
  if (add_regularization_losses) {
    for (const Tensor& penalty : get_regularization_losses()) terms.push_back(penalty);
  }
  require(!terms.empty(), "get_total_loss found no losses in the graph");
  return add_n(terms, "total_loss");
}

}  // namespace sluice::losses
