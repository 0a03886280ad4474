#pragma once

#include <string>
#include <vector>

#include "sluice/graph/input.h"

// Losses that reduce to one number and join `GraphKeys::LOSSES`. Labels and predictions must have
// one shape: they never broadcast against each other.
namespace sluice::losses {

enum class Reduction {
  /// The weighted losses as they are.
  NONE,
  SUM,
  /// Their sum, divided by the sum of the weights.
  MEAN,
  /// Their sum, divided by how many there are.
  SUM_OVER_BATCH_SIZE,
  /// Their sum, divided by how many have a weight other than zero.
  SUM_BY_NONZERO_WEIGHTS,
};

struct LossOptions {
  /// A scalar, or of the losses' rank and broadcast to them. 1 if left out.
  Input weights{};
  /// For the two cross-entropies on distributions: moves labels this far towards uniform ones.
  double label_smoothing = 0;
  /// For `huber_loss`: the error from which the loss grows only linearly.
  double delta = 1;
  /// For `log_loss`: added before a logarithm is taken.
  double epsilon = 1e-7;
  std::string scope{};
  /// Empty for none.
  std::string loss_collection = "losses";
  Reduction reduction = Reduction::SUM_BY_NONZERO_WEIGHTS;
};

Tensor compute_weighted_loss(const Input& losses, const LossOptions& options = {});

Tensor mean_squared_error(const Input& labels, const Input& predictions,
                          const LossOptions& options = {});
Tensor absolute_difference(const Input& labels, const Input& predictions,
                           const LossOptions& options = {});
Tensor huber_loss(const Input& labels, const Input& predictions, const LossOptions& options = {});
/// Binary cross-entropy on probabilities.
Tensor log_loss(const Input& labels, const Input& predictions, const LossOptions& options = {});
/// The labels are 0 or 1.
Tensor hinge_loss(const Input& labels, const Input& logits, const LossOptions& options = {});

Tensor softmax_cross_entropy(const Input& onehot_labels, const Input& logits,
                             const LossOptions& options = {});
/// `labels` holds class numbers.
Tensor sparse_softmax_cross_entropy(const Input& labels, const Input& logits,
                                    const LossOptions& options = {});
Tensor sigmoid_cross_entropy(const Input& multi_class_labels, const Input& logits,
                             const LossOptions& options = {});

void add_loss(const Tensor& loss);
/// `scope` picks by name, as in `get_collection`.
std::vector<Tensor> get_losses(const std::string& scope = {});
std::vector<Tensor> get_regularization_losses(const std::string& scope = {});
/// Their sum, which is zero if there are none.
Tensor get_regularization_loss(const std::string& scope = {}, CallSite = {});
Tensor get_total_loss(bool add_regularization_losses = true, CallSite = {});

}  // namespace sluice::losses
