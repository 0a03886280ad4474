// Rebuilds a model that Python trained, restores Python's checkpoint, trains on, and exports the
// graph with its loops and branches. scripts/tensorflow_round_trip.py has the Python side.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include "support/example.h"

namespace tf = sluice;
namespace rnn = tf::nn::rnn_cell;

ABSL_FLAG(std::string, dir, ".", "The folder that has theirs.ckpt and feeds.npz");

// A branch in a loop in a branch, to show that TensorFlow runs those too.
static tf::Tensor nested(const tf::Tensor& x, const tf::Tensor& training) {
  auto step = [](const tf::Tensor& i, const tf::Tensor& y) {
    auto next =
        tf::cond(tf::equal(i % 2, 0), [&] { return tf::tanh(y); }, [&] { return y * y + y; });
    return std::tuple(i + 1, next);
  };
  auto goes_on = [](const tf::Tensor& i, const tf::Tensor&) { return i < 3; };
  return tf::cond(
      training, [&] { return -x; },
      [&] { return std::get<1>(tf::while_loop(goes_on, step, std::tuple(0, x))); });
}

static void resume() {
  auto images = tf::placeholder(tf::float32, {tf::None, tf::None, 6, 1}, "images");
  auto labels = tf::placeholder(tf::int32, {tf::None}, "labels");
  auto lengths = tf::placeholder(tf::int32, {tf::None}, "lengths");
  auto training = tf::placeholder_with_default(false, {}, "training");
  auto hidden = tf::layers::conv2d(images, 4, 3, {.padding = "same", .use_bias = false});
  hidden = tf::nn::relu(
      tf::layers::batch_normalization(hidden, {.momentum = 0.5, .training = training}));
  auto rows = tf::reshape(hidden, {tf::shape(images)[0], -1, 24});
  rnn::LSTMCell first(8,
                      {.use_peepholes = true, .cell_clip = 0.5, .num_proj = 5, .proj_clip = 0.2});
  rnn::MultiRNNCell stack({first, rnn::BasicLSTMCell(6), rnn::GRUCell(6), rnn::BasicRNNCell(4)});
  auto [outputs, state] = tf::nn::dynamic_rnn(stack, rows, {.sequence_length = lengths});
  auto logits = tf::layers::dense(tf::concat({tf::reduce_mean(outputs, 1), state[1].h()}, 1), 3);
  auto probabilities = tf::nn::softmax(logits, {.name = "probabilities"});
  auto loss = tf::losses::sparse_softmax_cross_entropy(labels, logits);
  tf::Operation train;
  {
    auto with_updates = tf::control_dependencies(tf::get_collection(tf::GraphKeys::UPDATE_OPS));
    train = tf::train::AdamOptimizer(0.01).minimize(loss, {.name = "train"});
  }
  auto saliency = tf::identity(tf::gradients(logits, images)[0], "saliency");
  auto looped = tf::identity(nested(logits, training), "nested");
  auto slope = tf::identity(tf::gradients(looped, logits)[0], "nested_gradient");

  const std::string folder = absl::GetFlag(FLAGS_dir);
  tf::FeedDict feeds;
  for (const auto& [name, value] : tf::io::load_npz(folder + "/feeds.npz")) {
    feeds.push_back({name, value});
  }
  tf::Session sess;
  tf::train::Saver saver({.format = tf::train::CheckpointFormat::kTensorFlow});
  saver.restore(sess, folder + "/theirs.ckpt");
  tf::io::NamedArrays results{{"restored", sess.run(probabilities, feeds)}};

  tf::FeedDict in_training = feeds;
  in_training.push_back({training, true});
  for (int step = 0; step < 3; ++step) sess.run(train, in_training);
  for (const auto& tensor : {probabilities, saliency, looped, slope}) {
    results[tensor.name()] = sess.run(tensor, feeds);
  }
  tf::io::save_npz(folder + "/results.npz", results);
  saver.save(sess, folder + "/ours.ckpt");
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains on from a checkpoint that Python wrote.", resume);
}
