// Fits a line with Keras, in a job of one rank, and reads the model back from an HDF5 file.

#include <sluice/sluice.h>

#include <iostream>

namespace tf = sluice;

int main() {
  tf::mpi::init();
  const tf::Array x = tf::host::linspace(-1, 1, 32).reshape({32, 1});
  const tf::Array y = x * 3 + 1;
  tf::keras::Sequential model({tf::keras::layers::Dense(1)}, {.seed = 1});
  model.build({tf::None, 1});
  model.compile({.optimizer = tf::keras::optimizers::SGD({.learning_rate = 0.3}), .loss = "mse"});
  model.wrap_optimizer<tf::mpi::DistributedOptimizer>();
  model.fit(x, y, {.epochs = 50, .verbose = 0});
  model.save("line.h5");

  const double loss = tf::keras::load_model("line.h5").evaluate(x, y)[0];
  std::cout << "fit: loss " << loss << '\n';
  return loss < 1e-4 ? 0 : 1;
}
