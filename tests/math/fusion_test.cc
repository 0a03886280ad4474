#include <algorithm>
#include <random>

#include "sluice/graph/build.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/elementwise.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/reductions.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice::testing;
using tf::Tensor;
using Ops = std::vector<std::string>;

namespace {

/// A graph whose inputs are fed, so that nothing folds.
class FedGraph {
 public:
  Tensor input(const tf::Shape& shape) {
    Tensor x = tf::placeholder(tf::float32, shape);
    feeds_.push_back({x, random_array(tf::float32, shape, static_cast<int>(feeds_.size()))});
    return x;
  }

  /// Checks that rewriting changes no result, and gives the kernels of the rewritten plan.
  Ops check(const std::vector<Tensor>& results, int threads = 1) const {
    tf::Session plain({.intra_op_parallelism_threads = 1, .rewrites = false});
    tf::Session fast({.intra_op_parallelism_threads = threads});
    const std::vector<tf::Array> expected = plain.run(results, feeds_);
    const std::vector<tf::Array> actual = fast.run(results, feeds_);
    for (size_t i = 0; i < results.size(); ++i) check_close(actual[i], expected[i], 2e-4);
    Ops ops;
    for (const auto& kernel : fast.profile({results.begin(), results.end()}, feeds_)) {
      ops.push_back(kernel.op);
    }
    return ops;
  }

 private:
  tf::FeedDict feeds_;
};

const std::string kLoop = "_Elementwise";

}  // namespace

TEST_CASE("a recurrent cell's gates are one loop, and so are their gradients") {
  FedGraph graph;
  const Tensor gates = graph.input({5, 4 * 24});
  const Tensor state = graph.input({5, 24});
  const std::vector<Tensor> gate = tf::split(gates, 4, 1);
  const Tensor c = state * tf::sigmoid(gate[2] + 1) + tf::sigmoid(gate[0]) * tf::tanh(gate[1]);
  const Tensor h = tf::tanh(c) * tf::sigmoid(gate[3]);
  CHECK(graph.check({c, h}) == Ops{kLoop});
  CHECK(graph.check(tf::gradients(h, {gates, state}, {.grad_ys = graph.input({5, 24})})) ==
        Ops{kLoop});
}

TEST_CASE("a loop takes in the sum that ends it") {
  FedGraph graph;
  const Tensor x = graph.input({3, 5, 70});
  const Tensor y = tf::abs(x - graph.input({70}));
  CHECK(graph.check({tf::reduce_sum(y)}) == Ops{kLoop});
  CHECK(graph.check({tf::reduce_mean(y, -1), tf::reduce_sum(y, {0, 2}), y}) == Ops{kLoop});
  const Tensor many = tf::abs(graph.input({300, 1}) - graph.input({1000}));
  graph.check({tf::reduce_mean(many), tf::reduce_mean(many, 1)}, 3);
}

TEST_CASE("fusion stops at a step that lies between two elementwise ones") {
  FedGraph graph;
  const Tensor a = tf::tanh(graph.input({6, 6}) * 3);
  const Tensor b = tf::sigmoid(tf::matmul(a, a) * a);
  CHECK(graph.check({b}) == Ops{kLoop, "MatMul", kLoop});
}

TEST_CASE("a loop's result takes the memory only of an operand that it has finished with") {
  FedGraph graph;
  const Tensor x = tf::cumsum(graph.input({3000}));
  const Tensor y = tf::cumsum(graph.input({3000}));
  const Tensor early = tf::sin(x) + y;
  const Tensor late = tf::tanh(early) * x;
  CHECK(std::ranges::count(graph.check({early, late}), kLoop) == 1);
}

TEST_CASE("a mask is made in the loop that uses it") {
  FedGraph graph;
  const Tensor x = graph.input({6, 6});
  const Tensor mask = tf::to_float(graph.input({6, 6}) >= 0);
  CHECK(graph.check({tf::matmul(x, x) * mask}) == Ops{"MatMul", kLoop});
}

TEST_CASE("small work stays out of a large loop") {
  FedGraph graph;
  const Tensor scale = tf::exp(graph.input({8}));
  CHECK(graph.check({tf::tanh(graph.input({9, 8}) * scale)}) == Ops{"Exp", kLoop});
  const Tensor tiled = tf::tile(graph.input({9, 1}), {1, 8});
  CHECK(graph.check({tf::fill({900, 8}, graph.input({})) * graph.input({900, 8})}) == Ops{"Mul"});
  CHECK(graph.check({tf::exp(tiled) * graph.input({9, 8})}) == Ops{"Exp", "Mul"});
}

TEST_CASE("an operand that repeats a few elements is broadcast like any other") {
  const tf::DType dtype = GENERATE(tf::float32, tf::float64);
  const tf::Shape whole{5, 3, 301, 2, 7};
  for (const tf::Shape& shape : {tf::Shape{5, 1, 1, 2, 1}, {3, 1, 2, 7}, {5, 3, 1, 1, 7}, {7}}) {
    const tf::Array few = random_array(dtype, shape);
    const Tensor x = tf::placeholder(dtype, whole);
    const tf::Array sum = tf::Session({.intra_op_parallelism_threads = 3})
                              .run(x + tf::constant(few), {{x, tf::Array::zeros(dtype, whole)}});
    std::vector<int64_t> repeats = whole.as_list();
    tf::Shape padded = shape;
    while (padded.rank() < whole.rank()) padded.insert(0, 1);
    for (int axis = 0; axis < whole.rank(); ++axis) repeats[axis] /= padded[axis];
    check_close(sum, evaluate(tf::tile(few.reshape(padded), repeats)), 0);
  }
}

TEST_CASE("identities cost nothing") {
  FedGraph graph;
  const Tensor x = graph.input({4, 3});
  const Tensor zeros = tf::zeros_like(x);
  const Tensor same = tf::add_n({zeros, -(-tf::pow((x * tf::ones({3}) + 0 - zeros) / 1, 1))});
  CHECK(graph.check({tf::exp(tf::where(true, same, zeros))}) == Ops{"Exp"});
  CHECK(graph.check({tf::pow(x, 2)}) == Ops{"Square"});
  CHECK(graph.check({x / 4}) == Ops{"Mul"});
  CHECK(graph.check({x / 49}) == Ops{"RealDiv"});
  const Tensor positive = x + 2;
  for (const double exponent : {3.0, 4.0, 0.5, -0.5, -1.0})
    graph.check({tf::pow(positive, exponent)});
  graph.check({x + -positive, graph.input({3}) * tf::ones({4, 3})});
}

TEST_CASE("a user's elementwise op broadcasts and fuses") {
  if (tf::find_op("Midpoint") == nullptr) {
    tf::register_op(tf::elementwise_op("Midpoint", {"a", "b"}, tf::float32, [](const tf::Binding&) {
      return tf::kernels::BlockFunction{[](const void* const* in, void* out, int64_t n, double) {
        const auto* a = static_cast<const float*>(in[0]);
        const auto* b = static_cast<const float*>(in[1]);
        for (int64_t i = 0; i < n; ++i) static_cast<float*>(out)[i] = (a[i] + b[i]) / 2;
      }};
    }));
  }
  check_close(tf::apply_op("Midpoint", {tf::constant({1.0, 5.0}), 3}), {2, 4});
  FedGraph graph;
  const Tensor middle = tf::apply_op("Midpoint", {graph.input({4, 3}), graph.input({3})});
  CHECK(graph.check({tf::exp(middle)}) == Ops{kLoop});
}

TEST_CASE("random graphs give the same results fused and plain") {
  const int seed = GENERATE(range(0, 60));
  INFO("seed " << seed);
  std::mt19937 random(seed);
  const auto any_of = [&](const auto& choices) { return choices[random() % std::size(choices)]; };
  const int64_t width = any_of(std::array{1, 3, 10, 64, 130, 600, 2100});
  const int64_t rows = any_of(std::array{1, 2, 7, 1 + 9000 / static_cast<int>(width)});

  FedGraph graph;
  std::vector<Tensor> made{graph.input({rows, width}), graph.input({rows, width})};
  const std::function<Tensor(const Tensor&, const Tensor&)> moves[] = {
      [&](const Tensor& a, const Tensor& b) { return tf::tanh(a + b); },
      [&](const Tensor& a, const Tensor& b) { return a * tf::sigmoid(b); },
      [&](const Tensor& a, const Tensor& b) {
        return tf::where(graph.input({rows, width}) > 0, a, b);
      },
      [&](const Tensor& a, const Tensor& b) { return tf::add_n({a, b, a}) / 4; },
      [&](const Tensor& a, const Tensor&) { return tf::to_float(tf::to_double(a) * 0.9); },
      [&](const Tensor& a, const Tensor&) { return a * graph.input({}) + graph.input({width}); },
      [&](const Tensor& a, const Tensor& b) { return a - tf::reduce_mean(b * b, 1, true); },
      [&](const Tensor& a, const Tensor& b) { return a - tf::reduce_mean(tf::sin(b)); },
      [&](const Tensor& a, const Tensor& b) {
        return a * tf::tile(tf::reduce_mean(b, 0, true), {rows, 1});
      },
      [&](const Tensor& a, const Tensor& b) { return a - tf::reverse(b, {0}); },
      [&](const Tensor& a, const Tensor& b) {
        return a * tf::tanh(tf::matmul(b, graph.input({width, 1})) / 32);
      },
      [&](const Tensor& a, const Tensor& b) {
        return tf::slice(tf::tanh(tf::concat({a, b, a}, 1)), {0, width / 2 + 1}, {rows, width});
      },
      [&](const Tensor& a, const Tensor&) {
        const tf::Shape other =
            random() % 2 == 0 ? tf::Shape{rows, 1, width} : tf::Shape{width, rows};
        return tf::reshape(tf::cos(tf::reshape(a, other)), {rows, width});
      },
  };
  for (int i = 0; i < 14; ++i) {
    const Tensor a = any_of(made);
    const Tensor b = made.back();
    made.push_back(any_of(moves)(a, b));
  }
  std::vector<Tensor> results{made.back(), any_of(made), any_of(made)};
  if (const Tensor gradient = tf::gradients(made.back(), made[1])[0]; gradient && seed % 2 == 0) {
    results.push_back(gradient);
  }
  graph.check(results, 1 + seed % 3);
}
