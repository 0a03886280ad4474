#include "sluice/keras/initializers.h"

#include <utility>
#include <vector>

namespace sluice::keras {
namespace {

struct Known {
  std::vector<std::string_view> names;
  Spec defaults;
  sluice::Initializer (*make)(const Spec&);
};

NormalInitializerOptions normal_options(const Spec& spec) {
  return {spec.number("mean"), spec.number("stddev"), spec.seed()};
}

// Every version of Keras reads Glorot's, He's and LeCun's initializers under this one class.
Known variance_scaling(std::string_view name, double scale, const char* mode,
                       const char* distribution) {
  return {{name},
          {"VarianceScaling",
           {{"scale", scale}, {"mode", mode}, {"distribution", distribution}, {"seed", {}}}},
          [](const Spec& s) {
            return variance_scaling_initializer(
                {s.number("scale"), s.text("mode"), s.text("distribution"), s.seed()});
          }};
}

const std::vector<Known>& known_initializers() {
  static const std::vector<Known> table = {
      {{"zeros", "zero"}, {"Zeros"}, [](const Spec&) { return zeros_initializer(); }},
      {{"ones", "one"}, {"Ones"}, [](const Spec&) { return ones_initializer(); }},
      {{"constant"},
       {"Constant", {{"value", 0.0}}},
       [](const Spec& s) { return constant_initializer(s.number("value")); }},
      {{"random_normal", "normal"},
       {"RandomNormal", {{"mean", 0.0}, {"stddev", 0.05}, {"seed", {}}}},
       [](const Spec& s) { return random_normal_initializer(normal_options(s)); }},
      {{"truncated_normal"},
       {"TruncatedNormal", {{"mean", 0.0}, {"stddev", 0.05}, {"seed", {}}}},
       [](const Spec& s) { return truncated_normal_initializer(normal_options(s)); }},
      {{"random_uniform", "uniform"},
       {"RandomUniform", {{"minval", -0.05}, {"maxval", 0.05}, {"seed", {}}}},
       [](const Spec& s) {
         return random_uniform_initializer({s.number("minval"), s.number("maxval"), s.seed()});
       }},
      {{"orthogonal"},
       {"Orthogonal", {{"gain", 1.0}, {"seed", {}}}},
       [](const Spec& s) { return orthogonal_initializer({s.number("gain"), s.seed()}); }},
      variance_scaling("variance_scaling", 1, "fan_in", "truncated_normal"),
      variance_scaling("glorot_uniform", 1, "fan_avg", "uniform"),
      variance_scaling("glorot_normal", 1, "fan_avg", "truncated_normal"),
      variance_scaling("he_uniform", 2, "fan_in", "uniform"),
      variance_scaling("he_normal", 2, "fan_in", "truncated_normal"),
      variance_scaling("lecun_uniform", 1, "fan_in", "uniform"),
      variance_scaling("lecun_normal", 1, "fan_in", "truncated_normal"),
  };
  return table;
}

Initializer seeded(Spec spec, std::optional<int64_t> seed) {
  if (seed) spec.config["seed"] = *seed;
  return Initializer(spec);
}

}  // namespace

Initializer::Initializer(const Spec& spec) {
  const Known& known = detail::look_up(known_initializers(), "initializer", spec.class_name);
  spec_ = known.defaults.overridden_by(spec);
  function_ = known.make(spec_);
}

namespace initializers {

Initializer Zeros() { return "zeros"; }
Initializer Ones() { return "ones"; }
Initializer Constant(double value) { return Initializer(Spec{"constant", {{"value", value}}}); }

Initializer RandomNormal(const NormalOptions& options) {
  return seeded({"random_normal", {{"mean", options.mean}, {"stddev", options.stddev}}},
                options.seed);
}

Initializer TruncatedNormal(const NormalOptions& options) {
  return seeded({"truncated_normal", {{"mean", options.mean}, {"stddev", options.stddev}}},
                options.seed);
}

Initializer RandomUniform(const UniformOptions& options) {
  return seeded({"random_uniform", {{"minval", options.minval}, {"maxval", options.maxval}}},
                options.seed);
}

Initializer VarianceScaling(const VarianceScalingOptions& options) {
  return seeded(
      {"variance_scaling",
       {{"scale", options.scale}, {"mode", options.mode}, {"distribution", options.distribution}}},
      options.seed);
}

Initializer GlorotUniform(std::optional<int64_t> seed) { return seeded({"glorot_uniform"}, seed); }
Initializer GlorotNormal(std::optional<int64_t> seed) { return seeded({"glorot_normal"}, seed); }
Initializer HeUniform(std::optional<int64_t> seed) { return seeded({"he_uniform"}, seed); }
Initializer HeNormal(std::optional<int64_t> seed) { return seeded({"he_normal"}, seed); }
Initializer LecunUniform(std::optional<int64_t> seed) { return seeded({"lecun_uniform"}, seed); }
Initializer LecunNormal(std::optional<int64_t> seed) { return seeded({"lecun_normal"}, seed); }

Initializer Orthogonal(const OrthogonalOptions& options) {
  return seeded({"orthogonal", {{"gain", options.gain}}}, options.seed);
}

}  // namespace initializers
}  // namespace sluice::keras
