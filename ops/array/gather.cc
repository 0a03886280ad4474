// Ops that read or write the places that a tensor of indices names.

#include <array>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/kernels/elementwise.h"
#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

using namespace array_ops;

int64_t batch_dims_of(const Attrs& attrs, const Shape& indices) {
  const int64_t given = attrs.get<int64_t>("batch_dims", 0);
  const int most = indices.has_rank() ? indices.rank() : kMaxRank;
  require(given >= -std::max(indices.rank(), 0) && given <= most, "batch_dims is ", given,
          ", but indices has shape ", indices);
  return given < 0 ? given + indices.rank() : given;
}

// Only GatherV2 has an input for the axis. The others use the first that is not a batch axis.
void infer_gather(Inference& c) {
  const Shape& params = c.shape(0);
  const Shape& indices = c.shape(1);
  const int batch_dims = batch_dims_of(c.attrs(), indices);
  const auto given_axis = c.num_inputs() > 2 ? scalar_input(c, 2, "axis") : batch_dims;
  if (!params.has_rank() || !indices.has_rank()) {
    c.output(c.dtype(0), Shape::unknown());
    return;
  }
  require(params.rank() > batch_dims, "params has shape ", params, ", with no axis to gather from");
  if (!given_axis) {
    c.output(c.dtype(0), Shape::of_rank(params.rank() + indices.rank() - batch_dims - 1));
    return;
  }
  const int axis = params.index_of(*given_axis);
  const Shape batch = indices.slice(0, batch_dims);
  require(axis >= batch_dims && batch.is_compatible_with(params.slice(0, batch_dims)), "params ",
          params, " and indices ", indices, " must share ", batch_dims, " sizes before axis ",
          axis);
  require(params[axis] != 0 || indices.num_elements() <= 0, "cannot gather from axis ", axis,
          " of ", params, ", which is empty");
  c.output(c.dtype(0), params.slice(0, axis)
                           .concatenate(indices.slice(batch_dims))
                           .concatenate(params.slice(axis + 1)));
}

int gather_axis(const Binding& c) {
  return c.num_inputs() > 2 ? c.shape(0).index_of(c.ints(2)[0])
                            : batch_dims_of(c.attrs(), c.shape(1));
}

Kernel bind_gather(const Binding& c) {
  const Shape& params = c.shape(0);
  const int batch_dims = batch_dims_of(c.attrs(), c.shape(1));
  const int axis = gather_axis(c);
  const kernels::GatherSizes sizes{
      .batches = params.slice(0, batch_dims).num_elements(),
      .tables = params.slice(batch_dims, axis).num_elements(),
      .rows = params[axis],
      .picks = c.shape(1).slice(batch_dims).num_elements(),
      .row_bytes = static_cast<int64_t>(byte_size(c.dtype(0), params.slice(axis + 1)))};
  return {[sizes, count = c.size(1), dtype = c.dtype(1)](const KernelArgs& args) {
    const auto indices = index_input(args, 1, dtype);
    if (const int64_t bad = find_bad_index(indices, count, sizes.rows); bad >= 0) {
      fail("indices holds ", indices[bad], ", which is not in [0, ", sizes.rows, ")");
    }
    gather_rows(sizes, args.in(0), indices, args.out(), args.workers);
  }};
}

std::vector<RowSplit> gather_splits(const Binding& c) {
  if (batch_dims_of(c.attrs(), c.shape(1)) > 0) return split_rows_if(true, c, {0, 1});
  return split_rows_if(true, c, {gather_axis(c) == 0 ? 1 : 0});
}

// The gradient of whole rows stays sparse.
Tensor row_gradient(const Tensor& params, const Tensor& indices, const Tensor& grad) {
  const Tensor sizes = shape(params);
  const Tensor count = expand_dims(size(indices), 0);
  return IndexedSlices{.values = reshape(grad, concat({count, sizes[Slice{1}]}, 0)),
                       .indices = reshape(indices, count),
                       .num_rows = sizes[0]}
      .to_tensor();
}

// Sees `params` as tables laid end to end, and sums the gradient into their rows.
Tensor table_gradient(const Tensor& params, const Tensor& indices, const Tensor& grad,
                      const Tensor& axis, int64_t batch_dims) {
  const Tensor sizes = shape(params);
  const Tensor batches = reduce_prod(sizes[Slice{.stop = batch_dims}]);
  const Tensor tables = reduce_prod(sizes[Slice{batch_dims, axis}]);
  const Tensor rows = sizes[axis];
  const Tensor picks = reduce_prod(shape(indices)[Slice{batch_dims}]);
  const Tensor row_size = reduce_prod(sizes[Slice{axis}][Slice{1}]);
  const Tensor first_rows = reshape(range(batches * tables) * rows, {batches, tables, 1});
  const Tensor places = first_rows + reshape(cast(indices, int32), {batches, 1, picks});
  const Tensor values = reshape(grad, {batches, tables, picks, row_size});
  return reshape(apply_op("UnsortedSegmentSum", {values, places, batches * tables * rows}), sizes);
}

void gather_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor& params = b.input(0);
    const int64_t batch_dims = batch_dims_of(b.attrs(), b.input(1).shape());
    const Tensor axis = b.num_inputs() > 2 ? b.input(2) : Input(batch_dims).to_tensor(int32);
    const Array& known = constant_value(axis);
    const bool takes_rows =
        known.has_value() &&
        (params.shape().has_rank() ? params.shape().index_of(known.item<int64_t>()) == 0
                                   : known.item<int64_t>() == 0);
    return takes_rows ? row_gradient(params, b.input(1), b.grad())
                      : table_gradient(params, b.input(1), b.grad(), axis, batch_dims);
  });
}

// The shape of what `indices` pick from a tensor of shape `whole`.
Shape picked_shape(const Shape& whole, const Shape& indices) {
  require(indices.rank() != 0, "indices must have at least one axis, which holds coordinates");
  const int64_t depth = indices[-1];
  if (depth == None || !whole.has_rank()) return Shape::unknown();
  require(depth <= whole.rank(), "indices of shape ", indices, " has more coordinates than ", whole,
          " has axes");
  const Shape places = indices.slice(0, -1);
  require(whole.slice(0, depth).num_elements() != 0 || places.num_elements() <= 0,
          "no index is in range for the shape ", whole);
  return places.concatenate(whole.slice(depth));
}

// Turns the coordinates in one input into rows of a tensor of shape `whole`.
struct Coordinates {
  Coordinates(const Binding& c, int input, const Shape& whole)
      : input(input),
        dtype(c.dtype(input)),
        whole(whole),
        depth(c.shape(input)[-1]),
        count(c.shape(input).slice(0, -1).num_elements()),
        row_size(whole.slice(depth).num_elements()) {}

  // Calls `visit(row, i)` for each place `i` of `share`, in order.
  template <class Visit>
  void for_each(const KernelArgs& args, Range share, Visit visit) const {
    // Listing a batch first leaves a loop in which many reads of the rows can wait at once.
    constexpr int64_t kBatch = 256;
    std::array<int64_t, kBatch> rows;
    for (int64_t first = share.begin; first < share.end; first += kBatch) {
      const Range batch{first, std::min(first + kBatch, share.end)};
      dtype == int64 ? list_rows(args.in<int64_t>(input), batch, rows.data())
                     : list_rows(args.in<int32_t>(input), batch, rows.data());
      for (int64_t i = batch.begin; i < batch.end; ++i) visit(rows[i - first], i);
    }
  }

  template <class Index>
  void list_rows(const Index* indices, Range batch, int64_t* rows) const {
    std::fill_n(rows, batch.size(), 0);
    for (int64_t axis = 0, step = depth; axis < step; ++axis) {
      const int64_t size = whole[axis];
      for (int64_t i = batch.begin; i < batch.end; ++i) {
        const int64_t index = indices[i * step + axis];
        if (index < 0 || index >= size) refuse(indices, i);
        rows[i - batch.begin] = rows[i - batch.begin] * size + index;
      }
    }
  }

  [[noreturn]] void refuse(const void* indices, int64_t i) const {
    fail("indices holds ", Array::wrap(dtype, {count, depth}, indices)[i],
         ", which is outside the shape ", whole);
  }

  int input;
  DType dtype;
  Shape whole;
  int depth;
  int64_t count;
  int64_t row_size;
};

Kernel bind_gather_nd(const Binding& c) {
  const Coordinates places(c, 1, c.shape(0));
  const int64_t bytes = places.row_size * c.dtype(0).size();
  return {[=](const KernelArgs& args) {
    const int64_t grain = kernels::kCopyGrainBytes / std::max<int64_t>(bytes, 64);
    args.workers.for_ranges(places.count, grain, [&](Range share, int) {
      kernels::with_row_bytes(bytes, [&](auto size) {
        places.for_each(args, share,
                        [size, in = args.in(0), out = args.out()](int64_t row, int64_t i) {
                          kernels::copy_bytes(out + i * size, in + row * size, size);
                        });
      });
    });
  }};
}

void gather_nd_gradient(Backward& b) {
  b.set(0, [&] {
    return scatter_nd(b.input(1), b.grad(), shape(b.input(0), {.out_type = b.input(1).dtype()}));
  });
}

void infer_scatter_nd(Inference& c) {
  const Shape whole = c.as_shape(2);
  const Shape expected = picked_shape(whole, c.shape(0));
  require(expected.is_compatible_with(c.shape(1)), "updates has shape ", c.shape(1),
          ", but indices of shape ", c.shape(0), " into ", whole, " need ", expected);
  c.output(c.dtype(1), whole);
}

// For rows that are worth no threads.
template <class T>
Kernel scatter_short_rows(const Coordinates& places, Kernel clear) {
  return {[places, clear = std::move(clear)](const KernelArgs& args) {
    clear.run(args);
    places.for_each(args, {0, places.count},
                    kernels::ShortRowAdder<T>{args.out<T>(), args.in<T>(1), places.row_size});
  }};
}

Kernel bind_scatter_nd(const Binding& c) {
  const Coordinates places(c, 0, c.output_shape());
  const DType dtype = c.dtype(1);
  const int64_t bytes = places.row_size * dtype.size();
  if (bytes < int64_t{kAlignment}) {
    return visit_numbers_and_bool(dtype, [&]<class T>() {
      return scatter_short_rows<T>(places, fill_kernel(c, Move::kZero));
    });
  }
  const kernels::BlockLoop add = kernels::formula_loop(dtype == bool_ ? "LogicalOr" : "Add", dtype);
  return {[=, rows = c.output_size() / places.row_size](const KernelArgs& args) {
    // Threads divide the result's rows, not the indices, since those may repeat.
    args.workers.for_ranges(rows, kernels::kCopyGrainBytes / bytes, [&](Range share, int) {
      std::fill_n(args.out() + share.begin * bytes, share.size() * bytes, std::byte{0});
      places.for_each(args, {0, places.count}, [&](int64_t row, int64_t i) {
        if (row < share.begin || row >= share.end) return;
        const void* const terms[] = {args.out() + row * bytes, args.in(1) + i * bytes};
        add(terms, args.out() + row * bytes, places.row_size, 0);
      });
    });
  }};
}

OpDef gathering(std::string name, std::vector<Arg> inputs) {
  return {.name = std::move(name),
          .inputs = std::move(inputs),
          .traits = kChecksValues,
          .infer = infer_gather,
          .gradient = gather_gradient,
          .bind = bind_gather,
          .splits = gather_splits};
}

}  // namespace

void add_gather_ops(OpTable& table) {
  const Arg params{"params", "Tparams"};
  const Arg indices{"indices", "Tindices", kIndices};
  table.add(gathering("Gather", {params, indices}));
  table.add(gathering("GatherV2", {params, indices, {"axis", "Taxis", kIndices}}));
  table.add(
      gathering("ResourceGather", {{"resource", "dtype", kAnyType, Arg::kVariable}, indices}));
  table.add(
      {.name = "GatherNd",
       .inputs = {params, indices},
       .traits = kChecksValues,
       .infer = [](Inference& c) { c.output(c.dtype(0), picked_shape(c.shape(0), c.shape(1))); },
       .gradient = gather_nd_gradient,
       .bind = bind_gather_nd,
       .splits = [](const Binding& c) { return split_rows_if(c.shape(1).rank() > 1, c, {1}); }});
  table.add(
      {.name = "ScatterNd",
       .inputs = {indices, {"updates", "T", kNumbers | bool_}, {"shape", "Tindices", kIndices}},
       .traits = kChecksValues,
       .infer = infer_scatter_nd,
       .gradient = [](Backward& b) { b.set(1, [&] { return gather_nd(b.grad(), b.input(0)); }); },
       .bind = bind_scatter_nd});
}

Tensor gather(const Input& params, const Input& indices, const GatherOptions& options) {
  Attrs attrs;
  if (options.batch_dims != 0) attrs.set({"batch_dims", options.batch_dims});
  require(options.batch_dims >= 0 || options.axis.is_given(),
          "gather needs an axis when batch_dims is negative");
  const Input axis = options.axis.is_given() ? options.axis : options.batch_dims;
  return apply_op("GatherV2", {params, indices, axis}, attrs, options.name);
}

Tensor gather_nd(const Input& params, const Input& indices, const std::string& name) {
  return apply_op("GatherNd", {params, indices}, {}, name);
}

Tensor scatter_nd(const Input& indices, const Input& updates, const Input& shape,
                  const std::string& name) {
  return apply_op("ScatterNd", {indices, updates, shape}, {}, name);
}

}  // namespace sluice
