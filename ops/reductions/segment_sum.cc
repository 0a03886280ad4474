// UnsortedSegmentSum.

#include <numeric>

#include "sluice/ops/array.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

void infer_segment_sum(Inference& c) {
  const Shape& data = c.shape(0);
  const Shape& ids = c.shape(1);
  const auto count = scalar_input(c, 2, "num_segments");
  require(count.value_or(0) >= 0, "num_segments is negative: ", count.value_or(0));
  if (!data.has_rank() || !ids.has_rank()) {
    c.output(c.dtype(0), Shape::unknown());
    return;
  }
  require(data.slice(0, ids.rank()).is_compatible_with(ids), "the shape of the data, ", data,
          ", must start with that of the segment ids, ", ids);
  c.output(c.dtype(0), Shape{count.value_or(None)}.concatenate(data.slice(ids.rank())));
}

/// Lists the rows segment by segment, so that each sum is written once and by one thread.
/// `starts` has room for `segments + 2` entries.
template <class Index>
void sort_by_segment(std::span<const Index> ids, int64_t segments, int64_t* starts, int64_t* rows) {
  std::fill_n(starts, segments + 2, 0);
  for (const int64_t id : ids) {
    require(id < segments, "segment id ", id, " is not in [0, ", segments, ")");
    if (id >= 0) ++starts[id + 2];
  }
  std::partial_sum(starts, starts + segments + 2, starts);
  // Filling a segment moves its entry from its own start to that of the next.
  for (size_t row = 0; row < ids.size(); ++row) {
    if (ids[row] >= 0) rows[starts[int64_t{ids[row]} + 1]++] = row;
  }
}

Kernel bind_segment_sum(const Binding& b) {
  const size_t num_ids = b.size(1);
  const int64_t segments = b.output_shape()[0];
  const int64_t width = b.output_size() / segments;
  const int64_t grain = rows_per_thread(width + b.size(0) / segments);
  return {[=, dtype = b.dtype(0), index_type = b.dtype(1)](const KernelArgs& args) {
            auto* rows = args.scratch<int64_t>();
            int64_t* starts = rows + num_ids;
            visit_indices(index_type, [&]<class Index>() {
              sort_by_segment<Index>({args.in<Index>(1), num_ids}, segments, starts, rows);
            });
            args.workers.for_ranges(segments, grain, [&](Range share, int) {
              kernels::sum_segments(dtype, {share.size(), width, starts + share.begin, rows},
                                    args.in(0), args.out() + share.begin * width * dtype.size());
            });
          },
          (num_ids + segments + 2) * sizeof(int64_t)};
}

std::vector<RowSplit> split_segment_sum(const Binding& b) {
  // Every slice writes all the sums, so they have to be few.
  const bool pays = b.dtype(0).is_floating() && 16 * b.output_size() <= b.size(0);
  if (!pays || b.shape(1).rank() == 0) return {};
  return {{{RowSplit::kRows, RowSplit::kRows, RowSplit::kWhole}, {RowSplit::kSummed}}};
}

void segment_sum_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor& ids = b.input(1);
    const Tensor rows = gather(b.grad(), maximum(ids, 0));
    const Tensor trailing_ones = ones({rank(b.grad()) - 1}, int32);
    const Tensor mask_shape = concat({shape(ids), trailing_ones}, 0);
    const Tensor is_kept = reshape(ids >= 0, mask_shape);
    return where_v2(is_kept, rows, zeros({}, rows.dtype()));
  });
}

}  // namespace

void add_segment_sum_ops(OpTable& table) {
  table.add({.name = "UnsortedSegmentSum",
             .inputs = {{"data", "T", kNumbers},
                        {"segment_ids", "Tindices", kIndices},
                        {"num_segments", "Tnumsegments", kIndices}},
             .traits = kChecksValues,
             .infer = infer_segment_sum,
             .gradient = segment_sum_gradient,
             .bind = bind_segment_sum,
             .splits = split_segment_sum});
}

Tensor unsorted_segment_sum(const Input& data, const Input& segment_ids, const Input& num_segments,
                            const std::string& name) {
  return apply_op("UnsortedSegmentSum", {data, segment_ids, num_segments}, {}, name);
}

}  // namespace sluice
