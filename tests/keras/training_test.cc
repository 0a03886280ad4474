#include <iostream>
#include <sstream>

#include "models.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/host.h"
#include "sluice/ops/math.h"
#include "sluice/ops/train/optimizers.h"

using namespace tf::testing;
using namespace keras::layers;
using namespace std::string_literals;

namespace {

// y = w * x, starting at w = 0.
keras::Sequential line(const keras::Optimizer& optimizer) {
  keras::Sequential model(
      {Dense(1, {.use_bias = false, .kernel_initializer = "zeros", .input_shape = {1}})});
  model.compile({.optimizer = optimizer, .loss = "mse"});
  return model;
}

double slope_of(const keras::Sequential& model) { return model.get_weights()[0].item<double>(); }

// The loss and the metrics for given outputs.
std::vector<double> measured(const keras::CompileOptions& options, const tf::Array& y_true,
                             const tf::Array& scores, const char* activation = "linear") {
  keras::Sequential model({Activation(activation)});
  model.compile(options);
  return model.evaluate(scores, y_true);
}

}  // namespace

TEST_CASE("summary numbers layers within their model and counts parameters") {
  for (int time = 0; time < 2; ++time) {
    std::ostringstream text;
    keras::Sequential({Dense(256, {.input_shape = {784}}), BatchNormalization(), Dense(10)})
        .summary(text);
    for (const char* part : {"dense (Dense)", "dense_1 (Dense)",
                             "batch_normalization (BatchNormalization)", "(None, 256)", "200,960",
                             "2,570", "Total params: 204,554", "Non-trainable params: 512"}) {
      CHECK(text.str().find(part) != std::string::npos);
    }
  }
}

TEST_CASE("optimizers take Keras's steps") {
  // The gradient of (w - y)^2 at 0 is -2y.
  const auto step = [](const keras::Optimizer& optimizer, double gradient) {
    keras::Sequential model = line(optimizer);
    model.train_on_batch(std::vector{1.0}, std::vector{-gradient / 2});
    return slope_of(model);
  };
  const auto check_ratio = [](double actual, double expected) {
    check_close(tf::Array(actual / expected), 1.0, 1e-4);
  };
  check_ratio(step("sgd", 1), -0.01);
  check_ratio(step(keras::optimizers::SGD({.momentum = 0.5, .nesterov = true}), 1), -0.015);
  check_ratio(step("adam", 1e-6), -0.001 / (1 + 0.1 / std::sqrt(0.001)));
  check_ratio(step("rmsprop", 1), -0.001 / std::sqrt(0.1));
  check_ratio(step("adagrad", 1), -0.001 / std::sqrt(1.1));
  check_ratio(step("adadelta", 1), -0.001 * std::sqrt(1e-7 / 0.05));
  check_ratio(step(tf::train::AdamOptimizer(0.1), 1e-6), -0.0759746);
}

TEST_CASE("losses and metrics have Keras's values") {
  const tf::Array logits = {{120, 0}, {0, 0}};
  const double from_logits = (120 + std::log(2)) / 2;
  check_close(measured({.loss = "categorical_crossentropy", .metrics = {"accuracy"}},
                       {{0, 1}, {1, 0}}, logits, "softmax"),
              {from_logits, 0.5});
  check_close(measured({.loss = keras::losses::SparseCategoricalCrossentropy({.from_logits = true}),
                        .metrics = {"acc"}},
                       {1, 0}, logits),
              {from_logits, 0.5});
  check_close(
      measured({.loss = "sparse_categorical_crossentropy"}, {1, 0}, {{0.75, 0.25}, {0.5, 0.5}})[0],
      std::log(8) / 2);
  check_close(measured({.loss = "binary_crossentropy", .metrics = {"accuracy"}}, {0, 0}, {120, 0},
                       "sigmoid"),
              {from_logits, 0.5});
  const keras::Metric bias("bias", [](const tf::Tensor& t, const tf::Tensor& p) { return p - t; });
  check_close(
      measured({.loss = "mse", .metrics = {"mae", "mape", "huber", bias}}, {1, 2}, {1.5, -1}),
      {4.625, 1.75, 100, 1.3125, -1.25});
}

TEST_CASE("fit holds out the last examples, and weighs a short batch by its size") {
  keras::Sequential model = line(keras::optimizers::SGD({.learning_rate = 0}));
  std::ostringstream printed;
  auto* const terminal = std::cout.rdbuf(printed.rdbuf());
  const auto history =
      model.fit({1, 1, 1, 1}, {1, 2, 4, 10},
                {.batch_size = 2, .epochs = 2, .verbose = 2, .validation_split = 0.25});
  std::cout.rdbuf(terminal);
  CHECK(history.epoch == std::vector{0, 1});
  check_close(history.history.at("loss"), {7, 7});
  check_close(history.history.at("val_loss"), {100, 100});
  CHECK(printed.str().find("Epoch 2/2\n2/2 - ") != std::string::npos);
  CHECK(printed.str().ends_with(" - loss: 7.0000 - val_loss: 100.0000\n"));
}

TEST_CASE("every kind of layer learns, and a seed repeats the run") {
  const auto train = [](int seed) {
    keras::Sequential model = every_layer(0.25, seed);
    model.compile({.optimizer = keras::optimizers::Adam({.learning_rate = 0.02}),
                   .loss = "sparse_categorical_crossentropy",
                   .metrics = {"accuracy"}});
    model.fit(small_images(), small_labels(), {.batch_size = 4, .epochs = 60, .verbose = 0});
    return model;
  };
  keras::Sequential model = train(1);
  check_close(model.predict_classes(small_images()), small_labels());
  CHECK(model.evaluate(small_images(), small_labels())[1] == 1);
  check_close(model.predict(small_images(), {.batch_size = 4}), model.predict(small_images()));
  CHECK(tf::identical(model.predict(small_images()), train(1).predict(small_images())));
  CHECK(!tf::identical(model.predict(small_images()), train(2).predict(small_images())));
}

TEST_CASE("set_random_seed repeats a program, in which models still differ") {
  const auto first_weights = [] {
    return keras::Sequential({Dense(4, {.input_shape = {4}})}).get_weights()[0];
  };
  tf::set_random_seed(5);
  const tf::Array first = first_weights();
  CHECK(!tf::identical(first_weights(), first));
  tf::reset_default_graph();
  tf::set_random_seed(5);
  CHECK(tf::identical(first_weights(), first));
}

TEST_CASE("dropout and batch normalization differ in training, and frozen layers stay") {
  const tf::Array ones = tf::host::full({200, 1}, 1);
  keras::Sequential model(
      {Dropout(0.5), Dense(1, {.use_bias = false, .kernel_initializer = "ones"})}, {.seed = 1});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  CHECK(model.evaluate(ones, ones)[0] == 0);
  check_close(model.train_on_batch(ones, ones)[0], 1.0);

  keras::Sequential normal({BatchNormalization({.momentum = 0.5, .input_shape = {1}})});
  normal.compile({.optimizer = "sgd", .loss = "mse"});
  normal.train_on_batch({2, 6}, {0, 0});
  const std::vector<tf::Array> trained = normal.get_weights();
  check_close(trained[2].item<double>(), 2.0);
  normal.set_trainable("batch_normalization", false);
  normal.add(Dense(1, {.activation = tf::nn::relu}));
  normal.compile({.optimizer = "sgd", .loss = "mse"});
  normal.train_on_batch({2, 6}, {5, 5});
  for (size_t i = 0; i < trained.size(); ++i)
    CHECK(tf::identical(normal.get_weights()[i], trained[i]));
}

TEST_CASE("callbacks stop early, keep the best model and write for TensorBoard") {
  // w goes 0.5, 0.75, 0.875... towards 1, and validation wants 0.75.
  keras::Sequential model = line(keras::optimizers::SGD({.learning_rate = 0.25}));
  const TemporaryFolder folder;
  keras::callbacks::EarlyStopping stopping({.patience = 2, .restore_best_weights = true});
  const auto history = model.fit(
      {1, 1}, {1, 1},
      {.epochs = 10,
       .verbose = 0,
       .callbacks = {stopping,
                     keras::callbacks::ModelCheckpoint(folder / "{epoch:02d}-{val_loss:.2f}.h5",
                                                       {.save_best_only = true}),
                     keras::callbacks::TensorBoard(folder / "logs", {.histogram_freq = 1})},
       .validation_data = {tf::Array{1, 1}, tf::Array{0.75, 0.75}}});
  CHECK(history.epoch.size() == 4);
  CHECK(stopping.stopped_epoch == 3);
  CHECK(slope_of(model) == 0.75);
  CHECK(slope_of(keras::load_model(folder / "01-0.06.h5")) == 0.5);
  CHECK(slope_of(keras::load_model(folder / "02-0.00.h5")) == 0.75);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 3);
  CHECK(!std::filesystem::is_empty(folder / "logs/validation"));
  check_error([&] { model.fit({1, 1}, {1, 1}, {.verbose = 0, .callbacks = {stopping}}); },
              {"val_loss", "validation data"});
}

TEST_CASE("mistakes with a model are named before anything changes") {
  keras::Sequential model = every_layer();
  const tf::Array x = small_images();
  const tf::Array before = model.predict(x);
  check_error([&] { model.fit(x, small_labels()); }, {"compile"});
  check_error([&] { model.compile({.optimizer = "adamm", .loss = "mse"}); },
              {"'adamm'", "adam, rmsprop"});
  check_error([] { Dense(1, {.activation = "rleu"}); }, {"'rleu'", "relu"});
  check_error([&] { model.add(Conv2D(1, 1)); }, {"conv2d_1", "[?,3]"});
  check_error([&] { model.add(Reshape({2, -1})); }, {"reshape_1", "[3]"});
  check_error([&] { model.predict(x.reshape({6, 36})); }, {"[?,6,6,1]", "[6,36]"});
  model.compile({.loss = "categorical_crossentropy"});
  check_error([&] { model.fit(x, small_labels()); }, {"[?,3]", "to_categorical"});
  model.compile({.loss = "sparse_categorical_crossentropy"});
  check_error([&] { model.fit(x, {0, 1}); }, {"[6,6,6,1]", "[2]"});
  check_error([&] { model.fit(x, {0, 1, 2, 0, 1, 3}, {.batch_size = 1}); }, {"label 3"});
  CHECK(tf::identical(model.predict(x), before));
}

TEST_CASE("to_categorical and confusion_matrix") {
  CHECK(tf::identical(keras::utils::to_categorical({2, 0}),
                      {{0.0F, 0.0F, 1.0F}, {1.0F, 0.0F, 0.0F}}));
  check_error([] { keras::utils::to_categorical({1, 10}, 10); }, {"label 10"});
  check_close(keras::utils::confusion_matrix({0, 0, 1}, {1, 1, 1}), {{0, 2}, {0, 1}});
}
