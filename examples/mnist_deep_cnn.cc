// The network of TensorFlow's "Deep MNIST for Experts" tutorial, which reads 99.2% of MNIST right.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>
#include <filesystem>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(std::string, data_dir, "", "The folder of the MNIST files; by default a cache");
ABSL_FLAG(int, seed, 1, "Seeds the weights and the order of the examples");
ABSL_FLAG(int, steps, 20000, "Training steps, of 50 images each");
ABSL_FLAG(std::string, save, "", "Where to save a checkpoint after training");
ABSL_FLAG(std::string, restore, "", "A checkpoint to start from; with --steps 0, only to evaluate");

static tf::Variable weight_variable(const tf::Shape& shape) {
  return tf::Variable(tf::truncated_normal(shape, {.stddev = 0.1}));
}

static tf::Variable bias_variable(const tf::Shape& shape) {
  return tf::Variable(tf::constant(0.1, {.shape = shape}));
}

static tf::Tensor conv2d(const tf::Tensor& x, const tf::Tensor& w) {
  return tf::nn::conv2d(x, w, {1, 1, 1, 1}, "SAME");
}

static tf::Tensor max_pool_2x2(const tf::Tensor& x) {
  return tf::nn::max_pool(x, {1, 2, 2, 1}, {1, 2, 2, 1}, "SAME");
}

static tf::Tensor deep_network(const tf::Tensor& x, const tf::Tensor& keep_prob) {
  auto x_image = tf::reshape(x, {-1, 28, 28, 1});

  auto w_conv1 = weight_variable({5, 5, 1, 32});
  auto b_conv1 = bias_variable({32});
  auto h_pool1 = max_pool_2x2(tf::nn::relu(conv2d(x_image, w_conv1) + b_conv1));

  auto w_conv2 = weight_variable({5, 5, 32, 64});
  auto b_conv2 = bias_variable({64});
  auto h_pool2 = max_pool_2x2(tf::nn::relu(conv2d(h_pool1, w_conv2) + b_conv2));

  auto w_fc1 = weight_variable({7 * 7 * 64, 1024});
  auto b_fc1 = bias_variable({1024});
  auto h_pool2_flat = tf::reshape(h_pool2, {-1, 7 * 7 * 64});
  auto h_fc1 = tf::nn::relu(tf::matmul(h_pool2_flat, w_fc1) + b_fc1);
  auto h_fc1_drop = tf::nn::dropout(h_fc1, keep_prob);

  auto w_fc2 = weight_variable({1024, 10});
  auto b_fc2 = bias_variable({10});
  return tf::nn::softmax(tf::matmul(h_fc1_drop, w_fc2) + b_fc2);
}

static void train() {
  const int seed = absl::GetFlag(FLAGS_seed);
  const int steps = absl::GetFlag(FLAGS_steps);
  const std::string save = absl::GetFlag(FLAGS_save);
  const std::string restore = absl::GetFlag(FLAGS_restore);
  // A folder that can't be made should stop the program before it trains, not after.
  if (!save.empty()) {
    std::filesystem::create_directories(std::filesystem::absolute(save).parent_path());
  }
  auto mnist = tf::input_data::read_data_sets(absl::GetFlag(FLAGS_data_dir),
                                              {.one_hot = true, .seed = seed});
  tf::set_random_seed(seed);

  auto x = tf::placeholder("float", {tf::None, 784}, "x");
  auto y_ = tf::placeholder("float", {tf::None, 10}, "y_");
  auto keep_prob = tf::placeholder("float", {.name = "keep_prob"});
  auto y_conv = deep_network(x, keep_prob);

  auto cross_entropy = -tf::reduce_sum(y_ * tf::log(y_conv));
  auto train_step = tf::train::AdamOptimizer(1e-4).minimize(cross_entropy);
  auto correct_prediction = tf::equal(tf::argmax(y_conv, 1), tf::argmax(y_, 1));
  auto accuracy = tf::reduce_mean(tf::cast(correct_prediction, "float"));
  tf::train::Saver saver;

  tf::InteractiveSession sess;
  if (restore.empty()) {
    sess.run(tf::initialize_all_variables());
  } else {
    saver.restore(sess, restore);
  }

  const example::Progress progress(steps);
  for (int step = 0; step < steps; ++step) {
    auto [images, labels] = mnist.train.next_batch(50);
    if (step % 100 == 0) {
      auto train_accuracy = accuracy.eval({{x, images}, {y_, labels}, {keep_prob, 1.0}});
      progress.report(step, "training accuracy", train_accuracy.item<float>());
    }
    train_step.run({{x, images}, {y_, labels}, {keep_prob, 0.5}});
  }
  if (!save.empty()) std::printf("saved to %s\n", saver.save(sess, save).c_str());

  auto result = accuracy.eval({{x, mnist.test.images}, {y_, mnist.test.labels}, {keep_prob, 1.0}});
  std::printf("test accuracy %.4f\n", result.item<float>());
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains the deep convolutional network on MNIST.", train);
}
