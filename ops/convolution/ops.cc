// TensorFlow's convolutions: Conv2D and DepthwiseConv2dNative, each with its two gradients. The
// three ops of a family are the sides of one trilinear form, so each is the others' gradient.
// They run as the planner's ops of steps.h.

#include "sluice/ops/array.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/convolution/geometry.h"
#include "sluice/ops/convolution/steps.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

using kernels::Window;

// Which side of the form an op computes. The other two are its inputs.
enum Side { kResult, kInput, kFilter };

struct Family {
  std::string op(Side side) const {
    return name + (side == kResult ? "" : side == kInput ? "BackpropInput" : "BackpropFilter");
  }

  std::string name;
  bool is_depthwise;
};

// The shapes of all three sides, checked against each other.
struct Geometry {
  Geometry(const Family& family, const Shape& input_shape, const Shape& filter_shape,
           const Shape& result_shape, const Attrs& attrs)
      : input(require_rank(input_shape, 4, "the input")),
        filter(require_rank(filter_shape, 4, "the filter")),
        window(window_over(input, filter[0], filter[1], attrs)) {
    require(input[3] == None || filter[2] == None || input[3] == filter[2],
            "the input's channels must match the filter's third size, but their shapes are ", input,
            " and ", filter);
    if (input[3] == None) input.set(3, filter[2]);
    filter.set(2, input[3]);
    const int64_t channels = family.is_depthwise ? filter.slice(2).num_elements() : filter[3];
    result = merge_gradient(result_shape, output_images(window, input[0], channels));
    input.set(0, result[0]);
    if (!family.is_depthwise) filter.set(3, result[3]);
  }

  Shape input;
  Shape filter;
  Window window;
  Shape result;
};

void infer(const Family& family, Side side, Inference& c) {
  const Geometry geometry(family, side == kInput ? c.as_shape(0) : c.shape(0),
                          side == kFilter ? c.as_shape(1) : c.shape(1),
                          side == kResult ? Shape::unknown() : c.shape(2), c.attrs());
  c.output(c.dtype(c.num_inputs() - 1), side == kResult  ? geometry.result
                                        : side == kInput ? geometry.input
                                                         : geometry.filter);
}

void differentiate(const Family& family, Side side, Backward& b) {
  const Attrs attrs =
      b.attrs().only({"strides", "padding", "explicit_paddings", "dilations", "data_format"});
  const Tensor input = side == kInput ? b.grad() : b.input(0);
  const Tensor filter = side == kFilter ? b.grad() : b.input(1);
  const Tensor result = side == kResult ? b.grad() : b.input(2);
  if (side != kInput) {
    b.set(0, [&] { return apply_op(family.op(kInput), {shape(input), filter, result}, attrs); });
  }
  if (side != kFilter) {
    b.set(1, [&] { return apply_op(family.op(kFilter), {input, shape(filter), result}, attrs); });
  }
  if (side != kResult)
    b.set(2, [&] { return apply_op(family.op(kResult), {input, filter}, attrs); });
}

Value* lower_dense(Flow& flow, const Step& step, Side side, const Geometry& geometry) {
  if (side == kFilter) {
    return FilterGradientStep{step.inputs[0], step.inputs[2], geometry.window}.add_to(flow);
  }
  const bool back = side == kInput;
  return ConvolutionStep{.input = step.inputs[back ? 2 : 0],
                         .filter = step.inputs[1],
                         .window = back ? geometry.window.transposed() : geometry.window,
                         .channels = step.output()->shape[3],
                         .transposed = back}
      .add_to(flow)[0];
}

// With a multiplier, each input channel is repeated that many times.
Value* lower_depthwise(Flow& flow, const Step& step, Side side, const Geometry& geometry) {
  const int64_t multiplier = geometry.filter[3];
  const Window& window = geometry.window;
  if (side == kInput) {
    Value* gradient = flow.add("_Depthwise", {step.inputs[2], step.inputs[1]},
                               {window_attr("window", window.transposed()), {"transposed", true}});
    if (multiplier == 1) return gradient;
    Value* repeats = flow.reshape(gradient, geometry.input.concatenate({multiplier}));
    return flow.add("Sum", {repeats, flow.constant(4)});
  }
  Value* input = step.inputs[0];
  if (multiplier > 1) {
    Value* repeats =
        flow.add("Tile", {flow.reshape(input, geometry.input.concatenate({1})),
                          flow.constant(std::vector<int64_t>{1, 1, 1, 1, multiplier})});
    input = flow.reshape(repeats, input_images(window, geometry.input[0], geometry.result[3]));
  }
  const Attrs attrs{window_attr("window", window)};
  if (side == kResult) return flow.add("_Depthwise", {input, step.inputs[1]}, attrs);
  return flow.reshape(flow.add("_DepthwiseFilterGradient", {input, step.inputs[2]}, attrs),
                      geometry.filter);
}

void lower(const Family& family, Side side, Flow& flow, Step& step) {
  Value* output = step.output();
  const auto shape_of = [&](Side wanted, int input) {
    return side == wanted ? output->shape : step.inputs[input]->shape;
  };
  const Geometry geometry(family, shape_of(kInput, 0), shape_of(kFilter, 1), shape_of(kResult, 2),
                          step.attrs);
  if (geometry.input.num_elements() == 0 || geometry.result.num_elements() == 0) {
    flow.replace(output, flow.constant(Array::zeros(output->dtype, output->shape)));
  } else {
    flow.replace(output,
                 (family.is_depthwise ? lower_depthwise : lower_dense)(flow, step, side, geometry));
  }
}

std::vector<Arg> signature(Side side) {
  const auto values = [](const char* name) { return Arg{name, "T", kFloats}; };
  const auto sizes = [](const char* name) { return Arg{name, "", int32}; };
  if (side == kResult) return {values("input"), values("filter")};
  if (side == kInput) return {sizes("input_sizes"), values("filter"), values("out_backprop")};
  return {values("input"), sizes("filter_sizes"), values("out_backprop")};
}

}  // namespace

void add_convolution_ops(OpTable& table) {
  for (const Family& family : {Family{"Conv2D", false}, Family{"DepthwiseConv2dNative", true}}) {
    for (const Side side : {kResult, kInput, kFilter}) {
      table.add({
          .name = family.op(side),
          .inputs = signature(side),
          .infer = [=](Inference& c) { infer(family, side, c); },
          .gradient = [=](Backward& b) { differentiate(family, side, b); },
          .lower = [=](Flow& flow, Step& step) { lower(family, side, flow, step); },
      });
    }
  }
  add_convolution_steps(table);
  add_depthwise_steps(table);
}

}  // namespace sluice
