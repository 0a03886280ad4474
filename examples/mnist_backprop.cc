// Backpropagation by the textbook's formulas, beside `gradients`, on a network with one hidden
// layer.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <stdexcept>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(std::string, mat, "", "mnist_uint8.mat, with train_x, train_y, test_x and test_y");
ABSL_FLAG(std::string, data_dir, "",
          "Without --mat: the folder of the MNIST files; by default a cache");
ABSL_FLAG(std::string, out_dir, ".", "Where the drawing of the graph goes");
ABSL_FLAG(int, hidden, 128, "Units in the hidden layer");
ABSL_FLAG(std::string, activation, "relu", "sigmoid, tanh or relu");
ABSL_FLAG(double, learning_rate, 0.3, "The step of gradient descent");
ABSL_FLAG(int, batch_size, 100, "Images in each step");
ABSL_FLAG(int, steps, 5000, "Training steps");
ABSL_FLAG(int, seed, 1, "Seeds the weights and the order of the examples");

// `part` is "train" or "test".
static tf::input_data::DataSet load(const std::string& part, int seed) {
  if (const std::string mat = absl::GetFlag(FLAGS_mat); !mat.empty()) {
    return {tf::io::load_mat(mat, part + "_x").astype(tf::float32) / 255,
            tf::io::load_mat(mat, part + "_y").astype(tf::float32), seed};
  }
  static auto mnist = tf::input_data::read_data_sets(
      absl::GetFlag(FLAGS_data_dir), {.one_hot = true, .validation_size = 0, .seed = seed});
  return part == "train" ? mnist.train : mnist.test;
}

struct Activation {
  tf::Tensor (*apply)(const tf::Input& z, const std::string& name);
  // The derivative, in terms of the activation's own output.
  tf::Tensor (*slope)(const tf::Tensor& a);
};

static Activation activation_named(const std::string& name) {
  if (name == "sigmoid") return {tf::sigmoid, [](const tf::Tensor& a) { return a * (1 - a); }};
  if (name == "tanh") return {tf::tanh, [](const tf::Tensor& a) { return 1 - tf::square(a); }};
  if (name == "relu") return {tf::nn::relu, [](const tf::Tensor& a) { return tf::sign(a); }};
  throw std::invalid_argument("--activation is sigmoid, tanh or relu, not '" + name + "'");
}

struct Network {
  tf::Tensor logits;
  std::vector<tf::Tensor> gradients;  // Of the mean cross-entropy, for w1, b1, w2 and b2.
};

static Network forward_and_backward(const tf::Tensor& x, const tf::Tensor& y,
                                    const std::vector<tf::Tensor>& weights) {
  const Activation activation = activation_named(absl::GetFlag(FLAGS_activation));
  tf::Tensor hidden;
  tf::Tensor logits;
  {
    auto scope = tf::name_scope("forward");
    hidden = activation.apply(tf::matmul(x, weights[0]) + weights[1], "hidden");
    logits = tf::add(tf::matmul(hidden, weights[2]), weights[3], "logits");
  }
  auto scope = tf::name_scope("backward");
  auto delta2 = tf::divide(tf::nn::softmax(logits) - y, absl::GetFlag(FLAGS_batch_size), "delta2");
  auto passed_back = tf::matmul(delta2, weights[2], {.transpose_b = true});
  auto delta1 = tf::multiply(passed_back, activation.slope(hidden), "delta1");
  return {logits,
          {tf::matmul(x, delta1, {.transpose_a = true, .name = "d_w1"}),
           tf::reduce_sum(delta1, {.axis = 0, .name = "d_b1"}),
           tf::matmul(hidden, delta2, {.transpose_a = true, .name = "d_w2"}),
           tf::reduce_sum(delta2, {.axis = 0, .name = "d_b2"})}};
}

// Placeholders stand in for the variables here, whose initializers would crowd the picture.
static void draw(const std::vector<tf::Tensor>& inputs, const std::filesystem::path& path) {
  const tf::Graph graph;
  auto scope = graph.as_default();
  std::vector<tf::Tensor> twins;
  twins.reserve(inputs.size());
  for (const auto& input : inputs)
    twins.push_back(tf::placeholder(tf::float32, input.shape(), input.op().name()));
  forward_and_backward(twins[0], twins[1], {twins.begin() + 2, twins.end()});
  tf::plot::save_graphviz(tf::as_graphviz(graph), path);
  std::printf("drew the forward and backward graph in %s\n", path.c_str());
}

static void train() {
  const int seed = absl::GetFlag(FLAGS_seed);
  const int units = absl::GetFlag(FLAGS_hidden);
  const int steps = absl::GetFlag(FLAGS_steps);
  const int batch_size = absl::GetFlag(FLAGS_batch_size);
  const double learning_rate = absl::GetFlag(FLAGS_learning_rate);
  auto training = load("train", seed);
  auto test = load("test", seed);
  tf::set_random_seed(seed);

  auto x = tf::placeholder(tf::float32, {tf::None, 784}, "x");
  auto y = tf::placeholder(tf::float32, {tf::None, 10}, "y");
  tf::Variable w1(tf::random_normal({784, units}, {.stddev = 1 / std::sqrt(784)}), {.name = "w1"});
  tf::Variable b1(tf::zeros({units}), {.name = "b1"});
  tf::Variable w2(tf::random_normal({units, 10}, {.stddev = 1 / std::sqrt(units)}), {.name = "w2"});
  tf::Variable b2(tf::zeros({10}), {.name = "b2"});
  const std::vector<tf::Tensor> weights = {w1, b1, w2, b2};

  const Network network = forward_and_backward(x, y, weights);
  auto loss = tf::reduce_mean(
      tf::nn::softmax_cross_entropy_with_logits({.labels = y, .logits = network.logits}));
  auto automatic = tf::gradients(loss, weights);
  auto train_step = tf::train::GradientDescentOptimizer(learning_rate).minimize(loss);
  auto error_rate =
      tf::reduce_mean(tf::to_float(tf::not_equal(tf::argmax(network.logits, 1), tf::argmax(y, 1))));

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  auto next_batch = [&]() -> tf::FeedDict {
    auto [images, labels] = training.next_batch(batch_size);
    return {{x, images}, {y, labels}};
  };

  const tf::FeedDict sample = next_batch();
  for (size_t i = 0; i < weights.size(); ++i) {
    auto gap = tf::norm(network.gradients[i] - automatic[i]) / tf::norm(automatic[i]);
    const auto difference = sess.run(gap, sample).item<float>();
    std::printf("gradient of %s: the formulas and tf::gradients %s (relative difference %.1e)\n",
                weights[i].op().name().c_str(), difference < 1e-4 ? "agree" : "DISAGREE",
                difference);
  }

  const tf::FeedDict all_tests = {{x, test.images}, {y, test.labels}};
  const example::Progress progress(steps);
  for (int step = 1; step <= steps; ++step) {
    sess.run(train_step, next_batch());
    if (step % 1000 == 0)
      progress.report(step, "test error rate", sess.run(error_rate, all_tests).item<float>());
  }

  draw({x, y, w1, b1, w2, b2},
       std::filesystem::path(absl::GetFlag(FLAGS_out_dir)) / "mnist_backprop.svg");
  const auto errors = sess.run(error_rate, all_tests).item<float>();
  std::printf("error rate %.2f%% with %d %s units, learning rate %g, %d steps of %d\n",
              100 * errors, units, absl::GetFlag(FLAGS_activation).c_str(), learning_rate, steps,
              batch_size);
  std::printf("test accuracy %.4f\n", 1 - errors);
}

int main(int argc, char** argv) {
  return example::main(
      argc, argv, "Checks backpropagation by hand against tf::gradients, then trains on MNIST.",
      train);
}
