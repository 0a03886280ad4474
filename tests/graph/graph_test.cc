#include "sluice/graph/collections.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/gradients.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace tf::testing;
using tf::None;

TEST_CASE("Generated names are TensorFlow's") {
  const auto x = tf::placeholder("float");
  CHECK(x.name() == "Placeholder:0");
  CHECK(tf::placeholder(tf::float32).name() == "Placeholder_1:0");
  const auto sum = x + 1;
  CHECK(sum.name() == "add:0");
  CHECK(sum.op().inputs()[1].name() == "add/y:0");
  CHECK(tf::add(x, x).name() == "Add_1:0");
  for (const char* expected : {"layer/Variable", "layer_1/Variable"}) {
    const auto scope = tf::name_scope("layer");
    const tf::Variable v(0);
    CHECK(v.op().name() == expected);
    CHECK(v.initializer().name() == tf::cat(expected, "/Assign"));
    CHECK(v.initial_value().name() == tf::cat(expected, "/initial_value:0"));
    CHECK((v * 2).op().inputs()[0].name() == tf::cat(expected, "/read:0"));
  }
  CHECK(tf::global_variables_initializer().name() == "init");
}

TEST_CASE("An import uses a scope that ends in a slash as it is") {
  tf::placeholder(tf::float32, {}, "x");
  const tf::GraphDef graph_def = tf::as_graph_def();
  const auto name_under = [&](const std::string& scope) {
    return tf::import_graph_def(graph_def, {.return_elements = {"x:0"}, .name = scope})[0].name();
  };
  CHECK(name_under("model/") == "model/x:0");
  const auto outer = tf::name_scope("outer");
  CHECK(name_under("inner") == "outer/inner/x:0");
  CHECK(name_under("top/") == "top/x:0");
}

TEST_CASE("Host values take the dtype of the tensors beside them") {
  CHECK((tf::placeholder(tf::float64) * 0.1).dtype() == tf::float64);
  CHECK(evaluate(tf::constant(1, tf::float64) * 0.1).item<double>() == 0.1);
  CHECK(tf::constant(0.1).dtype() == tf::float32);
  CHECK(tf::constant({1, 2}).dtype() == tf::int32);
  CHECK(tf::constant(tf::Array(0.1)).dtype() == tf::float64);
  check_close(tf::constant(0.5, {.shape = {2}}), {0.5, 0.5});
  check_error([] { tf::constant(1) * 0.5; }, {"0.5", "int32"});
  check_error([] { tf::constant(1) + tf::constant(1.0); }, {"int32", "float32", "cast"});
}

TEST_CASE("A mistake throws at the call, with the op, the shapes and the line") {
  const auto x = tf::placeholder(tf::float32, {None, 784});
  const auto w = tf::zeros({128, 10});
  const std::string line = tf::cat("graph_test.cc:", __LINE__ + 1);
  check_error([&] { tf::matmul(x, w); }, {"MatMul", "[?,784]", "[128,10]", line});
  check_error([] { tf::placeholder(tf::float32, {}, "a b"); }, {"a b", "letters"});
  check_error([] { tf::Tensor() + 1.0; }, {"null"});
  check_error([&] { tf::assign(w, w); }, {"must be a variable"});
}

TEST_CASE("Graphs are separate, and handles keep them alive") {
  const auto old = tf::constant(1);
  tf::reset_default_graph();
  const auto fresh = tf::constant(2);
  CHECK(old.name() == fresh.name());
  check_close(old + 1, 2);
  check_error([&] { old + fresh; }, {"another graph"});
  check_error([&] { tf::Session().run(old); }, {"another graph"});

  const tf::Graph graph;
  {
    const auto scope = graph.as_default();
    tf::placeholder(tf::float32, {}, "images");
  }
  CHECK(tf::get_default_graph() == fresh.graph());
  CHECK(graph.get_operations().size() == 1);
  check_error([&] { graph.get_tensor_by_name("image:0"); }, {"near matches: 'images'"});
  check_error([&] { graph.get_tensor_by_name("images"); }, {"images:0"});
  graph.finalize();
  check_error([&] { graph.get_tensor_by_name("images:0") + 1; }, {"finalized"});
}

TEST_CASE("Collections are filtered by a pattern at the start of the name") {
  const tf::Variable a(1.0, {.name = "generator/w"});
  const tf::Variable b(1.0, {.name = "critic/generator"});
  const tf::Variable step(0, {.trainable = false});
  CHECK(tf::global_variables().size() == 3);
  CHECK(tf::trainable_variables() == std::vector{a, b});
  CHECK(tf::get_collection(tf::GraphKeys::TRAINABLE_VARIABLES, "gen") == std::vector{a});
  CHECK(tf::trainable_variables(".*generator").size() == 2);
  tf::add_to_collection("mine", a + b);
  CHECK(tf::get_collection("mine").at(0).name() == "add:0");
}

TEST_CASE("Control dependencies nest, and variables ignore them") {
  const auto first = tf::no_op();
  const auto second = tf::no_op();
  const auto outer = tf::control_dependencies({first});
  const auto inner = tf::control_dependencies({second});
  CHECK(tf::constant(1).op().control_inputs() == std::vector{first, second});
  CHECK(tf::Variable(1).initializer().control_inputs().empty());
  const auto none = tf::control_dependencies(std::nullopt);
  CHECK(tf::constant(1).op().control_inputs().empty());
}

TEST_CASE("Static shapes see through shape arithmetic") {
  const auto x = tf::placeholder(tf::float32, {None, 4, 6});
  CHECK(tf::zeros({tf::size(tf::zeros({2, 3})) * 2}).shape() == tf::Shape{12});
  CHECK(tf::zeros(tf::shape(x)).shape() == x.shape());
}

TEST_CASE("Gradients follow every path, and only those") {
  const auto x = tf::constant({1.0, 2.0});
  const auto scale = tf::constant(3.0);
  const auto square = x * x;
  const auto y = square * scale + x;
  const auto found = tf::gradients(y, {x, scale, square, tf::constant(0.0)});
  check_close(found[0], {7, 13});
  check_close(found[1], 5);
  check_close(found[2], {3, 3});
  CHECK_FALSE(found[3]);
  check_close(tf::gradients(y, x, {.grad_ys = tf::constant({10.0, 0.0})})[0], {70, 0});
  check_close(tf::gradients(y, x, {.stop_gradients = square})[0], {1, 1});
  check_close(tf::gradients(tf::stop_gradient(square) * x, x)[0], {1, 4});
  check_close(tf::gradients({y, square}, x)[0], {9, 17});
  check_error([&] { tf::gradients(y, x, {.grad_ys = scale}); }, {"grad_ys"});
}

TEST_CASE("Gradients nest") {
  const auto x = tf::constant(2.0);
  tf::Tensor y = x * x * x * x;
  for (double expected : {32, 48, 48, 24}) check_close(y = tf::gradients(y, x)[0], expected);
}

TEST_CASE("A deep chain is built, differentiated and run without recursion") {
  const auto x = tf::placeholder(tf::float32, {});
  tf::Tensor y = x;
  for (int i = 0; i < 5000; ++i) y = -y;
  check_close(evaluate(tf::gradients(y * y, x)[0], {{x, 3}}), 6);
}

TEST_CASE("Switch and Merge run and differentiate only the branch that is taken") {
  const auto choose = [](const std::vector<tf::Tensor>& in) {
    const auto sides = tf::add_op("Switch", {in[0], tf::reduce_sum(in[0]) > 0}).outputs();
    return tf::apply_op("Merge", {sides[0] * sides[0], tf::exp(sides[1])});
  };
  check_close(choose({tf::constant({-3.0})}), {9});
  check_close(choose({tf::constant({1.0})}), {2.7182817});
  check_gradient(choose, {{-3.0, 1.0}});
  check_gradient(choose, {{3.0, -1.0}});
  const auto untaken = tf::add_op("Switch", {1.0, true}).output(0);
  check_error([&] { evaluate(untaken); }, {"Switch", "branch"});
}

TEST_CASE("The basic ops pass values and gradients on") {
  const auto x = tf::placeholder_with_default({1.0, 2.0}, {None});
  check_close(x, {1, 2});
  check_close(evaluate(x * 2, {{x, {3, 4, 5}}}), {6, 8, 10});
  check_close(tf::identity_n({x, tf::constant("text")})[1], "text");
  check_gradient([](const auto& in) { return tf::identity(tf::identity_n(in)[1]); },
                 {{1.0}, {2.0}});
  check_gradient([](const auto& in) { return tf::placeholder_with_default(in[0], {1}); }, {{1.0}});
  check_error([&] { tf::gradients(tf::apply_op("PreventGradient", {x}), x); }, {"prevented"});

  const auto checked =
      tf::control_dependencies({tf::Assert(tf::reduce_sum(x) < 5, {"too big:", x})});
  const auto y = tf::identity(x);
  check_close(y, {1, 2});
  check_error([&] { evaluate(y, {{x, {4, 4}}}); }, {"too big: [4. 4.]"});
}
