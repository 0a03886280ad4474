// The values, gradients and refusals of the ops in ops/array.h and ops/image.h.

#include <cmath>
#include <iostream>
#include <sstream>

#include "sluice/graph/build.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/image.h"
#include "sluice/ops/math.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice;
using namespace sluice::testing;

namespace {

// A variable, so that the ops on it run in a plan instead of being folded.
Tensor held(const Array& value) { return Variable(value); }

Tensor counting(const Shape& shape) {
  return Variable(reshape(range(shape.num_elements()), shape));
}

Array numbers(const std::vector<double>& values, const Shape& shape) { return {values, shape}; }

}  // namespace

TEST_CASE("shapes are read and changed") {
  const Tensor x = counting({2, 3});
  const Tensor unknown = placeholder_with_default(x, Shape::unknown());
  check_close(shape(unknown), {2, 3});
  check_close(shape_n({unknown, 1.0})[1], Array::empty(int32, {0}));
  check_close(size(unknown), 6);
  check_close(rank(unknown), 2);
  check_close(apply_op("VariableShape", {x}), {2, 3});
  check_close(reshape(unknown, {-1, 2}), {{0, 1}, {2, 3}, {4, 5}});
  check_close(reshape(held({7}), {}), 7);
  check_close(shape(reshape(counting({0, 2, 3}), {0, -1})), {0, 6});
  check_close(shape(expand_dims(unknown, -1)), {2, 3, 1});
  check_close(squeeze(reshape(x, {1, 6, 1})), {0, 1, 2, 3, 4, 5});
  check_close(shape(squeeze(reshape(unknown, {1, 6, 1}), -1)), {1, 6});
  const Operation axes = add_op("BroadcastGradientArgs", {held({2, 1, 5}), held({3, 1})});
  check_close(axes.output(0), {1});
  check_close(axes.output(1), {0, 2});
}

TEST_CASE("static shapes see through lists of sizes") {
  const Tensor x = placeholder(float32, {None, 4, 5});
  const Tensor batch = shape(x)[0];
  CHECK(reshape(x, {batch, 20}).shape() == Shape{None, 20});
  CHECK(zeros({batch, 128}).shape() == Shape{None, 128});
  CHECK(ones_like(x).shape() == x.shape());
  CHECK(zeros(concat({shape(x)[Slice{.stop = 2}], {7}}, 0)).shape() == Shape{None, 4, 7});
  CHECK(zeros({unstack(shape(x))[2]}).shape() == Shape{5});
  CHECK(tile(x, {1, batch, 2}).shape() == Shape{None, None, 10});
  CHECK(slice(x, {batch, 1, 0}, {1, -1, 2}).shape() == Shape{1, 3, 2});
  CHECK(x[{all, batch}].shape() == Shape{None, 5});
  CHECK(concat({x, placeholder(float32, {3, None, 1})}, -1).shape() == Shape{3, 4, 6});
  CHECK(boolean_mask(x, placeholder(bool_, {None, 4})).shape() == Shape{None, 5});
}

TEST_CASE("new tensors") {
  check_close(fill(held({2, 1}), held(1.5)), {{1.5}, {1.5}});
  check_close(zeros({}), 0);
  check_close(ones(held(3), int64), {1, 1, 1});
  check_close(zeros({40, 40}), Array::zeros(float32, {40, 40}));
  check_close(zeros_like(held({"a", "b"})), {"", ""});
  check_close(eye(2, {.num_columns = 3, .batch_shape = {1}}),
              numbers({1, 0, 0, 0, 1, 0}, {1, 2, 3}));
  check_close(range(held(3)), {0, 1, 2});
  check_close(range(5, 0, -2), {5, 3, 1});
  check_close(range(held(0), 1, 0.25), {0, 0.25, 0.5, 0.75});
  check_close(linspace(held(1.0), 2, 3), {1, 1.5, 2});
  on_each_instruction_set([] {
    const Array long_one = evaluate(linspace(held(-1.0), 1, 201));
    CHECK(long_one[100].item<float>() == 0);
    CHECK(long_one[199].item<float>() == 0.99F);
  });
  check_close(one_hot(held({1, -1, 3}), 3), {{0, 1, 0}, {0, 0, 0}, {0, 0, 0}});
  check_close(one_hot(held({1, 0, 1}), 2, {.on_value = 5, .off_value = -1, .axis = 0}),
              {{-1, 5, -1}, {5, -1, 5}});
  check_close(sequence_mask(held({1, 2})), {{true, false}, {true, true}});
}

TEST_CASE("repeating and reordering") {
  const Tensor x = counting({2, 3});
  check_close(broadcast_to(counting({2, 1}), {1, 2, 2}), numbers({0, 0, 1, 1}, {1, 2, 2}));
  check_close(tile(counting({1, 2}), {2, 2}), {{0, 1, 0, 1}, {0, 1, 0, 1}});
  check_close(tile(x, {0, 1}), Array::empty(int32, {0, 3}));
  check_close(transpose(x), {{0, 3}, {1, 4}, {2, 5}});
  check_close(transpose(transpose(counting({1, 2, 3}), {2, 0, 1}), {2, 0, 1}),
              numbers({0, 1, 2, 3, 4, 5}, {2, 3, 1}));
  check_close(matrix_transpose(placeholder_with_default(x, Shape::unknown())),
              {{0, 3}, {1, 4}, {2, 5}});
  check_close(transpose(held({{"a", "b"}, {"c", "d"}})), {{"a", "c"}, {"b", "d"}});
  check_close(invert_permutation(held({2, 0, 1})), {1, 2, 0});
  check_close(reverse(x, {-1}), {{2, 1, 0}, {5, 4, 3}});
  check_close(reverse_sequence(x, held({2, 3}), 1), {{1, 0, 2}, {5, 4, 3}});
  check_close(reverse_sequence(x, held({2, 0, 1}), 0, 1), {{3, 1, 2}, {0, 4, 5}});
  check_close(depth_to_space(counting({1, 1, 2, 4}), 2),
              numbers({0, 1, 4, 5, 2, 3, 6, 7}, {1, 2, 4, 1}));
  check_close(space_to_depth(counting({1, 2, 4, 1}), 2),
              numbers({0, 1, 4, 5, 2, 3, 6, 7}, {1, 1, 2, 4}));
  const Array margins = Array{1, 0}.reshape({1, 2});
  check_close(space_to_batch_nd(x, {2}, margins), {{0, 1}, {0, 4}, {0, 2}, {3, 5}});
  check_close(batch_to_space_nd(counting({4, 2}), {2}, margins), {{4, 1, 5}, {6, 3, 7}});
}

TEST_CASE("blocks are dealt into the batch as a padding and a transpose would") {
  const Tensor x = counting({2, 5, 4, 3}) + 1;
  for (const int before : {0, 1, 4}) {
    for (const int block : {1, 3, 7}) {
      const int after = (2 * block - (5 + before) % block) % (2 * block);
      const Array margins{{before, after}, {1, 1}};
      const Tensor padded = pad(x, {{0, 0}, {before, after}, {1, 1}, {0, 0}});
      const Tensor split = transpose(reshape(padded, {2, -1, block, 3, 2, 3}), {2, 4, 0, 1, 3, 5});
      const Tensor dealt = space_to_batch_nd(x, {block, 2}, margins);
      check_close(dealt, evaluate(reshape(split, {4 * block, -1, 3, 3})));
      check_close(batch_to_space_nd(dealt, {block, 2}, margins), evaluate(x));
    }
  }
}

TEST_CASE("many rows are tiled and joined") {
  const int64_t width = GENERATE(3, 301);
  const Tensor x = counting({90'000 / width, width});
  const Array expected = evaluate(gather(x, range(2 * width) % width, {.axis = 1}));
  check_close(tile(x, {1, 2}), expected);
  check_close(concat({x, x}, 1), expected);
}

TEST_CASE("cutting and joining") {
  const Tensor x = counting({2, 3});
  check_close(slice(x, {0, 1}, {-1, 2}), {{1, 2}, {4, 5}});
  check_close(slice(x, held({1, 1}), {1, 2}), numbers({4, 5}, {1, 2}));
  check_close(slice(slice(x, {0, 1}, {2, 2}), {0, 1}, {2, 1}), {{2}, {5}});
  check_close(strided_slice(x, {0, 2}, {2, 0}, {1, -1}), {{2, 1}, {5, 4}});
  check_close(split(x, 3, 1)[2], {{2}, {5}});
  check_close(split(x, {1, -1}, -1)[1], {{1, 2}, {4, 5}});
  check_close(unstack(x, {.axis = 1})[1], {1, 4});
  check_close(concat({x, {{9}, {8}}, zeros({2, 0}, int32)}, 1), {{0, 1, 2, 9}, {3, 4, 5, 8}});
  check_close(concat(split(x, 3, 1), 1), {{0, 1, 2}, {3, 4, 5}});
  check_close(split(concat({x, x + 6}, 1), {4, 2}, 1)[1], {{7, 8}, {10, 11}});
  check_close(split(concat({x, x + 6}, 1), {4, 2}, 1)[0], {{0, 1, 2, 6}, {3, 4, 5, 9}});
  check_close(stack(unstack(x), 1), {{0, 3}, {1, 4}, {2, 5}});
  check_close(stack({held("a"), "b"}), {"a", "b"});
  check_close(add_op("ConcatOffset", {1, held({2, 3}), held({2, 5})}).output(1), {0, 3});
}

TEST_CASE("every box of a transpose, a pad or a fill is cut as it is without rewrites") {
  const Tensor x = held(random_array(float32, {2, 3, 2}));
  const Tensor layers = stack({x[0], x[1], -x[0]});
  std::vector<Tensor> boxes{transpose(layers, {1, 0, 2}), transpose(layers, {1, 2, 0}),
                            transpose(concat({x, -x}, -1), {2, 0, 1})};
  for (const Tensor& whole :
       {transpose(x, {1, 0, 2}), transpose(x, {1, 2, 0}), boxes[1], pad(x[0], {{1, 1}, {2, 0}}),
        reshape(fill({3, 4}, x[{0, 0, 0}]), {4, 3})}) {
    for (int begin = 0; begin < whole.shape()[0]; ++begin) {
      for (int end = begin; end <= whole.shape()[0]; ++end) {
        for (const Slice& columns : {Slice{}, Slice{1}, Slice{0, 1}}) {
          boxes.push_back(whole[{Slice{begin, end}, columns}]);
        }
      }
    }
  }
  Session rewriting;
  Session plain(ConfigProto{.rewrites = false});
  for (Session* each : {&rewriting, &plain}) each->run(global_variables_initializer());
  const std::vector<Array> actual = rewriting.run(boxes);
  const std::vector<Array> expected = plain.run(boxes);
  for (size_t i = 0; i < boxes.size(); ++i) check_close(actual[i], expected[i], 0);
}

TEST_CASE("borders and bands") {
  const Tensor x = counting({2, 3});
  const Array sides{{0, 0}, {2, 1}};
  check_close(pad(x, {{1, 0}, {0, 1}}), {{0, 0, 0, 0}, {0, 1, 2, 0}, {3, 4, 5, 0}});
  check_close(pad(x, sides, {.constant_values = 9}), {{9, 9, 0, 1, 2, 9}, {9, 9, 3, 4, 5, 9}});
  check_close(pad(x, sides, {.mode = "reflect"}), {{2, 1, 0, 1, 2, 1}, {5, 4, 3, 4, 5, 4}});
  check_close(pad(x, sides, {.mode = "SYMMETRIC"}), {{1, 0, 0, 1, 2, 2}, {4, 3, 3, 4, 5, 5}});
  check_close(pad(x, {{0, 0}, {3, 0}}) + pad(x + 6, {{0, 0}, {0, 3}}),
              {{6, 7, 8, 0, 1, 2}, {9, 10, 11, 3, 4, 5}});
  check_close(matrix_band_part(x + 1, 0, held(1)), {{1, 2, 0}, {0, 5, 6}});
  check_close(matrix_band_part(x + 1, -1, 0), {{1, 0, 0}, {4, 5, 0}});
}

TEST_CASE("picking by index") {
  const Tensor x = counting({2, 3});
  check_close(gather(x, held(1)), {3, 4, 5});
  check_close(gather(x, {2, 0}, {.axis = -1}), {{2, 0}, {5, 3}});
  check_close(gather(x, {{2}, {0}}, {.batch_dims = 1}), {{2}, {3}});
  check_close(apply_op("Gather", {held({"a", "b"}), {1, 1}}), {"b", "b"});
  check_close(apply_op("ResourceGather", {x, 0}), {0, 1, 2});
  check_close(gather_nd(x, {{1, 2}, {0, 1}}), {5, 1});
  check_close(scatter_nd({{1}, {1}}, x, {2, 3}), {{0, 0, 0}, {3, 5, 7}});
  check_close(dynamic_stitch({held({2, 0}), 2}, {held({5, 6}), 7}), {6, 0, 7});
  check_close(where(held({{0.0, 0.5}, {-1.0, 0.0}})), {{0, 1}, {1, 0}});
  check_close(where(held({{{1.0, 1.0}, {0.0, 0.0}}, {{0.0, 0.0}, {1.0, 0.0}}})),
              {{0, 0, 0}, {0, 0, 1}, {1, 1, 0}});
  check_close(boolean_mask(x, x > 3), {4, 5});
  check_close(boolean_mask(x, held({true, false, true}), {.axis = 1}), {{0, 2}, {3, 5}});
  const auto [values, places] = unique(held({3.0, 0.0, NAN, 3.0, -0.0, NAN}));
  check_close(values, {3.0, 0.0, NAN, NAN});
  check_close(places, {0, 1, 2, 0, 1, 3});
  check_close(unique(held({"b", "a", "b"})).values, {"b", "a"});
  check_close(unique(held({7, 0, 7, 2})).indices, {0, 1, 0, 2});
  check_close(unique(held({7, -1, 7, 900})).values, {7, -1, 900});
  const auto [kept, kept_places] = setdiff1d(held({4, 5, 6, 4}), {5});
  check_close(kept, {4, 6, 4});
  check_close(kept_places, {0, 2, 3});
}

TEST_CASE("tensors are indexed as in NumPy") {
  const Tensor x = counting({3, 4});
  check_close(x[-1], {8, 9, 10, 11});
  check_close(x[{1, 2}], 6);
  check_close(x[{all, -1}], {3, 7, 11});
  check_close(x[{Slice{1}, Slice{.stop = 2}}], {{4, 5}, {8, 9}});
  check_close(x[0][Slice{1, None}], {1, 2, 3});
  check_close(x[0][Slice{1, -1}], {1, 2});
  check_close(x[0][Slice{.step = -2}], {3, 1});
  check_close(x[0][Slice{-100, INT64_MAX}], {0, 1, 2, 3});
  check_close(x[Slice{2, 1}], Array::empty(int32, {0, 4}));
  check_close(x[{ellipsis, 0, newaxis}], {{0}, {4}, {8}});
  CHECK(x[{None, all, None}].shape() == Shape{1, 3, 1, 4});
  check_close(x[{held(-2), Slice{1, 3}}], {5, 6});
  check_close(x[{Slice{.stop = held(int64_t{2})}, held(3)}], {3, 7});
  CHECK(x[0].op().name().starts_with("strided_slice"));
}

TEST_CASE("images are resized and flipped") {
  const Tensor x = counting({1, 1, 2, 1}) * 4;
  const auto row = [](const std::vector<double>& values) { return numbers(values, {1, 1, -1, 1}); };
  check_close(image::resize_bilinear(x, {1, 4}), row({0, 2, 4, 4}));
  check_close(image::resize_bilinear(x, {1, 5}, {.align_corners = true}), row({0, 1, 2, 3, 4}));
  check_close(image::resize_bilinear(x, {1, 4}, {.half_pixel_centers = true}), row({0, 1, 3, 4}));
  check_close(image::resize_nearest_neighbor(x, {1, 3}), row({0, 0, 4}));
  check_close(image::resize_nearest_neighbor(x, {1, 3}, {.align_corners = true}), row({0, 4, 4}));
  check_close(image::resize_images(x[0], {2, 1}), numbers({0, 0}, {2, 1, 1}));
  check_close(image::resize_bilinear(tile(x, {2, 20, 1, 3}), {20, 4}),
              evaluate(tile(row({0, 2, 4, 4}), {2, 20, 1, 3})));
  check_close(image::flip_left_right(x), row({4, 0}));
  check_close(image::flip_up_down(x), row({0, 4}));
}

TEST_CASE("gradients, and their gradients, match finite differences") {
  using Unary = Tensor (*)(const Tensor&);
  static const Array kMargins{{0, 1}, {1, 0}};
  static const Array kBorder{{0, 0}, {1, 1}, {2, 0}, {0, 0}};
  const std::vector<Unary> cases = {
      [](auto& x) { return squeeze(expand_dims(reshape(x, {4, -1}), 1), 1); },
      [](auto& x) { return fill({2, 2}, x[{0, 1, 2, 3}]); },
      [](auto& x) { return broadcast_to(x, {2, 3, 2, 3, 4}); },
      [](auto& x) { return tile(x, {2, 1, 2, 1}); },
      [](auto& x) { return transpose(x, {2, 0, 3, 1}); },
      [](auto& x) { return reverse(x, {1, 3}); },
      [](auto& x) { return reverse_sequence(x, {3, 2}, 3, 1); },
      [](auto& x) { return slice(x, {0, 1, 1, 0}, {1, 1, -1, 2}); },
      [](auto& x) { return x[{ellipsis, Slice{.step = -2}, newaxis, held(1)}]; },
      [](auto& x) { return x[{0, 0}] * x[{0, 1}]; },
      [](auto& x) { return split(x, 2, 3)[1]; },
      [](auto& x) { return split(x, {1, 2}, 2)[0]; },
      [](auto& x) { return unstack(x, 3, 2)[1]; },
      [](auto& x) { return stack({x, x * 2}, -1); },
      [](auto& x) { return concat({x, x[{ellipsis, Slice{1}}]}, -1); },
      [](auto& x) { return pad(x, kBorder); },
      [](auto& x) { return pad(x, kBorder, {.constant_values = x[{0, 0, 0, 0}]}); },
      [](auto& x) { return pad(x, kBorder, {.mode = "REFLECT"}); },
      [](auto& x) { return pad(x, kBorder, {.mode = "SYMMETRIC"}); },
      [](auto& x) { return pad(x[0], {{0, 0}, {2, 2}, {3, 1}}, {.mode = "REFLECT"}); },
      [](auto& x) { return pad(x[0], {{2, 2}, {3, 1}, {1, 2}}, {.mode = "SYMMETRIC"}); },
      [](auto& x) { return matrix_band_part(x, 1, 0); },
      [](auto& x) { return gather(x[0], {{1, 1}, {0, 1}}); },
      [](auto& x) { return gather(x, {2, 2, 0}, {.axis = -2}); },
      [](auto& x) { return gather(x[0], {{3, 3}, {0, 1}}, {.axis = 2, .batch_dims = 1}); },
      [](auto& x) { return gather_nd(x, {{0, 1, 2}, {0, 1, 2}, {0, 0, 0}}); },
      [](auto& x) { return scatter_nd({{2}, {0}}, x[0], {3, 3, 4}); },
      [](auto& x) { return dynamic_stitch({{2, 0}, 1}, {x[0], x[{0, 1}]}); },
      [](auto& x) { return boolean_mask(x, x > 0); },
      [](auto& x) { return space_to_depth(depth_to_space(x, 2)[{all, Slice{2}}], 2); },
      [](auto& x) { return space_to_batch_nd(x, {3, 2}, kMargins); },
      [](auto& x) { return batch_to_space_nd(reshape(x, {4, 2, 3}), {2, 2}, kMargins); },
      [](auto& x) { return image::resize_nearest_neighbor(x, {5, 2}); },
  };
  const auto check_twice = [](Unary f, DType dtype, double tolerance) {
    const Array point = random_array(dtype, {1, 2, 3, 4});
    check_gradient([&](const auto& xs) { return f(xs[0]); }, {point}, tolerance);
    check_gradient([&](const auto& xs) { return gradients(square(f(xs[0])), xs[0])[0]; }, {point},
                   tolerance);
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    INFO("case " << i);
    reset_default_graph();
    check_twice(cases[i], float64, 1e-6);
  }
  check_twice([](auto& x) { return image::resize_bilinear(x, {5, 2}); }, float32, 1e-3);
}

TEST_CASE("mistakes are refused, with the values") {
  const Tensor x = counting({2, 3});
  check_error([&] { reshape(x, {4, -1}); }, {"[2,3]", "multiple of 4"});
  check_error([&] { reshape(x, {-1, -1}); }, {"only one"});
  check_error([&] { squeeze(x, 1); }, {"axis 1", "[2,3]"});
  check_error([&] { zeros({None, 3}); }, {"must be known"});
  check_error([&] { range(0, 5, 0); }, {"delta"});
  check_error([&] { broadcast_to(x, {3, 3}); }, {"[2,3]", "[3,3]"});
  check_error([&] { tile(x, {2}); }, {"multiples", "[2,3]"});
  check_error([&] { transpose(x, {1, 1}); }, {"not a permutation"});
  check_error([&] { slice(x, {0, 2}, {1, 2}); }, {"size 2 from 2", "axis 1"});
  check_error([&] { split(x, 2, 1); }, {"2 equal parts"});
  check_error([&] { split(x, {1, 1}, 1); }, {"[1 1]"});
  check_error([&] { concat({x, transpose(x)}, 0); }, {"[3,2]", "[2,3]"});
  check_error([&] { stack({x, x[0]}); }, {"[3]", "[2,3]"});
  check_error([&] { pad(x, {{2, 0}, {0, 0}}, {.mode = "REFLECT"}); }, {"size 2", "padding of 2"});
  check_error([&] { x[2]; }, {"index 2", "[2,3]"});
  check_error([&] { x[{0, 0, 0}]; }, {"too many"});
  check_error([&] { x[x]; }, {"integer scalar", "gather"});
  check_error([&] { depth_to_space(zeros({1, 1, 1, 6}), 2); }, {"6", "multiple of 4"});

  check_error([&] { evaluate(x[held(-3)]); }, {"index -3"});
  check_error([&] { evaluate(slice(x, held({0, 2}), {1, 2})); }, {"size 2 from 2"});
  check_error([&] { evaluate(gather(x, held({0, 2}))); }, {"holds 2", "[0, 2)"});
  check_error([&] { evaluate(gather_nd(x, held({1, 3}))); }, {"[1 3]", "[2,3]"});
  check_error([&] { evaluate(scatter_nd(held({-1}), 1, {2})); }, {"[-1]"});
  check_error([&] { evaluate(reverse_sequence(x, held({1, 4}), 1)); }, {"seq_lengths[1] = 4"});
}

TEST_CASE("coordinates and values become a dense tensor") {
  const Tensor places = held({{0, 1}, {1, 0}});
  check_close(apply_op("SparseToDense", {places, {2, 2}, {5, 6}, -1}), {{-1, 5}, {6, -1}});
  check_close(apply_op("SparseToDense", {held({2, 0}), {3}, 7, 0}), {7, 0, 7});
  check_close(apply_op("SparseTensorDenseAdd", {places, {5, 6}, {2, 2}, counting({2, 2})}),
              {{0, 6}, {8, 3}});
  check_error([] { evaluate(apply_op("SparseToDense", {held(3), {3}, 1, 0})); }, {"index 3"});
  for (const Shape& values : {Shape{}, Shape{2}}) {
    check_gradient(
        [](const auto& x) {
          const Tensor dense = apply_op("SparseToDense", {{2, 0}, {3}, x[0], x[1]});
          return apply_op("SparseTensorDenseAdd", {{{1}, {1}, {0}}, dense * dense, {3}, dense});
        },
        {random_array(float64, values), random_array(float64, {})});
  }
}

TEST_CASE("rows are combined as sets") {
  const auto combine = [](const char* operation) {
    return add_op("DenseToDenseSetOperation", {held({{3, 1, 1}, {4, 4, 4}}), {{2, 3}, {4, 5}}},
                  {{"set_operation", operation}});
  };
  check_close(combine("a-b").output(1), {1});
  check_close(combine("b-a").output(1), {2, 5});
  check_close(combine("intersection").output(1), {3, 4});
  check_close(combine("union").output(0), {{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}});
  check_close(combine("union").output(2), {2, 3});
}

TEST_CASE("rows are partitioned") {
  const auto part = [](const Tensor& rows, const Array& parts, int i) {
    return add_op("DynamicPartition", {rows, parts}, {{"num_partitions", 3}}).output(i);
  };
  check_close(part(counting({3, 2}), {2, 0, 2}, 2), {{0, 1}, {4, 5}});
  check_close(shape(part(counting({3, 2}), {2, 0, 2}, 1)), {0, 2});
  check_gradient([&](const auto& x) { return part(x[0], {2, 0, 2}, 2); },
                 {random_array(float64, {3, 2})});
  check_error([&] { evaluate(part(counting({2}), {0, 3}, 0)); }, {"partition 3"});
}

TEST_CASE("diagonals are made, read and set") {
  check_close(apply_op("MatrixDiag", {held({1, 2})}), {{1, 0}, {0, 2}});
  check_close(apply_op("MatrixDiagPart", {counting({2, 3, 2})}), {{0, 3}, {6, 9}});
  check_close(apply_op("MatrixSetDiag", {counting({2, 3}), {7, 8}}), {{7, 1, 2}, {3, 8, 5}});
  check_close(apply_op("MatrixSetDiag", {counting({3, 2}), {7, 8}}), {{7, 1}, {2, 8}, {4, 5}});
  check_gradient(
      [](const auto& x) {
        const Tensor squares = apply_op("MatrixDiagPart", {x[0] * x[0]});
        return apply_op("MatrixSetDiag", {x[0], squares}) + apply_op("MatrixDiag", {squares});
      },
      {random_array(float64, {2, 3, 3})});
}

TEST_CASE("shapes are broadcast and ensured") {
  check_close(apply_op("BroadcastArgs", {held({2, 1}), {4, 1, 3}}), {4, 2, 3});
  const Tensor x = placeholder(float32);
  const Tensor pair = apply_op("EnsureShape", {x}, {{"shape", Shape{2}}});
  check_close(evaluate(pair, {{x, Array{1, 2}}}), {1, 2});
  check_error([&] { evaluate(pair, {{x, Array{1, 2, 3}}}); }, {"[3]", "[2]"});
}

TEST_CASE("Print passes its input on, and writes its first few runs to standard error") {
  const Tensor printed =
      apply_op("Print", {{1, 2}, {7, 8}}, {{"message", "sizes:"}, {"first_n", 1}});
  Session session;
  std::ostringstream text;
  std::streambuf* const before = std::cerr.rdbuf(text.rdbuf());
  session.run(printed);
  const Array second = session.run(printed);
  std::cerr.rdbuf(before);
  check_close(second, {1, 2});
  CHECK(text.str() == "sizes: [7 8]\n");
}
