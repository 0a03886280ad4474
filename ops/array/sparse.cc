// Ops that take or give a tensor as a list of coordinates and values. Programs meet them inside
// TensorFlow's weighted losses, confusion matrices and older one-hot encodings.

#include <algorithm>
#include <set>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

using namespace array_ops;

void infer_sparse_to_dense(Inference& c) {
  const Shape& indices = c.shape(0);
  const Shape dense = c.as_shape(1);
  require(indices.rank() <= 2, "the indices must have at most two axes, but are ", indices);
  require_rank(c, 3, 0, "default_value");
  if (indices.has_rank()) {
    const Shape one_each{indices.rank() == 0 ? 1 : indices[0]};
    require(c.shape(2).rank() == 0 || c.shape(2).is_compatible_with(one_each), "values of shape ",
            c.shape(2), " don't fit indices of shape ", indices);
    require(dense.is_compatible_with(Shape::of_rank(indices.rank() == 2 ? indices[1] : 1)),
            "indices of shape ", indices, " don't fit a result of shape ", dense);
  }
  c.output(c.dtype(2), dense);
}

Kernel bind_sparse_to_dense(const Binding& c) {
  const int64_t count = c.shape(0).rank() == 0 ? 1 : c.shape(0)[0];
  return {[count, fill = fill_kernel(c, 3), dense = c.output_shape(), index_type = c.dtype(0),
           bytes = c.dtype(2).size(), is_shared = c.shape(2).rank() == 0](const KernelArgs& args) {
    fill.run(args);
    const kernels::IndexReader indices = index_input(args, 0, index_type);
    const std::span sizes(dense.begin(), dense.end());
    kernels::with_row_bytes(bytes, [=, values = args.in(2), out = args.out()](auto size) {
      for (int64_t i = 0, next = 0; i < count; ++i) {
        int64_t place = 0;
        for (const int64_t& limit : sizes) {
          const int64_t index = indices[next++];
          if (index < 0 || index >= limit)
            fail("index ", index, " is out of range for axis ", &limit - sizes.data(), " of ",
                 dense);
          place = place * limit + index;
        }
        kernels::copy_bytes(out + place * size, values + (is_shared ? 0 : i * size), size);
      }
    });
  }};
}

void sparse_to_dense_gradient(Backward& b) {
  const Tensor picked = gather_nd(b.grad(), reshape(b.input(0), {-1, size(b.input(1))}));
  b.set(2, [&] {
    const Tensor values = shape(b.input(2));
    const Tensor axes = range(1 - size(values));  // One value may serve every index.
    return reshape(reduce_sum(picked, axes), values);
  });
  b.set(3, [&] { return reduce_sum(b.grad()) - reduce_sum(picked); });
}

void lower_sparse_add(Flow& flow, Step& step) {
  Value* dense = step.inputs[3];
  Value* sizes = flow.constant(Array(dense->shape.as_list()).convert(step.inputs[0]->dtype));
  Value* scattered = flow.add("ScatterNd", {step.inputs[0], step.inputs[1], sizes});
  replace_output(flow, step, flow.add("Add", {dense, scattered}));
}

void infer_set_operation(Inference& c) {
  const Shape groups = c.shape(0).slice(0, -1);
  require((!c.shape(0).has_rank() || c.shape(0).rank() >= 2) &&
              groups.is_compatible_with(c.shape(1).slice(0, -1)),
          "the sets must have two or more axes and differ only in the last, but are ", c.shape(0),
          " and ", c.shape(1));
  const std::set<std::string> known{"a-b", "b-a", "intersection", "union"};
  const auto& operation = c.attr<std::string>("set_operation");
  require(known.contains(operation), "there is no set operation '", operation, "'");
  c.output(int64, {None, c.shape(0).rank()});
  c.output(c.dtype(0), {None});
  c.output(int64, {c.shape(0).rank()});
}

Ints sorted_members(const Array& row) {
  Ints members = row.to_vector<int64_t>();
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  return members;
}

Ints combine_sets(const std::string& operation, const Array& first, const Array& second) {
  const Ints a = sorted_members(first);
  const Ints b = sorted_members(second);
  Ints members;
  members.reserve(a.size() + b.size());
  const auto out = std::back_inserter(members);
  if (operation == "a-b") std::ranges::set_difference(a, b, out);
  if (operation == "b-a") std::ranges::set_difference(b, a, out);
  if (operation == "intersection") std::ranges::set_intersection(a, b, out);
  if (operation == "union") std::ranges::set_union(a, b, out);
  return members;
}

// Each row along the last axis is a set.
std::vector<Array> combine_rows(const std::string& operation, const Array& a, const Array& b) {
  const Shape groups = a.shape().slice(0, -1);
  const int64_t count = groups.num_elements();
  const Array first = a.astype(int64).reshape({count, a.shape()[-1]});
  const Array second = b.astype(int64).reshape({count, b.shape()[-1]});
  Ints indices;
  Ints values;
  Ints sizes = groups.concatenate({0}).as_list();
  Ints place(a.rank());
  for (int64_t group = 0; group < count; ++group) {
    place.back() = 0;
    for (const int64_t member : combine_sets(operation, first[group], second[group])) {
      indices.insert(indices.end(), place.begin(), place.end());
      values.push_back(member);
      sizes.back() = std::max(sizes.back(), ++place.back());
    }
    for (int axis = groups.rank() - 1; axis >= 0 && ++place[axis] == groups[axis]; --axis) {
      place[axis] = 0;
    }
  }
  return {Array(indices, {std::ssize(values), a.rank()}), Array(values).astype(a.dtype()), sizes};
}

Kernel bind_set_operation(const Binding& c) {
  return on_arrays(c, [operation = c.attr<std::string>("set_operation")](const auto& sets) {
    return combine_rows(operation, sets[0], sets[1]);
  });
}

}  // namespace

void add_sparse_ops(OpTable& table) {
  table.add({.name = "SparseToDense",
             .inputs = {{"sparse_indices", "Tindices", kIndices},
                        {"output_shape", "Tindices", kIndices},
                        {"sparse_values", "T"},
                        {"default_value", "T"}},
             .traits = kChecksValues,
             .infer = infer_sparse_to_dense,
             .gradient = sparse_to_dense_gradient,
             .bind = bind_sparse_to_dense});
  table.add({.name = "SparseTensorDenseAdd",
             .inputs = {{"a_indices", "Tindices", kIndices},
                        {"a_values", "T", kNumbers},
                        {"a_shape", "Tindices", kIndices},
                        {"b", "T", kNumbers}},
             .infer = [](Inference& c) { c.output(c.dtype(3), c.shape(3)); },
             .gradient =
                 [](Backward& b) {
                   b.set(1, [&] { return gather_nd(b.grad(), b.input(0)); });
                   b.set(3, [&] { return b.grad(); });
                 },
             .lower = lower_sparse_add});
  table.add({.name = "DenseToDenseSetOperation",
             .inputs = {{"set1", "T", kIndices | uint8}, {"set2", "T", kIndices | uint8}},
             .traits = kDataDependentShape,
             .infer = infer_set_operation,
             .gradient = no_gradient,
             .bind = bind_set_operation});
}

}  // namespace sluice
