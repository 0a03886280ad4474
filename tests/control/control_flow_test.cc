// `check_close` runs each graph with its loops unrolled, where they can be, and as real loops.

#include "sluice/ops/control_flow.h"

#include "sluice/graph/build.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/gradients.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace tf::testing;
using tf::None;
using tf::Tensor;
using tf::Tensors;

namespace {

Tensor repeat(const tf::Input& times, const Tensor& initial,
              const std::function<Tensor(const Tensor&, const Tensor&)>& step) {
  return tf::while_loop([&](const Tensors& v) { return v[0] < times; },
                        [&](const Tensors& v) { return Tensors{v[0] + 1, step(v[0], v[1])}; },
                        {0, initial})[1];
}

// Finite differences, and the same gradient from a real loop.
void check_loop_gradient(const Function& function, const std::vector<tf::Array>& points) {
  check_gradient(function, points);
  Tensors xs;
  for (const tf::Array& point : points) xs.push_back(tf::constant(point));
  for (const Tensor& gradient : tf::gradients(function(xs), xs))
    check_close(gradient, evaluate(gradient), 1e-12);
}

}  // namespace

TEST_CASE("Only the chosen branch runs") {
  const auto flag = tf::placeholder(tf::bool_, {});
  const tf::Variable yes(0);
  const tf::Variable no(0);
  const auto count = tf::cond(
      flag, [&] { return tf::assign_add(yes, 1); }, [&] { return tf::assign_add(no, 10); });
  const auto effect =
      tf::cond(flag, [&] { return tf::assign(no, 0).op(); }, [] { return tf::no_op(); });
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  for (bool value : {true, false, true}) sess.run(count, {{flag, value}});
  check_close(sess.run(tf::stack({yes, no})), {2, 10});
  sess.run(effect, {{flag, false}});
  check_close(sess.run(no), 10);
  sess.run(effect, {{flag, true}});
  check_close(sess.run(no), 0);
  check_error([&] { tf::cond(flag, [] { return 1; }, [] { return 1.0; }); }, {"int32", "float32"});
}

TEST_CASE("A cond on a fed flag leaves one plan with nothing of the other branch") {
  const auto training = tf::placeholder(tf::bool_, {});
  const auto x = tf::placeholder(tf::float32, {None});
  const auto y = tf::cond(training, [&] { return tf::exp(x * 2); }, [&] { return x * 2; }) + 1;
  tf::Session sess;
  for (bool value : {true, false})
    CHECK(sess.profile({y}, {{training, value}, {x, {1, 2}}}).size() == 1);
}

TEST_CASE("Nested branches are differentiable") {
  const auto function = [](const Tensors& in) {
    return tf::cond(
        in[0] > 0,
        [&] {
          return tf::cond(in[1] > 0, [&] { return in[0] * in[1]; }, [&] { return tf::exp(in[1]); });
        },
        [&] { return in[0]; });
  };
  for (double a : {-1.5, 2.0}) {
    for (double b : {-0.5, 3.0}) check_gradient(function, {a, b});
  }
}

TEST_CASE("Loops count, nest and stop on data") {
  const auto [n, sum] = tf::while_loop(
      [](const Tensor& i, const Tensor&) { return i < 10; },
      [](const Tensor& i, const Tensor& s) { return std::tuple(i + 1, s + i); }, std::tuple(0, 0));
  check_close(sum, 45);
  check_close(repeat(0, sum, [](const Tensor&, const Tensor& s) { return s * 2; }), 45);
  check_close(repeat(3000, n, [](const Tensor&, const Tensor& s) { return s + 2; }), 6010);
  check_close(repeat(4, tf::constant(0),
                     [](const Tensor& i, const Tensor& s) {
                       return repeat(i, s,
                                     [&](const Tensor& j, const Tensor& t) { return t + i * j; });
                     }),
              11);

  const auto x = tf::placeholder(tf::float32, {});
  const auto is_small = [](const Tensors& v) { return v[0] < 100; };
  const auto doubled = [](const Tensors& v) { return Tensors{v[0] * 2}; };
  check_close(evaluate(tf::while_loop(is_small, doubled, {x})[0], {{x, 3}}), 192);
  check_close(
      evaluate(tf::while_loop(is_small, doubled, {x}, {.maximum_iterations = 2})[0], {{x, 3}}), 12);
}

TEST_CASE("A loop variable grows only under a shape invariant") {
  const auto is_short = [](const Tensors& v) { return tf::size(v[0]) < 4; };
  const auto append = [](const Tensors& v) {
    return Tensors{tf::concat({v[0], {tf::reduce_sum(v[0])}}, 0)};
  };
  check_close(
      tf::while_loop(is_short, append, {tf::constant({1})}, {.shape_invariants = {{None}}})[0],
      {1, 1, 2, 4});
  check_error([&] { tf::while_loop(is_short, append, {tf::constant({1})}); },
              {"[1]", "[2]", "shape_invariants"});
}

TEST_CASE("A tensor of a loop's body can't be used outside it") {
  Tensor inside;
  const auto result =
      repeat(2, tf::constant(1), [&](const Tensor&, const Tensor& x) { return inside = x * 2; });
  check_error([&] { inside + result; }, {"inside the loop"});
  check_error([&] { evaluate(inside); }, {"inside the loop"});
}

TEST_CASE("A loop that is imported without a scope stays apart from others of its name") {
  const auto times_eight = [](const Tensor& x) {
    return repeat(3, x, [](const Tensor&, const Tensor& y) { return y * 2; });
  };
  const Tensor original = times_eight(tf::constant(1));
  const tf::GraphDef graph_def = tf::as_graph_def();
  const auto imported = [&]() -> Tensor {
    return tf::import_graph_def(graph_def, {.return_elements = {original.name()}, .name = ""})[0];
  };
  check_close(original + imported(), 16);
  tf::reset_default_graph();
  check_close(times_eight(imported()), 64);
}

TEST_CASE("Each iteration sees the writes of those before it") {
  const tf::Variable total(1);
  const auto last_seen = repeat(4, tf::constant(0), [&](const Tensor&, const Tensor&) {
    const auto seen = total + 0;
    const auto after = tf::control_dependencies({tf::assign(total, total * 2)});
    return tf::identity(seen);
  });
  check_close(last_seen, 8);
  check_close(total + 0 * last_seen, 16);
}

TEST_CASE("A training step runs inside a loop") {
  const tf::Variable w(8.0);
  const auto steps = repeat(3, tf::constant(0), [&](const Tensor& i, const Tensor&) {
    const auto after =
        tf::control_dependencies({tf::train::GradientDescentOptimizer(0.25).minimize(w * w)});
    return i + 1;
  });
  check_close(w + 0 * tf::to_float(steps), 1);
}

TEST_CASE("An endless loop ends at the time limit") {
  const auto forever = tf::while_loop([](const Tensors& v) { return v[0] > 0; },
                                      [](const Tensors& v) { return v; }, {1})[0];
  CHECK_THROWS_AS(tf::Session({.operation_timeout_in_ms = 20}).run(forever),
                  tf::errors::DeadlineExceededError);
}

TEST_CASE("Tensor arrays are written once and read in any order") {
  const auto array = tf::TensorArray(tf::float32, {.size = 3}).write(2, {5, 6}).write(0, {1, 2});
  check_close(array.read(2), {5, 6});
  check_close(array.stack(), {{1, 2}, {0, 0}, {5, 6}});
  check_close(tf::TensorArray(tf::int32, {.dynamic_size = true}).scatter({3, 1}, {7, 8}).size(), 4);
  check_error([&] { evaluate(array.write(0, {1, 2}).stack()); }, {"element 0", "twice"});
  check_error([&] { evaluate(array.read(3)); }, {"element 3", "size 3"});
  const auto index = tf::placeholder(tf::int32, {});
  check_close(evaluate(array.read(index + 1), {{index, 1}}), {5, 6});
  check_close(tf::map_fn([](const Tensor& row) { return tf::reduce_sum(row); }, {{1, 2}, {3, 4}}),
              {3, 7});
  check_close(tf::scan([](const Tensor& a, const Tensor& x) { return a * x; }, {2, 3, 4}, 1),
              {2, 6, 24});
}

TEST_CASE("A tensor array is split into and concatenated from pieces of any length") {
  const auto pieces_of = [](const Tensor& rows) {
    const tf::Operation array = tf::add_op("TensorArrayV3", {3}, {{"dtype", rows.dtype()}});
    const Tensor flow =
        tf::apply_op("TensorArraySplitV3", {array.output(0), rows, {1, 0, 2}, array.output(1)});
    return tf::add_op("TensorArrayConcatV3", {array.output(0), flow}, {{"dtype", rows.dtype()}});
  };
  const tf::Operation joined = pieces_of(tf::constant({4, 5, 6}));
  check_close(joined.output(0), {4, 5, 6});
  check_close(joined.output(1), {1, 0, 2});
  check_gradient([&](const auto& x) { return pieces_of(x[0] * x[0]).output(0); },
                 {random_array(tf::float64, {3, 2})});
}

TEST_CASE("Loops are differentiable") {
  const tf::Array square = random_array(tf::float64, {2, 2}, 1);
  const tf::Array rows = random_array(tf::float64, {3, 2}, 2);
  SECTION("in their variables and invariants") {
    check_loop_gradient(
        [](const Tensors& in) {
          return repeat(3, in[0], [&](const Tensor&, const Tensor& h) {
            return tf::tanh(tf::matmul(h, in[1]));
          });
        },
        {rows, square});
  }
  SECTION("through tensor arrays") {
    check_loop_gradient(
        [](const Tensors& in) {
          return tf::scan(
              [](const Tensor& state, const Tensor& row) { return tf::sin(state * row) + row; },
              in[0], in[1][0]);
        },
        {rows, square});
  }
  SECTION("when the data decides how long they run") {
    check_loop_gradient(
        [](const Tensors& in) {
          return tf::while_loop([](const Tensors& v) { return v[0] < 20; },
                                [&](const Tensors& v) { return Tensors{v[0] * in[1]}; },
                                {in[0]})[0];
        },
        {1.5, 1.7});
  }
  SECTION("with branches inside, and inside a branch") {
    check_loop_gradient(
        [](const Tensors& in) {
          const auto step = [&](const Tensor& i, const Tensor& x) {
            return tf::cond(
                tf::equal(i % 2, 0), [&] { return tf::exp(x) * in[1]; },
                [&] { return tf::sin(x * x); });
          };
          return tf::cond(
              in[1] > 0, [&] { return repeat(4, in[0], step); }, [&] { return in[0] * in[1]; });
        },
        {0.3, GENERATE(-0.7, 0.7)});
  }
  SECTION("when nested") {
    check_loop_gradient(
        [](const Tensors& in) {
          return repeat(3, in[0], [&](const Tensor& i, const Tensor& x) {
            return repeat(i + 1, tf::cos(x),
                          [&](const Tensor&, const Tensor& y) { return tf::sin(y * in[1]) + x; });
          });
        },
        {0.3, 0.8});
  }
  SECTION("twice") {
    check_loop_gradient(
        [](const Tensors& in) {
          return tf::gradients(
              repeat(3, in[0], [](const Tensor&, const Tensor& x) { return tf::sin(x) * x; }),
              in[0])[0];
        },
        {1.3});
  }
}

TEST_CASE("The gradient of a loop sees the random numbers that the loop drew") {
  const auto x = tf::constant(1.0);
  const auto product =
      repeat(3, x, [](const Tensor&, const Tensor& y) { return y * tf::random_uniform({}); });
  check_close(tf::gradients(product, x)[0] / product, 1);
}
