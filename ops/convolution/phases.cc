// A strided convolution is an unstrided one on coarser images, in which each cell of
// stride x stride pixels has become one pixel with all their channels. The filter is regrouped the
// same way. That form suits Winograd's method, and these rules pick it where the copies pay.

#include "sluice/ops/convolution/geometry.h"
#include "sluice/ops/convolution/steps.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

using kernels::ConvolutionShape;

using kernels::WindowAxis;

// The costs are estimates, and the copies take memory too.
constexpr double kLeastGain = 1.2;

// How one axis of an image or a filter is cut into cells.
struct Cut {
  int64_t after() const { return cells * cell - before - length; }

  int64_t length;
  // Zeros before the first element.
  int64_t before;
  int64_t cell;
  int64_t cells = ceil_div(before + length, cell);
};

struct Phases {
  explicit Phases(const WindowAxis& axis)
      : filter{axis.size, 0, axis.stride},
        image{axis.input, axis.padding % axis.stride, axis.stride} {
    // Windows must start where cells do. Shifting the filter saves padding the image, and is free
    // if its last cell has the room.
    if (const Cut shifted{axis.size, (axis.stride - image.before) % axis.stride, axis.stride};
        shifted.cells == filter.cells) {
      filter = shifted;
      image = {axis.input, 0, axis.stride};
    }
    coarse = {.input = image.cells,
              .output = axis.output,
              .size = filter.cells,
              .padding = (axis.padding + filter.before - image.before) / axis.stride};
  }

  Cut filter;
  Cut image;
  WindowAxis coarse;
};

// Moves between [batch, rows, columns, depth] and its coarse form.
struct Regrouping {
  Value* to_cells(Flow& flow, Value* fine, const Shape& shape) const {
    const Array zeros{
        {0, 0}, {rows.before, rows.after()}, {columns.before, columns.after()}, {0, 0}};
    Value* padded = flow.add(
        "Pad",
        {flow.reshape(fine, {batch, rows.length, columns.length, depth}), flow.constant(zeros)});
    Value* cut =
        flow.reshape(padded, {batch, rows.cells, rows.cell, columns.cells, columns.cell * depth});
    return flow.reshape(swap_axes(flow, cut), shape);
  }

  Value* from_cells(Flow& flow, Value* coarse, const Shape& shape) const {
    Value* cut =
        flow.reshape(coarse, {batch, rows.cells, columns.cells, rows.cell, columns.cell * depth});
    Value* padded = flow.reshape(
        swap_axes(flow, cut), {batch, rows.cells * rows.cell, columns.cells * columns.cell, depth});
    const Array begin{0, rows.before, columns.before, 0};
    const Array size{None, rows.length, columns.length, None};
    return flow.reshape(flow.add("Slice", {padded, flow.constant(begin), flow.constant(size)}),
                        shape);
  }

  static Value* swap_axes(Flow& flow, Value* cut) {
    return flow.add("Transpose", {cut, flow.constant(Array{0, 1, 3, 2, 4})});
  }

  int64_t batch;
  Cut rows;
  Cut columns;
  int64_t depth;
};

// The unstrided form of a forward convolution.
struct Unstrided {
  explicit Unstrided(const ConvolutionShape& fine, const Phases& rows, const Phases& columns)
      : images{fine.batch, rows.image, columns.image, fine.in_channels},
        filter{1, rows.filter, columns.filter, fine.in_channels * fine.out_channels},
        shape{fine.batch,
              {rows.coarse, columns.coarse},
              fine.in_channels * rows.image.cell * columns.image.cell,
              fine.out_channels} {}

  Value* coarse_images(Flow& flow, Value* fine) const {
    return images.to_cells(flow, fine, input_images(shape.window, shape.batch, shape.in_channels));
  }
  Value* coarse_filter(Flow& flow, Value* fine) const {
    return filter.to_cells(
        flow, fine,
        {filter.rows.cells, filter.columns.cells, shape.in_channels, shape.out_channels});
  }

  Regrouping images;
  Regrouping filter;
  ConvolutionShape shape;
};

// `cost(forward shape)` prices the step that is to be replaced.
template <class Cost>
std::optional<Unstrided> unstrided_if_faster(const ConvolutionShape& fine, DType dtype,
                                             const Cost& cost) {
  const auto& [rows, columns] = fine.window;
  const auto suits = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.stride <= axis.size;
  };
  if (dtype != float32 || rows.stride * columns.stride == 1 || !suits(rows) || !suits(columns)) {
    return std::nullopt;
  }
  const Unstrided form(fine, Phases(rows), Phases(columns));
  const int64_t copied =
      form.shape.batch * form.shape.window.input_pixels() * form.shape.in_channels +
      form.shape.filter_size();
  const bool pays = kLeastGain * (cost(form.shape) + kernels::copying_cost(copied)) < cost(fine);
  return pays ? std::optional(form) : std::nullopt;
}

}  // namespace

bool remove_stride(Flow& flow, Step& convolution) {
  ConvolutionStep step = ConvolutionStep::of(convolution);
  const auto oriented = [&](const ConvolutionShape& shape) {
    return step.transposed ? shape.transposed() : shape;
  };
  const auto form = unstrided_if_faster(
      oriented(step.shape()), step.input->dtype, [&](const ConvolutionShape& shape) {
        return convolution_cost(oriented(shape), flow.device().threads);
      });
  if (!form) return false;
  step.window = oriented(form->shape).window;
  step.channels = oriented(form->shape).out_channels;
  step.filter = form->coarse_filter(flow, step.filter);
  if (!step.transposed) step.input = form->coarse_images(flow, step.input);
  Value* result = step.add_to(flow)[0];
  Value* old = convolution.output();
  flow.replace(old, step.transposed ? form->images.from_cells(flow, result, old->shape) : result);
  return true;
}

bool remove_stride_from_filter_gradient(Flow& flow, Step& gradient) {
  Value* input = gradient.inputs[0];
  Value* old = gradient.output();
  const auto form = unstrided_if_faster(
      {input->shape[0], window_in(gradient.attrs), old->shape[2], old->shape[3]}, old->dtype,
      [&](const ConvolutionShape& shape) {
        return filter_gradient_cost(shape, flow.device().threads);
      });
  if (!form) return false;
  const FilterGradientStep coarse{form->coarse_images(flow, input), gradient.inputs[1],
                                  form->shape.window};
  flow.replace(old, form->filter.from_cells(flow, coarse.add_to(flow), old->shape));
  return true;
}

}  // namespace sluice
