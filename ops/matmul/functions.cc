// The public functions of ops/matmul.h.

#include <algorithm>
#include <numeric>

#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

using Axes = std::vector<int64_t>;

Axes joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// One operand of `tensordot`, with its axes sorted into those that are summed and the free ones.
class Contracted {
 public:
  Contracted(Tensor tensor, const Axes& axes) : tensor_(std::move(tensor)) {
    const Shape& dims = tensor_.shape();
    require(dims.has_rank(), "the rank of '", tensor_.name(), "' must be known");
    for (const int64_t axis : axes) {
      require(std::ranges::count(summed, dims.index_of(axis)) == 0, "axis ", axis, " is repeated");
      summed.push_back(dims.index_of(axis));
    }
    for (int axis = 0; axis < dims.rank(); ++axis) {
      if (std::ranges::count(summed, axis) == 0) free.push_back(axis);
    }
  }

  Shape known_sizes(const Axes& axes) const {
    Shape sizes;
    for (const int64_t axis : axes) sizes.push_back(tensor_.shape()[axis]);
    return sizes;
  }

  Input sizes(const Axes& axes) const {
    const Shape known = known_sizes(axes);
    if (known.is_fully_defined()) return known;
    return gather(shape(tensor_), axes);
  }

  Tensor as_matrix(const Axes& rows, const Axes& columns) const {
    const Axes order = joined(rows, columns);
    const Tensor ordered = std::ranges::is_sorted(order) ? tensor_ : transpose(tensor_, order);
    return reshape(ordered, {elements(rows), elements(columns)});
  }

  Axes summed;
  Axes free;

 private:
  Input elements(const Axes& axes) const {
    const Shape known = known_sizes(axes);
    if (known.is_fully_defined()) return known.num_elements();
    return reduce_prod(sizes(axes));
  }

  Tensor tensor_;
};

Tensor contract(const Tensor& a_tensor, const Tensor& b_tensor, const TensordotAxes& axes,
                const std::string& name) {
  require(axes.a.size() == axes.b.size(), "there are ", axes.a.size(), " axes for a but ",
          axes.b.size(), " for b");
  const Contracted a(a_tensor, axes.a);
  const Contracted b(b_tensor, axes.b);
  require(a.known_sizes(a.summed).is_compatible_with(b.known_sizes(b.summed)),
          "the sizes to sum over differ, ", a.known_sizes(a.summed), " and ",
          b.known_sizes(b.summed));
  const Tensor a_matrix = a.as_matrix(a.free, a.summed);
  const Tensor product = matmul(a_matrix, b.as_matrix(b.summed, b.free));

  const Shape known = a.known_sizes(a.free).concatenate(b.known_sizes(b.free));
  if (known.is_fully_defined()) return reshape(product, known, name);
  const Tensor a_sizes = convert_to_tensor(a.sizes(a.free), int32);
  Tensor result = reshape(product, concat({a_sizes, b.sizes(b.free)}, 0), name);
  result.set_shape(known);
  return result;
}

/// A host value takes the dtype of the tensor beside it, or else that of `a`.
std::pair<Tensor, Tensor> operands(const Input& a, const Input& b) {
  const DType dtype = a.is_host() && !b.is_host() ? b.dtype() : a.dtype();
  return {a.to_tensor(dtype, "a"), b.to_tensor(dtype, "b")};
}

}  // namespace

Tensor matmul(const Input& a, const Input& b, const MatmulOptions& options) {
  require(
      !(options.transpose_a && options.adjoint_a) && !(options.transpose_b && options.adjoint_b),
      "matmul: an operand can be transposed or adjoint, but not both");
  const bool transpose_a = options.transpose_a || options.adjoint_a;
  const bool transpose_b = options.transpose_b || options.adjoint_b;
  const OpScope scope(options.name, "MatMul", {a, b});
  const auto [left, right] = operands(a, b);
  // An unknown rank may turn out to hold a batch.
  const auto is_batch = [](const Tensor& x) {
    return !x.shape().has_rank() || x.shape().rank() > 2;
  };
  if (is_batch(left) || is_batch(right)) {
    return apply_op("BatchMatMulV2", {left, right},
                    {{"adj_x", transpose_a}, {"adj_y", transpose_b}}, scope.name());
  }
  return apply_op("MatMul", {left, right},
                  {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}}, scope.name());
}

Tensor tensordot(const Input& a, const Input& b, int axes, const std::string& name) {
  require(axes >= 0 && axes <= kMaxRank, "tensordot: can't sum over ", axes, " axes");
  TensordotAxes pairs{Axes(axes), Axes(axes)};
  std::iota(pairs.a.begin(), pairs.a.end(), -axes);
  std::iota(pairs.b.begin(), pairs.b.end(), 0);
  return tensordot(a, b, pairs, name);
}

Tensor tensordot(const Input& a, const Input& b, const TensordotAxes& axes,
                 const std::string& name) {
  const OpScope scope(name, "Tensordot", {a, b});
  const auto [left, right] = operands(a, b);
  try {
    return contract(left, right, axes, scope.name());
  } catch (errors::OpError& error) {
    error.add_context(cat("tensordot of ", left.shape(), " and ", right.shape(), ": "));
    throw;
  }
}

Tensor nn::xw_plus_b(const Input& x, const Input& weights, const Input& biases,
                     const std::string& name) {
  const OpScope scope(name, "xw_plus_b", {x, weights, biases});
  return bias_add(matmul(x, weights), biases, scope.name());
}

}  // namespace sluice
