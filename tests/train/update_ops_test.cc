#include <cmath>

#include "sluice/core/kernels/updates.h"
#include "sluice/graph/build.h"
#include "sluice/graph/node.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/train/scatter.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice::testing;
using tf::kernels::UpdateRule;

namespace {

using State = std::array<double, 4>;
using Scalars = std::array<double, 6>;

double blend(double old, double sample, double decay) { return decay * old + (1 - decay) * sample; }

void reference_update(UpdateRule rule, const Scalars& k, double g, State& state) {
  auto& [var, a, b, c] = state;
  switch (rule) {
    case UpdateRule::kGradientDescent:
      var -= k[0] * g;
      break;
    case UpdateRule::kMomentum:
    case UpdateRule::kNesterov:
      a = k[1] * a + g;
      var -= k[0] * (rule == UpdateRule::kNesterov ? g + k[1] * a : a);
      break;
    case UpdateRule::kAdam:
    case UpdateRule::kNesterovAdam:
      a = blend(a, g, k[3]);
      b = blend(b, g * g, k[4]);
      var -= k[2] * std::sqrt(1 - k[1]) / (1 - k[0]) *
             (rule == UpdateRule::kAdam ? a : blend(a, g, k[3])) / (std::sqrt(b) + k[5]);
      break;
    case UpdateRule::kRMSProp:
      a = blend(a, g * g, k[1]);
      b = k[2] * b + k[0] * g / std::sqrt(a + k[3]);
      var -= b;
      break;
    case UpdateRule::kCenteredRMSProp:
      a = blend(a, g, k[1]);
      b = blend(b, g * g, k[1]);
      c = k[2] * c + k[0] * g / std::sqrt(b - a * a + k[3]);
      var -= c;
      break;
    case UpdateRule::kAdagrad:
    case UpdateRule::kFrozenAdagrad:
      if (rule == UpdateRule::kAdagrad) a += g * g;
      var -= k[0] * g / std::sqrt(a);
      break;
    case UpdateRule::kAdadelta:
      a = blend(a, g * g, k[1]);
      g *= std::sqrt(b + k[2]) / std::sqrt(a + k[2]);
      b = blend(b, g * g, k[1]);
      var -= k[0] * g;
      break;
  }
}

/// Updates `count` elements in the middle of longer arrays, whose others must stay as they are.
void check_loop(UpdateRule rule, tf::DType dtype, int64_t count) {
  constexpr int64_t kFirst = 3;
  tf::kernels::UpdateOperands operands{.scalars = {0.25, 0.5, 0.125, 0.75, 0.875, 0.0625}};
  const tf::Array gradient = random_array(dtype, {count}, 9);
  std::vector<tf::Array> arrays;
  std::vector<std::vector<double>> expected;
  for (int s = 0; s < 4; ++s) {
    arrays.push_back(random_array(dtype, {count + 20}, s, 0.5, 1));
    operands.state[s] = arrays[s].bytes();
    expected.push_back(arrays[s].to_vector<double>());
  }
  tf::kernels::update_loop(rule, dtype)(operands, kFirst, gradient.bytes(), count);

  int64_t i = kFirst;
  for (const double g : gradient.to_vector<double>()) {
    State state = {expected[0][i], expected[1][i], expected[2][i], expected[3][i]};
    reference_update(rule, operands.scalars, g, state);
    for (int s = 0; s < 4; ++s) expected[s][i] = state[s];
    ++i;
  }
  for (int s = 0; s < 4; ++s) {
    check_close(arrays[s], expected[s], dtype == tf::float32 ? 2e-7 : 1e-14);
  }
}

/// Only an import makes these.
tf::Tensor resource_variable(const std::string& name, const tf::Array& value, tf::Session& sess) {
  tf::Node node;
  node.name = name;
  node.type = "VarHandleOp";
  node.attrs = {{"dtype", value.dtype()}, {"shape", value.shape()}};
  tf::Tensor handle(tf::add_imported_node(sess.graph(), std::move(node)), 0);
  sess.run(tf::add_op("AssignVariableOp", {handle, value}, {{"dtype", value.dtype()}}));
  return handle;
}

}  // namespace

TEST_CASE("each update rule matches its formula on each instruction set") {
  on_each_instruction_set([] {
    for (int rule = 0; rule <= static_cast<int>(UpdateRule::kAdadelta); ++rule) {
      for (const tf::DType dtype : {tf::float32, tf::float64}) {
        for (const int64_t count : {1, 7, 16, 37}) {
          CAPTURE(rule, dtype, count);
          check_loop(static_cast<UpdateRule>(rule), dtype, count);
        }
      }
    }
  });
}

TEST_CASE("Adam leaves a weight alone whose gradient is zero or overflows when squared") {
  on_each_instruction_set([] {
    std::array<float, 2> var = {1, 1}, m = {}, v = {};
    const std::array<float, 2> gradient = {0, 1e30};
    tf::kernels::update_loop(UpdateRule::kAdam, tf::float32)(
        {{var.data(), m.data(), v.data()}, {0.9, 0.999, 0.1, 0.9, 0.999, 1e-8}}, 0, gradient.data(),
        2);
    CHECK(var == std::array<float, 2>{1, 1});
  });
}

TEST_CASE("threads share a large update without changing its bits") {
  const int64_t width = GENERATE(5, 257);
  const tf::Array start = random_array(tf::float32, {301, width});
  std::vector<int> indices(200'000 / width);
  for (int i = 0; i < std::ssize(indices); ++i) indices[i] = i * i % 301;
  const tf::Array rows = random_array(tf::float32, {std::ssize(indices), width}, 1);
  const tf::Variable w(start);
  const tf::Tensor dense = tf::apply_op("ApplyGradientDescent", {w, 0.3, start});
  const tf::Tensor sparse = tf::scatter_add(w, indices, rows);

  const auto result_with = [&](int threads) {
    tf::Session sess({.intra_op_parallelism_threads = threads});
    sess.run(w.initializer());
    sess.run(dense);
    return sess.run(sparse);
  };
  CHECK(tf::identical(result_with(1), result_with(3)));
}

TEST_CASE("scatter updates combine rows in order") {
  const auto after = [](auto scatter, const tf::Input& indices, const tf::Input& updates) {
    return scatter(tf::Variable({{1.0, 2.0}, {3.0, 4.0}, {5.0, 6.0}}), indices, updates, "");
  };
  const tf::Input indices = {2, 0, 2};
  const tf::Input updates = {{2, 8}, {4, 1}, {1, 3}};
  check_close(after(tf::scatter_update, indices, updates), {{4, 1}, {3, 4}, {1, 3}});
  check_close(after(tf::scatter_add, indices, updates), {{5, 3}, {3, 4}, {8, 17}});
  check_close(after(tf::scatter_sub, indices, updates), {{-3, 1}, {3, 4}, {2, -5}});
  check_close(after(tf::scatter_mul, indices, updates), {{4, 2}, {3, 4}, {10, 144}});
  check_close(after(tf::scatter_div, indices, updates), {{0.25, 2.0}, {3, 4}, {2.5, 0.25}});
  check_close(after(tf::scatter_min, indices, updates), {{1, 1}, {3, 4}, {1, 3}});
  check_close(after(tf::scatter_max, indices, updates), {{4, 2}, {3, 4}, {5, 8}});
  check_close(after(tf::scatter_add, {{0, 1}, {1, 1}}, 10), {{11, 12}, {33, 34}, {5, 6}});
  check_close(after(tf::scatter_update, 1, {7, 8}), {{1, 2}, {7, 8}, {5, 6}});
  check_close(tf::scatter_update(tf::Variable({false, false}), 1, true), {false, true});
  check_close(tf::scatter_div(tf::Variable({-7, INT32_MIN}), {0, 1}, {2, -1}), {-3, INT32_MIN});
}

TEST_CASE("resource variables take the same updates") {
  tf::Session sess;
  const tf::Tensor w = resource_variable("w", {1.0F, 2.0F}, sess);
  const tf::Tensor accum = resource_variable("accum", {9.0F, 9.0F}, sess);
  sess.run(tf::add_op("ResourceApplyGradientDescent", {w, 0.5, {2, 8}}));
  sess.run(tf::add_op("ResourceSparseApplyAdagrad", {w, accum, 1, {4}, {1}}));
  check_close(sess.run(tf::scatter_add(w, {0}, {3})), {3.0, -2.8});
}

TEST_CASE("a failed sparse update writes nothing") {
  const tf::Variable w({1.0, 2.0});
  const tf::Variable accum({1.0, 1.0});
  const tf::Variable counts({4, 6});
  const tf::Tensor ids = tf::placeholder(tf::int64, {2});
  tf::Session sess;
  sess.run(tf::global_variables_initializer());

  const tf::Tensor adagrad = tf::apply_op("SparseApplyAdagrad", {w, accum, 1, {1, 1}, ids});
  check_error([&] { sess.run(adagrad, {{ids, {0, 2}}}); }, {"indices[1] = 2", "[0, 2)"});
  check_error([&] { sess.run(tf::scatter_add(w, ids, 1), {{ids, {0, -1}}}); }, {"indices[1] = -1"});
  check_error([&] { sess.run(tf::scatter_div(counts, {0, 1}, {2, 0})); }, {"division by zero"});
  check_close(sess.run(w), {1, 2});
  check_close(sess.run(counts), {4, 6});
}

TEST_CASE("update ops refuse shapes that don't fit") {
  const tf::Variable w({1.0, 2.0});
  const tf::Variable longer({1.0, 2.0, 3.0});
  check_error([&] { tf::add_op("ApplyGradientDescent", {w, 1, {1, 2, 3}}); }, {"[3]", "[2]"});
  check_error([&] { tf::add_op("ApplyGradientDescent", {w, {1, 1}, {1, 2}}); }, {"alpha", "[2]"});
  check_error([&] { tf::add_op("ApplyAdagrad", {w, longer, 1, {1, 2}}); }, {"accum", "[3]"});
  check_error([&] { tf::add_op("SparseApplyAdagrad", {w, w, 1, {1, 2}, {0}}); }, {"[2]", "[1]"});
  check_error([&] { tf::scatter_add(w, {0, 1}, {1, 2, 3}); }, {"updates", "[3]"});
  check_error([&] { tf::scatter_add(tf::Variable(1.0), 0, 1); }, {"scalar variable"});
}
