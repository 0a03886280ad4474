#include "sluice/ops/reductions.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "sluice/graph/build.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice::testing;
using tf::Array;
using tf::Tensor;
using Tensors = std::vector<Tensor>;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Reducer {
  Tensor (*reduce)(const tf::Input&, const tf::ReduceOptions&);
  double identity;
  double (*combine)(double, double);
};

const Reducer kReducers[] = {
    {tf::reduce_sum, 0, [](double a, double b) { return a + b; }},
    {tf::reduce_prod, 1, [](double a, double b) { return a * b; }},
    {tf::reduce_max, -kInfinity, [](double a, double b) { return std::max(a, b); }},
    {tf::reduce_min, kInfinity, [](double a, double b) { return std::min(a, b); }},
};

/// Keeps the reduced axes.
Array reduce_plainly(const Reducer& reducer, const Array& x, const std::vector<int>& axes) {
  tf::Shape shape = x.shape();
  for (const int axis : axes) shape.set(axis, 1);
  std::vector<double> results(shape.num_elements(), reducer.identity);
  const std::vector<int64_t> sizes = x.shape().as_list(), kept = shape.as_list();
  int64_t index = 0;
  for (const double value : x.to_vector<double>()) {
    int64_t at = 0, rest = index++, stride = 1;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis], stride *= kept[axis]) {
      at += rest % sizes[axis] % kept[axis] * stride;
    }
    results[at] = reducer.combine(results[at], value);
  }
  return {results, shape};
}

}  // namespace

TEST_CASE("reductions agree with a plain loop on every instruction set") {
  const auto [shape, axes] = GENERATE(table<tf::Shape, std::vector<int>>({
      {{70, 10}, {1}},
      {{5, 16}, {1}},
      {{2, 1027}, {1}},
      {{1001, 10}, {0}},
      {{515, 4}, {0}},
      {{3, 200, 63}, {1}},
      {{37, 1100}, {0}},
      {{3, 4, 5, 6, 2}, {0, 2, 4}},
      {{3, 1, 5, 6}, {-1, 1, 2, 2}},
      {{0, 3}, {0}},
      {{4, 1}, {1}},
  }));
  const tf::DType dtype = GENERATE(tf::float32, tf::float64);
  const Array x = random_array(dtype, shape, 1, 0.98, 1.02);
  for (const Reducer& reducer : kReducers) {
    const Array expected = reduce_plainly(reducer, x, axes);
    const Tensor result = reducer.reduce(x, {.axis = axes, .keepdims = true});
    on_each_instruction_set([&] { check_close(result, expected); });
  }
}

TEST_CASE("threads share a reduction along whichever axis is long enough") {
  const tf::Shape shape =
      GENERATE(tf::Shape{30, 11, 310}, tf::Shape{2, 5003, 10}, tf::Shape{2, 5, 10007});
  const Tensor x = tf::placeholder(tf::float32);
  const Array values = random_array(tf::float32, shape);
  tf::Session session({.intra_op_parallelism_threads = 3, .rewrites = false});
  check_close(session.run(tf::reduce_sum(x, 1, true), {{x, values}}),
              reduce_plainly(kReducers[0], values, {1}));
}

TEST_CASE("long sums stay accurate along either axis") {
  const Tensor x = tf::placeholder(tf::float32);
  const Array tenths(std::vector<float>(3'000'000, 0.1F));
  check_close(evaluate(tf::reduce_sum(x), {{x, tenths}}), 3e5, 1e-6);
  check_close(evaluate(tf::reduce_mean(x, 0), {{x, tenths.reshape({-1, 3})}}), {.1, .1, .1}, 1e-7);
  check_close(evaluate(tf::cumsum(x), {{x, tenths}})[-1], 3e5, 1e-6);
  const Array one_segment = Array::zeros(tf::int32, {1'000'000});
  check_close(
      evaluate(tf::unsorted_segment_sum(x, one_segment, 1), {{x, tenths.slice(0, 1'000'000)}}),
      Array(std::vector{1e5}), 1e-6);
}

TEST_CASE("a NaN comes out of an extreme, wherever it is") {
  on_each_instruction_set([] {
    for (const int at : {0, 7, 16, 69}) {
      Array x = random_array(tf::float32, {70});
      x.data<float>()[at] = kNan;
      check_close(tf::reduce_max(x), kNan);
      check_close(tf::reduce_min(x), kNan);
      check_close(tf::argmax(x), at);
      CHECK(std::isnan(evaluate(tf::reduce_max(x.reshape({35, 2}), 0)).data<float>()[at % 2]));
    }
  });
}

TEST_CASE("reductions of integers and booleans") {
  const Tensor x = tf::constant({{1, -2, 3}, {4, 5, -7}});
  check_close(tf::reduce_sum(x), 4);
  check_close(tf::reduce_prod(x, {.reduction_indices = 0}), {4, -10, -21});
  check_close(tf::reduce_min(x, {.axis = 1, .keep_dims = true}), Array({-2, -7}).reshape({2, 1}));
  check_close(tf::reduce_mean(x, 0), {2, 1, -2});
  check_close(tf::reduce_mean(tf::constant({200, 250}, tf::uint8)), 225);
  check_close(tf::reduce_sum(x, std::vector<int>()), evaluate(x));
  check_close(tf::count_nonzero({{0, 3}, {0, 0}}, 1), {1, 0});
  const Tensor flags = tf::constant({{true, false}, {true, true}});
  check_close(tf::reduce_all(flags, 1), {false, true});
  check_close(tf::reduce_any(flags), true);
  check_close(tf::reduce_all(Array::empty(tf::bool_, {0})), true);
}

TEST_CASE("reductions keep what is known of a shape, and refuse a wrong axis") {
  const Tensor x = tf::placeholder(tf::float32, {tf::None, 3, 4});
  CHECK(tf::reduce_sum(x, -1).shape() == tf::Shape{tf::None, 3});
  CHECK(tf::reduce_max(x, tf::placeholder(tf::int32), true).shape() == tf::Shape::of_rank(3));
  CHECK(tf::reduce_mean(tf::placeholder(tf::float32)).shape() == tf::Shape{});
  CHECK(tf::reduce_mean(x).name() == "Mean_1:0");
  check_error([&] { tf::reduce_sum(x, 3); }, {"Sum", "3", "[?,3,4]", "reductions_test.cc"});
  check_error([&] { tf::reduce_sum(x, {.axis = 0, .reduction_indices = 1}); }, {"only one"});
  check_error([&] { tf::nn::top_k(x, 5); }, {"k is 5", "[?,3,4]"});
  check_error([&] { tf::argmax(Array::empty(tf::float32, {2, 0}), 1); }, {"empty", "[2,0]"});
}

TEST_CASE("statistics") {
  const Tensor x = tf::constant({{3.0, -4.0}, {0.0, 12.0}});
  check_close(tf::norm(x), 13);
  check_close(tf::norm(x, {.ord = 1, .axis = 1}), {7, 12});
  check_close(tf::norm(x, {.ord = 3, .axis = 1}), {std::cbrt(91), 12});
  check_close(tf::norm(x, {.ord = 1, .axis = {0, 1}}), 16);
  check_close(tf::norm(x, {.ord = kInfinity, .axis = {0, 1}}), 12);
  check_close(tf::nn::l2_loss(x), 84.5);
  check_close(tf::nn::l2_normalize(x, 1), {{0.6, -0.8}, {0, 1}});
  check_close(tf::reduce_logsumexp({{1000.0, 1000.0}, {-kInfinity, -kInfinity}}, 1),
              {1000 + std::log(2), -kInfinity});
  const auto [mean, variance] = tf::nn::moments({{10001.0, 1.0}, {10003.0, 1.0}}, {0});
  check_close(mean, {10002, 1});
  check_close(variance, {1, 0});
  check_close(tf::apply_op("BiasAddGrad", {x}), {3, 8});
}

TEST_CASE("scans") {
  const Tensor x = tf::constant({{1, 2, 3}, {4, 5, 6}});
  check_close(tf::cumsum(x), {{1, 2, 3}, {5, 7, 9}});
  check_close(tf::cumsum(x, {.axis = 1, .reverse = true}), {{6, 5, 3}, {15, 11, 6}});
  check_close(tf::cumprod(x, {.axis = -1, .exclusive = true}), {{1, 1, 2}, {1, 4, 20}});
}

TEST_CASE("rankings take the lowest index among equals") {
  const Tensor x = tf::constant({{1.0, 5.0, 5.0, 0.0}, {7.0, 2.0, 7.0, 2.0}});
  on_each_instruction_set([&] {
    check_close(tf::argmax(x, 1), {1, 0});
    check_close(tf::arg_min(x, {.dimension = 1, .output_type = tf::int32}), {3, 1});
  });
  check_close(tf::arg_max(x, 0), {1, 0, 1, 1});
  const auto [values, indices] = tf::nn::top_k(x, 3);
  check_close(values, {{5, 5, 1}, {7, 7, 2}});
  check_close(indices, {{1, 2, 0}, {0, 2, 1}});
  check_close(tf::nn::top_k({1.0, kNan, 3.0}, 2).indices, {1, 2});
  check_close(tf::nn::top_k(tf::one_hot(70, 99, kNan, 0.0), 3).indices, {70, 0, 1});
  check_close(tf::argsort(x), {{3, 0, 1, 2}, {1, 3, 0, 2}});
  check_close(tf::sort(x, {.axis = 0, .direction = "DESCENDING"}), {{7, 5, 7, 2}, {1, 2, 5, 0}});
  check_close(tf::sort({3, INT32_MIN, INT32_MAX}), {INT32_MIN, 3, INT32_MAX});
  check_close(tf::nn::in_top_k(x, {2, 3}, 1), {true, false});
  check_error([&] { evaluate(tf::nn::in_top_k(x, {2, 9}, 1)); }, {"label 9", "4 classes"});
}

TEST_CASE("integer folds, scans and searches agree with plain loops along each axis") {
  const tf::DType dtype = GENERATE(tf::float32, tf::float64, tf::int32, tf::int64);
  const int axis = GENERATE(0, 1, 2);
  const Array values = random_array(tf::float32, {3, 70, 307}, 1, -40, 40).astype(tf::int32);
  const std::vector<double> all = values.to_vector<double>();
  const int64_t length = values.shape()[axis];
  const int64_t inner = values.shape().slice(axis + 1).num_elements();
  std::vector<double> sums_after(all.size());
  std::vector<int64_t> places(all.size() / length);
  for (int64_t i = std::ssize(all) - 1; i >= 0; --i) {
    const int64_t step = i / inner % length;
    int64_t& place = places[i / (inner * length) * inner + i % inner];
    if (step + 1 < length) sums_after[i] = sums_after[i + inner] + all[i + inner];
    if (step + 1 == length || all[i] >= all[i + (place - step) * inner]) place = step;
  }

  const Tensor x = tf::placeholder(dtype, values.shape());
  const Tensors results{tf::reduce_sum(x, axis, true), tf::reduce_max(x, axis, true),
                        tf::cumsum(x, {.axis = axis, .exclusive = true, .reverse = true}),
                        tf::argmax(x, axis), tf::reduce_mean(x, axis, true)};
  on_each_instruction_set([&] {
    tf::Session session({.intra_op_parallelism_threads = 3});
    const std::vector<Array> got = session.run(results, {{x, values.astype(dtype)}});
    check_close(got[0], reduce_plainly(kReducers[0], values, {axis}), 0);
    check_close(got[1], reduce_plainly(kReducers[2], values, {axis}), 0);
    check_close(got[2], Array(sums_after, values.shape()), 0);
    check_close(got[3].reshape({-1}), places, 0);
    std::vector<double> means = got[0].to_vector<double>();
    for (double& mean : means) mean /= static_cast<double>(length);
    check_close(got[4], Array(means, got[0].shape()).astype(dtype));
  });
}

TEST_CASE("short rows and narrow columns are folded, however many there are") {
  const tf::DType dtype = GENERATE(tf::float32, tf::float64, tf::int32, tf::int64);
  for (const int64_t width : {2, 3, 4, 5, 8, 9, 16, 17, 40, 128}) {
    const Array x = random_array(tf::float32, {2, 75, width}, 1, -40, 40).astype(tf::int32);
    INFO(width);
    on_each_instruction_set([&] {
      for (const int axis : {1, 2}) {
        check_close(evaluate(tf::reduce_sum(x.astype(dtype), axis, true)),
                    reduce_plainly(kReducers[0], x, {axis}), 0);
        check_close(evaluate(tf::reduce_max(x.astype(dtype), axis, true)),
                    reduce_plainly(kReducers[2], x, {axis}), 0);
      }
    });
  }
}

TEST_CASE("a search finds the first extreme or NaN in tables of any proportions") {
  const tf::DType dtype = GENERATE(tf::float32, tf::float64, tf::int32, tf::uint8);
  for (const tf::Shape& shape : std::vector<tf::Shape>{
           {2, 2500, 3}, {1, 4500, 17}, {70, 3, 1}, {40, 13, 1}, {2, 2100, 1}, {2, 9, 11}}) {
    Array x = random_array(tf::float32, shape, 1, 0, 255).astype(tf::int32).astype(dtype);
    for (int64_t i = x.size() / 2; dtype == tf::float32 && i < x.size(); i += 997)
      x.data<float>()[i] = NAN;
    const std::vector<double> all = x.to_vector<double>();
    std::vector<int64_t> places(shape[0] * shape[2]);
    for (int64_t i = 0; i < x.size(); ++i) {
      const int64_t step = i / shape[2] % shape[1];
      int64_t& place = places[i / (shape[1] * shape[2]) * shape[2] + i % shape[2]];
      const double least = all[i + (place - step) * shape[2]];
      if (!std::isnan(least) && !(all[i] >= least)) place = step;
    }
    INFO(shape);
    on_each_instruction_set(
        [&] { check_close(evaluate(tf::argmin(x, 1)).reshape({-1}), places, 0); });
  }
}

TEST_CASE("the top k are the start of a stable sort") {
  const tf::DType dtype = GENERATE(tf::float32, tf::float64, tf::int32, tf::int64);
  const int k = GENERATE(1, 7, 30, 100, 300);
  const Array x = random_array(tf::float32, {300}, 1, -50, 50).astype(tf::int32).astype(dtype);
  const std::vector<double> values = x.to_vector<double>();
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return values[i]; });
  check_close(tf::nn::top_k(x, k).indices, Array(order).slice(0, k), 0);
  const Array scores = x.astype(tf::float32).reshape({1, -1});
  const auto higher =
      std::ranges::count_if(values, [&](double v) { return v > values[order[k - 1]]; });
  const Array target = std::vector{order[k - 1]};
  check_close(evaluate(tf::nn::in_top_k(scores, target, higher + 1))[0], true);
  check_close(evaluate(tf::nn::in_top_k(scores, target, higher))[0], false);
}

TEST_CASE("segment sums drop negative ids and refuse large ones") {
  const tf::DType dtype = GENERATE(tf::float32, tf::int64);
  const Tensor x = tf::constant({{1, 2}, {3, 4}, {5, 6}, {7, 8}}, dtype);
  on_each_instruction_set([&] {
    check_close(tf::unsorted_segment_sum(x, {2, -1, 0, 2}, 3), {{5, 6}, {0, 0}, {8, 10}});
  });
  check_error([&] { evaluate(tf::unsorted_segment_sum(x, {0, 1, 3, 2}, 3)); }, {"id 3", "[0, 3)"});
  check_error([&] { tf::unsorted_segment_sum(x, {0, 1}, 3); }, {"[4,2]", "[2]"});
}

TEST_CASE("gradients of reductions, and their gradients") {
  const std::vector<std::function<Tensor(const Tensor&)>> functions = {
      [](auto& x) { return tf::reduce_sum(x, {0, 2}); },
      [](auto& x) { return tf::reduce_mean(x); },
      [](auto& x) { return tf::reduce_mean(x, -2, true); },
      [](auto& x) { return tf::reduce_mean(x, tf::placeholder_with_default({-1, 0}, {tf::None})); },
      [](auto& x) { return tf::reduce_prod(x, {2, 0}); },
      [](auto& x) { return tf::reduce_prod(x); },
      [](auto& x) { return tf::reduce_max(x, 1); },
      [](auto& x) { return tf::reduce_min(x, {0, 1}); },
      [](auto& x) { return tf::reduce_logsumexp(x, 1); },
      [](auto& x) { return tf::norm(x, {.axis = 2}); },
      [](auto& x) { return tf::nn::l2_loss(x); },
      [](auto& x) { return tf::nn::l2_normalize(x, 1); },
      [](auto& x) { return tf::nn::moments(x, {0, 1}).variance; },
      [](auto& x) { return tf::apply_op("BiasAddGrad", {x}); },
      [](auto& x) { return tf::cumsum(x, {.axis = 1, .exclusive = true}); },
      [](auto& x) { return tf::cumprod(x, {.axis = 1, .reverse = true}); },
      [](auto& x) { return tf::nn::top_k(x, 2).values; },
      [](auto& x) { return tf::sort(x, {.axis = 1}); },
      [](auto& x) { return tf::unsorted_segment_sum(x, {{0, 1, -1}, {1, 1, 3}}, 4); },
  };
  const size_t i = GENERATE_COPY(range(size_t{0}, functions.size()));
  INFO("function " << i);
  const Array point = random_array(tf::float64, {2, 3, 2});
  check_gradient([&](const Tensors& x) { return functions[i](x[0]); }, {point});
  check_gradient(
      [&](const Tensors& x) { return tf::gradients(tf::nn::l2_loss(functions[i](x[0])), x)[0]; },
      {point});
}

TEST_CASE("gradients at ties and zeros") {
  const Tensor ties = tf::constant({1.0, 2.0, 2.0, 2.0});
  check_close(tf::gradients(tf::reduce_max(ties), ties)[0], {0, 1. / 3, 1. / 3, 1. / 3});
  const Array zeros = {{2.0, 0.0, 3.0, 4.0}, {2.0, 0.0, 3.0, 0.0}};
  check_gradient([](const Tensors& x) { return tf::reduce_prod(x[0], 1); }, {zeros});
  for (const bool flag : {false, true}) {
    check_gradient(
        [&](const Tensors& x) {
          return tf::cumprod(x[0], {.axis = 1, .exclusive = flag, .reverse = flag});
        },
        {zeros});
  }
}
