#include "sluice/ops/normalization.h"

#include <cmath>

#include "sluice/graph/build.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice::testing;
namespace nn = tf::nn;
using tf::Array;
using tf::Tensor;
using Tensors = std::vector<Tensor>;

namespace {

/// Not a constant, so that the planner runs what follows rather than folding it.
Tensor random_variable(const tf::Shape& shape, int seed, double low = -1, double high = 1) {
  return tf::Variable(random_array(tf::float32, shape, seed, low, high));
}

bool plan_has(const Tensor& tensor, const std::string& op) {
  tf::Session session({.intra_op_parallelism_threads = 2});
  session.run(tf::global_variables_initializer());
  return std::ranges::count(session.profile({tensor}), op, &tf::KernelTime::op) > 0;
}

}  // namespace

TEST_CASE("fused batch norm agrees with its formula on every instruction set") {
  const int64_t channels = GENERATE(1, 3, 16, 24, 67, 1030);
  const tf::Shape shape = {5, channels < 100 ? 11 : 1, 7, channels};
  const Tensors inputs = {random_variable(shape, 1, 2, 4), random_variable({channels}, 2),
                          random_variable({channels}, 3), random_variable(shape, 4)};
  Tensors wide;
  for (const Tensor& input : inputs) wide.push_back(tf::to_double(input));
  const auto [mean, variance] = nn::moments(wide[0], {0, 1, 2});
  const Tensor plain =
      nn::relu(nn::batch_normalization(wide[0], mean, variance, wide[2], wide[1], 0.001) + wide[3]);
  const nn::FusedBatchNorm fused = nn::fused_batch_norm(inputs[0], inputs[1], inputs[2]);
  const Tensor y = nn::relu(fused.y + inputs[3]);

  const double pixels = 5 * shape[1] * 7;
  Tensors expected = tf::gradients(nn::l2_loss(plain), inputs);
  expected.insert(expected.end(), {plain, mean, variance * (pixels / (pixels - 1))});
  Tensors actual = tf::gradients(nn::l2_loss(y), inputs);
  actual.insert(actual.end(), {y, fused.batch_mean, fused.batch_variance});
  on_each_instruction_set([&] {
    for (const bool rewrites : {false, true}) {
      tf::Session session({.rewrites = rewrites});
      session.run(tf::global_variables_initializer());
      const std::vector<Array> got = session.run(actual), wanted = session.run(expected);
      for (size_t i = 0; i < got.size(); ++i) check_close(got[i], wanted[i], 1e-4);
    }
  });
}

TEST_CASE("batch norm's variance is accurate far from zero") {
  const auto [dtype, center] =
      GENERATE(table<tf::DType, double>({{tf::float32, 1e5}, {tf::float64, 1e12}}));
  std::vector<double> values(100'000, center - 1);
  std::fill_n(values.begin(), 50'000, center + 1);
  const Tensor x = tf::Variable(Array(values, {100, 10, 100, 1}).astype(dtype));
  const nn::FusedBatchNorm result = nn::fused_batch_norm(x, {1}, {0});
  check_close(result.batch_variance, Array(std::vector{1.00001}), 1e-5);
  check_close(tf::reduce_max(result.y), 1 / std::sqrt(1.001));
}

TEST_CASE("batch norm takes in the addition and ReLU around it") {
  const Tensor x = random_variable({2, 3, 3, 4}, 1), scale = random_variable({4}, 2);
  const Tensor y = nn::relu(x + nn::fused_batch_norm(x, scale, scale).y);
  CHECK(plan_has(y, "_ChannelAffine"));
  CHECK(!plan_has(y, "Relu"));
  CHECK(!plan_has(tf::gradients(y, scale, {.grad_ys = x})[0], "ReluGrad"));
}

TEST_CASE("reductions and batch norm give the same results on slices of the batch") {
  const Tensor x = random_variable({13, 16, 16, 24}, 1), scale = random_variable({24}, 2);
  const Tensor y = tf::tanh(nn::fused_batch_norm(tf::square(x), scale, scale).y);
  const Tensor logits = tf::reduce_max(tf::cumsum(nn::lrn(y), 2), {1, 2});
  const Tensor losses = nn::sparse_softmax_cross_entropy_with_logits(
      {.labels = tf::argmin(logits, 1), .logits = logits});
  const Tensor loss = tf::reduce_mean(losses) + tf::reduce_mean(y * y) + nn::l2_loss(y) / 1e4;
  const Tensor gradient = tf::gradients(loss, scale)[0];
  CHECK(plan_has(gradient, "_Sliced"));
  for (const Tensor& result : {loss, gradient}) check_close(result, evaluate(result), 1e-4);
}

TEST_CASE("in inference, batch norm folds into the convolution before it") {
  const Tensor product = nn::conv2d(random_variable({2, 6, 6, 3}, 1),
                                    random_variable({3, 3, 3, 5}, 2), {1, 1, 1, 1}, "SAME");
  const Tensor x = nn::bias_add(product, random_variable({5}, 3));
  const Tensor scale = random_variable({5}, 4), offset = random_variable({5}, 5);
  const Tensor mean = random_variable({5}, 6), variance = random_variable({5}, 7, 0.5, 2);
  const Tensor y = nn::fused_batch_norm(x, scale, offset,
                                        {.mean = mean, .variance = variance, .is_training = false})
                       .y;
  check_close(y, evaluate(nn::batch_normalization(x, mean, variance, offset, scale, 0.001)));
  CHECK(!plan_has(y, "_ChannelAffine"));
}

TEST_CASE("batch norm refuses parameters that don't fit") {
  const Tensor x = tf::placeholder(tf::float32, {tf::None, 4, 4, 2});
  check_error([&] { nn::fused_batch_norm(x, {1, 1, 1}, {0, 0}); }, {"[?,4,4,2]", "[3]"});
  check_error([&] { nn::fused_batch_norm(x, {1, 1}, {0, 0}, {.is_training = false}); }, {"mean"});
  check_error([&] { nn::fused_batch_norm(x, {1, 1}, {0, 0}, {.data_format = "NCHW"}); }, {"NCHW"});
}

TEST_CASE("local response normalization agrees with its formula on every instruction set") {
  const int radius = GENERATE(0, 2, 50);
  const Array x = random_array(tf::float32, {1, 2, 1, 21});
  const std::vector<double> values = x.to_vector<double>();
  std::vector<double> expected;
  for (int i = 0; i < 42; ++i) {
    double sum = 0;
    for (int j = 0; j < 42; ++j) {
      if (i / 21 == j / 21 && std::abs(i - j) <= radius) sum += values[j] * values[j];
    }
    expected.push_back(values[i] / std::pow(2 + 0.5 * sum, 0.75));
  }
  on_each_instruction_set(
      [&] { check_close(nn::lrn(x, radius, 2, 0.5, 0.75), Array(expected, x.shape())); });
}

TEST_CASE("gradients of normalizations, and their gradients") {
  const auto version = [](const char* type) -> Function {
    return [=](const Tensors& x) { return tf::apply_op(type, {x[0], x[1], x[2], x[1], x[2]}); };
  };
  const std::vector<Function> functions = {
      [](auto& x) { return nn::fused_batch_norm(x[0], x[1], x[2]).y; },
      [](auto& x) {
        return nn::fused_batch_norm(
                   x[0], x[1], x[2],
                   {.mean = {1, 0, 2}, .variance = {1, 2, 3}, .is_training = false})
            .y;
      },
      version("FusedBatchNormV2"),
      version("FusedBatchNormV3"),
      [](auto& x) { return nn::lrn(x[0], {.depth_radius = 1, .alpha = 0.5, .beta = 0.75}); },
  };
  const size_t i = GENERATE_COPY(range(size_t{0}, functions.size()));
  INFO("function " << i);
  const std::vector<Array> points = {random_array(tf::float64, {2, 2, 1, 3}, 1),
                                     random_array(tf::float64, {3}, 2),
                                     random_array(tf::float64, {3}, 3)};
  check_gradient(functions[i], points);
  check_gradient(
      [&](const Tensors& x) {
        const Tensors first = tf::gradients(tf::sin(functions[i](x)), x);
        return first[1] ? first[0] + first[1] * first[2] : first[0];
      },
      points);
}
