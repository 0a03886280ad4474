#pragma once

// Checks that the inference of several op families makes. `what` names the tensor in an error.

#include <string_view>

#include "sluice/graph/op_context.h"

namespace sluice {

/// `shape`, known to have `rank` axes.
Shape require_rank(const Shape& shape, int rank, std::string_view what);
/// The same for the shape of input `i`.
inline Shape require_rank(const OpContext& c, int i, int rank, std::string_view what) {
  return require_rank(c.shape(i), rank, what);
}

/// An unknown rank passes.
void require_rank_at_least(const Shape& shape, int rank, std::string_view what);

/// Throws `UnimplementedError` unless the attribute `data_format` is NHWC or absent.
void require_nhwc(const Attrs& attrs);

/// An attribute that is int32 or int64.
DType index_dtype(const OpContext& c, std::string_view attr, DType fallback = int32);

}  // namespace sluice
