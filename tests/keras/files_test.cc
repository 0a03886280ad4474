#include <hdf5.h>

#include "models.h"
#include "sluice/core/files.h"
#include "sluice/io/hdf5.h"
#include "sluice/ops/math.h"

using namespace tf::testing;
using namespace keras::layers;

namespace {

const std::string kData = SLUICE_TEST_DATA;

// A file with the given description and the weights of one Dense layer, y = 2x + 3.
std::string file_with(const std::string& model_config, const std::string& training_config = {}) {
  auto file = tf::io::detail::Hdf5File::create();
  file.write_string("/", "model_config", model_config);
  if (!training_config.empty()) file.write_string("/", "training_config", training_config);
  file.add_array("/model_weights/d/W", tf::Array(2.0F).reshape({1, 1}));
  file.add_array("/model_weights/d/b", tf::Array(3.0F).reshape({1}));
  file.write_strings("/model_weights/d", "weight_names", {"W", "b"});
  file.write_strings("/model_weights", "layer_names", {"d"});
  return file.to_bytes();
}

// As Keras 2.0 wrote it.
std::string one_layer(const std::string& class_name, const std::string& settings) {
  return R"({"class_name": "Sequential", "config": [{"class_name": ")" + class_name +
         R"(", "config": {"name": "d", "batch_input_shape": [null, 1], )" + settings + "}}]}";
}

}  // namespace

TEST_CASE("a saved model goes on training where it stopped") {
  using namespace keras::optimizers;
  const std::vector<keras::Optimizer> optimizers = {
      Adam({.learning_rate = 0.01}), SGD({.momentum = 0.9}),
      RMSprop({.momentum = 0.5, .centered = true}), Adagrad({.learning_rate = 0.1}),
      Adadelta({.learning_rate = 1})};
  const keras::FitOptions quiet{.batch_size = 3, .epochs = 2, .verbose = 0, .shuffle = false};
  const TemporaryFolder folder;
  for (const keras::Optimizer& optimizer : optimizers) {
    INFO(optimizer.spec().class_name);
    keras::Sequential model = every_layer(0);
    model.compile(
        {.optimizer = optimizer, .loss = "sparse_categorical_crossentropy", .metrics = {"acc"}});
    model.fit(small_images(), small_labels(), quiet);
    model.save(folder / "model.h5");

    keras::Sequential loaded = keras::load_model(folder / "model.h5");
    CHECK(loaded.metrics_names() == model.metrics_names());
    CHECK(tf::identical(loaded.predict(small_images()), model.predict(small_images())));
    model.fit(small_images(), small_labels(), quiet);
    loaded.fit(small_images(), small_labels(), quiet);
    check_close(loaded.predict(small_images()), model.predict(small_images()));
  }
}

// Both files hold `every_layer(0)` after three steps of Adam. The expected values are Keras 3's:
// the first image's probabilities, then the loss after one more step.
TEST_CASE("files that were written earlier still open") {
  const std::vector<std::tuple<std::string, tf::Array, double>> files = {
      {"sluice_0.1.h5", {0.26499814, 0.42510897, 0.30989292}, 1.2049876},
      {"keras_3.15.h5", {0.34457612, 0.36893260, 0.28649125}, 1.1788090}};
  for (const auto& [name, probabilities, loss] : files) {
    INFO(name);
    keras::Sequential model = keras::load_model(tf::cat(kData, "/", name));
    check_close(model.predict(small_images())[0], probabilities);
    model.train_on_batch(small_images(), small_labels());
    check_close(model.evaluate(small_images(), small_labels())[0], loss, 1e-4);
  }
}

TEST_CASE("a description may be longer than an ordinary HDF5 attribute") {
  const std::string name(70000, 'n');
  const TemporaryFolder folder;
  keras::Sequential({Dense(1, {.input_shape = {1}})}, {.name = name}).save(folder / "long.h5");
  CHECK(keras::load_model(folder / "long.h5").count_params() == 2);
}

TEST_CASE("weights load all or nothing") {
  const TemporaryFolder folder;
  keras::Sequential source = every_layer(0, 1);
  keras::Sequential target = every_layer(0, 2);
  const tf::Array before = target.predict(small_images());
  source.save_weights(folder / "good.h5");
  const tf::Array expected = source.predict(small_images());
  source.pop();
  source.add(Dense(4));
  source.save(folder / "other.h5");

  check_error([&] { target.load_weights(folder / "other.h5"); },
              {"other.h5", "dense_1/kernel", "[3,3]", "[3,4]"});
  CHECK(tf::identical(target.predict(small_images()), before));
  target.load_weights(folder / "good.h5");
  CHECK(tf::identical(target.predict(small_images()), expected));
  check_error([&] { keras::load_model(folder / "good.h5"); }, {"good.h5", "load_weights"});

  source.add(Activation([](const tf::Tensor& x) { return x * x; }));
  check_error([&] { source.save(folder / "other.h5"); }, {"can't be saved"});
  CHECK(keras::load_model(folder / "other.h5").layers().size() == 11);
}

TEST_CASE("what we lack in a file is refused by name") {
  const auto load = [](const std::string& config) {
    return [=] { keras::decode_model(file_with(config)); };
  };
  check_error(load(one_layer("LSTM", R"("units": 1)")), {"\"d\"", "LSTM"});
  check_error(load(one_layer("Dense", R"("units": 1, "activation": "hard_sigmoid")")),
              {"hard_sigmoid"});
  check_error(load(one_layer("Flatten", R"("data_format": "channels_first")")), {"channels_first"});
  check_error(load(one_layer("Dense", R"("units": 1000000000)")), {"[1,1000000000]", "[1,1]"});
  check_error(load(one_layer("Dense", R"("units": 1, "use_bias": "yes")")), {"damaged"});
  check_error(load(std::string(100000, '[')), {"nested"});
  check_error([] { keras::decode_model("<html>"); }, {"HTML"});
  const std::string whole = file_with(one_layer("Dense", R"("units": 1)"));
  check_error([&] { keras::decode_model(whole.substr(0, whole.size() / 2)); },
              {"damaged or incomplete"});

  keras::Sequential model = keras::decode_model(
      file_with(one_layer("Dense", R"("units": 1)"),
                R"({"loss": "mse", "optimizer_config": {"class_name": "Nadam", "config": {}}})"));
  check_close(model.predict({1, 2}).reshape({2}), {5, 7});
  check_error([&] { model.fit({1, 2}, {1, 2}); }, {"compile", "Nadam"});
}

TEST_CASE("a layer as an activation loads only if it computes what our function does") {
  const auto predict = [](const std::string& class_name, const std::string& settings) {
    const std::string dense = R"("units": 1, "activation": {"class_name": ")" + class_name +
                              R"(", "config": {)" + settings + "}}";
    return keras::decode_model(file_with(one_layer("Dense", dense))).predict({-4, 2}).reshape({2});
  };
  check_close(predict("LeakyReLU", R"("alpha": 0.20000000298023224)"), {-1, 7});
  check_close(predict("ReLU", R"("max_value": null, "negative_slope": 0.0, "threshold": 0.0)"),
              {0, 7});
  check_error([&] { predict("LeakyReLU", R"("alpha": 0.3)"); }, {"leaky_relu", "alpha"});
  check_error([&] { predict("ReLU", R"("max_value": 6.0)"); }, {"relu", "max_value"});
}

TEST_CASE("a loss that ignores a class isn't taken for one that doesn't") {
  keras::Sequential model = keras::decode_model(
      file_with(one_layer("Dense", R"("units": 1)"),
                R"({"optimizer_config": {"class_name": "SGD", "config": {}}, "loss":
                {"class_name": "SparseCategoricalCrossentropy", "config": {"ignore_class": 0}}})"));
  check_error([&] { model.fit({1, 2}, {0, 0}); }, {"compile", "ignore_class"});
}

TEST_CASE("Theano's kernels are turned by half a circle") {
  const TemporaryFolder folder;
  {
    auto file = tf::io::detail::Hdf5File::create();
    file.write_string("/", "backend", "theano");
    file.add_array("/c/W", tf::Array({1, 2, 3, 4}).astype(tf::float32).reshape({2, 2, 1, 1}));
    file.write_strings("/c", "weight_names", {"W"});
    file.write_strings("/", "layer_names", {"c"});
    tf::write_file(folder / "weights.h5", file.to_bytes());
  }

  keras::Sequential model({Conv2D(1, 2, {.use_bias = false, .input_shape = {2, 2, 1}})});
  model.load_weights(folder / "weights.h5");
  check_close(model.get_weights()[0].reshape({4}), {4, 3, 2, 1});
}

TEST_CASE("a functional model loads if it is a plain stack") {
  const auto functional = [](const std::string& source) {
    return file_with(
        R"({"class_name": "Model", "config": {"name": "m", "output_layers": [["d", 0, 0]], "layers": [
        {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [null, 1]}},
        {"class_name": "Activation", "config": {"name": "a", "activation": "relu"}, "inbound_nodes": [[["x", 0, 0, {}]]]},
        {"class_name": "Dense", "config": {"name": "d", "units": 1}, "inbound_nodes": [[[")" +
        source + R"(", 0, 0, {}]]]}]}})");
  };
  check_close(keras::decode_model(functional("a")).predict({-1, 2}).reshape({2}), {3, 7});
  check_error([&] { keras::decode_model(functional("x")); }, {"plain stack"});
}

TEST_CASE("a file's arrays must lie in the file") {
  const TemporaryFolder folder;
  const std::string path = folder / "model.h5";
  const std::string other = folder / "other.h5";
  const std::string bytes = file_with(one_layer("Dense", R"("units": 1)"));
  tf::write_file(other, bytes);
  const char* bias = "/model_weights/d/b";

  const auto kind = GENERATE(as<std::string>(), "link", "storage", "virtual", "unwritten");
  tf::write_file(path, bytes);
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  REQUIRE(H5Ldelete(file, bias, H5P_DEFAULT) >= 0);
  const hsize_t size = kind == "unwritten" ? hsize_t{1} << 36 : 1;
  const hid_t space = H5Screate_simple(1, &size, nullptr);
  const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
  if (kind == "storage") H5Pset_external(layout, other.c_str(), 0, 4);
  if (kind == "virtual") H5Pset_virtual(layout, space, other.c_str(), bias, space);
  if (kind == "link") {
    H5Lcreate_external(other.c_str(), bias, file, bias, H5P_DEFAULT, H5P_DEFAULT);
  } else {
    H5Dclose(H5Dcreate2(file, bias, H5T_NATIVE_FLOAT, space, H5P_DEFAULT, layout, H5P_DEFAULT));
  }
  H5Pclose(layout);
  H5Sclose(space);
  H5Fclose(file);
  check_error([&] { keras::load_model(path); },
              {"d/b", kind == "unwritten" ? "more than the file holds" : "another file"});
}
