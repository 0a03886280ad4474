// Ops that trade blocks of pixels for channels or examples. Each is a transpose in disguise.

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
  // Where the image without margins starts in the one with them.
  Ints corner(int rank) const {
    Ints corner(rank);
    for (int i = 0; i < count(); ++i) corner[i + 1] = margins[2 * i];
    return corner;
  }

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

// How an image with its margins relates to its blocks dealt out into the batch.
struct Deal {
  Deal(const Step& step, const Shape& image)
      : blocks(constant_ints(step, 1), constant_ints(step, 2)), padded(image), split{image[0]} {
    Ints coarse_axes{0};
    for (int i = 0; i < blocks.count(); ++i) {
      padded.set(i + 1, image[i + 1] + blocks.margin(i));
      coarse_axes.push_back(split.rank());
      split.push_back(padded[i + 1] / blocks.sizes[i]);
      order.push_back(split.rank());
      split.push_back(blocks.sizes[i]);
    }
    coarse_axes.push_back(split.rank());
    split.push_back(image.slice(blocks.count() + 1).num_elements());
    order.insert(order.end(), coarse_axes.begin(), coarse_axes.end());
  }

  Blocks blocks;
  Shape padded;
  // `padded`, with each blocked axis as two: which block, and where within it.
  Shape split;
  // The axes of `split` once dealt, with those within a block first.
  Ints order;
};

void lower_space_to_batch(Flow& flow, Step& step) {
  const Deal deal(step, step.inputs[0]->shape);
  Value* padded =
      add_pad(flow, step.inputs[0], deal.blocks.corner(deal.padded.rank()), deal.padded);
  Value* dealt = add_transpose(flow, flow.reshape(padded, deal.split), deal.order);
  replace_output(flow, step, flow.reshape(dealt, step.output()->shape));
}

void lower_batch_to_space(Flow& flow, Step& step) {
  const Shape image = step.output()->shape;
  const Deal deal(step, image);
  Shape dealt;
  for (const int64_t axis : deal.order) dealt.push_back(deal.split[axis]);
  Value* split = add_transpose(flow, flow.reshape(step.inputs[0], dealt), inverse_of(deal.order));
  Value* padded = flow.reshape(split, deal.padded);
  replace_output(flow, step, add_slice(flow, padded, deal.blocks.corner(image.rank()), image));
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
             .lower = lower_space_to_batch});
  table.add({.name = "BatchToSpaceND",
             .inputs = {input, block_shape, {"crops", "Tcrops", kIndices}},
             .infer = [](Inference& c) { infer_blocks(c, resize_to_space); },
             .gradient = gradient_is("SpaceToBatchND"),
             .lower = lower_batch_to_space});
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
