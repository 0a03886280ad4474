// Adds an op from outside the library: Snake, `x + sin(a x)^2 / a`, an activation for periodic
// data. Then checks its gradient against finite differences, and trains a network with it.

#include <sluice/ops/op_support.h>
#include <sluice/sluice.h>

#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "support/example.h"

namespace tf = sluice;

// Runs while the graph is built, and again while a run is planned.
static void infer_snake(tf::Inference& c) {
  const float frequency = c.attr<float>("frequency");
  tf::require(frequency > 0, "the frequency must be positive, but is ", frequency);
  c.output(c.dtype(0), c.shape(0));
}

// Runs once for each plan, when every shape is known. Only the lambda runs at each step.
static tf::Kernel bind_snake(const tf::Binding& c) {
  return tf::visit_floats(c.dtype(0), [&]<class T>() -> tf::Kernel {
    return {[size = c.size(0), a = T{c.attr<float>("frequency")}](const tf::KernelArgs& args) {
      const T* x = args.in<T>(0);
      T* y = args.out<T>();
      args.workers.for_ranges(size, /*grain=*/2000, [&](tf::Range range, int /*part*/) {
        for (int64_t i = range.begin; i < range.end; ++i) {
          const T wave = std::sin(a * x[i]);
          y[i] = x[i] + wave * wave / a;
        }
      });
    }};
  });
}

// It is made of ops, so it can be differentiated again.
static void snake_gradient(tf::Backward& b) {
  b.set(0, [&] { return b.grad() * (1 + tf::sin(2 * b.attr<float>("frequency") * b.input(0))); });
}

static tf::Tensor snake(const tf::Input& x, float frequency, const std::string& name = {}) {
  return tf::apply_op("Snake", {x}, {{"frequency", frequency}}, name);
}

static void check_gradient() {
  auto x = tf::placeholder(tf::float64);
  auto y = snake(x, 3);
  auto slope = tf::gradients(y, x)[0];
  tf::Session sess;
  auto at = [&](const tf::Tensor& tensor, double value) {
    return sess.run(tensor, {{x, value}}).item<double>();
  };
  const double measured = (at(y, 0.7 + 1e-6) - at(y, 0.7 - 1e-6)) / 2e-6;
  std::printf("slope at 0.7: %.6f, and by finite differences %.6f\n", at(slope, 0.7), measured);
  if (std::abs(at(slope, 0.7) - measured) > 1e-6) throw std::runtime_error("a wrong gradient");
}

static void fit_a_wave() {
  tf::set_random_seed(1);
  auto x = tf::random_uniform({128, 1}, -3, 3);
  auto hidden = snake(tf::layers::dense(x, 32), 3);
  auto loss = tf::losses::mean_squared_error(tf::sin(3 * x), tf::layers::dense(hidden, 1));
  auto train = tf::train::AdamOptimizer(0.01).minimize(loss);
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  for (int step = 0; step < 2000; ++step) sess.run(train);
  std::printf("mean squared error on sin(3x): %.4f\n", sess.run(loss).item<float>());
}

static void run() {
  tf::register_op({.name = "Snake",
                   .inputs = {{"x", "T", tf::kFloats}},
                   .traits = tf::kElementwise,
                   .infer = infer_snake,
                   .gradient = snake_gradient,
                   .bind = bind_snake});
  check_gradient();
  fit_a_wave();
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Adds an op with a gradient, and trains with it.", run);
}
