// For ThreadSanitizer above all: `scripts/test tsan`.

#include <atomic>
#include <cmath>
#include <thread>

#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/pooling.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace tf::testing;

TEST_CASE("Eight threads train, predict and read the state of one session") {
  constexpr int kThreads = 8;
  constexpr int kRounds = 6;
  tf::set_random_seed(1);
  const auto x = tf::placeholder(tf::float32, {tf::None, 12, 12, 4});
  const tf::Variable filter(tf::random_normal({3, 3, 4, 16}, {.stddev = 0.1}));
  const tf::Variable weights(tf::random_normal({576, 32}, {.stddev = 0.1}));
  const tf::Variable steps(0);
  const auto features =
      tf::nn::max_pool(tf::nn::relu(tf::nn::conv2d(x, filter, 1, "SAME")), 2, 2, "VALID");
  const auto y = tf::matmul(tf::reshape(features, {-1, 576}), weights);
  const auto loss = tf::reduce_mean(tf::square(tf::nn::dropout(y, 0.9)));
  const auto train =
      tf::group({tf::train::AdamOptimizer().minimize(loss), steps.assign_add(1).op()});
  // Stages and a loop, so that plans inside plans are shared too.
  const auto prediction = tf::reduce_sum(tf::map_fn([](const tf::Tensor& each) { return each * 2; },
                                                    tf::boolean_mask(y[0], y[0] > 0)));

  tf::Session sess({.intra_op_parallelism_threads = 2});
  sess.run(tf::global_variables_initializer());
  const tf::Array images = random_array(tf::float32, {32, 12, 12, 4});
  const auto first_loss = sess.run(loss, {{x, images}}).item<float>();
  std::atomic<int> sound = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < kRounds; ++round) {
        const tf::Array batch = images.slice(8 * ((thread + round) % 3));
        if (thread % 2 == 0) sess.run(train, {{x, batch}});
        if (std::isfinite(sess.run(prediction, {{x, batch}}).item<float>())) ++sound;
        sess.read_state([](const tf::SessionState& state) {
          for (const auto& [name, value] : state.variables) value.copy();
        });
      }
    });
  }
  threads.clear();
  CHECK(sound == kThreads * kRounds);
  check_close(sess.run(steps), kThreads / 2 * kRounds);
  CHECK(sess.run(loss, {{x, images}}).item<float>() < first_loss);
}

TEST_CASE("A run reports what is uninitialised while another thread makes variables") {
  const tf::Graph graph = tf::get_default_graph();
  const tf::Variable first(1.0, {.name = "first"});
  tf::Session sess;
  const std::jthread builder([&] {
    const auto in_graph = graph.as_default();
    for (int i = 0; i < 300; ++i) tf::Variable(2.0);
  });
  for (int i = 0; i < 50; ++i) check_error([&] { sess.run(first); }, {"'first'"});
}
