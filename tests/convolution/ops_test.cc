// Convolutions and pools through the public functions.

#include <cmath>

#include "convolution/reference.h"
#include "sluice/graph/build.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/math.h"
#include "sluice/ops/pooling.h"
#include "sluice/session/session.h"
#include "support/testing.h"

namespace sluice::testing {
namespace {

using kernels::Window;
using Tensors = std::vector<Tensor>;

Array doubles(const Shape& shape, int seed = 0) { return random_array(float64, shape, seed); }

Tensor gradient_of(const Tensor& y, const Tensor& x, const Array& dy) {
  return gradients({y}, {x}, {.grad_ys = {constant(dy)}})[0];
}

// Checks `function`'s value and both gradients against the reference, which slides `window`.
void check_convolution(const Function& function, const Window& window, const Shape& input_shape,
                       const Shape& filter_shape, bool is_depthwise = false) {
  const Array input = random_array(float32, input_shape, 1);
  const Array filter = random_array(float32, filter_shape, 2);
  const Tensor x = constant(input);
  const Tensor w = constant(filter);
  const Tensor y = function({x, w});
  const int64_t channels = filter_shape[3] * (is_depthwise ? filter_shape[2] : 1);
  REQUIRE(y.shape() == Shape{input_shape[0], window.rows.output, window.columns.output, channels});
  const Array dy = random_array(float32, y.shape(), 3);
  const auto expected = reference_convolution(window, input, filter, dy, is_depthwise);
  check_close(y, expected.result);
  check_close(gradient_of(y, x, dy), expected.input_gradient);
  check_close(gradient_of(y, w, dy), expected.filter_gradient);
}

TEST_CASE("conv2d pads as TensorFlow does") {
  const Shape x{2, 8, 7, 3};
  const Shape w{4, 3, 3, 5};
  check_convolution([](const Tensors& t) { return nn::conv2d(t[0], t[1], {1, 1, 1, 1}, "SAME"); },
                    {padded_axis(8, 4, 1, 2), padded_axis(7, 3, 1, 1)}, x, w);
  check_convolution([](const Tensors& t) { return nn::conv2d(t[0], t[1], {3, 2}, "SAME"); },
                    {padded_axis(8, 4, 1, 1, 3), padded_axis(7, 3, 1, 1, 2)}, x, w);
  check_convolution([](const Tensors& t) { return nn::conv2d(t[0], t[1], 2, "VALID"); },
                    {padded_axis(8, 4, 0, 0, 2), padded_axis(7, 3, 0, 0, 2)}, x, w);
  check_convolution(
      [](const Tensors& t) { return nn::conv2d(t[0], t[1], 1, {{0, 0}, {5, 0}, {1, 2}, {0, 0}}); },
      {padded_axis(8, 4, 5, 0), padded_axis(7, 3, 1, 2)}, x, w);
  check_convolution([](const Tensors& t) { return nn::atrous_conv2d(t[0], t[1], 3, "SAME"); },
                    {padded_axis(8, 4, 4, 5, 1, 3), padded_axis(7, 3, 3, 3, 1, 3)}, x, w);
}

TEST_CASE("depthwise_conv2d takes strides, a multiplier and a rate") {
  on_each_instruction_set([] {
    check_convolution([](const Tensors& t) { return nn::depthwise_conv2d(t[0], t[1], 2, "SAME"); },
                      {padded_axis(8, 3, 0, 1, 2), padded_axis(11, 2, 0, 1, 2)}, {2, 8, 11, 19},
                      {3, 2, 19, 1}, true);
  });
  check_convolution([](const Tensors& t) { return nn::depthwise_conv2d(t[0], t[1], 1, "VALID"); },
                    {padded_axis(6, 3, 0, 0), padded_axis(5, 3, 0, 0)}, {1, 6, 5, 2}, {3, 3, 2, 3},
                    true);
  check_convolution(
      [](const Tensors& t) {
        return nn::depthwise_conv2d(t[0], t[1], 1, "SAME", {.rate = {2, 3}});
      },
      {padded_axis(7, 3, 2, 2, 1, 2), padded_axis(8, 2, 1, 2, 1, 3)}, {2, 7, 8, 4}, {3, 2, 4, 1},
      true);
}

TEST_CASE("depthwise_conv2d on long rows, whatever the channels and the taps") {
  const int64_t channels = GENERATE(1, 2, 3, 5, 7, 20);
  const int64_t width = channels < 4 ? 299 : 77;
  const auto check = [&](int64_t taps, int64_t stride, int64_t rate) {
    const int64_t margin = taps / 2 * rate;
    check_convolution(
        [=](const Tensors& t) {
          return nn::depthwise_conv2d(t[0], t[1], stride, "SAME", {.rate = {1, rate}});
        },
        {padded_axis(3, 3, 1, 1, stride), padded_axis(width, taps, margin, margin, stride, rate)},
        {2, 3, width, channels}, {3, taps, channels, 1}, true);
  };
  on_each_instruction_set([&] {
    check(3, 1, 1);
    check(19, 1, 1);
    check(7, 2, 1);
    check(13, 2, 1);
    check(5, 1, 2);
  });
}

TEST_CASE("depthwise_conv2d on images no larger than the filter") {
  on_each_instruction_set([] {
    check_convolution([](const Tensors& t) { return nn::depthwise_conv2d(t[0], t[1], 1, "SAME"); },
                      {padded_axis(4, 5, 2, 2), padded_axis(5, 5, 2, 2)}, {19, 4, 5, 85},
                      {5, 5, 85, 1}, true);
  });
}

TEST_CASE("threads share the rows of a single image's depthwise convolution") {
  const Tensor x = placeholder(float32, {1, 41, 30, 70});
  const Tensor w = constant(random_array(float32, {5, 5, 70, 1}));
  const Tensor y = nn::depthwise_conv2d(x, w, 1, "SAME");
  const FeedDict feeds{{x, random_array(float32, x.shape())}};
  for (const Tensor& result : gradients({y * y}, {x, w})) {
    check_close(Session({.intra_op_parallelism_threads = 3}).run(result, feeds),
                Session({.intra_op_parallelism_threads = 1}).run(result, feeds), 1e-3);
  }
}

TEST_CASE("conv1d, conv2d_transpose and separable_conv2d") {
  const Tensor signal = constant({1.0, 2.0, 3.0, 4.0, 5.0}, {.shape = {1, 5, 1}});
  check_close(nn::conv1d(signal, constant({1.0, 10.0}, {.shape = {2, 1, 1}}), 2, "SAME"),
              Array({21, 43, 5}).reshape({1, 3, 1}));

  const Tensor pixels = constant({1.0, 2.0}, {.shape = {1, 1, 2, 1}});
  const Tensor stamp = constant({1.0, 10.0, 100.0}, {.shape = {1, 3, 1, 1}});
  check_close(nn::conv2d_transpose(pixels, stamp, {1, 1, 5, 1}, 2, "VALID"),
              Array({1, 10, 102, 20, 200}).reshape({1, 1, 5, 1}));

  const Tensor spread = constant({2.0, 3.0}, {.shape = {1, 1, 1, 2}});
  const Tensor mixer = constant({1.0, 10.0}, {.shape = {1, 1, 2, 1}});
  check_close(nn::separable_conv2d(pixels, spread, mixer, 1, "SAME"),
              Array({32, 64}).reshape({1, 1, 2, 1}));
}

TEST_CASE("max_pool and its gradient match the definition") {
  const int64_t channels = GENERATE(1, 3, 8, 19, 35);
  const auto check = [&](const Window& window, const char* padding, DType dtype) {
    // Few values make many ties.
    const Array input =
        random_array(int32, {3, window.rows.input, window.columns.input, channels}, 1, 0, 20)
            .astype(dtype);
    const Tensor x = constant(input);
    const Tensor y = nn::max_pool(x, {window.rows.size, window.columns.size},
                                  {window.rows.stride, window.columns.stride}, padding);
    const MaxPoolValues expected = reference_max_pool(window, input);
    check_close(y, expected.result);
    if (!dtype.is_floating()) return;
    const Array dy = random_array(dtype, y.shape(), 2);
    check_close(gradient_of(y, x, dy), reference_unpool(window, dy, expected.winners));
  };
  on_each_instruction_set([&] {
    for (const DType dtype : {float32, float64, int32, int64, uint8}) {
      check({padded_axis(7, 2, 0, 1, 2), padded_axis(9, 2, 0, 1, 2)}, "SAME", dtype);
    }
    check({padded_axis(7, 3, 1, 1, 2), padded_axis(6, 4, 1, 2)}, "SAME", float32);
    check({padded_axis(7, 2, 0, 0, 2), padded_axis(9, 2, 0, 0, 3)}, "VALID", float32);
    for (const DType dtype : {float32, uint8}) {
      check({padded_axis(4, 2, 0, 0, 2), padded_axis(38, 2, 0, 0, 2)}, "VALID", dtype);
      check({padded_axis(5, 3, 1, 1), padded_axis(23, 3, 1, 1)}, "SAME", dtype);
      check({padded_axis(9, 6, 2, 3, 2), padded_axis(41, 7, 3, 3, 2)}, "SAME", dtype);
    }
  });
}

TEST_CASE("max_pool gives a tie to the first, lets NaN out, and pools over channels") {
  const Tensor x = constant({1.0, 2.0, 2.0, 2.0}, {.shape = {1, 2, 2, 1}});
  check_close(gradients({nn::max_pool(x, 2, 2, "SAME")}, {x})[0],
              Array({0, 1, 0, 0}).reshape(x.shape()));
  check_close(nn::max_pool(constant({1.0, 3.0, 5.0, 2.0}, {.shape = {1, 1, 1, 4}}), {1, 1, 1, 2},
                           {1, 1, 1, 2}, "SAME"),
              Array({3, 5}).reshape({1, 1, 1, 2}));
  on_each_instruction_set([] {
    for (int place = 0; place < 4; ++place) {
      Array input = random_array(float32, {1, 2, 2, 1});
      input.data<float>()[place] = NAN;
      CHECK(std::isnan(evaluate(nn::max_pool(input, 2, 2, "VALID")).item<float>()));
    }
  });
}

TEST_CASE("avg_pool doesn't count padding") {
  on_each_instruction_set([] {
    const Tensor x = constant({1.0, 2.0, 3.0, 4.0, 5.0, 6.0}, {.shape = {1, 2, 3, 1}});
    const Tensor y = nn::avg_pool(x, 2, 2, "SAME");
    check_close(y, Array({3, 4.5}).reshape({1, 1, 2, 1}));
    check_close(gradients({y}, {x})[0],
                Array({0.25, 0.25, 0.5, 0.25, 0.25, 0.5}).reshape(x.shape()));
  });
}

TEST_CASE("avg_pool is a sum over each window, divided by its pixels") {
  const int64_t channels = GENERATE(1, 3, 8, 19, 35);
  const Tensor x = constant(random_array(float32, {2, 6, 37, channels}));
  for (const auto& [size, stride] : {std::pair{2, 2}, {3, 1}, {3, 2}, {5, 1}, {5, 3}, {7, 2}}) {
    const Tensor box = ones({size, size, channels, 1});
    const Tensor expected = nn::depthwise_conv2d(x, box, stride, "SAME") /
                            nn::depthwise_conv2d(ones_like(x), box, stride, "SAME");
    const Tensor y = nn::avg_pool(x, size, stride, "SAME");
    const Array dy = random_array(float32, y.shape(), 1);
    on_each_instruction_set([&] {
      check_close(y, evaluate(expected));
      check_close(gradient_of(y, x, dy), evaluate(gradient_of(expected, x, dy)));
    });
  }
}

TEST_CASE("threads share the rows of a single image's pool") {
  const Tensor x = placeholder(float32, {1, 41, 50, 50});
  const FeedDict feeds{{x, random_array(float32, x.shape())}};
  for (const auto& [size, stride] : {std::pair{2, 2}, {3, 2}, {7, 1}, {2, 3}, {30, 30}}) {
    for (const char* padding : {"SAME", "VALID"}) {
      for (const Tensor& y :
           {nn::max_pool(x, size, stride, padding), nn::avg_pool(x, size, stride, padding)}) {
        const Tensor dx = gradients(y * y, x)[0];
        for (const Tensor& result : {y, dx, gradients(dx * dx, x)[0]}) {
          check_close(Session({.intra_op_parallelism_threads = 3}).run(result, feeds),
                      Session({.intra_op_parallelism_threads = 1}).run(result, feeds));
        }
      }
    }
  }
}

TEST_CASE("gradients of convolutions and pools match finite differences, and nest") {
  const Function functions[] = {
      [](const Tensors& t) {
        return nn::conv2d(t[0], t[1], {2, 1}, "SAME", {.dilations = {1, 2}});
      },
      [](const Tensors& t) { return nn::depthwise_conv2d(t[0], t[1], 2, "SAME"); },
      [](const Tensors& t) {
        return nn::max_pool(nn::conv2d(t[0], t[1], 1, "SAME"), 3, 2, "SAME");
      },
      [](const Tensors& t) {
        return nn::avg_pool(nn::conv2d(t[0], t[1], 1, "VALID"), 2, 1, "SAME");
      },
  };
  // With the function's own result as the incoming gradient, every input of a gradient op varies.
  const auto differentiated = [](const Function& function, int input) -> Function {
    return [=](const Tensors& t) {
      const Tensor y = function(t);
      return gradients({y}, {t[input]}, {.grad_ys = {y}})[0];
    };
  };
  const std::vector points{doubles({1, 4, 5, 2}, 1), doubles({2, 3, 2, 2}, 2)};
  for (const Function& function : functions) {
    check_gradient(function, points);
    check_gradient(differentiated(function, 0), points);
    check_gradient(differentiated(differentiated(function, 1), 0), points, 1e-4);
  }
}

TEST_CASE("convolutions and pools keep what is known of a shape") {
  const Tensor x = placeholder(float32, {None, 9, None, None});
  const Tensor w = placeholder(float32, {3, 3, 4, 6});
  CHECK(nn::conv2d(x, w, 2, "VALID").shape() == Shape{None, 4, None, 6});
  CHECK(nn::conv2d(x, placeholder(float32), 2, "SAME").shape() == Shape{None, 5, None, None});
  CHECK(nn::depthwise_conv2d(x, w, 1, "SAME").shape() == Shape{None, 9, None, 24});
  CHECK(nn::conv2d_transpose(placeholder(float32), w, {7, 10, 10, 4}, 2).shape() ==
        Shape{7, 10, 10, 4});
  CHECK(nn::max_pool(placeholder(float32), 2, 2, "SAME").shape() == Shape::of_rank(4));
}

TEST_CASE("an empty batch gives empty results and a zero filter gradient") {
  const Tensor w = constant(doubles({3, 3, 2, 4}));
  const Tensor y = nn::max_pool(nn::conv2d(doubles({0, 6, 6, 2}), w, 1, "SAME"), 2, 2, "SAME");
  check_close(y, doubles({0, 3, 3, 4}));
  check_close(gradients({y}, {w})[0], Array::zeros(float64, w.shape()));
}

TEST_CASE("mistakes in convolutions and pools are named") {
  const Tensor x = placeholder(float32, {None, 4, 4, 3});
  const Tensor w = placeholder(float32, {5, 5, 3, 8});
  check_error([&] { nn::conv2d(x, w, 1, "VALID"); }, {"Conv2D", "spans 5", "[?,4,4,3]"});
  check_error([&] { nn::conv2d(x, x, 1, "SAME"); }, {"channels", "[?,4,4,3]"});
  check_error([&] { nn::conv2d(placeholder(float32, {4, 3}), w, 1, "SAME"); }, {"rank 4", "[4,3]"});
  check_error([&] { nn::conv2d(x, w, 1, "same"); }, {"padding", "'same'"});
  check_error([&] { nn::conv2d(x, w, 0, "SAME"); }, {"strides", "[1 0 0 1]"});
  check_error([&] { nn::conv2d(x, w, {1, 1, 1}, "SAME"); }, {"strides", "1, 2 or 4"});
  check_error([&] { nn::conv2d(x, w, {2, 1, 1, 1}, "SAME"); }, {"strides", "batch"});
  check_error([&] { nn::conv2d(x, w, 1, {{0, 0}, {-1, 0}, {0, 0}, {0, 0}}); }, {"paddings", "-1"});
  check_error([&] { nn::conv2d(x, w, 1, "SAME", {.data_format = "NCHW"}); }, {"NCHW", "NHWC"});
  check_error([&] { nn::conv2d_transpose(placeholder(float32, {1, 2, 2, 8}), w, {1, 9, 9, 3}, 2); },
              {"[1,2,2,8]", "[1,5,5,8]"});
  check_error([&] { nn::max_pool(x, {1, 1, 1, 2}, {1, 1, 1, 2}, "SAME"); },
              {"divides", "[?,4,4,3]"});
  check_error([&] { nn::avg_pool(x, {2, 1, 1, 1}, 1, "SAME"); }, {"batch", "[2 1 1 1]"});
}

}  // namespace
}  // namespace sluice::testing
