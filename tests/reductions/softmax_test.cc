#include "sluice/ops/softmax.h"

#include <cmath>

#include "sluice/graph/gradients.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "support/testing.h"

using namespace sluice::testing;
namespace nn = tf::nn;
using tf::Array;
using tf::Tensor;
using Tensors = std::vector<Tensor>;

TEST_CASE("softmax and its losses agree with their formulas on every instruction set") {
  const int64_t classes = GENERATE(1, 3, 10, 16, 37, 1100);
  const tf::DType dtype = GENERATE(tf::float32, tf::float64);
  const int64_t rows = classes < 100 ? 67 : 3;
  const Array logits = random_array(dtype, {rows, classes}, 1, 80, 100);
  const Array labels = random_array(tf::int32, {rows}, 2, 0, classes);

  std::vector<double> logs, probabilities, losses, one_hot(rows * classes);
  for (int64_t row = 0; row < rows; ++row) {
    const std::vector<double> scores = logits[row].to_vector<double>();
    double sum = 0;
    for (const double score : scores) sum += std::exp(score);
    for (const double score : scores) {
      logs.push_back(score - std::log(sum));
      probabilities.push_back(std::exp(score) / sum);
    }
    const int64_t target = row * classes + labels[row].item<int64_t>();
    one_hot[target] = 1;
    losses.push_back(-logs[target]);
  }
  std::vector<double> errors = probabilities;
  for (size_t i = 0; i < errors.size(); ++i) errors[i] -= one_hot[i];

  const Tensor z = tf::constant(logits);
  const Tensor dense = nn::softmax_cross_entropy_with_logits(
      {.labels = Array(one_hot, logits.shape()), .logits = z});
  const Tensor sparse = nn::sparse_softmax_cross_entropy_with_logits(
      nn::LogitsAndLabels{.logits = z, .labels = labels});
  on_each_instruction_set([&] {
    check_close(nn::softmax(z), Array(probabilities, logits.shape()), 1e-6);
    check_close(nn::log_softmax(z), Array(logs, logits.shape()), 1e-6);
    for (const Tensor& loss : {dense, sparse}) {
      check_close(loss, losses, 1e-6);
      check_close(tf::gradients(loss, z)[0], Array(errors, logits.shape()), 1e-6);
    }
  });
}

TEST_CASE("softmax along any axis, and with extreme logits") {
  const double log3 = std::log(3);
  const Array logits = {{0.0, 0.0}, {log3, 0.0}};
  const Array expected = {{0.25, 0.5}, {0.75, 0.5}};
  check_close(nn::softmax(logits, 0), expected);
  const Tensor any_rank = tf::placeholder(tf::float32);
  check_close(evaluate(nn::softmax(any_rank, {.dim = -2}), {{any_rank, logits}}), expected);
  check_close(nn::softmax({-HUGE_VAL, 1e30, 1e30}), {0, 0.5, 0.5});
  check_close(nn::softmax({1.0, NAN}), {NAN, NAN});
  check_close(nn::softmax_cross_entropy_with_logits({.labels = {0, 1}, .logits = {120.0, 0.0}}),
              120);
  check_close(
      nn::sigmoid_cross_entropy_with_logits({.labels = {0, 1, 1}, .logits = {200.0, 200.0, 0.0}}),
      {200, 0, std::log(2)});
}

TEST_CASE("losses refuse unequal shapes and labels out of range") {
  const Tensor z = tf::placeholder(tf::float32, {tf::None, 3});
  const Tensor y = tf::placeholder(tf::float32, {tf::None, 1});
  check_error([&] { nn::softmax_cross_entropy_with_logits({.labels = y, .logits = z}); },
              {"[?,1]", "[?,3]", "softmax_test.cc"});
  check_error([&] { nn::sparse_softmax_cross_entropy_with_logits({.labels = y, .logits = z}); },
              {"[?,1]", "[?,3]"});
  for (const int label : {3, -1}) {
    const Tensor loss =
        nn::sparse_softmax_cross_entropy_with_logits({.labels = {0, label}, .logits = z});
    check_error([&] { evaluate(loss, {{z, Array::zeros(tf::float32, {2, 3})}}); },
                {tf::cat("label ", label), "3 classes"});
  }

  const Tensor labels = tf::placeholder(tf::float32), logits = tf::placeholder(tf::float32);
  const tf::Shape wrong = GENERATE(tf::Shape{4}, tf::Shape{1, 4}, tf::Shape{2, 2, 1});
  const tf::FeedDict feeds = {{labels, Array::zeros(tf::float32, wrong)},
                              {logits, Array::zeros(tf::float32, {4, 1})}};
  for (const auto loss :
       {nn::sigmoid_cross_entropy_with_logits, nn::softmax_cross_entropy_with_logits}) {
    check_error([&] { evaluate(loss({.labels = labels, .logits = logits}), feeds); }, {"shape"});
  }
}

TEST_CASE("gradients of softmax and its losses, and their gradients") {
  const std::vector<Function> functions = {
      [](auto& x) { return nn::softmax(x[0]); },
      [](auto& x) { return nn::log_softmax(x[0], 1); },
      [](auto& x) {
        return nn::softmax_cross_entropy_with_logits_v2(
            {.labels = nn::softmax(x[1], 0), .logits = x[0], .axis = 0});
      },
      [](auto& x) {
        return nn::sparse_softmax_cross_entropy_with_logits(
            {.labels = {{0, 2}, {1, 1}}, .logits = x[0]});
      },
      [](auto& x) {
        return nn::sigmoid_cross_entropy_with_logits({.labels = x[1], .logits = x[0]});
      },
  };
  const size_t i = GENERATE_COPY(range(size_t{0}, functions.size()));
  INFO("function " << i);
  std::vector<Array> points = {random_array(tf::float64, {2, 2, 3}, 1),
                               random_array(tf::float64, {2, 2, 3}, 2)};
  points[0].data<double>()[0] = 0;
  check_gradient(functions[i], points);
  check_gradient([&](const Tensors& x) { return tf::gradients(tf::square(functions[i](x)), x)[0]; },
                 points, 1e-5);
}

TEST_CASE("only the second version of the softmax loss differentiates its labels") {
  const Tensor y = tf::constant({{0.5, 0.5}, {1.0, 0.0}});
  const Array z = Array::zeros(tf::float32, {2, 2});
  CHECK(!tf::gradients(nn::softmax_cross_entropy_with_logits({.labels = y, .logits = z}), y)[0]);
  CHECK(tf::gradients(nn::softmax_cross_entropy_with_logits_v2({.labels = y, .logits = z}), y)[0]);
}
