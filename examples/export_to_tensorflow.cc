// Trains a small CNN to tell rows from columns, and writes it in each form that TensorFlow loads.
// scripts/tensorflow_round_trip.py runs this, and checks that TensorFlow agrees with it.

#include <absl/flags/flag.h>
#include <sluice/io/npy.h>
#include <sluice/sluice.h>

#include <iostream>
#include <random>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(std::string, out_dir, "exported", "A new folder for the model's files");

constexpr int kSide = 12;

// Noisy images with one bright row, which is label 0, or one bright column, which is label 1.
static std::pair<tf::Array, tf::Array> make_batch(int size, std::mt19937& random) {
  std::normal_distribution<float> noise(0, 0.5);
  std::vector<float> pixels;
  std::vector<int> labels;
  for (int image = 0; image < size; ++image) {
    const int label = labels.emplace_back(random() % 2);
    const auto line = static_cast<int>(random() % kSide);
    for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
      const bool is_bright = (label == 0 ? pixel / kSide : pixel % kSide) == line;
      pixels.push_back(noise(random) + (is_bright ? 1.0F : 0.0F));
    }
  }
  return {tf::Array(pixels, {size, kSide, kSide, 1}), tf::Array(labels)};
}

static void train_and_export() {
  tf::set_random_seed(1);
  auto x = tf::placeholder(tf::float32, {tf::None, kSide, kSide, 1}, "images");
  auto y = tf::placeholder(tf::int32, {tf::None}, "labels");
  auto keep_prob = tf::placeholder_with_default(1.0, {}, "keep_prob");
  tf::Tensor hidden = x;
  for (const int filters : {8, 16}) {
    hidden = tf::nn::relu(tf::layers::conv2d(hidden, filters, 3, {.padding = "same"}));
    hidden = tf::layers::max_pooling2d(hidden, 2, 2);
  }
  auto logits = tf::layers::dense(tf::nn::dropout(tf::layers::flatten(hidden), keep_prob), 2);
  auto probabilities = tf::nn::softmax(logits, {.name = "probabilities"});
  auto loss = tf::reduce_mean(
      tf::nn::sparse_softmax_cross_entropy_with_logits({.labels = y, .logits = logits}));
  auto train = tf::train::AdamOptimizer(0.005).minimize(loss, {.name = "train"});

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  std::mt19937 random(1);
  for (int step = 0; step < 100; ++step) {
    auto [images, labels] = make_batch(32, random);
    sess.run(train, {{x, images}, {y, labels}, {keep_prob, 0.8}});
  }

  const std::string folder = absl::GetFlag(FLAGS_out_dir);
  tf::saved_model::simple_save(sess, folder + "/saved_model", {{"images", x}},
                               {{"probabilities", probabilities}});
  tf::train::Saver saver({.format = tf::train::CheckpointFormat::kTensorFlow});
  saver.save(sess, folder + "/model.ckpt");
  auto frozen =
      tf::graph_util::convert_variables_to_constants(sess, tf::as_graph_def(), {"probabilities"});
  tf::write_graph(frozen, folder, "frozen.pb", {.as_text = false});
  tf::write_graph(frozen, folder, "frozen.pbtxt");

  auto [images, labels] = make_batch(200, random);
  auto [predictions, cost] = sess.run({probabilities, loss}, {{x, images}, {y, labels}});
  tf::io::save_npz(folder + "/feeds.npz", {{x.name(), images}, {y.name(), labels}});
  tf::io::save_npy(folder + "/probabilities.npy", predictions);
  std::cout << "test loss " << cost << "; the model is in " << folder << '\n';
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains a CNN and exports it to TensorFlow.", train_and_export);
}
