// The definitions of MatMul, its batched forms and the planner's fused form.

#include "sluice/ops/array.h"
#include "sluice/ops/epilogue.h"
#include "sluice/ops/matmul/product.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

constexpr DTypes kProductTypes = kFloats | kIndices;

/// The names under which an op says that its operands are transposed.
struct TransposeAttrs {
  const char* a;
  const char* b;
};
constexpr TransposeAttrs kTransposes{"transpose_a", "transpose_b"};
constexpr TransposeAttrs kAdjoints{"adj_x", "adj_y"};

/// The rows and columns of the product of the last two axes of inputs 0 and 1.
Shape matrix_shape(const OpContext& c, TransposeAttrs names) {
  const Shape& a = c.shape(0);
  const Shape& b = c.shape(1);
  const bool transpose_a = c.attr<bool>(names.a, false);
  const bool transpose_b = c.attr<bool>(names.b, false);
  const int64_t a_depth = a[transpose_a ? -2 : -1];
  const int64_t b_depth = b[transpose_b ? -1 : -2];
  require(a_depth == b_depth || a_depth == None || b_depth == None, "inner sizes differ, a is ", a,
          transpose_a ? " transposed" : "", " and b is ", b, transpose_b ? " transposed" : "");
  return {a[transpose_a ? -1 : -2], b[transpose_b ? -2 : -1]};
}

void infer_matrices(Inference& c) {
  const Shape matrix = Shape::of_rank(2);
  require(c.shape(0).is_compatible_with(matrix) && c.shape(1).is_compatible_with(matrix),
          "both inputs must be matrices, of rank 2, but a is ", c.shape(0), " and b is ",
          c.shape(1));
  c.output(c.dtype(0), matrix_shape(c, kTransposes));
}

/// A graph file may carry any attribute, so this checks what the planner's rules already ensure.
void infer_product(Inference& c) {
  const ProductForm form = ProductForm::of(c.attrs());
  require(form.terms > 0 && form.terms < c.num_inputs() && form.num_inputs() == c.num_inputs(),
          "the attributes don't describe ", c.num_inputs(), " inputs");
  Shape result = Shape::of_rank(2);
  for (int i = 0; i < 2 * form.terms; i += 2) {
    Inference term(c.attrs(), {&c.input(i), &c.input(i + 1)});
    infer_matrices(term);
    result = result.merge_with(term.outputs()[0].shape);
  }
  if (form.has_addend) result = result.merge_with(c.shape(form.addend_input()));
  if (form.has_bias)
    result = result.merge_with(Shape{None}.concatenate(c.shape(form.bias_input())));
  if (form.has_gate) result = result.merge_with(c.shape(form.gate_input()));
  c.output(c.dtype(0), result);
}

void infer_partial_product(Inference& c) {
  constexpr int64_t kMostParts = 1 << 12;
  const int64_t parts = c.attr<int64_t>("parts");
  require(parts > 0 && parts <= kMostParts && !c.attrs().contains(kTransposes.a) &&
              !c.attrs().contains(kTransposes.b),
          "the attributes don't describe a product in parts");
  for (int64_t part = 0; part < parts; ++part) infer_matrices(c);
}

void infer_batch_product(Inference& c, bool broadcasts) {
  const Shape& a = c.shape(0);
  const Shape& b = c.shape(1);
  require((!a.has_rank() || a.rank() >= 2) && (!b.has_rank() || b.rank() >= 2),
          "both inputs must have rank 2 or more, but a is ", a, " and b is ", b);
  const Shape matrix = matrix_shape(c, kAdjoints);
  const Shape a_batch = a.slice(0, -2);
  const Shape b_batch = b.slice(0, -2);
  try {
    const Shape batch =
        broadcasts ? broadcast_shapes(a_batch, b_batch) : a_batch.merge_with(b_batch);
    c.output(c.dtype(0), batch.concatenate(matrix));
  } catch (const errors::InvalidArgumentError&) {
    fail("the batch sizes ", broadcasts ? "don't broadcast" : "differ", ", a is ", a, " and b is ",
         b);
  }
}

void product_gradient(Backward& g, TransposeAttrs names, bool broadcasts) {
  const bool transpose_a = g.attr<bool>(names.a, false);
  const bool transpose_b = g.attr<bool>(names.b, false);
  const auto set = [&](int i, const Tensor& x, bool transpose_x, const Tensor& y,
                       bool transpose_y) {
    g.set(i, [&] {
      const Tensor product = apply_op(g.op().type(), {x, y},
                                      {{names.a, transpose_x}, {names.b, transpose_y}}, "MatMul");
      return broadcasts ? unbroadcast(product, g.input(i)) : product;
    });
  };
  if (transpose_a) {
    set(0, g.input(1), transpose_b, g.grad(), true);
  } else {
    set(0, g.grad(), false, g.input(1), !transpose_b);
  }
  if (transpose_b) {
    set(1, g.grad(), true, g.input(0), transpose_a);
  } else {
    set(1, g.input(0), !transpose_a, g.grad(), false);
  }
}

std::vector<RowSplit> product_splits(const Binding& b) {
  const ProductForm form = ProductForm::of(b.attrs());
  RowSplit by_result{std::vector(b.num_inputs(), RowSplit::kRows), {RowSplit::kRows}};
  if (form.has_bias) by_result.inputs[form.bias_input()] = RowSplit::kWhole;
  bool same_depths = true;
  for (int i = 0; i < 2 * form.terms; i += 2) {
    if (form.transpose_a) by_result.inputs[i] = RowSplit::kColumns;
    by_result.inputs[i + 1] = RowSplit::kWhole;
    same_depths = same_depths && b.shape(i)[0] == b.shape(0)[0];
  }
  if (!form.transpose_a || form.transpose_b || form.has_epilogue() || !same_depths) {
    return {by_result};
  }
  // With no threads to feed, short slices of many terms would only load and store more sums.
  if (b.threads() == 1 && form.terms > 1) return {};
  const RowSplit by_depth{std::vector(b.num_inputs(), RowSplit::kRows), {RowSplit::kSummed}};
  const int64_t examples = form.terms * b.shape(0)[0];
  if (should_share_weights(b.output_shape()[0], examples, b.threads()))
    return {by_result, by_depth};
  return {by_depth, by_result};
}

std::vector<RowSplit> batch_product_splits(const Binding& b) {
  const Shape& result = b.output_shape();
  if (result.rank() == 2) return {};
  const auto part = [&](const Shape& operand) {
    const bool has_axis = operand.rank() == result.rank() && operand[0] == result[0];
    return has_axis ? RowSplit::kRows : RowSplit::kWhole;
  };
  return {{{part(b.shape(0)), part(b.shape(1))}, {RowSplit::kRows}}};
}

/// Those of the term whose `a` is input `i`.
double term_multiply_adds(const Binding& b, int i, TransposeAttrs names) {
  const int64_t depth = b.shape(i)[b.attr<bool>(names.a, false) ? -2 : -1];
  return static_cast<double>(b.output_size()) * static_cast<double>(depth);
}

double product_multiply_adds(const Binding& b) {
  const int terms = ProductForm::of(b.attrs()).terms;
  double count = 0;
  for (int i = 0; i < 2 * terms; i += 2) count += term_multiply_adds(b, i, kTransposes);
  return count;
}

OpDef batch_product_op(std::string name, bool broadcasts) {
  return {.name = std::move(name),
          .inputs = {{"x", "T", kProductTypes}, {"y", "T", kProductTypes}},
          .infer = [=](Inference& c) { infer_batch_product(c, broadcasts); },
          .gradient = [=](Backward& g) { product_gradient(g, kAdjoints, broadcasts); },
          .bind = bind_batch_product,
          .splits = batch_product_splits,
          .multiply_adds = [](const Binding& b) { return term_multiply_adds(b, 0, kAdjoints); },
          .simplify = simplify_batch_product};
}

}  // namespace

ProductForm ProductForm::of(const Attrs& attrs) {
  return {.transpose_a = attrs.get<bool>(kTransposes.a, false),
          .transpose_b = attrs.get<bool>(kTransposes.b, false),
          .terms = static_cast<int>(attrs.get<int64_t>("terms", 1)),
          .has_addend = attrs.get<bool>("has_addend", false),
          .has_bias = attrs.get<bool>("has_bias", false),
          .activation = activation_in(attrs),
          .has_gate = attrs.get<bool>("has_gate", false)};
}

Attrs ProductForm::attrs() const {
  return with_activation({{kTransposes.a, transpose_a},
                          {kTransposes.b, transpose_b},
                          {"terms", terms},
                          {"has_addend", has_addend},
                          {"has_bias", has_bias},
                          {"has_gate", has_gate}},
                         activation);
}

void add_matmul_ops(OpTable& table) {
  table.add({.name = "MatMul",
             .inputs = {{"a", "T", kProductTypes}, {"b", "T", kProductTypes}},
             .infer = infer_product,
             .gradient = [](Backward& g) { product_gradient(g, kTransposes, false); },
             .bind = bind_product,
             .splits = product_splits,
             .multiply_adds = product_multiply_adds,
             .simplify = simplify_product,
             .fuse = fuse_product,
             .prepare = prepare_product});
  table.add(
      {.name = std::string(kFusedMatMul),
       .inputs = {{.name = "inputs", .type_attr = "T", .allowed = kFloats, .count_attr = "N"}},
       .infer = infer_product,
       .gradient = no_gradient,
       .bind = bind_product,
       .splits = product_splits,
       .multiply_adds = product_multiply_adds,
       .prepare = prepare_product});
  table.add({.name = std::string(kPartialMatMul),
             .inputs = {{"a", "T", kFloats}, {"b", "T", kFloats}},
             .infer = infer_partial_product,
             .gradient = no_gradient,
             .bind = bind_partial_product,
             .multiply_adds = product_multiply_adds});
  table.add(batch_product_op("BatchMatMul", false));
  table.add(batch_product_op("BatchMatMulV2", true));
}

}  // namespace sluice
