// LRN and LRNGrad. Both are elementwise arithmetic around sums over nearby channels.

#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/normalization.h"
#include "sluice/ops/normalization/channel_steps.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

struct Settings {
  explicit Settings(const Attrs& attrs)
      : radius(attrs.get<int64_t>("depth_radius", 5)),
        bias(attrs.get<float>("bias", 1)),
        alpha(attrs.get<float>("alpha", 1)),
        beta(attrs.get<float>("beta", 0.5)) {}

  int64_t radius;
  double bias;
  double alpha;
  double beta;
};

void infer_lrn(Inference& c) {
  const Settings settings(c.attrs());
  require(settings.radius >= 0, "depth_radius is negative: ", settings.radius);
  Shape shape = Shape::of_rank(4);
  for (int i = 0; i < c.num_inputs(); ++i) shape = shape.merge_with(c.shape(i));
  c.output(c.dtype(0), shape);
}

Kernel bind_nearby_sums(const Binding& b) {
  const PixelShares shares(b);
  const int64_t radius = std::min(b.attr<int64_t>("radius"), shares.channels() - 1);
  const size_t bytes = round_up((shares.channels() + 2 * radius) * b.dtype(0).size(), kAlignment);
  return {[=](const KernelArgs& args) {
            args.workers.run(shares.parts(), [&](int part) {
              kernels::sum_nearby_channels(shares.rows(part), radius, args.in(0), args.out(),
                                           args.scratch() + part * bytes);
            });
          },
          shares.parts() * bytes};
}

/// The steps that both ops start with.
class Lowering {
 public:
  Lowering(Flow& flow, const Step& step, Value* x)
      : settings(step.attrs), flow_(flow), dtype_(x->dtype) {
    Value* energy = times(nearby_sums(flow.add("Square", {x})), number(settings.alpha));
    norm = flow.add("Add", {energy, number(settings.bias)});
    factor = flow.add("Exp", {times(flow.add("Log", {norm}), number(-settings.beta))});
  }

  Value* number(double value) const { return flow_.constant(Array(value).astype(dtype_)); }
  Value* times(Value* a, Value* b) const { return flow_.add("Mul", {a, b}); }
  Value* nearby_sums(Value* x) const {
    if (settings.radius + 1 >= x->shape[-1]) {
      // Every channel is near every other, so one sum, which broadcasts, serves them all.
      return flow_.add("Sum", {x, flow_.constant(-1)}, {{"keep_dims", true}});
    }
    return flow_.add("_SumNearbyChannels", {x}, {{"radius", settings.radius}});
  }

  Settings settings;
  Value* norm;
  /// `pow(norm, -beta)`
  Value* factor;

 private:
  Flow& flow_;
  DType dtype_;
};

void lower_lrn(Flow& flow, Step& step) {
  const Lowering lrn(flow, step, step.inputs[0]);
  flow.replace(step.output(), lrn.times(step.inputs[0], lrn.factor));
}

void lower_lrn_grad(Flow& flow, Step& step) {
  Value* dy = step.inputs[0];
  Value* x = step.inputs[1];
  const Lowering lrn(flow, step, x);
  Value* pull = lrn.nearby_sums(flow.add("RealDiv", {lrn.times(dy, step.inputs[2]), lrn.norm}));
  Value* slope = lrn.times(x, lrn.number(2 * lrn.settings.alpha * lrn.settings.beta));
  Value* direct = lrn.times(dy, lrn.factor);
  flow.replace(step.output(), flow.add("Sub", {direct, lrn.times(slope, pull)}));
}

void lrn_gradient(Backward& b) {
  b.set(0, [&] {
    return apply_op("LRNGrad", {b.grad(), b.input(0), b.output()},
                    b.attrs().only({"depth_radius", "bias", "alpha", "beta"}));
  });
}

/// Spells the op out as `lower_lrn_grad` does, with a banded matrix for the sums, and
/// differentiates that.
void lrn_grad_gradient(Backward& b) {
  const Settings settings(b.attrs());
  const std::vector<Tensor> inputs = {identity(b.input(0)), identity(b.input(1)),
                                      identity(b.input(2))};
  const Tensor& dy = inputs[0];
  const Tensor& x = inputs[1];
  const Tensor channels = shape(x)[-1];
  const Tensor places = cast(range(channels), int64);
  const Tensor band = cast(abs(places - expand_dims(places, 1)) <= settings.radius, x.dtype());
  const auto nearby_sums = [&](const Tensor& t) {
    const Tensor sums = matmul(reshape(t, {-1, channels}), band);
    return reshape(sums, shape(t));
  };
  const Tensor norm = nearby_sums(square(x)) * settings.alpha + settings.bias;
  const Tensor pull = nearby_sums(dy * inputs[2] / norm);
  const Tensor direct = dy * pow(norm, -settings.beta);
  const Tensor dx = direct - x * (2 * settings.alpha * settings.beta) * pull;
  const std::vector<Tensor> results = gradients(dx, inputs, {.grad_ys = b.grad()});
  for (int i = 0; i < 3; ++i) b.set(i, [&] { return results[i]; });
}

}  // namespace

void add_lrn_ops(OpTable& table) {
  table.add({.name = "LRN",
             .inputs = {{"input", "T", kFloats}},
             .infer = infer_lrn,
             .gradient = lrn_gradient,
             .lower = lower_lrn});
  table.add({.name = "LRNGrad",
             .inputs = {{"input_grads", "T", kFloats},
                        {"input_image", "T", kFloats},
                        {"output_image", "T", kFloats}},
             .infer = infer_lrn,
             .gradient = lrn_grad_gradient,
             .lower = lower_lrn_grad});
  table.add({.name = "_SumNearbyChannels",
             .inputs = {{"input", "T", kFloats}},
             .infer = infer_like_input,
             .bind = bind_nearby_sums,
             .splits = split_unless_vector});
}

namespace nn {

Tensor local_response_normalization(const Input& input, const LrnOptions& options) {
  return apply_op("LRN", {input},
                  {{"depth_radius", options.depth_radius},
                   {"bias", options.bias},
                   {"alpha", options.alpha},
                   {"beta", options.beta}},
                  options.name);
}

Tensor lrn(const Input& input, const LrnOptions& options) {
  return local_response_normalization(input, options);
}

Tensor lrn(const Input& input, int depth_radius, double bias, double alpha, double beta) {
  return local_response_normalization(input, {depth_radius, bias, alpha, beta});
}

}  // namespace nn
}  // namespace sluice
