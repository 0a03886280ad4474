// Ops that repeat elements or change their order.

#include <algorithm>
#include <numeric>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

using namespace array_ops;

void infer_broadcast_to(Inference& c) {
  const Shape& input = c.shape(0);
  Shape target = c.as_shape(1);
  for (int axis = -input.rank(); axis < 0 && target.has_rank(); ++axis) {
    const bool fits =
        -axis <= target.rank() && (input[axis] == 1 || input[axis] == None ||
                                   target[axis] == None || input[axis] == target[axis]);
    require(fits, "cannot broadcast ", input, " to ", target);
    if (input[axis] > 1) target.set(axis, input[axis]);
  }
  c.output(c.dtype(0), target);
}

StridedView broadcast_walk(const Binding& c) {
  const StridedView input = StridedView::dense(c.shape(0));
  StridedView view = repeated_view(c.output_shape());
  const int added = view.dims.rank() - input.dims.rank();
  for (int axis = 0; axis < input.dims.rank(); ++axis) {
    if (input.dims[axis] != 1) view.strides[added + axis] = input.strides[axis];
  }
  return view;
}

std::vector<RowSplit> broadcast_splits(const Binding& c) {
  const bool repeats_rows =
      c.shape(0).rank() < c.output_shape().rank() || c.size(0) == 1 || c.shape(0)[0] == 1;
  return repeats_rows ? split_rows_if(true, c, {}) : split_rows_if(true, c);
}

void broadcast_gradient(Backward& b) {
  b.set(0, [&] { return unbroadcast(b.grad(), b.input(0)); });
}

void infer_tile(Inference& c) {
  Shape shape = shape_with_entry_per_axis(c, 1, "multiples");
  const Shape multiples = c.as_shape(1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape.set(axis, multiply_sizes(shape[axis], multiples[axis]));
  }
  c.output(c.dtype(0), shape);
}

// Each axis becomes two: one over the copies, and one within a copy.
StridedView tile_walk(const Binding& c) {
  const StridedView input = StridedView::dense(c.shape(0));
  if (c.output_size() == 0) return StridedView::dense({0});
  StridedView view;
  const auto add_axis = [&](int64_t size, int64_t stride) {
    if (size == 1) return;
    view.dims.push_back(size);
    view.strides[view.dims.rank() - 1] = stride;
  };
  for (int axis = 0; axis < input.dims.rank(); ++axis) {
    add_axis(c.output_shape()[axis] / input.dims[axis], 0);
    add_axis(input.dims[axis], input.strides[axis]);
  }
  return view;
}

std::vector<RowSplit> tile_splits(const Binding& c) {
  const bool repeats_one_row = c.shape(0).rank() > 0 && c.shape(0)[0] == 1;
  return repeats_one_row ? split_rows_if(true, c, {}) : split_rows_if(true, c);
}

void tile_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor sizes = shape(b.input(0), {.out_type = b.input(1).dtype()});
    const Tensor copies_and_sizes = reshape(stack({b.input(1), sizes}, 1), {-1});
    const Tensor copy_axes = range(0, size(copies_and_sizes), 2);
    return reshape(apply_op("Sum", {reshape(b.grad(), copies_and_sizes), copy_axes}), sizes);
  });
}

void infer_transpose(Inference& c) {
  const Shape input = shape_with_entry_per_axis(c, 1, "perm");
  Shape shape = Shape::of_rank(input.rank());
  if (const auto perm = c.ints(1)) {
    const Ints destinations = inverse_of(*perm);
    for (int axis = 0; axis < input.rank(); ++axis) shape.set(destinations[axis], input[axis]);
  }
  c.output(c.dtype(0), shape);
}

StridedView transpose_walk(const Binding& c) { return transposed_view(c.shape(0), c.ints(1)); }

std::vector<RowSplit> transpose_splits(const Binding& c) {
  return split_rows_if(c.size(1) > 0 && c.ints(1)[0] == 0, c);
}

void transpose_gradient(Backward& b) {
  b.set(0, [&] { return transpose(b.grad(), invert_permutation(b.input(1))); });
}

// Pieces so thin that transposing them moves nothing, such as the time steps of a batch, are joined
// along the other axis instead.
bool join_transposed(Flow& flow, Step& step, const Step& joined) {
  const Ints perm = constant_ints(step, 1);
  std::vector<Value*> pieces(joined.inputs.begin(), joined.inputs.end() - 1);
  const auto is_thin = [&](const Value* piece) {
    return transposed_view(piece->shape, perm).is_contiguous();
  };
  if (!std::ranges::all_of(pieces, is_thin)) return false;
  const int axis = step.output()->shape.index_of(joined.inputs.back()->value.item<int64_t>());
  for (Value*& piece : pieces)
    piece = flow.reshape(piece, transposed_view(piece->shape, perm).dims);
  return replace_output(flow, step, add_concat(flow, pieces, inverse_of(perm)[axis]));
}

bool simplify_transpose(Flow& flow, Step& step) {
  if (transpose_walk(flow.binding(step)).is_contiguous()) {
    return replace_output(flow, step, flow.reshape(step.inputs[0], step.output()->shape));
  }
  if (const Step* joined = step.inputs[0]->made_by("ConcatV2")) {
    return join_transposed(flow, step, *joined);
  }
  const Step* inner = step.inputs[0]->made_by("Transpose");
  if (!inner) return false;
  const Ints first = constant_ints(*inner, 1);
  Ints both = constant_ints(step, 1);
  for (int64_t& axis : both) axis = first[axis];
  return replace_output(flow, step, add_transpose(flow, inner->inputs[0], both));
}

void infer_invert_permutation(Inference& c) {
  TensorInfo& output = c.output(c.dtype(0), require_rank(c, 0, 1, "x"));
  if (const Array* perm = c.peek(0)) {
    output.value = Array(inverse_of(perm->to_vector<int64_t>())).astype(c.dtype(0));
  }
}

Kernel bind_invert_permutation(const Binding& c) {
  return visit_indices(c.dtype(0), [size = static_cast<size_t>(c.size(0))]<class T>() -> Kernel {
    return {[size](const KernelArgs& args) { invert<T>({args.in<T>(0), size}, args.out<T>()); }};
  });
}

void infer_reverse(Inference& c) {
  require_rank(c, 1, 1, "axis");
  const auto axes = c.ints(1);
  if (axes && c.shape(0).has_rank()) {
    std::array<bool, kMaxRank> listed{};
    for (const int64_t axis : *axes) {
      require(!std::exchange(listed[c.shape(0).index_of(axis)], true), "axis ", axis,
              " is listed twice");
    }
  }
  infer_like_input(c);
}

StridedView reverse_walk(const Binding& c) {
  StridedView view = StridedView::dense(c.shape(0));
  for (const int64_t axis : c.ints(1)) {
    int64_t& stride = view.strides[view.dims.index_of(axis)];
    view.offset += (view.dims[axis] - 1) * stride;
    stride = -stride;
  }
  return view;
}

struct SequenceAxes {
  explicit SequenceAxes(const OpContext& c)
      : batch(c.shape(0).index_of(c.attr<int64_t>("batch_dim", 0))),
        time(c.shape(0).index_of(c.attr<int64_t>("seq_dim"))) {}

  int batch;
  int time;
};

void infer_reverse_sequence(Inference& c) {
  const int64_t lengths = require_rank(c, 1, 1, "seq_lengths")[0];
  Shape shape = c.shape(0);
  if (shape.has_rank()) {
    const SequenceAxes axes(c);
    require(axes.batch != axes.time, "the batch and the sequence are both on axis ", axes.time);
    require(Shape{lengths}.is_compatible_with({shape[axes.batch]}), "there are ", lengths,
            " lengths for the ", shape[axes.batch], " examples of ", shape);
    if (lengths != None) shape.set(axes.batch, lengths);
  }
  c.output(c.dtype(0), shape);
}

Kernel bind_reverse_sequence(const Binding& c) {
  const SequenceAxes axes(c);
  const int64_t examples = c.shape(0)[axes.batch];
  const int64_t steps = c.shape(0)[axes.time];
  const int64_t bytes = c.dtype(0).size();
  StridedView one_step = StridedView::dense(c.shape(0));
  one_step.dims.set(axes.batch, 1);
  one_step.dims.set(axes.time, 1);
  const int64_t example_stride = one_step.strides[axes.batch] * bytes;
  const int64_t step_stride = one_step.strides[axes.time] * bytes;
  const kernels::StridedCopy copy(one_step, one_step, bytes);
  return {[=, dtype = c.dtype(1)](const KernelArgs& args) {
    const auto lengths = index_input(args, 1, dtype);
    if (const int64_t bad = find_bad_index(lengths, examples, steps + 1); bad >= 0) {
      fail("seq_lengths[", bad, "] = ", lengths[bad], " is not in [0, ", steps, "]");
    }
    const int64_t grain = kernels::kCopyGrainBytes / (steps * copy.bytes());
    args.workers.for_ranges(examples, grain, [&](Range share, int) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        for (int64_t step = 0; step < steps; ++step) {
          const int64_t source = step < lengths[i] ? lengths[i] - 1 - step : step;
          copy.run(args.in(0) + i * example_stride + source * step_stride,
                   args.out() + i * example_stride + step * step_stride);
        }
      }
    });
  }};
}

}  // namespace

void add_reorder_ops(OpTable& table) {
  table.add(walking({.name = "BroadcastTo",
                     .inputs = {{"input", "T"}, {"shape", "Tidx", kIndices}},
                     .infer = infer_broadcast_to,
                     .gradient = broadcast_gradient,
                     .splits = broadcast_splits,
                     .simplify = drop_if_same_shape},
                    broadcast_walk));
  table.add(walking({.name = "Tile",
                     .inputs = {{"input", "T"}, {"multiples", "Tmultiples", kIndices}},
                     .infer = infer_tile,
                     .gradient = tile_gradient,
                     .splits = tile_splits,
                     .simplify = drop_if_same_shape},
                    tile_walk));
  table.add(walking({.name = "Transpose",
                     .inputs = {{"x", "T"}, {"perm", "Tperm", kIndices}},
                     .infer = infer_transpose,
                     .gradient = transpose_gradient,
                     .splits = transpose_splits,
                     .simplify = simplify_transpose},
                    transpose_walk));
  table.add(walking(
      {.name = "ReverseV2",
       .inputs = {{"tensor", "T"}, {"axis", "Tidx", kIndices}},
       .infer = infer_reverse,
       .gradient = gradient_is("ReverseV2"),
       .splits = [](const Binding& c) { return split_rows_if(reverse_walk(c).strides[0] > 0, c); }},
      reverse_walk));
  table.add({.name = "ReverseSequence",
             .inputs = {{"input", "T"}, {"seq_lengths", "Tlen", kIndices}},
             .traits = kChecksValues,
             .infer = infer_reverse_sequence,
             .gradient = gradient_is("ReverseSequence"),
             .bind = bind_reverse_sequence,
             .splits = [](const Binding& c) {
               return split_rows_if(SequenceAxes(c).batch == 0, c, {0, 1});
             }});
  table.add({.name = "InvertPermutation",
             .inputs = {{"x", "T", kIndices}},
             .traits = kChecksValues,
             .infer = infer_invert_permutation,
             .gradient = no_gradient,
             .bind = bind_invert_permutation});
}

Tensor broadcast_to(const Input& input, const Input& shape, const std::string& name) {
  return apply_op("BroadcastTo", {input, shape}, {}, name);
}

Tensor tile(const Input& input, const Input& multiples, const std::string& name) {
  return apply_op("Tile", {input, multiples}, {}, name);
}

Tensor transpose(const Input& a, const Input& perm, const std::string& name) {
  const OpScope scope(name, "transpose", {a, perm});
  if (perm.is_given()) return apply_op("Transpose", {a, perm}, {}, scope.name());
  const Tensor x = a.to_tensor({}, "a");
  if (!x.shape().has_rank()) return transpose(x, range(rank(x) - 1, -1, -1), scope.name());
  Ints reversed(x.shape().rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return transpose(x, reversed, scope.name());
}

Tensor matrix_transpose(const Input& a, const std::string& name) {
  const OpScope scope(name, "matrix_transpose", {a});
  const Tensor x = a.to_tensor({}, "a");
  if (!x.shape().has_rank()) {
    const Tensor axes = range(rank(x));
    return transpose(x, concat({axes[Slice{.stop = -2}], axes[Slice{-1, -3, -1}]}, 0));
  }
  require(x.shape().rank() >= 2, "matrix_transpose needs two axes or more, not ", x.shape());
  Ints perm(x.shape().rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::reverse(perm.end() - 2, perm.end());
  return transpose(x, perm);
}

Tensor invert_permutation(const Input& x, const std::string& name) {
  return apply_op("InvertPermutation", {x}, {}, name);
}

Tensor reverse(const Input& tensor, const Input& axis, const std::string& name) {
  return apply_op("ReverseV2", {tensor, axis}, {}, name);
}

Tensor reverse_sequence(const Input& input, const Input& seq_lengths, int64_t seq_axis,
                        int64_t batch_axis, const std::string& name) {
  return apply_op("ReverseSequence", {input, seq_lengths},
                  {{"seq_dim", seq_axis}, {"batch_dim", batch_axis}}, name);
}

}  // namespace sluice
