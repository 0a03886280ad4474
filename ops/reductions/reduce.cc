// Sum, Mean, Prod, Max, Min, All and Any, and the two ops that are sums with fixed axes.

#include <numeric>

#include "sluice/core/kernels/elementwise.h"
#include "sluice/ops/arguments.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

using kernels::Fold;

void infer_reduction(Inference& c) {
  require(c.shape(1).rank() <= 1, "the axes must be a scalar or a vector, but their shape is ",
          c.shape(1));
  const bool keep_dims = c.attr<bool>("keep_dims", false);
  const auto axes = c.ints(1);
  Shape shape = c.shape(0);
  if (!axes || !shape.has_rank()) {
    c.output(c.dtype(0), Shape::of_rank(keep_dims ? shape.rank() : None));
    return;
  }
  const AxisSet reduced = axis_set(shape, *axes);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (reduced[axis]) keep_dims ? shape.set(axis, 1) : shape.erase(axis);
  }
  c.output(c.dtype(0), shape);
}

AxisSet reduced_axes(const Binding& b) { return axis_set(b.shape(0), b.ints(1)); }

/// How many elements go into each result.
int64_t terms_per_result(const Binding& b) {
  return b.size(0) / std::max<int64_t>(b.output_size(), 1);
}

/// Integers are summed as int64, so that their mean doesn't wrap.
Kernel bind_integer_mean(const Binding& b) {
  const Kernel sum = reduction_kernel(Fold::kSum, int64, b.shape(0), reduced_axes(b), b.threads());
  const DType dtype = b.dtype(0);
  const int64_t widened = dtype == int64 ? 0 : b.size(0);
  const int64_t results = b.output_size();
  static constexpr int64_t kBlock = 512;
  const std::vector counts(std::min(results, kBlock), std::max<int64_t>(terms_per_result(b), 1));
  const auto divide = [dtype, counts, quotients = kernels::formula_loop("Div", int64),
                       narrow = kernels::cast_loop(int64, dtype)](int64_t* sums, Range share,
                                                                  std::byte* means) {
    for (int64_t at = share.begin; at < share.end; at += kBlock) {
      const void* const operands[] = {sums + at, counts.data()};
      const int64_t length = std::min(kBlock, share.end - at);
      quotients(operands, sums + at, length, 0);
      narrow(operands, means + at * dtype.size(), length, 0);
    }
  };
  return {[=, widen = kernels::cast_loop(dtype, int64)](const KernelArgs& args) {
            auto* wide = args.scratch<int64_t>();
            int64_t* sums = wide + widened;
            args.workers.for_ranges(widened, kElementsPerThread, [&](Range share, int) {
              const void* const narrow[] = {args.in(0) + share.begin * dtype.size()};
              widen(narrow, wide + share.begin, share.size(), 0);
            });
            void* const buffers[] = {dtype == int64 ? args.inputs[0] : wide, sums};
            sum.run({buffers, buffers + 1, sums + results, args.workers, args.run});
            args.workers.for_ranges(results, rows_per_thread(1, 8),
                                    [&](Range share, int) { divide(sums, share, args.out()); });
          },
          (widened + results) * sizeof(int64_t) + sum.scratch_bytes};
}

Kernel bind_mean(const Binding& b) {
  if (!b.dtype(0).is_floating()) return bind_integer_mean(b);
  return reduction_kernel(Fold::kSum, b.dtype(0), b.shape(0), reduced_axes(b), b.threads(),
                          terms_per_result(b));
}

std::vector<RowSplit> split_sum(const Binding& b) {
  if (!reduced_axes(b)[0]) return split_unless_along_batch(b);
  if (!b.dtype(0).is_floating()) return {};
  return {{{RowSplit::kRows, RowSplit::kWhole}, {RowSplit::kSummed}}};
}

bool drop_if_nothing_is_reduced(Flow& flow, Step& step) {
  if (step.inputs[0]->size() != step.output()->size()) return false;
  flow.replace(step.output(), flow.reshape(step.inputs[0], step.output()->shape));
  return true;
}

/// A mean over the batch becomes a sum, which slices of the batch can share.
bool simplify_mean(Flow& flow, Step& step) {
  if (drop_if_nothing_is_reduced(flow, step)) return true;
  const Binding b = flow.binding(step);
  if (!b.dtype(0).is_floating() || !reduced_axes(b)[0] || b.size(0) == 0) return false;
  Value* sum = flow.add("Sum", step.inputs, step.attrs);
  Value* count = flow.constant(Array(terms_per_result(b)).astype(b.dtype(0)));
  flow.replace(step.output(), flow.add("RealDiv", {sum, count}));
  return true;
}

/// The reduced axes as a vector of int32, counted from the front.
Tensor axes_from_front(const Backward& b) {
  return floormod(reshape(cast(b.input(1), int32), {-1}), maximum(rank(b.input(0)), 1));
}

/// A tensor shaped like the result, with a size of 1 put back for each reduced axis.
Tensor with_reduced_axes(const Backward& b, Tensor result) {
  if (b.attr<bool>("keep_dims", false) || result.shape().rank() == 0) return result;
  const Tensor& x = b.input(0);
  const Array& axes = constant_value(b.input(1));
  if (axes.has_value() && x.shape().has_rank()) {
    const AxisSet reduced = axis_set(x.shape(), axes.to_vector<int64_t>());
    for (int axis = 0; axis < x.shape().rank(); ++axis) {
      if (reduced[axis]) result = expand_dims(result, axis);
    }
    return result;
  }
  const Tensor reduced = axes_from_front(b);
  const Tensor every_axis = range(rank(x));
  return reshape(result, dynamic_stitch({every_axis, reduced}, {shape(x), ones_like(reduced)}));
}

/// Repeats each element of a tensor shaped like the result over the inputs that it came from.
Tensor spread(const Backward& b, const Tensor& result) {
  const Tensor kept = with_reduced_axes(b, result);
  return broadcast_to(kept, shape(b.input(0)));
}

void sum_gradient(Backward& b) {
  b.set(0, [&] { return spread(b, b.grad()); });
}

void mean_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor results = maximum(size(b.grad(), {.out_type = int64}), 1);
    const Tensor count = floordiv(size(b.input(0), {.out_type = int64}), results);
    return spread(b, b.grad() / cast(count, b.input(0).dtype()));
  });
}

void extreme_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor& x = b.input(0);
    const Tensor is_extreme = cast(equal(x, with_reduced_axes(b, b.output())), x.dtype());
    const Tensor ties = reduce_sum(is_extreme, b.input(1), true);
    return is_extreme * (with_reduced_axes(b, b.grad()) / ties);
  });
}

/// The product of the other elements comes from running products, since dividing fails at a zero.
void product_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor& x = b.input(0);
    const Tensor every_axis = range(rank(x));
    const Tensor kept = setdiff1d(every_axis, axes_from_front(b)).values;
    const Tensor reduced = setdiff1d(every_axis, kept).values;
    const Tensor order = concat({reduced, kept}, 0);
    const Tensor moved = transpose(x, order);
    const Tensor terms = reduce_prod(gather(shape(x), reduced));
    const Tensor matrix = reshape(moved, {terms, size(b.grad())});
    const Tensor before = cumprod(matrix, {.exclusive = true});
    const Tensor others = before * cumprod(matrix, {.exclusive = true, .reverse = true});
    const Tensor gradient = others * reshape(b.grad(), {-1});
    const Tensor restored = reshape(gradient, shape(moved));
    return transpose(restored, invert_permutation(order));
  });
}

OpDef reduction(const std::string& name, Fold fold, void (*gradient)(Backward&)) {
  return {.name = name,
          .inputs = {{"input", "T", kNumbers}, {"reduction_indices", "Tidx", kIndices}},
          .infer = infer_reduction,
          .gradient = gradient,
          .bind =
              [fold](const Binding& b) {
                return reduction_kernel(fold, b.dtype(0), b.shape(0), reduced_axes(b), b.threads());
              },
          .splits = split_unless_along_batch,
          .simplify = drop_if_nothing_is_reduced};
}

OpDef logical_reduction(const std::string& name, Fold fold) {
  OpDef def = reduction(name, fold, no_gradient);
  def.inputs[0] = {"input", "", bool_};
  return def;
}

OpDef sum_op() {
  OpDef def = reduction("Sum", Fold::kSum, sum_gradient);
  def.splits = split_sum;
  return def;
}

OpDef mean_op() {
  OpDef def = reduction("Mean", Fold::kSum, mean_gradient);
  def.bind = bind_mean;
  def.simplify = simplify_mean;
  return def;
}

std::vector<RowSplit> split_whole_sum(const Binding& b) {
  if (b.shape(0).rank() == 0 || !b.dtype(0).is_floating()) return {};
  return {{{RowSplit::kRows}, {RowSplit::kSummed}}};
}

OpDef bias_add_grad_op() {
  return {
      .name = "BiasAddGrad",
      .inputs = {{"out_backprop", "T", kNumbers}},
      .infer =
          [](Inference& c) {
            require_nhwc(c.attrs());
            require_rank_at_least(c.shape(0), 2, "the input");
            c.output(c.dtype(0), {c.shape(0)[-1]});
          },
      .gradient =
          [](Backward& b) { b.set(0, [&] { return broadcast_to(b.grad(), shape(b.input(0))); }); },
      .bind =
          [](const Binding& b) {
            const AxisSet all_but_last = AxisSet().set().reset(b.shape(0).rank() - 1);
            return reduction_kernel(Fold::kSum, b.dtype(0), b.shape(0), all_but_last, b.threads());
          },
      .splits = split_whole_sum};
}

OpDef l2_loss_op() {
  return {.name = "L2Loss",
          .inputs = {{"t", "T", kFloats}},
          .infer = [](Inference& c) { c.output(c.dtype(0), {}); },
          .gradient = [](Backward& b) { b.set(0, [&] { return b.input(0) * b.grad(); }); },
          .bind =
              [](const Binding& b) {
                return reduction_kernel(Fold::kSumOfSquares, b.dtype(0), b.shape(0),
                                        AxisSet().set(), b.threads(), 2);
              },
          .splits = split_whole_sum};
}

Tensor apply_reduction(std::string_view type, const Input& input, const ReduceOptions& options) {
  const bool keep_dims = options.keepdims || options.keep_dims;
  const Attrs attrs{{"keep_dims", keep_dims}};
  const Input& axis = either(options.axis, options.reduction_indices, "axis and reduction_indices");
  if (axis.is_given()) return apply_op(type, {input, axis}, attrs, options.name);

  const Tensor x = convert_to_tensor(input);
  const Scope graph = x.graph().as_default();
  if (x.shape().has_rank()) {
    std::vector<int32_t> every_axis(x.shape().rank());
    std::iota(every_axis.begin(), every_axis.end(), 0);
    return apply_op(type, {x, constant(Array(every_axis))}, attrs, options.name);
  }
  Tensor result = apply_op(type, {x, range(0, rank(x))}, attrs, options.name);
  if (!keep_dims) result.set_shape({});
  return result;
}

}  // namespace

void add_reduction_ops(OpTable& table) {
  table.add(sum_op());
  table.add(mean_op());
  table.add(reduction("Prod", Fold::kProduct, product_gradient));
  table.add(reduction("Max", Fold::kMax, extreme_gradient));
  table.add(reduction("Min", Fold::kMin, extreme_gradient));
  table.add(logical_reduction("All", Fold::kMin));
  table.add(logical_reduction("Any", Fold::kMax));
  table.add(bias_add_grad_op());
  table.add(l2_loss_op());
}

Tensor reduce_sum(const Input& input, const ReduceOptions& options) {
  return apply_reduction("Sum", input, options);
}

Tensor reduce_mean(const Input& input, const ReduceOptions& options) {
  return apply_reduction("Mean", input, options);
}

Tensor reduce_prod(const Input& input, const ReduceOptions& options) {
  return apply_reduction("Prod", input, options);
}

Tensor reduce_max(const Input& input, const ReduceOptions& options) {
  return apply_reduction("Max", input, options);
}

Tensor reduce_min(const Input& input, const ReduceOptions& options) {
  return apply_reduction("Min", input, options);
}

Tensor reduce_all(const Input& input, const ReduceOptions& options) {
  return apply_reduction("All", input, options);
}

Tensor reduce_any(const Input& input, const ReduceOptions& options) {
  return apply_reduction("Any", input, options);
}

Tensor nn::l2_loss(const Input& t, const std::string& name) {
  return apply_op("L2Loss", {t}, {}, name);
}

}  // namespace sluice
