// The main diagonals of matrices, which TensorFlow's `eye` and `trace` are made of.

#include <algorithm>

#include "sluice/ops/array/support.h"

namespace sluice {
namespace {

using namespace array_ops;

Shape diagonals_of(const Shape& matrices) {
  require_rank_at_least(matrices, 2, "the input");
  return matrices.slice(0, -2).concatenate({std::min(matrices[-2], matrices[-1])});
}

// Puts `diagonals` into matrices of the step's shape, which are `others` elsewhere.
void set_diagonals(Flow& flow, Step& step, Value* diagonals, Value* others) {
  const Shape& shape = step.output()->shape;
  const auto count_to = [&](int64_t limit) {
    return flow.add("Range",
                    {flow.constant(int64_t{0}), flow.constant(limit), flow.constant(int64_t{1})});
  };
  Value* rows = flow.reshape(count_to(shape[-2]), {shape[-2], 1});
  Value* is_diagonal = flow.add("Equal", {rows, count_to(shape[-1])});
  Shape spread = shape;
  spread.set(shape[-2] <= shape[-1] ? -1 : -2, 1);
  replace_output(flow, step,
                 flow.add("SelectV2", {is_diagonal, flow.reshape(diagonals, spread), others}));
}

void lower_diagonal_part(Flow& flow, Step& step) {
  const Shape& shape = step.inputs[0]->shape;
  Ints places(step.output()->shape[-1]);
  for (int64_t i = 0; i < std::ssize(places); ++i) places[i] = i * shape[-1] + i;
  const Shape flat = shape.slice(0, -2).concatenate({shape[-2] * shape[-1]});
  replace_output(flow, step,
                 flow.add("GatherV2", {flow.reshape(step.inputs[0], flat), flow.constant(places),
                                       flow.constant(-1)}));
}

Tensor diagonal_part(const Tensor& matrices) { return apply_op("MatrixDiagPart", {matrices}); }

Tensor with_diagonal(const Tensor& matrices, const Tensor& diagonals) {
  return apply_op("MatrixSetDiag", {matrices, diagonals});
}

}  // namespace

void add_diagonal_ops(OpTable& table) {
  constexpr DTypes kTypes = kNumbers | bool_;
  table.add({.name = "MatrixDiag",
             .inputs = {{"diagonal", "T", kTypes}},
             .infer =
                 [](Inference& c) {
                   require(c.shape(0).rank() != 0, "a scalar is no diagonal");
                   c.output(c.dtype(0), c.shape(0).concatenate({c.shape(0)[-1]}));
                 },
             .gradient = [](Backward& b) { b.set(0, [&] { return diagonal_part(b.grad()); }); },
             .lower =
                 [](Flow& flow, Step& step) {
                   Value* zero = flow.constant(Array::zeros(step.output()->dtype, {}));
                   set_diagonals(flow, step, step.inputs[0], zero);
                 }});
  table.add({.name = "MatrixDiagPart",
             .inputs = {{"input", "T", kTypes}},
             .infer = [](Inference& c) { c.output(c.dtype(0), diagonals_of(c.shape(0))); },
             .gradient =
                 [](Backward& b) {
                   b.set(0, [&] { return with_diagonal(zeros_like(b.input(0)), b.grad()); });
                 },
             .lower = lower_diagonal_part});
  table.add(
      {.name = "MatrixSetDiag",
       .inputs = {{"input", "T", kTypes}, {"diagonal", "T", kTypes}},
       .infer =
           [](Inference& c) {
             require(diagonals_of(c.shape(0)).is_compatible_with(c.shape(1)), "diagonals of shape ",
                     c.shape(1), " don't fit matrices of shape ", c.shape(0));
             c.output(c.dtype(0), c.shape(0));
           },
       .gradient =
           [](Backward& b) {
             b.set(0, [&] { return with_diagonal(b.grad(), zeros_like(b.input(1))); });
             b.set(1, [&] { return diagonal_part(b.grad()); });
           },
       .lower = [](Flow& flow,
                   Step& step) { set_diagonals(flow, step, step.inputs[1], step.inputs[0]); }});
}

}  // namespace sluice
