#pragma once

#include <cstdint>

#include "sluice/core/dtype.h"

namespace sluice::kernels {

/// Softmax over each row of a matrix, and what is computed along with it.
struct SoftmaxRows {
  enum Result {
    kProbabilities,
    kLogProbabilities,
    /// `out` is the probabilities minus `labels`, and `losses` the cross-entropies.
    kCrossEntropy,
    /// `out` is the probabilities. `losses` comes in with each row's true class's logit, and goes
    /// out with the cross-entropies.
    kSparseCrossEntropy,
  };

  Result result;
  DType dtype;
  int64_t classes;
  const void* logits = nullptr;
  void* out = nullptr;
  const void* labels = nullptr;
  void* losses = nullptr;
};

/// Computes rows [first, last).
void softmax(const SoftmaxRows& rows, int64_t first, int64_t last);

}  // namespace sluice::kernels
