// A generative adversarial network that learns to draw points from a ring. Two optimizers train
// their own variables, and the discriminator shares its variables between two calls.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>
#include <numbers>

#include "support/example.h"

namespace tf = sluice;

ABSL_FLAG(int, seed, 1, "Seeds the weights and the samples");
ABSL_FLAG(int, steps, 5000, "Training steps for each of the two networks");

constexpr double ring_radius = 2;
constexpr double ring_width = 0.1;

static tf::Tensor ring(const tf::Tensor& count) {
  auto angle = tf::random_uniform({count, 1}, 0, 2 * std::numbers::pi);
  auto radius = tf::random_normal({count, 1}, ring_radius, ring_width);
  return radius * tf::concat({tf::cos(angle), tf::sin(angle)}, 1);
}

static tf::Tensor network(const std::string& name, tf::Tensor x, int64_t outputs, bool reuse) {
  auto scope = tf::variable_scope(name, {.reuse = reuse});
  x = tf::layers::dense(x, 64, {.activation = tf::nn::relu});
  x = tf::layers::dense(x, 64, {.activation = tf::nn::relu});
  return tf::layers::dense(x, outputs);
}

static tf::Operation minimize(const tf::Tensor& loss, const tf::Tensor& rate,
                              const std::string& scope) {
  auto variables = tf::get_collection(tf::GraphKeys::TRAINABLE_VARIABLES, scope);
  return tf::train::AdamOptimizer(rate, {.beta1 = 0.5}).minimize(loss, {.var_list = variables});
}

static void train() {
  const int steps = absl::GetFlag(FLAGS_steps);
  tf::set_random_seed(absl::GetFlag(FLAGS_seed));

  auto count = tf::placeholder_with_default(128, {});
  auto fake = network("generator", tf::random_normal({count, 4}), 2, false);
  auto real_logits = network("discriminator", ring(count), 1, false);
  auto fake_logits = network("discriminator", fake, 1, true);

  auto d_loss = tf::losses::sigmoid_cross_entropy(tf::ones_like(real_logits), real_logits);
  d_loss += tf::losses::sigmoid_cross_entropy(tf::zeros_like(fake_logits), fake_logits);
  auto g_loss = tf::losses::sigmoid_cross_entropy(tf::ones_like(fake_logits), fake_logits);
  auto rate = tf::placeholder(tf::float32, {});
  auto d_step = minimize(d_loss, rate, "discriminator");
  auto g_step = minimize(g_loss, rate, "generator");

  auto [radius, variance] = tf::nn::moments(tf::norm(fake, {.axis = 1}), 0);
  auto width = tf::sqrt(variance);
  // A generator that covers only a part of the ring has its points' centre far from the ring's.
  auto offset = tf::norm(tf::reduce_mean(fake, 0));

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const example::Progress progress(steps);
  for (int step = 1; step <= steps; ++step) {
    const tf::FeedDict feeds = {{rate, 0.002 * (steps - step + 1) / steps}};
    sess.run(d_step, feeds);
    sess.run(g_step, feeds);
    if (step % 1000 == 0) progress.report(step, "mean radius", sess.run(radius).item<float>());
  }
  auto [r, w, o] = sess.run({radius, width, offset}, {{count, 10000}});
  std::printf("real ring: radius %.2f, width %.2f, off centre by 0.00\n", ring_radius, ring_width);
  std::printf("generated: radius %.2f, width %.2f, off centre by %.2f\n", r.item<float>(),
              w.item<float>(), o.item<float>());
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains a GAN to draw points from a ring.", train);
}
