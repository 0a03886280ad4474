#include "sluice/graph/op_context.h"

namespace sluice {

const Array* Inference::value(int i) {
  if (peek(i) == nullptr) missing_values_.push_back(i);
  return peek(i);
}

std::optional<std::vector<int64_t>> Inference::ints(int i) {
  const Array* known = value(i);
  return known != nullptr ? std::optional(known->to_vector<int64_t>()) : std::nullopt;
}

Shape Inference::as_shape(int i) {
  require(shape(i).rank() <= 1, "a shape must be a vector, not a tensor of shape ", shape(i));
  if (const auto sizes = ints(i)) {
    for (int64_t size : *sizes) require(size >= 0, "a shape can't be ", *peek(i));
    return *sizes;
  }
  return input(i).partial_value.value_or(Shape::of_rank(shape(i).num_elements()));
}

void infer_like_input(Inference& c) { c.output(c.dtype(0), c.shape(0)); }

}  // namespace sluice
