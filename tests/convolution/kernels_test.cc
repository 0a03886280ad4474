// Every method of convolution, on every instruction set, against the definition.

#include <algorithm>
#include <cmath>

#include "convolution/reference.h"
#include "sluice/core/kernels/convolution.h"
#include "support/testing.h"

namespace sluice::testing {
namespace {

using kernels::ConvolutionShape;
using kernels::ConvolutionSpec;
using kernels::Recipe;
using kernels::Window;

struct Case {
  const char* name;
  ConvolutionShape shape;
};

Window same(int64_t rows, int64_t columns, int64_t size) {
  return {padded_axis(rows, size, (size - 1) / 2, size / 2),
          padded_axis(columns, size, (size - 1) / 2, size / 2)};
}

const Case kCases[] = {
    {"3x3, channels past a vector", {2, same(7, 10, 3), 17, 19}},
    {"4x4, few channels, examples past a vector", {19, same(6, 7, 4), 3, 5}},
    {"5x5, shared by threads", {3, same(9, 8, 5), 16, 33}},
    {"7x7, wider than the image", {1, same(5, 4, 7), 2, 8}},
    {"2x2", {2, same(11, 7, 2), 18, 16}},
    {"a single row", {3, {{}, padded_axis(29, 5, 2, 2)}, 5, 18}},
    {"a single row of one channel", {2, {{}, padded_axis(40, 7, 0, 0)}, 1, 9}},
    {"a column of taps", {2, {padded_axis(15, 3, 1, 1), padded_axis(4, 1, 0, 0)}, 16, 7}},
    {"a filter as wide as the image",
     {4, {padded_axis(12, 4, 0, 0), padded_axis(10, 10, 0, 0)}, 2, 17}},
    {"rows of taps that join up", {2, same(5, 3, 3), 2, 3}},
    {"two taps down", {1, {padded_axis(17, 2, 0, 1), {}}, 3, 4}},
    {"one channel each side", {2, same(5, 9, 3), 1, 1}},
    {"1x1, several panels", {2, same(3, 5, 1), 9, 150}},
    {"threads share channels", {1, same(4, 7, 3), 40, 100}},
    {"threads share one image's rows", {1, same(23, 21, 3), 12, 20}},
    {"bands of rows", {17, same(41, 30, 3), 2, 5}},
    {"several blocks of tiles", {2, same(30, 27, 3), 4, 4}},
    {"no padding", {2, {padded_axis(9, 5, 0, 0), padded_axis(11, 5, 0, 0)}, 5, 16}},
    {"strides", {3, {padded_axis(21, 3, 0, 1, 2), padded_axis(22, 4, 1, 2, 3)}, 20, 24}},
    {"strides that skip pixels",
     {2, {padded_axis(8, 1, 0, 0, 2), padded_axis(9, 2, 0, 0, 4)}, 6, 7}},
    {"strides and dilations",
     {2, {padded_axis(13, 3, 2, 2, 2, 2), padded_axis(14, 3, 3, 1, 2, 3)}, 3, 9}},
    {"outputs that see only padding",
     {1, {padded_axis(4, 3, 19, 20), padded_axis(20, 3, 4, 0)}, 8, 16}},
};

// Errors scale with the sums, not with each result, which may be near zero.
void check_sums(const Array& actual, const Array& expected) {
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  REQUIRE(got.size() == wanted.size());
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::abs(value));
  const double allowed = largest * (actual.dtype() == float32 ? 2e-5 : 1e-13);
  size_t wrong = 0;
  for (size_t i = 0; i < got.size(); ++i) wrong += !(std::abs(got[i] - wanted[i]) <= allowed);
  CHECK(wrong == 0);
}

// Memory that spoils any result that reads it before writing it.
template <class T>
Array poisoned(const Shape& shape) {
  return {std::vector<T>(shape.num_elements(), NAN), shape};
}

template <class T>
class Checker {
 public:
  explicit Checker(const ConvolutionShape& shape)
      : shape_(shape),
        input_(random(shape.batch, shape.window.transposed(), shape.in_channels, 1)),
        filter_(random_array(kType,
                             {shape.window.rows.size, shape.window.columns.size, shape.in_channels,
                              shape.out_channels},
                             2)),
        gradient_(random(shape.batch, shape.window, shape.out_channels, 3)) {}

  void check_alone() {
    const auto expected = reference_convolution(shape_.window, input_, filter_, gradient_);
    on_each_instruction_set([&] {
      check_convolution({shape_}, input_, {}, expected.result);
      check_convolution({shape_.transposed()}, gradient_, {}, expected.input_gradient);
      check_filter_gradient({shape_}, gradient_, {}, expected.filter_gradient);
    });
  }

  void check_with_pool(int64_t size, int64_t stride) {
    const auto over = [&](const kernels::WindowAxis& axis, int64_t before) {
      if (axis.output == 1) return kernels::WindowAxis();
      return padded_axis(axis.output, size, before, size - 1 - before, stride);
    };
    const Window pool{over(shape_.window.rows, size - 2), over(shape_.window.columns, 0)};
    const Array bias = random_array(kType, {shape_.out_channels}, 4);
    Array activated = reference_convolution(shape_.window, input_, filter_, gradient_).result;
    auto* values = activated.data<double>();
    for (int64_t i = 0; i < activated.size(); ++i) {
      values[i] = std::max<double>(0, values[i] + bias.data<T>()[i % bias.size()]);
    }
    const MaxPoolValues pooled = reference_max_pool(pool, activated);
    const Array winners = pooled.winners.astype(kType);
    Array gradient = random(shape_.batch, pool, shape_.out_channels, 5);
    for (T& value : gradient.span<T>()) value = value > 0.3 ? 0 : value;
    const auto expected = reference_convolution(shape_.window, input_, filter_,
                                                reference_unpool(pool, gradient, winners));
    on_each_instruction_set([&] {
      check_convolution({shape_, {kernels::Activation::kRelu}, pool}, input_, {}, pooled.result,
                        bias);
      check_convolution({.shape = shape_.transposed(), .unpool = pool}, gradient, winners,
                        expected.input_gradient);
      check_filter_gradient({.shape = shape_, .unpool = pool}, gradient, winners,
                            expected.filter_gradient);
    });
  }

 private:
  static constexpr DType kType = dtype_of<T>;

  static Array random(int64_t batch, const Window& window, int64_t channels, int seed) {
    return random_array(kType, {batch, window.rows.output, window.columns.output, channels}, seed);
  }
  static const T* data_of(const Array& array) {
    return array.has_value() ? array.data<T>() : nullptr;
  }

  void check_convolution(const ConvolutionSpec& declared, const Array& input, const Array& winners,
                         const Array& expected, const Array& bias = {}) {
    const ConvolutionSpec spec = simplest_form(declared);
    for (const Recipe& recipe : kernels::convolution_recipes<T>(spec, workers_.count())) {
      CAPTURE(recipe.method, recipe.points, spec.shape.filter_is_transposed);
      const auto packing = kernels::plan_filter_packing<T>(spec.shape, recipe);
      const bool is_packed = packing.size > 0 && spec.shape.batch > 1;
      Array packed = is_packed ? poisoned<T>({packing.size}) : filter_;
      if (is_packed) packing.run(filter_.data<T>(), packed.data<T>(), workers_);
      const auto convolution =
          kernels::plan_convolution<T>(spec, recipe, workers_.count(), is_packed);
      Array scratch = poisoned<T>({convolution.scratch_size});
      Array output = poisoned<T>(expected.shape());
      convolution.run(
          {data_of(input), data_of(packed), data_of(bias), data_of(winners), output.data<T>()},
          scratch.data<T>(), workers_);
      check_sums(output, expected);
    }
  }

  void check_filter_gradient(const ConvolutionSpec& declared, const Array& gradient,
                             const Array& winners, const Array& expected) {
    const ConvolutionSpec spec = simplest_form(declared);
    for (const Recipe& recipe : kernels::filter_gradient_recipes<T>(spec, workers_.count())) {
      CAPTURE(recipe.method, recipe.points);
      const auto planned = kernels::plan_filter_gradient<T>(spec, recipe, workers_.count());
      Array scratch = poisoned<T>({planned.scratch_size});
      Array output = poisoned<T>(expected.shape());
      planned.run({data_of(input_), data_of(gradient), data_of(winners), output.data<T>()},
                  scratch.data<T>(), workers_);
      check_sums(output, expected);
    }
  }

  ConvolutionShape shape_;
  Array input_;
  Array filter_;
  Array gradient_;
  Workers workers_{3};
};

TEST_CASE("every method gives a convolution and both its gradients") {
  for (const auto& [name, shape] : kCases) {
    INFO(name);
    Checker<float>(shape).check_alone();
    Checker<double>(shape).check_alone();
  }
}

TEST_CASE("every method pools its result, and starts from a pooled gradient") {
  for (const auto& [name, shape] : kCases) {
    INFO(name);
    Checker<float>(shape).check_with_pool(2, 2);
    Checker<float>(shape).check_with_pool(3, 2);
  }
  Checker<double>(kCases[0].shape).check_with_pool(2, 3);
}

TEST_CASE("the fastest recipe suits the shape") {
  const auto best = [](const ConvolutionShape& shape) {
    return kernels::convolution_recipes<float>({shape}, 1).front().method;
  };
  on_each_instruction_set([&] {
    CHECK(best({48, same(20, 20, 5), 3, 2}) == Recipe::kInterleaved);
    CHECK(best({1, same(20, 20, 5), 1, 32}) == Recipe::kDirect);
    CHECK(best({8, same(20, 20, 3), 48, 48}) == Recipe::kWinograd);
    // Too few tiles to pay for transforming the filter.
    CHECK(best({1, same(2, 2, 3), 256, 256}) == Recipe::kDirect);
  });
}

}  // namespace
}  // namespace sluice::testing
