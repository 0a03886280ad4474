#include "sluice/ops/array/support.h"

#include <algorithm>
#include <array>

#include "sluice/core/kernels/copy_bytes.h"

namespace sluice::array_ops {

std::optional<int64_t> scalar_input(Inference& c, int i, std::string_view what) {
  const int64_t count = c.shape(i).num_elements();
  require(count == None || count == 1, what, " must be a scalar, but has shape ", c.shape(i));
  const Array* value = c.value(i);
  return value ? std::optional(value->item<int64_t>()) : std::nullopt;
}

Shape shape_with_entry_per_axis(const OpContext& c, int i, std::string_view what, int rank) {
  const int64_t entries = require_rank(c, i, rank, what)[0];
  const Shape& input = c.shape(0);
  if (!input.has_rank()) return Shape::of_rank(entries);
  require(entries == None || entries == input.rank(), what, " has ", entries,
          " entries, but needs one for each axis of ", input);
  return input;
}

int64_t output_count(const OpContext& c, std::string_view attr) {
  constexpr int64_t kMost = 1 << 16;
  const int64_t count = c.attr<int64_t>(attr);
  require(count >= 0 && count <= kMost, attr, " must be between 0 and ", kMost, ", but is ", count);
  return count;
}

int64_t add_sizes(int64_t a, int64_t b) {
  if (a == None || b == None) return None;
  require(a <= INT64_MAX - b, "the sum of the sizes ", a, " and ", b, " is too large");
  return a + b;
}

int64_t multiply_sizes(int64_t a, int64_t b) { return Shape{a, b}.num_elements(); }

Ints inverse_of(const Ints& perm) {
  Ints inverse(perm.size());
  invert<int64_t>(perm, inverse.data());
  return inverse;
}

std::optional<KnownInts> known_ints(const TensorInfo& tensor) {
  constexpr int64_t kLongest = 64;
  if (!kIndices.contains(tensor.dtype) || tensor.shape.rank() > 1) return std::nullopt;
  const int64_t length = tensor.shape.num_elements();
  if (length == None || length > kLongest) return std::nullopt;
  KnownInts elements(length);
  if (tensor.value.has_value()) {
    std::ranges::copy(tensor.value.to_vector<int64_t>(), elements.begin());
  } else if (tensor.partial_value && tensor.partial_value->rank() == length) {
    for (int i = 0; i < length; ++i) {
      if ((*tensor.partial_value)[i] != None) elements[i] = (*tensor.partial_value)[i];
    }
  }
  return elements;
}

void set_known_ints(TensorInfo& tensor, const KnownInts& elements) {
  if (tensor.shape.rank() > 1) return;
  Ints values;
  values.reserve(elements.size());
  for (const auto& element : elements) values.push_back(element.value_or(None));
  if (std::ranges::all_of(elements, [](const auto& element) { return element.has_value(); })) {
    tensor.value = Array(values, tensor.shape).convert(tensor.dtype);
  } else if (values.size() <= kMaxRank) {
    // A partial value is a shape, which has no way to hold a negative number.
    for (int64_t& value : values) value = std::max(value, None);
    tensor.partial_value = Shape(values);
  }
}

kernels::IndexReader index_input(const KernelArgs& args, int i, DType dtype) {
  return {args.in(i), dtype == int64};
}

StridedView box_view(const Shape& whole, const Ints& begin, const Shape& size) {
  StridedView view = StridedView::dense(whole);
  view.dims = size;
  for (int axis = 0; axis < whole.rank(); ++axis) view.offset += begin[axis] * view.strides[axis];
  return view;
}

StridedView transposed_view(const Shape& whole, const Ints& perm) {
  const StridedView dense = StridedView::dense(whole);
  StridedView view = dense;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    view.dims.set(axis, whole[perm[axis]]);
    view.strides[axis] = dense.strides[perm[axis]];
  }
  return view;
}

StridedView repeated_view(const Shape& dims) { return {.dims = dims}; }

Kernel moves_kernel(DType dtype, const std::vector<Move>& moves) {
  struct BoundMove {
    int input;
    kernels::StridedCopy copy;
  };
  std::vector<BoundMove> bound;
  int64_t bytes = 0;
  for (const Move& move : moves) {
    if (move.from.dims.num_elements() == 0) continue;
    bound.push_back({move.input, {move.from, move.to, dtype.size()}});
    bytes += bound.back().copy.bytes();
  }
  // Moves whose destinations interleave take turns, so that they find its lines still in the cache.
  constexpr int64_t kBytesInTurn = 64 << 10;
  const bool interleave =
      bound.size() > 1 && !std::ranges::all_of(moves, &StridedView::is_contiguous, &Move::to);
  int64_t turns = interleave ? bytes / (kBytesInTurn * std::ssize(bound)) : 1;
  for (const BoundMove& move : bound) turns = std::min(turns, move.copy.most_even_parts());
  return {[bound = std::move(bound), bytes, turns](const KernelArgs& args) {
    static constexpr std::array<std::byte, sizeof(std::string_view)> kZeroElement{};
    const int parts = args.workers.parts_for(bytes, kernels::kCopyGrainBytes);
    const int turns_each = static_cast<int>(std::max<int64_t>(turns / parts, 1));
    args.workers.run(parts, [&](int part) {
      for (int turn = part * turns_each; turn < (part + 1) * turns_each; ++turn) {
        for (const auto& [input, copy] : bound) {
          copy.run(input == Move::kZero ? kZeroElement.data() : args.in(input), args.out(), turn,
                   parts * turns_each);
        }
      }
    });
  }};
}

Kernel fill_kernel(const Binding& c, int input) {
  const Shape flat{c.output_size()};
  return moves_kernel(c.output_dtype(), {{input, repeated_view(flat), StridedView::dense(flat)}});
}

void run_copy(const kernels::StridedCopy& copy, const std::byte* from, std::byte* to,
              Workers& workers) {
  const int parts = workers.parts_for(copy.bytes(), kernels::kCopyGrainBytes);
  workers.run(parts, [&](int part) { copy.run(from, to, part, parts); });
}

Kernel on_arrays(const Binding& c,
                 std::function<std::vector<Array>(const std::vector<Array>&)> function) {
  std::vector<std::pair<DType, Shape>> types;
  types.reserve(c.num_inputs());
  for (int i = 0; i < c.num_inputs(); ++i) types.emplace_back(c.dtype(i), c.shape(i));
  return {[types, function = std::move(function)](const KernelArgs& args) {
    std::vector<Array> inputs(types.size());
    for (int i = 0; i < std::ssize(types); ++i) {
      inputs[i] = Array::wrap(types[i].first, types[i].second, args.in(i));
    }
    const std::vector<Array> outputs = function(inputs);
    // An output may be a view of an input, whose memory is only borrowed.
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const bool is_view =
          std::ranges::any_of(inputs, [at = outputs[i].bytes()](const Array& input) {
            return !std::less()(at, input.bytes()) &&
                   std::less()(at, input.bytes() + input.nbytes());
          });
      args.set_output(i, is_view ? outputs[i].copy() : outputs[i]);
    }
  }};
}

OpDef walking(OpDef def, StridedView (*walk)(const Binding&)) {
  def.view = [walk](const Binding& c, int) { return walk(c); };
  def.bind = [walk](const Binding& c) {
    const StridedView view = walk(c);
    return moves_kernel(c.dtype(0), {{0, view, StridedView::dense(view.dims)}});
  };
  return def;
}

std::vector<RowSplit> split_rows_if(bool possible, const Binding& c,
                                    const std::vector<int>& cut_inputs) {
  if (!possible || c.output_shape().rank() == 0) return {};
  RowSplit split{std::vector(c.num_inputs(), RowSplit::kWhole), {RowSplit::kRows}};
  for (const int i : cut_inputs) {
    if (c.shape(i).rank() == 0 || c.shape(i)[0] != c.output_shape()[0]) return {};
    split.inputs[i] = RowSplit::kRows;
  }
  return {split};
}

Value* add_slice(Flow& flow, Value* input, const Ints& begin, const Shape& size) {
  if (size == input->shape) return input;
  return flow.add("Slice", {input, flow.constant(begin), flow.constant(size.as_list())});
}

Value* add_slice(Flow& flow, Value* input, int axis, int64_t begin, int64_t size) {
  Ints corner(input->shape.rank());
  corner[axis] = begin;
  Shape sizes = input->shape;
  sizes.set(axis, size);
  return add_slice(flow, input, corner, sizes);
}

Value* add_fill(Flow& flow, const Shape& shape, Value* element) {
  return flow.add("Fill", {flow.constant(shape.as_list()), element});
}

Value* add_concat(Flow& flow, std::vector<Value*> pieces, int axis) {
  if (pieces.size() == 1) return pieces[0];
  pieces.push_back(flow.constant(axis));
  return flow.add("ConcatV2", std::move(pieces));
}

Value* add_transpose(Flow& flow, Value* input, const Ints& perm) {
  if (std::ranges::is_sorted(perm)) return input;
  return flow.add("Transpose", {input, flow.constant(perm)});
}

Value* add_pad(Flow& flow, Value* input, const Ints& begin, const Shape& padded) {
  if (padded == input->shape) return input;
  Ints paddings;
  for (int axis = 0; axis < padded.rank(); ++axis) {
    paddings.push_back(begin[axis]);
    paddings.push_back(padded[axis] - begin[axis] - input->shape[axis]);
  }
  return flow.add("Pad", {input, flow.constant(Array(paddings, {padded.rank(), 2}))});
}

Ints constant_ints(const Step& step, int i) { return step.inputs[i]->value.to_vector<int64_t>(); }

bool replace_output(Flow& flow, Step& step, Value* replacement) {
  flow.replace(step.output(), replacement);
  return true;
}

bool drop_if_same_shape(Flow& flow, Step& step) {
  return step.output()->shape == step.inputs[0]->shape &&
         replace_output(flow, step, step.inputs[0]);
}

std::function<void(Backward&)> gradient_is(const char* op) {
  return [op](Backward& b) {
    b.set(0, [&] {
      std::vector<Input> inputs{b.grad()};
      for (int i = 1; i < b.num_inputs(); ++i) inputs.emplace_back(b.input(i));
      return apply_op(op, inputs, b.attrs().only({"batch_dim", "block_size", "mode", "seq_dim"}));
    });
  };
}

std::vector<Tensor> output_gradients(const Backward& b) {
  std::vector<Tensor> gradients(b.num_outputs());
  for (int i = 0; i < b.num_outputs(); ++i) gradients[i] = b.grad(i);
  return gradients;
}

}  // namespace sluice::array_ops
