// Sluice's half of interfaces.py, which writes the files that these jobs read.
// `interfaces_bench JOB SCALE ROUNDS` works in the current folder, and prints the best
// microseconds.

#include <sluice/sluice.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <string>

namespace {

namespace tf = sluice;
namespace keras = tf::keras;

constexpr int kLayers = 20;
constexpr int kWidth = 64;
constexpr int64_t kSavedFloats = 10'000'000;
constexpr int kSummaries = 100;

double microseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

tf::Tensor perceptron_loss(int scale) {
  tf::Tensor x = tf::placeholder(tf::float32, {tf::None, kWidth}, "x");
  for (int i = 0; i < kLayers * scale; ++i) {
    x = tf::layers::dense(x, kWidth, {.activation = tf::nn::relu});
  }
  return tf::reduce_mean(tf::square(x));
}

double build(int scale) {
  return microseconds_of([&] { perceptron_loss(scale); });
}

double gradients(int scale) {
  const tf::Tensor loss = perceptron_loss(scale);
  return microseconds_of([&] { tf::train::AdamOptimizer().compute_gradients(loss); });
}

double first_run(int scale) {
  const auto train = tf::train::AdamOptimizer().minimize(perceptron_loss(scale));
  const tf::Array batch = tf::Array::zeros(tf::float32, {32, kWidth});
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  return microseconds_of([&] { sess.run(train, {{"x:0", batch}}); });
}

double import_model(int) {
  return microseconds_of([] { tf::train::import_meta_graph("model.meta"); });
}

double checkpoint(int scale, bool restores) {
  const tf::Variable weights(tf::random_uniform({scale, kSavedFloats}));
  const tf::train::Saver saver;
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const double saving = microseconds_of([&] { saver.save(sess, "saved/model.ckpt"); });
  return restores ? microseconds_of([&] { saver.restore(sess, "saved/model.ckpt"); }) : saving;
}

tf::Array images() { return tf::io::load_npy("images.npy").astype(tf::float32) / 255; }
tf::Array labels() { return keras::utils::to_categorical(tf::io::load_npy("labels.npy"), 10); }

double next_batch(int) {
  tf::input_data::DataSet data(images(), labels());
  return microseconds_of([&] {
    while (data.epochs_completed < 2) data.next_batch(100);
  });
}

keras::Sequential classifier() {
  keras::Sequential model({keras::layers::Dense(256, {.activation = "relu", .input_shape = {784}}),
                           keras::layers::Dense(10, {.activation = "softmax"})});
  model.compile({.optimizer = "adam", .loss = "categorical_crossentropy"});
  return model;
}

double fit(int) {
  const tf::Array x = images();
  const tf::Array y = labels();
  keras::Sequential model = classifier();
  return microseconds_of([&] { model.fit(x, y, {.batch_size = 128, .verbose = 0}); });
}

double predict(int) {
  const tf::Array x = images();
  keras::Sequential model = classifier();
  return microseconds_of([&] { model.predict(x); });
}

double summaries(int scale) {
  const tf::Variable weights(tf::random_normal({784, 256}));
  tf::summary::scalar("mean", tf::reduce_mean(weights));
  tf::summary::histogram("weights", weights);
  tf::summary::image("picture", tf::reshape(weights, {-1, 28, 28, 1}));
  const tf::Tensor merged = tf::summary::merge_all();
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  tf::summary::FileWriter writer("saved");
  return microseconds_of([&] {
    for (int step = 0; step < kSummaries * scale; ++step)
      writer.add_summary(sess.run(merged), step);
  });
}

std::function<double(int)> reading(const std::function<void()>& reader) {
  return [reader](int) { return microseconds_of(reader); };
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, std::function<double(int)>> jobs = {
      {"build", build},
      {"gradients", gradients},
      {"first_run", first_run},
      {"import_model", import_model},
      {"save", [](int scale) { return checkpoint(scale, false); }},
      {"restore", [](int scale) { return checkpoint(scale, true); }},
      {"read_idx", reading([] { tf::io::load_idx("images.idx.gz"); })},
      {"read_npy", reading([] { tf::io::load_npy("images.npy"); })},
      {"read_npz", reading([] { tf::io::load_npz("images.npz", "images"); })},
      {"read_mat", reading([] { tf::io::load_mat("images.mat", "images"); })},
      {"read_csv", reading([] { tf::io::load_csv("table.csv"); })},
      {"next_batch", next_batch},
      {"fit", fit},
      {"predict", predict},
      {"summaries", summaries}};
  tf::require(argc == 4 && jobs.contains(argv[1]), "usage: interfaces_bench JOB SCALE ROUNDS");
  double best = HUGE_VAL;
  for (int round = 0; round < std::stoi(argv[3]); ++round) {
    tf::reset_default_graph();
    std::filesystem::remove_all("saved");
    sync();
    best = std::min(best, jobs.at(argv[1])(std::stoi(argv[2])));
  }
  std::cout << std::fixed << best << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
