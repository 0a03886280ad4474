// Ops that surround a tensor with a border, or clear part of it.

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice {
namespace {

using namespace array_ops;

// Calls `resize(size, before, after)` on each axis of input 0, for the size of the output there.
void infer_padded(Inference& c, const std::function<int64_t(int64_t, int64_t, int64_t)>& resize) {
  const Shape input = shape_with_entry_per_axis(c, 1, "paddings", 2);
  require(c.shape(1).is_compatible_with({None, 2}),
          "paddings must have two columns, but has shape ", c.shape(1));
  Shape shape = Shape::of_rank(input.rank());
  if (const auto paddings = c.ints(1)) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      const int64_t before = (*paddings)[2 * axis];
      const int64_t after = (*paddings)[2 * axis + 1];
      require(before >= 0 && after >= 0, "paddings must not be negative, but are ", before, " and ",
              after, " on axis ", axis);
      if (input[axis] != None) shape.set(axis, resize(input[axis], before, after));
    }
  }
  c.output(c.dtype(0), shape);
}

int64_t padded_size(int64_t size, int64_t before, int64_t after) {
  return add_sizes(size, add_sizes(before, after));
}

void infer_pad(Inference& c) {
  if (c.num_inputs() > 2) require_rank(c, 2, 0, "constant_values");
  infer_padded(c, padded_size);
}

// Where the input starts in the output.
Ints corner_of(const Ints& paddings) {
  Ints corner(paddings.size() / 2);
  for (size_t axis = 0; axis < corner.size(); ++axis) corner[axis] = paddings[2 * axis];
  return corner;
}

// Peels the border off axis by axis, so that no element is written twice.
Kernel bind_pad(const Binding& c) {
  const int filler = c.num_inputs() > 2 ? 2 : Move::kZero;
  const Ints inner_corner = corner_of(c.ints(1));
  const Shape& whole = c.output_shape();
  Ints corner(whole.rank());
  Shape box = whole;
  std::vector<Move> moves;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const auto narrow_to = [&](int64_t begin, int64_t end) {
      corner[axis] = begin;
      box.set(axis, end - begin);
      return box_view(whole, corner, box);
    };
    const int64_t begin = inner_corner[axis];
    const int64_t end = begin + c.shape(0)[axis];
    for (const StridedView& border : {narrow_to(0, begin), narrow_to(end, whole[axis])}) {
      moves.push_back({filler, repeated_view(border.dims), border});
    }
    narrow_to(begin, end);
  }
  moves.push_back({0, StridedView::dense(box), box_view(whole, corner, box)});
  return moves_kernel(c.dtype(0), moves);
}

void pad_gradient(Backward& b) {
  const Tensor& paddings = b.input(1);
  Tensor inner =
      slice(b.grad(), paddings[{all, 0}], shape(b.input(0), {.out_type = paddings.dtype()}));
  b.set(0, [&] { return inner; });
  if (b.num_inputs() > 2) b.set(2, [&] { return reduce_sum(b.grad() - pad(inner, paddings)); });
}

// The gradient of slices that cover a tensor, such as its time steps, is a sum of paddings that
// don't overlap. Concatenating costs one pass over the result instead of one for each slice.
bool concatenate_summed_pads(Flow& flow, Step& step) {
  Step* sum = step.output()->sole_user();
  if (!sum || !(sum->is("AddN") || sum->is("Add") || sum->is("AddV2"))) return false;
  const Shape& whole = sum->output()->shape;
  if (step.output()->shape != whole) return false;
  const int axis = std::ranges::mismatch(whole, step.inputs[0]->shape).in1 - whole.begin();

  std::vector<std::pair<int64_t, Value*>> by_start;
  for (const Value* term : sum->inputs) {
    const Step* pad = term->made_by("Pad");
    if (!pad || term->shape != whole) return false;
    Shape stretched = pad->inputs[0]->shape;
    stretched.set(axis, whole[axis]);
    if (stretched != whole) return false;
    by_start.emplace_back(constant_ints(*pad, 1)[2 * axis], pad->inputs[0]);
  }
  std::ranges::stable_sort(by_start, {}, &std::pair<int64_t, Value*>::first);
  std::vector<Value*> pieces;
  int64_t covered = 0;
  for (const auto& [start, piece] : by_start) {
    if (start != covered) return false;
    covered += piece->shape[axis];
    pieces.push_back(piece);
  }
  return covered == whole[axis] && replace_output(flow, *sum, add_concat(flow, pieces, axis));
}

// A reflection skips the edge element, and a symmetric border repeats it.
int64_t skipped_edge(const Attrs& attrs) {
  const auto& mode = attrs.get<std::string>("mode");
  require(mode == "REFLECT" || mode == "SYMMETRIC",
          "mode must be CONSTANT, REFLECT or SYMMETRIC, but is '", mode, "'");
  return mode == "REFLECT" ? 1 : 0;
}

void check_mirrors(int64_t size, int64_t widest, int64_t skipped) {
  require(widest == 0 || widest <= size - skipped, "an axis of size ", size,
          " is too short to mirror into a padding of ", widest);
}

void infer_mirror_pad(Inference& c) {
  infer_padded(c, [skipped = skipped_edge(c.attrs())](int64_t size, int64_t before, int64_t after) {
    check_mirrors(size, std::max(before, after), skipped);
    return padded_size(size, before, after);
  });
}

void infer_mirror_pad_grad(Inference& c) {
  infer_padded(c, [skipped = skipped_edge(c.attrs())](int64_t size, int64_t before, int64_t after) {
    const int64_t inner = size - add_sizes(before, after);
    check_mirrors(inner, std::max(before, after), skipped);
    return inner;
  });
}

Value* add_mirrored(Flow& flow, Value* input, int axis, int64_t begin, int64_t size) {
  return flow.add("ReverseV2",
                  {add_slice(flow, input, axis, begin, size), flow.constant(Ints{axis})});
}

void lower_mirror_pad(Flow& flow, Step& step) {
  const Ints paddings = constant_ints(step, 1);
  const int64_t skipped = skipped_edge(step.attrs);
  Value* x = step.inputs[0];
  for (int axis = x->shape.rank() - 1; axis >= 0; --axis) {
    const int64_t before = paddings[2 * axis];
    const int64_t after = paddings[2 * axis + 1];
    std::vector<Value*> pieces;
    if (before > 0) pieces.push_back(add_mirrored(flow, x, axis, skipped, before));
    pieces.push_back(x);
    if (after > 0) {
      pieces.push_back(add_mirrored(flow, x, axis, x->shape[axis] - skipped - after, after));
    }
    x = add_concat(flow, pieces, axis);
  }
  replace_output(flow, step, x);
}

struct Border {
  // The unpadded elements that it mirrors.
  Range onto;
  // Where it ends among the padded ones.
  int64_t end;
};

// Folds each border back onto the elements that it mirrored.
void lower_mirror_pad_grad(Flow& flow, Step& step) {
  const Ints paddings = constant_ints(step, 1);
  const int64_t skipped = skipped_edge(step.attrs);
  Value* x = step.inputs[0];
  for (int axis = 0; axis < x->shape.rank(); ++axis) {
    const int64_t before = paddings[2 * axis];
    const int64_t after = paddings[2 * axis + 1];
    const int64_t size = step.output()->shape[axis];
    const std::array borders{
        Border{{skipped, skipped + before}, before},
        Border{{size - skipped - after, size - skipped}, before + size + after}};
    std::set<int64_t> cuts{0, size};
    for (const auto& [onto, end] : borders) {
      if (onto.size() > 0) cuts.insert({onto.begin, onto.end});
    }
    std::vector<Value*> pieces;
    for (int64_t first = 0; const int64_t last : cuts | std::views::drop(1)) {
      Value* piece = add_slice(flow, x, axis, before + first, last - first);
      for (const auto& [onto, end] : borders) {
        if (first < onto.begin || last > onto.end) continue;
        piece = flow.add(
            "Add", {piece, add_mirrored(flow, x, axis, end - (last - onto.begin), last - first)});
      }
      pieces.push_back(piece);
      first = last;
    }
    if (!pieces.empty()) x = add_concat(flow, pieces, axis);
  }
  replace_output(flow, step, x);
}

void infer_band_part(Inference& c) {
  require_rank_at_least(c.shape(0), 2, "the input");
  require_rank(c, 1, 0, "num_lower");
  require_rank(c, 2, 0, "num_upper");
  infer_like_input(c);
}

Kernel bind_band_part(const Binding& c) {
  const int64_t rows = c.shape(0)[-2];
  const int64_t columns = c.shape(0)[-1];
  const int64_t bytes = c.dtype(0).size();
  return {[=, all_rows = c.size(0) / columns, dtype = c.dtype(1),
           clear = fill_kernel(c, Move::kZero).run](const KernelArgs& args) {
    const auto width = [&](int input, int64_t widest) {
      const int64_t given = index_input(args, input, dtype)[0];
      return given < 0 ? widest : std::min(given, widest);
    };
    const int64_t lower = width(1, rows);
    const int64_t upper = width(2, columns);
    clear(args);
    for (int64_t row = 0; row < all_rows; ++row) {
      const int64_t begin = std::max<int64_t>(row % rows - lower, 0);
      const int64_t end = std::min(row % rows + upper + 1, columns);
      const int64_t at = (row * columns + begin) * bytes;
      if (begin < end) kernels::copy_bytes(args.out() + at, args.in(0) + at, (end - begin) * bytes);
    }
  }};
}

}  // namespace

void add_pad_ops(OpTable& table) {
  const Arg input{"input", "T"};
  const Arg paddings{"paddings", "Tpaddings", kIndices};
  OpDef pad{.name = "Pad",
            .inputs = {input, paddings},
            .infer = infer_pad,
            .gradient = pad_gradient,
            .bind = bind_pad,
            .splits = [](const Binding& c) { return split_rows_if(true, c); },
            .simplify =
                [](Flow& flow, Step& step) {
                  return drop_if_same_shape(flow, step) || concatenate_summed_pads(flow, step);
                }};
  table.add(pad);
  pad.name = "PadV2";
  pad.inputs.push_back({"constant_values", "T"});
  table.add(pad);
  table.add({.name = "MirrorPad",
             .inputs = {input, paddings},
             .infer = infer_mirror_pad,
             .gradient = gradient_is("MirrorPadGrad"),
             .lower = lower_mirror_pad});
  table.add({.name = "MirrorPadGrad",
             .inputs = {{"input", "T", kNumbers}, paddings},
             .infer = infer_mirror_pad_grad,
             .gradient = gradient_is("MirrorPad"),
             .lower = lower_mirror_pad_grad});
  table.add(
      {.name = "MatrixBandPart",
       .inputs = {input, {"num_lower", "Tindex", kIndices}, {"num_upper", "Tindex", kIndices}},
       .infer = infer_band_part,
       .gradient = gradient_is("MatrixBandPart"),
       .bind = bind_band_part,
       .splits = [](const Binding& c) { return split_rows_if(c.shape(0).rank() > 2, c); }});
}

Tensor pad(const Input& tensor, const Input& paddings, const PadOptions& options) {
  const std::string mode = absl::AsciiStrToUpper(options.mode);
  if (mode != "CONSTANT") {
    return apply_op("MirrorPad", {tensor, paddings}, {{"mode", mode}}, options.name);
  }
  if (!options.constant_values.is_given()) {
    return apply_op("Pad", {tensor, paddings}, {}, options.name);
  }
  return apply_op("PadV2", {tensor, paddings, options.constant_values}, {}, options.name);
}

Tensor matrix_band_part(const Input& input, const Input& num_lower, const Input& num_upper,
                        const std::string& name) {
  return apply_op("MatrixBandPart", {input, num_lower, num_upper}, {}, name);
}

}  // namespace sluice
