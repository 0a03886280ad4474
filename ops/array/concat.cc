// Ops that join tensors.

#include <numeric>

#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"

namespace sluice {
namespace {

using namespace array_ops;

// Passes on what is known of the elements of the first `count` inputs, laid end to end.
void join_known_ints(const Inference& c, int count, TensorInfo& output) {
  if (!known_ints(output)) return;
  KnownInts joined;
  for (int i = 0; i < count; ++i) {
    const auto elements = known_ints(c.input(i));
    if (!elements) return;
    joined.insert(joined.end(), elements->begin(), elements->end());
  }
  set_known_ints(output, joined);
}

Shape joined_shape(const std::vector<Shape>& pieces, std::optional<int64_t> axis) {
  Shape shared = Shape::unknown();
  int64_t length = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    require(pieces[i].rank() != 0, "cannot concatenate scalars; stack them instead");
    Shape others = axis ? pieces[i] : Shape::of_rank(pieces[i].rank());
    if (axis) others.set(*axis, None);
    require(shared.is_compatible_with(others), "cannot join ", pieces[i], ", input ", i, ", to ",
            pieces[0], " along axis ", axis.value_or(0), ": the other sizes must be ", shared);
    shared = shared.merge_with(others);
    if (axis) length = add_sizes(length, pieces[i][*axis]);
  }
  if (axis) shared.set(*axis, length);
  return shared;
}

void infer_concat(Inference& c) {
  const int count = c.num_inputs() - 1;
  require(count > 0, "there is nothing to concatenate");
  std::vector<Shape> pieces(count);
  for (int i = 0; i < count; ++i) pieces[i] = c.shape(i);
  const Shape shape = joined_shape(pieces, scalar_input(c, count, "axis"));
  join_known_ints(c, count, c.output(c.dtype(0), shape));
}

int concat_axis(const Binding& c) {
  return c.output_shape().index_of(c.ints(c.num_inputs() - 1)[0]);
}

Kernel bind_concat(const Binding& c) {
  const int axis = concat_axis(c);
  Ints corner(c.output_shape().rank());
  std::vector<Move> moves;
  for (int i = 0; i + 1 < c.num_inputs(); ++i) {
    moves.push_back(
        {i, StridedView::dense(c.shape(i)), box_view(c.output_shape(), corner, c.shape(i))});
    corner[axis] += c.shape(i)[axis];
  }
  return moves_kernel(c.output_dtype(), moves);
}

std::vector<RowSplit> concat_splits(const Binding& c) {
  std::vector<int> pieces(c.num_inputs() - 1);
  std::iota(pieces.begin(), pieces.end(), 0);
  return split_rows_if(concat_axis(c) != 0, c, pieces);
}

void concat_gradient(Backward& b) {
  const int count = b.num_inputs() - 1;
  std::vector<Input> axis_and_shapes{cast(b.input(count), int32)};
  for (int i = 0; i < count; ++i) axis_and_shapes.emplace_back(shape(b.input(i)));
  const Operation offsets = add_op("ConcatOffset", axis_and_shapes);
  for (int i = 0; i < count; ++i) {
    b.set(i, [&] { return slice(b.grad(), offsets.output(i), axis_and_shapes[i + 1]); });
  }
}

// The one slice that `pieces` make if they are neighbours in some tensor, in order; or null.
Value* rejoin_slices(Flow& flow, const std::vector<Value*>& pieces, int axis, const Shape& size) {
  const Step* first = pieces[0]->made_by("Slice");
  if (!first || !first->inputs[1]->is_constant()) return nullptr;
  Ints expected = constant_ints(*first, 1);
  for (const Value* piece : pieces) {
    const Step* cut = piece->made_by("Slice");
    if (!cut || cut->inputs[0] != first->inputs[0] || !cut->inputs[1]->is_constant() ||
        constant_ints(*cut, 1) != expected) {
      return nullptr;
    }
    expected[axis] += piece->shape[axis];
  }
  return add_slice(flow, first->inputs[0], constant_ints(*first, 1), size);
}

bool simplify_concat(Flow& flow, Step& step) {
  const int axis = concat_axis(flow.binding(step));
  std::vector<Value*> pieces(step.inputs.begin(), step.inputs.end() - 1);
  const size_t empty = std::erase_if(pieces, [](const Value* piece) { return piece->size() == 0; });
  if (pieces.empty()) return false;
  if (Value* whole = rejoin_slices(flow, pieces, axis, step.output()->shape)) {
    return replace_output(flow, step, whole);
  }
  return (empty > 0 || pieces.size() == 1) &&
         replace_output(flow, step, add_concat(flow, pieces, axis));
}

// Where each of the tensors whose shapes are given starts in their concatenation.
void infer_concat_offset(Inference& c) {
  const auto axis = scalar_input(c, 0, "concat_dim");
  std::vector<Shape> pieces;
  for (int i = 1; i < c.num_inputs(); ++i) pieces.push_back(c.as_shape(i));
  const Shape whole = joined_shape(pieces, axis);
  int64_t start = 0;
  for (const Shape& piece : pieces) {
    TensorInfo& output = c.output(int32, {whole.rank()});
    if (!axis || !whole.has_rank()) continue;
    KnownInts corner(whole.rank(), 0);
    corner[whole.index_of(*axis)] = start == None ? std::nullopt : std::optional(start);
    set_known_ints(output, corner);
    start = add_sizes(start, piece[*axis]);
  }
}

void infer_pack(Inference& c) {
  require(c.num_inputs() > 0, "there is nothing to stack");
  Shape shape = Shape::unknown();
  for (int i = 0; i < c.num_inputs(); ++i) {
    require(shape.is_compatible_with(c.shape(i)), "cannot stack ", c.shape(i), ", input ", i,
            ", with ", shape);
    shape = shape.merge_with(c.shape(i));
  }
  shape.insert(c.attr<int64_t>("axis", 0), c.num_inputs());
  join_known_ints(c, c.num_inputs(), c.output(c.dtype(0), shape));
}

void lower_pack(Flow& flow, Step& step) {
  Shape layer = step.output()->shape;
  const int axis = layer.index_of(step.attrs.get<int64_t>("axis", 0));
  layer.set(axis, 1);
  std::vector<Value*> pieces = step.inputs;
  for (Value*& piece : pieces) piece = flow.reshape(piece, layer);
  replace_output(flow, step, add_concat(flow, pieces, axis));
}

void pack_gradient(Backward& b) {
  const std::vector<Tensor> parts = unstack(b.grad(), b.num_inputs(), b.attr<int64_t>("axis", 0));
  for (int i = 0; i < b.num_inputs(); ++i) b.set(i, [&] { return parts[i]; });
}

}  // namespace

void add_concat_ops(OpTable& table) {
  const Arg values{"values", "T", kAnyType, Arg::kValue, "N"};
  table.add({.name = "ConcatV2",
             .inputs = {values, {"axis", "Tidx", kIndices}},
             .infer = infer_concat,
             .gradient = concat_gradient,
             .bind = bind_concat,
             .splits = concat_splits,
             .simplify = simplify_concat});
  table.add({.name = "ConcatOffset",
             .inputs = {{"concat_dim", "", int32}, {"shape", "", int32, Arg::kValue, "N"}},
             .infer = infer_concat_offset,
             .gradient = no_gradient});
  table.add({.name = "Pack",
             .inputs = {values},
             .infer = infer_pack,
             .gradient = pack_gradient,
             .lower = lower_pack});
}

Tensor concat(const InputList& values, const Input& axis, const std::string& name) {
  // TensorFlow's op needs two inputs or more.
  if (values.size() == 1) return apply_op("Identity", values, {}, name_or(name, "concat"));
  std::vector<Input> inputs = values;
  inputs.push_back(axis);
  return apply_op("ConcatV2", inputs, {}, name_or(name, "concat"));
}

Tensor stack(const InputList& values, int64_t axis, const std::string& name) {
  return apply_op("Pack", values, {{"axis", axis}}, name_or(name, "stack"));
}

}  // namespace sluice
