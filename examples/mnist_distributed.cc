// The deep convolutional network, trained by several processes: `mpirun -n 2 mnist_distributed`.
// The numbered comments mark what differs from a program for one process.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <chrono>
#include <cstdio>
#include <filesystem>

#include "support/example.h"

namespace tf = sluice;
namespace mpi = sluice::mpi;

ABSL_FLAG(std::string, data_dir, "", "The folder of the MNIST files; by default a cache");
ABSL_FLAG(int, seed, 1, "Seeds the weights and the order of the examples");
ABSL_FLAG(int, steps, 2000, "The step to stop at");
ABSL_FLAG(int, batch_size, 100, "Images in each step of each rank");
ABSL_FLAG(int, threads, 0, "Threads of each rank; by default its share of the cores");
ABSL_FLAG(std::string, checkpoint_dir, "", "Where to save every 100 steps, and to resume from");

static tf::Tensor deep_network(const tf::Tensor& x, const tf::Tensor& keep_prob) {
  auto h = tf::reshape(x, {-1, 28, 28, 1});
  for (const int filters : {32, 64}) {
    h = tf::nn::relu(tf::layers::conv2d(h, filters, 5, {.padding = "same"}));
    h = tf::layers::max_pooling2d(h, 2, 2);
  }
  h = tf::nn::relu(tf::layers::dense(tf::layers::flatten(h), 1024));
  return tf::layers::dense(tf::nn::dropout(h, keep_prob), 10);
}

static void train() {
  mpi::init();  // 1. Join the job.
  const bool is_chief = mpi::rank() == 0;
  const int steps = absl::GetFlag(FLAGS_steps);
  const int batch_size = absl::GetFlag(FLAGS_batch_size);
  const std::string folder = absl::GetFlag(FLAGS_checkpoint_dir);
  const bool saves = is_chief && !folder.empty();
  if (saves) std::filesystem::create_directories(folder);
  // Each rank drops other units.
  const int seed = absl::GetFlag(FLAGS_seed) + mpi::rank();
  tf::set_random_seed(seed);

  auto x = tf::placeholder(tf::float32, {tf::None, 784}, "x");
  auto y = tf::placeholder(tf::float32, {tf::None, 10}, "y");
  auto keep_prob = tf::placeholder(tf::float32, {}, "keep_prob");
  auto logits = deep_network(x, keep_prob);
  auto loss =
      tf::reduce_mean(tf::nn::softmax_cross_entropy_with_logits({.labels = y, .logits = logits}));
  auto accuracy =
      tf::reduce_mean(tf::cast(tf::equal(tf::argmax(logits, 1), tf::argmax(y, 1)), tf::float32));
  auto global_step = tf::train::get_or_create_global_step();
  mpi::DistributedOptimizer optimizer(tf::train::AdamOptimizer(1e-3));  // 2. Wrap the optimizer.
  auto train_step = optimizer.minimize(loss, {.global_step = global_step});
  tf::train::Saver saver;

  tf::Session sess({.intra_op_parallelism_threads = absl::GetFlag(FLAGS_threads)});
  sess.run(tf::global_variables_initializer());
  if (const auto earlier = saves ? tf::train::get_checkpoint_state(folder) : std::nullopt) {
    saver.restore(sess, earlier->model_checkpoint_path);
    saver.recover_last_checkpoints(earlier->all_model_checkpoint_paths);
    std::printf("resuming from %s\n", earlier->model_checkpoint_path.c_str());
  }
  mpi::broadcast_global_variables(sess);  // 3. Start from rank 0's variables.
  const int first_step = sess.run(global_step).item<int>();

  auto mnist = tf::input_data::read_data_sets(absl::GetFlag(FLAGS_data_dir), {.one_hot = true});
  // 4. Train on a share of the data.
  tf::input_data::DataSet share(mpi::shard(mnist.train.images), mpi::shard(mnist.train.labels),
                                seed + first_step);

  // The first step makes the plan and waits for the slowest rank to load, so it isn't timed.
  auto start = std::chrono::steady_clock::now();
  for (int step = first_step + 1; step <= steps; ++step) {
    auto [images, labels] = share.next_batch(batch_size);
    auto [_, cost] = sess.run({train_step, loss}, {{x, images}, {y, labels}, {keep_prob, 0.5}});
    if (step == first_step + 1) start = std::chrono::steady_clock::now();
    if (step % 100 != 0 && step != steps) continue;
    if (is_chief) std::printf("step %d/%d: loss %.4f\n", step, steps, cost.item<float>());
    if (saves) saver.save(sess, folder + "/model.ckpt", step);
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (!is_chief) return;

  if (const int timed = steps - first_step - 1; timed > 0) {
    const double seconds = elapsed.count() / timed;
    std::printf("ranks %d, %.2f ms a step, %.0f images/s\n", mpi::size(), 1000 * seconds,
                mpi::size() * batch_size / seconds);
  }
  auto result =
      sess.run(accuracy, {{x, mnist.test.images}, {y, mnist.test.labels}, {keep_prob, 1.0}});
  std::printf("test accuracy %.4f\n", result.item<float>());
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains the deep convolutional network on several ranks.",
                       train);
}
