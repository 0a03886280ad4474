#include "sluice/ops/layers/embeddings.h"

#include <limits>

#include "sluice/core/errors.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"
#include "sluice/ops/train/clipping.h"

namespace sluice::nn {
namespace {

/// Each example's true classes, then the sampled ones, with logits corrected for the sampling.
LabelsAndLogits sampled_logits(const SampledLossOptions& options, bool remove_accidental_hits) {
  const int64_t num_true = options.num_true;
  const Tensor labels = cast(options.labels, int64);
  const Tensor inputs = convert_to_tensor(options.inputs);
  const DType dtype = inputs.dtype();
  const auto [sampled, true_count, sampled_count] =
      options.sampled_values ? *options.sampled_values
                             : log_uniform_candidate_sampler({.true_classes = labels,
                                                              .num_true = num_true,
                                                              .num_sampled = options.num_sampled,
                                                              .range_max = options.num_classes});

  // One lookup in each table gives it one sparse gradient.
  const Tensor ids = concat({reshape(labels, {-1}), cast(sampled, int64)}, 0);
  const auto look_up = [&](const Input& table) {
    return split(embedding_lookup(table, ids), {-1, options.num_sampled});
  };
  const std::vector<Tensor> weights = look_up(options.weights);
  const std::vector<Tensor> biases = look_up(options.biases);

  const Tensor true_weights = reshape(weights[0], {-1, num_true, shape(inputs)[1]});
  Tensor true_logits = reduce_sum(expand_dims(inputs, 1) * true_weights, 2);
  true_logits += reshape(biases[0], {-1, num_true});
  true_logits -= log(cast(stop_gradient(true_count), dtype));

  Tensor other_logits = matmul(inputs, weights[1], {.transpose_b = true}) + biases[1];
  other_logits -= log(cast(stop_gradient(sampled_count), dtype));
  if (remove_accidental_hits) {
    const Tensor hits = reduce_any(equal(expand_dims(labels, 2), sampled), 1);
    other_logits += cast(hits, dtype) * std::numeric_limits<float>::lowest();
  }
  return {.labels = concat({ones_like(true_logits) / num_true, zeros_like(other_logits)}, 1),
          .logits = concat({true_logits, other_logits}, 1)};
}

}  // namespace

Tensor embedding_lookup(const Input& params, const Input& ids,
                        const EmbeddingLookupOptions& options) {
  const OpScope scope(options.name, "embedding_lookup", {params, ids});
  const Tensor indices = convert_to_tensor(ids, {}, "ids");
  const Tensor rows = gather(params, indices, {.name = scope.name()});
  if (!options.max_norm.is_given()) return identity(rows);

  require(rows.shape().has_rank(), "max_norm needs a table and ids of known rank");
  ClipByNormOptions within_row;
  for (int axis = indices.shape().rank(); axis < rows.shape().rank(); ++axis) {
    within_row.axes.push_back(axis);
  }
  require(!within_row.axes.empty(), "max_norm needs a table with two axes or more");
  return clip_by_norm(rows, options.max_norm, within_row);
}

Tensor nce_loss(const SampledLossOptions& options) {
  const OpScope scope(options.name, "nce_loss", {options.weights, options.inputs});
  const bool remove_hits = options.remove_accidental_hits.value_or(false);
  return reduce_sum(sigmoid_cross_entropy_with_logits(sampled_logits(options, remove_hits)), 1);
}

Tensor sampled_softmax_loss(const SampledLossOptions& options) {
  const OpScope scope(options.name, "sampled_softmax_loss", {options.weights, options.inputs});
  const bool remove_hits = options.remove_accidental_hits.value_or(true);
  return softmax_cross_entropy_with_logits(sampled_logits(options, remove_hits));
}

}  // namespace sluice::nn
