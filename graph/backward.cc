#include "sluice/graph/backward.h"

#include "sluice/graph/build.h"

namespace sluice {
namespace {

// Tells our dense form from a segment sum that a user wrote, which optimizers must treat as dense.
constexpr std::string_view kSparseMark = "_sparse_gradient";

}  // namespace

Backward::Backward(Operation op, std::vector<Tensor> inputs, std::vector<Tensor> output_gradients,
                   std::vector<bool> wanted, std::string pass)
    : op_(std::move(op)),
      inputs_(std::move(inputs)),
      output_gradients_(std::move(output_gradients)),
      wanted_(std::move(wanted)),
      input_gradients_(inputs_.size()),
      pass_(std::move(pass)) {}

Tensor Backward::grad(int i) const {
  return has_grad(i) ? output_gradients_[i] : apply_op("ZerosLike", {output(i)}, {}, "zeros_like");
}

std::optional<IndexedSlices> IndexedSlices::behind(const Tensor& gradient) {
  if (!gradient.op().attrs().contains(kSparseMark)) return std::nullopt;
  const std::vector<Tensor> parts = gradient.op().inputs();
  return IndexedSlices{parts.at(0), parts.at(1), parts.at(2)};
}

Tensor IndexedSlices::to_tensor() const {
  return apply_op("UnsortedSegmentSum", {values, indices, num_rows}, {{kSparseMark, true}});
}

}  // namespace sluice
