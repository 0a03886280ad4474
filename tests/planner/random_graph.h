#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/graph/runner.h"

namespace sluice::testing {

/// A network drawn from a seed, with awkward sizes and tensors that have several consumers.
struct RandomGraph {
  /// Placeholders whose first size is unknown.
  std::vector<Tensor> inputs;
  int64_t batch = 0;
  /// Results, tensors from the middle, and perhaps gradients and a training step.
  std::vector<Fetch> fetches;
  /// The last layer.
  Tensor prediction;
  /// The layers, one a line, for a failure's message.
  std::string description;
};

/// Builds in the default graph. A seed gives the same network with every compiler.
RandomGraph make_random_graph(uint32_t seed);

}  // namespace sluice::testing
