#pragma once

#include "sluice/graph/input.h"

// How losses and metrics line up labels and weights with predictions.
namespace sluice {

/// `labels` in the dtype of `predictions`. Any other shape is refused, at the latest by the run.
Tensor matching_labels(const Input& labels, const Tensor& predictions);

/// `weights` in the dtype and shape of `values`. They are a scalar or have the same rank.
Tensor broadcast_weights(const Input& weights, const Tensor& values);

/// `tensor` without a last axis of size 1, if that leaves it with `rank` axes.
Tensor squeeze_to_rank(const Tensor& tensor, int rank);

}  // namespace sluice
