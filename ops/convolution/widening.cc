// A convolution with few output channels leaves most of a vector empty. Neighbouring output pixels
// can be channels of one wide pixel instead, through a filter that holds a shifted copy for each.

#include <optional>
#include <utility>
#include <vector>

#include "sluice/ops/array/support.h"
#include "sluice/ops/convolution/geometry.h"
#include "sluice/ops/convolution/steps.h"

namespace sluice {
namespace {

using array_ops::add_concat;
using array_ops::add_pad;
using array_ops::add_slice;
using kernels::ConvolutionShape;

// The costs are estimates, and the added zeros make NaN of more pixels near one, or near an
// infinity.
constexpr double kLeastGain = 1.5;

struct Widened {
  Widened(const ConvolutionShape& narrow, int64_t pixels) : pixels(pixels), shape(narrow) {
    kernels::WindowAxis& columns = shape.window.columns;
    columns.output = ceil_div(columns.output, pixels);
    columns.size += pixels - 1;
    columns.stride = pixels;
    shape.out_channels *= pixels;
    shape.filter_is_transposed = false;
  }

  Shape wide_output() const { return output_images(shape.window, shape.batch, shape.out_channels); }
  // The same elements as narrow pixels, of which the last few may be left over.
  Shape narrow_output() const {
    return {shape.batch, shape.window.rows.output, shape.window.columns.output * pixels,
            shape.out_channels / pixels};
  }

  int64_t pixels;
  ConvolutionShape shape;
};

std::optional<Widened> widened_if_faster(const ConvolutionShape& narrow, DType dtype,
                                         double (*cost)(const ConvolutionShape&, int),
                                         int threads) {
  const int64_t pixels = kernels::float_lanes() / std::max<int64_t>(narrow.out_channels, 1);
  const kernels::Window& window = narrow.window;
  if (dtype != float32 || pixels < 2 || !window.columns.is_plain() || window.rows.spacing > 1) {
    return std::nullopt;
  }
  const Widened form(narrow, pixels);
  const int64_t copied = form.wide_output().num_elements() + form.shape.filter_size();
  const double wide_cost = cost(form.shape, threads) + kernels::copying_cost(copied);
  return kLeastGain * wide_cost < cost(narrow, threads) ? std::optional(form) : std::nullopt;
}

}  // namespace

bool widen_pixels(Flow& flow, Step& convolution) {
  ConvolutionStep step = ConvolutionStep::of(convolution);
  if (step.pool || step.unpool) return false;
  const auto form =
      widened_if_faster(step.shape(), step.input->dtype, convolution_cost, flow.device().threads);
  if (!form) return false;
  Value* filter = step.filter;
  if (std::exchange(step.transposed, false)) {
    filter = flow.add("ReverseV2", {filter, flow.constant(Array{0, 1})});
    filter = array_ops::add_transpose(flow, filter, {0, 1, 3, 2});
  }
  Shape shifted = filter->shape;
  shifted.set(1, form->shape.window.columns.size);
  std::vector<Value*> copies(form->pixels);
  for (int64_t i = 0; i < form->pixels; ++i)
    copies[i] = add_pad(flow, filter, {0, i, 0, 0}, shifted);

  step.filter = add_concat(flow, copies, 3);
  if (step.bias != nullptr)
    step.bias =
        add_concat(flow, std::vector(form->pixels, flow.reshape(step.bias, {step.channels})), 0);
  step.window = form->shape.window;
  step.channels = form->shape.out_channels;
  Value* result = flow.reshape(step.add_to(flow)[0], form->narrow_output());
  flow.replace(convolution.output(),
               add_slice(flow, result, {0, 0, 0, 0}, convolution.output()->shape));
  return true;
}

bool widen_pixels_in_filter_gradient(Flow& flow, Step& gradient) {
  if (gradient.attrs.contains("unpool")) return false;
  Value* input = gradient.inputs[0];
  const Shape filter = gradient.output()->shape;
  const auto form =
      widened_if_faster({input->shape[0], window_in(gradient.attrs), filter[2], filter[3]},
                        input->dtype, filter_gradient_cost, flow.device().threads);
  if (!form) return false;
  Value* padded = add_pad(flow, gradient.inputs[1], {0, 0, 0, 0}, form->narrow_output());
  Value* wide =
      FilterGradientStep{input, flow.reshape(padded, form->wide_output()), form->shape.window}
          .add_to(flow);
  std::vector<Value*> copies(form->pixels);
  for (int64_t i = 0; i < form->pixels; ++i)
    copies[i] = add_slice(flow, wide, {0, i, 0, i * filter[3]}, filter);
  flow.replace(gradient.output(), flow.add("AddN", copies));
  return true;
}

}  // namespace sluice
