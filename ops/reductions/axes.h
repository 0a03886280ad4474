#pragma once

#include <bitset>
#include <span>

#include "sluice/core/kernels/reduce.h"
#include "sluice/graph/input.h"
#include "sluice/graph/kernel.h"
#include "sluice/graph/op_def.h"

// What the ops that work along axes share.
namespace sluice {

using AxisSet = std::bitset<kMaxRank>;

/// Axes may repeat, and count from the end. Throws if one is out of range.
AxisSet axis_set(const Shape& shape, std::span<const int64_t> axes);

/// Input `i` as one axis or size, if it is known yet.
std::optional<int64_t> scalar_input(Inference& c, int i, std::string_view what);

kernels::AlongAxis along_axis(const Shape& shape, int64_t axis);

/// Fewer elements than this aren't worth another thread.
inline constexpr int64_t kElementsPerThread = 32768;

/// The fewest rows that are worth another thread, if an element costs `cost` times an addition.
inline int64_t rows_per_thread(int64_t row_size, int64_t cost = 1) {
  return kElementsPerThread / cost / std::max<int64_t>(row_size, 1);
}

/// Calls `task(sizes, first_block, first_column)` on each thread's share of `whole`: some of its
/// `outer` blocks, or if those are too few, some of its `inner` columns.
template <class Task>
void share_around_axis(Workers& workers, const kernels::AlongAxis& whole, int64_t cost,
                       const Task& task) {
  constexpr int64_t kColumnUnit = 32;
  const int parts = workers.parts_for(whole.size(), rows_per_thread(1, cost));
  const bool by_columns = whole.outer < 4 * parts && whole.inner >= kColumnUnit * parts;
  workers.run(parts, [&](int part) {
    const Range blocks =
        by_columns ? Range{0, whole.outer} : Range::share(whole.outer, part, parts);
    const Range columns =
        by_columns ? Range::share(whole.inner, part, parts, kColumnUnit) : Range{0, whole.inner};
    task(kernels::AlongAxis{blocks.size(), whole.length, columns.size()}, blocks.begin,
         columns.begin);
  });
}

// These two cut input 0 and every output into rows, and leave the other inputs whole.

/// For an op whose input 1 holds the axes that it works along.
std::vector<RowSplit> split_unless_along_batch(const Binding& b);

/// For an op that works along the last axis.
std::vector<RowSplit> split_unless_vector(const Binding& b);

/// Folds input 0 along `axes` into output 0, and divides floating-point results by `divisor`.
Kernel reduction_kernel(kernels::Fold fold, DType dtype, const Shape& shape, AxisSet axes,
                        int threads, double divisor = 1);

/// Element `row` of input `i`, which must be the number of one of `classes`.
int64_t class_number(const KernelArgs& args, int i, DType dtype, int64_t row, int64_t classes);

inline bool is_last_axis(const Shape& shape, int axis) {
  return axis == -1 || (shape.has_rank() && shape.index_of(axis) == shape.rank() - 1);
}

/// Exchanges `axis` and the last one, so calling it again restores the order.
Tensor swap_with_last_axis(const Tensor& x, int axis, const std::string& name = {});

}  // namespace sluice
