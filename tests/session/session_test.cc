#include "sluice/session/session.h"

#include <atomic>
#include <thread>

#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/reductions.h"
#include "support/testing.h"

using namespace tf::testing;
using tf::None;

TEST_CASE("Fetches and feeds go by handle or by name, in any mix") {
  const auto x = tf::placeholder(tf::float32, {None}, "x");
  const auto hidden = tf::multiply(x, 2, "hidden");
  const auto y = tf::add(hidden, 1, "y");
  const auto nothing = tf::no_op("nothing");
  tf::Session sess;
  check_close(sess.run("y:0", {{"x:0", {1, 2}}}), {3, 5});
  check_close(sess.run(y, {{hidden, {10}}}), {11});
  const auto [op, first, named_op, second, fed] =
      sess.run({nothing, y, "y", hidden, x}, {{x, {1}}});
  CHECK_FALSE(op.has_value());
  CHECK_FALSE(named_op.has_value());
  check_close(tf::Array::stack(std::array{first, second, fed}), {{3}, {2}, {1}});
  CHECK(sess.run(std::vector{y, y}, {{x, {1}}}).size() == 2);
  check_error([&] { sess.run(y, {{x, {1}}, {"x:0", {2}}}); }, {"x:0", "twice"});
  sess.close();
  check_error([&] { sess.run(y); }, {"closed"});
}

TEST_CASE("The default session serves eval, run and load") {
  const tf::Variable v(1);
  const auto increment = tf::assign_add(v, 1).op();
  check_error([&] { v.eval(); }, {"default session"});
  const tf::InteractiveSession sess;
  tf::get_default_graph().finalize();
  v.load(41);
  increment.run();
  check_close(v.eval(), 42);
  check_error([&] { v.load({1, 2}); }, {"Variable", "[2]"});
}

TEST_CASE("A fetched array is the caller's") {
  const tf::Variable v({1, 2});
  const auto constant = tf::constant({5, 6});
  const auto update = tf::assign_add(v, constant);
  tf::Session sess;
  sess.run(v.initializer());
  auto [before, after, fixed] = sess.run({v, update, constant});
  after.data<int>()[0] = fixed.data<int>()[0] = -1;
  check_close(sess.run(update), {11, 14});
  check_close(before, {1, 2});
  check_close(after, {-1, 8});
}

TEST_CASE("Strings are fed, stored and fetched") {
  const auto text = tf::placeholder(tf::string);
  const tf::Variable kept("nothing yet");
  tf::Session sess;
  sess.run(tf::assign(kept, text), {{text, std::string(100, 'x')}});
  CHECK(sess.run(kept).item<std::string>() == std::string(100, 'x'));
  check_close(sess.run(tf::stack({text, text}), {{text, "a"}}), {"a", "a"});
}

TEST_CASE("A variable without a fixed shape grows") {
  const tf::Variable log({0}, {.validate_shape = false});
  const auto append =
      tf::assign(log, tf::concat({log, {tf::size(log)}}, 0), {.validate_shape = false});
  tf::Session sess;
  check_close(sess.run(tf::is_variable_initialized(log)), false);
  sess.run(log.initializer());
  for (int i = 0; i < 3; ++i) sess.run(append.op());
  check_close(sess.run(log), {0, 1, 2, 3});
  check_close(sess.run(tf::is_variable_initialized(log)), true);
}

TEST_CASE("Shapes may depend on values, also after a write") {
  const auto x = tf::placeholder(tf::float32, {None});
  const tf::Variable length(0);
  const auto positive = tf::boolean_mask(x, x > 0);
  const auto padded = tf::concat({positive, tf::zeros({tf::assign_add(length, 1)})}, 0);
  tf::Session sess;
  sess.run(length.initializer());
  check_close(sess.run(padded, {{x, {1, -2, 3}}}), {1, 3, 0});
  check_close(sess.run(padded, {{x, {-1, -2, 3}}}), {3, 0, 0});
  const auto [before, values] = sess.run({length, padded}, {{x, {-1, -2, -3}}});
  check_close(before, 2);
  check_close(values, {0, 0, 0});
}

TEST_CASE("A run that fails changes no variable, and the session goes on") {
  const tf::Variable count(0);
  const auto increment = tf::assign_add(count, 1);
  const auto index = tf::placeholder(tf::int32, {});
  const auto picked = tf::gather(tf::constant({1, 2}), index);
  const auto huge = tf::reduce_sum(tf::fill({index, 1 << 20, 1 << 10}, 1.0, "huge"));
  tf::Session sess;
  sess.run(count.initializer());
  check_error([&] { sess.run({increment, picked}, {{index, 41}}); }, {"41"});
  check_error([&] { sess.run({increment, huge}, {{index, 1 << 20}}); }, {"huge", "limit"});
  check_close(sess.run({increment, picked}, {{index, 1}})[0], 1);
}

TEST_CASE("Work on variables alone is kept until one of them changes") {
  const auto x = tf::placeholder(tf::float32, {2, 2});
  const tf::Variable w({{1.0, 2.0}, {3.0, 4.0}});
  const auto y = tf::matmul(x, tf::square(w));
  const tf::FeedDict identity{{x, {{1, 0}, {0, 1}}}};
  tf::Session sess;
  sess.run(w.initializer());
  CHECK(sess.profile({y}, identity).size() == 2);
  CHECK(sess.profile({y}, identity).size() == 1);
  sess.run(tf::assign_add(w, w));
  check_close(sess.run(y, identity), {{4, 16}, {36, 64}});
  w.load({{0, 1}, {1, 0}}, sess);
  check_close(sess.run(y, identity), {{0, 1}, {1, 0}});
}

TEST_CASE("More batch sizes than the cache holds") {
  const auto x = tf::placeholder(tf::int32, {None});
  const auto total = tf::reduce_sum(x + 1);
  tf::Session sess;
  for (int round = 0; round < 200; ++round) {
    const int size = round % 100;
    REQUIRE(sess.run(total, {{x, tf::Array::zeros(tf::int32, {size})}}).item<int>() == size);
  }
}

TEST_CASE("Threads that share a session see consistent variables and lose no update") {
  constexpr int kSize = 40000;
  constexpr int kRounds = 50;
  const tf::Variable up(tf::zeros({kSize}));
  const tf::Variable down(tf::zeros({kSize}));
  const auto step =
      tf::group({tf::assign_add(up, tf::ones({kSize})), tf::assign_sub(down, tf::ones({kSize}))});
  const auto imbalance = tf::reduce_max(tf::abs(up + down));
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  std::atomic<int> torn_reads = 0;
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < kRounds; ++round) {
          sess.run(step);
          if (sess.run(imbalance).item<float>() != 0) ++torn_reads;
        }
      });
    }
  }
  CHECK(torn_reads == 0);
  check_close(sess.run(up)[-1], 8 * kRounds);
}
