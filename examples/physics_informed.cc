// A physics-informed network. It learns the temperature u(x, t) along a rod from the heat equation
// u_t = k u_xx and the conditions at its edges alone, and is then compared with the exact solution.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>
#include <numbers>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(int, seed, 1, "Seeds the weights and the points");
ABSL_FLAG(int, steps, 3000, "Training steps");

using std::numbers::pi;
constexpr double diffusivity = 0.1;

static tf::Tensor temperature(const tf::Tensor& x, const tf::Tensor& t) {
  auto scope = tf::variable_scope("temperature", {.reuse = tf::AUTO_REUSE});
  auto h = tf::concat({x, t}, 1);
  for (int layer = 0; layer < 3; ++layer) h = tf::layers::dense(h, 32, {.activation = tf::tanh});
  return tf::layers::dense(h, 1);
}

static tf::Tensor mean_square(const tf::Tensor& error) {
  return tf::reduce_mean(tf::square(error));
}

static void train() {
  const int steps = absl::GetFlag(FLAGS_steps);
  tf::set_random_seed(absl::GetFlag(FLAGS_seed));

  // Each run draws new points, with x in [-1, 1) and t in [0, 1).
  auto count = tf::placeholder_with_default(256, {});
  auto x = tf::random_uniform({count, 1}, -1, 1);
  auto t = tf::random_uniform({count, 1});

  auto u = temperature(x, t);
  auto u_t = tf::gradients(u, t)[0];
  auto u_x = tf::gradients(u, x)[0];
  auto u_xx = tf::gradients(u_x, x)[0];

  // The equation holds inside, the rod starts as a sine wave, and its two ends stay at zero.
  auto loss = mean_square(u_t - diffusivity * u_xx);
  loss += mean_square(temperature(x, tf::zeros_like(t)) - tf::sin(pi * x));
  loss += mean_square(temperature(tf::sign(x), t));

  auto global_step = tf::train::get_or_create_global_step();
  auto rate = tf::train::exponential_decay(0.01, global_step, 1000, 0.3);
  auto train_step = tf::train::AdamOptimizer(rate).minimize(loss, {.global_step = global_step});

  auto exact = tf::exp(-diffusivity * pi * pi * t) * tf::sin(pi * x);
  auto error = tf::sqrt(mean_square(u - exact) / mean_square(exact));

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const example::Progress progress(steps);
  for (int step = 1; step <= steps; ++step) {
    sess.run(train_step);
    if (step % 500 == 0) progress.report(step, "relative error", sess.run(error).item<float>());
  }
  std::printf("relative error %.4f\n", sess.run(error, {{count, 10000}}).item<float>());
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Solves the heat equation with a neural network.", train);
}
