// The copying and resampling loops against plain references, and the plans that use them.

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "sluice/core/kernels/gather.h"
#include "sluice/core/kernels/permutation.h"
#include "sluice/core/kernels/resample.h"
#include "sluice/core/kernels/strided_copy.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/image.h"
#include "sluice/ops/math.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice;
using namespace sluice::testing;
using kernels::StridedView;

namespace {

int64_t place_of(const StridedView& view, int64_t i) {
  int64_t place = view.offset;
  for (int axis = view.dims.rank() - 1; axis >= 0; --axis) {
    place += i % view.dims[axis] * view.strides[axis];
    i /= view.dims[axis];
  }
  return place;
}

// Shuffles the axes of `source`, and reverses, thins or repeats along some of them.
StridedView random_walk(const Shape& source, std::mt19937& random) {
  const StridedView dense = StridedView::dense(source);
  std::vector<int> axes(source.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (random() % 2 == 0) std::shuffle(axes.begin(), axes.end(), random);
  StridedView walk;
  for (const int axis : axes) {
    const int64_t step = std::array{1, 1, 1, 1, 1, 1, -1, 2, 3, 4, 0}[random() % 11];
    if (step < 0) walk.offset += (source[axis] - 1) * dense.strides[axis];
    walk.dims.push_back(step > 1 ? (source[axis] + step - 1) / step : source[axis]);
    walk.strides[walk.dims.rank() - 1] = step * dense.strides[axis];
  }
  return walk;
}

// Copies a walk over a `source` of random bytes to one over a `target` of zeros.
void check_copy(const Shape& source, const StridedView& from, const Shape& target,
                const StridedView& to, int64_t bytes, int parts) {
  std::minstd_rand random(1);
  std::vector<std::byte> in(source.num_elements() * bytes);
  for (std::byte& byte : in) byte = static_cast<std::byte>(random());
  std::vector<std::byte> out(target.num_elements() * bytes + 64);
  std::vector<std::byte> expected = out;
  for (int64_t i = 0, count = from.dims.num_elements(); i < count; ++i) {
    std::copy_n(&in[place_of(from, i) * bytes], bytes, &expected[place_of(to, i) * bytes]);
  }
  const kernels::StridedCopy copy(from, to, bytes);
  for (int part = 0; part < parts; ++part) copy.run(in.data(), out.data(), part, parts);
  CHECK((out == expected));
}

std::vector<std::string> kernels_run_for(const Tensor& result, const FeedDict& feeds) {
  std::vector<std::string> ops;
  for (const KernelTime& time : Session().profile({result}, feeds)) ops.push_back(time.op);
  return ops;
}

}  // namespace

TEST_CASE("a strided copy writes its destination and nothing else") {
  on_each_instruction_set([] {
    std::mt19937 random(1);
    for (int trial = 0; trial < 1500; ++trial) {
      Shape source;
      Shape roomy;
      for (auto rank = random() % 6; rank > 0 && source.num_elements() < 200; --rank) {
        source.push_back(std::array{1, 2, 3, 4, 7, 9, 16, 21, 70, 290}[random() % 10]);
      }
      const StridedView from = random_walk(source, random);
      for (const int64_t size : from.dims) roomy.push_back(size + (random() % 4 == 0 ? 1 : 0));
      StridedView to = StridedView::dense(roomy);
      to.dims = from.dims;
      INFO("trial " << trial << ", a walk of " << from.dims << " over " << source);
      check_copy(source, from, roomy, to, std::array{1, 4, 4, 4, 8, 16}[random() % 6],
                 1 + trial % 3);
    }
  });
}

TEST_CASE("a small transpose can be cut into more parts than it is worth") {
  const int64_t bytes = GENERATE(1, 4, 8);
  on_each_instruction_set([&] {
    for (int64_t rows = 2; rows <= 5; ++rows) {
      for (int64_t columns = 2; columns <= 5; ++columns) {
        const StridedView from{.dims = {columns, rows}, .strides = {1, columns}};
        for (const int parts : {2, 3}) {
          INFO(rows << " by " << columns << " in " << parts << " parts");
          check_copy({rows, columns}, from, from.dims, StridedView::dense(from.dims), bytes, parts);
        }
      }
    }
  });
}

TEST_CASE("the first bad index is found, wherever it is and however far out") {
  const auto check = [&]<class Index>(Index /*type*/) {
    using Limits = std::numeric_limits<Index>;
    std::vector<Index> indices(200, 9);
    const kernels::IndexReader reader{indices.data(), sizeof(Index) == 8};
    CHECK(find_bad_index(reader, 200, 10) == -1);
    CHECK(find_bad_index(reader, 200, int64_t{1} << 40) == -1);
    CHECK(find_bad_index(reader, 200, 0) == 0);
    for (const Index bad : {Index{-1}, Index{10}, Limits::min(), Limits::max()}) {
      for (const int place : {0, 70, 199}) {
        indices[place] = bad;
        CHECK(find_bad_index(reader, 200, 10) == place);
        indices[place] = 0;
      }
    }
  };
  check(int32_t{});
  check(int64_t{});
}

TEST_CASE("resampling blends rows of any width") {
  const kernels::Resampling taps{{{1, 0.25F}, {0, 0.75F}}, {}, {{1, 1}}};
  on_each_instruction_set([&] {
    for (const int64_t inner : {1, 3, 8, 31, 40}) {
      const Array in = random_array(float32, {2, 2, inner});
      Array out = Array::empty(float32, {2, 3, inner});
      resample(taps, {2, 2, inner}, in.data<float>(), out.data<float>(), Workers::serial());
      Array expected = Array::zeros(float32, out.shape());
      for (int64_t row = 0; row < 6; ++row) {
        for (const auto& [source, weight] : taps[row % 3]) {
          const float* blended = in.data<float>() + (row / 3 * 2 + source) * inner;
          float* sums = expected.data<float>() + row * inner;
          for (int64_t i = 0; i < inner; ++i) sums[i] += weight * blended[i];
        }
      }
      check_close(out, expected);
    }
  });
}

TEST_CASE("keyed permutations are permutations, and about even") {
  for (const int64_t n : {1, 2, 16, 17, 1000}) {
    std::vector<bool> seen(n);
    for (int64_t i = 0; i < n; ++i) seen.at(kernels::permuted_place(i, n, 7)) = true;
    CHECK(std::ranges::count(seen, true) == n);
  }
  std::array<int, 5> firsts{};
  for (int i = 0; i < 5000; ++i) ++firsts[kernels::permuted_place(0, 5, kernels::mix_key(0, i))];
  CHECK(std::ranges::min(firsts) > 900);
  CHECK(std::ranges::max(firsts) < 1100);
}

TEST_CASE("large copies give the same result on any number of threads") {
  const Tensor x = placeholder(float32, {301, 500});
  const Tensor wide = pad(concat({x, reverse(x, {1})}, 1), {{1, 2}, {3, 0}});
  const Tensor y = gather(transpose(wide), range(1002, 0, -1));
  const FeedDict feeds{{x, random_array(float32, x.shape())}};
  CHECK(identical(Session({.intra_op_parallelism_threads = 3}).run(y, feeds),
                  Session({.intra_op_parallelism_threads = 1}).run(y, feeds)));
}

TEST_CASE("a chain of moves gives the same result on slices of the batch") {
  const int64_t batch = 301;
  const Tensor x = placeholder(float32, {batch, 8, 8, 16});
  const Tensor labels = placeholder(int32, {batch});
  const Tensor table = Variable(random_array(float32, {8, 4}));
  Tensor y = pad(transpose(x * 2, {0, 2, 1, 3}), {{0, 0}, {1, 1}, {2, 0}, {0, 0}});
  y = depth_to_space(y[{Slice{0, batch}, Slice{.step = -1}, Slice{1, 9}}], 2);
  y = image::resize_nearest_neighbor(image::resize_bilinear(y, {13, 9}), {8, 8});
  y = matrix_band_part(reverse_sequence(reverse(y, {2}), labels, 1), 5, 2);
  y = concat({y, tile(slice(y, {0, 0, 0, 1}, {batch, 8, 8, 2}), {1, 1, 1, 2})}, 3);
  const Tensor row = concat({gather(table, labels), one_hot(labels, 4)}, 1);
  y = concat(
      {y, broadcast_to(row[{all, newaxis, newaxis}], {batch, 1, 8, 8}),
       tile(table[{newaxis, newaxis}], {batch, 1, 1, 2}), fill({batch, 1, 8, 8}, table[{0, 0}])},
      1);
  const Tensor slope = gradients(square(y), x)[0];

  const FeedDict feeds{{x, random_array(float32, x.shape())},
                       {labels, random_array(int32, {batch}, 1, 0, 8)}};
  const auto run = [&](bool rewrites) {
    Session session({.intra_op_parallelism_threads = 2, .rewrites = rewrites});
    session.run(global_variables_initializer());
    const std::vector<KernelTime> times = session.profile({y, slope}, feeds);
    CHECK(std::ranges::any_of(times, [](const KernelTime& time) { return time.depth > 0; }) ==
          rewrites);
    return session.run({y, slope}, feeds);
  };
  const auto sliced = run(true);
  const auto whole = run(false);
  check_close(sliced[0], whole[0]);
  check_close(sliced[1], whole[1]);
}

TEST_CASE("an index that only a run knows doesn't split the plan") {
  const Tensor x = constant({{0, 1, 2}, {3, 4, 5}});
  const Tensor i = placeholder(int32, {});
  Session session;
  for (const Tensor& y : {x[{i, Slice{1, 3}}], reshape(slice(x, {i, 1}, {1, -1}), {2})}) {
    check_close(session.run(y, {{i, 0}}), {1, 2});
    check_close(session.run(y, {{i, 1}}), {4, 5});
    // Had the plan been made for the value, the slice would have been folded away.
    CHECK(std::ranges::any_of(kernels_run_for(y, {{i, 1}}),
                              [](const std::string& op) { return op.ends_with("Slice"); }));
  }
}

TEST_CASE("moves that undo each other are dropped") {
  const Tensor x = placeholder(float32, {4, 6});
  const FeedDict feeds{{x, random_array(float32, x.shape())}};
  const Tensor same = transpose(transpose(stack(unstack(x, {.axis = 1}), 1)));
  const Tensor piece = split(concat({tile(same, {1, 1}), x}, 1), 2, 1)[0];
  CHECK(kernels_run_for(reverse(piece, {1}), feeds) == std::vector<std::string>{"ReverseV2"});

  const Tensor halves = placeholder(float32, {4, 3});
  const Tensor gradient = gradients({x[{all, Slice{3}}], x[{all, Slice{.stop = 3}}]}, x,
                                    {.grad_ys = {halves, halves}})[0];
  CHECK(kernels_run_for(gradient, {{halves, random_array(float32, {4, 3})}}) ==
        std::vector<std::string>{"ConcatV2"});
}
