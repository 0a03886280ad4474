#include "sluice/distributed/mpi.h"
#include "sluice/keras/sequential.h"
#include "sluice/ops/train/optimizers.h"
#include "support/testing.h"

namespace {

namespace keras = tf::keras;
namespace mpi = tf::mpi;

keras::Sequential make_model(int seed, const keras::Optimizer& optimizer) {
  keras::Sequential model(
      {keras::layers::Dense(6, {.activation = "tanh"}), keras::layers::Dense(2)}, {.seed = seed});
  model.build({tf::None, 5});
  model.compile({.optimizer = optimizer, .loss = "mse"});
  return model;
}

// Gives the loss of the last epoch.
tf::Array fit(keras::Sequential& model, bool is_distributed) {
  const tf::Array x = tf::testing::random_array(tf::float32, {48, 5}, 1);
  const tf::Array y = tf::testing::random_array(tf::float32, {48, 2}, 2);
  const keras::FitOptions options{.batch_size = is_distributed ? 12 / mpi::size() : 12,
                                  .epochs = 2,
                                  .verbose = 0,
                                  .shuffle = false};
  const keras::History history =
      is_distributed ? model.fit(mpi::shard(x), mpi::shard(y), options) : model.fit(x, y, options);
  return history.history.at("loss").back();
}

void check_same_training(keras::Sequential& together, keras::Sequential& alone) {
  tf::testing::check_close(fit(together, true), fit(alone, false));
  const std::vector<tf::Array> weights = together.get_weights();
  for (size_t i = 0; i < weights.size(); ++i) {
    tf::testing::check_close(weights[i], alone.get_weights()[i]);
    CHECK(tf::identical(weights[i], mpi::broadcast(weights[i])));
  }
}

}  // namespace

TEST_CASE("fit takes a distributed optimizer", "[together]") {
  mpi::init();
  keras::Sequential together =
      make_model(mpi::rank(), mpi::DistributedOptimizer(tf::train::MomentumOptimizer(0.1, 0.9)));
  keras::Sequential alone = make_model(0, tf::train::MomentumOptimizer(0.1, 0.9));
  check_same_training(together, alone);
}

TEST_CASE("a wrapped Keras optimizer resumes from the file of rank 0", "[together]") {
  mpi::init();
  keras::Sequential together = make_model(mpi::rank(), "rmsprop");
  together.wrap_optimizer<mpi::DistributedOptimizer>();
  keras::Sequential alone = make_model(0, "rmsprop");
  check_same_training(together, alone);

  const tf::testing::TemporaryFolder folder;
  if (mpi::rank() == 0) together.save(folder / "model.h5");
  keras::Sequential resumed =
      mpi::rank() == 0 ? keras::load_model(folder / "model.h5") : make_model(9, "rmsprop");
  resumed.wrap_optimizer<mpi::DistributedOptimizer>();
  check_same_training(resumed, alone);
}
