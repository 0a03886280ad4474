// Variable scopes, initializers, and the names that variables get.

#include <cmath>

#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/contrib.h"
#include "sluice/ops/layers/layers.h"
#include "sluice/ops/layers/losses.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "support/testing.h"

using namespace sluice::testing;
namespace contrib = tf::contrib::layers;
namespace layers = tf::layers;

namespace {

/// The global variables from the `first` on, separated by spaces.
std::string variable_names(size_t first = 0) {
  const std::vector<tf::Variable> variables = tf::global_variables();
  std::string names;
  for (size_t i = first; i < variables.size(); ++i) {
    names += (i == first ? "" : " ") + variables[i].op().name();
  }
  return names;
}

}  // namespace

TEST_CASE("get_variable shares by name") {
  const auto find = [](tf::Reuse reuse, const std::string& name, const tf::Shape& shape = {2}) {
    const auto outer = tf::variable_scope("outer", {.reuse = reuse});
    const auto inner = tf::variable_scope("inner");
    return tf::get_variable(name, shape);
  };
  const tf::Variable w = find(false, "w");
  CHECK(w.name() == "outer/inner/w:0");
  CHECK(find(true, "w") == w);
  CHECK(find(true, "w", tf::Shape::unknown()) == w);
  CHECK(find(tf::AUTO_REUSE, "w") == w);
  CHECK(find(tf::AUTO_REUSE, "b").name() == "outer/inner/b:0");

  check_error([&] { find(false, "w"); }, {"outer/inner/w", "already exists", "scopes_test.cc"});
  check_error([&] { find(true, "missing"); }, {"outer/inner/missing", "does not exist"});
  check_error([&] { find(true, "w", {3}); }, {"[2]", "[3]"});
  check_error([&] { find(false, "vague", {tf::None}); }, {"vague", "fully known"});
  CHECK(tf::get_variable_scope().name().empty());
}

TEST_CASE("reuse_variables holds for the rest of the scope") {
  {
    const auto scope = tf::variable_scope("a");
    const tf::Variable w = tf::get_variable("w", {});
    tf::get_variable_scope().reuse_variables();
    CHECK(scope.reuse());
    CHECK(tf::get_variable("w") == w);
    CHECK(scope.trainable_variables() == std::vector{w});
  }
  CHECK_FALSE(tf::get_variable_scope().reuse());
}

TEST_CASE("a scope gives its variables an initializer, a regularizer and a dtype") {
  const auto outer = tf::variable_scope("outer", {.initializer = tf::constant_initializer(3),
                                                  .regularizer = contrib::l2_regularizer(0.1),
                                                  .dtype = tf::float64});
  const auto inner = tf::variable_scope("inner");
  const tf::Variable w = tf::get_variable("w", {2});
  CHECK(w.dtype() == tf::float64);
  check_close(w, {3, 3});
  check_close(tf::get_variable("b", {.initializer = w.initialized_value() - 5,
                                     .regularizer = contrib::l1_regularizer(2)}),
              {-2, -2});
  check_close(tf::losses::get_regularization_loss(), 0.9 + 8);
}

// The names in the next tests are those that TensorFlow 1.14 gives.

TEST_CASE("layers and Adam's slots have TensorFlow's variable names") {
  tf::Tensor h = tf::placeholder(tf::float32, {tf::None, 8, 8, 1});
  {
    const auto names = tf::name_scope("ns");
    const auto scope = tf::variable_scope("m");
    h = layers::batch_normalization(layers::conv2d(h, 2, 3), {.training = true});
    h = layers::conv2d_transpose(layers::conv2d(h, 2, 3, {.name = "c"}), 2, 3);
    h = layers::dense(layers::dense(layers::flatten(layers::max_pooling2d(h, 2, 2)), 3), 3);
  }
  CHECK(h.name() == "ns/m/dense_1/BiasAdd:0");
  CHECK(tf::get_collection(tf::GraphKeys::UPDATE_OPS).back().name() ==
        "ns/m/batch_normalization/AssignMovingAvg_1");
  CHECK(variable_names() ==
        "m/conv2d/kernel m/conv2d/bias m/batch_normalization/gamma m/batch_normalization/beta "
        "m/batch_normalization/moving_mean m/batch_normalization/moving_variance m/c/kernel "
        "m/c/bias m/conv2d_transpose/kernel m/conv2d_transpose/bias m/dense/kernel m/dense/bias "
        "m/dense_1/kernel m/dense_1/bias");

  const auto new_names = [&] {
    const size_t before = tf::global_variables().size();
    tf::train::AdamOptimizer().minimize(h, {.var_list = tf::trainable_variables("m/c/kernel")});
    return variable_names(before);
  };
  CHECK(new_names() == "beta1_power beta2_power m/c/kernel/Adam m/c/kernel/Adam_1");
  {
    const auto scope = tf::name_scope("train");
    CHECK(new_names() == "train/beta1_power train/beta2_power m/c/kernel/Adam_2 m/c/kernel/Adam_3");
  }
  const auto scope = tf::variable_scope("vs");
  CHECK(new_names() == "vs/beta1_power vs/beta2_power vs/m/c/kernel/Adam vs/m/c/kernel/Adam_1");
}

TEST_CASE("contrib's layers have their own variable names") {
  tf::Tensor h = tf::placeholder(tf::float32, {tf::None, 4});
  h = contrib::batch_norm(contrib::fully_connected(h, 3));
  h = contrib::fully_connected(contrib::fully_connected(h, 3), 3, {.scope = "a"});
  CHECK(h.name() == "a/Relu:0");
  CHECK(variable_names() ==
        "fully_connected/weights fully_connected/biases BatchNorm/beta BatchNorm/moving_mean "
        "BatchNorm/moving_variance fully_connected_1/weights fully_connected_1/biases a/weights "
        "a/biases");
}

TEST_CASE("default names, and a scope that is entered again") {
  const tf::Tensor x = tf::zeros({1, 2});
  const tf::VariableScope a = [&]() -> tf::VariableScope {
    const auto scope = tf::variable_scope("a");
    layers::dense(x, 2);
    layers::Dense(2, {.name = "dense"})(x);
    return scope;
  }();
  {
    const auto b = tf::variable_scope("b");
    const auto again = tf::variable_scope(a);
    CHECK(layers::dense(x, 2, {.name = "c"}).name() == "b/a/c/BiasAdd:0");
  }
  for (int i = 0; i < 2; ++i) {
    const auto scope = tf::variable_scope("", {.default_name = "d"});
    tf::get_variable("v", {});
  }
  CHECK(
      variable_names() ==
      "a/dense/kernel a/dense/bias a/dense_1/kernel a/dense_1/bias a/c/kernel a/c/bias d/v d_1/v");
}

TEST_CASE("a model that is built twice shares its unnamed layers") {
  const auto model = [](tf::Reuse reuse) {
    const auto scope = tf::variable_scope("model", {.reuse = reuse});
    return layers::dense(layers::dense(tf::ones({1, 2}), 3), 4);
  };
  const tf::Tensor first = model(false);
  check_close(tf::reduce_max(tf::abs(first - model(true))), 0);
  model(tf::AUTO_REUSE);
  layers::dense(first, 2);
  layers::dense(first, 2, {.reuse = true});
  CHECK(tf::global_variables().size() == 6);
}

TEST_CASE("random initializers have the mean and spread that they promise") {
  tf::set_random_seed(1);
  const auto check = [](const tf::Initializer& initializer, double mean, double stddev) {
    // 100 inputs and 400 outputs for each unit.
    const auto moments = tf::nn::moments(initializer({2, 2, 25, 100}), {0, 1, 2, 3});
    check_close(tf::stack({moments.mean - mean, tf::sqrt(moments.variance)}) / stddev, {0, 1},
                0.03);
  };
  check(tf::random_normal_initializer(2, 3), 2, 3);
  check(tf::truncated_normal_initializer({.stddev = 2}), 0, 2 * 0.8796);
  check(tf::random_uniform_initializer(1, 3), 2, 2 / std::sqrt(12));
  check(tf::glorot_uniform_initializer(), 0, std::sqrt(2.0 / 500));
  check(contrib::xavier_initializer({.uniform = false}), 0, std::sqrt(2.0 / 500));
  check(tf::initializers::he_normal(), 0, std::sqrt(2.0 / 100));
  check(tf::initializers::he_uniform(), 0, std::sqrt(2.0 / 100));
  check(tf::initializers::lecun_normal(), 0, 0.1);
  check(tf::variance_scaling_initializer({.mode = "fan_out", .distribution = "untruncated_normal"}),
        0, 0.05);
  check_error([] { tf::variance_scaling_initializer({.mode = "FAN"}); }, {"FAN", "fan_in"});
}

TEST_CASE("constant and orthogonal initializers") {
  check_close(tf::constant_initializer({1, 2, 3, 4})({2, 2}), {{1, 2}, {3, 4}});
  check_error([] { tf::constant_initializer({1, 2, 3})({2, 2}); }, {"3 values", "[2,2]"});
  check_close(tf::get_variable("counts", {2}, {.dtype = tf::int32}), {0, 0});

  const tf::Initializer orthogonal = tf::orthogonal_initializer({.gain = 2, .seed = 1});
  const tf::Tensor tall = orthogonal({5, 2});
  const tf::Tensor wide = orthogonal({2, 5});
  check_close(tf::matmul(tall, tall, {.transpose_a = true}), {{4, 0}, {0, 4}});
  check_close(tf::matmul(wide, wide, {.transpose_b = true}), {{4, 0}, {0, 4}});
}
