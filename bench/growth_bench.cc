// How time grows with a graph's size, and memory with a session's age.
// `growth_bench [NODES [GRAPH]]` times graphs of about NODES (100,000) and of a tenth as many.

#include <malloc.h>

#include <cstdio>
#include <ctime>
#include <string>

#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/session/session.h"

namespace {

namespace tf = sluice;

tf::Tensor chain(const tf::Tensor& x, int nodes) {
  tf::Tensor y = x;
  for (int i = 0; i < nodes; i += 4) y = tf::tanh(y * 0.5 + x);
  return y;
}

tf::Tensor fan(const tf::Tensor& x, int nodes) {
  std::vector<tf::Tensor> terms;
  for (int i = 0; i < nodes; i += 3) terms.push_back(tf::tanh(x * (2.0 + i)));
  return tf::add_n(terms);
}

// An unrolled recurrent network, whose every step uses the same weights.
tf::Tensor recurrence(const tf::Tensor& x, int nodes) {
  tf::Tensor state = x;
  for (int i = 0; i < nodes; i += 2) state = tf::tanh(tf::matmul(state, x));
  return state;
}

// Each variable takes its new value from the one before.
tf::Tensor writes(const tf::Tensor& x, int nodes) {
  const tf::Tensor zeros = tf::zeros_like(x);
  std::vector<tf::Tensor> written = {x};
  for (int i = 0; i < nodes; i += 4) {
    written.push_back(tf::Variable(zeros).assign_add(written.back()));
  }
  return tf::add_n(written);
}

// Processor time, which other programs on the machine disturb less than they do the clock.
double seconds_since(double& start) {
  const double now = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return now - std::exchange(start, now);
}

// Seconds to build, to differentiate, and to plan and run once.
std::array<double, 3> time_phases(tf::Tensor (*build)(const tf::Tensor&, int), int nodes) {
  tf::reset_default_graph();
  const tf::FeedDict feeds = {
      {tf::placeholder(tf::float32, {16, 16}, "x"), tf::Array::zeros(tf::float32, {16, 16})}};
  const tf::Tensor x = tf::get_default_graph().get_tensor_by_name("x:0");
  double start = 0;
  seconds_since(start);
  const tf::Tensor y = build(x, nodes);
  const double building = seconds_since(start);
  const tf::Tensor slope = tf::gradients(y, x)[0];
  const double differentiating = seconds_since(start);
  tf::Session sess({.intra_op_parallelism_threads = 1});
  sess.run(tf::global_variables_initializer(), feeds);
  sess.run({y, slope}, feeds);
  return {building, differentiating, seconds_since(start)};
}

void report_time(const char* name, tf::Tensor (*build)(const tf::Tensor&, int), int nodes) {
  const auto small = time_phases(build, nodes / 10);
  const auto large = time_phases(build, nodes);
  for (int i = 0; const char* phase : {"build", "differentiate", "plan"}) {
    std::printf("%-10s %-13s %7d nodes %7.3f s %7d nodes %7.3f s %5.1fx\n", name, phase, nodes / 10,
                small[i], nodes, large[i], large[i] / small[i]);
    ++i;
  }
}

double heap_megabytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / 1e6;
}

// Batches get smaller, so that what the largest one needs is counted from the start.
void report_memory(const char* what, int steps, bool size_changes) {
  tf::reset_default_graph();
  const auto x = tf::placeholder(tf::float32, {tf::None, 4});
  const tf::Variable w(tf::ones({4, 2}));
  const auto train =
      tf::train::AdamOptimizer().minimize(tf::reduce_sum(tf::tanh(tf::matmul(x, w))));
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const tf::Array rows = tf::Array::zeros(tf::float32, {size_changes ? steps : 1, 4});
  for (int step = 1; step <= steps; ++step) {
    sess.run(train, {{x, size_changes ? rows.slice(step - 1) : rows}});
    if (step == steps / 10 || step == steps) {
      std::printf("heap after %7d %-12s %7.3f MB\n", step, what, heap_megabytes());
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const int nodes = argc > 1 ? std::stoi(argv[1]) : 100'000;
  const auto is_wanted = [&](std::string_view name) { return argc < 3 || name == argv[2]; };
  if (is_wanted("memory")) {
    report_memory("steps", 10 * nodes, false);
    report_memory("batch sizes", nodes / 10, true);
  }
  for (const auto& [name, build] :
       {std::pair{"chain", &chain}, std::pair{"fan", &fan}, std::pair{"recurrence", &recurrence},
        std::pair{"writes", &writes}}) {
    if (is_wanted(name)) report_time(name, build, nodes);
  }
}
