// Learns XOR with the engine alone, and reports through a protobuf message of its own.

#include <sluice/graph/flow.h>
#include <sluice/sluice.h>

#include <iostream>

#include "graph.pb.h"

namespace tf = sluice;

int main() {
  tf::set_random_seed(1);
  auto x = tf::constant(tf::Array{{0, 0}, {0, 1}, {1, 0}, {1, 1}}, tf::float32);
  auto y = tf::constant(tf::Array{0, 1, 1, 0}.reshape({4, 1}), tf::float32);
  auto output = tf::layers::dense(tf::tanh(tf::layers::dense(x, 8)), 1);
  auto loss = tf::reduce_mean(tf::square(output - y));
  auto step = tf::train::AdamOptimizer(0.05).minimize(loss);
  tf::train::Saver saver;

  tf::Session training;
  training.run(tf::global_variables_initializer());
  for (int i = 0; i < 300; ++i) training.run(step);
  tf::Session restored;
  saver.restore(restored, saver.save(training, "./xor.ckpt"));

  tensorflow::GraphDef report;
  report.set_loss(restored.run(loss).item<float>());
  std::cout << "train: " << report.ByteSizeLong() << " bytes say loss " << report.loss() << '\n';
  return report.loss() < 1e-3F ? 0 : 1;
}
