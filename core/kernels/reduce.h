#pragma once

#include <cstdint>

#include "sluice/core/dtype.h"

// Loops along one axis of a tensor. Each runs on the calling thread.
namespace sluice::kernels {

/// A tensor seen as `[outer, length, inner]`, where the middle axis is the one worked along.
struct AlongAxis {
  int64_t size() const { return outer * length * inner; }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// For bool, the minimum is "all" and the maximum is "any". Integers wrap, and a NaN comes out.
/// Only floats have a sum of squares.
enum class Fold { kSum, kSumOfSquares, kProduct, kMax, kMin };

struct Reduction {
  Fold fold;
  DType dtype;
  AlongAxis sizes;
  /// From one step along the axis to the next: more than `inner` if only some columns are wanted.
  int64_t stride;
  /// Divides each floating-point result.
  double divisor = 1;
};

/// Writes `[outer, inner]` results.
void reduce(const Reduction& reduction, const void* in, void* out);

struct Search {
  /// The largest or the smallest.
  Fold fold;
  DType dtype;
  DType index_type;
  /// `length` is at least 1.
  AlongAxis sizes;
  /// As in `Reduction`. It is also that of the results, from one `outer` to the next.
  int64_t stride;
};
/// Writes the index of each first extreme, or of the first NaN.
void find_extremes(const Search& search, const void* in, void* out);

/// Output row `s` is the sum of the rows of `in` that `rows[starts[s]]` to `rows[starts[s + 1] -
/// 1]` name.
struct Segments {
  int64_t count;
  int64_t width;
  const int64_t* starts;
  const int64_t* rows;
};
void sum_segments(DType dtype, const Segments& segments, const void* in, void* out);

struct Scan {
  /// A sum or a product.
  Fold fold;
  DType dtype;
  AlongAxis sizes;
  /// As in `Reduction`, for the input and the output, which must not overlap.
  int64_t stride;
  bool exclusive;
  bool reverse;
};
void scan(const Scan& scan, const void* in, void* out);

}  // namespace sluice::kernels
