#pragma once

#include <string_view>
#include <vector>

#include "sluice/core/kernels/activation.h"
#include "sluice/graph/flow.h"

// What the files of the matrix product family share.
namespace sluice {

/// The planner's own product: a sum of `MatMul`s with an epilogue. Its inputs are the `a` and `b`
/// of each term, and then whichever of the addend, the bias and the gate it has.
inline constexpr std::string_view kFusedMatMul = "_FusedMatMul";

/// `a * b` as `parts` outputs that add up to it, each from one thread's share of the rows of `b`.
inline constexpr std::string_view kPartialMatMul = "_PartialMatMul";

/// The attributes of a `_FusedMatMul`, or of a `MatMul`, which is the case with nothing fused.
struct ProductForm {
  static ProductForm of(const Attrs& attrs);
  Attrs attrs() const;

  int addend_input() const { return 2 * terms; }
  int bias_input() const { return addend_input() + has_addend; }
  int gate_input() const { return bias_input() + has_bias; }
  int num_inputs() const { return gate_input() + has_gate; }
  bool has_epilogue() const {
    return has_addend || has_bias || has_gate || activation.kind != kernels::Activation::kNone;
  }

  bool transpose_a = false;
  bool transpose_b = false;
  int terms = 1;
  bool has_addend = false;
  bool has_bias = false;
  kernels::Activation activation{};
  bool has_gate = false;
};

/// Whether threads that train a layer should each take some rows of its weights, and not some of
/// the examples. One way passes every example's outputs between cores, and the other the weights.
inline bool should_share_weights(int64_t weight_rows, int64_t examples, int threads) {
  return weight_rows >= 2 * examples * threads;
}

/// `MatMul` and `_FusedMatMul`.
Kernel bind_product(const Binding& b);
Kernel bind_partial_product(const Binding& b);
/// `BatchMatMul` and `BatchMatMulV2`.
Kernel bind_batch_product(const Binding& b);

bool simplify_product(Flow& flow, Step& step);
bool simplify_batch_product(Flow& flow, Step& step);
bool fuse_product(Flow& flow, Step& step);
bool prepare_product(Flow& flow, Step& step);

}  // namespace sluice
