// The table of semantics in docs/semantics.md, row by row.

#include <cmath>

#include "sluice/graph/gradients.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/pooling.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace tf::testing;
using tf::None;

namespace {

// Every test that uses this runs with and without the rewrites.
struct ReadySession : tf::Session {
  explicit ReadySession(bool rewrites) : Session(tf::ConfigProto{.rewrites = rewrites}) {
    run(tf::global_variables_initializer());
  }
};

}  // namespace

TEST_CASE("An op sees the start of the run unless it depends on the write") {
  const tf::Variable v({1.0, 2.0});
  const auto write = tf::assign_add(v, {10, 10});
  const auto independent = v * 1;
  const auto by_data = v + 0 * write;
  const auto by_control = [&] {
    const auto after = tf::control_dependencies({write});
    return v * 1;
  }();
  ReadySession sess(GENERATE(true, false));
  const auto [written, before, handle, alias, control, data] =
      sess.run({write, independent, v, v.value(), by_control, by_data});
  for (const auto& old : {before, handle, alias}) check_close(old, {1, 2});
  for (const auto& fresh : {written, control, data}) check_close(fresh, {11, 12});
}

TEST_CASE("A loss fetched with its training op is the loss before the step") {
  const tf::Variable w(3.0);
  const auto loss = w * w;
  const auto train = tf::train::GradientDescentOptimizer(0.25).minimize(loss);
  ReadySession sess(GENERATE(true, false));
  const auto [_, cost, weight] = sess.run({train, loss, w});
  check_close(cost, 9);
  check_close(weight, 3);
  check_close(sess.run(w), 1.5);
}

TEST_CASE("Variables swap in one run") {
  const tf::Variable a({1, 2});
  const tf::Variable b({3, 4});
  const auto swap = tf::group({tf::assign(a, b), tf::assign(b, a)});
  const auto mix = tf::group({tf::assign_add(a, b), tf::assign_add(b, a)});
  ReadySession sess(GENERATE(true, false));
  sess.run(swap);
  check_close(sess.run(tf::concat({a, b}, 0)), {3, 4, 1, 2});
  sess.run(mix);
  check_close(sess.run(tf::concat({a, b}, 0)), {4, 6, 4, 6});
}

TEST_CASE("Writes apply in order, each on the current value") {
  const tf::Variable v(0);
  const auto first = tf::assign_add(v, 1);
  const auto second = tf::assign_add(v, 1);
  const auto reset = tf::assign(v, 10);
  const auto third = tf::assign_sub(v, 3);
  ReadySession sess(GENERATE(true, false));
  const auto [two, one] = sess.run({second, first});
  check_close(one, 1);
  check_close(two, 2);
  sess.run({third, reset, first});
  check_close(sess.run(v), 7);
}

TEST_CASE("Initializers run in dependency order and see each other's results") {
  const tf::Variable a(3);
  const tf::Variable b(2 * a);
  const tf::Variable c(b.initialized_value() + 1);
  const tf::Variable drawn(tf::random_normal({3}));
  const tf::Variable twin(drawn.initialized_value());
  ReadySession sess(GENERATE(true, false));
  for (int round = 0; round < 2; ++round) {
    check_close(sess.run(tf::stack({a, b, c})), {3, 6, 7});
    CHECK(tf::identical(sess.run(drawn), sess.run(twin)));
    a.load(100, sess);
    sess.run(tf::global_variables_initializer());
  }
}

TEST_CASE("The log of a softmax is a log-softmax") {
  const auto logits = tf::constant({{120.0, 0.0}});
  const auto loss = -tf::reduce_sum(tf::constant({{0.0, 1.0}}) * tf::log(tf::nn::softmax(logits)));
  check_close(loss, 120);
  check_close(tf::gradients(loss, logits)[0], {{1, -1}});
}

TEST_CASE("The log of a softmax is stable along any axis and behind reshapes, unless fed") {
  const auto logits = tf::constant({{120.0}, {0.0}});
  const auto as_row = tf::nn::softmax(tf::reshape(logits, {-1, 2}));
  for (const tf::Tensor& softmax :
       {tf::nn::softmax(logits, 0), tf::identity(tf::reshape(as_row, tf::shape(logits))),
        tf::transpose(tf::reshape(as_row, {1, 2}))}) {
    const auto loss = -tf::reduce_sum(tf::constant({{0.0}, {1.0}}) * tf::log(softmax));
    check_close(loss, 120);
    check_close(tf::gradients(loss, logits)[0], {{1}, {-1}});
    check_close(evaluate(loss, {{softmax, tf::Array{{0.5}, {1.0}}}}), 0);
  }
}

TEST_CASE("NaN comes out, and an option names the op that made it") {
  const auto x = tf::placeholder(tf::float32, {4});
  const auto root = tf::sqrt(x, "root");
  const tf::FeedDict feeds{{x, {1, -1, 4, 9}}};
  const auto pooled =
      tf::nn::max_pool(tf::reshape(root, {1, 2, 2, 1}), {1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
  for (const auto& y : {pooled, tf::reduce_max(root), tf::reduce_sum(tf::nn::relu(root))}) {
    CHECK(std::isnan(evaluate(y, feeds).item<float>()));
    check_error([&] { tf::Session({.check_nans = true}).run(y, feeds); }, {"'root'", "NaN"});
  }
}

TEST_CASE("Skipping exact zeros leaves a product as it is") {
  tf::Array sparse = random_array(tf::float32, {64, 300}, 1, -9, 1);
  for (float& value : sparse.span<float>()) value = std::max(value, 0.0F);
  const tf::Array weights = random_array(tf::float32, {300, 128}, 2);
  check_close(tf::matmul(sparse, weights),
              evaluate(tf::matmul(sparse.astype(tf::float64), weights.astype(tf::float64))));
}

TEST_CASE("Long sums and variances stay accurate along any axis") {
  const int axis = GENERATE(0, 1);
  constexpr int kLong = 1 << 21;
  const auto x = tf::placeholder(tf::float32);
  const tf::Shape shape = axis == 0 ? tf::Shape{kLong, 2} : tf::Shape{2, kLong};
  const tf::FeedDict feeds{{x, tf::Array(std::vector<float>(2 * kLong, 0.1F), shape)}};
  check_close(evaluate(tf::reduce_sum(x, axis), feeds), {0.1 * kLong, 0.1 * kLong});
  const auto [mean, variance] =
      tf::nn::moments(tf::constant({{9999.0, 10001.0}, {10001.0, 9999.0}}), {axis});
  check_close(variance, {1, 1});
}

TEST_CASE("A feed that would be truncated or wrap is refused by name") {
  const auto pixels = tf::placeholder(tf::uint8, {}, "pixels");
  check_close(evaluate(pixels, {{pixels, 255}}), 255);
  check_error([&] { evaluate(pixels, {{pixels, 0.9}}); }, {"pixels", "0.9"});
  check_error([&] { evaluate(pixels, {{pixels, 300}}); }, {"pixels", "300"});
  check_error([&] { evaluate(pixels, {{pixels, {1, 2}}}); }, {"pixels", "[2]"});
}

TEST_CASE("One error names every unfed placeholder and uninitialised variable") {
  const auto images = tf::placeholder(tf::float32, {None}, "images");
  const auto keep = tf::placeholder(tf::float32, {}, "keep_prob");
  const tf::Variable w(1.0, {.name = "w"});
  const auto too_early = tf::global_variables_initializer();
  const auto train = tf::train::AdamOptimizer().minimize(tf::reduce_sum(images * w) * keep);
  tf::Session sess;
  check_error([&] { sess.run(train); }, {"'images'", "'keep_prob'", "'w'", "semantics_test.cc"});
  sess.run(too_early);
  check_error([&] { sess.run(train, {{images, {1}}, {keep, 1}}); },
              {"'w/Adam'", "'w/Adam_1'", "'beta1_power'", "owned by optimizer Adam"});
  check_close(sess.run(w), 1);
}

TEST_CASE("Bad keep probabilities, labels and loss shapes are refused with the value") {
  const auto x = tf::constant({{0.1, -2.7, 3.3}});
  const auto keep = tf::placeholder(tf::float32);
  const auto dropped = tf::nn::dropout(x, {.keep_prob = keep});
  CHECK(tf::identical(evaluate(dropped, {{keep, 1}}), evaluate(x)));
  check_error([&] { evaluate(dropped, {{keep, 1.5}}); }, {"1.5"});
  check_error([&] { tf::nn::dropout(x, {.keep_prob = -0.5}); }, {"-0.5"});
  check_error(
      [&] {
        evaluate(tf::nn::sparse_softmax_cross_entropy_with_logits({.labels = {17}, .logits = x}));
      },
      {"17"});
  check_error([&] { tf::nn::softmax_cross_entropy_with_logits({.labels = {{1.0}}, .logits = x}); },
              {"[1,1]", "[1,3]"});
}

TEST_CASE("Minimize names the op that blocks every gradient, and skips unreached variables") {
  const tf::Variable w({1.0, 2.0});
  const tf::Variable unreached(5.0);
  tf::train::GradientDescentOptimizer optimizer(1.0);
  check_error([&] { optimizer.minimize(tf::cast(tf::argmax(w, 0), tf::float32)); }, {"ArgMax"});
  const auto train = optimizer.minimize(tf::reduce_sum(w));
  ReadySession sess(true);
  sess.run(train);
  check_close(sess.run(w), {0, 1});
  check_close(sess.run(unreached), 5);
}

TEST_CASE("Unrelated ops don't shift a seeded stream") {
  const auto draws = [](int unrelated_ops) {
    tf::reset_default_graph();
    tf::set_random_seed(7);
    for (int i = 0; i < unrelated_ops; ++i) tf::random_uniform({2});
    const auto noise = tf::random_normal({4});
    tf::Session sess;
    return std::array{sess.run(noise), sess.run(noise)};
  };
  const auto alone = draws(0);
  CHECK(tf::identical(alone[1], draws(3)[1]));
  CHECK_FALSE(tf::identical(alone[0], alone[1]));
}
