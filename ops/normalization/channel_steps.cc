#include "sluice/ops/normalization/channel_steps.h"

#include <cmath>

#include "sluice/ops/convolution/steps.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

using kernels::ChannelRows;

/// The signature of a planner-only op, whose inputs are right by construction.
std::vector<Arg> any_inputs() { return {{.name = "inputs", .type_attr = "T", .count_attr = "T"}}; }

int64_t pixels_of(const Shape& shape) { return shape.slice(0, -1).num_elements(); }

/// Runs `sum(args, rows, sums)` on each thread's pixels, and adds the results into output 0.
template <class Sum>
Kernel summing_kernel(const Binding& b, Sum sum) {
  const PixelShares shares(b);
  const int64_t count = 2 * shares.channels();
  if (shares.parts() == 1) {
    return {[=](const KernelArgs& args) { sum(args, shares.rows(0), args.out<double>()); }};
  }
  return {[=](const KernelArgs& args) {
            auto* partials = args.scratch<double>();
            args.workers.run(shares.parts(), [&](int part) {
              sum(args, shares.rows(part), partials + part * count);
            });
            kernels::reduce({kernels::Fold::kSum, float64, {1, shares.parts(), count}, count},
                            partials, args.out());
          },
          shares.parts() * count * sizeof(double)};
}

/// Inputs and outputs with a row for each example are cut, and sums are summed.
std::vector<RowSplit> split_by_example(const Binding& b) {
  RowSplit split;
  for (int i = 0; i < b.num_inputs(); ++i) {
    split.inputs.push_back(b.shape(i) == b.shape(0) ? RowSplit::kRows : RowSplit::kWhole);
  }
  for (int i = 0; i < b.num_outputs(); ++i) {
    split.outputs.push_back(b.output_shape(i) == b.shape(0) ? RowSplit::kRows : RowSplit::kSummed);
  }
  return {split};
}

/// `(x)` to the sums of `kernels::channel_moments`.
OpDef moments_op() {
  return {.name = "_ChannelMoments",
          .inputs = any_inputs(),
          .infer = [](Inference& c) { c.output(float64, {2, c.shape(0)[-1]}); },
          .bind =
              [](const Binding& b) {
                return summing_kernel(b,
                                      [](const KernelArgs& args, ChannelRows rows, double* sums) {
                                        kernels::channel_moments(rows, args.in(0), sums);
                                      });
              },
          .splits = split_by_example};
}

/// Takes in a `ReluGrad` that makes `dy`. Its other users then read this step's second output.
bool fuse_gate(Flow& flow, Step& step) {
  Step* relu_grad = step.inputs[0]->made_by("ReluGrad");
  if (relu_grad == nullptr || step.inputs.size() > 3) return false;
  for (const Value* input : relu_grad->inputs) {
    if (input->shape != step.inputs[0]->shape) return false;
  }
  for (const Value* input : {step.inputs[1], step.inputs[2]}) {
    const Step* producer = input->producer;
    if (producer == relu_grad || (producer && flow.depends_on(*producer, *relu_grad))) return false;
  }
  const auto outputs = flow.add_step(
      *step.def, {relu_grad->inputs[0], step.inputs[1], step.inputs[2], relu_grad->inputs[1]});
  Value* gated = relu_grad->output();
  flow.replace(step.output(), outputs[0]);
  flow.replace(gated, outputs[1]);
  return true;
}

/// `(dy, x, mean)` to the sums of `kernels::channel_gradient_sums`, or `(dy, x, mean, gate)` to
/// those and the gated `dy`.
OpDef gradient_sums_op() {
  return {.name = "_ChannelGradientSums",
          .inputs = any_inputs(),
          .infer =
              [](Inference& c) {
                c.output(float64, {2, c.shape(0)[-1]});
                if (c.num_inputs() > 3) infer_like_input(c);
              },
          .bind =
              [](const Binding& b) {
                const bool gated = b.num_inputs() > 3;
                return summing_kernel(
                    b, [=](const KernelArgs& args, ChannelRows rows, double* sums) {
                      kernels::channel_gradient_sums(
                          rows,
                          {args.in(0), args.in(1), args.in(2), gated ? args.in(3) : nullptr,
                           gated ? args.out(1) : nullptr},
                          sums);
                    });
              },
          .splits = split_by_example,
          .fuse = fuse_gate};
}

/// One channel's two sums, and its elements of a step's other two inputs.
struct Channel {
  double pixels;
  double epsilon;
  std::array<double, 2> sums;
  std::array<double, 2> parameters;
};
using ChannelResults = std::array<double, 5>;

/// An op from `(sums, vector, vector)` to five vectors, computed in float64.
OpDef per_channel_op(const std::string& name, ChannelResults (*formula)(const Channel&)) {
  const auto infer = [](Inference& c) {
    for (size_t i = 0; i < ChannelResults().size(); ++i) c.output(c.dtype(1), c.shape(1));
  };
  const auto bind = [formula](const Binding& b) {
    const double pixels = b.attr<int64_t>("pixels");
    const double epsilon = b.attr<float>("epsilon");
    return visit_floats(b.dtype(1), [&]<class T>() {
      return Kernel{[=, channels = b.size(1)](const KernelArgs& args) {
        const auto* sums = args.in<double>(0);
        for (int64_t i = 0; i < channels; ++i) {
          const ChannelResults results = formula({pixels,
                                                  epsilon,
                                                  {sums[i], sums[channels + i]},
                                                  {args.in<T>(1)[i], args.in<T>(2)[i]}});
          for (size_t k = 0; k < results.size(); ++k) args.out<T>(k)[i] = results[k];
        }
      }};
    });
  };
  return {.name = name, .inputs = any_inputs(), .infer = infer, .bind = bind};
}

/// The mean, the factor, the shift, and the two variances.
ChannelResults statistics_of(const Channel& channel) {
  const auto [scale, offset] = channel.parameters;
  const double n = channel.pixels;
  const double mean = channel.sums[0] / n;
  const double variance = std::max(channel.sums[1] / n - mean * mean, 0.0);
  const double factor = scale / std::sqrt(variance + channel.epsilon);
  return {mean, factor, offset, variance, variance * n / std::max(n - 1, 1.0)};
}

/// The gradients of scale and offset; then the factor, shift and weight that give that of `x`.
ChannelResults gradient_terms_of(const Channel& channel) {
  const auto [sum, weighted_sum] = channel.sums;
  const auto [scale, variance] = channel.parameters;
  const double inverse = 1 / std::sqrt(variance + channel.epsilon);
  const double weight = scale * inverse;
  return {weighted_sum * inverse, sum, -weight * inverse * inverse * weighted_sum / channel.pixels,
          -weight * sum / channel.pixels, weight};
}

Kernel bind_affine(const Binding& b) {
  return {[shares = PixelShares(b), inputs = b.num_inputs(),
           relu = b.attr<bool>("relu", false)](const KernelArgs& args) {
    const auto optional = [&](int i) { return i < inputs ? args.in(i) : nullptr; };
    const kernels::ChannelAffine operands{args.in(0),  args.in(1),  args.in(2), args.in(3),
                                          optional(4), optional(5), relu};
    args.workers.run(shares.parts(), [&](int part) {
      kernels::channel_affine(shares.rows(part), operands, args.out());
    });
  }};
}

/// Where the statistics are given, as in inference, the convolution before can have its filter
/// scaled instead, and then adds the rest as its bias.
bool fold_into_convolution(Flow& flow, Step& step) {
  Value* product = step.inputs[0];
  if (step.inputs.size() > 4 || product->sole_user() == nullptr) return false;
  const Step* bias_add = product->made_by("BiasAdd");
  if (bias_add != nullptr) product = bias_add->inputs[0];
  const Step* convolution = product->made_by("_Convolution");
  if (convolution == nullptr || product->sole_user() == nullptr) return false;
  ConvolutionStep scaled = ConvolutionStep::of(*convolution);
  if (scaled.transposed) return false;
  Value* filter = scaled.filter;
  Value* factor = step.inputs[2];
  const bool is_done_once = filter->is_constant() && factor->is_constant();
  if (!is_done_once && filter->size() > product->size()) return false;

  Value* center = step.inputs[1];
  if (bias_add != nullptr) center = flow.add("Sub", {center, bias_add->inputs[1]});
  Value* bias = flow.add("Sub", {step.inputs[3], flow.add("Mul", {center, factor})});
  scaled.filter = flow.add("Mul", {filter, factor});
  flow.replace(step.output(), flow.add("BiasAdd", {scaled.add_to(flow)[0], bias}));
  return true;
}

/// Takes in a residual block's addition, and then a ReLU.
bool fuse_add_and_relu(Flow& flow, Step& step) {
  if (step.attrs.contains("relu")) return false;
  std::vector<Value*> inputs = step.inputs;
  Value* result = step.output();
  const Step* user = result->sole_user();
  if (user != nullptr && (user->is("Add") || user->is("AddV2")) && inputs.size() == 4) {
    Value* other = user->inputs[user->inputs[0] == result ? 1 : 0];
    if (other == result || other->shape != result->shape) return false;
    inputs.push_back(other);
    result = user->output();
    user = result->sole_user();
  }
  Attrs attrs;
  if (user != nullptr && user->is("Relu")) {
    attrs.set({"relu", true});
    result = user->output();
  }
  if (result == step.output()) return false;
  flow.replace(result, flow.add_step(*step.def, inputs, attrs)[0]);
  return true;
}

/// Has the operands of `kernels::ChannelAffine` as its inputs, in their order.
OpDef affine_op() {
  return {.name = "_ChannelAffine",
          .inputs = any_inputs(),
          .infer = infer_like_input,
          .bind = bind_affine,
          .splits = split_by_example,
          .simplify = fold_into_convolution,
          .fuse = fuse_add_and_relu};
}

}  // namespace

void add_channel_step_ops(OpTable& table) {
  table.add(moments_op());
  table.add(per_channel_op("_BatchStatistics", statistics_of));
  table.add(gradient_sums_op());
  table.add(per_channel_op("_BatchNormGradientTerms", gradient_terms_of));
  table.add(affine_op());
}

Value* scale_channels(Flow& flow, Value* x, const ChannelScaling& scaling) {
  return flow.add("_ChannelAffine", {x, scaling.center, scaling.factor, scaling.shift});
}

BatchStatistics batch_statistics(Flow& flow, Value* x, Value* scale, Value* offset, float epsilon) {
  // Sums in float64 have digits to spare for float32 alone. Wider data is centered first.
  Value* mean = nullptr;
  if (x->dtype == float64) {
    mean = flow.add("Mean", {x, flow.constant(Array({0, 1, 2}))});
    x = flow.add("Sub", {x, mean});
  }
  const auto results =
      flow.add_step(get_op("_BatchStatistics"), {flow.add("_ChannelMoments", {x}), scale, offset},
                    {{"pixels", pixels_of(x->shape)}, {"epsilon", epsilon}});
  return {{mean ? mean : results[0], results[1], results[2]}, results[3], results[4]};
}

BatchNormGradients batch_norm_gradients(Flow& flow, const std::vector<Value*>& inputs,
                                        float epsilon, bool is_training) {
  Value* dy = inputs[0];
  Value* x = inputs[1];
  Value* mean = inputs[3];
  Value* sums = flow.add("_ChannelGradientSums", {dy, x, mean});
  const auto terms = flow.add_step(get_op("_BatchNormGradientTerms"), {sums, inputs[2], inputs[4]},
                                   {{"pixels", pixels_of(x->shape)}, {"epsilon", epsilon}});
  Value* dx = is_training
                  ? flow.add("_ChannelAffine", {x, mean, terms[2], terms[3], dy, terms[4]})
                  : flow.add("Mul", {dy, normalizing_factor(flow, inputs[2], inputs[4], epsilon)});
  return {dx, terms[0], terms[1]};
}

Value* normalizing_factor(Flow& flow, Value* scale, Value* variance, float epsilon) {
  Value* padded = flow.add("Add", {variance, flow.constant(Array(epsilon).astype(scale->dtype))});
  return flow.add("Mul", {scale, flow.add("Rsqrt", {padded})});
}

PixelShares::PixelShares(const Binding& b)
    : all_{b.dtype(0), b.shape(0)[-1], 0, pixels_of(b.shape(0))},
      parts_(
          static_cast<int>(std::clamp<int64_t>(b.size(0) / kElementsPerThread, 1, b.threads()))) {}

ChannelRows PixelShares::rows(int part) const {
  const Range share = Range::share(all_.last, part, parts_);
  return {all_.dtype, all_.channels, share.begin, share.end};
}

}  // namespace sluice
