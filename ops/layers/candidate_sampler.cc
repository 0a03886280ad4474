#include <algorithm>
#include <cmath>
#include <span>

#include "sluice/ops/layers/embeddings.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/random_stream.h"

namespace sluice {
namespace {

/// How far TensorFlow moves the stream for each sample, however much of it the sample needs.
constexpr uint64_t kBlocksPerSample = 512;

/// Class `c` of [0, range) has a probability in proportion to `log((c + 2) / (c + 1))`.
class LogUniform {
 public:
  explicit LogUniform(int64_t range) : range_(range), log_range_(std::log1p(range)) {}

  int64_t draw(kernels::PhiloxReader& random) const {
    const auto value = static_cast<uint64_t>(std::exp(random.uniform() * log_range_));
    return static_cast<int64_t>((value - 1) % range_);
  }

  /// How often `c` is expected among `samples` classes that took `tries` draws to find.
  float expected_count(int64_t c, int64_t samples, int64_t tries) const {
    require(c >= 0 && c < range_, "the true class ", c, " is not in [0, ", range_, ")");
    const double p = std::log1p(1 / (static_cast<double>(c) + 1)) / log_range_;
    const auto draws = static_cast<double>(tries);
    return static_cast<float>(tries == samples ? p * draws : -std::expm1(draws * std::log1p(-p)));
  }

 private:
  int64_t range_;
  double log_range_;
};

/// Adds `value` to a hash set whose empty places hold -1. False if it was there already.
bool insert(std::span<int64_t> set, int64_t value) {
  size_t place = value % set.size();
  while (set[place] >= 0 && set[place] != value) place = (place + 1) % set.size();
  return std::exchange(set[place], value) != value;
}

void infer_sampler(Inference& c) {
  const auto num_true = c.attr<int64_t>("num_true");
  const auto num_sampled = c.attr<int64_t>("num_sampled");
  const auto range = c.attr<int64_t>("range_max");
  require(num_true > 0 && num_sampled > 0 && range > 0,
          "num_true, num_sampled and range_max must be positive, but are ", num_true, ", ",
          num_sampled, " and ", range);
  require(!c.attr<bool>("unique") || num_sampled <= range, "can't draw ", num_sampled,
          " different classes out of ", range);
  require(c.shape(0).is_compatible_with({None, num_true}), "the true classes have shape ",
          c.shape(0), " but must have [batch,", num_true, "]");
  c.output(int64, {num_sampled});
  c.output(float32, {c.shape(0)[0], num_true});
  c.output(float32, {num_sampled});
}

Kernel bind_sampler(const Binding& b) {
  const int64_t samples = b.output_size(0);
  const size_t set_bytes = b.attr<bool>("unique") ? 2 * byte_size(int64, {samples}) : 0;
  return {[=, num_true = b.size(0), stream = RandomStream(b),
           classes = LogUniform(b.attr<int64_t>("range_max"))](const KernelArgs& args) {
            kernels::PhiloxReader random(stream.take(kBlocksPerSample * samples));
            const std::span seen(args.scratch<int64_t>(), set_bytes / sizeof(int64_t));
            std::ranges::fill(seen, -1);
            int64_t* sampled = args.out<int64_t>(0);
            int64_t tries = 0;
            for (int64_t found = 0; found < samples; ++tries) {
              sampled[found] = classes.draw(random);
              if (seen.empty() || insert(seen, sampled[found])) ++found;
            }
            const auto count = [&](int64_t c) { return classes.expected_count(c, samples, tries); };
            const int64_t* true_classes = args.in<int64_t>(0);
            std::transform(true_classes, true_classes + num_true, args.out<float>(1), count);
            std::transform(sampled, sampled + samples, args.out<float>(2), count);
          },
          set_bytes};
}

}  // namespace

void add_candidate_sampler_ops(OpTable& table) {
  table.add({.name = "LogUniformCandidateSampler",
             .inputs = {{"true_classes", "", int64}},
             .traits = kStateful | kChecksValues,
             .infer = infer_sampler,
             .gradient = no_gradient,
             .bind = bind_sampler});
}

nn::SampledValues nn::log_uniform_candidate_sampler(const CandidateSamplerOptions& options) {
  const Scope graph = graph_of({options.true_classes}).as_default();
  const Operation op = apply_random_op("LogUniformCandidateSampler", {options.true_classes},
                                       {{"num_true", options.num_true},
                                        {"num_sampled", options.num_sampled},
                                        {"unique", options.unique},
                                        {"range_max", options.range_max}},
                                       options.seed, options.name);
  return {op.output(0), op.output(1), op.output(2)};
}

}  // namespace sluice
