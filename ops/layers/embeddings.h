#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/graph/input.h"

// Embedding tables, and losses that look at only a sample of a large vocabulary.
namespace sluice::nn {

struct EmbeddingLookupOptions {
  std::string name{};
  /// Scales down any embedding whose L2 norm is larger.
  Input max_norm{};
};
/// The rows `ids` of `params`. The gradient holds only those rows, so a training step with any
/// optimizer but Adam costs the same however large the table is.
Tensor embedding_lookup(const Input& params, const Input& ids,
                        const EmbeddingLookupOptions& options = {});

struct SampledValues {
  /// The classes that were drawn, as int64.
  Tensor sampled_candidates;
  /// How often each true class, and each sampled one, is expected to be drawn.
  Tensor true_expected_count;
  Tensor sampled_expected_count;
};

struct CandidateSamplerOptions {
  /// int64, of shape [batch, num_true].
  Input true_classes{};
  int64_t num_true = 1;
  int64_t num_sampled = 0;
  /// Whether to draw without replacement.
  bool unique = true;
  int64_t range_max = 0;
  std::optional<int64_t> seed{};
  std::string name{};
};
/// Draws classes from [0, range_max) by Zipf's law, which suits words sorted by falling frequency.
SampledValues log_uniform_candidate_sampler(const CandidateSamplerOptions& options);

struct SampledLossOptions {
  /// [num_classes, dim] and [num_classes].
  Input weights{};
  Input biases{};
  /// [batch, num_true] and [batch, dim].
  Input labels{};
  Input inputs{};
  int64_t num_sampled = 0;
  int64_t num_classes = 0;
  int64_t num_true = 1;
  /// By default from `log_uniform_candidate_sampler`.
  std::optional<SampledValues> sampled_values{};
  /// Whether to ignore a sampled class where it is an example's true one. By default only
  /// `sampled_softmax_loss` does.
  std::optional<bool> remove_accidental_hits{};
  std::string name{};
};
/// Noise-contrastive estimation: one loss for each example.
Tensor nce_loss(const SampledLossOptions& options);
/// Softmax cross-entropy over the true and the sampled classes: one loss for each example.
Tensor sampled_softmax_loss(const SampledLossOptions& options);

}  // namespace sluice::nn
