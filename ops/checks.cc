#include "sluice/ops/checks.h"

#include <string>

#include "sluice/core/errors.h"
#include "sluice/graph/op_def.h"

namespace sluice {

Shape require_rank(const Shape& shape, int rank, std::string_view what) {
  require(!shape.has_rank() || shape.rank() == rank, what, " must have rank ", rank,
          ", but has shape ", shape);
  return shape.with_rank(rank);
}

void require_rank_at_least(const Shape& shape, int rank, std::string_view what) {
  require(!shape.has_rank() || shape.rank() >= rank, what, " must have rank ", rank,
          " or more, but has shape ", shape);
}

void require_nhwc(const Attrs& attrs) {
  const auto format = attrs.get<std::string>("data_format", "NHWC");
  require<errors::UnimplementedError>(format == "NHWC", "data_format '", format,
                                      "' is not supported on the CPU; transpose to NHWC");
}

DType index_dtype(const OpContext& c, std::string_view attr, DType fallback) {
  const DType dtype = c.attr<DType>(attr, fallback);
  require(kIndices.contains(dtype), attr, " must be int32 or int64, but is ", dtype);
  return dtype;
}

}  // namespace sluice
