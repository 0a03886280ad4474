// Reductions that are built from others.

#include <cmath>

#include "sluice/ops/arguments.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

/// Keeps the reduced axes, as does the next.
Tensor vector_norm(const Tensor& x, double ord, const Input& axis) {
  if (ord == 2) return sqrt(reduce_sum(x * x, axis, true));
  if (ord == 1) return reduce_sum(abs(x), axis, true);
  if (std::isinf(ord)) return reduce_max(abs(x), axis, true);
  return pow(reduce_sum(pow(abs(x), ord), axis, true), 1 / ord);
}

Tensor matrix_norm(const Tensor& x, double ord, int64_t rows, int64_t columns) {
  if (ord == 2) return vector_norm(x, 2, {rows, columns});
  require_of_call(ord == 1 || std::isinf(ord),
                  "norm: a matrix norm's ord is 1, 2 or infinity, not ", ord);
  if (ord != 1) std::swap(rows, columns);
  return reduce_max(vector_norm(x, 1, rows), columns, true);
}

/// Removes the axes of size 1 that a reduction along `axis` left.
Tensor drop_axes(const Tensor& x, const Input& axis, const std::string& name = {}) {
  // Unlike a squeeze, a sum takes axes that are tensors, and an empty list means none to it.
  return reduce_sum(x, {.axis = axis, .name = name});
}

}  // namespace

Tensor reduce_logsumexp(const Input& input, const ReduceOptions& options) {
  const OpScope scope(options.name, "ReduceLogSumExp", {input});
  const Input& axis = either(options.axis, options.reduction_indices, "axis and reduction_indices");
  const bool keepdims = options.keepdims || options.keep_dims;
  const Tensor x = convert_to_tensor(input);
  const Tensor largest = reduce_max(x, axis, true);
  const Tensor is_usable = is_finite(largest);
  const Tensor shift = stop_gradient(where(is_usable, largest, zeros_like(largest)));
  const Tensor log_sum = log(reduce_sum(exp(x - shift), axis, keepdims));
  return add(log_sum, keepdims ? shift : drop_axes(shift, axis));
}

Tensor count_nonzero(const Input& input, const ReduceOptions& options) {
  const OpScope scope(options.name, "count_nonzero", {input});
  const Tensor x = convert_to_tensor(input);
  ReduceOptions unnamed = options;
  unnamed.name.clear();
  return reduce_sum(cast(not_equal(x, zeros({}, x.dtype())), int64), unnamed);
}

Tensor norm(const Input& tensor, const NormOptions& options) {
  const OpScope scope(options.name, "norm", {tensor});
  require_of_call(options.ord > 0, "norm: ord must be positive, but it is ", options.ord);
  const Tensor x = convert_to_tensor(tensor);
  std::vector<int64_t> axes;
  if (options.axis.is_given() && options.axis.is_host()) {
    axes = options.axis.to_array().to_vector<int64_t>();
  }
  require_of_call(axes.size() <= 2, "norm: takes one axis or two, not ", axes.size());
  const Tensor result = axes.size() == 2 ? matrix_norm(x, options.ord, axes[0], axes[1])
                                         : vector_norm(x, options.ord, options.axis);
  return options.keepdims || options.keep_dims ? result : drop_axes(result, options.axis);
}

Tensor nn::l2_normalize(const Input& x, const L2NormalizeOptions& options) {
  const OpScope scope(options.name, "l2_normalize", {x});
  const Tensor input = convert_to_tensor(x, {}, "x");
  const Input& axis = either(options.axis, options.dim, "axis and dim");
  const Tensor squared_norm = reduce_sum(square(input), axis, true);
  return multiply(input, rsqrt(maximum(squared_norm, options.epsilon)), scope.name());
}

nn::Moments nn::moments(const Input& x, const MomentsOptions& options) {
  const OpScope scope(options.name, "moments", {x});
  const Tensor input = convert_to_tensor(x);
  const Tensor mean = reduce_mean(input, {.axis = options.axes, .keepdims = true, .name = "mean"});
  // The deviations sum to zero, so the first gradient through the mean is zero too. It isn't
  // stopped, as TensorFlow's is, because that would make second derivatives wrong.
  const Tensor variance = reduce_mean(squared_difference(input, mean),
                                      {.axis = options.axes, .keepdims = true, .name = "variance"});
  if (options.keepdims || options.keep_dims) return {mean, variance};
  return {drop_axes(mean, options.axes, "Squeeze"), drop_axes(variance, options.axes, "Squeeze")};
}

}  // namespace sluice
