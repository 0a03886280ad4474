// Ops that read a shape or change nothing else.

#include <algorithm>

#include "sluice/ops/array/support.h"

namespace sluice {
namespace {

using namespace array_ops;

std::optional<int64_t> if_known(int64_t size) {
  return size == None ? std::nullopt : std::optional(size);
}

void infer_shapes(Inference& c) {
  for (int i = 0; i < c.num_inputs(); ++i) {
    TensorInfo& output = c.output(index_dtype(c, "out_type"), {c.shape(i).rank()});
    if (!c.shape(i).has_rank()) continue;
    KnownInts sizes;
    for (const int64_t size : c.shape(i)) sizes.push_back(if_known(size));
    set_known_ints(output, sizes);
  }
}

void infer_size(Inference& c) {
  set_known_ints(c.output(index_dtype(c, "out_type"), {}), {if_known(c.shape(0).num_elements())});
}

void infer_rank(Inference& c) {
  set_known_ints(c.output(int32, {}), {if_known(c.shape(0).rank())});
}

// A scalar and a vector of one element hold the same number, and it may be a size.
void output_reshaped(Inference& c, const Shape& shape) {
  TensorInfo& output = c.output(c.dtype(0), shape);
  const auto elements = known_ints(c.input(0));
  if (elements && shape.is_fully_defined()) set_known_ints(output, *elements);
}

int64_t product_of_positive(const Shape& sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) product = multiply_sizes(product, std::max<int64_t>(size, 1));
  return product;
}

// `sizes`, with its -1 worked out if `input` allows.
Shape resolve_sizes(const Shape& input, const Ints& sizes) {
  const auto refuse = [&](const auto&... reason) {
    fail("cannot reshape ", input, " to ", Array(sizes), ": ", reason...);
  };
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < -1; })) {
    refuse("a size is negative");
  }
  if (std::ranges::count(sizes, -1) > 1) refuse("only one size may be -1");

  Shape result(sizes);
  const int64_t count = input.num_elements();
  if (count == None) return result;
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    // Leaving the zeros out of both sides lets an empty batch be reshaped to `{0, -1}`.
    const int64_t total = std::ranges::count(sizes, 0) > 0 ? product_of_positive(input) : count;
    const int64_t others = product_of_positive(result);
    if (total % others != 0) refuse("its ", total, " elements are not a multiple of ", others);
    result.set(open - sizes.begin(), total / others);
  }
  if (result.num_elements() != count) {
    refuse("it has ", count, " elements, not ", result.num_elements());
  }
  return result;
}

void infer_reshape(Inference& c) {
  require(c.shape(1).rank() <= 1, "shape must be a vector, but has shape ", c.shape(1));
  if (const auto sizes = c.ints(1)) return output_reshaped(c, resolve_sizes(c.shape(0), *sizes));

  Shape shape = c.shape(1).rank() == 0 ? Shape{None} : c.as_shape(1);
  if (std::ranges::count(shape, None) == 1 && std::ranges::count(shape, 0) == 0) {
    shape = resolve_sizes(c.shape(0), shape.as_list());
  }
  c.output(c.dtype(0), shape);
}

void infer_expand_dims(Inference& c) {
  Shape shape = c.shape(0);
  if (const auto axis = scalar_input(c, 1, "axis")) {
    shape.insert(*axis, 1);
  } else if (shape.has_rank()) {
    shape = Shape::of_rank(shape.rank() + 1);
  }
  output_reshaped(c, shape);
}

Shape squeezed(const Shape& input, const Ints& axes) {
  if (!input.has_rank() || (axes.empty() && !input.is_fully_defined())) return Shape::unknown();
  std::array<bool, kMaxRank> listed{};
  for (const int64_t axis : axes) {
    require(input[axis] == 1 || input[axis] == None, "cannot squeeze axis ", axis, " of ", input,
            ", whose size is not 1");
    listed[input.index_of(axis)] = true;
  }
  Shape result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : !listed[axis]) result.push_back(input[axis]);
  }
  return result;
}

void infer_squeeze(Inference& c) {
  output_reshaped(c, squeezed(c.shape(0), c.attr<Ints>("squeeze_dims", {})));
}

void reshape_gradient(Backward& b) {
  b.set(0, [&] { return reshape(b.grad(), shape(b.input(0))); });
}

bool simplify_reshape(Flow& flow, Step& step) {
  if (drop_if_same_shape(flow, step)) return true;
  const Step* inner = step.inputs[0]->producer;
  if (inner && inner->is("Fill")) {
    return replace_output(flow, step, add_fill(flow, step.output()->shape, inner->inputs[1]));
  }
  return inner && inner->def->has(kReshapes) &&
         replace_output(flow, step, flow.reshape(inner->inputs[0], step.output()->shape));
}

void infer_broadcast_args(Inference& c) {
  const Shape shape = broadcast_shapes(c.as_shape(0), c.as_shape(1));
  if (c.peek(0) != nullptr && c.peek(1) != nullptr) {
    c.output(Array(shape.as_list()).convert(c.dtype(0)));
  } else {
    c.output(c.dtype(0), {shape.rank()});
  }
}

// The axes of the broadcast result that a gradient must be summed over, for each side.
void infer_broadcast_gradient_args(Inference& c) {
  const std::array sides{c.as_shape(0), c.as_shape(1)};
  const int rank = broadcast_shapes(sides[0], sides[1]).rank();
  for (const Shape& side : sides) {
    if (!c.peek(0) || !c.peek(1)) {
      c.output(c.dtype(0), {None});
      continue;
    }
    Ints axes;
    for (int axis = 0; axis < rank && sides[0] != sides[1]; ++axis) {
      if (rank - axis > side.rank() || side[axis - rank] == 1) axes.push_back(axis);
    }
    c.output(Array(axes).convert(c.dtype(0)));
  }
}

OpDef shape_query(std::string name, Arg input, void (*infer)(Inference&)) {
  return {.name = std::move(name),
          .inputs = {std::move(input)},
          .traits = kReadsOnlyShapes,
          .infer = infer,
          .gradient = no_gradient};
}

OpDef reshaping(std::string name, std::vector<Arg> inputs, void (*infer)(Inference&)) {
  return {.name = std::move(name),
          .inputs = std::move(inputs),
          .traits = kReshapes,
          .infer = infer,
          .gradient = reshape_gradient,
          .simplify = simplify_reshape};
}

// As in TensorFlow, an answer that is known while building is a constant.
Tensor ask_shape(const std::string& op, const Input& input, const ShapeOptions& options,
                 Array (*answer)(const Shape&)) {
  const OpScope scope(options.name, op, {input});
  const Tensor tensor = input.to_tensor();
  if (const Array known = answer(tensor.shape()); known.has_value()) {
    return Input(known).to_tensor(options.out_type, scope.name());
  }
  return apply_op(op, {tensor}, op == "Rank" ? Attrs{} : Attrs{{"out_type", options.out_type}},
                  scope.name());
}

}  // namespace

void add_shape_ops(OpTable& table) {
  table.add(shape_query("Shape", {"input", "T"}, infer_shapes));
  table.add(shape_query("ShapeN", {"input", "T", kAnyType, Arg::kValue, "N"}, infer_shapes));
  table.add(shape_query("VariableShape", {"input", "", kAnyType, Arg::kVariable}, infer_shapes));
  table.add(shape_query("Size", {"input", "T"}, infer_size));
  table.add(shape_query("Rank", {"input", "T"}, infer_rank));
  table.add(reshaping("Reshape", {{"tensor", "T"}, {"shape", "Tshape", kIndices}}, infer_reshape));
  table.add(
      reshaping("ExpandDims", {{"input", "T"}, {"dim", "Tdim", kIndices}}, infer_expand_dims));
  table.add(reshaping("Squeeze", {{"input", "T"}}, infer_squeeze));
  table.add({.name = "BroadcastArgs",
             .inputs = {{"s0", "T", kIndices}, {"s1", "T", kIndices}},
             .infer = infer_broadcast_args,
             .gradient = no_gradient});
  table.add({.name = "BroadcastGradientArgs",
             .inputs = {{"s0", "T", kIndices}, {"s1", "T", kIndices}},
             .infer = infer_broadcast_gradient_args,
             .gradient = no_gradient});
}

Tensor shape(const Input& input, const ShapeOptions& options) {
  return ask_shape("Shape", input, options, [](const Shape& known) {
    return known.is_fully_defined() ? Array(known.as_list()) : Array();
  });
}

std::vector<Tensor> shape_n(const InputList& inputs, const ShapeOptions& options) {
  return add_op("ShapeN", inputs, {{"out_type", options.out_type}}, options.name).outputs();
}

Tensor size(const Input& input, const ShapeOptions& options) {
  return ask_shape("Size", input, options, [](const Shape& known) {
    return known.is_fully_defined() ? Array(known.num_elements()) : Array();
  });
}

Tensor rank(const Input& input, const std::string& name) {
  return ask_shape("Rank", input, {.name = name}, [](const Shape& known) {
    return known.has_rank() ? Array(known.rank()) : Array();
  });
}

Tensor reshape(const Input& tensor, const Input& shape, const std::string& name) {
  return apply_op("Reshape", {tensor, shape}, {}, name);
}

Tensor expand_dims(const Input& input, const Input& axis, const std::string& name) {
  return apply_op("ExpandDims", {input, axis}, {}, name);
}

Tensor squeeze(const Input& input, const Input& axis, const std::string& name) {
  require(axis.is_host(), "squeeze: the axes must be numbers, not a tensor");
  return apply_op("Squeeze", {input}, {{"squeeze_dims", axis.to_array(int64).to_vector<int64_t>()}},
                  name);
}

}  // namespace sluice
