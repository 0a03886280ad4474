#include "sluice/ops/random.h"

#include <cmath>

#include "sluice/core/kernels/philox.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice::testing;
using tf::Array;
using tf::Tensor;

TEST_CASE("the generator gives the words that its authors published") {
  on_each_instruction_set([] {
    tf::kernels::PhiloxReader zeros({0, 0, 0});
    tf::kernels::PhiloxReader ones({UINT64_MAX, UINT64_MAX, UINT64_MAX});
    for (const uint32_t word : {0x6627E8D5U, 0xE169C58DU, 0xBC57AC4CU, 0x9B00DBD8U})
      CHECK(zeros.word() == word);
    for (const uint32_t word : {0x408F276DU, 0x41C83B0EU, 0xA20BC7C6U, 0x6D5451FDU})
      CHECK(ones.word() == word);
  });
}

TEST_CASE("a draw's values follow from its stream's blocks, read one by one") {
  // The low word of the position wraps on the way.
  const tf::kernels::Philox start{0x123456789ABCDEF, 0xFEDCBA987654321, 0xFFFFFFF0};
  constexpr int kCount = 302;
  const auto check = [&]<class T>(T tolerance) {
    constexpr int kPerBlock = tf::kernels::kValuesPerBlock<T>;
    std::vector<T> uniform;
    for (int block = 0; uniform.size() < kCount; ++block) {
      tf::kernels::PhiloxReader reader(start.after(block));
      for (int i = 0; i < kPerBlock && uniform.size() < kCount; ++i) {
        uniform.push_back(kPerBlock == 4 ? (reader.word() & 0x7FFFFF) * 0x1p-23 : reader.uniform());
      }
    }
    std::vector<double> normal;
    for (int i = 0; i < kCount; i += 2) {
      const double radius = std::sqrt(-2 * std::log(uniform[i])), angle = 2 * M_PI * uniform[i + 1];
      normal.push_back(radius * std::sin(angle));
      normal.push_back(radius * std::cos(angle));
    }
    on_each_instruction_set([&] {
      const tf::kernels::Draws<T>& draws = tf::kernels::draws<T>();
      std::vector<T> drawn(kCount);
      draws.uniform(start, 12, kCount, drawn.data());
      draws.uniform(start, 0, 12, drawn.data());
      CHECK(drawn == uniform);
      draws.normal(start, 0, kCount, drawn.data());
      check_close(drawn, normal, tolerance);
    });
  };
  check(1e-6F);
  check(1e-14);
}

TEST_CASE("seeded ops give what TensorFlow 1.14 gives, in their second run too") {
  const auto second_run = [](const Tensor& tensor) {
    tf::Session session;
    session.run(tensor);
    return session.run(tensor);
  };
  check_close(second_run(tf::random_uniform({5}, {.seed = 3})),
              {0.47964334F, 0.29272044F, 0.9550446F, 0.20956695F, 0.37514734F}, 0);
  check_close(second_run(tf::random_uniform({3}, {.dtype = tf::float64, .seed = 3})),
              {0.537359302, 0.913690345, 0.938883683}, 1e-08);
  check_close(second_run(tf::random_uniform({5}, {.maxval = 100, .dtype = tf::int32, .seed = -3})),
              {28, 82, 46, 12, 10}, 0);
  check_close(second_run(tf::random_normal({5}, {.seed = 3})),
              {1.1687908F, -0.32148558F, 0.29357058F, 0.07622814F, -0.56227976F}, 1e-06);
  check_close(second_run(tf::truncated_normal({5}, {.seed = 3})),
              {1.1687908F, -0.32148558F, 0.29357058F, 0.07622814F, -1.2204427F}, 1e-06);
  check_close(second_run(tf::truncated_normal({5}, {.dtype = tf::float64, .seed = 3})),
              {-0.4602690385384508, -0.3790285127776757, -1.6941140643363706, 0.4924922811580224,
               -0.13751676387516226},
              1e-14);
  check_close(second_run(tf::multinomial(tf::zeros({1, 9}), 5, {.seed = 3})[0]), {6, 0, 2, 7, 8},
              0);
  check_close(second_run(tf::random_shuffle(tf::range(6), {.seed = 3})), {1, 3, 4, 5, 2, 0}, 0);
}

TEST_CASE("the values of a draw don't depend on the number of threads") {
  const Tensor x = tf::random_uniform({70'001}, {.seed = 1}) +
                   tf::random_normal({70'001}, {.seed = 2}) +
                   tf::truncated_normal({70'001}, {.seed = 3});
  const Tensor classes = tf::multinomial(tf::zeros({1000, 30}), 3, {.seed = 4});
  for (const Tensor& draw : {x, classes}) {
    CHECK(identical(tf::Session({.intra_op_parallelism_threads = 1}).run(draw),
                    tf::Session({.intra_op_parallelism_threads = 3}).run(draw)));
  }
}

TEST_CASE("each row draws from its own classes") {
  const Tensor only = tf::range(700) % 5;
  const Tensor logits = tf::one_hot(only, 5, 3.0, -HUGE_VAL);
  check_close(tf::multinomial(logits, 2), evaluate(tf::stack({only, only}, 1)), 0);
}

TEST_CASE("named ops under a graph seed have streams of their own") {
  tf::set_random_seed(1);
  const Tensor first = tf::random_shuffle(tf::range(50), {.name = "first"});
  const Tensor second = tf::random_shuffle(tf::range(50), {.name = "second"});
  const Tensor unnamed = tf::random_shuffle(tf::range(50));
  CHECK_FALSE(identical(evaluate(first), evaluate(second)));
  CHECK_FALSE(identical(evaluate(second), evaluate(unnamed)));
}

TEST_CASE("distributions take their parameters") {
  tf::set_random_seed(0);
  const auto [mean, variance] = tf::nn::moments(tf::random_normal({40'000}, 5, 2), {0});
  check_close(mean, 5, 0.01);
  check_close(variance, 4, 0.03);
  check_close(tf::reduce_max(tf::abs(tf::truncated_normal({20'000}, {.stddev = 0.5}))), 1, 0.001);
  check_close(tf::reduce_min(tf::random_uniform({20'000}, -3, 1)), -3, 0.001);
  check_close(tf::reduce_max(tf::random_uniform({500}, -3, 4, tf::int64)), 3);
  check_close(tf::reduce_mean(tf::to_float(tf::multinomial(
                                  {{0.0, -HUGE_VAL, std::log(3)}, {0.0, 50.0, 0.0}}, 20'000)),
                              1),
              {1.5, 1}, 0.01);
  CHECK(tf::random_normal({}).shape() == tf::Shape{});
  check_error([] { evaluate(tf::random_uniform({2}, 4, 4, tf::int32)); }, {"minval", "4 and 4"});
  check_error([] { evaluate(tf::multinomial(Array(std::vector{NAN}, {1, 1}), 1)); }, {"finite"});
}

TEST_CASE("a graph's seed repeats an op's values, whatever else is in the graph") {
  const auto draw = [](int64_t seed, bool with_other_ops) {
    tf::reset_default_graph();
    tf::set_random_seed(seed);
    if (with_other_ops) tf::random_uniform({4}, {.name = "other"});
    return evaluate(tf::random_uniform({4}, {.name = "w"}));
  };
  CHECK(identical(draw(7, false), draw(7, true)));
  CHECK(!identical(draw(7, false), draw(8, false)));
  CHECK(!identical(evaluate(tf::random_uniform({4})), evaluate(tf::random_uniform({4}))));
}

TEST_CASE("an op without a seed differs between sessions, but resumes from a saved state") {
  const Tensor x = tf::random_uniform({8});
  tf::Session first, second;
  CHECK(!identical(first.run(x), second.run(x)));
  first.read_state([&](const tf::SessionState& state) { second.write_state(state); });
  CHECK(identical(first.run(x), second.run(x)));
}

TEST_CASE("dropout") {
  tf::set_random_seed(1);
  const Tensor x = tf::ones({200, 100});
  const Tensor keep = tf::placeholder(tf::float32);
  const Tensor y = tf::nn::dropout(x, keep);

  SECTION("scales what it keeps, and its gradient has the same mask") {
    const auto [values, gradient] = tf::Session().run({y, tf::gradients(y, x)[0]}, {{keep, 0.8}});
    CHECK(identical(values, gradient));
    check_close(tf::reduce_max(values), 1.25);
    check_close(tf::reduce_mean(values), 1, 0.01);
  }
  SECTION("is the exact identity when it keeps everything") {
    const Array values = random_array(tf::float32, {200, 100});
    CHECK(identical(evaluate(y, {{x, values}, {keep, 1}}), values));
    CHECK(tf::nn::dropout(x, {.rate = 0}) == x);
  }
  SECTION("broadcasts its mask") {
    const Tensor rows = tf::nn::dropout(x, {.rate = 0.75, .noise_shape = {tf::None, 1}});
    check_close(tf::reduce_max(tf::reduce_max(rows, 1) - tf::reduce_min(rows, 1)), 0);
    check_close(tf::reduce_max(rows), 4);
  }
  SECTION("refuses a share out of range") {
    check_error([&] { evaluate(y, {{keep, 1.5}}); }, {"keep_prob", "(0, 1]", "1.5"});
    check_error([&] { evaluate(tf::gradients(y, x)[0], {{keep, 0}}); }, {"keep_prob"});
    check_error([&] { evaluate(y, {{keep, NAN}}); }, {"keep_prob"});
    check_error([&] { tf::nn::dropout(x, 0); }, {"keep_prob", "is 0", "random_test.cc"});
    check_error([&] { tf::nn::dropout(x, {.rate = 1}); }, {"rate", "[0, 1)"});
  }
}
