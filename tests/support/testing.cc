#include "support/testing.h"

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>

#include "sluice/core/cpu.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/basic.h"
#include "sluice/session/session.h"

namespace sluice::testing {
namespace {

Array evaluate_with(const ConfigProto& config, const Tensor& tensor, const FeedDict& feeds) {
  const Scope in_graph = tensor.graph().as_default();
  Session session(config);
  session.run(global_variables_initializer());
  return session.run(tensor, feeds);
}

// The position of the first element that isn't close, or -1.
int64_t first_difference(const Array& actual, const Array& expected, double tolerance) {
  const Array wide_actual = actual.astype(float64);
  const Array wide_expected = expected.astype(float64);
  const auto* got = wide_actual.data<double>();
  const auto* wanted = wide_expected.data<double>();
  for (int64_t i = 0; i < actual.size(); ++i) {
    const bool is_close = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
                          (std::isfinite(wanted[i]) &&
                           std::abs(got[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i])));
    if (!is_close) return i;
  }
  return -1;
}

}  // namespace

Array evaluate(const Tensor& tensor, const FeedDict& feeds) {
  return evaluate_with({}, tensor, feeds);
}

void check_close(const Array& actual, const Array& expected, double tolerance) {
  REQUIRE(actual.has_value());
  REQUIRE(cat(actual.shape()) == cat(expected.shape()));
  if (actual.dtype() == string || expected.dtype() == string) {
    CHECK(actual.to_vector<std::string>() == expected.to_vector<std::string>());
    return;
  }
  const int64_t at = first_difference(actual, expected, tolerance);
  INFO((at < 0 ? ""
               : cat("element ", at, " is ", actual.reshape({-1})[at], ", not ",
                     expected.reshape({-1})[at], ", in\n", actual, "\nexpected\n", expected)));
  CHECK(at == -1);
}

void check_close(const Tensor& actual, const Array& expected, double tolerance) {
  for (bool rewrites : {true, false}) {
    INFO(actual << (rewrites ? " with" : " without") << " rewrites");
    const Array value = evaluate_with({.rewrites = rewrites}, actual, {});
    CHECK(value.dtype() == actual.dtype());
    CHECK(value.shape().is_compatible_with(actual.shape()));
    check_close(value, expected, tolerance);
  }
}

void check_gradient(const Function& function, const std::vector<Array>& points, double tolerance) {
  std::vector<Tensor> xs;
  FeedDict feeds;
  for (const Array& point : points) {
    xs.push_back(placeholder(point.dtype(), Shape::of_rank(point.rank())));
    feeds.push_back({xs.back(), point.copy()});
  }
  const Tensor y = function(xs);
  Session session;
  session.run(global_variables_initializer());
  // Random weights make every element of `y` count differently.
  const Array weights = random_array(y.dtype(), session.run(y, feeds).shape(), 12345, 0.5, 1.5);
  const std::vector<Tensor> derivatives = gradients(y, xs, {.grad_ys = constant(weights)});
  const std::vector<double> wide_weights = weights.to_vector<double>();
  const auto objective = [&] {
    const std::vector<double> values = session.run(y, feeds).to_vector<double>();
    return std::inner_product(values.begin(), values.end(), wide_weights.begin(), 0.0);
  };

  for (size_t i = 0; i < xs.size(); ++i) {
    if (!points[i].dtype().is_floating()) continue;
    INFO("the gradient of " << y << " for input " << i);
    Array estimate = Array::empty(float64, points[i].shape());
    visit_floats(points[i].dtype(), [&]<class T>() {
      const T step = std::is_same_v<T, float> ? 1e-2 : 1e-5;
      double* slope = estimate.data<double>();
      for (T& element : feeds[i].value.span<T>()) {
        const T middle = element;
        element = middle + step;
        const double above = objective();
        element = middle - step;
        *slope++ = (above - objective()) / (2 * step);
        element = middle;
      }
    });
    const Array zeros = Array::zeros(float64, points[i].shape());
    check_close(derivatives[i] ? session.run(derivatives[i], feeds) : zeros, estimate, tolerance);
  }
}

void check_error(const std::function<void()>& action, const std::vector<std::string>& words) {
  try {
    action();
  } catch (const errors::OpError& error) {
    for (const std::string& word : words) {
      INFO("looking for \"" << word << "\" in: " << error.message());
      CHECK(error.message().find(word) != std::string::npos);
    }
    return;
  }
  FAIL_CHECK("no error was thrown; expected one with \"" << words.at(0) << '"');
}

Array random_array(DType dtype, const Shape& shape, int seed, double low, double high) {
  std::mt19937_64 engine(seed);
  std::uniform_real_distribution<double> uniform(low, high);
  Array values = Array::empty(float64, shape);
  for (double& value : values.span<double>()) {
    value = dtype.is_floating() ? uniform(engine) : std::floor(uniform(engine));
  }
  return values.astype(dtype);
}

void on_each_instruction_set(const std::function<void()>& test) {
  const Scope restore([before = instruction_set()] { use_instruction_set(before); });
  for (const std::string& name : instruction_sets()) {
    INFO("on " << name);
    use_instruction_set(name);
    test();
  }
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "sluice-test-XXXXXX";
  require<errors::UnavailableError>(mkdtemp(name.data()) != nullptr, "can't make ", name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace sluice::testing
