#pragma once

#include <string>

#include "sluice/graph/input.h"

// Metrics that accumulate over batches, in local variables which `local_variables_initializer`
// sets, and resets, to zero.
namespace sluice::metrics {

struct Metric {
  /// The metric over the batches so far; zero before the first.
  Tensor value;
  /// Counts one more batch, and gives the new value.
  Tensor update_op;
};

struct MetricOptions {
  /// A scalar, or of the values' rank and broadcast to them. 1 if left out.
  Input weights{};
  std::string name{};
};

Metric mean(const Input& values, const MetricOptions& options = {});
/// The share of `predictions` that equal their `labels`.
Metric accuracy(const Input& labels, const Input& predictions, const MetricOptions& options = {});
Metric mean_squared_error(const Input& labels, const Input& predictions,
                          const MetricOptions& options = {});

}  // namespace sluice::metrics
