// Each case includes the C++ block under a heading of docs/porting.md, and checks what it made.

#include <sluice/sluice.h>

#include <cmath>
#include <fstream>
#include <future>

#include "support/testing.h"

using namespace tf::testing;

namespace {

// The value of `tensor` in a new session, once each of `steps` has run in turn.
tf::Array value_after(const std::vector<tf::Operation>& steps, const tf::Tensor& tensor) {
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  for (const tf::Operation& step : steps) sess.run(step);
  return sess.run(tensor);
}

// For the blocks that name files.
struct InNewFolder {
  InNewFolder() { std::filesystem::current_path(folder.path()); }
  ~InNewFolder() { std::filesystem::current_path(before); }

  std::filesystem::path before = std::filesystem::current_path();
  TemporaryFolder folder;
};

// An IDX file in which every byte of the data is 3.
void write_idx(const std::string& path, const tf::Shape& shape) {
  std::ofstream file(path, std::ios::binary);
  file << std::string{0, 0, 8, static_cast<char>(shape.rank())};
  for (const int64_t size : shape) {
    file << std::string{0, 0, static_cast<char>(size >> 8), static_cast<char>(size)};
  }
  file << std::string(shape.num_elements(), 3);
}

}  // namespace

TEST_CASE("Keyword arguments") {
#include "porting/keyword_arguments.inc"
  CHECK(tf::host::max(tf::host::abs(evaluate(w))).item<float>() <= 0.2);
  check_close(a, {std::log(2)});
  check_close(b, {std::log(2)});
}

TEST_CASE("Old spellings") {
#include "porting/old_spellings.inc"
  check_close(evaluate(sums, {{x, {{1, 2}}}}), {{3}});
  check_close(evaluate(best, {{x, {{1, 2}}}}), {1});
}

TEST_CASE("Operators") {
#include "porting/operators.inc"
  check_close(y, {{0, 0.5}, {-3, -1}});
  check_close(inside, {{1, 0}, {0, 1}});
}

TEST_CASE("Slicing") {
#include "porting/slicing.inc"
  check_close(last, {2, 5});
  check_close(column, {{1}, {2}});
}

TEST_CASE("Static shapes") {
#include "porting/static_shapes.inc"
  CHECK(w.shape() == tf::Shape{196, 10});
}

TEST_CASE("Run-time shapes") {
#include "porting/run_time_shapes.inc"
  const tf::FeedDict feeds{{x, tf::Array::zeros(tf::float32, {3, 2})}};
  CHECK(evaluate(noise, feeds).shape() == tf::Shape{3, 2});
  check_close(evaluate(rows, feeds), {0, 1, 2});
  check_close(evaluate(halves, feeds), {{0.5}, {0.5}, {0.5}});
}

TEST_CASE("Feeds") {
#include "porting/feeds.inc"
  check_close(result, {{0.5, 1}, {1.5, 2}});
}

TEST_CASE("NumPy on the host") {
#include "porting/numpy_on_the_host.inc"
  CHECK(batch.shape() == tf::Shape{4, 2});
  CHECK(share == 1);
}

TEST_CASE("Several fetches") {
#include "porting/several_fetches.inc"
  check_close(cost, 9);
  check_close(sess.run(w), 1.5);
}

TEST_CASE("Default graph and session") {
#include "porting/default_graph_and_session.inc"
  check_close(value, 7);
  CHECK(tf::get_default_graph().get_operations().empty());
}

TEST_CASE("Feeding any tensor") {
#include "porting/feeding_any_tensor.inc"
  check_close(decoded, 5);
}

TEST_CASE("Names") {
  const InNewFolder here;
#include "porting/names.inc"
  check_close(result, {{7}});
}

TEST_CASE("Devices and options") {
#include "porting/devices_and_options.inc"
  CHECK(tf::logging::get_verbosity() == tf::logging::ERROR);
  CHECK(total.op().device().find(":0") != std::string::npos);
  auto other_thread = std::async(std::launch::async, [&] { return sess.run(total); });
  check_close(sess.run(total), 7);
  check_close(other_thread.get(), 7);
}

TEST_CASE("Initial values") {
#include "porting/initial_values.inc"
  check_close(evaluate(tf::norm(w - first)), 0);
  CHECK(evaluate(tf::norm(w)).item<float>() > 5);
  CHECK(tf::trainable_variables() == std::vector{w});
}

TEST_CASE("Shared weights") {
#include "porting/shared_weights.inc"
  CHECK(tf::global_variables().size() == 3);
  check_close(tf::concat({a - b, a - c}, 1), {{0, 0, 0, 0}});
}

TEST_CASE("Collections") {
#include "porting/collections.inc"
  CHECK(actor.size() == 2);
  CHECK(weights.at(1).name() == "critic/w:0");
  CHECK(penalty.op().inputs().size() == 3);
}

TEST_CASE("Ordering") {
#include "porting/ordering.inc"
  check_close(doubled, 6);
}

TEST_CASE("Target networks") {
#include "porting/target_networks.inc"
  const tf::Tensor& kernel = target[0];
  check_close(value_after({sync}, tf::norm(kernel - online[0])), 0);
  CHECK(value_after({}, tf::norm(kernel - online[0])).item<float>() > 0);
}

TEST_CASE("Moving averages") {
#include "porting/moving_averages.inc"
  check_close(value_after({v.assign(10), by_hand, update}, tf::stack({mean, ema.average(v)})),
              {1, 1});
}

TEST_CASE("Frozen variables") {
#include "porting/frozen_variables.inc"
  check_close(value_after({train_a}, tf::stack({a, b})), {0, 2});
  check_close(value_after({train_b}, tf::stack({a, b})), {1, 1.5});
}

TEST_CASE("Batch normalization") {
#include "porting/batch_normalization.inc"
  const auto lifted = tf::control_dependencies(std::nullopt);
  check_close(value_after({train}, tf::global_variables(".*moving_mean").at(0)), {0.2});
}

TEST_CASE("Training mode") {
#include "porting/training_mode.inc"
  check_close(tf::reduce_min(a), 1);
  check_close(evaluate(tf::reduce_max(a), {{training, true}}), 4);
  check_close(evaluate(tf::reduce_max(b), {{keep_prob, 0.8}}), 1.25);
}

TEST_CASE("Editing gradients") {
#include "porting/editing_gradients.inc"
  CHECK(!pairs.at(1).first);
  check_close(value_after({train}, tf::stack({used, unused})), {2, 3});
}

TEST_CASE("Clipping") {
#include "porting/clipping.inc"
  check_close(norm, 5);
  check_close(value_after({train, clip_weights}, w), {2.4, 3});
}

TEST_CASE("Gradients of any tensor") {
#include "porting/gradients_of_any_tensor.inc"
  check_close(tf::stack(grads), {{18, 18}, {6, 6}});
}

TEST_CASE("Gradients of gradients") {
#include "porting/gradients_of_gradients.inc"
  check_close(u_xx, -4 * std::sin(1));
  check_close(value_after(std::vector(1000, train), k), 3, 0.01);
}

TEST_CASE("Embeddings") {
#include "porting/embeddings.inc"
  check_close(value_after({train}, table), {{0.75, 0.75}, {1, 1}, {0.5, 0.5}});
}

TEST_CASE("Global step") {
#include "porting/global_step.inc"
  check_close(value_after({train, train, train}, tf::stack({w, tf::to_float(step)})), {1.75, 3});
}

TEST_CASE("Recurrent state") {
#include "porting/recurrent_state.inc"
  const auto at_once =
      tf::nn::dynamic_rnn(cell, tf::ones({2, 15, 3}), {.sequence_length = {15, 3}});
  check_close(state, sess.run(at_once.state));
}

TEST_CASE("Branches and loops") {
#include "porting/branches_and_loops.inc"
  check_close(tokens, {5, 16, 8, 4, 2, 1});
}

TEST_CASE("Checkpoints") {
  const InNewFolder here;
#include "porting/checkpoints.inc"
  check_close(sess.run(renamed), 1.5);
  CHECK(tf::train::get_checkpoint_state("run")->all_model_checkpoint_paths.size() == 2);
}

TEST_CASE("TensorBoard") {
  const InNewFolder here;
#include "porting/tensorboard.inc"
  std::ifstream file(writer.path());
  const std::string events(std::istreambuf_iterator<char>(file), {});
  CHECK(events.find("ScalarSummary") != std::string::npos);
  CHECK(events.rfind("loss") > events.size() - 20);
}

TEST_CASE("MNIST") {
  const InNewFolder here;
  std::filesystem::create_directory("MNIST_data");
  for (const std::string part : {"MNIST_data/train", "MNIST_data/t10k"}) {
    write_idx(part + "-images-idx3-ubyte", {5100, 28, 28});
    write_idx(part + "-labels-idx1-ubyte", {5100});
  }
#include "porting/mnist.inc"
  CHECK(images.shape() == tf::Shape{100, 784});
  check_close(tf::host::argmax(labels, 1), tf::host::full({100}, 3));
}

TEST_CASE("Datasets") {
#include "porting/datasets.inc"
  CHECK(total == 120);
}

TEST_CASE("Keras") {
#include "porting/keras.inc"
  CHECK(scores.at(1) == 1);
}

TEST_CASE("The small names that no idiom shows") {
  CHECK(std::ranges::count(tf::version(), '.') == 2);
  tf::set_random_seed(1);
  const auto images = tf::tile(tf::reshape({0.0, 1.0}, {1, 1, 2, 1}), {400, 1, 1, 1});
  const auto flipped = tf::image::random_flip_left_right(images);
  check_close(tf::reduce_sum(flipped, {1, 2, 3}), tf::host::full({400}, 1));
  check_close(evaluate(tf::squeeze(tf::reduce_mean(flipped, 0))), {0.5, 0.5}, 0.1);
  check_close(tf::reduce_sum(tf::image::random_flip_left_right(images[0])), 1);
  tf::keras::backend::clear_session();
  CHECK(tf::get_default_graph().get_operations().empty());
}
