// Ops that make a tensor from a few numbers.

#include <array>
#include <cmath>
#include <concepts>
#include <cstring>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/kernels/elementwise.h"
#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

using namespace array_ops;

void infer_fill(Inference& c) {
  require_rank(c, 1, 0, "value");
  c.output(c.dtype(1), c.as_shape(0));
}

void fill_gradient(Backward& b) {
  b.set(1, [&] { return reduce_sum(b.grad()); });
}

template <class T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "delta must not be 0");
  require(delta > 0 ? start <= limit : start >= limit, "a range cannot go from ", start, " to ",
          limit, " in steps of ", delta);
  require(std::abs((static_cast<double>(limit) - start) / delta) <= kMaxTensorBytes,
          "the range from ", start, " to ", limit, " in steps of ", delta, " is too long");
  if constexpr (std::is_integral_v<T>) {
    // Unsigned, because the distance between two int64s may not fit in a third.
    const uint64_t sign = delta > 0 ? 1 : -1;
    const uint64_t distance = (static_cast<uint64_t>(limit) - start) * sign;
    return distance == 0 ? 0 : (distance - 1) / (delta * sign) + 1;
  } else {
    return static_cast<int64_t>(std::ceil((limit - start) / delta));
  }
}

template <class Visitor>
auto visit_signed(DType dtype, const Visitor& visitor) {
  return visit_among<float, double, int32_t, int64_t>(dtype, visitor);
}

void infer_range(Inference& c) {
  require_rank(c, 0, 0, "start");
  require_rank(c, 1, 0, "limit");
  require_rank(c, 2, 0, "delta");
  const Array* start = c.value(0);
  const Array* limit = c.value(1);
  const Array* delta = c.value(2);
  int64_t length = None;
  if (start && limit && delta) {
    length = visit_signed(c.dtype(0), [&]<class T>() {
      return range_length(*start->data<T>(), *limit->data<T>(), *delta->data<T>());
    });
  }
  c.output(c.dtype(0), {length});
}

// Floats are multiplied out, since adding up the steps would drift.
template <std::floating_point T>
void write_progression(const KernelArgs& args, int64_t length, double start, double step) {
  const kernels::BlockLoop loop = kernels::progression_loop(dtype_of<T>);
  const std::array<const void*, 2> operands{&start, &step};
  args.workers.for_ranges(length, kernels::kCopyGrainBytes / sizeof(T), [&](Range share, int) {
    loop(operands.data(), args.out<T>() + share.begin, share.size(),
         static_cast<double>(share.begin));
  });
}

template <std::integral T>
void write_progression(const KernelArgs& args, int64_t length, T start, T step) {
  using Wrapping = std::make_unsigned_t<T>;
  T* out = args.out<T>();
  args.workers.for_ranges(length, kernels::kCopyGrainBytes / sizeof(T), [=](Range share, int) {
    // A fixed count is what the compiler can vectorise.
    constexpr int kBatch = 16;
    const Wrapping delta = step;
    Wrapping next = start + static_cast<Wrapping>(share.begin) * delta;
    int64_t i = share.begin;
    for (; i + kBatch <= share.end; i += kBatch) {
      for (int j = 0; j < kBatch; ++j, next += delta) out[i + j] = static_cast<T>(next);
    }
    for (; i < share.end; ++i, next += delta) out[i] = static_cast<T>(next);
  });
}

Kernel bind_range(const Binding& c) {
  return visit_signed(c.dtype(0), [length = c.output_size()]<class T>() -> Kernel {
    return {[length](const KernelArgs& args) {
      write_progression<T>(args, length, *args.in<T>(0), *args.in<T>(2));
    }};
  });
}

void infer_linspace(Inference& c) {
  require_rank(c, 0, 0, "start");
  require_rank(c, 1, 0, "stop");
  const auto num = scalar_input(c, 2, "num");
  require(num.value_or(1) > 0, "num must be positive, but is ", num.value_or(1));
  c.output(c.dtype(0), {num.value_or(None)});
}

Kernel bind_linspace(const Binding& c) {
  return visit_floats(c.dtype(0), [last = c.output_size() - 1]<class T>() -> Kernel {
    return {[last](const KernelArgs& args) {
      const double start = *args.in<T>(0);
      const double stop = *args.in<T>(1);
      write_progression<T>(args, last, start, (stop - start) / std::max<int64_t>(last, 1));
      args.out<T>()[last] = static_cast<T>(last == 0 ? start : stop);
    }};
  });
}

void infer_one_hot(Inference& c) {
  const auto depth = scalar_input(c, 1, "depth");
  require(depth.value_or(0) >= 0, "depth must not be negative, but is ", depth.value_or(0));
  require_rank(c, 2, 0, "on_value");
  require_rank(c, 3, 0, "off_value");
  Shape shape = c.shape(0);
  shape.insert(c.attr<int64_t>("axis", -1), depth.value_or(None));
  c.output(c.dtype(2), shape);
}

int one_hot_axis(const Binding& c) {
  return c.output_shape().index_of(c.attr<int64_t>("axis", -1));
}

Kernel bind_one_hot(const Binding& c) {
  const int64_t outer = c.shape(0).slice(0, one_hot_axis(c)).num_elements();
  const int64_t inner = c.shape(0).slice(one_hot_axis(c)).num_elements();
  const int64_t depth = c.output_shape()[one_hot_axis(c)];
  const int64_t bytes = c.output_dtype().size();
  return visit_among<int32_t, int64_t, uint8_t>(c.dtype(0), [&]<class T>() -> Kernel {
    return {[=, all_off = fill_kernel(c, 3).run](const KernelArgs& args) {
      all_off(args);
      const T* indices = args.in<T>(0);
      const std::byte* on = args.in(2);
      std::byte* out = args.out();
      // In the same shares as the filling, so that each thread finds its rows in its own cache.
      const int64_t grain = kernels::kCopyGrainBytes / (depth * inner * bytes);
      args.workers.for_ranges(outer, grain, [=](Range rows, int) {
        kernels::with_row_bytes(bytes, [=](auto size) {
          const auto turn_on = [=](int64_t row, int64_t i) {
            const int64_t hot = indices[row * inner + i];
            if (hot >= 0 && hot < depth)
              kernels::copy_bytes(out + ((row * depth + hot) * inner + i) * size, on, size);
          };
          for (int64_t row = rows.begin; row < rows.end; ++row) {
            turn_on(row, 0);  // Usually the only one.
            for (int64_t i = 1; i < inner; ++i) turn_on(row, i);
          }
        });
      });
    }};
  });
}

Array one_of(DType dtype) { return Array(1).astype(dtype); }

// TensorFlow's `zeros` and `ones`: a constant if small, so that imported names line up with ours.
Tensor filled(const Input& shape, const Array& value, const OpScope& scope) {
  constexpr int64_t kLargestConstant = 999;
  if (!shape.is_host()) {
    const Tensor sizes = shape.to_tensor(int32);
    return fill(sizes.shape().rank() == 0 ? reshape(sizes, {1}) : sizes, value, scope.name());
  }
  const Array sizes = shape.to_array(int64).reshape({None});
  const Ints dims = sizes.to_vector<int64_t>();
  if (std::ranges::any_of(dims, [](int64_t size) { return size < 0; })) {
    fail("every size must be known and none negative, but the shape is ", sizes);
  }
  if (Shape(dims).num_elements() > kLargestConstant) return fill(dims, value, scope.name());
  return Input(evaluate_op(get_op("Fill"), {sizes, value})[0]).to_tensor({}, scope.name());
}

}  // namespace

void add_creation_ops(OpTable& table) {
  constexpr DTypes kSigned = kFloats | kIndices;
  table.add({.name = "Fill",
             .inputs = {{"dims", "index_type", kIndices}, {"value", "T"}},
             .infer = infer_fill,
             .gradient = fill_gradient,
             .bind = [](const Binding& c) { return fill_kernel(c, 1); },
             .splits = [](const Binding& c) { return split_rows_if(true, c, {}); }});
  table.add({.name = "Range",
             .inputs = {{"start", "Tidx", kSigned},
                        {"limit", "Tidx", kSigned},
                        {"delta", "Tidx", kSigned}},
             .infer = infer_range,
             .gradient = no_gradient,
             .bind = bind_range});
  table.add({.name = "LinSpace",
             .inputs = {{"start", "T", kFloats}, {"stop", "T", kFloats}, {"num", "Tidx", kIndices}},
             .infer = infer_linspace,
             .gradient = no_gradient,
             .bind = bind_linspace});
  table.add({.name = "OneHot",
             .inputs = {{"indices", "TI", kIndices | uint8},
                        {"depth", "", int32},
                        {"on_value", "T"},
                        {"off_value", "T"}},
             .infer = infer_one_hot,
             .gradient = no_gradient,
             .bind = bind_one_hot,
             .splits = [](const Binding& c) { return split_rows_if(one_hot_axis(c) != 0, c); }});
}

Tensor fill(const Input& dims, const Input& value, const std::string& name) {
  return apply_op("Fill", {dims, value}, {}, name);
}

Tensor zeros(const Input& shape, DType dtype, const std::string& name) {
  return filled(shape, Array::zeros(dtype, {}), OpScope(name, "zeros", {shape}));
}

Tensor ones(const Input& shape, DType dtype, const std::string& name) {
  return filled(shape, one_of(dtype), OpScope(name, "ones", {shape}));
}

Tensor zeros_like(const Input& tensor, DType dtype, const std::string& name) {
  const OpScope scope(name, "zeros_like", {tensor});
  const Tensor like = tensor.to_tensor();
  const Array zero = Array::zeros(dtype.is_valid() ? dtype : like.dtype(), {});
  if (like.shape().is_fully_defined()) return filled(like.shape(), zero, scope);
  if (zero.dtype() != like.dtype() || zero.dtype() == string) {
    return filled(shape(like), zero, scope);
  }
  return apply_op("ZerosLike", {like}, {}, scope.name());
}

Tensor ones_like(const Input& tensor, DType dtype, const std::string& name) {
  const OpScope scope(name, "ones_like", {tensor});
  return fill(shape(tensor), one_of(dtype.is_valid() ? dtype : tensor.dtype()), scope.name());
}

Tensor eye(const Input& num_rows, const EyeOptions& options) {
  const OpScope scope(options.name, "eye", {num_rows, options.num_columns, options.batch_shape});
  const Input& num_columns = options.num_columns.is_given() ? options.num_columns : num_rows;
  Input sizes = {num_rows, num_columns};
  if (options.batch_shape.is_given()) sizes = concat({options.batch_shape, sizes}, 0);
  return matrix_band_part(ones(sizes, options.dtype), 0, 0, scope.name());
}

Tensor range(const Input& start, const Input& limit, const Input& delta, DType dtype,
             const std::string& name) {
  const OpScope scope(name, "range", {start, limit, delta});
  std::vector<Input> inputs{limit.is_given() ? start : 0, limit.is_given() ? limit : start,
                            delta.is_given() ? delta : 1};
  if (!dtype.is_valid()) {
    for (const DType narrowest_first : {int32, int64, float32, float64}) {
      if (std::ranges::count(inputs, narrowest_first, &Input::dtype) > 0) dtype = narrowest_first;
    }
  }
  for (Input& input : inputs) {
    input = input.is_host() ? Input(input.to_array(dtype)) : Input(cast(input, dtype));
  }
  return apply_op("Range", inputs, {}, scope.name());
}

Tensor linspace(const Input& start, const Input& stop, const Input& num, const std::string& name) {
  return apply_op("LinSpace", {start, stop, num}, {}, name);
}

Tensor one_hot(const Input& indices, const Input& depth, const OneHotOptions& options) {
  const OpScope scope(options.name, "one_hot",
                      {indices, depth, options.on_value, options.off_value});
  const Input& on = options.on_value;
  const Input& off = options.off_value;
  DType dtype = options.dtype;
  if (!dtype.is_valid()) {
    dtype = on.is_given() && off.is_given() ? Input{on, off}.dtype()
            : on.is_given()                 ? on.dtype()
            : off.is_given()                ? off.dtype()
                                            : float32;
  }
  const Tensor on_value = convert_to_tensor(on.is_given() ? on : one_of(dtype), dtype, "on_value");
  const Tensor off_value =
      convert_to_tensor(off.is_given() ? off : Array::zeros(dtype, {}), dtype, "off_value");
  return apply_op("OneHot", {indices, depth, on_value, off_value}, {{"axis", options.axis}},
                  scope.name());
}

Tensor one_hot(const Input& indices, const Input& depth, const Input& on_value,
               const Input& off_value) {
  return one_hot(indices, depth, {.on_value = on_value, .off_value = off_value});
}

Tensor sequence_mask(const Input& lengths, const Input& maxlen, DType dtype,
                     const std::string& name) {
  const OpScope scope(name, "SequenceMask", {lengths, maxlen});
  const Tensor ends = lengths.to_tensor();
  const Tensor places = range(maxlen.is_given() ? maxlen : maximum(reduce_max(ends), 0));
  return cast(less(places, cast(expand_dims(ends, -1), places.dtype())), dtype);
}

}  // namespace sluice
