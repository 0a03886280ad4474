// NumPy's slicing, and its gradient.

#include <algorithm>
#include <bit>

#include "sluice/ops/array/support.h"

namespace sluice {
namespace {

using namespace array_ops;

// Both ops have `begin`, `end` and `strides` at these places.
constexpr int kBegin = 1;
constexpr int kEnd = 2;
constexpr int kStrides = 3;

int64_t checked_index(int64_t index, const Shape& input, int axis) {
  require(index >= -input[axis] && index < input[axis], "index ", index,
          " is out of range for axis ", axis, " of ", input);
  return index < 0 ? index + input[axis] : index;
}

// What a slice takes from each axis of the tensor that it cuts.
class Cut {
 public:
  Cut(const OpContext& c, const Shape& whole) : whole_(whole) {
    Shape entries = require_rank(c, kBegin, 1, "begin");
    require(
        entries.is_compatible_with(c.shape(kEnd)) && entries.is_compatible_with(c.shape(kStrides)),
        "begin, end and strides must have one length, but have shapes ", entries, ", ",
        c.shape(kEnd), " and ", c.shape(kStrides));
    require(entries[0] <= 32, "a slice can have 32 entries, but has ", entries[0]);
    const auto begin = known_ints(c.input(kBegin));
    const auto end = known_ints(c.input(kEnd));
    const auto strides = known_ints(c.input(kStrides));
    if (whole.has_rank() && begin && end && strides) {
      resolve(c.attrs(), *begin, *end, *strides);
    } else {
      result_ = Shape::unknown();
    }
  }

  /// The shape of the slice, with its new axes and without its indexed ones.
  const Shape& result() const { return result_; }
  /// Whether the place of the slice is known as well as its shape.
  bool is_fixed() const { return result_.is_fully_defined() && late_indices_.empty(); }
  /// Whether it is fixed and skips no elements, so that `begins` and `sizes` describe it.
  bool is_box() const { return is_fixed() && std::ranges::count(steps_, 1) == std::ssize(steps_); }
  const Ints& begins() const { return begins_; }
  const Shape& sizes() const { return sizes_; }
  bool keeps_rows() const { return keeps_rows_; }

  /// Late indices are left at 0.
  StridedView view() const {
    require<errors::InternalError>(result_.is_fully_defined(), "the slice's bounds are unknown");
    StridedView view = box_view(whole_, begins_, sizes_);
    for (int axis = 0; axis < whole_.rank(); ++axis) view.strides[axis] *= steps_[axis];
    return view;
  }

  /// How many elements the indices that only a run knows move the view by.
  int64_t late_offset(kernels::IndexReader begin) const {
    int64_t offset = 0;
    for (const auto& [entry, axis] : late_indices_) {
      offset += checked_index(begin[entry], whole_, axis) * whole_.slice(axis + 1).num_elements();
    }
    return offset;
  }

 private:
  using Bound = std::optional<int64_t>;
  struct LateIndex {
    int entry;
    int axis;
  };

  void resolve(const Attrs& attrs, const KnownInts& begin, const KnownInts& end,
               const KnownInts& strides) {
    const int entries = static_cast<int>(begin.size());
    const auto mask = [&](std::string_view name) -> uint64_t {
      return attrs.get<int64_t>(name, 0) & ((int64_t{1} << entries) - 1);
    };
    const uint64_t ellipses = mask("ellipsis_mask");
    const uint64_t new_axes = mask("new_axis_mask") & ~ellipses;
    const uint64_t indexed = mask("shrink_axis_mask");
    const uint64_t open_begins = mask("begin_mask");
    const uint64_t open_ends = mask("end_mask");
    require(std::popcount(ellipses) <= 1, "a slice can have only one ellipsis");
    const int named_axes = entries - std::popcount(ellipses | new_axes);
    require(named_axes <= whole_.rank(), named_axes, " indices are too many for shape ", whole_);

    for (int entry = 0; entry < entries; ++entry) {
      const uint64_t bit = uint64_t{1} << entry;
      if (ellipses & bit) {
        for (int i = named_axes; i < whole_.rank(); ++i) take_all();
      } else if (new_axes & bit) {
        result_.push_back(1);
      } else if (indexed & bit) {
        take_index(entry, begin[entry]);
      } else if (const Bound step = strides[entry]) {
        require(*step != 0, "the step of entry ", entry, " is 0");
        // An open end is a bound so far out that clamping brings it to the edge.
        const int64_t front = *step > 0 ? INT64_MIN : INT64_MAX;
        const int64_t back = *step > 0 ? INT64_MAX : INT64_MIN;
        take_range(open_begins & bit ? front : begin[entry], open_ends & bit ? back : end[entry],
                   *step);
      } else {
        take_range(std::nullopt, std::nullopt, 1);
      }
    }
    while (sizes_.rank() < whole_.rank()) take_all();
  }

  void take(int64_t begin, int64_t size, int64_t step) {
    begins_.push_back(size == 0 ? 0 : begin);
    sizes_.push_back(size);
    steps_.push_back(size > 1 ? step : 1);
  }

  void take_all() { take_range(0, INT64_MAX, 1); }

  void take_index(int entry, Bound index) {
    const int axis = sizes_.rank();
    if (index && whole_[axis] != None) return take(checked_index(*index, whole_, axis), 1, 1);
    late_indices_.push_back({entry, axis});
    take(0, 1, 1);
  }

  void take_range(Bound begin, Bound end, int64_t step) {
    const int64_t length = whole_[sizes_.rank()];
    int64_t first = 0;
    int64_t size = None;
    if (begin && end && length != None) {
      const int64_t lowest = step > 0 ? 0 : -1;
      const auto clamped = [&](int64_t bound) {
        return std::clamp(bound < 0 ? bound + length : bound, lowest, length + lowest);
      };
      first = clamped(*begin);
      const int64_t distance = clamped(*end) - first;
      const int64_t sign = step > 0 ? 1 : -1;
      size = distance * sign > 0 ? (distance - sign) / step + 1 : 0;
    }
    if (sizes_.rank() == 0) keeps_rows_ = result_.rank() == 0 && step == 1 && size == length;
    take(first, size, step);
    result_.push_back(size);
  }

  Shape whole_;
  Shape result_;
  Ints begins_;
  Shape sizes_;
  Ints steps_;
  std::vector<LateIndex> late_indices_;
  bool keeps_rows_ = false;
};

// Values are asked for only if the shape depends on them, so one plan serves `x[i]` for every `i`.
Cut infer_cut(Inference& c, const Shape& whole) {
  Cut cut(c, whole);
  if (!cut.result().is_fully_defined()) {
    for (const int i : {kBegin, kEnd, kStrides}) c.value(i);
  }
  return cut;
}

void infer_strided_slice(Inference& c) {
  const Cut cut = infer_cut(c, c.shape(0));
  TensorInfo& output = c.output(c.dtype(0), cut.result());
  const auto elements = known_ints(c.input(0));
  if (!elements || !cut.is_fixed()) return;
  const StridedView view = cut.view();
  KnownInts taken(cut.result().num_elements());
  for (int64_t i = 0; i < std::ssize(taken); ++i) {
    taken[i] = (*elements)[view.offset + i * view.strides[0]];
  }
  set_known_ints(output, taken);
}

void infer_strided_slice_grad(Inference& c) {
  const Shape whole = c.as_shape(0);
  const Shape cut = infer_cut(c, whole).result();
  require(cut.is_compatible_with(c.shape(4)), "dy has shape ", c.shape(4), ", but the slice of ",
          whole, " has shape ", cut);
  c.output(c.dtype(4), whole);
}

std::optional<StridedView> strided_slice_view(const Binding& c, int /*output*/) {
  const Cut cut(c, c.shape(0));
  return cut.is_fixed() ? std::optional(cut.view()) : std::nullopt;
}

Kernel bind_strided_slice(const Binding& c) {
  const Cut cut(c, c.shape(0));
  const int64_t bytes = c.dtype(0).size();
  const kernels::StridedCopy copy(cut.view(), StridedView::dense(cut.sizes()), bytes);
  return {[=, dtype = c.dtype(kBegin)](const KernelArgs& args) {
    const int64_t offset = cut.late_offset(index_input(args, kBegin, dtype));
    run_copy(copy, args.in(0) + offset * bytes, args.out(), args.workers);
  }};
}

Kernel bind_strided_slice_grad(const Binding& c) {
  const Cut cut(c, c.output_shape());
  const int64_t bytes = c.output_dtype().size();
  const kernels::StridedCopy copy(StridedView::dense(cut.sizes()), cut.view(), bytes);
  return {[=, dtype = c.dtype(kBegin),
           clear = fill_kernel(c, Move::kZero).run](const KernelArgs& args) {
    const int64_t offset = cut.late_offset(index_input(args, kBegin, dtype));
    clear(args);
    run_copy(copy, args.in(4), args.out() + offset * bytes, args.workers);
  }};
}

// A slice of the batch keeps its step's constants, but not what is only partly known.
std::vector<RowSplit> row_splits(const Binding& c, const Shape& whole, int cut_input) {
  const bool is_constant = c.peek(kBegin) && c.peek(kEnd) && c.peek(kStrides);
  return split_rows_if(is_constant && Cut(c, whole).keeps_rows(), c, {cut_input});
}

Attrs masks_of(const Backward& b) {
  return b.attrs().only(
      {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"});
}

void strided_slice_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor whole = shape(b.input(0), {.out_type = b.input(kBegin).dtype()});
    return apply_op("StridedSliceGrad",
                    {whole, b.input(kBegin), b.input(kEnd), b.input(kStrides), b.grad()},
                    masks_of(b));
  });
}

void strided_slice_grad_gradient(Backward& b) {
  b.set(4, [&] {
    return apply_op("StridedSlice", {b.grad(), b.input(kBegin), b.input(kEnd), b.input(kStrides)},
                    masks_of(b));
  });
}

// Boxes become `Slice` and `Pad`, which have the further rules.
bool simplify_strided_slice(Flow& flow, Step& step) {
  const Cut cut(flow.binding(step), step.inputs[0]->shape);
  if (!cut.is_box()) return false;
  Value* box = add_slice(flow, step.inputs[0], cut.begins(), cut.sizes());
  return replace_output(flow, step, flow.reshape(box, cut.result()));
}

bool simplify_strided_slice_grad(Flow& flow, Step& step) {
  const Shape& whole = step.output()->shape;
  const Cut cut(flow.binding(step), whole);
  if (!cut.is_box()) return false;
  Value* box = flow.reshape(step.inputs[4], cut.sizes());
  return replace_output(flow, step, add_pad(flow, box, cut.begins(), whole));
}

}  // namespace

void add_strided_slice_ops(OpTable& table) {
  const Arg begin{"begin", "Index", kIndices};
  const Arg end{"end", "Index", kIndices};
  const Arg strides{"strides", "Index", kIndices};
  table.add({.name = "StridedSlice",
             .inputs = {{"input", "T"}, begin, end, strides},
             .traits = kChecksValues,
             .infer = infer_strided_slice,
             .gradient = strided_slice_gradient,
             .bind = bind_strided_slice,
             .view = strided_slice_view,
             .splits = [](const Binding& c) { return row_splits(c, c.shape(0), 0); },
             .simplify = simplify_strided_slice});
  table.add({.name = "StridedSliceGrad",
             .inputs = {{"shape", "Index", kIndices}, begin, end, strides, {"dy", "T"}},
             .traits = kChecksValues,
             .infer = infer_strided_slice_grad,
             .gradient = strided_slice_grad_gradient,
             .bind = bind_strided_slice_grad,
             .splits = [](const Binding& c) { return row_splits(c, c.output_shape(), 4); },
             .simplify = simplify_strided_slice_grad});
}

Tensor strided_slice(const Input& input, const Input& begin, const Input& end, const Input& strides,
                     const StridedSliceOptions& options) {
  const Input steps = strides.is_given() ? strides
                      : begin.is_host()  ? Input(Ints(begin.to_array().size(), 1))
                                         : Input(ones_like(begin));
  return apply_op("StridedSlice", {input, begin, end, steps},
                  {{"begin_mask", options.begin_mask},
                   {"end_mask", options.end_mask},
                   {"ellipsis_mask", options.ellipsis_mask},
                   {"new_axis_mask", options.new_axis_mask},
                   {"shrink_axis_mask", options.shrink_axis_mask}},
                  options.name);
}

}  // namespace sluice
