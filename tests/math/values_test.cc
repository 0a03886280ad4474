#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <random>

#include "sluice/graph/build.h"
#include "sluice/graph/kernel.h"
#include "sluice/graph/op_def.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "support/testing.h"

using namespace sluice::testing;
using tf::Array;

namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Array run(const std::string& op, const std::vector<Array>& inputs, const tf::Attrs& attrs = {}) {
  return tf::evaluate_op(tf::get_op(op), inputs, attrs)[0];
}

/// Floats of every size and both signs, and the values at which functions tend to go wrong. Their
/// number is odd, so that there is a tail on every instruction set.
Array awkward_floats() {
  std::vector<double> values{0, -0.0, kInf, -kInf, kNan, 3e38, -3e38, 88.5, 89, -87.2, -104, -1, 1};
  for (int half = -14; half < 14; ++half) values.push_back(half / 2.0);
  for (int quarter = 1; quarter < 6000; quarter += 100) {
    values.push_back(quarter * std::numbers::pi / 2);
  }
  for (const double x : random_array(tf::float64, {400}, 1, -85, 85).to_vector<double>()) {
    values.insert(values.end(), {x, x / 20, std::exp(x), -std::exp(x)});
  }
  return Array(values).astype(tf::float32);
}

/// Those, and float64's own limits and digits.
Array awkward_doubles() {
  std::vector<double> values = awkward_floats().to_vector<double>();
  values.insert(values.end(),
                {1e308, -1e308, 1e-300, 709.7, 710, 710.4, -708, -746, 1 - 1e-12, 39});
  for (const double x : random_array(tf::float64, {400}, 2, -700, 700).to_vector<double>()) {
    values.insert(values.end(), {x, x / 35, x / 700, std::exp(x)});
  }
  return values;
}

/// How many elements are off by more than `units` in the last place.
int count_wrong(const Array& actual, const std::vector<double>& expected, double units) {
  const std::vector<double> got = actual.astype(tf::float64).to_vector<double>();
  int wrong = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double want =
        actual.dtype() == tf::float32 ? static_cast<float>(expected[i]) : expected[i];
    const double allowed = actual.dtype() == tf::float32
                               ? units * 0x1p-23 * std::abs(want) + 0x1p-126
                               : units * 0x1p-52 * std::abs(want) + 0x1p-1022;
    const bool is_right = std::isnan(want)   ? std::isnan(got[i])
                          : std::isinf(want) ? got[i] == want
                                             : std::abs(got[i] - want) <= allowed;
    if (!is_right && wrong++ == 0)
      UNSCOPED_INFO("element " << i << ": " << got[i] << ", not " << want);
  }
  return wrong;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

#define OF_X(result) [](double x) -> double { return result; }
#define OF_XY(result) [](double x, double y) -> double { return result; }

TEST_CASE("functions of one number agree with the C library on each instruction set") {
  const std::pair<const char*, double (*)(double)> references[] = {
      {"Neg", OF_X(-x)},
      {"Abs", OF_X(std::abs(x))},
      {"Sign", OF_X((x > 0) - (x < 0))},
      {"Square", OF_X((x * x))},
      {"Sqrt", OF_X(std::sqrt(x))},
      {"Rsqrt", OF_X(1 / std::sqrt(x))},
      {"Reciprocal", OF_X(1 / x)},
      {"Floor", OF_X(std::floor(x))},
      {"Ceil", OF_X(std::ceil(x))},
      {"Round", OF_X(std::rint(x))},
      {"Rint", OF_X(std::rint(x))},
      {"Exp", OF_X(std::exp(x))},
      {"Expm1", OF_X(std::expm1(x))},
      {"Log", OF_X(std::log(x))},
      {"Log1p", OF_X(std::log1p(x))},
      {"Sin", OF_X(std::sin(x))},
      {"Cos", OF_X(std::cos(x))},
      {"Tan", OF_X(std::tan(x))},
      {"Asin", OF_X(std::asin(x))},
      {"Acos", OF_X(std::acos(x))},
      {"Atan", OF_X(std::atan(x))},
      {"Sinh", OF_X(std::sinh(x))},
      {"Cosh", OF_X(std::cosh(x))},
      {"Tanh", OF_X(std::tanh(x))},
      {"Erf", OF_X(std::erf(x))},
      {"Erfc", OF_X(std::erfc(x))},
      {"Sigmoid", OF_X(logistic(x))},
      {"Relu", OF_X(x < 0 ? 0 : x)},
      {"Relu6", OF_X(x < 0 ? 0 : (x > 6 ? 6 : x))},
      {"LeakyRelu", OF_X(x < 0 ? x * double{0.2F} : x)},
      {"Elu", OF_X(x < 0 ? std::expm1(x) : x)},
      {"Selu", OF_X(1.0507009873554805 * (x < 0 ? 1.6732632423543772 * std::expm1(x) : x))},
      {"Softplus", OF_X(x > 40 ? x : std::log1p(std::exp(x)))},
      {"Softsign", OF_X(x / (1 + std::abs(x)))},
      {"IsNan", OF_X(std::isnan(x))},
      {"IsInf", OF_X(std::isinf(x))},
      {"IsFinite", OF_X(std::isfinite(x))},
  };
  for (const Array& points : {awkward_floats(), awkward_doubles()}) {
    for (const auto& row : references) {
      std::vector<double> expected = points.to_vector<double>();
      for (double& x : expected) x = row.second(x);
      INFO(row.first << " on " << points.dtype());
      on_each_instruction_set(
          [&] { CHECK(count_wrong(run(row.first, {points}), expected, 3) == 0); });
    }
  }
}

TEST_CASE("functions of two numbers agree with plain arithmetic on each instruction set") {
  const std::pair<const char*, double (*)(double, double)> references[] = {
      {"Add", OF_XY(x + y)},
      {"AddV2", OF_XY(x + y)},
      {"Sub", OF_XY(x - y)},
      {"Mul", OF_XY((x * y))},
      {"MulNoNan", OF_XY(y == 0 ? 0 : x * y)},
      {"RealDiv", OF_XY(x / y)},
      {"Div", OF_XY(x / y)},
      {"DivNoNan", OF_XY(y == 0 ? 0 : x / y)},
      {"FloorDiv", OF_XY(std::floor(x / y))},
      {"Mod", OF_XY(std::fmod(x, y))},
      {"Pow", OF_XY(std::pow(x, y))},
      {"Atan2", OF_XY(std::atan2(x, y))},
      {"SquaredDifference", OF_XY((x - y) * (x - y))},
      {"Maximum", OF_XY(std::isunordered(x, y) ? kNan : std::fmax(x, y))},
      {"Minimum", OF_XY(std::isunordered(x, y) ? kNan : std::fmin(x, y))},
      {"Equal", OF_XY(x == y)},
      {"NotEqual", OF_XY(x != y)},
      {"Less", OF_XY(x < y)},
      {"LessEqual", OF_XY(x <= y)},
      {"Greater", OF_XY(x > y)},
      {"GreaterEqual", OF_XY(x >= y)},
      {"SqrtGrad", OF_XY(y / (2 * x))},
      {"RsqrtGrad", OF_XY(-y * std::pow(x, 3) / 2)},
      {"ReciprocalGrad", OF_XY(-y * x * x)},
      {"TanhGrad", OF_XY((1 - x * x) * y)},
      {"SigmoidGrad", OF_XY((1 - x) * x * y)},
      {"ReluGrad", OF_XY(y > 0 ? x : 0)},
      {"Relu6Grad", OF_XY(y > 0 && y < 6 ? x : 0)},
      {"LeakyReluGrad", OF_XY(y > 0 ? x : x * double{0.2F})},
      {"EluGrad", OF_XY(y < 0 ? x * (y + 1) : x)},
      {"SeluGrad", OF_XY((y < 0 ? y + 1.7580993408473768 : 1.0507009873554805) * x)},
      {"SoftplusGrad", OF_XY(logistic(y) * x)},
      {"SoftsignGrad", OF_XY(x / std::pow(1 + std::abs(y), 2))},
  };
  const std::vector<double> values{-kInf, -7,  -2.5, -2, -1, -0.25, -0.0,
                                   0,     0.5, 1,    3,  6,  kInf,  kNan};
  std::vector<double> xs;
  std::vector<double> ys;
  for (const double x : values) {
    xs.insert(xs.end(), values.size(), x);
    ys.insert(ys.end(), values.begin(), values.end());
  }
  for (const auto& row : references) {
    std::vector<double> expected(xs.size());
    for (size_t i = 0; i < xs.size(); ++i) expected[i] = row.second(xs[i], ys[i]);
    INFO(row.first);
    const std::vector<Array> floats{Array(xs).astype(tf::float32), Array(ys).astype(tf::float32)};
    on_each_instruction_set([&] {
      CHECK(count_wrong(run(row.first, floats), expected, 3) == 0);
      CHECK(count_wrong(run(row.first, {xs, ys}), expected, 3) == 0);
    });
  }
}

TEST_CASE("powers, remainders and angles are right for operands of any size") {
  const std::pair<const char*, double (*)(double, double)> references[] = {
      {"Pow", OF_XY(std::pow(x, y))},
      {"Mod", OF_XY(std::fmod(x, y))},
      {"Atan2", OF_XY(std::atan2(x, y))}};
  const Array modest = random_array(tf::float32, {awkward_floats().size()}, 3, -9, 9);
  for (const Array& x : {awkward_floats(), run("Exp", {run("Abs", {modest})})}) {
    for (const Array& y : {modest, run("Round", {modest})}) {
      for (const auto& row : references) {
        std::vector<double> expected = x.to_vector<double>();
        std::ranges::transform(expected, y.to_vector<double>(), expected.begin(), row.second);
        INFO(row.first);
        on_each_instruction_set(
            [&] { CHECK(count_wrong(run(row.first, {x, y}), expected, 2) == 0); });
      }
    }
  }
}

TEST_CASE("remainders are exact, whatever the operands' sizes") {
  const Array y = random_array(tf::float64, {640}, 1, -9, 9);
  std::vector<double> x = y.to_vector<double>();
  std::vector<double> expected = x;
  for (int i = 0; i < 640; ++i) {
    // Multiples of `y` and their neighbours, for which the rounded quotient is most often wrong.
    x[i] = std::nextafter(x[i] * std::floor(std::pow(1.07, i)), i % 2 == 0 ? kInf : -kInf);
    expected[i] = std::fmod(x[i], expected[i]);
  }
  on_each_instruction_set([&] { CHECK(count_wrong(run("Mod", {x, y}), expected, 0) == 0); });

  // Here the rounded quotient overshoots by a denormal, which a run flushes.
  const auto tiny = tf::placeholder(tf::float32);
  const Array rests =
      evaluate(tf::mod(tiny, 1.09894827e-33F), {{tiny, std::vector(64, 3.2968447e-33F)}});
  CHECK(rests[0].item<float>() == std::fmod(3.2968447e-33F, 1.09894827e-33F));
}

TEST_CASE("sines stay accurate near multiples of a right angle, however many") {
  const tf::DType dtype = GENERATE(tf::float32, tf::float64);
  std::vector<double> angles(1500);
  for (int i = 0; i < 1500; ++i) angles[i] = std::floor(std::pow(1.01, i)) * std::numbers::pi / 2;
  const Array x = Array(angles).astype(dtype);
  std::vector<double> expected = x.to_vector<double>();
  for (double& angle : expected) angle = std::sin(angle);
  on_each_instruction_set([&] { CHECK(count_wrong(run("Sin", {x}), expected, 3) == 0); });
}

TEST_CASE("long rows of integers of any size divide exactly") {
  const tf::DType dtype = GENERATE(tf::int32, tf::int64, tf::uint8);
  const int bits = 8 * static_cast<int>(dtype.size());
  std::mt19937_64 random(1);
  std::vector<int64_t> xs;
  std::vector<int64_t> ys;
  for (int i = 0; i < 70 * bits; ++i) {
    xs.push_back(static_cast<int64_t>(random()) >> (63 - i / 70));
    ys.push_back(static_cast<int64_t>(random()) >> (63 - random() % (i / 70 + 1)) | 1);
  }
  const Array x = Array(xs).astype(dtype);
  const Array y = Array(ys).astype(dtype);
  xs = x.to_vector<int64_t>();
  ys = y.to_vector<int64_t>();
  std::map<std::string, std::vector<int64_t>> expected;
  for (size_t i = 0; i < xs.size(); ++i) {
    const auto [quotient, rest] = std::div(xs[i], ys[i]);
    const bool rounded_up = rest != 0 && (rest < 0) != (ys[i] < 0);
    expected["Div"].push_back(quotient);
    expected["Mod"].push_back(rest);
    expected["FloorDiv"].push_back(rounded_up ? quotient - 1 : quotient);
    expected["FloorMod"].push_back(rounded_up ? rest + ys[i] : rest);
  }
  on_each_instruction_set([&] {
    for (const auto& [op, results] : expected) {
      INFO(op);
      CHECK(identical(run(op, {x, y}), Array(results).astype(dtype)));
    }
    check_error([&] { run("Div", {y, run("Sub", {y, y})}); }, {"zero"});
  });
}

TEST_CASE("long rows of integers and bools agree with their float64 twins") {
  const tf::DType dtype = GENERATE(tf::int32, tf::int64, tf::uint8);
  const Array a = random_array(dtype, {150}, 1, 0, 15);
  const Array b = random_array(dtype, {150}, 2, 0, 15);
  on_each_instruction_set([&] {
    for (const char* op : {"Add", "Mul", "Maximum", "Less", "Equal"}) {
      check_close(run(op, {a, b}), run(op, {a.astype(tf::float64), b.astype(tf::float64)}), 0);
    }
    const Array is_less = run("Less", {a, b});
    check_close(run("LogicalOr", {is_less, run("Equal", {a, b})}), run("LessEqual", {a, b}), 0);
    check_close(run("SelectV2", {is_less, b, a}), run("Maximum", {a, b}), 0);
    check_close(run("AddN", {a, b}), run("Add", {a, b}), 0);
    check_close(run("Cast", {a.astype(tf::float32)}, {{"DstT", dtype}}), a, 0);
  });
}

TEST_CASE("casts, selections and sums are right at every length on each instruction set") {
  on_each_instruction_set([] {
    for (const int64_t n : {1, 3, 4, 15, 16, 17, 64, 87}) {
      const Array a = random_array(tf::float32, {n}, 1);
      const Array b = random_array(tf::float32, {n}, 2);
      const Array is_less = run("Less", {a, b});
      check_close(run("SelectV2", {is_less, b, a}), run("Maximum", {a, b}), 0);
      check_close(run("AddN", {a, b, a}), run("Add", {run("Add", {a, b}), a}), 0);
      const Array pixels = random_array(tf::float32, {n}, 3, 0, 255).astype(tf::uint8);
      for (const Array& bytes : {is_less, pixels}) {
        CHECK(identical(run("Cast", {bytes}, {{"DstT", tf::float32}}), bytes.astype(tf::float32)));
      }
    }
  });
}

TEST_CASE("operands broadcast at every width on each instruction set") {
  const auto check = [](tf::DType dtype, const tf::Shape& left, const tf::Shape& right) {
    const Array a = random_array(dtype, left, 1, 0, 100);
    const Array b = random_array(dtype, right, 2, 0, 100);
    const tf::Shape shape = tf::broadcast_shapes(left, right);
    const auto stretched = [&](const Array& array) {
      return run("BroadcastTo", {array, shape.as_list()});
    };
    INFO(dtype << left << right);
    CHECK(identical(run("Sub", {a, b}), run("Sub", {stretched(a), stretched(b)})));
  };
  on_each_instruction_set([&] {
    for (const int64_t width : {1, 4, 10, 33, 515, 2200}) {
      const int64_t rows = 3 + 2500 / width;
      for (const tf::DType dtype : {tf::float32, tf::float64, tf::uint8}) {
        check(dtype, {rows, width}, {});
        check(dtype, {rows, width}, {width});
        check(dtype, {rows, 1}, {1, width});
      }
      check(tf::float32, {3, 1, width}, {7, 1});
      check(tf::float32, {2, 3, 5, width}, {3, 1, width});
    }
  });
}

TEST_CASE("integers divide as in Python, wrap on overflow and refuse what has no result") {
  const Array x{7, -7, 7, -7};
  const Array y{2, 2, -2, -2};
  check_close(tf::floordiv(x, y), {3, -4, -4, 3});
  check_close(tf::div(x, y), {3, -4, -4, 3});
  check_close(tf::realdiv(x, y), {3, -3, -3, 3});
  check_close(run("TruncateDiv", {x, y}), {3, -3, -3, 3});
  check_close(run("TruncateMod", {x, y}), {1, -1, 1, -1});
  check_close(tf::constant(x) % y, {1, 1, -1, -1});
  check_close(tf::mod({5.5, -5.5}, 2), {1.5, 0.5});
  check_close(tf::constant(x) / y, {3.5, -3.5, -3.5, 3.5});
  CHECK((tf::constant(x) / 2).dtype() == tf::float64);
  CHECK((tf::constant(200, tf::uint8) / 255).dtype() == tf::float32);
  check_close(tf::pow(x, {0, 1, 2, 5}), {1, -7, 49, -16807});
  check_close(tf::abs(x) + tf::sign(x) + tf::nn::relu6(x), {14, 6, 14, 6});

  const int32_t lowest = std::numeric_limits<int32_t>::min();
  check_close(tf::floordiv(lowest, -1), lowest, 0);
  check_close(tf::floormod(lowest, -1), 0, 0);
  check_close(tf::floordiv(tf::fill({70}, lowest), -1), std::vector(70, lowest), 0);
  check_close(tf::constant(lowest) - 1, std::numeric_limits<int32_t>::max(), 0);
  check_close(tf::constant(200, tf::uint8) * 2, 144, 0);

  const auto fed = tf::placeholder(tf::int32, {});
  const auto run_with_zero = [&](const tf::Tensor& y) { evaluate(y + 1, {{fed, 0}}); };
  check_error([&] { run_with_zero(tf::floordiv(1, fed + fed, "ratio")); }, {"ratio", "zero"});
  check_error([&] { run_with_zero(1 % fed); }, {"zero"});
  check_error([&] { run_with_zero(tf::pow(2, fed - 1)); }, {"negative"});
}

TEST_CASE("casts truncate, and go between every pair of dtypes") {
  const Array floats{-1.9, 0.0, 0.5, 300.0};
  check_close(tf::to_int32(floats), {-1, 0, 0, 300});
  check_close(tf::cast(floats, tf::uint8), {255, 0, 0, 44});
  check_close(tf::cast(floats, tf::bool_), {true, false, true, true});
  check_close(tf::to_int32(Array{kNan, 3e10}), {-2147483648.0, -2147483648.0}, 0);
  check_close(tf::to_double(0.1), 0.1, 0);
  const tf::DType dtypes[] = {tf::float32, tf::float64, tf::int32, tf::int64, tf::uint8, tf::bool_};
  for (const tf::DType from : dtypes) {
    for (const tf::DType to : dtypes) {
      const Array bits{0, 1, 1};
      CHECK(identical(run("Cast", {bits.astype(from)}, {{"DstT", to}}), bits.astype(to)));
    }
  }
  const auto x = tf::constant(1.5);
  CHECK(tf::to_float(x) == x);
  check_error([&] { tf::cast(x, tf::string); }, {"float32", "string"});
}

TEST_CASE("logic, selection and clipping") {
  const auto a = tf::constant({true, true, false, false});
  const auto b = tf::constant({true, false, true, false});
  check_close(a & b, {true, false, false, false});
  check_close(a | b, {true, true, true, false});
  check_close(a ^ b, {false, true, true, false});
  check_close(~a, {false, false, true, true});
  check_close(tf::equal({"cat", "dog"}, "dog"), {false, true});

  const auto m = tf::constant({{1, 2}, {3, 4}});
  check_close(tf::where(m > 2, m, -m), {{-1, -2}, {3, 4}});
  check_close(tf::where(false, m, -m), {{-1, -2}, {-3, -4}});
  check_close(tf::where({true, false}, m, -m), {{1, 2}, {-3, -4}});
  check_close(tf::where_v2({true, false}, m, 0), {{1, 0}, {3, 0}});
  check_close(tf::clip_by_value(m, 2, 3), {{2, 2}, {3, 3}});
  check_close(tf::add_n({m, m, tf::ones_like(m), tf::zeros_like(m)}), {{3, 5}, {7, 9}});
  check_close(tf::apply_op("OnesLike", {m}) + tf::apply_op("ZerosLike", {m}), {{1, 1}, {1, 1}});
  check_close(tf::nn::bias_add(m, {10, 20}), {{11, 22}, {13, 24}});
  check_close(tf::nn::leaky_relu({-2, 2}, 0.25), {-0.5, 2.0});
  check_close(tf::nn::leaky_relu({-2, 2}, 3), {-2, 6});
  check_close(tf::log_sigmoid({-200.0, 0.0}), {-200.0, -std::numbers::ln2});
}

TEST_CASE("operators make TensorFlow's names, and keep what is known of shapes") {
  tf::Tensor x = tf::placeholder(tf::float32, {tf::None, 3});
  CHECK((x + 1).name() == "add:0");
  CHECK((x + 1).op().inputs()[1].name() == "add_1/y:0");
  CHECK((2 * x).name() == "mul:0");
  CHECK((x / 2).name() == "truediv:0");
  CHECK(tf::clip_by_value(x, 0, 1).name() == "clip_by_value:0");
  CHECK(tf::to_int32(x).name() == "ToInt32:0");
  CHECK((x < tf::placeholder(tf::float32, {5, 1, 1})).shape() == tf::Shape{5, tf::None, 3});
  CHECK(tf::where(tf::placeholder(tf::bool_, {4}), x, x).shape() == tf::Shape{4, 3});
  CHECK(tf::nn::bias_add(tf::placeholder(tf::float32, {2, tf::None}), {1, 2}).shape() ==
        tf::Shape{2, 2});
  x -= 1;
  CHECK(x.name() == "sub:0");
}

TEST_CASE("mistakes are named") {
  const auto x = tf::placeholder(tf::float32, {2, 3});
  const auto v = tf::placeholder(tf::float32, {2});
  check_error([&] { x + v; }, {"[2,3]", "[2]"});
  check_error([&] { tf::to_int32(x) / x; }, {"int32", "float32"});
  check_error([&] { tf::exp(tf::to_int32(x)); }, {"int32"});
  check_error([&] { tf::add_n({x, v}); }, {"[2,3]", "[2]"});
  check_error([&] { tf::nn::bias_add(x, v); }, {"bias", "[2,3]", "[2]"});
  check_error([&] { tf::where({true, false, true}, x, x); }, {"condition", "[3]", "[2,3]"});
  check_error(
      [&] { tf::apply_op("BiasAdd", {tf::zeros({1, 2, 2, 2}), v}, {{"data_format", "NCHW"}}); },
      {"NCHW"});
  const auto checked = tf::check_numerics(1 / v, "the inverse");
  check_close(evaluate(checked, {{v, Array{1, 2}}}), {1.0, 0.5});
  check_error([&] { evaluate(checked, {{v, Array{1, 0}}}); }, {"the inverse", "Inf"});
}
