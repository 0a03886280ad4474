#include "sluice/ops/layers/metrics.h"

#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/layers/targets.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice::metrics {
namespace {

Variable accumulator(const std::string& name) {
  return Variable(0.0, {.trainable = false,
                        .collections = {GraphKeys::LOCAL_VARIABLES, GraphKeys::METRIC_VARIABLES},
                        .name = name});
}

Metric running_mean(const Input& values, const Input& weights) {
  const Variable total = accumulator("total");
  const Variable count = accumulator("count");
  const Tensor batch = cast(values, float32);
  const Tensor each = weights.is_given() ? broadcast_weights(weights, batch) : Tensor();
  const Tensor new_total = total.assign_add(reduce_sum(each ? batch * each : batch));
  const Tensor new_count = count.assign_add(each ? reduce_sum(each) : cast(size(batch), float32));
  return {div_no_nan(total, count, "value"), div_no_nan(new_total, new_count, "update_op")};
}

/// Labels and predictions in one dtype and shape. Either may have had an extra last axis of size 1.
std::pair<Tensor, Tensor> line_up(const Input& labels, const Input& predictions, DType dtype) {
  const Tensor y = convert_to_tensor(labels);
  const Tensor p = squeeze_to_rank(cast(predictions, dtype), y.shape().rank());
  return {matching_labels(squeeze_to_rank(y, p.shape().rank()), p), p};
}

}  // namespace

Metric mean(const Input& values, const MetricOptions& options) {
  const OpScope scope(options.name, "mean", {values});
  return running_mean(values, options.weights);
}

Metric accuracy(const Input& labels, const Input& predictions, const MetricOptions& options) {
  const OpScope scope(options.name, "accuracy", {labels, predictions});
  // Booleans are lined up as integers, since the check of their shapes adds them.
  const DType dtype = labels.dtype();
  const auto [y, p] = line_up(labels, cast(predictions, dtype), dtype == bool_ ? int32 : dtype);
  return running_mean(equal(y, p), options.weights);
}

Metric mean_squared_error(const Input& labels, const Input& predictions,
                          const MetricOptions& options) {
  const OpScope scope(options.name, "mean_squared_error", {labels, predictions});
  const auto [y, p] = line_up(labels, predictions, float32);
  return running_mean(squared_difference(y, p), options.weights);
}

}  // namespace sluice::metrics
