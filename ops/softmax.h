#pragma once

#include <string>

#include "sluice/graph/input.h"

// Softmax, and the cross-entropy losses that take logits.
namespace sluice::nn {

struct SoftmaxOptions {
  int axis = -1;
  /// The old name of `axis`.
  int dim = -1;
  std::string name{};
};

/// `log(softmax(x))` is computed and differentiated as `log_softmax(x)`, so it doesn't overflow.
Tensor softmax(const Input& logits, const SoftmaxOptions& options = {});
Tensor softmax(const Input& logits, int axis);
Tensor log_softmax(const Input& logits, const SoftmaxOptions& options = {});
Tensor log_softmax(const Input& logits, int axis);

/// The arguments of a cross-entropy, which must be named: `{.labels = y, .logits = z}`.
struct LabelsAndLogits {
  KeywordsOnly _{};
  Input labels{};
  Input logits{};
  /// The axis of the classes, for the two losses that take a distribution over them.
  int axis = -1;
  /// The old name of `axis`.
  int dim = -1;
  std::string name{};
};

/// The same arguments in the other order: `LogitsAndLabels{.logits = z, .labels = y}`. The type has
/// to be spelled out, because C++ ignores the order of designators when it picks an overload.
struct LogitsAndLabels {
  operator LabelsAndLogits() const {
    return {.labels = labels, .logits = logits, .axis = axis, .dim = dim, .name = name};
  }

  KeywordsOnly _{};
  Input logits{};
  Input labels{};
  int axis = -1;
  int dim = -1;
  std::string name{};
};

/// One loss for each distribution in `labels`, which has the shape of `logits`. No gradient flows
/// into the labels.
Tensor softmax_cross_entropy_with_logits(const LabelsAndLogits& arguments);

/// As `softmax_cross_entropy_with_logits`, but the labels get a gradient too.
Tensor softmax_cross_entropy_with_logits_v2(const LabelsAndLogits& arguments);

/// `labels` holds class numbers, and has the shape of `logits` without its last axis.
Tensor sparse_softmax_cross_entropy_with_logits(const LabelsAndLogits& arguments);

/// One loss for each element: `labels` holds probabilities, and has the shape of `logits`.
Tensor sigmoid_cross_entropy_with_logits(const LabelsAndLogits& arguments);

}  // namespace sluice::nn
