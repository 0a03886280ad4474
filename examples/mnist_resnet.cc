// A residual network with batch normalization, from tf::layers. A fed flag switches between the
// batch's statistics and their moving averages.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(std::string, data_dir, "", "The folder of the MNIST files; by default a cache");
ABSL_FLAG(int, seed, 1, "Seeds the weights and the order of the examples");
ABSL_FLAG(int, steps, 600, "Training steps, of 64 images each");

static tf::Tensor conv_norm(const tf::Tensor& x, int64_t filters, int64_t stride,
                            const tf::Tensor& training) {
  auto y = tf::layers::conv2d(x, filters, 3,
                              {.strides = stride,
                               .padding = "same",
                               .use_bias = false,
                               .kernel_initializer = tf::initializers::he_normal()});
  return tf::layers::batch_normalization(y, {.momentum = 0.9, .training = training});
}

// Halves the image, and then refines it with a residual block.
static tf::Tensor stage(const std::string& name, const tf::Tensor& x, int64_t filters,
                        const tf::Tensor& training) {
  auto scope = tf::variable_scope(name);
  auto shortcut = tf::nn::relu(conv_norm(x, filters, 2, training));
  auto residual = tf::nn::relu(conv_norm(shortcut, filters, 1, training));
  return tf::nn::relu(shortcut + conv_norm(residual, filters, 1, training));
}

static void train() {
  const int seed = absl::GetFlag(FLAGS_seed);
  const int steps = absl::GetFlag(FLAGS_steps);
  auto mnist = tf::input_data::read_data_sets(absl::GetFlag(FLAGS_data_dir),
                                              {.reshape = false, .seed = seed});
  tf::set_random_seed(seed);

  auto x = tf::placeholder(tf::float32, {tf::None, 28, 28, 1});
  auto y = tf::placeholder(tf::int64, {tf::None});
  auto training = tf::placeholder_with_default(false, {});
  auto features = stage("stage2", stage("stage1", x, 16, training), 32, training);
  auto logits = tf::layers::dense(tf::reduce_mean(features, {1, 2}), 10);
  auto loss = tf::losses::sparse_softmax_cross_entropy(y, logits);
  auto accuracy = tf::reduce_mean(tf::to_float(tf::equal(tf::argmax(logits, 1), y)));

  auto global_step = tf::train::get_or_create_global_step();
  auto rate = tf::train::piecewise_constant(global_step, {0.75 * steps}, {0.01, 0.001});
  tf::Operation train_step;
  {
    auto with_updates = tf::control_dependencies(tf::get_collection(tf::GraphKeys::UPDATE_OPS));
    train_step = tf::train::AdamOptimizer(rate).minimize(loss, {.global_step = global_step});
  }

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const example::Progress progress(steps);
  for (int step = 1; step <= steps; ++step) {
    auto [images, labels] = mnist.train.next_batch(64);
    auto [_, cost] = sess.run({train_step, loss}, {{x, images}, {y, labels}, {training, true}});
    if (step % 100 == 0) progress.report(step, "loss", cost.item<float>());
  }
  auto result = sess.run(accuracy, {{x, mnist.test.images}, {y, mnist.test.labels}});
  std::printf("test accuracy %.4f\n", result.item<float>());
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains a residual network on MNIST.", train);
}
