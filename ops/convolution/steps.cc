#include "sluice/ops/convolution/steps.h"

#include "sluice/ops/convolution/geometry.h"
#include "sluice/ops/epilogue.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

using kernels::ConvolutionSpec;
using kernels::Recipe;
using kernels::Window;

std::optional<Window> optional_window(const Attrs& attrs, std::string_view name) {
  return attrs.contains(name) ? std::optional(window_in(attrs, name)) : std::nullopt;
}

// Sizes of the batch come from the bound shapes, since a slice keeps the attributes.
ConvolutionSpec declared_spec(const OpContext& c) {
  return {.shape = {c.shape(0)[0], window_in(c.attrs()), c.shape(0)[3], c.attr<int64_t>("channels"),
                    c.attr<bool>("transposed", false)},
          .activation = activation_in(c.attrs()),
          .pool = optional_window(c.attrs(), "pool"),
          .unpool = optional_window(c.attrs(), "unpool")};
}

ConvolutionSpec spec_of(const OpContext& c) { return kernels::simplest_form(declared_spec(c)); }

// Recorded once the filter has been packed for it.
Recipe recipe_in(const Attrs& attrs) {
  const auto& numbers = attrs.get<std::vector<int64_t>>("recipe");
  return {static_cast<Recipe::Method>(numbers[0]), numbers[1], numbers[2], numbers[3],
          numbers[4] != 0};
}

void infer_convolution(Inference& c) {
  const ConvolutionSpec spec = declared_spec(c);
  const Shape shape = output_images(spec.pool.value_or(spec.shape.window), spec.shape.batch,
                                    spec.shape.out_channels);
  c.output(c.dtype(0), shape);
  if (c.attr<bool>("winners")) c.output(c.dtype(0), shape);
}

template <class T>
Kernel bind_convolution(const Binding& b) {
  const ConvolutionSpec spec = spec_of(b);
  const bool is_packed = b.attrs().contains("recipe");
  const Recipe recipe =
      is_packed ? recipe_in(b.attrs()) : kernels::convolution_recipes<T>(spec, b.threads()).front();
  const auto convolution = kernels::plan_convolution<T>(spec, recipe, b.threads(), is_packed);
  const bool has_bias = b.attr<bool>("bias");
  const int winners = spec.unpool ? b.num_inputs() - 1 : 0;
  const bool keeps_winners = b.num_outputs() > 1;
  return {[=](const KernelArgs& args) {
            convolution.run({.input = args.in<T>(0),
                             .filter = args.in<T>(1),
                             .bias = has_bias ? args.in<T>(2) : nullptr,
                             .input_winners = winners > 0 ? args.in<T>(winners) : nullptr,
                             .output = args.out<T>(),
                             .output_winners = keeps_winners ? args.out<T>(1) : nullptr},
                            args.scratch<T>(), args.workers);
          },
          convolution.scratch_size * sizeof(T)};
}

// Unless a slice for each thread would leave groups of examples much emptier. The kernel then does
// better by itself, since it can share out rows of pixels too.
std::vector<RowSplit> if_groups_fill(const RowSplit& split, const Binding& b) {
  const int64_t batch = b.shape(0)[0];
  const int64_t sliced = b.threads() * ceil_div(ceil_div<int64_t>(batch, b.threads()), split.group);
  if (split.group > 1 && 4 * sliced > 5 * ceil_div(batch, split.group)) return {};
  return {split};
}

std::vector<RowSplit> split_convolution(const Binding& b) {
  RowSplit split = split_every_row(b);
  split.inputs[1] = RowSplit::kWhole;
  if (b.attrs().contains("recipe")) split.group = recipe_in(b.attrs()).group;
  if (b.attr<bool>("bias")) split.inputs[2] = RowSplit::kWhole;
  return if_groups_fill(split, b);
}

// As the convolution reads it.
Shape filter_shape(const kernels::ConvolutionShape& shape) {
  return {shape.window.rows.size, shape.window.columns.size, shape.in_channels, shape.out_channels};
}

// Packs the filter in a step of its own, which slices of the batch share and a constant folds.
template <class T>
bool split_off_packing(Flow& flow, Step& step) {
  if (step.attrs.contains("recipe")) return false;
  ConvolutionSpec spec = spec_of(flow.binding(step));
  spec.keeps_filter = step.inputs[1]->is_steady;
  const Recipe recipe = kernels::convolution_recipes<T>(spec, flow.device().threads).front();
  const Attrs attrs =
      step.attrs.with({{"recipe", std::vector<int64_t>{recipe.method, recipe.panel, recipe.points,
                                                       recipe.group, recipe.spares_packing}}});
  std::vector<Value*> inputs = step.inputs;
  if (const int64_t size = kernels::plan_filter_packing<T>(spec.shape, recipe).size; size > 0) {
    inputs[1] = flow.add("_PackFilter", {inputs[1]},
                         attrs.only({"recipe", "transposed"})
                             .with({{"filter", filter_shape(spec.shape)}, {"size", size}}));
  }
  const std::vector<Value*> old = step.outputs;
  const std::vector<Value*> outputs = flow.add_step(*step.def, inputs, attrs);
  for (size_t i = 0; i < old.size(); ++i) flow.replace(old[i], outputs[i]);
  return true;
}

template <class T>
Kernel bind_packing(const Binding& b) {
  const auto& filter = b.attr<Shape>("filter");
  const Window taps{{.size = filter[0]}, {.size = filter[1]}};
  const auto packing = kernels::plan_filter_packing<T>(
      {1, taps, filter[2], filter[3], b.attr<bool>("transposed")}, recipe_in(b.attrs()));
  return {[=](const KernelArgs& args) { packing.run(args.in<T>(0), args.out<T>(), args.workers); }};
}

void infer_filter_gradient(Inference& c) {
  c.output(c.dtype(0), filter_shape(declared_spec(c).shape));
}

template <class T>
Kernel bind_filter_gradient(const Binding& b) {
  const ConvolutionSpec spec = spec_of(b);
  const auto gradient = kernels::plan_filter_gradient<T>(
      spec, kernels::filter_gradient_recipes<T>(spec, b.threads()).front(), b.threads());
  return {[gradient, unpools = spec.unpool.has_value()](const KernelArgs& args) {
            gradient.run(
                {args.in<T>(0), args.in<T>(1), unpools ? args.in<T>(2) : nullptr, args.out<T>()},
                args.scratch<T>(), args.workers);
          },
          gradient.scratch_size * sizeof(T)};
}

std::vector<RowSplit> split_filter_gradient(const Binding& b) {
  const Recipe recipe = visit_floats(b.dtype(0), [&]<class T>() {
    return kernels::filter_gradient_recipes<T>(spec_of(b), b.threads()).front();
  });
  return if_groups_fill({split_every_row(b).inputs, {RowSplit::kSummed}, recipe.group}, b);
}

double multiply_adds(const Binding& b) { return spec_of(b).shape.multiply_adds(); }

auto by_dtype(Kernel (*floats)(const Binding&), Kernel (*doubles)(const Binding&)) {
  return [=](const Binding& b) { return (b.dtype(0) == float32 ? floats : doubles)(b); };
}

}  // namespace

ConvolutionStep ConvolutionStep::of(const Step& step) {
  const Attrs& attrs = step.attrs;
  return {.input = step.inputs[0],
          .filter = step.inputs[1],
          .window = window_in(attrs),
          .channels = attrs.get<int64_t>("channels"),
          .transposed = attrs.get<bool>("transposed"),
          .bias = attrs.get<bool>("bias") ? step.inputs[2] : nullptr,
          .activation = activation_in(attrs),
          .pool = optional_window(attrs, "pool"),
          .keeps_winners = attrs.get<bool>("winners"),
          .unpool = optional_window(attrs, "unpool"),
          .winners = attrs.contains("unpool") ? step.inputs.back() : nullptr};
}

std::vector<Value*> ConvolutionStep::add_to(Flow& flow) const {
  Attrs attrs = with_activation({window_attr("window", window),
                                 {"channels", channels},
                                 {"transposed", transposed},
                                 {"bias", bias != nullptr},
                                 {"winners", keeps_winners}},
                                activation);
  if (pool) attrs.set(window_attr("pool", *pool));
  if (unpool) attrs.set(window_attr("unpool", *unpool));
  std::vector<Value*> inputs{input, filter, bias, winners};
  std::erase(inputs, nullptr);
  return flow.add_step(get_op("_Convolution"), inputs, attrs);
}

Value* FilterGradientStep::add_to(Flow& flow) const {
  Attrs attrs{window_attr("window", window), {"channels", gradient->shape[3]}};
  if (!unpool) return flow.add("_FilterGradient", {input, gradient}, attrs);
  attrs.set(window_attr("unpool", *unpool));
  return flow.add("_FilterGradient", {input, gradient, winners}, attrs);
}

double convolution_cost(const kernels::ConvolutionShape& shape, int threads) {
  return kernels::convolution_recipes<float>(kernels::simplest_form({shape}), threads).front().cost;
}

double filter_gradient_cost(const kernels::ConvolutionShape& shape, int threads) {
  return kernels::filter_gradient_recipes<float>(kernels::simplest_form({shape}), threads)
      .front()
      .cost;
}

RowSplit split_every_row(const Binding& binding) {
  return {std::vector(binding.num_inputs(), RowSplit::kRows),
          std::vector(binding.num_outputs(), RowSplit::kRows)};
}

void add_convolution_steps(OpTable& table) {
  const Arg operands{.name = "operands", .type_attr = "T", .allowed = kFloats, .count_attr = "N"};
  table.add({
      .name = "_Convolution",
      .inputs = {operands},
      .infer = infer_convolution,
      .bind = by_dtype(bind_convolution<float>, bind_convolution<double>),
      .splits = split_convolution,
      .multiply_adds = multiply_adds,
      .simplify =
          [](Flow& flow, Step& step) {
            return absorb_padding(flow, step) || remove_stride(flow, step);
          },
      .fuse = [](Flow& flow,
                 Step& step) { return fuse_convolution(flow, step) || widen_pixels(flow, step); },
      .prepare =
          [](Flow& flow, Step& step) {
            return visit_floats(step.output()->dtype,
                                [&]<class T>() { return split_off_packing<T>(flow, step); });
          },
  });
  table.add({
      .name = "_PackFilter",
      .inputs = {{"filter", "T", kFloats}},
      .infer = [](Inference& c) { c.output(c.dtype(0), {c.attr<int64_t>("size")}); },
      .bind = by_dtype(bind_packing<float>, bind_packing<double>),
  });
  table.add({
      .name = "_FilterGradient",
      .inputs = {operands},
      .infer = infer_filter_gradient,
      .bind = by_dtype(bind_filter_gradient<float>, bind_filter_gradient<double>),
      .splits = split_filter_gradient,
      .multiply_adds = multiply_adds,
      .simplify =
          [](Flow& flow, Step& step) {
            return absorb_padding_in_filter_gradient(flow, step) ||
                   remove_stride_from_filter_gradient(flow, step);
          },
      .fuse =
          [](Flow& flow, Step& step) {
            return fuse_filter_gradient(flow, step) || widen_pixels_in_filter_gradient(flow, step);
          },
  });
}

}  // namespace sluice
