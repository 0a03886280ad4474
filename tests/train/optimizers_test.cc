#include "sluice/ops/train/optimizers.h"

#include <cmath>
#include <memory>

#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/embeddings.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/clipping.h"
#include "sluice/ops/train/moving_average.h"
#include "sluice/ops/train/schedules.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice::testing;
using namespace sluice::train;
using Names = std::vector<std::string>;

namespace {

/// The value of `watched` after `steps` runs of `step`.
tf::Array after(const tf::Operation& step, const tf::Tensor& watched, int steps = 1,
                const tf::FeedDict& feeds = {}) {
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  for (int i = 0; i < steps; ++i) sess.run(step, feeds);
  return sess.run(watched);
}

/// Three steps on a dense and on a sparse gradient. The expected values are TensorFlow 1.14's.
void check_three_steps(Optimizer&& optimizer, const Names& slots, const tf::Array& dense,
                       const tf::Array& sparse) {
  CAPTURE(optimizer.get_name());
  for (const tf::DType dtype : {tf::float32, tf::float64}) {
    tf::reset_default_graph();
    const tf::Variable w({1, -2}, {.dtype = dtype});
    const tf::Variable table({{1}, {-2}, {3}}, {.dtype = dtype});
    const tf::Tensor ids = tf::placeholder(tf::int32, {tf::None});
    const tf::Operation step =
        optimizer.minimize(tf::reduce_sum(tf::multiply(w * w, {1.0, 0.5})) +
                           tf::nn::l2_loss(tf::nn::embedding_lookup(table, ids)));
    CHECK(optimizer.get_slot_names() == slots);

    tf::Session sess;
    sess.run(tf::global_variables_initializer());
    for (const std::vector<int>& batch : {std::vector{0, 1, 0}, {1}, {0, 0}}) {
      sess.run(step, {{ids, batch}});
    }
    check_close(sess.run(w), dense);
    check_close(sess.run(table).reshape({3}), sparse);
  }
}

bool graph_has(const std::string& type) {
  return std::ranges::any_of(tf::get_default_graph().get_operations(),
                             [&](const tf::Operation& op) { return op.type() == type; });
}

}  // namespace

TEST_CASE("the first step follows TensorFlow 1's formulas and starting accumulators") {
  const auto first_step = [](Optimizer&& optimizer, double gradient) {
    const tf::Variable w(0.0);
    return after(optimizer.minimize(w * gradient), w);
  };
  check_close(first_step(AdamOptimizer(0.1), 1e-6), -0.0759746, 1e-6);
  check_close(first_step(RMSPropOptimizer(0.1), 1), -0.1, 1e-7);
  check_close(first_step(AdagradOptimizer(0.1), 1), -0.0953463, 1e-7);
}

TEST_CASE("each optimizer takes TensorFlow's steps") {
  check_three_steps(GradientDescentOptimizer(0.1), {}, {0.512, -1.458}, {0.64, -1.62, 3});
  check_three_steps(MomentumOptimizer(0.1, 0.9), {"momentum"}, {0.062, -0.972}, {0.46, -1.44, 3});
  check_three_steps(MomentumOptimizer(0.1, 0.9, {.use_nesterov = true}), {"momentum"},
                    {-0.108352, -0.654642}, {0.2224, -1.1502, 3});
  check_three_steps(AdamOptimizer(0.1), {"m", "v"}, {0.7015873, -1.700624},
                    {0.752304, -1.722996, 3});
  check_three_steps(RMSPropOptimizer(0.1, {.momentum = 0.5}), {"momentum", "rms"},
                    {0.387154, -1.344423}, {0.5995455, -1.58805, 3});
  check_three_steps(RMSPropOptimizer(0.1, {.centered = true}), {"mg", "momentum", "rms"},
                    {0.5589304, -1.524723}, {0.6788495, -1.666218, 3});
  check_three_steps(AdagradOptimizer(0.1), {"accumulator"}, {0.7822992, -1.777701},
                    {0.8347373, -1.832777, 3});
  check_three_steps(AdadeltaOptimizer(1, {.epsilon = 1e-3}), {"accum", "accum_update"},
                    {0.6090535, -1.58952}, {0.7270598, -1.721268, 3});
}

TEST_CASE("an optimizer's nodes and state have TensorFlow's names") {
  const tf::Variable w({1.0}, {.name = "w"});
  const tf::Variable unused(1.0, {.name = "unused"});
  AdamOptimizer adam;
  const tf::Operation step = adam.minimize(w * w, {.global_step = get_or_create_global_step()});
  CHECK(step.name() == "Adam");
  CHECK(tf::get_collection(tf::GraphKeys::TRAIN_OP) == std::vector{step});
  for (const char* name : {"Adam/update_w/ApplyAdam", "Adam/learning_rate", "Adam/update"}) {
    CHECK_NOTHROW(tf::get_default_graph().get_operation_by_name(name));
  }
  CHECK(adam.get_slot(w, "v").name() == "w/Adam_1:0");
  CHECK_FALSE(adam.get_slot(unused, "v"));

  // A second step shares the state of the first.
  CHECK(adam.minimize(w * w).name() == "Adam_1");
  Names names;
  for (const tf::Variable& variable : adam.variables()) names.push_back(variable.op().name());
  CHECK(names == Names{"beta1_power", "beta2_power", "w/Adam", "w/Adam_1"});

  tf::Session sess;
  sess.run({w.initializer(), get_global_step().initializer()});
  check_error([&] { sess.run(step); }, {"beta1_power", "w/Adam_1"});
}

TEST_CASE("var_list, global_step, and a rate that is a tensor") {
  const tf::Variable w(1.0);
  const tf::Variable frozen(2.0);
  const tf::Variable step(0, {.trainable = false});
  const tf::Tensor fed = tf::placeholder(tf::float32);
  const tf::Operation train = GradientDescentOptimizer(exponential_decay(fed, step, 1, 0.5))
                                  .minimize(w * frozen, {.global_step = step, .var_list = {w}});
  check_close(after(train, tf::stack({w, frozen, tf::to_float(step)}), 2, {{fed, 0.1}}),
              {0.7, 2, 2});
}

TEST_CASE("a loss fetched with its step is the loss before the step") {
  const tf::Variable w(3.0);
  const tf::Tensor loss = w * w;
  tf::Session sess;
  sess.run(w.initializer());
  check_close(sess.run({GradientDescentOptimizer(0.5).minimize(loss), loss})[1], 9);
  check_close(sess.run(w), 0);
}

TEST_CASE("a variable of unknown shape gets slots of its initial value's") {
  const tf::Variable w({1.0, 2.0}, {.validate_shape = false});
  check_close(after(MomentumOptimizer(1, 0.5).minimize(tf::reduce_sum(w)), w, 2), {-1.5, -0.5});
}

TEST_CASE("minimize explains why it can't") {
  GradientDescentOptimizer sgd(0.1);
  check_error([&] { sgd.minimize(tf::constant(1.0)); }, {"no trainable"});
  const tf::Variable w({1.0, 2.0}, {.name = "w"});
  const tf::Tensor picked = tf::argmax(w, {.name = "picked"});
  check_error([&] { sgd.minimize(tf::to_float(picked)); }, {"No gradients", "w:0", "picked"});
  check_error([&] { sgd.minimize(tf::constant(1.0)); }, {"No gradients", "doesn't depend"});
  check_error([&] { sgd.minimize(picked); }, {"int64"});
  check_error([&] { sgd.minimize(w, {.var_list = tf::trainable_variables("typo")}); }, {"empty"});
  check_error([&] { sgd.apply_gradients({{tf::Tensor(), w}}); }, {"No gradients", "w:0"});
}

TEST_CASE("schedules") {
  const tf::Tensor steps = tf::constant({0, 10, 15, 25});
  check_close(exponential_decay(2, steps, 10, 0.25), {2, 0.5, 0.25, 0.0625});
  check_close(exponential_decay(2, steps, 10, 0.25, {.staircase = true}), {2, 0.5, 0.5, 0.125});
  check_close(inverse_time_decay(6, steps, 5, 1), {6, 2, 1.5, 1});
  for (const auto& [step, rate] : {std::pair{10, 1.0}, {11, 0.5}, {20, 0.5}, {21, 0.1}}) {
    check_close(piecewise_constant(step, {10, 20}, {1, 0.5, 0.1}), rate);
  }
  check_error([] { piecewise_constant(0, {10}, {1}); }, {"needs 2 values"});
  check_error([&] { exponential_decay(1, steps, 0, 0.5); }, {"decay_steps", "0"});
  check_error([] { exponential_decay(1, get_global_step(), 10, 0.5); }, {"global_step", "null"});
}

TEST_CASE("a graph has one global step") {
  CHECK_FALSE(get_global_step());
  const tf::Variable step = get_or_create_global_step();
  CHECK(step.name() == "global_step:0");
  CHECK(get_or_create_global_step() == step);
  CHECK(tf::trainable_variables().empty());
  check_error([] { create_global_step(); }, {"already"});
  tf::Session sess;
  step.load(7, sess);
  CHECK(global_step(sess, step) == 7);
}

TEST_CASE("clipping by norm") {
  check_close(tf::clip_by_norm({3.0, 4.0}, 10), {3, 4});
  check_close(tf::clip_by_norm({{3.0, 4.0}, {0.0, 0.0}}, 1, {.axes = {1}}), {{0.6, 0.8}, {0, 0}});
  check_gradient([](const auto& x) { return tf::clip_by_norm(x[0], 0.5); },
                 {random_array(tf::float64, {2, 3})});

  const auto [clipped, norm] =
      tf::clip_by_global_norm({tf::constant({3.0, 4.0}), tf::Tensor(), tf::constant(12.0)}, 6.5);
  check_close(norm, 13);
  check_close(clipped[0], {1.5, 2});
  CHECK_FALSE(clipped[1]);
  check_close(clipped[2], 6);
  check_close(tf::clip_by_global_norm(tf::constant({1.0, HUGE_VAL}), 1).first[0], {NAN, NAN});
  check_error([] { tf::clip_by_norm(1.0, -1); }, {"clip_norm", "-1"});
  check_error([] { tf::clip_by_norm(tf::Tensor(), 1); }, {"null", "optimizers_test.cc"});
  check_error([] { tf::clip_by_value(tf::Tensor(), -1, 1); }, {"null", "optimizers_test.cc"});
  check_error([] { tf::reduce_sum(tf::Tensor()); }, {"null"});
  check_error([] { tf::cast(tf::Tensor(), tf::float32); }, {"null"});
}

TEST_CASE("a table's gradient stays sparse through clipping and the optimizer") {
  const tf::Variable table(tf::zeros({4, 1}));
  MomentumOptimizer optimizer(1, 0.9);
  GradsAndVars pairs = optimizer.compute_gradients(
      tf::multiply(tf::nn::embedding_lookup(table, {3, 1}), {{6}, {9}}));
  tf::Tensor& gradient = pairs[0].first;
  gradient = tf::clip_by_value(gradient, -8, 8);
  gradient = tf::clip_by_global_norm(tf::clip_by_norm(gradient, 5), 1).first[0];
  check_close(after(optimizer.apply_gradients(pairs), table), {{0.0}, {-0.8}, {0.0}, {-0.6}});
  CHECK(graph_has("SparseApplyMomentum"));
}

TEST_CASE("moving averages of a variable and of a tensor") {
  const tf::Variable w(8.0, {.name = "w"});
  const tf::Variable counter(0, {.trainable = false, .name = "counter"});
  const tf::Tensor x = tf::constant(4.0);
  ExponentialMovingAverage ema(0.75);
  const tf::Operation step = [&] {
    const auto after_step = tf::control_dependencies({w.assign_add(4)});
    return ema.apply({w, x});
  }();
  check_close(after(step, tf::stack({ema.average(w), ema.average(x)}), 2), {10.75, 1.75});
  CHECK(ema.average_name(w) == "w/ExponentialMovingAverage");
  const auto by_name = ema.variables_to_restore();
  CHECK(by_name.at("w/ExponentialMovingAverage") == w);
  CHECK(by_name.at("counter") == counter);
  CHECK_FALSE(by_name.contains("w"));

  ExponentialMovingAverage young(0.999, {.num_updates = counter});
  const tf::Operation first = young.apply(x);
  check_close(after(first, young.average(x)), 3.6);
}
