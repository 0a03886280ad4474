#include "sluice/ops/softmax.h"

#include "sluice/core/kernels/softmax.h"
#include "sluice/ops/arguments.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

using kernels::SoftmaxRows;

/// Shares the rows of input 0 among the threads, as `task(job, args, rows)`.
template <class Task>
Kernel softmax_kernel(const Binding& b, SoftmaxRows::Result result, Task task) {
  const SoftmaxRows job{result, b.dtype(0), b.shape(0)[-1]};
  const int64_t rows = b.shape(0).slice(0, -1).num_elements();
  // A short row costs as much as one that fills a vector.
  const int64_t grain = rows_per_thread(std::max<int64_t>(job.classes, 16), 8);
  return {[=](const KernelArgs& args) {
    args.workers.for_ranges(rows, grain, [&](Range share, int) { task(job, args, share); });
  }};
}

OpDef softmax_op(const std::string& name, SoftmaxRows::Result result, void (*gradient)(Backward&)) {
  return {.name = name,
          .inputs = {{"logits", "T", kFloats}},
          .infer =
              [](Inference& c) {
                require(c.shape(0).rank() != 0, "the logits need an axis of classes, not a scalar");
                infer_like_input(c);
              },
          .gradient = gradient,
          .bind =
              [result](const Binding& b) {
                return softmax_kernel(b, result,
                                      [](SoftmaxRows job, const KernelArgs& args, Range rows) {
                                        job.logits = args.in(0);
                                        job.out = args.out();
                                        kernels::softmax(job, rows.begin, rows.end);
                                      });
              },
          .splits = split_unless_vector};
}

/// The gradient of the logits, from that of their softmax.
Tensor through_softmax(const Tensor& gradient, const Tensor& probabilities) {
  return (gradient - reduce_sum(gradient * probabilities, -1, true)) * probabilities;
}

void softmax_gradient(Backward& b) {
  b.set(0, [&] { return through_softmax(b.grad(), b.output()); });
}

void log_softmax_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor total = reduce_sum(b.grad(), -1, true);
    return b.grad() - total * exp(b.output());
  });
}

// Both cross-entropy ops give the losses, and the probabilities minus the labels, which is the
// gradient of each loss.

Shape merge_equal_shapes(const Shape& labels, const Shape& logits) {
  require(labels.is_compatible_with(logits), "labels and logits must have the same shape, but ",
          "the labels are ", labels, " and the logits are ", logits);
  return logits.merge_with(labels);
}

void require_one_label_per_row(const Shape& labels, const Shape& logits) {
  require(logits.rank() != 0 && labels.is_compatible_with(logits.slice(0, -1)),
          "sparse labels must have the shape of the logits without its last axis, but ",
          "the labels are ", labels, " and the logits are ", logits);
}

void infer_cross_entropy(Inference& c) {
  const Shape shape = merge_equal_shapes(c.shape(1), c.shape(0)).with_rank(2);
  c.output(c.dtype(0), {shape[0]});
  c.output(c.dtype(0), shape);
}

void infer_sparse_cross_entropy(Inference& c) {
  const Shape logits = c.shape(0).with_rank(2);
  require_one_label_per_row(c.shape(1), logits);
  const Shape batch = c.shape(1).merge_with({logits[0]});
  c.output(c.dtype(0), batch);
  c.output(c.dtype(0), {batch[0], logits[1]});
}

void compute_cross_entropy(SoftmaxRows job, const KernelArgs& args, Range rows) {
  job.logits = args.in(0);
  if (job.result == SoftmaxRows::kCrossEntropy) job.labels = args.in(1);
  job.losses = args.out(0);
  job.out = args.out(1);
  kernels::softmax(job, rows.begin, rows.end);
}

Kernel bind_cross_entropy(const Binding& b) {
  return softmax_kernel(b, SoftmaxRows::kCrossEntropy, compute_cross_entropy);
}

Kernel bind_sparse_cross_entropy(const Binding& b) {
  const auto compute = [label_type = b.dtype(1)](const SoftmaxRows& job, const KernelArgs& args,
                                                 Range rows) {
    const auto true_class = [&](int64_t row) {
      return row * job.classes + class_number(args, 1, label_type, row, job.classes);
    };
    visit_floats(job.dtype, [&]<class T>() {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        args.out<T>(0)[row] = args.in<T>(0)[true_class(row)];
      }
      compute_cross_entropy(job, args, rows);
      for (int64_t row = rows.begin; row < rows.end; ++row) args.out<T>(1)[true_class(row)] -= 1;
    });
  };
  return softmax_kernel(b, SoftmaxRows::kSparseCrossEntropy, compute);
}

std::vector<RowSplit> split_cross_entropy(const Binding& /*b*/) {
  return {{{RowSplit::kRows, RowSplit::kRows}, {RowSplit::kRows, RowSplit::kRows}}};
}

void cross_entropy_gradient(Backward& b) {
  const Tensor& logits = b.input(0);
  const Tensor loss_gradient = expand_dims(b.grad(0), -1);
  // Only a second derivative reaches output 1.
  b.set(0, [&] {
    const Tensor first = loss_gradient * b.output(1);
    return b.has_grad(1) ? first + through_softmax(b.grad(1), nn::softmax(logits)) : first;
  });
  if (!b.input(1).dtype().is_floating()) return;
  b.set(1, [&] {
    const Tensor first = loss_gradient * nn::log_softmax(logits);
    return -(b.has_grad(1) ? first + b.grad(1) : first);
  });
}

int class_axis(int axis, int dim) {
  require_of_call(axis == -1 || dim == -1, "give only one of axis and dim");
  return axis == -1 ? dim : axis;
}

Tensor apply_softmax(std::string_view type, const Input& logits,
                     const nn::SoftmaxOptions& options) {
  const int axis = class_axis(options.axis, options.dim);
  const Tensor x = convert_to_tensor(logits);
  if (is_last_axis(x.shape(), axis)) return apply_op(type, {x}, {}, options.name);
  const Scope graph = x.graph().as_default();
  return swap_with_last_axis(apply_op(type, {swap_with_last_axis(x, axis)}), axis, options.name);
}

/// The scope of a loss function, and its arguments as tensors.
struct Loss {
  /// Host labels become `label_type`, or by default take the dtype of the logits.
  Loss(const nn::LabelsAndLogits& arguments, const std::string& default_name, DType label_type = {})
      : scope(arguments.name, default_name, {arguments.labels, arguments.logits}) {
    require_of_call(arguments.labels.is_given() && arguments.logits.is_given(), default_name,
                    " needs both {.labels = ..., .logits = ...}");
    logits = convert_to_tensor(arguments.logits, {}, "logits");
    labels =
        arguments.labels.to_tensor(label_type.is_valid() ? label_type : logits.dtype(), "labels");
  }

  /// Runs `check` on the two shapes, and says in its error which call it was about.
  template <class Check>
  void check_shapes(const Check& check) const {
    try {
      check(labels.shape(), logits.shape());
    } catch (errors::OpError& error) {
      error.add_context(scope.node_name() + ": ", made_here());
      throw;
    }
  }

  /// For shapes that only a run can tell, where no op would notice that they differ.
  Tensor logits_if_labels_are(const Tensor& expected) const {
    const Tensor actual = shape(labels);
    // Padding both to one length keeps the comparison from broadcasting.
    const Tensor same = equal(concat({{size(actual)}, actual, expected}, 0),
                              concat({{size(expected)}, expected, actual}, 0));
    const Scope checked = control_dependencies({Assert(
        reduce_all(same),
        {"the labels' shape", actual, "doesn't fit the logits' shape", shape(logits)}, kMaxRank)});
    return identity(logits);
  }

  OpScope scope;
  Tensor logits;
  Tensor labels;
};

/// All axes but the last as one.
Tensor as_matrix(const Tensor& x) {
  const Tensor sizes = shape(x);
  const Tensor rows = reduce_prod(slice(sizes, {0}, {size(sizes) - 1}));
  return reshape(x, {rows, sizes[-1]});
}

/// One loss for each row of `logits`, shaped like them without their last axis.
Tensor unflatten(const Tensor& losses, const Tensor& logits) {
  Tensor result = reshape(losses, slice(shape(logits), {0}, {rank(logits) - 1}));
  result.set_shape(logits.shape().slice(0, -1));
  return result;
}

Tensor dense_cross_entropy(const nn::LabelsAndLogits& arguments, const std::string& default_name,
                           bool labels_get_gradient) {
  constexpr std::string_view kType = "SoftmaxCrossEntropyWithLogits";
  const Loss loss(arguments, default_name);
  loss.check_shapes(merge_equal_shapes);
  const int axis = class_axis(arguments.axis, arguments.dim);
  Tensor labels = cast(loss.labels, loss.logits.dtype());
  if (!labels_get_gradient) labels = stop_gradient(labels, "labels_stop_gradient");
  labels = swap_with_last_axis(labels, axis);
  if (loss.logits.shape().rank() == 2 || labels.shape().rank() == 2) {
    return apply_op(kType, {swap_with_last_axis(loss.logits, axis), labels}, {}, loss.scope.name());
  }
  const Tensor logits = swap_with_last_axis(loss.logits_if_labels_are(shape(loss.logits)), axis);
  return unflatten(apply_op(kType, {as_matrix(logits), as_matrix(labels)}, {}, loss.scope.name()),
                   logits);
}

}  // namespace

void add_softmax_ops(OpTable& table) {
  table.add(softmax_op("Softmax", SoftmaxRows::kProbabilities, softmax_gradient));
  table.add(softmax_op("LogSoftmax", SoftmaxRows::kLogProbabilities, log_softmax_gradient));
  table.add({.name = "SoftmaxCrossEntropyWithLogits",
             .inputs = {{"features", "T", kFloats}, {"labels", "T", kFloats}},
             .infer = infer_cross_entropy,
             .gradient = cross_entropy_gradient,
             .bind = bind_cross_entropy,
             .splits = split_cross_entropy});
  table.add({.name = "SparseSoftmaxCrossEntropyWithLogits",
             .inputs = {{"features", "T", kFloats}, {"labels", "Tlabels", kIndices}},
             .traits = kChecksValues,
             .infer = infer_sparse_cross_entropy,
             .gradient = cross_entropy_gradient,
             .bind = bind_sparse_cross_entropy,
             .splits = split_cross_entropy});
}

namespace nn {

Tensor softmax(const Input& logits, const SoftmaxOptions& options) {
  return apply_softmax("Softmax", logits, options);
}

Tensor softmax(const Input& logits, int axis) {
  return softmax(logits, SoftmaxOptions{.axis = axis});
}

Tensor log_softmax(const Input& logits, const SoftmaxOptions& options) {
  return apply_softmax("LogSoftmax", logits, options);
}

Tensor log_softmax(const Input& logits, int axis) {
  return log_softmax(logits, SoftmaxOptions{.axis = axis});
}

Tensor softmax_cross_entropy_with_logits(const LabelsAndLogits& arguments) {
  return dense_cross_entropy(arguments, "softmax_cross_entropy_with_logits_sg", false);
}

Tensor softmax_cross_entropy_with_logits_v2(const LabelsAndLogits& arguments) {
  return dense_cross_entropy(arguments, "softmax_cross_entropy_with_logits", true);
}

Tensor sparse_softmax_cross_entropy_with_logits(const LabelsAndLogits& arguments) {
  const std::string type = "SparseSoftmaxCrossEntropyWithLogits";
  const Loss loss(arguments, type, int64);
  require_of_call(class_axis(arguments.axis, arguments.dim) == -1, type,
                  ": the classes are the last axis");
  loss.check_shapes(require_one_label_per_row);
  const Tensor labels = loss.labels.dtype() == uint8 ? cast(loss.labels, int32) : loss.labels;
  if (loss.logits.shape().rank() == 2 || labels.shape().rank() == 1) {
    return apply_op(type, {loss.logits, labels});
  }
  const Tensor expected = slice(shape(loss.logits), {0}, {rank(loss.logits) - 1});
  const Tensor logits = loss.logits_if_labels_are(expected);
  return unflatten(apply_op(type, {as_matrix(logits), reshape(labels, {-1})}), logits);
}

Tensor sigmoid_cross_entropy_with_logits(const LabelsAndLogits& arguments) {
  const Loss loss(arguments, "logistic_loss");
  loss.check_shapes(merge_equal_shapes);
  const bool is_checked =
      loss.labels.shape().is_fully_defined() && loss.logits.shape().is_fully_defined();
  const Tensor x = is_checked ? loss.logits : loss.logits_if_labels_are(shape(loss.logits));
  // max(x, 0) - xz + log(1 + exp(-|x|)). Both choices take one side at 0, so that the gradient is
  // right there too.
  const Tensor is_positive = x >= 0;
  const Tensor positive_part = where(is_positive, x, zeros_like(x));
  const Tensor tail = log1p(exp(where(is_positive, -x, x)));
  return add(positive_part - x * loss.labels, tail, loss.scope.name());
}

}  // namespace nn
}  // namespace sluice
