// A convolutional network with about 4,500 weights, which reads 96% of MNIST right in a second.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(std::string, data_dir, "", "The folder of the MNIST files; by default a cache");
ABSL_FLAG(int, seed, 1, "Seeds the weights and the order of the examples");
ABSL_FLAG(int, steps, 1000, "Training steps, of 64 images each");

static tf::Variable create_weights(const tf::Shape& shape) {
  // The first variable only supplies the second's initial value, so it gets no gradient.
  tf::Variable initial(tf::truncated_normal(shape, {.stddev = 0.1}));
  return tf::Variable(initial.initialized_value());
}

static tf::Tensor conv_layer(const tf::Tensor& input, int64_t channels, int64_t filters) {
  auto weights = create_weights({4, 4, channels, filters});
  auto biases = create_weights({filters});
  auto layer = tf::nn::relu(tf::nn::conv2d(input, weights, {1, 1, 1, 1}, "SAME") + biases);
  return tf::nn::max_pool(layer, {1, 2, 2, 1}, {1, 2, 2, 1}, "SAME");
}

static void train() {
  const int seed = absl::GetFlag(FLAGS_seed);
  const int steps = absl::GetFlag(FLAGS_steps);
  auto mnist = tf::input_data::read_data_sets(absl::GetFlag(FLAGS_data_dir),
                                              {.one_hot = true, .reshape = false, .seed = seed});
  tf::set_random_seed(seed);

  auto x = tf::placeholder(tf::float32, {tf::None, 28, 28, 1});
  auto y = tf::placeholder(tf::float32, {tf::None, 10});
  auto features = tf::reshape(conv_layer(conv_layer(x, 1, 4), 4, 8), {-1, 7 * 7 * 8});
  tf::Variable weights(tf::truncated_normal({7 * 7 * 8, 10}));
  tf::Variable biases(tf::truncated_normal({10}));
  auto logits = tf::matmul(features, weights) + biases;

  auto loss =
      tf::reduce_mean(tf::nn::softmax_cross_entropy_with_logits({.labels = y, .logits = logits}));
  auto train_step = tf::train::AdamOptimizer(0.005).minimize(loss);
  auto correct = tf::equal(tf::arg_max(logits, 1), tf::arg_max(y, 1));
  auto accuracy = tf::reduce_mean(tf::cast(correct, tf::float32));

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const tf::FeedDict test = {{x, mnist.test.images}, {y, mnist.test.labels}};
  const example::Progress progress(steps);
  for (int step = 1; step <= steps; ++step) {
    auto [images, labels] = mnist.train.next_batch(64);
    sess.run(train_step, {{x, images}, {y, labels}});
    if (step % 100 == 0) {
      progress.report(step, "test accuracy", sess.run(accuracy, test).item<float>());
    }
  }
  std::printf("test accuracy %.4f\n", sess.run(accuracy, test).item<float>());
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains a small convolutional network on MNIST.", train);
}
