#include "sluice/ops/layers/targets.h"

#include "sluice/core/errors.h"
#include "sluice/ops/array.h"
#include "sluice/ops/math.h"

namespace sluice {

Tensor matching_labels(const Input& labels, const Tensor& predictions) {
  Tensor tensor = cast(labels, predictions.dtype());
  require(tensor.shape().is_compatible_with(predictions.shape()), "The labels have shape ",
          tensor.shape(), " but the predictions '", predictions.name(), "' have ",
          predictions.shape());
  if (tensor.shape().is_fully_defined() && predictions.shape().is_fully_defined()) return tensor;
  // Unlike `add`, `add_n` refuses to broadcast.
  return add_n({tensor, zeros_like(predictions)}, "labels_shaped_as_predictions");
}

Tensor broadcast_weights(const Input& weights, const Tensor& values) {
  const int rank = values.shape().rank();
  const Tensor tensor = squeeze_to_rank(cast(weights, values.dtype()), rank);
  require(tensor.shape().rank() <= 0 || rank == None || tensor.shape().rank() == rank,
          "The weights have shape ", tensor.shape(),
          " but must be a scalar or have the rank of the values, ", values.shape());
  return broadcast_to(tensor, shape(values));
}

Tensor squeeze_to_rank(const Tensor& tensor, int rank) {
  const Shape& shape = tensor.shape();
  return rank >= 0 && shape.rank() == rank + 1 && shape[-1] == 1 ? squeeze(tensor, -1) : tensor;
}

}  // namespace sluice
