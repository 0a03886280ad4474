// The planner's rules for matrix products.

#include <algorithm>
#include <numeric>
#include <utility>

#include "sluice/ops/epilogue.h"
#include "sluice/ops/matmul/product.h"

namespace sluice {
namespace {

/// An operand of a product, and whether it is to be transposed.
struct Operand {
  Value* value;
  bool transposed;
};

Operand operand_of(const Step& step, int i, std::string_view transpose_attr) {
  return {step.inputs[i], step.attrs.get<bool>(transpose_attr, false)};
}

/// Looks behind a `Transpose` of the last two axes. Says whether there was one.
bool absorb_transpose(Operand& operand) {
  const Step* transpose = operand.value->made_by("Transpose");
  if (transpose == nullptr || !transpose->inputs[1]->is_constant()) return false;
  std::vector<int64_t> swap(operand.value->shape.rank());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap.back(), swap[swap.size() - 2]);
  if (transpose->inputs[1]->value.to_vector<int64_t>() != swap) return false;
  operand = {transpose->inputs[0], !operand.transposed};
  return true;
}

Value* add_product(Flow& flow, Operand a, Operand b) {
  return flow.add("MatMul", {a.value, b.value},
                  {{"transpose_a", a.transposed}, {"transpose_b", b.transposed}});
}

Value* add_vector(Flow& flow, const std::vector<int64_t>& values) {
  return flow.constant(Array(values));
}

/// Computes only the columns that a slice keeps, as when a recurrent cell's input needs no gradient
/// though its state does.
bool narrow_to_slice(Flow& flow, Value* product, Operand a, Operand b) {
  const Step* user = product->sole_user();
  if (user == nullptr || !user->def->view || user->outputs.size() != 1) return false;
  if (user->inputs[0] != product) return false;
  const auto view = user->def->view(flow.binding(*user), 0);
  if (!view || view->dims.rank() != 2 || view->dims != user->output()->shape) return false;
  const int64_t columns = product->shape[1];
  const int64_t kept = view->dims[1];
  const bool keeps_columns = view->dims[0] == product->shape[0] && view->strides[0] == columns &&
                             view->strides[1] == 1 && view->offset + kept <= columns;
  if (!keeps_columns || kept == columns) return false;
  // Rows of a transposed `b` are used where they lie, but columns must be copied.
  constexpr int64_t kCopyCost = 32;  // In multiply-adds, for each element.
  if (!b.transposed && product->shape[0] * (columns - kept) < kCopyCost * kept) return false;

  std::vector<int64_t> begin{0, 0};
  std::vector<int64_t> size = b.value->shape.as_list();
  begin[b.transposed ? 0 : 1] = view->offset;
  size[b.transposed ? 0 : 1] = kept;
  b.value = flow.add("Slice", {b.value, add_vector(flow, begin), add_vector(flow, size)});
  flow.replace(user->output(), add_product(flow, a, b));
  return true;
}

/// A column times a row has no sums, and is a broadcast.
bool multiply_if_sumless(Flow& flow, Value* product, Operand a, Operand b) {
  if (a.value->shape[a.transposed ? -2 : -1] != 1) return false;
  const Shape column = a.value->shape.slice(0, -2).concatenate({product->shape[-2], 1});
  const Shape row = b.value->shape.slice(0, -2).concatenate({1, product->shape[-1]});
  flow.replace(product,
               flow.add("Mul", {flow.reshape(a.value, column), flow.reshape(b.value, row)}));
  return true;
}

bool is_used_once(const Value* value) { return value->users.size() == 1 && !value->is_result; }

/// The step that adds `value` to others of its shape, if that is its only use.
const Step* sum_that_takes(const Value* value) {
  if (!is_used_once(value)) return nullptr;
  const Step* user = value->users.front();
  if (!(user->is("AddN") || user->is("Add") || user->is("AddV2"))) return nullptr;
  const auto same_shape = [&](const Value* input) { return input->shape == value->shape; };
  return std::ranges::all_of(user->inputs, same_shape) ? user : nullptr;
}

/// The product that makes `value`, if it can be another term of `form`.
const Step* term_behind(const Value* value, const ProductForm& form) {
  const Step* product = value->made_by("MatMul");
  if (product == nullptr || !is_used_once(value)) return nullptr;
  const ProductForm other = ProductForm::of(product->attrs);
  const bool alike = other.transpose_a == form.transpose_a && other.transpose_b == form.transpose_b;
  return alike ? product : nullptr;
}

/// Whether threads should share a product by the rows of `b`, as they share its update, so that the
/// weights never leave a core's cache.
bool should_follow_update(const Step& step, int threads) {
  constexpr double kFewestMultiplyAddsPerThread = 250'000;
  const ProductForm form = ProductForm::of(step.attrs);
  const Value* a = step.inputs[0];
  const Value* b = step.inputs[1];
  const double multiply_adds = static_cast<double>(a->shape[0]) * static_cast<double>(b->size());
  if (threads == 1 || form.transpose_a || form.transpose_b ||
      multiply_adds < kFewestMultiplyAddsPerThread * threads) {
    return false;
  }
  // Weights are passed once for all the products that use them, and partial results each time.
  int64_t examples = 0;
  bool is_updated = false;
  for (const Step* user : b->users) {
    is_updated |= !user->updated_inputs.empty();
    if (user->def->multiply_adds && !user->attrs.get<bool>("transpose_b", false)) {
      examples += user->output()->shape[0];
    }
    if (!should_share_weights(b->shape[0], examples, threads)) return false;
  }
  // An `a` that earlier steps made, and its gradient, would have to change cores too.
  while (a->producer != nullptr && a->producer->def->has(kReshapes)) a = a->producer->inputs[0];
  return is_updated && (a->producer == nullptr || b->shape[1] >= 2 * examples);
}

/// Whether the result is too small for threads to share, and the sums long enough.
bool is_mostly_depth(const Step& step, int threads) {
  constexpr int64_t kFewResults = 256;
  constexpr int64_t kElementsPerThread = 1 << 16;
  const ProductForm form = ProductForm::of(step.attrs);
  return threads > 1 && !form.transpose_a && !form.transpose_b &&
         step.output()->size() <= kFewResults &&
         std::min(step.inputs[0]->size(), step.inputs[1]->size()) >= kElementsPerThread * threads;
}

}  // namespace

bool simplify_product(Flow& flow, Step& step) {
  Operand a = operand_of(step, 0, "transpose_a");
  Operand b = operand_of(step, 1, "transpose_b");
  // A whole matrix is better left a product, which can be one term of many.
  const bool is_vector = step.output()->shape[0] == 1 || step.output()->shape[1] == 1;
  if (is_vector && multiply_if_sumless(flow, step.output(), a, b)) return true;
  if (!absorb_transpose(a) && !absorb_transpose(b)) {
    return narrow_to_slice(flow, step.output(), a, b);
  }
  flow.replace(step.output(), add_product(flow, a, b));
  return true;
}

bool simplify_batch_product(Flow& flow, Step& step) {
  Operand a = operand_of(step, 0, "adj_x");
  Operand b = operand_of(step, 1, "adj_y");
  Value* result = step.output();
  if (absorb_transpose(a) || absorb_transpose(b)) {
    flow.replace(result, flow.add(step.def->name, {a.value, b.value},
                                  {{"adj_x", a.transposed}, {"adj_y", b.transposed}}));
    return true;
  }
  if (multiply_if_sumless(flow, result, a, b)) return true;
  // Against a single `b`, the matrices of `a` are the rows of one.
  const Shape& a_shape = a.value->shape;
  const Shape& b_shape = b.value->shape;
  if (b_shape.slice(0, -2).num_elements() != 1) return false;
  if (a.transposed && a_shape.slice(0, -2).num_elements() != 1) return false;
  a.value = flow.reshape(a.value, {a_shape.slice(0, -1).num_elements(), a_shape[-1]});
  b.value = flow.reshape(b.value, b_shape.slice(-2));
  flow.replace(result, flow.reshape(add_product(flow, a, b), result->shape));
  return true;
}

bool fuse_product(Flow& flow, Step& step) {
  Value* result = step.output();
  if (!result->dtype.is_floating()) return false;
  const int threads = flow.device().threads;
  if (should_follow_update(step, threads) || is_mostly_depth(step, threads)) {
    // The sum fuses with the elementwise steps after it.
    const auto parts = flow.add_step(get_op(kPartialMatMul), step.inputs, {{"parts", threads}});
    flow.replace(result, flow.add("AddN", parts));
    return true;
  }
  ProductForm form = ProductForm::of(step.attrs);
  std::vector<Value*> inputs = step.inputs;

  std::vector<Value*> addends;
  while (const Step* sum = sum_that_takes(result)) {
    for (Value* other : sum->inputs) {
      if (other == result) continue;
      if (const Step* term = term_behind(other, form)) {
        inputs.insert(inputs.end(), term->inputs.begin(), term->inputs.end());
        ++form.terms;
      } else {
        addends.push_back(other);
      }
    }
    result = sum->output();
  }
  form.has_addend = !addends.empty();
  if (form.has_addend)
    inputs.push_back(addends.size() == 1 ? addends[0] : flow.add("AddN", addends));

  const EpilogueMatch epilogue = match_epilogue(flow, result);
  form.has_bias = epilogue.bias != nullptr;
  if (form.has_bias) inputs.push_back(epilogue.bias);
  form.activation = epilogue.activation;
  result = epilogue.result;

  const Step* user = result->sole_user();
  form.has_gate = user != nullptr && user->is("ReluGrad") && is_used_once(result) &&
                  user->inputs[0] == result && user->inputs[1]->shape == result->shape;
  if (form.has_gate) {
    inputs.push_back(user->inputs[1]);
    result = user->output();
  }

  if (result == step.output()) return false;
  flow.replace(result, flow.add(kFusedMatMul, inputs, form.attrs()));
  return true;
}

/// The kernel copies a transposed `b` each time. Where many products would, as the steps of a
/// recurrent cell and the slices of a large batch do, this transposes it once for them all.
bool prepare_product(Flow& flow, Step& step) {
  constexpr size_t kManyProducts = 4;
  constexpr int64_t kManyRows = 1024;
  /// Fewer columns are computed as dot products, which want `b` transposed.
  constexpr int64_t kFewestColumns = 16;

  Value* b = step.inputs[1];
  const auto transposes_b = [b](const Step* user) {
    if (!user->is("MatMul") && !user->is(kFusedMatMul)) return false;
    const ProductForm form = ProductForm::of(user->attrs);
    return form.transpose_b && form.terms == 1 && std::ranges::count(user->inputs, b) == 1 &&
           user->inputs[1] == b;
  };
  if (!transposes_b(&step) || b->shape[0] < kFewestColumns) return false;
  std::vector<Step*> products;
  std::ranges::copy_if(b->users, std::back_inserter(products), transposes_b);
  if (products.size() < kManyProducts && step.output()->shape[0] < kManyRows) return false;

  Value* transposed = flow.add("Transpose", {b, add_vector(flow, {1, 0})});
  for (const Step* product : products) {
    if (product->removed) continue;
    std::vector<Value*> inputs = product->inputs;
    inputs[1] = transposed;
    flow.set_origin(product->origin);
    flow.replace(product->output(), flow.add(product->def->name, inputs,
                                             product->attrs.with({{"transpose_b", false}})));
  }
  return true;
}

}  // namespace sluice
