#include "sluice/ops/matmul.h"

#include <map>

#include "sluice/graph/build.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/session/session.h"
#include "support/testing.h"

namespace {

using tf::Array;
using tf::None;
using tf::Shape;
using tf::Tensor;
using namespace tf::testing;
using Tensors = std::vector<Tensor>;

Array point(const Shape& shape, int seed) { return random_array(tf::float64, shape, seed); }

Shape swapped_if(bool swap, Shape shape) {
  if (swap) {
    const int64_t last = shape[-1];
    shape.erase(-1);
    shape.insert(-2, last);
  }
  return shape;
}

TEST_CASE("matmul in each dtype and with each transpose") {
  const tf::DType dtype = GENERATE(tf::float32, tf::float64, tf::int32, tf::int64);
  const Tensor a = tf::constant({{1, 2, 3}, {4, 5, 6}}, dtype);
  const Tensor b = tf::constant({{1, 0}, {-1, 2}, {3, 1}}, dtype);
  check_close(tf::matmul(a, b), {{8, 7}, {17, 16}});
  check_close(tf::matmul(b, a, {.transpose_a = true, .adjoint_b = true}), {{8, 17}, {7, 16}});
  check_close(tf::matmul(a, a, {.transpose_b = true}), {{14, 32}, {32, 77}});
  check_close(tf::matmul(b, b, {.transpose_a = true}), {{11, 1}, {1, 5}});
  check_close(tf::matmul({{1, 1}}, a), Array(std::vector{5, 7, 9}, {1, 3}));
  check_close(tf::nn::xw_plus_b(a, b, {10, 20}), {{18, 27}, {27, 36}});
}

TEST_CASE("A product over no elements is zero") {
  const Tensor a = tf::constant(Array::zeros(tf::float32, {2, 0}));
  check_close(tf::matmul(a, a, {.transpose_b = true}), {{0, 0}, {0, 0}});
  CHECK(evaluate(tf::matmul(a, a, {.transpose_a = true})).shape() == Shape{0, 0});
}

TEST_CASE("Batches broadcast") {
  const Tensor rows = tf::constant(Array(std::vector{1, 2, 3, 4}, {2, 1, 1, 2}));
  const Tensor columns = tf::constant(Array(std::vector{1, 0, 0, 1, 1, 1}, {3, 2, 1}));
  check_close(tf::matmul(rows, columns), Array(std::vector{1, 2, 3, 3, 4, 7}, {2, 3, 1, 1}));
  check_close(tf::apply_op("BatchMatMul", {columns, columns}, {{"adj_x", true}}),
              Array(std::vector{1, 1, 2}, {3, 1, 1}));
}

TEST_CASE("Products without sums, and products that are mostly sums") {
  for (const auto& [left, right] : std::vector<std::pair<Shape, Shape>>{
           {{2, 1, 3, 1}, {4, 1, 5}}, {{7, 1}, {1, 1}}, {{2, 70'001}, {70'001, 2}}}) {
    const Tensor a = tf::placeholder(tf::float64, left);
    const Tensor b = tf::placeholder(tf::float64, right);
    const tf::FeedDict feeds{{a, point(left, 1)}, {b, point(right, 2)}};
    const Tensor sums = tf::reduce_sum(tf::expand_dims(a, -1) * tf::expand_dims(b, -3), -2);
    tf::Session session({.intra_op_parallelism_threads = 2});
    check_close(session.run(tf::matmul(a, b), feeds), session.run(sums, feeds), 1e-10);
  }
}

TEST_CASE("Threads may share a matrix of a batch") {
  const Array a = random_array(tf::float32, {3, 70, 80}, 1);
  const Array b = random_array(tf::float32, {3, 80, 90}, 2);
  const Tensor fed = tf::placeholder(tf::float32);
  tf::Session session({.intra_op_parallelism_threads = 2, .rewrites = false});
  const Array product = session.run(tf::matmul(fed, b), {{fed, a}});
  for (int i = 0; i < 3; ++i) check_close(tf::matmul(a[i], b[i]), product[i]);
}

TEST_CASE("Products keep what is known of shapes, under TensorFlow's names") {
  const auto input = [](const Shape& shape) { return tf::placeholder(tf::float32, shape); };
  const Tensor product = tf::matmul(input({None, 3}), input({None, 5}));
  CHECK(product.shape() == Shape{None, 5});
  CHECK(product.name() == "MatMul:0");
  CHECK(tf::matmul(input({None, 1, 2, 3}), input({4, 3, None})).shape() == Shape{None, 4, 2, None});
  CHECK(!tf::matmul(input(Shape::unknown()), input({3, 5})).shape().has_rank());
  const Tensor dot = tf::tensordot(input({None, 7, 3}), input({3, 5}), 1);
  CHECK(dot.shape() == Shape{None, 7, 5});
  CHECK(dot.name() == "Tensordot:0");
}

TEST_CASE("Mistakes in products are named") {
  const auto input = [](const Shape& shape) { return tf::placeholder(tf::float32, shape); };
  check_error([&] { tf::matmul(input({None, 784}), input({128, 10})); },
              {"MatMul", "inner sizes", "[?,784]", "[128,10]"});
  check_error([&] { tf::matmul(input({3}), input({3, 2})); }, {"rank 2", "[3]"});
  check_error([&] { tf::matmul(input({2, 1, 3}), input({4, 3, 2})); }, {"batch", "[4,3,2]"});
  check_error([&] { tf::apply_op("BatchMatMul", {input({1, 1, 3}), input({4, 3, 2})}); },
              {"batch"});
  check_error([&] { tf::matmul(input({2, 2}), tf::placeholder(tf::float64, {2, 2})); },
              {"float32", "float64"});
  check_error([&] { tf::apply_op("MatMul", {input({2, 2}), input({2, 2})}, {{"has_bias", true}}); },
              {"attributes"});
  check_error([&] { tf::tensordot(input({2, 3}), input({2, 3}), 1); }, {"tensordot", "[2,3]"});
  check_error([&] { tf::tensordot(input({2, 2}), input({2, 2}), {{0, -2}, {0, 1}}); },
              {"repeated"});
  check_error([&] { tf::tensordot(input(Shape::unknown()), input({2}), 1); }, {"rank"});
}

TEST_CASE("tensordot") {
  const Array a(std::vector{0, 1, 2, 3, 4, 5, 6, 7}, {2, 2, 2});
  const Array b{{1, 2}, {3, 4}};
  check_close(tf::tensordot(a, b, 2), {20, 60});
  check_close(tf::tensordot(a, b, {{2, 0}, {0, 1}}), {31, 51});
  check_close(tf::tensordot(b, b, 2), 30);
  check_close(tf::tensordot({1, 2}, {3, 4, 5}, 0), {{3, 4, 5}, {6, 8, 10}});
  check_gradient([](const Tensors& x) { return tf::tensordot(x[0], x[1], {{0, 2}, {1, 0}}); },
                 {point({2, 3, 4}, 1), point({4, 2, 5}, 2)});
}

TEST_CASE("Gradients of products") {
  const bool transpose_a = GENERATE(false, true);
  const bool transpose_b = GENERATE(false, true);
  const auto check = [&](const Function& function, const Shape& a, const Shape& b) {
    CAPTURE(transpose_a, transpose_b, a, b);
    check_gradient(function,
                   {point(swapped_if(transpose_a, a), 1), point(swapped_if(transpose_b, b), 2)});
  };
  const auto product = [&](const Tensors& x) {
    return tf::matmul(x[0], x[1], {.transpose_a = transpose_a, .transpose_b = transpose_b});
  };
  check(product, {2, 3}, {3, 4});
  check(product, {2, 1, 1, 3}, {3, 3, 2});
  check(product, {2, 2, 3}, {3, 4});
  check(
      [&](const Tensors& x) {
        return tf::apply_op("BatchMatMul", {x[0], x[1]},
                            {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
      },
      {2, 2, 3}, {2, 3, 4});
  check([&](const Tensors& x) { return tf::gradients(tf::square(product(x)), x[0])[0]; }, {2, 3},
        {3, 4});
}

/// Builds on fed inputs of these shapes, and compares the rewritten plan's result with the plain
/// plan's. Gives the rewritten plan's kernels.
std::vector<tf::KernelTime> rewritten(const std::vector<Shape>& shapes, const Function& build) {
  Tensors inputs;
  tf::FeedDict feeds;
  for (const Shape& shape : shapes) {
    inputs.push_back(tf::placeholder(tf::float32, shape));
    feeds.push_back({inputs.back(), random_array(tf::float32, shape, std::ssize(inputs), -2, 2)});
  }
  const Tensor result = build(inputs);
  tf::Session session({.intra_op_parallelism_threads = 1});
  check_close(session.run(result, feeds), tf::Session({.rewrites = false}).run(result, feeds),
              1e-4);
  return session.profile({result}, feeds);
}

void check_one_kernel(const std::vector<Shape>& shapes, const Function& build) {
  const auto kernels = rewritten(shapes, build);
  REQUIRE(kernels.size() == 1);
  CHECK(kernels[0].op.find("MatMul") != std::string::npos);
}

TEST_CASE("A product takes over the steps around it") {
  const auto times = [](const Tensors& x, int i) { return tf::matmul(x[i], x[i + 1]); };
  check_one_kernel({{5, 7}, {7, 9}, {9}},
                   [&](const Tensors& x) { return tf::nn::relu(times(x, 0) + x[2]); });
  check_one_kernel({{5, 7}, {7, 9}, {1, 9}},
                   [&](const Tensors& x) { return tf::nn::relu6(x[2] + times(x, 0)); });
  check_one_kernel({{5, 7}, {7, 9}, {9}}, [](const Tensors& x) {
    return tf::apply_op("LeakyRelu", {tf::nn::xw_plus_b(x[0], x[1], x[2])}, {{"alpha", 0.3}});
  });
  check_one_kernel({{5, 7}, {7, 9}, {5, 9}},
                   [&](const Tensors& x) { return tf::apply_op("ReluGrad", {times(x, 0), x[2]}); });
  check_one_kernel({{5, 7}, {7, 9}, {5, 2}, {2, 9}, {5, 9}, {9}}, [&](const Tensors& x) {
    const Tensor first = times(x, 0);
    return tf::nn::relu(tf::add_n({first, x[4], times(x, 2)}) + x[5]);
  });
  check_one_kernel({{7, 5}, {9, 7}}, [](const Tensors& x) {
    return tf::matmul(tf::transpose(x[0]), tf::transpose(x[1]));
  });
  check_one_kernel({{3, 5, 7}, {3, 9, 7}},
                   [](const Tensors& x) { return tf::matmul(x[0], tf::matrix_transpose(x[1])); });
  check_one_kernel({{5, 7}, {9, 7}}, [](const Tensors& x) {
    return tf::slice(tf::matmul(x[0], x[1], {.transpose_b = true}), {0, 2}, {5, 6});
  });
}

TEST_CASE("Rules leave alone what only looks like an epilogue") {
  const std::map<std::string, Function> graphs{
      {"a column", [](const Tensors& x) { return x[0] + tf::reshape(x[1], {6, 1}); }},
      {"a wider sum", [](const Tensors& x) { return x[0] + tf::reshape(x[1], {1, 1, 6}); }},
      {"itself", [](const Tensors& x) { return x[0] + x[0]; }},
      {"two users", [](const Tensors& x) { return tf::nn::relu(x[0] + x[1]) * x[0]; }},
      {"the gate", [](const Tensors& x) { return tf::apply_op("ReluGrad", {x[2], x[0]}); }},
      {"some rows", [](const Tensors& x) { return tf::slice(x[0], {1, 2}, {4, 3}); }},
      {"one column", [](const Tensors& x) { return tf::slice(x[0], {0, 2}, {6, 1}); }},
      {"another form",
       [](const Tensors& x) { return x[0] + tf::matmul(x[2], x[2], {.transpose_a = true}); }},
  };
  for (const auto& graph : graphs) {
    CAPTURE(graph.first);
    rewritten({{6, 6}, {6}},
              [&](const Tensors& x) { return graph.second({tf::matmul(x[0], x[0]), x[1], x[0]}); });
  }
  for (const char* op : {"Add", "ReluGrad"}) {
    rewritten({{1, 6}, {6, 9}}, [&](const Tensors& x) {
      const Tensor row = tf::matmul(x[0], x[1]);
      return tf::apply_op(op, {row, row});
    });
  }
  rewritten({{40, 6}, {6, 9}},
            [](const Tensors& x) { return tf::slice(tf::matmul(x[0], x[1]), {0, 2}, {40, 3}); });
}

TEST_CASE("An unrolled cell has one weight gradient, and transposes its weights once") {
  constexpr int kSteps = 6;
  const auto kernels = rewritten({{5, 3}, {5, 20}, {23, 20}}, [](const Tensors& x) {
    Tensor state = x[1];
    for (int step = 0; step < kSteps; ++step) {
      state = tf::tanh(tf::matmul(tf::concat({x[0], state}, 1), x[2]) * 0.1);
    }
    return tf::gradients(state, x[2])[0];
  });
  const auto count = [&](const std::string& op) {
    return std::ranges::count_if(kernels,
                                 [&](const auto& kernel) { return kernel.op.ends_with(op); });
  };
  CHECK(count("MatMul") == kSteps + (kSteps - 1) + 1);
  CHECK(count("Transpose") == 1);
}

TEST_CASE("Many shallow products are summed as a few deep ones") {
  constexpr int kTerms = 11;
  const int64_t rows = GENERATE(37, 150);
  std::vector<tf::Shape> shapes;
  for (int i = 0; i < kTerms; ++i) shapes.insert(shapes.end(), {{48 - i, rows}, {48 - i, 70}});
  shapes.push_back({70});
  rewritten(shapes, [](const Tensors& x) {
    Tensors terms;
    for (int i = 0; i < kTerms; ++i) {
      terms.push_back(tf::matmul(x[2 * i], x[2 * i + 1], {.transpose_a = true}));
    }
    return tf::nn::relu(tf::add_n(terms) + x.back());
  });
}

TEST_CASE("Training a layer gives the same weights however threads share it") {
  const Shape sizes = GENERATE(Shape({7, 403, 301}), Shape({41, 1900, 10}), Shape({301, 37, 90}),
                               Shape({130, 150, 170}));
  const int threads = GENERATE(2, 3);
  CAPTURE(sizes, threads);
  const int64_t examples = sizes[0];
  const int64_t inputs = sizes[1];
  const Tensor x = tf::placeholder(tf::float32, {None, inputs});
  const tf::FeedDict feeds{{x, random_array(tf::float32, {examples, inputs}, 1)}};
  const tf::Variable w(random_array(tf::float32, sizes.slice(1), 2, -0.1, 0.1));
  const tf::Variable b(random_array(tf::float32, sizes.slice(2), 3));
  const tf::Operation train = tf::train::GradientDescentOptimizer(0.01).minimize(
      tf::square(tf::nn::relu(tf::matmul(x, w) + b)));

  tf::Session plain({.intra_op_parallelism_threads = 1, .rewrites = false});
  tf::Session shared({.intra_op_parallelism_threads = threads});
  plain.run(tf::global_variables_initializer());
  shared.run(tf::global_variables_initializer());
  plain.run(train, feeds);
  const bool follows_update =
      std::ranges::count(shared.profile({train}, feeds), "_PartialMatMul", &tf::KernelTime::op) > 0;
  CHECK(follows_update == (inputs > 10 * examples));
  check_close(shared.run(w), plain.run(w), 1e-4);
  check_close(shared.run(b), plain.run(b), 1e-4);
}

}  // namespace

TEST_CASE("integer products are exact across panels on each instruction set") {
  const tf::DType dtype = GENERATE(tf::int32, tf::int64);
  const Array a = random_array(dtype, {5, 131}, 1, -99, 99);
  const Array b = random_array(dtype, {75, 131}, 2, -99, 99);
  const Array expected =
      evaluate(tf::matmul(a.astype(tf::float64), b.astype(tf::float64), {.transpose_b = true}));
  on_each_instruction_set(
      [&] { check_close(tf::matmul(a, b, {.transpose_b = true}), expected, 0); });
}
