#include "sluice/graph/gradients.h"

#include "sluice/graph/build.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/basic.h"
#include "support/testing.h"

using namespace sluice::testing;
using tf::Array;
using Tensors = std::vector<tf::Tensor>;

namespace {

/// Checks the gradient, and then the gradient of that. Squaring makes the gradient that comes back
/// depend on the inputs, so that both operands of a gradient op are differentiated.
void check_two_derivatives(const Function& function, const std::vector<Array>& points) {
  check_gradient(function, points);
  check_gradient([&](const Tensors& x) { return tf::gradients(tf::square(function(x)), x)[0]; },
                 points, 1e-5);
}

Function op_called(const std::string& op) {
  return [op](const Tensors& x) { return tf::apply_op(op, {x.begin(), x.end()}); };
}

}  // namespace

TEST_CASE("functions of one number have two derivatives") {
  const Array both_signs{-0.8, -0.3, 0.2, 0.7};
  for (const char* op : {"Neg",   "Abs",  "Sign",      "Square",   "Reciprocal", "Exp",     "Expm1",
                         "Log1p", "Sin",  "Cos",       "Tan",      "Asin",       "Acos",    "Atan",
                         "Sinh",  "Cosh", "Tanh",      "Erf",      "Erfc",       "Sigmoid", "Relu",
                         "Elu",   "Selu", "LeakyRelu", "Softplus", "Softsign"}) {
    INFO(op);
    check_two_derivatives(op_called(op), {both_signs});
  }
  for (const char* op : {"Sqrt", "Rsqrt", "Log", "Relu6"}) {
    INFO(op);
    check_two_derivatives(op_called(op), {Array{0.4, 1.5, 7.0}});
  }
  check_two_derivatives([](const Tensors& x) { return tf::nn::leaky_relu(x[0], 0.5); },
                        {both_signs});
  check_two_derivatives([](const Tensors& x) { return tf::nn::swish(x[0]); }, {both_signs});
  check_two_derivatives([](const Tensors& x) { return tf::log_sigmoid(x[0]); }, {both_signs});
  check_two_derivatives([](const Tensors& x) { return tf::check_numerics(x[0], "x"); },
                        {both_signs});
}

TEST_CASE("functions of two numbers have two derivatives, through broadcasting") {
  const Array column = Array{0.7, 1.9}.reshape({2, 1});
  const Array row{0.5, 1.2, 2.3};
  for (const char* op : {"Add", "AddV2", "Sub", "Mul", "MulNoNan", "RealDiv", "Div", "DivNoNan",
                         "FloorMod", "Pow", "SquaredDifference", "Maximum", "Minimum", "Atan2"}) {
    INFO(op);
    check_two_derivatives(op_called(op), {column, row});
  }
}

TEST_CASE("sums and selections have two derivatives") {
  const Array a = random_array(tf::float64, {2, 3}, 1);
  const Array b = random_array(tf::float64, {2, 3}, 2);
  check_two_derivatives([](const Tensors& x) { return tf::add_n({x[0], x[1], x[0]}); }, {a, b});
  check_two_derivatives(op_called("BiasAdd"), {a, b[0]});
  check_two_derivatives([](const Tensors& x) { return tf::where(x[0] > x[1], x[0], x[1]); },
                        {a, b});
  check_two_derivatives([](const Tensors& x) { return tf::where({true, false}, x[0], x[1]); },
                        {a, b});
  check_two_derivatives([](const Tensors& x) { return tf::where_v2(x[0] > 0, x[0], x[1]); },
                        {a, b[0]});
  check_two_derivatives([](const Tensors& x) { return tf::clip_by_value(x[0], -0.5, 0.5); }, {a});
}

TEST_CASE("gradients at ties and edges are TensorFlow's") {
  const auto x = tf::constant({-2.0, 0.0, 2.0});
  const auto y = tf::constant({2.0, 2.0, 2.0});
  const auto of_maximum = tf::gradients(tf::maximum(x, y), {x, y});
  check_close(of_maximum[0], {0, 0, 1});
  check_close(of_maximum[1], {1, 1, 0});
  const auto of_power = tf::gradients(tf::pow(x, y), {x, y});
  check_close(of_power[0], {-4, 0, 4});
  check_close(of_power[1], {0.0, 0.0, 2.7725887});
  check_close(tf::gradients(tf::nn::relu(x), x)[0], {0, 0, 1});
  check_close(tf::gradients(tf::div_no_nan(y, x), x)[0], {-0.5, 0.0, -0.5});

  const tf::Tensor through_cast = tf::gradients(tf::square(tf::to_double(x)), x)[0];
  CHECK(through_cast.dtype() == tf::float32);
  check_close(through_cast, {-4, 0, 4});
  CHECK_FALSE(tf::gradients(tf::to_float(tf::to_int32(x)), x)[0]);
  CHECK_FALSE(tf::gradients(tf::floor(x), x)[0]);
}
