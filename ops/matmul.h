#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/graph/input.h"

// Matrix products.
namespace sluice {

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  /// The same as transposing, since no dtype is complex.
  bool adjoint_a = false;
  bool adjoint_b = false;
  /// Accepted for ported programs. The kernels look for zeros by themselves.
  bool a_is_sparse = false;
  bool b_is_sparse = false;
  std::string name{};
};
/// Multiplies the matrices in the last two axes. Any axes before those broadcast.
Tensor matmul(const Input& a, const Input& b, const MatmulOptions& options = {});

/// Sums the products over the last `axes` axes of `a` and the first `axes` of `b`. The result has
/// the other axes of `a`, then those of `b`. Both ranks must be known.
Tensor tensordot(const Input& a, const Input& b, int axes, const std::string& name = {});
struct TensordotAxes {
  std::vector<int64_t> a;
  std::vector<int64_t> b;
};
/// Sums over pairs of axes: `tensordot(a, b, {{1, 2}, {0, 1}})`.
Tensor tensordot(const Input& a, const Input& b, const TensordotAxes& axes,
                 const std::string& name = {});

namespace nn {

/// `matmul(x, weights) + biases`
Tensor xw_plus_b(const Input& x, const Input& weights, const Input& biases,
                 const std::string& name = {});

}  // namespace nn
}  // namespace sluice
