#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sluice/keras/layers.h"

namespace sluice::keras::detail {

/// A layer's part of a model's graph.
struct BuiltLayer {
  struct Weight {
    /// Such as "kernel".
    std::string name;
    Variable variable;
    /// False for a moving average.
    bool learned = true;
    Regularizer regularizer{};
  };

  /// Applies the layer once more, on the same weights, and adds what must run in a training step to
  /// `updates`.
  std::function<Tensor(const Tensor& x, bool training, std::vector<Operation>& updates)> call{};
  /// In inference.
  Tensor output{};
  /// In the order of Keras's files.
  std::vector<Weight> weights{};
};

/// Makes the layer's weights, uninitialised, and applies it to `input`.
BuiltLayer build_layer(const Layer& layer, const Tensor& input);

}  // namespace sluice::keras::detail
