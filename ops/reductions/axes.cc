#include "sluice/ops/reductions/axes.h"

#include <numeric>

#include "sluice/ops/array.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

using kernels::AlongAxis;
using kernels::Fold;
using kernels::Reduction;

/// Neighbouring axes are reduced as one. Others take a pass each, the longest first.
std::vector<AlongAxis> plan_passes(const Shape& shape, AxisSet axes) {
  Shape groups;
  std::vector<int> reduced;
  int64_t results = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!axes[axis]) results *= shape[axis];
    if (shape[axis] == 1) continue;
    if (axes[axis] && !reduced.empty() && reduced.back() == groups.rank() - 1) {
      groups.set(-1, groups[-1] * shape[axis]);
    } else {
      if (axes[axis]) reduced.push_back(groups.rank());
      groups.push_back(shape[axis]);
    }
  }
  if (shape.num_elements() == 0) return {{.outer = results, .length = 0}};
  if (reduced.empty()) return {{.inner = results}};

  std::ranges::stable_sort(reduced, std::greater(), [&](int group) { return groups[group]; });
  std::vector<AlongAxis> passes;
  for (const int group : reduced) {
    passes.push_back(along_axis(groups, group));
    groups.set(group, 1);
  }
  return passes;
}

/// The fold that joins partial results of `fold`.
Fold continuation(Fold fold) { return fold == Fold::kSumOfSquares ? Fold::kSum : fold; }

/// One pass, and how threads share it.
class Pass {
 public:
  Pass(const Reduction& whole, int threads)
      : whole_(whole),
        element_(static_cast<int64_t>(whole.dtype.size())),
        parts_(static_cast<int>(
            std::clamp<int64_t>(whole.sizes.size() / kElementsPerThread, 1, threads))) {
    // Cutting an earlier axis keeps each thread on the memory that it probably wrote.
    const int64_t plenty = 8 * int64_t{parts_};
    if (whole.sizes.outer % parts_ == 0 || whole.sizes.outer >= plenty) {
      cut_ = kOuter;
    } else {
      cut_ = whole.sizes.length >= plenty ? kLength : kInner;
    }
  }

  size_t result_bytes() const { return whole_.sizes.outer * whole_.sizes.inner * element_; }
  size_t scratch_bytes() const { return cut_ == kLength ? parts_ * result_bytes() : 0; }

  void run(Workers& workers, const std::byte* in, std::byte* out, std::byte* scratch) const {
    if (parts_ == 1) return kernels::reduce(whole_, in, out);
    workers.run(parts_, [&](int part) {
      run_part(part, in, cut_ == kLength ? scratch + part * result_bytes() : out);
    });
    if (cut_ == kLength) {
      const int64_t results = whole_.sizes.outer * whole_.sizes.inner;
      kernels::reduce({continuation(whole_.fold), whole_.dtype, {1, parts_, results}, results},
                      scratch, out);
    }
  }

 private:
  enum Cut { kOuter, kLength, kInner };

  void run_part(int part, const std::byte* in, std::byte* out) const {
    const auto [outer, length, inner] = whole_.sizes;
    const auto range = [&](Cut cut, int64_t size) {
      return cut == cut_ ? Range::share(size, part, parts_) : Range{0, size};
    };
    const Range blocks = range(kOuter, outer);
    const Range steps = range(kLength, length);
    const Range columns = range(kInner, inner);

    Reduction share = whole_;
    share.sizes = {cut_ == kOuter ? blocks.size() : 1, steps.size(), columns.size()};
    for (int64_t i = blocks.begin; i < blocks.end; i += share.sizes.outer) {
      kernels::reduce(share, in + ((i * length + steps.begin) * inner + columns.begin) * element_,
                      out + (i * inner + columns.begin) * element_);
    }
  }

  Reduction whole_;
  int64_t element_;
  int parts_;
  Cut cut_;
};

RowSplit rows_of_first_input(const Binding& b) {
  RowSplit split{std::vector(b.num_inputs(), RowSplit::kWhole),
                 std::vector(b.num_outputs(), RowSplit::kRows)};
  split.inputs[0] = RowSplit::kRows;
  return split;
}

}  // namespace

AxisSet axis_set(const Shape& shape, std::span<const int64_t> axes) {
  AxisSet set;
  for (const int64_t axis : axes) set.set(shape.index_of(axis));
  return set;
}

std::optional<int64_t> scalar_input(Inference& c, int i, std::string_view what) {
  require(c.shape(i).is_compatible_with({}), what, " must be a scalar, but its shape is ",
          c.shape(i));
  const auto values = c.ints(i);
  return values ? std::optional(values->front()) : std::nullopt;
}

AlongAxis along_axis(const Shape& shape, int64_t axis) {
  const int index = shape.index_of(axis);
  return {shape.slice(0, index).num_elements(), shape[index],
          shape.slice(index + 1).num_elements()};
}

std::vector<RowSplit> split_unless_along_batch(const Binding& b) {
  if (b.shape(0).rank() == 0 || axis_set(b.shape(0), b.ints(1))[0]) return {};
  return {rows_of_first_input(b)};
}

std::vector<RowSplit> split_unless_vector(const Binding& b) {
  if (b.shape(0).rank() < 2) return {};
  return {rows_of_first_input(b)};
}

Kernel reduction_kernel(Fold fold, DType dtype, const Shape& shape, AxisSet axes, int threads,
                        double divisor) {
  std::vector<Pass> passes;
  size_t scratch_bytes = 0;
  for (const AlongAxis& sizes : plan_passes(shape, axes)) {
    // Each pass's result lies in scratch memory, before that of the next pass.
    if (!passes.empty()) scratch_bytes += round_up(passes.back().result_bytes(), kAlignment);
    passes.emplace_back(Reduction{fold, dtype, sizes, sizes.inner, divisor}, threads);
    scratch_bytes += round_up(passes.back().scratch_bytes(), kAlignment);
    fold = continuation(fold);
    divisor = 1;
  }
  return {[passes](const KernelArgs& args) {
            const std::byte* in = args.in(0);
            std::byte* scratch = args.scratch();
            for (const Pass& pass : passes) {
              std::byte* partials = scratch;
              scratch += round_up(pass.scratch_bytes(), kAlignment);
              if (&pass == &passes.back()) return pass.run(args.workers, in, args.out(), partials);
              pass.run(args.workers, in, scratch, partials);
              in = scratch;
              scratch += round_up(pass.result_bytes(), kAlignment);
            }
          },
          scratch_bytes};
}

int64_t class_number(const KernelArgs& args, int i, DType dtype, int64_t row, int64_t classes) {
  const int64_t label = dtype == int32 ? args.in<int32_t>(i)[row] : args.in<int64_t>(i)[row];
  require(label >= 0 && label < classes, "label ", label, " is out of range: there are ", classes,
          " classes, numbered from 0");
  return label;
}

Tensor swap_with_last_axis(const Tensor& x, int axis, const std::string& name) {
  if (is_last_axis(x.shape(), axis)) return x;
  if (x.shape().has_rank()) {
    std::vector<int> order(x.shape().rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[x.shape().index_of(axis)], order.back());
    return transpose(x, order, name);
  }
  const Tensor count = rank(x);
  const Tensor last = count - 1;
  const Tensor moved = count * (axis < 0 ? 1 : 0) + axis;
  const Tensor order = range(count);
  const Tensor pair = stack({moved, last});
  return transpose(x, dynamic_stitch({order, pair}, {order, reverse(pair, {0})}), name);
}

}  // namespace sluice
