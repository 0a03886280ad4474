// Ops that trade blocks of pixels for channels or examples. Each is a transpose in disguise.

#include <utility>

#include "sluice/ops/array/support.h"
#include "sluice/ops/checks.h"

namespace sluice {
namespace {

using namespace array_ops;

int64_t divide_size(int64_t size, int64_t block, std::string_view what) {
  require(size == None || size % block == 0, what, " is ", size, ", which is not a multiple of ",
          block);
  return size == None ? None : size / block;
}

int64_t block_size(const Attrs& attrs) {
  require_nhwc(attrs);
  const int64_t size = attrs.get<int64_t>("block_size");
  require(size >= 2, "block_size must be at least 2, but is ", size);
  return size;
}

void infer_depth_to_space(Inference& c) {
  const Shape x = require_rank(c, 0, 4, "the input");
  const int64_t block = block_size(c.attrs());
  c.output(c.dtype(0), {x[0], multiply_sizes(x[1], block), multiply_sizes(x[2], block),
                        divide_size(x[3], multiply_sizes(block, block), "the depth")});
}

void infer_space_to_depth(Inference& c) {
  const Shape x = require_rank(c, 0, 4, "the input");
  const int64_t block = block_size(c.attrs());
  c.output(c.dtype(0),
           {x[0], divide_size(x[1], block, "the height"), divide_size(x[2], block, "the width"),
            multiply_sizes(x[3], multiply_sizes(block, block))});
}

// Sees the input as `split` and swaps its third and fourth axes.
void lower_to_swap(Flow& flow, Step& step, const Shape& split) {
  Value* swapped = add_transpose(flow, flow.reshape(step.inputs[0], split), {0, 1, 3, 2, 4});
  replace_output(flow, step, flow.reshape(swapped, step.output()->shape));
}

void lower_depth_to_space(Flow& flow, Step& step) {
  const Shape& x = step.inputs[0]->shape;
  const int64_t block = block_size(step.attrs);
  lower_to_swap(flow, step, {x[0], x[1], x[2], block, x[3] / block});
}

void lower_space_to_depth(Flow& flow, Step& step) {
  const Shape& y = step.output()->shape;
  const int64_t block = block_size(step.attrs);
  lower_to_swap(flow, step, {y[0], y[1], block, y[2], y[3] / block});
}

// The inputs that SpaceToBatchND and BatchToSpaceND share. Margins are paddings or crops.
struct Blocks {
  Blocks(const Ints& sizes, Ints margins) : sizes(sizes), margins(std::move(margins)) {}

  int count() const { return sizes.rank(); }
  int64_t margin(int i) const { return add_sizes(margins[2 * i], margins[2 * i + 1]); }

  Shape sizes;
  Ints margins;
};

// `resize` gives the output's size on the batch axis and the blocked axes.
void infer_blocks(Inference& c, void (*resize)(const Blocks&, Shape&)) {
  const int64_t count = require_rank(c, 1, 1, "block_shape")[0];
  require(c.shape(2).is_compatible_with({count, 2}), "the paddings or crops have shape ",
          c.shape(2), ", but need a pair for each of ", count, " blocked axes");
  const auto sizes = c.ints(1);
  const auto margins = c.ints(2);
  Shape shape = c.shape(0);
  require(!shape.has_rank() || count < shape.rank(), "the input has shape ", shape,
          ", too few axes for a batch and ", count, " blocked ones");
  if (sizes && margins && shape.has_rank()) {
    for (const int64_t size : *sizes) require(size >= 1, "a block cannot have size ", size);
    for (const int64_t size : *margins) require(size >= 0, "a padding or crop cannot be ", size);
    resize({*sizes, *margins}, shape);
  } else {
    shape = Shape::of_rank(shape.rank());
  }
  c.output(c.dtype(0), shape);
}

void resize_to_batch(const Blocks& blocks, Shape& shape) {
  shape.set(0, multiply_sizes(shape[0], blocks.sizes.num_elements()));
  for (int i = 0; i < blocks.count(); ++i) {
    shape.set(i + 1, divide_size(add_sizes(shape[i + 1], blocks.margin(i)), blocks.sizes[i],
                                 "a padded size"));
  }
}

void resize_to_space(const Blocks& blocks, Shape& shape) {
  shape.set(0, divide_size(shape[0], blocks.sizes.num_elements(), "the batch size"));
  for (int i = 0; i < blocks.count(); ++i) {
    const int64_t whole = multiply_sizes(shape[i + 1], blocks.sizes[i]);
    require(whole == None || whole >= blocks.margin(i), "cannot crop ", blocks.margin(i),
            " from a size of ", whole);
    shape.set(i + 1, whole == None ? None : whole - blocks.margin(i));
  }
}

// Relates an image to its blocks dealt out into the batch. Both are seen with each blocked axis as
// two: which block, and where within it.
struct Deal {
  Deal(const Blocks& blocks, const Shape& image_shape, const Shape& dealt_shape) {
    const StridedView dense_image = StridedView::dense(image_shape);
    const StridedView dense_dealt = StridedView::dense(dealt_shape);
    const auto add_axis = [&](int64_t size, int64_t in_image, int64_t in_dealt) {
      image.dims.push_back(size);
      image.strides[image.dims.rank() - 1] = in_image;
      dealt.strides[image.dims.rank() - 1] = in_dealt;
    };
    add_axis(image_shape[0], dense_image.strides[0], dense_dealt.strides[0]);
    int64_t batches = dealt_shape[0];
    for (int i = 0; i < blocks.count(); ++i) {
      const int64_t stride = dense_image.strides[i + 1];
      batches /= blocks.sizes[i];
      add_axis(dealt_shape[i + 1], blocks.sizes[i] * stride, dense_dealt.strides[i + 1]);
      add_axis(blocks.sizes[i], stride, batches * dense_dealt.strides[0]);
      image.offset -= blocks.margins[2 * i] * stride;
    }
    add_axis(image_shape.slice(blocks.count() + 1).num_elements(), 1, 1);
    dealt.dims = image.dims;
  }

  // Adds the parts that hold `pixels` of blocked axis `i`: whole blocks, and pieces of up to two.
  void cut(int i, Range pixels, std::vector<Deal>& parts) const {
    const int axis = 2 * i + 1;
    const int64_t block = image.dims[axis + 1];
    for (int64_t at = pixels.begin; at < pixels.end;) {
      const int64_t width = std::min(block - at % block, pixels.end - at);
      const int64_t count = width == block ? (pixels.end - at) / block : 1;
      Deal& part = parts.emplace_back(*this);
      for (StridedView* view : {&part.image, &part.dealt}) {
        view->offset += at / block * view->strides[axis] + at % block * view->strides[axis + 1];
        view->dims.set(axis, count);
        view->dims.set(axis + 1, width);
      }
      at += count * width;
    }
  }

  // With its margins, which lie outside its memory.
  StridedView image;
  StridedView dealt;
};

enum Direction { kToBatch, kToSpace };

Kernel bind_deal(const Binding& c, Direction direction) {
  const Blocks blocks(c.ints(1), c.ints(2));
  const bool to_batch = direction == kToBatch;
  const Shape& image = to_batch ? c.shape(0) : c.output_shape();
  std::vector<Deal> inside{{blocks, image, to_batch ? c.output_shape() : c.shape(0)}};
  std::vector<Deal> margins;
  for (int i = 0; i < blocks.count(); ++i) {
    const Range pixels{blocks.margins[2 * i], blocks.margins[2 * i] + image[i + 1]};
    for (const Deal& part : std::exchange(inside, {})) {
      part.cut(i, pixels, inside);
      if (!to_batch) continue;
      part.cut(i, {0, pixels.begin}, margins);
      part.cut(i, {pixels.end, image[i + 1] + blocks.margin(i)}, margins);
    }
  }
  std::vector<Move> moves;
  moves.reserve(inside.size() + margins.size());
  for (const Deal& part : inside) {
    moves.push_back(to_batch ? Move{0, part.image, part.dealt} : Move{0, part.dealt, part.image});
  }
  for (const Deal& part : margins) {
    moves.push_back({Move::kZero, repeated_view(part.dealt.dims), part.dealt});
  }
  return moves_kernel(c.dtype(0), moves);
}

}  // namespace

void add_block_ops(OpTable& table) {
  const Arg input{"input", "T"};
  const Arg block_shape{"block_shape", "Tblock_shape", kIndices};
  table.add({.name = "DepthToSpace",
             .inputs = {input},
             .infer = infer_depth_to_space,
             .gradient = gradient_is("SpaceToDepth"),
             .lower = lower_depth_to_space});
  table.add({.name = "SpaceToDepth",
             .inputs = {input},
             .infer = infer_space_to_depth,
             .gradient = gradient_is("DepthToSpace"),
             .lower = lower_space_to_depth});
  table.add({.name = "SpaceToBatchND",
             .inputs = {input, block_shape, {"paddings", "Tpaddings", kIndices}},
             .infer = [](Inference& c) { infer_blocks(c, resize_to_batch); },
             .gradient = gradient_is("BatchToSpaceND"),
             .bind = [](const Binding& c) { return bind_deal(c, kToBatch); }});
  table.add({.name = "BatchToSpaceND",
             .inputs = {input, block_shape, {"crops", "Tcrops", kIndices}},
             .infer = [](Inference& c) { infer_blocks(c, resize_to_space); },
             .gradient = gradient_is("SpaceToBatchND"),
             .bind = [](const Binding& c) { return bind_deal(c, kToSpace); }});
}

Tensor depth_to_space(const Input& input, int64_t block_size, const std::string& name) {
  return apply_op("DepthToSpace", {input}, {{"block_size", block_size}}, name);
}

Tensor space_to_depth(const Input& input, int64_t block_size, const std::string& name) {
  return apply_op("SpaceToDepth", {input}, {{"block_size", block_size}}, name);
}

Tensor space_to_batch_nd(const Input& input, const Input& block_shape, const Input& paddings,
                         const std::string& name) {
  return apply_op("SpaceToBatchND", {input, block_shape, paddings}, {}, name);
}

Tensor batch_to_space_nd(const Input& input, const Input& block_shape, const Input& crops,
                         const std::string& name) {
  return apply_op("BatchToSpaceND", {input, block_shape, crops}, {}, name);
}

}  // namespace sluice
