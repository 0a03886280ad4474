#include <algorithm>
#include <thread>

#include "sluice/core/workers.h"
#include "sluice/distributed/mpi.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/host.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/clipping.h"
#include "sluice/ops/train/optimizers.h"
#include "support/testing.h"

namespace {

namespace mpi = tf::mpi;
using tf::testing::check_close;
using tf::testing::check_error;
using tf::testing::random_array;

constexpr int64_t kBatch = 24;
constexpr int64_t kWords = 11;

// Has gradients of both dtypes, one that two variables share, and a sparse or a missing one.
struct Model {
  Model(int seed, bool has_embedding) {
    const auto weights = [&](const tf::Shape& shape, const std::string& name,
                             tf::DType dtype = tf::float32) {
      return tf::Variable(random_array(dtype, shape, ++seed, -0.2, 0.2), {.name = name});
    };
    const tf::Variable table = weights({kWords, 5}, "table");
    tf::Tensor h = has_embedding ? x + tf::gather(table, words) : x;
    h = tf::tanh(tf::matmul(h, weights({5, 67}, "first")));
    h = tf::tanh(tf::matmul(h, weights({67, 301}, "second")));
    const tf::Variable bias = weights({301}, "bias");
    h = h + (bias + weights({301}, "twin"));
    const tf::Tensor y = tf::cast(tf::matmul(h, weights({301, 1}, "last")), tf::float64);
    loss = tf::reduce_mean(tf::square(y - weights({}, "target", tf::float64)));
  }

  tf::FeedDict batch(int step, bool is_sharded) const {
    const tf::Array inputs = random_array(tf::float32, {kBatch, 5}, 100 + step);
    const tf::Array ids = random_array(tf::float32, {kBatch}, step, 0, kWords).astype(tf::int32);
    return {{x, is_sharded ? mpi::shard(inputs) : inputs},
            {words, is_sharded ? mpi::shard(ids) : ids}};
  }

  tf::Tensor x = tf::placeholder(tf::float32, {tf::None, 5});
  tf::Tensor words = tf::placeholder(tf::int32, {tf::None});
  tf::Tensor loss;
};

enum class Way { kMinimize, kClip, kOwnGradients };

tf::Operation training_step(tf::train::Optimizer& optimizer, const tf::Tensor& loss, Way way) {
  if (way == Way::kMinimize) return optimizer.minimize(loss);
  tf::train::GradsAndVars pairs;
  if (way == Way::kClip) {
    pairs = optimizer.compute_gradients(loss);
    for (auto& [gradient, variable] : pairs) {
      if (gradient) gradient = tf::clip_by_norm(gradient, 0.1);
    }
  } else {
    for (const tf::Variable& variable : tf::trainable_variables())
      pairs.emplace_back(tf::gradients(loss, variable)[0], variable);
  }
  return optimizer.apply_gradients(pairs);
}

struct Recipe {
  Way way = Way::kMinimize;
  bool has_embedding = false;
  bool is_adam = false;
  int64_t fusion_bytes = 2000;
};

std::vector<tf::Array> train(const Recipe& recipe, bool is_distributed) {
  tf::reset_default_graph();
  const Model model(is_distributed ? 10 * mpi::rank() : 0, recipe.has_embedding);
  std::shared_ptr<tf::train::Optimizer> optimizer =
      std::make_shared<tf::train::MomentumOptimizer>(0.01, 0.9);
  if (recipe.is_adam) {
    optimizer =
        std::make_shared<tf::train::AdamOptimizer>(0.01, tf::train::AdamOptions{.epsilon = 1e-3});
  }
  if (is_distributed) {
    optimizer = std::make_shared<mpi::DistributedOptimizer>(
        optimizer, mpi::DistributedOptions{recipe.fusion_bytes});
  }
  const tf::Operation step = training_step(*optimizer, model.loss, recipe.way);
  // The ranks' plans may differ, unless that changes the order in which a norm is summed.
  tf::Session session({.rewrites = mpi::rank() != 2 || recipe.way == Way::kClip});
  session.run(tf::global_variables_initializer());
  if (is_distributed) mpi::broadcast_global_variables(session);
  for (int i = 0; i < 4; ++i) session.run(step, model.batch(i, is_distributed));
  return session.run(tf::global_variables());
}

}  // namespace

TEST_CASE("ranks train as one process does on the combined batch", "[together]") {
  mpi::init();
  const std::vector<Recipe> recipes = {{.is_adam = true, .fusion_bytes = 1 << 22},
                                       {.fusion_bytes = 1},
                                       {.has_embedding = true, .is_adam = true},
                                       {.has_embedding = true},
                                       {.way = Way::kClip},
                                       {.way = Way::kOwnGradients, .has_embedding = true}};
  for (const Recipe& recipe : recipes) {
    CAPTURE(recipe.way, recipe.has_embedding, recipe.is_adam, recipe.fusion_bytes);
    const std::vector<tf::Array> alone = train(recipe, false);
    const std::vector<tf::Array> together = train(recipe, true);
    REQUIRE(together.size() == alone.size());
    for (size_t i = 0; i < alone.size(); ++i) {
      check_close(together[i], alone[i], 2e-5);
      CHECK(tf::identical(together[i], mpi::broadcast(together[i])));
    }
  }
}

TEST_CASE("a buffer sets off before the backward pass ends", "[together]") {
  mpi::init();
  const Model model(0, false);
  const tf::Operation step =
      mpi::DistributedOptimizer(tf::train::GradientDescentOptimizer(0.1), {.fusion_bytes = 40000})
          .minimize(model.loss);
  tf::Session session;
  session.run(tf::global_variables_initializer());
  std::string order;
  for (const tf::KernelTime& kernel : session.profile({step}, model.batch(0, true))) {
    if (kernel.op == "_AllreduceStart") order += " start";
    if (kernel.op == "_AllreduceWait") order += " wait";
    if (kernel.signature.ends_with("[5,67]") && kernel.name.starts_with("gradients"))
      order += " first_layer";
  }
  if (mpi::size() > 1) {
    CHECK(order == " start first_layer start start wait");
  } else {
    CHECK(order.find("start") == std::string::npos);
  }
}

TEST_CASE("tensors and arrays are averaged, gathered, broadcast and sharded", "[together]") {
  mpi::init();
  const int rank = mpi::rank();
  const int size = mpi::size();
  const double mean = (size - 1) / 2.0;
  for (const int64_t length : {0, 1, 7, 300001})
    check_close(mpi::allreduce(tf::host::full({length}, rank)), tf::host::full({length}, mean));

  // Neither a feed nor a variable is averaged in place.
  const tf::Tensor fed = tf::placeholder(tf::float32);
  const tf::Variable own(tf::host::full({2}, rank));
  const tf::Array value = tf::host::full({3}, rank);
  tf::Session session;
  session.run(own.initializer());
  const auto [fed_mean, own_mean] =
      session.run({mpi::allreduce(fed), mpi::allreduce(own)}, {{fed, value}});
  check_close(fed_mean, tf::host::full({3}, mean));
  check_close(own_mean, tf::host::full({2}, mean));
  check_close(value, tf::host::full({3}, rank));
  check_close(session.run(own), tf::host::full({2}, rank));

  std::vector<tf::Array> rows(size);
  for (int other = 0; other < size; ++other) rows[other] = tf::host::full({other, 2}, other);
  check_close(session.run(mpi::allgather(fed), {{fed, rows[rank]}}), tf::host::concatenate(rows));

  CHECK(mpi::broadcast(tf::cat("from ", rank), size - 1).item<std::string>() ==
        tf::cat("from ", size - 1));
  check_close(mpi::shard(tf::host::arange(3 * size - 1)), tf::Array({rank, rank + size}));

  check_error([&] { mpi::broadcast(value, size); }, {"there is no rank"});
  check_error([] { mpi::shard(tf::host::full({0}, 1)); }, {"hasn't a row"});
  check_error([] { mpi::allreduce(tf::constant(1)); }, {"int32"});
  const tf::Variable unset(1.0, {.name = "unset"});
  check_error([&] { mpi::broadcast_global_variables(session); }, {"rank 0", "'unset'"});
}

TEST_CASE("ranks share their host's cores, but not their random numbers", "[together]") {
  mpi::init();
  CHECK(mpi::local_size() == mpi::size());
  CHECK(mpi::local_rank() == mpi::rank());
  CHECK(tf::available_cores() <=
        std::max(1, static_cast<int>(std::thread::hardware_concurrency()) / mpi::size()));

  const tf::Tensor noise = tf::random_uniform({8});
  tf::Session session;
  session.run(noise);
  mpi::broadcast_global_variables(session);
  const tf::Array drawn = session.run(noise);
  CHECK(tf::identical(drawn, mpi::broadcast(drawn)) == (mpi::rank() == 0));
}
