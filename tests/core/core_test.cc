#include <atomic>
#include <cmath>
#include <limits>
#include <thread>

#include "sluice/core/cpu.h"
#include "sluice/core/workers.h"
#include "support/testing.h"

using namespace tf::testing;
using tf::Array;
using tf::cat;
using tf::None;
using tf::Shape;

TEST_CASE("Partial shapes merge and broadcast") {
  CHECK(Shape{None, 3}.merge_with({2, None}) == Shape{2, 3});
  CHECK(Shape::unknown().merge_with({2}) == Shape{2});
  CHECK(Shape{2, 3}.most_specific_compatible_shape({2, 4}) == Shape{2, None});
  CHECK(tf::broadcast_shapes({None, 1, 4}, {3, None}) == Shape{None, 3, 4});
  CHECK(tf::broadcast_shapes({1, None, 0}, {None, 0, 1}) == Shape{None, 0, 0});
  CHECK(cat(Shape{None, 784}, Shape{}, Shape::unknown()) == "[?,784][]<unknown>");
  check_error([] { Shape{2, 3}.merge_with({2, 4}); }, {"[2,3]", "[2,4]"});
  check_error([] { tf::broadcast_shapes({0}, {2}); }, {"[0]", "[2]"});
  check_error([] { Shape::of_rank(13); }, {"13", "limit"});
  check_error([] { Shape{1LL << 40, 1LL << 40}.num_elements(); }, {"too large"});
}

TEST_CASE("Arrays share, copy and slice their elements") {
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  const Array wrapped = Array::wrap(memory.data(), {3, 2});
  const Array copied = wrapped.copy();
  memory[4] = 50;
  check_close(wrapped[-1], {50, 6});
  check_close(copied.slice(1), {{3, 4}, {5, 6}});
  CHECK(copied.reshape({-1, 3}).shape() == Shape{2, 3});
  CHECK(copied.to_vector<int>() == std::vector{1, 2, 3, 4, 5, 6});
  CHECK(Array({1, 2.5}).dtype() == tf::float64);
  CHECK(Array({"a", "bc"})[1].item<std::string>() == "bc");
  check_error([&] { copied.reshape({4, -1}); }, {"[3,2]", "[4,?]"});
  check_error([&] { copied.item<float>(); }, {"one element"});
  check_error([] { Array({{1, 2}, {3}}); }, {"[2]", "[1]"});
  check_error([] { Array::empty(tf::float32, {1 << 20, 1 << 20}); }, {"limit"});
}

TEST_CASE("Conversion refuses to truncate or wrap") {
  check_close(Array({0, 255}).convert(tf::uint8), {0, 255});
  CHECK(Array(0.1).convert(tf::float32).item<float>() == 0.1F);
  CHECK(Array(int64_t{1} << 53 | 1).item<int64_t>() == (int64_t{1} << 53 | 1));
  check_close(Array(2.9).astype(tf::int32), 2);
  check_error([] { Array(0.9).convert(tf::uint8); }, {"0.9", "uint8"});
  check_error([] { Array(300).convert(tf::uint8); }, {"300", "uint8"});
  check_error([] { Array(2).convert(tf::bool_); }, {"2", "bool"});
  check_error([] { Array(std::nan("")).convert(tf::int32); }, {"nan"});
  check_error([] { Array(1e300).convert(tf::float32); }, {"1e+300"});
}

TEST_CASE("Arrays print as NumPy's do") {
  CHECK(cat(Array(5.0F), " ", Array(7), " ", Array(true), " ", Array("hi")) == "5.0 7 True hi");
  CHECK(cat(Array({{1, -20}, {3, 4}})) == "[[  1 -20]\n [  3   4]]");
  CHECK(cat(Array({1.0F, 2.5F, -0.125F})) == "[ 1.     2.5   -0.125]");
  CHECK(cat(Array({1.0 / 3, 1.0})) == "[0.33333333 1.        ]");
  CHECK(cat(Array({1e-5, 1.5})) == "[1.0e-05 1.5e+00]");
  CHECK(cat(Array({1e-100, 1.0})) == "[1.e-100 1.e+000]");
  CHECK(cat(Array({1.0, std::numeric_limits<double>::infinity()})) == "[ 1. inf]");
  CHECK(cat(Array({true, false})) == "[ True False]");
  CHECK(cat(Array::zeros(tf::int32, {2, 1, 2})) == "[[[0 0]]\n\n [[0 0]]]");
  CHECK(cat(Array::zeros(tf::int32, {2000})) == "[0 0 0 ... 0 0 0]");
  const std::string wide = cat(Array::zeros(tf::int32, {40}));
  CHECK(wide.substr(wide.find('\n')) == "\n 0 0 0]");
}

TEST_CASE("Workers run each part once, whoever else is calling") {
  tf::Workers workers(3);
  std::atomic<int64_t> total = 0;
  const auto add_up = [&] {
    for (int round = 0; round < 200; ++round) {
      workers.for_ranges(100, 1, [&](tf::Range range, int) {
        for (int64_t i = range.begin; i < range.end; ++i) total += i;
      });
    }
  };
  std::thread other(add_up);
  add_up();
  other.join();
  CHECK(total == 2 * 200 * 4950);
  check_error([&] { workers.run(3, [](int part) { tf::require(part == 0, "part ", part); }); },
              {"part 1"});
}

TEST_CASE("Denormals are flushed only inside the scope") {
  const volatile float tiny = std::numeric_limits<float>::min();
  {
    const tf::FlushDenormals flush;
    const volatile float half = tiny / 2;
    CHECK(std::fpclassify(half) == FP_ZERO);
  }
  CHECK(tiny / 2 > 0);
}

TEST_CASE("Elements don't wrap around in a type that no dtype stores") {
  CHECK(tf::Array(7).item<size_t>() == 7);
  CHECK(tf::Array{-128, 127}.to_vector<int8_t>() == std::vector<int8_t>{-128, 127});
  check_error([] { tf::Array(-1).item<size_t>(); }, {"-1", "doesn't fit"});
  check_error([] { tf::Array{1, 40000}.to_vector<int16_t>(); }, {"40000", "32767"});
}

TEST_CASE("Large arrays that are alive together never share memory, though freed ones are reused") {
  std::vector<Array> alive(7);
  for (int round = 0; round < 60; ++round) {
    Array& array = alive[round * 3 % alive.size()];
    array = Array::empty(tf::int32, {(1 + round % 4) << 20});
    array.span<int32_t>().front() = array.span<int32_t>().back() = round;
    for (const Array& other : alive) {
      CHECK((&other == &array || !other.has_value() || other[0].item<int>() != round));
    }
  }
}
