// Slice, and the ops that cut a tensor into slices.

#include <algorithm>

#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"

namespace sluice {
namespace {

using namespace array_ops;

void check_bounds(const Shape& input, int axis, int64_t begin, int64_t size) {
  const int64_t limit = input[axis] == None ? INT64_MAX : input[axis];
  require(begin >= 0 && size >= 0 && size <= limit - begin, "a slice of size ", size, " from ",
          begin, " does not fit axis ", axis, " of ", input);
}

// `begin` is asked for only where a size depends on it, so one plan serves every start.
void infer_slice(Inference& c) {
  const Shape input =
      shape_with_entry_per_axis(c, 1, "begin").merge_with(shape_with_entry_per_axis(c, 2, "size"));
  c.value(2);
  const KnownInts unknown(std::max(input.rank(), 0));
  const KnownInts begin = known_ints(c.input(1)).value_or(unknown);
  const KnownInts size = known_ints(c.input(2)).value_or(unknown);

  Shape shape = Shape::of_rank(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool takes_rest = size[axis] == -1;
    check_bounds(input, axis, begin[axis].value_or(0), takes_rest ? 0 : size[axis].value_or(0));
    if (!takes_rest) {
      shape.set(axis, size[axis].value_or(None));
    } else if (!begin[axis]) {
      c.value(1);
    } else if (input[axis] != None) {
      shape.set(axis, input[axis] - *begin[axis]);
    }
  }

  TensorInfo& output = c.output(c.dtype(0), shape);
  const auto elements = known_ints(c.input(0));
  if (elements && input.rank() == 1 && begin[0] && shape[0] != None) {
    const auto first = elements->begin() + *begin[0];
    set_known_ints(output, KnownInts(first, first + shape[0]));
  }
}

std::optional<StridedView> slice_view(const Binding& c, int /*output*/) {
  if (!c.peek(1)) return std::nullopt;
  return box_view(c.shape(0), c.ints(1), c.output_shape());
}

Kernel bind_slice(const Binding& c) {
  const Shape input = c.shape(0);
  const StridedView box = box_view(input, Ints(input.rank()), c.output_shape());
  const int64_t bytes = c.dtype(0).size();
  const kernels::StridedCopy copy(box, StridedView::dense(box.dims), bytes);
  return {[=, dtype = c.dtype(1)](const KernelArgs& args) {
    const auto begin = index_input(args, 1, dtype);
    int64_t offset = 0;
    for (int axis = 0; axis < input.rank(); ++axis) {
      check_bounds(input, axis, begin[axis], box.dims[axis]);
      offset += begin[axis] * box.strides[axis];
    }
    run_copy(copy, args.in(0) + offset * bytes, args.out(), args.workers);
  }};
}

void slice_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor& before = b.input(1);
    const ShapeOptions like_begin{.out_type = before.dtype()};
    const Tensor sizes = shape(b.input(0), like_begin);
    const Tensor after = sizes - shape(b.output(), like_begin) - before;
    const Tensor padded = pad(b.grad(), stack({before, after}, 1));
    padded.set_shape(b.input(0).shape());
    return padded;
  });
}

// Each of these rules cuts the box at `begin` from what `maker` was given instead, or gives null.

Value* slice_of_slice(Flow& flow, const Step& maker, Ints begin, const Shape& size) {
  if (!maker.inputs[1]->is_constant()) return nullptr;
  std::ranges::transform(begin, constant_ints(maker, 1), begin.begin(), std::plus());
  return add_slice(flow, maker.inputs[0], begin, size);
}

Value* slice_of_concat(Flow& flow, const Step& maker, Ints begin, const Shape& size) {
  const int axis = size.index_of(maker.inputs.back()->value.item<int64_t>());
  for (size_t i = 0; i + 1 < maker.inputs.size() && begin[axis] >= 0; ++i) {
    Value* piece = maker.inputs[i];
    if (begin[axis] + size[axis] <= piece->shape[axis]) return add_slice(flow, piece, begin, size);
    begin[axis] -= piece->shape[axis];
  }
  return nullptr;
}

Value* slice_of_pad(Flow& flow, const Step& maker, Ints begin, const Shape& size) {
  const Ints paddings = constant_ints(maker, 1);
  Value* inner = maker.inputs[0];
  bool is_inside = true;
  for (int axis = 0; axis < size.rank(); ++axis) {
    begin[axis] -= paddings[2 * axis];
    const int64_t end = begin[axis] + size[axis];
    if (end <= 0 || begin[axis] >= inner->shape[axis]) {
      return add_fill(flow, size, flow.constant(Array::zeros(inner->dtype, {})));
    }
    is_inside &= begin[axis] >= 0 && end <= inner->shape[axis];
  }
  return is_inside ? add_slice(flow, inner, begin, size) : nullptr;
}

// For a slice so thin that transposing it moves nothing, such as one time step of a batch.
Value* slice_of_transpose(Flow& flow, const Step& maker, const Ints& begin, const Shape& size) {
  const Ints perm = constant_ints(maker, 1);
  Ints corner(perm.size());
  Shape box = size;
  for (int axis = 0; axis < size.rank(); ++axis) {
    corner[perm[axis]] = begin[axis];
    box.set(perm[axis], size[axis]);
  }
  if (!transposed_view(box, perm).is_contiguous()) return nullptr;
  return flow.reshape(add_slice(flow, maker.inputs[0], corner, box), size);
}

bool simplify_slice(Flow& flow, Step& step) {
  if (!step.inputs[1]->is_constant()) return false;
  if (drop_if_same_shape(flow, step)) return true;
  const Step* maker = step.inputs[0]->producer;
  if (maker == nullptr) return false;
  const Ints begin = constant_ints(step, 1);
  const Shape& size = step.output()->shape;
  Value* cut = maker->is("Slice")       ? slice_of_slice(flow, *maker, begin, size)
               : maker->is("ConcatV2")  ? slice_of_concat(flow, *maker, begin, size)
               : maker->is("Pad")       ? slice_of_pad(flow, *maker, begin, size)
               : maker->is("Transpose") ? slice_of_transpose(flow, *maker, begin, size)
               : maker->is("Fill")      ? add_fill(flow, size, maker->inputs[1])
                                        : nullptr;
  return cut != nullptr && replace_output(flow, step, cut);
}

// Declares an output for each of `sizes`, the parts of `whole` along `axis`.
void output_parts(Inference& c, const TensorInfo& whole, std::optional<int64_t> axis,
                  const Ints& sizes) {
  for (const int64_t size : sizes) {
    Shape shape = axis ? whole.shape : Shape::of_rank(whole.shape.rank());
    if (axis) shape.set(*axis, size);
    c.output(whole.dtype, shape);
  }
}

void infer_split(Inference& c) {
  const auto axis = scalar_input(c, 0, "axis");
  const int64_t count = output_count(c, "num_split");
  const int64_t total = axis ? c.shape(1)[*axis] : None;
  require(count > 0 && (total == None || total % count == 0), "cannot split axis ",
          axis.value_or(0), " of ", c.shape(1), " into ", count, " equal parts");
  output_parts(c, c.input(1), axis, Ints(count, total == None ? None : total / count));
}

void infer_split_sizes(Inference& c) {
  const auto axis = scalar_input(c, 2, "axis");
  const int64_t count = output_count(c, "num_split");
  require(count > 0 && c.shape(1).is_compatible_with({count}), "size_splits has shape ", c.shape(1),
          ", but must list the sizes of ", count, " parts, at least one");
  const auto given = c.ints(1);
  Ints sizes = given.value_or(Ints(count, None));
  if (given) {
    const int64_t total = axis ? c.shape(0)[*axis] : None;
    const int64_t open = std::ranges::count(sizes, -1);
    int64_t sum = 0;
    for (const int64_t size : sizes) sum = add_sizes(sum, std::max<int64_t>(size, 0));
    if (open > 1 || std::ranges::min(sizes) < -1 ||
        (total != None && (open == 1 ? sum > total : sum != total))) {
      fail("cannot split axis ", axis.value_or(0), " of ", c.shape(0), " into the sizes ",
           Array(sizes));
    }
    if (total != None) std::ranges::replace(sizes, None, total - sum);
  }
  output_parts(c, c.input(0), axis, sizes);
}

void infer_unpack(Inference& c) {
  const int64_t count = output_count(c, "num");
  const int64_t axis = c.attr<int64_t>("axis", 0);
  Shape shape = c.shape(0);
  require(shape[axis] == None || shape[axis] == count, "cannot unstack axis ", axis, " of ", shape,
          " into ", count, " tensors");
  shape.erase(axis);
  const auto elements = known_ints(c.input(0));
  for (int64_t i = 0; i < count; ++i) {
    TensorInfo& output = c.output(c.dtype(0), shape);
    if (elements) set_known_ints(output, {(*elements)[i]});
  }
}

// Replaces the outputs with consecutive slices of `whole`. One that lacks the axis takes one place.
void lower_to_slices(Flow& flow, Step& step, Value* whole, int64_t signed_axis) {
  const int axis = whole->shape.index_of(signed_axis);
  const std::vector<Value*> outputs = step.outputs;
  std::vector<Value*> parts;
  int64_t begin = 0;
  for (const Value* output : outputs) {
    const int64_t size = output->shape.rank() == whole->shape.rank() ? output->shape[axis] : 1;
    parts.push_back(flow.reshape(add_slice(flow, whole, axis, begin, size), output->shape));
    begin += size;
  }
  for (size_t i = 0; i < outputs.size(); ++i) flow.replace(outputs[i], parts[i]);
}

OpDef splitting(OpDef def, int value_input, int axis_input) {
  def.gradient = [=](Backward& b) {
    b.set(value_input, [&] { return concat(output_gradients(b), b.input(axis_input)); });
  };
  def.lower = [=](Flow& flow, Step& step) {
    lower_to_slices(flow, step, step.inputs[value_input], constant_ints(step, axis_input)[0]);
  };
  return def;
}

void unpack_gradient(Backward& b) {
  b.set(0, [&] { return stack(output_gradients(b), b.attr<int64_t>("axis", 0)); });
}

void lower_unpack(Flow& flow, Step& step) {
  lower_to_slices(flow, step, step.inputs[0], step.attrs.get<int64_t>("axis", 0));
}

}  // namespace

void add_slice_ops(OpTable& table) {
  table.add({.name = "Slice",
             .inputs = {{"input", "T"}, {"begin", "Index", kIndices}, {"size", "Index", kIndices}},
             .traits = kChecksValues,
             .infer = infer_slice,
             .gradient = slice_gradient,
             .bind = bind_slice,
             .view = slice_view,
             .splits = [](const Binding& c) { return split_rows_if(true, c); },
             .simplify = simplify_slice});
  table.add(splitting(
      {.name = "Split", .inputs = {{"split_dim", "", int32}, {"value", "T"}}, .infer = infer_split},
      1, 0));
  table.add(splitting(
      {.name = "SplitV",
       .inputs = {{"value", "T"}, {"size_splits", "Tlen", kIndices}, {"split_dim", "", int32}},
       .infer = infer_split_sizes},
      0, 2));
  table.add({.name = "Unpack",
             .inputs = {{"value", "T"}},
             .infer = infer_unpack,
             .gradient = unpack_gradient,
             .lower = lower_unpack});
}

Tensor slice(const Input& input, const Input& begin, const Input& size, const std::string& name) {
  return apply_op("Slice", {input, begin, size}, {}, name);
}

std::vector<Tensor> split(const Input& value, const Input& num_or_size_splits, const Input& axis,
                          const std::string& name) {
  const OpScope scope(name, "split", {value, num_or_size_splits, axis});
  if (num_or_size_splits.is_host() && num_or_size_splits.to_array().rank() == 0) {
    const auto count = num_or_size_splits.to_array().item<int64_t>();
    return add_op("Split", {axis, value}, {{"num_split", count}}, scope.name()).outputs();
  }
  const Tensor sizes = num_or_size_splits.to_tensor();
  require(sizes.shape().rank() == 1 && sizes.shape()[0] != None,
          "split needs a number, or a list of sizes whose length is known, but has a tensor of "
          "shape ",
          sizes.shape());
  return add_op("SplitV", {value, sizes, axis}, {{"num_split", sizes.shape()[0]}}, scope.name())
      .outputs();
}

std::vector<Tensor> unstack(const Input& value, const UnstackOptions& options) {
  const OpScope scope(options.name, "unstack", {value});
  const Tensor whole = value.to_tensor({}, "value");
  const int64_t num = options.num == None ? whole.shape()[options.axis] : options.num;
  require(num != None, "unstack needs `num`, because the size of axis ", options.axis, " of ",
          whole.shape(), " is unknown");
  return add_op("Unpack", {whole}, {{"num", num}, {"axis", options.axis}}, scope.name()).outputs();
}

std::vector<Tensor> unstack(const Input& value, int64_t num, int64_t axis) {
  return unstack(value, {.num = num, .axis = axis});
}

}  // namespace sluice
