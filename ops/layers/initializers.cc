#include "sluice/ops/layers/initializers.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "sluice/core/errors.h"
#include "sluice/graph/graph.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/random.h"

namespace sluice {
namespace {

/// The standard deviation of a unit normal distribution that is cut off at -2 and 2.
constexpr double kTruncatedStddev = 0.87962566103423978;

struct Fans {
  double in;
  double out;
};

/// The last two axes count inputs and outputs, and any before them make a convolution's window.
Fans fans_of(const Shape& shape) {
  if (shape.rank() == 0) return {1, 1};
  if (shape.rank() == 1) return {static_cast<double>(shape[0]), static_cast<double>(shape[0])};
  const auto window = static_cast<double>(shape.slice(0, shape.rank() - 2).num_elements());
  return {window * static_cast<double>(shape[-2]), window * static_cast<double>(shape[-1])};
}

/// Seeded as a random op is: by its own seed, or by the graph's and its name, or not at all.
std::mt19937_64 generator(std::optional<int64_t> seed) {
  const Graph graph = get_default_graph();
  if (!seed && !graph.seed()) return std::mt19937_64(std::random_device()());
  const std::string key =
      cat(graph.seed().value_or(0), " ", seed ? cat(*seed) : graph.unique_name("Const", false));
  std::seed_seq sequence(key.begin(), key.end());
  return std::mt19937_64(sequence);
}

/// `count` random orthonormal vectors of `length`, one after the other, by Gram and Schmidt.
std::vector<double> orthonormal_vectors(int64_t count, int64_t length, std::mt19937_64 random) {
  std::vector<double> values(count * length);
  std::normal_distribution<double> normal;
  std::ranges::generate(values, [&] { return normal(random); });
  for (int64_t i = 0; i < count; ++i) {
    double* vector = &values[i * length];
    for (int64_t j = 0; j < i; ++j) {
      const double* earlier = &values[j * length];
      const double overlap = std::transform_reduce(vector, vector + length, earlier, 0.0);
      for (int64_t k = 0; k < length; ++k) vector[k] -= overlap * earlier[k];
    }
    const double norm = std::sqrt(std::transform_reduce(vector, vector + length, vector, 0.0));
    for (int64_t k = 0; k < length; ++k) vector[k] /= norm;
  }
  return values;
}

Initializer normal_initializer(Tensor (*draw)(const Input&, const RandomNormalOptions&),
                               const NormalInitializerOptions& options) {
  return [draw, options](const Shape& shape, DType dtype) {
    return draw(
        shape,
        {.mean = options.mean, .stddev = options.stddev, .dtype = dtype, .seed = options.seed});
  };
}

}  // namespace

Tensor Initializer::operator()(const Shape& shape, DType dtype) const {
  if (function_) return function_(shape, dtype);
  require(value_.is_given(), "The initializer is empty");
  return value_.is_host() ? constant_initializer(value_)(shape, dtype)
                          : convert_to_tensor(value_, dtype);
}

Initializer zeros_initializer() {
  return [](const Shape& shape, DType dtype) { return zeros(shape, dtype); };
}

Initializer ones_initializer() {
  return [](const Shape& shape, DType dtype) { return ones(shape, dtype); };
}

Initializer constant_initializer(const Input& value) {
  require(value.is_host(), "constant_initializer takes numbers; a tensor is an initializer itself");
  return [value](const Shape& shape, DType dtype) {
    const Array values = value.to_array(dtype);
    // A fill keeps a large variable's first value out of the graph.
    if (values.size() == 1 && shape.rank() > 0) return fill(shape, values.reshape({}));
    require(values.size() == shape.num_elements(), "constant_initializer has ", values.size(),
            " values, but the shape ", shape, " needs 1 or ", shape.num_elements());
    return constant(values.reshape(shape));
  };
}

Initializer random_normal_initializer(const NormalInitializerOptions& options) {
  return normal_initializer(random_normal, options);
}

Initializer random_normal_initializer(double mean, double stddev) {
  return random_normal_initializer({.mean = mean, .stddev = stddev});
}

Initializer truncated_normal_initializer(const NormalInitializerOptions& options) {
  return normal_initializer(truncated_normal, options);
}

Initializer truncated_normal_initializer(double mean, double stddev) {
  return truncated_normal_initializer({.mean = mean, .stddev = stddev});
}

Initializer random_uniform_initializer(const UniformInitializerOptions& options) {
  return [options](const Shape& shape, DType dtype) {
    return random_uniform(
        shape,
        {.minval = options.minval, .maxval = options.maxval, .dtype = dtype, .seed = options.seed});
  };
}

Initializer random_uniform_initializer(double minval, double maxval) {
  return random_uniform_initializer({.minval = minval, .maxval = maxval});
}

Initializer variance_scaling_initializer(const VarianceScalingOptions& options) {
  const std::string& mode = options.mode;
  const std::string& distribution = options.distribution;
  require(options.scale > 0, "scale must be positive, but is ", options.scale);
  require(mode == "fan_in" || mode == "fan_out" || mode == "fan_avg", "mode is '", mode,
          "', but must be fan_in, fan_out or fan_avg");
  require(distribution == "truncated_normal" || distribution == "normal" ||
              distribution == "untruncated_normal" || distribution == "uniform",
          "distribution is '", distribution,
          "', but must be truncated_normal, untruncated_normal or uniform");

  return [options](const Shape& shape, DType dtype) {
    const auto [in, out] = fans_of(shape);
    const double fan = options.mode == "fan_in"    ? in
                       : options.mode == "fan_out" ? out
                                                   : (in + out) / 2;
    const double stddev = std::sqrt(options.scale / std::max(fan, 1.0));
    if (options.distribution == "uniform") {
      const double limit = std::sqrt(3.0) * stddev;
      return random_uniform_initializer({-limit, limit, options.seed})(shape, dtype);
    }
    if (options.distribution == "untruncated_normal") {
      return random_normal_initializer({0, stddev, options.seed})(shape, dtype);
    }
    return truncated_normal_initializer({0, stddev / kTruncatedStddev, options.seed})(shape, dtype);
  };
}

Initializer glorot_uniform_initializer(std::optional<int64_t> seed) {
  return variance_scaling_initializer({.mode = "fan_avg", .distribution = "uniform", .seed = seed});
}

Initializer glorot_normal_initializer(std::optional<int64_t> seed) {
  return variance_scaling_initializer({.mode = "fan_avg", .seed = seed});
}

Initializer orthogonal_initializer(const OrthogonalOptions& options) {
  return [options](const Shape& shape, DType dtype) {
    require(shape.rank() >= 2, "An orthogonal matrix needs two axes or more, but the shape is ",
            shape);
    const int64_t rows = shape.slice(0, shape.rank() - 1).num_elements();
    const int64_t columns = shape[-1];
    const auto [count, length] = std::minmax(rows, columns);
    std::vector<double> values = orthonormal_vectors(count, length, generator(options.seed));
    for (double& value : values) value *= options.gain;
    const Tensor vectors = constant(Array(values, {count, length}).astype(dtype));
    return reshape(rows > columns ? transpose(vectors) : vectors, shape);
  };
}

namespace initializers {

Initializer he_normal(std::optional<int64_t> seed) {
  return variance_scaling_initializer({.scale = 2, .seed = seed});
}

Initializer he_uniform(std::optional<int64_t> seed) {
  return variance_scaling_initializer({.scale = 2, .distribution = "uniform", .seed = seed});
}

Initializer lecun_normal(std::optional<int64_t> seed) {
  return variance_scaling_initializer({.seed = seed});
}

Initializer lecun_uniform(std::optional<int64_t> seed) {
  return variance_scaling_initializer({.distribution = "uniform", .seed = seed});
}

}  // namespace initializers
}  // namespace sluice
