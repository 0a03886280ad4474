#include "sluice/ops/random.h"

#include <array>
#include <cmath>
#include <numeric>
#include <ranges>

#include "sluice/core/kernels/elementwise.h"
#include "sluice/core/kernels/gather.h"
#include "sluice/core/kernels/philox.h"
#include "sluice/ops/arguments.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/random_stream.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

using kernels::kBlocksPerValue;
using kernels::Philox;

/// Fills output 0 through `draw(args, start, first, last)`. `cost` is as for `rows_per_thread`.
template <class Draw>
Kernel drawing_kernel(const Binding& b, int64_t cost, Draw draw) {
  return {[=, stream = RandomStream(b), size = b.output_size()](const KernelArgs& args) {
    const Philox start = stream.take(size * kBlocksPerValue);
    const int parts = args.workers.parts_for(size, rows_per_thread(1, cost));
    args.workers.run(parts, [&](int part) {
      const Range share = Range::share(size, part, parts, 128);
      draw(args, start, share.begin, share.end);
    });
  }};
}

/// `pick` takes one of the `kernels::Draws` of either type.
template <class Pick>
OpDef distribution_op(const std::string& name, int64_t cost, Pick pick) {
  return {.name = name,
          .inputs = {{"shape", "T", kIndices}},
          .traits = kStateful,
          .infer =
              [](Inference& c) {
                const DType dtype = c.attr<DType>("dtype");
                require(dtype.is_floating(), "dtype must be float32 or float64, not ", dtype);
                c.output(dtype, c.as_shape(0));
              },
          .gradient = no_gradient,
          .bind =
              [=](const Binding& b) {
                return visit_floats(b.output_dtype(), [&]<class T>() {
                  return drawing_kernel(
                      b, cost,
                      [draw = pick(kernels::draws<T>())](
                          const KernelArgs& args, const Philox& start, int64_t first,
                          int64_t last) { draw(start, first, last, args.out<T>()); });
                });
              }};
}

void infer_uniform_int(Inference& c) {
  require(c.shape(1).is_compatible_with({}) && c.shape(2).is_compatible_with({}),
          "minval and maxval must be scalars, but their shapes are ", c.shape(1), " and ",
          c.shape(2));
  c.output(c.dtype(1), c.as_shape(0));
}

Kernel bind_uniform_int(const Binding& b) {
  return visit_indices(b.output_dtype(), [&]<class T>() {
    return drawing_kernel(
        b, 32, [](const KernelArgs& args, const Philox& start, int64_t first, int64_t last) {
          const T low = *args.in<T>(1);
          const T high = *args.in<T>(2);
          require(low < high, "minval must be less than maxval, but they are ", low, " and ", high);
          kernels::draw_integers(start, first, last, low, high, args.out<T>());
        });
  });
}

void infer_multinomial(Inference& c) {
  const Shape logits = c.shape(0).with_rank(2);
  require(logits[1] != 0, "there are no classes to draw from: the logits are ", logits);
  const auto samples = scalar_input(c, 1, "num_samples");
  require(samples.value_or(0) >= 0, "num_samples is negative: ", samples.value_or(0));
  c.output(index_dtype(c, "output_dtype", int64), {logits[0], samples.value_or(None)});
}

constexpr int64_t kWeightsAtOnce = 1024;

/// Each logit less the largest finite one, in a row that has NaN or an infinity at the top.
template <class T>
void shift_unruly_logits(std::span<const T> row, double* shifted) {
  const auto usable = [](double logit) { return std::isfinite(logit) ? logit : -HUGE_VAL; };
  const double largest = std::ranges::max(row | std::views::transform(usable));
  require(std::isfinite(largest), "a row has no finite logit to draw from; its first is ",
          row.front());
  std::ranges::transform(row, shifted, [&](T logit) { return usable(logit) - largest; });
}

/// The weights of the classes in up to `kWeightsAtOnce` rows. A logit that isn't finite has none.
template <class T>
void weigh_classes(const T* logits, int64_t rows, int64_t classes, kernels::BlockLoop exp,
                   double* weights) {
  std::array<T, kWeightsAtOnce> tops;
  kernels::reduce({kernels::Fold::kMax, dtype_of<T>, {rows, classes}, 1}, logits, tops.data());
  for (int64_t i = 0; i < rows; ++i) {
    const std::span row(logits + i * classes, classes);
    if (const double top = tops[i]; std::isfinite(top)) {
      std::ranges::transform(row, weights + i * classes, [top](T logit) { return logit - top; });
    } else {
      shift_unruly_logits(row, weights + i * classes);
    }
  }
  const void* const operands[] = {weights};
  exp(operands, weights, rows * classes, 0);
}

/// Turns the weights into their running sums.
template <class Index>
void draw_classes(std::span<double> weights, kernels::PhiloxReader& reader, std::span<Index> out) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  for (Index& drawn : out) {
    const double point = reader.uniform() * weights.back();
    // A binary search without branches, which a random point would defeat.
    size_t first = 0;
    for (size_t left = weights.size(); left > 1; left -= left / 2) {
      first += left / 2 * (weights[first + left / 2 - 1] <= point);
    }
    drawn = static_cast<Index>(first);
  }
}

template <class T, class Index>
Kernel multinomial_kernel(const Binding& b) {
  const int64_t rows = b.shape(0)[0];
  const int64_t classes = b.shape(0)[1];
  const int64_t samples = b.output_shape()[1];
  const int64_t block = ceil_div(kWeightsAtOnce, classes);
  // Each sample takes two words, and TensorFlow rounds their number up.
  const int64_t words = rows * round_up(samples, 4) * 2;
  const kernels::BlockLoop exp = kernels::formula_loop("Exp", float64);
  return {[=, stream = RandomStream(b)](const KernelArgs& args) {
            const Philox start = stream.take(words * kBlocksPerValue);
            const int64_t grain = rows_per_thread(classes + 8 * samples, 16);
            args.workers.for_ranges(rows, grain, [&](Range share, int part) {
              const int64_t before = share.begin * samples;
              kernels::PhiloxReader reader(start.after(before / 2));
              if (before % 2 != 0) reader.uniform();
              double* weights = args.scratch<double>() + part * block * classes;
              for (int64_t row = share.begin; row < share.end; row += block) {
                const int64_t count = std::min(block, share.end - row);
                weigh_classes(args.in<T>(0) + row * classes, count, classes, exp, weights);
                for (int64_t i = 0; i < count; ++i) {
                  draw_classes(std::span(weights + i * classes, classes), reader,
                               std::span(args.out<Index>() + (row + i) * samples, samples));
                }
              }
            });
          },
          std::min<int64_t>(b.threads(), rows) * block * classes * sizeof(double)};
}

Kernel bind_multinomial(const Binding& b) {
  return visit_floats(b.dtype(0), [&]<class T>() {
    return visit_indices(b.output_dtype(),
                         [&]<class Index>() { return multinomial_kernel<T, Index>(b); });
  });
}

template <class Index>
Kernel shuffle_kernel(const Binding& b, int64_t rows) {
  const int64_t row_bytes = byte_size(b.dtype(0), b.shape(0)) / rows;
  return {[=, stream = RandomStream(b)](const KernelArgs& args) {
            kernels::PhiloxReader reader(stream.take(ceil_div(rows - 1, 4)));
            auto* order = args.scratch<Index>();
            std::iota(order, order + rows, 0);
            for (Index i = 0; i + 1 < rows; ++i) {
              std::swap(order[i], order[i + reader.word() % static_cast<Index>(rows - i)]);
            }
            kernels::gather_rows({1, 1, rows, rows, row_bytes}, args.in(0),
                                 {order, sizeof(Index) == 8}, args.out(), args.workers);
          },
          rows * sizeof(Index)};
}

Kernel bind_shuffle(const Binding& b) {
  const int64_t rows = b.shape(0).rank() == 0 ? 1 : b.shape(0)[0];
  return (rows < INT32_MAX ? shuffle_kernel<int32_t> : shuffle_kernel<int64_t>)(b, rows);
}

Tensor shape_tensor(const Input& shape) {
  return convert_to_tensor(shape, shape.is_given() ? DType() : int32, "shape");
}

Tensor parameter(const Input& value, int fallback, DType dtype, const std::string& name) {
  return convert_to_tensor(value.is_given() ? value : fallback, dtype, name);
}

Tensor scaled_normal(const std::string& type, const std::string& default_name, const Input& shape,
                     const RandomNormalOptions& options) {
  const OpScope scope(options.name, default_name, {shape, options.mean, options.stddev});
  const Tensor sizes = shape_tensor(shape);
  const Tensor mean = parameter(options.mean, 0, options.dtype, "mean");
  const Tensor stddev = parameter(options.stddev, 1, options.dtype, "stddev");
  const Tensor standard = apply_random_op(type, {sizes}, {{"dtype", options.dtype}}, options.seed);
  return add(standard * stddev, mean, scope.name());
}

/// The share to keep or drop, checked now if it is known and otherwise in each run.
Tensor checked_share(const Tensor& share, bool is_rate) {
  const std::string rule = is_rate ? "dropout's rate must be in [0, 1), but it is"
                                   : "dropout's keep_prob must be in (0, 1], but it is";
  require_of_call(share.shape().is_compatible_with({}), rule, " a tensor of shape ", share.shape());
  const Array& known = constant_value(share);
  if (known.has_value()) {
    const auto value = known.item<double>();
    require_of_call(is_rate ? value >= 0 && value < 1 : value > 0 && value <= 1, rule, " ", value);
    return share;
  }
  const Tensor above = is_rate ? share >= 0 : share > 0;
  const Tensor in_range = above & (is_rate ? share < 1 : share <= 1);
  const Scope checked = control_dependencies({Assert(in_range, {rule, share})});
  return identity(share);
}

/// A size of `None` stands for the input's own.
Tensor noise_sizes(const Tensor& input, const Input& noise_shape) {
  Tensor sizes = shape_tensor(noise_shape);
  const Array& known = constant_value(sizes);
  if (!known.has_value() || std::ranges::count(known.to_vector<int64_t>(), None) == 0) return sizes;
  const Tensor own = shape(input, {.out_type = sizes.dtype()});
  return where(equal(sizes, None), own, sizes);
}

}  // namespace

void add_random_ops(OpTable& table) {
  table.add(distribution_op("RandomUniform", 2, [](auto& draws) { return draws.uniform; }));
  table.add(distribution_op("RandomStandardNormal", 8, [](auto& draws) { return draws.normal; }));
  table.add(
      distribution_op("TruncatedNormal", 32, [](auto& draws) { return draws.truncated_normal; }));
  table.add({.name = "RandomUniformInt",
             .inputs = {{"shape", "T", kIndices},
                        {"minval", "Tout", kIndices},
                        {"maxval", "Tout", kIndices}},
             .traits = kStateful | kChecksValues,
             .infer = infer_uniform_int,
             .gradient = no_gradient,
             .bind = bind_uniform_int});
  table.add({.name = "Multinomial",
             .inputs = {{"logits", "T", kFloats}, {"num_samples", "", int32}},
             .traits = kStateful | kChecksValues,
             .infer = infer_multinomial,
             .gradient = no_gradient,
             .bind = bind_multinomial});
  table.add({.name = "RandomShuffle",
             .inputs = {{"value", "T"}},
             .traits = kStateful,
             .infer = infer_like_input,
             .gradient = no_gradient,
             .bind = bind_shuffle});
}

Tensor random_uniform(const Input& shape, const RandomUniformOptions& options) {
  const OpScope scope(options.name, "random_uniform", {shape, options.minval, options.maxval});
  require_of_call(options.dtype.is_floating() || options.maxval.is_given(),
                  "random_uniform needs a maxval to draw ", options.dtype, " values");
  const Tensor sizes = shape_tensor(shape);
  const Tensor low = parameter(options.minval, 0, options.dtype, "min");
  const Tensor high = parameter(options.maxval, 1, options.dtype, "max");
  if (!options.dtype.is_floating()) {
    return apply_random_op("RandomUniformInt", {sizes, low, high}, {}, options.seed, scope.name());
  }
  const Tensor unit =
      apply_random_op("RandomUniform", {sizes}, {{"dtype", options.dtype}}, options.seed);
  return add(unit * (high - low), low, scope.name());
}

Tensor random_uniform(const Input& shape, const Input& minval, const Input& maxval, DType dtype) {
  return random_uniform(shape, {.minval = minval, .maxval = maxval, .dtype = dtype});
}

Tensor random_normal(const Input& shape, const RandomNormalOptions& options) {
  return scaled_normal("RandomStandardNormal", "random_normal", shape, options);
}

Tensor random_normal(const Input& shape, const Input& mean, const Input& stddev) {
  return random_normal(shape, {.mean = mean, .stddev = stddev});
}

Tensor truncated_normal(const Input& shape, const RandomNormalOptions& options) {
  return scaled_normal("TruncatedNormal", "truncated_normal", shape, options);
}

Tensor truncated_normal(const Input& shape, const Input& mean, const Input& stddev) {
  return truncated_normal(shape, {.mean = mean, .stddev = stddev});
}

Tensor multinomial(const Input& logits, const Input& num_samples,
                   const MultinomialOptions& options) {
  const OpScope scope(options.name, "multinomial", {logits, num_samples});
  return apply_random_op("Multinomial", {logits, num_samples},
                         {{"output_dtype", options.output_dtype}}, options.seed);
}

Tensor random_shuffle(const Input& value, const ShuffleOptions& options) {
  const Tensor rows = convert_to_tensor(value);
  const Scope graph = rows.graph().as_default();
  return apply_random_op("RandomShuffle", {rows}, {}, options.seed, options.name);
}

Tensor nn::dropout(const Input& x, const DropoutOptions& options) {
  const OpScope scope(options.name, "dropout", {x});
  const Input& given = either(options.keep_prob, options.rate, "keep_prob and rate");
  require_of_call(given.is_given(), "dropout needs a keep_prob or a rate");
  Tensor input = convert_to_tensor(x, {}, "x");
  const DType dtype = input.dtype();
  require_of_call(dtype.is_floating(), "dropout scales its input, so it needs floats, not ", dtype);

  const bool is_rate = options.rate.is_given();
  const Tensor share =
      checked_share(convert_to_tensor(given, dtype, is_rate ? "rate" : "keep_prob"), is_rate);
  const Array& known = constant_value(share);
  if (known.has_value() && known.item<double>() == (is_rate ? 0 : 1)) return input;

  const Tensor sizes =
      options.noise_shape.is_given() ? noise_sizes(input, options.noise_shape) : shape(input);
  const Tensor noise = apply_random_op("RandomUniform", {sizes}, {{"dtype", dtype}}, options.seed);
  const Tensor rest = 1 - share;
  const Tensor is_kept = noise >= (is_rate ? share : rest);
  const Tensor scale = 1 / (is_rate ? rest : share);
  Tensor result = input * (cast(is_kept, dtype) * scale);
  result.set_shape(input.shape());
  return result;
}

}  // namespace sluice
