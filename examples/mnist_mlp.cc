// A Keras notebook: trains a perceptron with one hidden layer, saves it, and looks at its mistakes.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

#include "support/example.h"

namespace tf = sluice;
namespace keras = sluice::keras;
namespace plot = sluice::plot;

ABSL_FLAG(std::string, data_dir, "",
          "The folder of the MNIST files, or mnist.npz; by default a cache");
ABSL_FLAG(std::string, out_dir, ".", "Where the model and the figures go");
ABSL_FLAG(int, seed, 1, "Seeds the weights and the order of the examples");
ABSL_FLAG(int, epochs, 10, "Passes over the training images");

static plot::Figure curves(const keras::History& history, const std::string& key) {
  return plot::line_chart(
      {{"training", history.history.at(key)}, {"validation", history.history.at("val_" + key)}},
      {.title = "Training and validation " + key, .xlabel = "epoch", .ylabel = key});
}

static void train() {
  const std::filesystem::path out_dir = absl::GetFlag(FLAGS_out_dir);
  tf::set_random_seed(absl::GetFlag(FLAGS_seed));

  auto [train, test] = keras::datasets::mnist::load_data(absl::GetFlag(FLAGS_data_dir));
  auto x_train = train.images.reshape({-1, 784}).astype(tf::float32) / 255;
  auto x_test = test.images.reshape({-1, 784}).astype(tf::float32) / 255;
  auto y_train = keras::utils::to_categorical(train.labels, 10);
  auto y_test = keras::utils::to_categorical(test.labels, 10);

  keras::Sequential model;
  model.add(keras::layers::Dense(
      256, {.activation = "relu", .kernel_initializer = "normal", .input_shape = {784}}));
  model.add(keras::layers::Dense(10, {.activation = "softmax", .kernel_initializer = "normal"}));
  model.summary();

  model.compile({.optimizer = "adam", .loss = "categorical_crossentropy", .metrics = {"accuracy"}});
  auto history = model.fit(x_train, y_train,
                           {.batch_size = 128,
                            .epochs = absl::GetFlag(FLAGS_epochs),
                            .verbose = 2,
                            .validation_split = 0.2});
  model.save(out_dir / "mnist_mlp_h256.h5");

  auto scores = model.evaluate(x_test, y_test);
  auto predictions = model.predict_classes(x_test);
  auto probabilities = model.predict_proba(x_test);
  auto confusion = keras::utils::confusion_matrix(test.labels, predictions);
  auto fives_taken_for_threes = tf::host::flatnonzero((test.labels == 5) & (predictions == 3));
  std::cout << "confusion matrix, with a row for each label:\n" << confusion << '\n';
  std::cout << "test images labelled 5 but predicted 3: " << fives_taken_for_threes << '\n';

  curves(history, "loss").save(out_dir / "loss.png");
  curves(history, "accuracy").save(out_dir / "accuracy.png");
  plot::confusion_matrix(confusion, {.title = "Test images"}).save(out_dir / "confusion.png");

  auto title = [&](int64_t i) {
    return tf::cat("label ", test.labels[i], ", predicted ", predictions[i]);
  };
  std::vector<std::string> titles(20);
  for (int i = 0; i < 20; ++i) titles[i] = title(i);
  plot::image_grid(test.images.slice(0, 20), {.titles = titles, .columns = 5})
      .save(out_dir / "digits.png");

  const int64_t shown =
      fives_taken_for_threes.size() > 0 ? fives_taken_for_threes[0].item<int64_t>() : 0;
  plot::grid({plot::image(test.images[shown], {.title = title(shown)}),
              plot::bar_chart(probabilities[shown],
                              {.xlabel = "digit", .ylabel = "probability", .ymax = 1})})
      .save(out_dir / "probabilities.png");

  std::printf("test accuracy %.4f\n", scores[1]);
}

int main(int argc, char** argv) {
  return example::main(argc, argv,
                       "Trains a Keras-style perceptron on MNIST, and draws the results.", train);
}
