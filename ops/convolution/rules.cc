// The planner's rules for convolutions and pools. Together they turn a layer's
//
//   Conv2D, bias, ReLU, MaxPool ... MaxPoolGrad, ReluGrad, three gradients
//
// into one forward step that keeps only the pooled values and their winners, and gradients that
// start from the pooled gradient. No tensor of the unpooled size is left.

#include <algorithm>

#include "sluice/ops/convolution/geometry.h"
#include "sluice/ops/convolution/steps.h"
#include "sluice/ops/epilogue.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

// For the gradient of an activation: which input is the incoming gradient. Each such op is linear
// in that, and its other input is a value that the activation took or gave.
std::optional<int> incoming_gradient(const Step& step) {
  for (const char* op : {"ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad"}) {
    if (step.is(op)) return 0;
  }
  return step.is("TanhGrad") || step.is("SigmoidGrad") ? std::optional(1) : std::nullopt;
}

// Whether `gradient`, which reads `features`, could as well read `activated`.
bool can_read(const Step& gradient, const Value* features, const Value* activated) {
  if (features == activated) return true;
  const Step* activation = activated->producer;
  if (activation == nullptr || activation->inputs.size() != 1 ||
      activation->inputs[0] != features) {
    return false;
  }
  // These gradients ask only whether the features are positive.
  const bool keeps_sign =
      activation->is("Relu") ||
      (activation->is("LeakyRelu") && activation->attrs.get<float>("alpha", 0.2F) >= 0);
  return keeps_sign && (gradient.is("ReluGrad") || gradient.is("LeakyReluGrad"));
}

bool sums_each_channel(const Step& step) {
  if (step.is("BiasAddGrad")) return step.attrs.get<std::string>("data_format", "NHWC") == "NHWC";
  if (!step.is("Sum") || !step.inputs[1]->is_constant()) return false;
  unsigned axes = 0;
  for (const int64_t axis : step.inputs[1]->value.to_vector<int64_t>())
    axes |= 1U << (axis + 4) % 4;
  return (axes & 0b0110U) == 0b0110U;
}

bool is_rectangle_of(const Shape& inner, const Shape& images) {
  return inner[0] == images[0] && inner[3] == images[3] && inner.num_elements() > 0;
}

// If `images` are other images with zeros around them, turns to those and widens the padding.
bool look_behind_padding(Value*& images, kernels::Window& window) {
  const Step* pad = images->made_by("Pad");
  if (pad == nullptr || !pad->inputs[1]->is_constant()) return false;
  const Shape& inner = pad->inputs[0]->shape;
  if (!is_rectangle_of(inner, images->shape)) return false;
  const std::vector<int64_t> zeros = pad->inputs[1]->value.to_vector<int64_t>();
  window.rows = window.rows.crop({zeros[2], zeros[2] + inner[1]}, {0, window.rows.output});
  window.columns = window.columns.crop({zeros[4], zeros[4] + inner[2]}, {0, window.columns.output});
  images = pad->inputs[0];
  return true;
}

// If only a rectangle of `images` is used, as by a padding's gradient, turns to that.
bool look_past_crop(Value*& images, kernels::Window& window) {
  const Step* slice = images->sole_user();
  if (slice == nullptr || !slice->is("Slice") || !slice->inputs[1]->is_constant()) return false;
  const Shape& inner = slice->output()->shape;
  if (!is_rectangle_of(inner, images->shape)) return false;
  const std::vector<int64_t> begin = slice->inputs[1]->value.to_vector<int64_t>();
  window.rows = window.rows.crop({0, window.rows.input}, {begin[1], begin[1] + inner[1]});
  window.columns = window.columns.crop({0, window.columns.input}, {begin[2], begin[2] + inner[2]});
  images = slice->output();
  return true;
}

}  // namespace

// Models often pad in a step of their own, which costs a copy and multiplies on the zeros.
bool absorb_padding(Flow& flow, Step& convolution) {
  ConvolutionStep step = ConvolutionStep::of(convolution);
  Value* result = convolution.output();
  const bool absorbs = step.transposed ? look_past_crop(result, step.window)
                                       : look_behind_padding(step.input, step.window);
  if (absorbs) flow.replace(result, step.add_to(flow)[0]);
  return absorbs;
}

bool absorb_padding_in_filter_gradient(Flow& flow, Step& gradient) {
  FilterGradientStep step{gradient.inputs[0], gradient.inputs[1], window_in(gradient.attrs)};
  if (!look_behind_padding(step.input, step.window)) return false;
  flow.replace(gradient.output(), step.add_to(flow));
  return true;
}

// A pool whose winners a gradient wants gives the pooled values too.
bool share_max_pool(Flow& flow, Step& pool) {
  if (pool.outputs.size() == 1) return false;
  for (const Step* other : pool.inputs[0]->users) {
    if (other->is("_MaxPool") && other->outputs.size() == 1 &&
        window_in(other->attrs) == window_in(pool.attrs)) {
      flow.replace(other->output(), pool.output());
      return true;
    }
  }
  return false;
}

// An activation's gradient matters only at the winners, where its value is the pooled one.
bool unpool_after_activation(Flow& flow, Step& unpool) {
  const Step* pool = unpool.inputs[1]->made_by("_MaxPool");
  const Step* user = unpool.output()->sole_user();
  if (pool == nullptr || user == nullptr) return false;
  const std::optional<int> incoming = incoming_gradient(*user);
  if (!incoming || user->inputs[*incoming] != unpool.output() ||
      !can_read(*user, user->inputs[1 - *incoming], pool->inputs[0])) {
    return false;
  }
  std::vector<Value*> inputs(2, pool->output());
  inputs[*incoming] = unpool.inputs[0];
  Value* pooled = flow.add_step(*user->def, inputs, user->attrs)[0];
  flow.replace(user->output(), flow.add("_Unpool", {pooled, unpool.inputs[1]}, unpool.attrs));
  return true;
}

// Unpooling only moves values among pixels, so a bias's gradient can sum the pooled ones.
bool sum_before_unpool(Flow& flow, Step& unpool) {
  bool changed = false;
  for (const Step* user : std::vector(unpool.output()->users)) {
    if (user->removed || !sums_each_channel(*user)) continue;
    std::vector<Value*> inputs = user->inputs;
    inputs[0] = unpool.inputs[0];
    flow.replace(user->output(), flow.add_step(*user->def, inputs, user->attrs)[0]);
    changed = true;
  }
  return changed;
}

bool fuse_convolution(Flow& flow, Step& convolution) {
  ConvolutionStep fused = ConvolutionStep::of(convolution);
  if (fused.bias || fused.activation.kind != kernels::Activation::kNone || fused.pool ||
      fused.unpool || convolution.attrs.contains("recipe")) {
    return false;
  }
  if (const Step* unpool = fused.input->made_by("_Unpool"); unpool && fused.transposed) {
    fused.unpool = window_in(unpool->attrs);
    fused.input = unpool->inputs[0];
    fused.winners = unpool->inputs[1];
    flow.replace(convolution.output(), fused.add_to(flow)[0]);
    return true;
  }
  const EpilogueMatch epilogue = match_epilogue(flow, convolution.output());
  fused.bias = epilogue.bias;
  fused.activation = epilogue.activation;
  std::vector<Value*> replaced{epilogue.result};
  if (const Step* user = epilogue.result->sole_user(); user && user->is("_MaxPool")) {
    fused.pool = window_in(user->attrs);
    fused.keeps_winners = user->outputs.size() > 1;
    replaced = user->outputs;
  }
  if (!epilogue.found() && !fused.pool) return false;
  const std::vector<Value*> outputs = fused.add_to(flow);
  for (size_t i = 0; i < outputs.size(); ++i) flow.replace(replaced[i], outputs[i]);
  return true;
}

bool fuse_filter_gradient(Flow& flow, Step& gradient) {
  const Step* unpool = gradient.inputs[1]->made_by("_Unpool");
  if (unpool == nullptr || gradient.attrs.contains("unpool")) return false;
  const FilterGradientStep fused{gradient.inputs[0], unpool->inputs[0], window_in(gradient.attrs),
                                 window_in(unpool->attrs), unpool->inputs[1]};
  flow.replace(gradient.output(), fused.add_to(flow));
  return true;
}

}  // namespace sluice
