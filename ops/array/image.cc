// Resizing images: a linear map along the width, and another along the height.

#include "sluice/ops/image.h"

#include <algorithm>
#include <cmath>

#include "sluice/core/kernels/resample.h"
#include "sluice/ops/array/support.h"
#include "sluice/ops/math.h"
#include "sluice/ops/random.h"

namespace sluice {
namespace {

using namespace array_ops;
using kernels::Resampling;

// Where the pixels of a resized axis lie in the original, in TensorFlow's float arithmetic.
struct Grid {
  Grid(const Attrs& attrs, int64_t original, int64_t resized)
      : original(original),
        resized(resized),
        aligns_corners(attrs.get<bool>("align_corners", false)),
        shift(attrs.get<bool>("half_pixel_centers", false) ? 0.5F : 0.0F),
        scale(aligns_corners && resized > 1 ? static_cast<float>(original - 1) / (resized - 1)
                                            : static_cast<float>(original) / resized) {}

  int64_t clamped(float place) const { return std::clamp<int64_t>(place, 0, original - 1); }
  int64_t nearest(int64_t i) const {
    const float place = (i + shift) * scale;
    return clamped(aligns_corners ? std::round(place) : place);
  }

  int64_t original;
  int64_t resized;
  bool aligns_corners;
  float shift;
  float scale;
};

Resampling nearest_taps(const Grid& grid) {
  Resampling taps(grid.resized);
  for (int64_t i = 0; i < grid.resized; ++i) taps[i] = {{grid.nearest(i), 1}};
  return taps;
}

Resampling linear_taps(const Grid& grid) {
  Resampling taps(grid.resized);
  for (int64_t i = 0; i < grid.resized; ++i) {
    const float place = (i + grid.shift) * grid.scale - grid.shift;
    const float share = place - std::floor(place);
    taps[i] = {{grid.clamped(place), 1 - share}};
    if (share > 0) taps[i].push_back({grid.clamped(std::ceil(place)), share});
  }
  return taps;
}

Resampling transposed(const Resampling& taps, int64_t sources) {
  Resampling result(sources);
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    for (const auto& [source, weight] : taps[i]) result[source].push_back({i, weight});
  }
  return result;
}

std::shared_ptr<const Resampling> taps_of(const OpContext& c) {
  return std::static_pointer_cast<const Resampling>(c.attr<OpaqueAttr>("taps"));
}

void infer_resample(Inference& c) {
  Shape shape = c.shape(0);
  shape.set(c.attr<int64_t>("axis"), std::ssize(*taps_of(c)));
  c.output(c.dtype(0), shape);
}

Kernel bind_resample(const Binding& c) {
  const Shape& x = c.shape(0);
  const int axis = c.attr<int64_t>("axis");
  const kernels::AlongAxis sizes{x.slice(0, axis).num_elements(), x[axis],
                                 x.slice(axis + 1).num_elements()};
  return visit_floats(c.dtype(0), [&]<class T>() -> Kernel {
    return {[sizes, taps = taps_of(c)](const KernelArgs& args) {
      resample(*taps, sizes, args.in<T>(0), args.out<T>(), args.workers);
    }};
  });
}

Value* add_cast(Flow& flow, Value* x, DType dtype) {
  return x->dtype == dtype ? x : flow.add("Cast", {x}, {{"DstT", dtype}});
}

// Resamples input 0 to the output's size, as `dtype`, with `taps(from, to)` on each axis.
void lower_to_resampling(Flow& flow, Step& step, DType dtype,
                         const std::function<Resampling(int64_t, int64_t)>& taps) {
  const Shape resized = step.output()->shape;
  Value* x = add_cast(flow, step.inputs[0], dtype);
  constexpr int64_t kFewChannels = 4;
  // The pass along the width has the shorter vectors, so it gets the fewer rows.
  for (const int axis : resized[1] > x->shape[1] ? Ints{2, 1} : Ints{1, 2}) {
    if (x->shape[axis] == resized[axis]) continue;
    const OpaqueAttr map = std::make_shared<Resampling>(taps(x->shape[axis], resized[axis]));
    if (axis == 2 && resized[3] < kFewChannels && x->shape[1] >= 4 * kFewChannels) {
      // Turned on its side, an image has whole columns to blend.
      x = flow.add("_Resample", {add_transpose(flow, x, {0, 2, 3, 1})},
                   {{"axis", 1}, {"taps", map}});
      x = add_transpose(flow, x, {0, 3, 1, 2});
    } else {
      x = flow.add("_Resample", {x}, {{"axis", axis}, {"taps", map}});
    }
  }
  replace_output(flow, step, add_cast(flow, x, step.output()->dtype));
}

void lower_bilinear(Flow& flow, Step& step) {
  lower_to_resampling(flow, step, float32, [&](int64_t from, int64_t to) {
    return linear_taps({step.attrs, from, to});
  });
}

void lower_nearest(Flow& flow, Step& step) {
  Value* x = step.inputs[0];
  for (const int axis : {2, 1}) {
    const Grid grid(step.attrs, x->shape[axis], step.output()->shape[axis]);
    if (grid.original == grid.resized) continue;
    Ints sources(grid.resized);
    for (int64_t i = 0; i < grid.resized; ++i) sources[i] = grid.nearest(i);
    x = flow.add("GatherV2", {x, flow.constant(sources), flow.constant(axis)});
  }
  replace_output(flow, step, x);
}

std::function<void(Flow&, Step&)> lower_transposed(Resampling (*taps)(const Grid&)) {
  return [taps](Flow& flow, Step& step) {
    const DType dtype = step.inputs[0]->dtype == float32 ? float32 : float64;
    lower_to_resampling(flow, step, dtype, [&](int64_t from, int64_t to) {
      return transposed(taps({step.attrs, to, from}), to);
    });
  };
}

void output_resized(Inference& c, DType dtype, const Shape& size) {
  constexpr int64_t kLongestSide = 1 << 24;  // Beyond it, a float can't number the pixels.
  require(!c.attr<bool>("align_corners", false) || !c.attr<bool>("half_pixel_centers", false),
          "align_corners and half_pixel_centers exclude each other");
  const Shape x = require_rank(c, 0, 4, "images");
  for (const int64_t side : {x[1], x[2], size[0], size[1]}) {
    require(side != 0 && side < kLongestSide, "cannot resize images of shape ", x, " to ", size);
  }
  c.output(dtype, {x[0], size[0], size[1], x[3]});
}

Shape size_input(Inference& c) {
  require(c.shape(1).is_compatible_with({2}), "size must hold a height and a width, but has shape ",
          c.shape(1));
  return c.as_shape(1);
}

void infer_bilinear_grad(Inference& c) {
  const Shape original = require_rank(c, 1, 4, "original_image");
  output_resized(c, c.dtype(1), original.slice(1, 3));
}

Attrs grid_attrs(const Backward& b) {
  return b.attrs().only({"align_corners", "half_pixel_centers"});
}

void bilinear_gradient(Backward& b) {
  if (!b.input(0).dtype().is_floating()) return;
  b.set(0, [&] { return apply_op("ResizeBilinearGrad", {b.grad(), b.input(0)}, grid_attrs(b)); });
}

// `op` takes the gradient back to the size of input 0.
std::function<void(Backward&)> resize_back_with(const char* op) {
  return [op](Backward& b) {
    b.set(0,
          [&] { return apply_op(op, {b.grad(), shape(b.input(0))[Slice{1, 3}]}, grid_attrs(b)); });
  };
}

Tensor resize_with(const char* op, const Input& images, const Input& size,
                   const image::ResizeOptions& options) {
  Attrs attrs{{"align_corners", options.align_corners}};
  if (options.half_pixel_centers) attrs.set({"half_pixel_centers", true});
  return apply_op(op, {images, size}, attrs, options.name);
}

Tensor checked_images(const Input& images) {
  Tensor x = images.to_tensor({}, "images");
  require(x.shape().rank() == 3 || x.shape().rank() == 4,
          "an image has 3 axes and a batch of them 4, but the shape is ", x.shape());
  return x;
}

}  // namespace

void add_image_ops(OpTable& table) {
  const Arg images{"images", "T", kNumbers};
  const Arg size{"size", "", int32};
  const auto infer_same_dtype = [](Inference& c) { output_resized(c, c.dtype(0), size_input(c)); };
  table.add({.name = "ResizeBilinear",
             .inputs = {images, size},
             .infer = [](Inference& c) { output_resized(c, float32, size_input(c)); },
             .gradient = bilinear_gradient,
             .lower = lower_bilinear});
  table.add({.name = "ResizeBilinearGrad",
             .inputs = {{"grads", "", float32}, {"original_image", "T", kFloats}},
             .infer = infer_bilinear_grad,
             .gradient = resize_back_with("ResizeBilinear"),
             .lower = lower_transposed(linear_taps)});
  table.add({.name = "ResizeNearestNeighbor",
             .inputs = {images, size},
             .infer = infer_same_dtype,
             .gradient = resize_back_with("ResizeNearestNeighborGrad"),
             .lower = lower_nearest});
  table.add({.name = "ResizeNearestNeighborGrad",
             .inputs = {{"grads", "T", kNumbers}, size},
             .infer = infer_same_dtype,
             .gradient = resize_back_with("ResizeNearestNeighbor"),
             .lower = lower_transposed(nearest_taps)});
  table.add({.name = "_Resample",
             .inputs = {{"input", "T", kFloats}},
             .infer = infer_resample,
             .bind = bind_resample,
             .splits = [](const Binding& c) { return split_rows_if(true, c); }});
}

namespace image {

Tensor resize_bilinear(const Input& images, const Input& size, const ResizeOptions& options) {
  return resize_with("ResizeBilinear", images, size, options);
}

Tensor resize_nearest_neighbor(const Input& images, const Input& size,
                               const ResizeOptions& options) {
  return resize_with("ResizeNearestNeighbor", images, size, options);
}

Tensor resize_images(const Input& images, const Input& size, const ResizeImagesOptions& options) {
  const OpScope scope(options.name, "resize", {images, size});
  const Tensor x = checked_images(images);
  const bool is_single = x.shape().rank() == 3;
  const auto resize =
      options.method == ResizeMethod::BILINEAR ? resize_bilinear : resize_nearest_neighbor;
  const Tensor resized =
      resize(is_single ? expand_dims(x, 0) : x, size, {.align_corners = options.align_corners});
  return is_single ? squeeze(resized, 0) : resized;
}

Tensor flip_left_right(const Input& images) { return reverse(checked_images(images), {-2}); }

Tensor flip_up_down(const Input& images) { return reverse(checked_images(images), {-3}); }

Tensor random_flip_left_right(const Input& images, std::optional<int64_t> seed) {
  const OpScope scope("", "random_flip_left_right", {images});
  const Tensor x = checked_images(images);
  const Tensor chances = random_uniform(shape(x)[Slice{.stop = -3}], {.seed = seed});
  return where(chances < 0.5, flip_left_right(x), x, scope.name());
}

}  // namespace image
}  // namespace sluice
