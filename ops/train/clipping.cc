#include "sluice/ops/train/clipping.h"

#include <limits>

#include "sluice/core/errors.h"
#include "sluice/graph/backward.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

/// The rows of a sparse gradient, or all of a dense tensor.
Tensor stored_values(const Tensor& t) {
  const std::optional<IndexedSlices> rows = IndexedSlices::behind(t);
  return rows ? rows->values : t;
}

/// `t`, dense or sparse as it was, with new `stored_values`.
Tensor with_values(const Tensor& t, const Tensor& values) {
  std::optional<IndexedSlices> rows = IndexedSlices::behind(t);
  if (!rows) return values;
  rows->values = values;
  return rows->to_tensor();
}

std::vector<Input> non_null(const TensorList& tensors) {
  std::vector<Input> present;
  for (const Tensor& tensor : tensors) {
    if (tensor) present.emplace_back(tensor);
  }
  require(!present.empty(), "A global norm needs a tensor, but ",
          tensors.empty() ? "the list is empty" : "all of the gradients are null");
  return present;
}

void check_limit(const Input& clip_norm) {
  if (!clip_norm.is_host()) return;
  for (const double limit : clip_norm.to_array().to_vector<double>()) {
    require(limit > 0, "clip_norm must be positive, but is ", limit);
  }
}

}  // namespace

Tensor clip_by_norm(const Input& t, const Input& clip_norm, const ClipByNormOptions& options) {
  check_limit(clip_norm);
  const OpScope scope(options.name, "clip_by_norm", {t, clip_norm});
  const Tensor tensor = convert_to_tensor(t, {}, "t");
  const Tensor values = stored_values(tensor);
  const Input axes = options.axes.empty() ? Input() : Input(options.axes);
  const Tensor squares = reduce_sum(square(values), {.axis = axes, .keepdims = true});
  // The square root's gradient is infinite at zero, so it must not see one.
  const Tensor is_zero = equal(squares, 0);
  const Tensor norm = where(is_zero, squares, sqrt(where(is_zero, ones_like(squares), squares)));
  const Tensor scaled = values * clip_norm;
  return with_values(tensor, realdiv(scaled, maximum(norm, clip_norm), scope.name()));
}

Tensor global_norm(const TensorList& t_list, const std::string& name) {
  const std::vector<Input> tensors = non_null(t_list);
  const OpScope scope(name, "global_norm", tensors);
  std::vector<Tensor> half_squares;
  half_squares.reserve(tensors.size());
  for (const Input& t : tensors) half_squares.push_back(nn::l2_loss(stored_values(t.any_tensor())));
  return sqrt(add_n(half_squares) * 2, "global_norm");
}

std::pair<std::vector<Tensor>, Tensor> clip_by_global_norm(const TensorList& t_list,
                                                           const Input& clip_norm,
                                                           const ClipByGlobalNormOptions& options) {
  check_limit(clip_norm);
  const Tensor norm = options.use_norm ? options.use_norm : global_norm(t_list, options.name);
  const OpScope scope(options.name, "clip_by_global_norm", {norm});
  const Tensor finite_scale = clip_norm / maximum(norm, clip_norm);
  const Tensor scale =
      where(is_finite(norm), finite_scale, std::numeric_limits<float>::quiet_NaN());

  std::vector<Tensor> clipped;
  for (const Tensor& t : t_list)
    clipped.push_back(t ? with_values(t, stored_values(t) * scale) : t);
  return {clipped, norm};
}

}  // namespace sluice
