#pragma once

namespace sluice::kernels {

/// An activation that is cheap enough to apply to a tile's sums before they are stored. Dearer
/// ones, such as tanh, gain nothing there and fuse with the elementwise ops after them instead.
struct Activation {
  enum Kind { kNone, kRelu, kRelu6, kLeakyRelu };

  Kind kind = kNone;
  /// Leaky ReLU's.
  float slope = 0;
};

}  // namespace sluice::kernels
