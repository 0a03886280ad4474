#pragma once

#include "sluice/core/kernels/activation.h"
#include "sluice/graph/flow.h"

// For the `fuse` rules of matrix products and convolutions.
namespace sluice {

/// The steps after a product that its kernel can do on the way out: a bias, then an activation.
struct EpilogueMatch {
  bool found() const { return bias != nullptr || activation.kind != kernels::Activation::kNone; }

  /// A vector along the product's last axis, or null.
  Value* bias = nullptr;
  kernels::Activation activation{};
  /// The last value matched, which the fused step replaces. It has the product's shape.
  Value* result = nullptr;
};

/// Follows `product` for as long as each value has one user. A bias may be a `BiasAdd` or an `Add`.
EpilogueMatch match_epilogue(Flow& flow, Value* product);

/// How a planner-only op records its activation, and reads it back.
Attrs with_activation(const Attrs& attrs, kernels::Activation activation);
kernels::Activation activation_in(const Attrs& attrs);

}  // namespace sluice
