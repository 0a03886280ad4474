// ArgMax, ArgMin, TopKV2 and InTopK, and sorting.

#include "sluice/core/kernels/top_k.h"
#include "sluice/ops/arguments.h"
#include "sluice/ops/array.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

using kernels::Fold;

void infer_arg_extreme(Inference& c) {
  const DType index_type = index_dtype(c, "output_type", int64);
  const auto axis = scalar_input(c, 1, "the axis");
  Shape shape = c.shape(0);
  require(shape.rank() != 0, "the input is a scalar, so it has no axis to search");
  if (axis) {
    require(shape[*axis] != 0, "axis ", *axis, " of ", shape, " is empty");
    shape.erase(*axis);
  } else if (shape.has_rank()) {
    shape = Shape::of_rank(shape.rank() - 1);
  }
  c.output(index_type, shape);
}

Kernel bind_arg_extreme(Fold fold, const Binding& b) {
  const kernels::AlongAxis sizes = along_axis(b.shape(0), b.ints(1)[0]);
  return {[=, dtype = b.dtype(0), index_type = b.output_dtype()](const KernelArgs& args) {
    share_around_axis(args.workers, sizes, 2, [&](auto own, int64_t block, int64_t column) {
      kernels::find_extremes(
          {fold, dtype, index_type, own, sizes.inner},
          args.in(0) + (block * sizes.length * sizes.inner + column) * dtype.size(),
          args.out() + (block * sizes.inner + column) * index_type.size());
    });
  }};
}

OpDef arg_extreme_op(const std::string& name, Fold fold) {
  return {.name = name,
          .inputs = {{"input", "T", kNumbers | bool_}, {"dimension", "Tidx", kIndices}},
          .infer = infer_arg_extreme,
          .gradient = no_gradient,
          .bind = [fold](const Binding& b) { return bind_arg_extreme(fold, b); },
          .splits = split_unless_along_batch};
}

Tensor apply_arg_extreme(std::string_view type, const Input& input, const ArgOptions& options) {
  const Input& axis = either(options.axis, options.dimension, "axis and dimension");
  return apply_op(type, {input, axis.is_given() ? axis : 0}, {{"output_type", options.output_type}},
                  options.name);
}

void infer_top_k(Inference& c) {
  Shape shape = c.shape(0);
  require(shape.rank() != 0, "the input is a scalar, so it has no axis to search");
  require(shape[-1] <= INT32_MAX, "the last axis of ", shape, " is too long for int32 indices");
  const auto k = scalar_input(c, 1, "k");
  if (k) {
    require(*k >= 0 && (shape[-1] == None || *k <= shape[-1]), "k is ", *k,
            ", but the input's shape is ", shape);
  }
  shape.set(-1, k.value_or(None));
  c.output(c.dtype(0), shape);
  c.output(int32, shape);
}

Kernel bind_top_k(const Binding& b) {
  const int64_t length = b.shape(0)[-1];
  const int64_t k = b.output_shape()[-1];
  const int64_t rows = b.size(0) / length;
  const size_t scratch_bytes = round_up<size_t>(kernels::top_k_scratch_bytes(length), kAlignment);
  return {[=, dtype = b.dtype(0)](const KernelArgs& args) {
            args.workers.for_ranges(rows, rows_per_thread(length, 32), [&](Range share, int part) {
              const int64_t row = share.begin;
              kernels::top_k(dtype, {share.size(), length, k},
                             args.in(0) + row * length * dtype.size(),
                             args.out(0) + row * k * dtype.size(), args.out<int32_t>(1) + row * k,
                             args.scratch() + part * scratch_bytes);
            });
          },
          std::min<int64_t>(b.threads(), rows) * scratch_bytes};
}

void top_k_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor input_shape = shape(b.input(0));
    const Tensor length = input_shape[-1];
    const Tensor total = size(b.input(0));
    const Tensor row_starts = expand_dims(range(0, total, maximum(length, 1)), 1);
    const Tensor rows = size(row_starts);
    const Tensor places = row_starts + reshape(b.output(1), {rows, b.input(1)});
    const Tensor gradients = reshape(b.grad(0), shape(places));
    return reshape(unsorted_segment_sum(gradients, places, total), input_shape);
  });
}

void infer_in_top_k(Inference& c) {
  const Shape predictions = c.shape(0).with_rank(2);
  require(c.shape(1).is_compatible_with({predictions[0]}), "predictions of shape ", predictions,
          " need one target for each row, but the targets' shape is ", c.shape(1));
  if (c.num_inputs() > 2) {
    scalar_input(c, 2, "k");
  } else {
    c.attr<int64_t>("k");
  }
  c.output(bool_, c.shape(1).merge_with({predictions[0]}));
}

Kernel bind_in_top_k(const Binding& b) {
  const int64_t rows = b.shape(0)[0];
  const int64_t classes = b.shape(0)[1];
  const int64_t k = b.num_inputs() > 2 ? b.ints(2)[0] : b.attr<int64_t>("k");
  return {[=, index_type = b.dtype(1)](const KernelArgs& args) {
    args.workers.for_ranges(rows, rows_per_thread(classes, 16), [&](Range share, int) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        const int64_t target = class_number(args, 1, index_type, row, classes);
        args.out<bool>()[row] =
            kernels::is_in_top_k(args.in<float>(0) + row * classes, classes, target, k);
      }
    });
  }};
}

/// The first version has `k` as an attribute.
OpDef in_top_k_op(const std::string& name, bool k_is_input) {
  OpDef def{.name = name,
            .inputs = {{"predictions", "", float32}, {"targets", "T", kIndices}},
            .traits = kChecksValues,
            .infer = infer_in_top_k,
            .gradient = no_gradient,
            .bind = bind_in_top_k,
            .splits = [](const Binding& b) {
              std::vector<RowSplit> splits = split_unless_vector(b);
              splits[0].inputs[1] = RowSplit::kRows;
              return splits;
            }};
  if (k_is_input) def.inputs.push_back({"k", "T", kIndices});
  return def;
}

/// Reverses the order of numbers, and is its own inverse. Negating the least integer would wrap.
Tensor mirrored(const Tensor& x) {
  if (x.dtype().is_floating()) return -x;
  return (x.dtype() == uint8 ? UINT8_MAX : -1) - x;
}

nn::TopK sorted(const Input& values, const SortOptions& options) {
  const bool ascending = options.direction == "ASCENDING";
  require_of_call(ascending || options.direction == "DESCENDING",
                  "a sort's direction is ASCENDING or DESCENDING, not ", options.direction);
  Tensor x = swap_with_last_axis(convert_to_tensor(values), options.axis);
  if (ascending) x = mirrored(x);
  const auto [largest, indices] = nn::top_k(x, shape(x)[-1]);
  return {swap_with_last_axis(ascending ? mirrored(largest) : largest, options.axis),
          swap_with_last_axis(indices, options.axis)};
}

}  // namespace

void add_ranking_ops(OpTable& table) {
  table.add(arg_extreme_op("ArgMax", Fold::kMax));
  table.add(arg_extreme_op("ArgMin", Fold::kMin));
  table.add({.name = "TopKV2",
             .inputs = {{"input", "T", kNumbers}, {"k", "", int32}},
             .infer = infer_top_k,
             .gradient = top_k_gradient,
             .bind = bind_top_k,
             .splits = split_unless_vector});
  table.add(in_top_k_op("InTopK", false));
  table.add(in_top_k_op("InTopKV2", true));
}

Tensor argmax(const Input& input, const ArgOptions& options) {
  return apply_arg_extreme("ArgMax", input, options);
}

Tensor argmin(const Input& input, const ArgOptions& options) {
  return apply_arg_extreme("ArgMin", input, options);
}

Tensor arg_max(const Input& input, const ArgOptions& options) { return argmax(input, options); }

Tensor arg_min(const Input& input, const ArgOptions& options) { return argmin(input, options); }

Tensor sort(const Input& values, const SortOptions& options) {
  const OpScope scope(options.name, "sort", {values});
  return sorted(values, options).values;
}

Tensor argsort(const Input& values, const SortOptions& options) {
  const OpScope scope(options.name, "argsort", {values});
  return sorted(values, options).indices;
}

nn::TopK nn::top_k(const Input& input, const TopKOptions& options) {
  const Operation op =
      add_op("TopKV2", {input, options.k}, {{"sorted", options.sorted}}, options.name);
  return {op.output(0), op.output(1)};
}

Tensor nn::in_top_k(const Input& predictions, const Input& targets, const Input& k,
                    const std::string& name) {
  const OpScope scope(name, "in_top_k", {predictions, targets, k});
  return apply_op("InTopKV2", {predictions, targets, k});
}

}  // namespace sluice
