// Softmax regression on MNIST, and then the usual improvements: a hidden layer, momentum, a
// decaying learning rate, an L2 penalty, dropout and early stopping.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(std::string, data_dir, "", "The folder of the MNIST files; by default a cache");
ABSL_FLAG(int, seed, 1, "Seeds the weights and the order of the examples");
ABSL_FLAG(int, epochs, 40, "Passes over the training set, at most, for each model");

constexpr int batch_size = 100;

static tf::Tensor accuracy_of(const tf::Tensor& logits, const tf::Tensor& labels) {
  auto correct = tf::equal(tf::argmax(logits, 1), tf::argmax(labels, 1));
  return tf::reduce_mean(tf::cast(correct, tf::float32));
}

static void softmax_regression(tf::input_data::Datasets& mnist) {
  auto x = tf::placeholder(tf::float32, {tf::None, 784});
  auto y = tf::placeholder(tf::float32, {tf::None, 10});
  tf::Variable weights(tf::zeros({784, 10}));
  tf::Variable biases(tf::zeros({10}));

  auto logits = tf::matmul(x, weights) + biases;
  auto cost =
      tf::reduce_mean(tf::nn::softmax_cross_entropy_with_logits({.labels = y, .logits = logits}));
  auto train = tf::train::GradientDescentOptimizer(0.1).minimize(cost);
  auto accuracy = accuracy_of(logits, y);

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  for (int epoch = 1; epoch <= absl::GetFlag(FLAGS_epochs); ++epoch) {
    for (int batch = 0; batch < mnist.train.num_examples / batch_size; ++batch) {
      auto [images, labels] = mnist.train.next_batch(batch_size);
      sess.run(train, {{x, images}, {y, labels}});
    }
  }
  auto result = sess.run(accuracy, {{x, mnist.test.images}, {y, mnist.test.labels}});
  std::printf("softmax regression: accuracy %.4f on the test set\n", result.item<float>());
}

static void hidden_layer(tf::input_data::Datasets& mnist) {
  auto x = tf::placeholder(tf::float32, {tf::None, 784});
  auto y = tf::placeholder(tf::float32, {tf::None, 10});
  auto keep_prob = tf::placeholder(tf::float32);
  tf::Variable w1(tf::truncated_normal({784, 256}, {.stddev = 0.05}));
  tf::Variable b1(tf::zeros({256}));
  tf::Variable w2(tf::truncated_normal({256, 10}, {.stddev = 0.1}));
  tf::Variable b2(tf::zeros({10}));

  auto hidden = tf::nn::dropout(tf::nn::relu(tf::matmul(x, w1) + b1), keep_prob);
  auto logits = tf::matmul(hidden, w2) + b2;
  auto cost =
      tf::reduce_mean(tf::nn::softmax_cross_entropy_with_logits({.labels = y, .logits = logits}));
  cost += 1e-4 * (tf::nn::l2_loss(w1) + tf::nn::l2_loss(w2));

  const int64_t batches = mnist.train.num_examples / batch_size;
  tf::Variable global_step(0, {.trainable = false});
  auto rate = tf::train::exponential_decay(0.1, global_step, batches, 0.9, {.staircase = true});
  auto train = tf::train::MomentumOptimizer(rate, 0.9).minimize(cost, {.global_step = global_step});
  auto accuracy = accuracy_of(logits, y);

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const auto accuracy_on = [&](const tf::input_data::DataSet& data) {
    return sess.run(accuracy, {{x, data.images}, {y, data.labels}, {keep_prob, 1.0}}).item<float>();
  };

  constexpr int patience = 3;
  float best = 0;
  int best_epoch = 0;
  for (int epoch = 1; epoch <= absl::GetFlag(FLAGS_epochs); ++epoch) {
    for (int batch = 0; batch < batches; ++batch) {
      auto [images, labels] = mnist.train.next_batch(batch_size);
      sess.run(train, {{x, images}, {y, labels}, {keep_prob, 0.5}});
    }
    const float validation = accuracy_on(mnist.validation);
    std::printf("hidden layer, epoch %d: validation accuracy %.4f\n", epoch, validation);
    if (validation > best) {
      best = validation;
      best_epoch = epoch;
    } else if (epoch - best_epoch == patience) {
      std::printf("stopping: no better for %d epochs\n", patience);
      break;
    }
  }
  std::printf("test accuracy %.4f\n", accuracy_on(mnist.test));
}

static void train_both() {
  const int seed = absl::GetFlag(FLAGS_seed);
  auto mnist = tf::input_data::read_data_sets(absl::GetFlag(FLAGS_data_dir),
                                              {.one_hot = true, .seed = seed});
  softmax_regression(mnist);
  tf::reset_default_graph();
  tf::set_random_seed(seed);
  hidden_layer(mnist);
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains softmax regression and a small network on MNIST.",
                       train_both);
}
