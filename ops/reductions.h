#pragma once

#include <string>

#include "sluice/graph/input.h"

// Ops that combine a tensor's elements along axes: sums, extremes, scans and rankings.
namespace sluice {

/// Each reduction takes its axes by position or by keyword: `reduce_sum(x, 1)`,
/// `reduce_sum(x, {1, 2})`, `reduce_sum(x, {.axis = 1, .keepdims = true})`.
struct ReduceOptions {
  KeywordsOnly _{};
  /// One axis or several. Left out, every axis is reduced.
  Input axis{};
  /// The old name of `axis`.
  Input reduction_indices{};
  /// Keeps each reduced axis, with size 1.
  bool keepdims = false;
  /// The old name of `keepdims`.
  bool keep_dims = false;
  std::string name{};
};

/// Stays accurate however many elements there are.
Tensor reduce_sum(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_sum(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_sum(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

/// The mean of integers is an integer, rounded toward zero.
Tensor reduce_mean(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_mean(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_mean(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

Tensor reduce_prod(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_prod(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_prod(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

/// A NaN comes out. Equal maxima share the gradient evenly.
Tensor reduce_max(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_max(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_max(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

/// A NaN comes out. Equal minima share the gradient evenly.
Tensor reduce_min(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_min(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_min(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

Tensor reduce_all(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_all(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_all(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

Tensor reduce_any(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_any(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_any(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

/// `log(reduce_sum(exp(input)))`, without overflow.
Tensor reduce_logsumexp(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor reduce_logsumexp(const Input& input, const Input& axis, bool keepdims = false) {
  return reduce_logsumexp(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

/// The number of elements that aren't zero, as int64.
Tensor count_nonzero(const Input& input, const ReduceOptions& options = {});
template <class = void>
Tensor count_nonzero(const Input& input, const Input& axis, bool keepdims = false) {
  return count_nonzero(input, ReduceOptions{.axis = axis, .keepdims = keepdims});
}

struct NormOptions {
  /// Any positive number, or infinity. With two axes, 1 and infinity give the matrix norms (the
  /// largest column and row sum) and 2 gives Frobenius's, as TensorFlow's "euclidean" does.
  double ord = 2;
  /// One axis for vectors, two for matrices. Left out, the whole tensor is one vector.
  Input axis{};
  bool keepdims = false;
  bool keep_dims = false;
  std::string name{};
};
Tensor norm(const Input& tensor, const NormOptions& options = {});

struct ArgOptions {
  KeywordsOnly _{};
  /// 0 if left out.
  Input axis{};
  /// The old name of `axis`.
  Input dimension{};
  DType output_type = int64;
  std::string name{};
};

/// The index of the largest element along an axis: the lowest of equals, or the first NaN.
Tensor argmax(const Input& input, const ArgOptions& options = {});
template <class = void>
Tensor argmax(const Input& input, const Input& axis) {
  return argmax(input, ArgOptions{.axis = axis});
}

/// The index of the smallest element along an axis: the lowest of equals, or the first NaN.
Tensor argmin(const Input& input, const ArgOptions& options = {});
template <class = void>
Tensor argmin(const Input& input, const Input& axis) {
  return argmin(input, ArgOptions{.axis = axis});
}

/// The old name of `argmax`.
Tensor arg_max(const Input& input, const ArgOptions& options);
template <class = void>
Tensor arg_max(const Input& input, const Input& dimension) {
  return argmax(input, dimension);
}

/// The old name of `argmin`.
Tensor arg_min(const Input& input, const ArgOptions& options);
template <class = void>
Tensor arg_min(const Input& input, const Input& dimension) {
  return argmin(input, dimension);
}

struct ScanOptions {
  KeywordsOnly _{};
  /// 0 if left out.
  Input axis{};
  /// Leaves each element out of its own result.
  bool exclusive = false;
  bool reverse = false;
  std::string name{};
};

/// Running sums along an axis.
Tensor cumsum(const Input& x, const ScanOptions& options = {});
template <class = void>
Tensor cumsum(const Input& x, const Input& axis) {
  return cumsum(x, ScanOptions{.axis = axis});
}

/// Running products along an axis.
Tensor cumprod(const Input& x, const ScanOptions& options = {});
template <class = void>
Tensor cumprod(const Input& x, const Input& axis) {
  return cumprod(x, ScanOptions{.axis = axis});
}

/// Row `i` of the result is the sum of the rows of `data` whose id is `i`. A negative id drops its
/// row.
Tensor unsorted_segment_sum(const Input& data, const Input& segment_ids, const Input& num_segments,
                            const std::string& name = {});

struct SortOptions {
  int axis = -1;
  /// "ASCENDING" or "DESCENDING".
  std::string direction = "ASCENDING";
  std::string name{};
};
Tensor sort(const Input& values, const SortOptions& options = {});
/// The int32 indices that sort `values`. Equal elements keep their order.
Tensor argsort(const Input& values, const SortOptions& options = {});

namespace nn {

struct TopK {
  Tensor values;
  Tensor indices;
};
struct TopKOptions {
  KeywordsOnly _{};
  Input k = 1;
  /// Accepted for ported programs: the results are always sorted.
  bool sorted = true;
  std::string name{};
};
/// The `k` largest elements of the last axis, largest first and the lowest index first among
/// equals: `auto [values, indices] = nn::top_k(x, 5);`
TopK top_k(const Input& input, const TopKOptions& options = {});
template <class = void>
TopK top_k(const Input& input, const Input& k) {
  return top_k(input, TopKOptions{.k = k});
}

/// For each row of `predictions`, whether fewer than `k` classes score higher than its target.
Tensor in_top_k(const Input& predictions, const Input& targets, const Input& k,
                const std::string& name = {});

/// `reduce_sum(square(t)) / 2`
Tensor l2_loss(const Input& t, const std::string& name = {});

struct L2NormalizeOptions {
  KeywordsOnly _{};
  /// Left out, the whole tensor is one vector.
  Input axis{};
  /// The old name of `axis`.
  Input dim{};
  /// The least value of the squared norm.
  double epsilon = 1e-12;
  std::string name{};
};
Tensor l2_normalize(const Input& x, const L2NormalizeOptions& options = {});
template <class = void>
Tensor l2_normalize(const Input& x, const Input& axis) {
  return l2_normalize(x, L2NormalizeOptions{.axis = axis});
}

struct Moments {
  Tensor mean;
  Tensor variance;
};
struct MomentsOptions {
  KeywordsOnly _{};
  Input axes{};
  bool keepdims = false;
  bool keep_dims = false;
  std::string name{};
};
/// `auto [mean, variance] = nn::moments(x, {0, 1, 2});`
Moments moments(const Input& x, const MomentsOptions& options);
template <class = void>
Moments moments(const Input& x, const Input& axes, bool keepdims = false) {
  return moments(x, MomentsOptions{.axes = axes, .keepdims = keepdims});
}

}  // namespace nn
}  // namespace sluice
