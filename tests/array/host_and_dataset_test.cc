#include <algorithm>

#include "sluice/ops/basic.h"
#include "sluice/ops/dataset.h"
#include "sluice/ops/host.h"
#include "sluice/ops/math.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice;
using namespace sluice::testing;
using data::Dataset;

namespace {

using Numbers = std::vector<int64_t>;
using Elements = std::vector<Numbers>;

Elements drain(Session& session, const Tensor& next) {
  Elements elements;
  try {
    while (elements.size() < 100) elements.push_back(session.run(next).to_vector<int64_t>());
  } catch (const errors::OutOfRangeError&) {
    return elements;
  }
  FAIL("the dataset doesn't end");
  return {};
}

Elements elements_of(const Dataset& dataset) {
  Session session;
  return drain(session, dataset.make_one_shot_iterator().get_next());
}

}  // namespace

TEST_CASE("arrays have NumPy's operators") {
  const Array pixels = Array{0, 51, 255}.astype(uint8);
  CHECK((pixels / 255).dtype() == float32);
  check_close(pixels / 255, {0, 0.2, 1});
  CHECK((pixels - 1).dtype() == uint8);
  check_close(pixels + 300, {300, 351, 555});
  check_close(pixels * 0.5, {0, 25.5, 127.5});
  CHECK((Array(1.0F) * 0.1).dtype() == float32);
  check_close(1 - Array{{1}, {2}} * Array{1, 10}, {{0, -9}, {-1, -19}});
  check_close(Array{1, 2} / 4, {0.25, 0.5});
  check_close(-Array{1, -2} % 3, {2, 2});
  check_close((pixels > 0) & (pixels != 255), {false, true, false});
  check_close(host::mean(Array{1, 2, 3, 4} == Array{1, 0, 3, 4}), 0.75);
  check_error([&] { pixels + Array{1, 2}; }, {"[3]", "[2]"});
}

TEST_CASE("host functions") {
  const Array x{{1, 9, 3}, {7, 5, 6}};
  check_close(host::take(x, {-1, 0}), {{7, 5, 6}, {1, 9, 3}});
  check_close(host::take(x, 2, 1), {3, 6});
  check_close(host::compress(x, x > 6), {9, 7});
  check_close(host::flatnonzero(x < 4), {0, 2});
  check_close(host::slice(x, {all, Slice{1}}), {{9, 3}, {5, 6}});
  check_close(host::concatenate({x[0], Array{0.5}}), {1, 9, 3, 0.5});
  check_close(host::transpose(x), {{1, 7}, {9, 5}, {3, 6}});
  check_close(host::tile({1, 2}, {2, 1}), {{1, 2}, {1, 2}});
  check_close(host::sum(x), 31);
  check_close(host::mean(x, 0), {4, 7, 4.5});
  check_close(host::max(x, 1), {9, 7});
  check_close(host::min(x), 1);
  check_close(host::argmax(x, -1), {1, 0});
  check_close(host::argmin(x), 0);
  check_close(host::matmul(x * 1.0, {{1}, {0}, {1}}), {{4}, {13}});
  check_close(host::clip(x[0], 2, 5), {2, 5, 3});
  check_close(host::sqrt(host::abs({-4, 9})), {2, 3});
  check_close(host::log(host::exp(host::sin(0) + host::cos(0))), 1);
  check_close(host::arange(5, 0, -2), {5, 3, 1});
  check_close(host::linspace(0, 1, 3), {0, 0.5, 1});
  check_close(host::full({2}, 7), {7, 7});
  check_close(host::one_hot({1, 0}, 2), {{0, 1}, {1, 0}});
  check_error([&] { host::take(x, 2); }, {"holds 2"});
  check_error([&] { host::one_hot({2}, 2); }, {"label 2"});

  CHECK(identical(host::permutation(50, 1), host::permutation(50, 1)));
  CHECK_FALSE(identical(host::permutation(50, 1), host::permutation(50, 2)));
  check_close(host::sum(host::permutation(50, 1)), 49 * 25);
}

TEST_CASE("a dataset's stages apply in order") {
  const Dataset five = Dataset::range(5);
  CHECK(elements_of(five.take(2)) == Elements{{0}, {1}});
  CHECK(elements_of(five.batch(2)) == Elements{{0, 1}, {2, 3}, {4}});
  CHECK(elements_of(five.batch(2, true).prefetch(1)) == Elements{{0, 1}, {2, 3}});
  CHECK(elements_of(five.batch(3).repeat(2)) == Elements{{0, 1, 2}, {3, 4}, {0, 1, 2}, {3, 4}});
  CHECK(elements_of(five.repeat().batch(3).take(2)) == Elements{{0, 1, 2}, {3, 4, 0}});
  CHECK(elements_of(five.skip(1).shard(2, 1).batch(9)) == Elements{{2, 4}});
  CHECK(elements_of(Dataset::range(6).batch(2).batch(2)) == Elements{{0, 1, 2, 3}, {4, 5}});
  CHECK(elements_of(five.skip(7).repeat()).empty());
  check_error([&] { five.batch(2).batch(2); }, {"remainder"});
  check_error([&] { five.batch(0); }, {"batch_size"});
  check_error([] { Dataset::from_tensor_slices({{1, 2}, {1, 2, 3}}); }, {"2 rows", "[3]"});
}

TEST_CASE("a shuffle gives each element once an epoch") {
  const Numbers sorted = host::arange(20).to_vector<int64_t>();
  const auto epochs = [](int64_t buffer, const data::ShuffleOptions& options) {
    return elements_of(Dataset::range(20).shuffle(buffer, options).repeat(2).batch(20));
  };
  const Elements fresh = epochs(100, {.seed = 1});
  CHECK(std::ranges::is_permutation(fresh[0], sorted));
  CHECK(std::ranges::is_permutation(fresh[1], sorted));
  CHECK(fresh[0] != sorted);
  CHECK(fresh[0] != fresh[1]);
  CHECK(fresh == epochs(100, {.seed = 1}));
  const Elements fixed = epochs(8, {.seed = 1, .reshuffle_each_iteration = false});
  CHECK(fixed[0] == fixed[1]);
  CHECK(std::is_permutation(sorted.begin(), sorted.begin() + 8, fixed[0].begin()));
}

TEST_CASE("a map sees one element, before a batch or after it") {
  const Dataset rows = Dataset::from_tensor_slices(Array{{1, 2}, {3, 4}, {5, 6}});
  const auto total = [](const Tensor& x) { return reduce_sum(x); };
  CHECK(elements_of(rows.map(total).batch(2)) == Elements{{3, 7}, {11}});
  CHECK(elements_of(rows.batch(2).map(total)) == Elements{{10}, {11}});
  const auto shifted = [](const Tensor& x) { return add_n({x, ones_like(x)}); };
  CHECK(elements_of(rows.map(shifted).batch(2)) == Elements{{2, 3, 4, 5}, {6, 7}});

  const Dataset pairs = Dataset::from_tensor_slices({{{2, 4}, {6, 8}}, {1, 0}});
  const auto prepare = [](const Tensor& x, const Tensor& label) {
    return std::vector{reshape(cast(x, float32) / 2, {2, 1}), one_hot(label, 2)};
  };
  const size_t before = get_default_graph().get_operations().size();
  const auto [x, y] = pairs.map(prepare).repeat().batch(500).make_one_shot_iterator().get_next<2>();
  CHECK(get_default_graph().get_operations().size() - before < 100);
  CHECK(x.shape() == Shape{500, 2, 1});
  const auto [images, labels] = Session().run({x, y});
  check_close(images[499], {{3}, {4}});
  check_close(labels[499], {1, 0});

  const auto noisy = [](const Tensor& n) {
    return n + random_uniform({}, {.maxval = 1 << 30, .dtype = int64});
  };
  const Numbers drawn = elements_of(Dataset::range(1).repeat(2).map(noisy).batch(2))[0];
  CHECK(drawn[0] != drawn[1]);
}

TEST_CASE("an initializable iterator reads fed data and starts again") {
  const Tensor x = placeholder(int32, {None});
  const Tensor y = placeholder(int32, {None});
  const Dataset batches = Dataset::from_tensor_slices({x, y}).batch(2);
  check_error([&] { batches.make_one_shot_iterator(); }, {"make_initializable_iterator"});
  const data::Iterator iterator = batches.make_initializable_iterator();
  const auto [xs, ys] = iterator.get_next<2>();
  const Tensor sum = xs + ys;
  Session session;
  check_error([&] { session.run(sum); }, {"uninitialized"});
  session.run(iterator.initializer(), {{x, {1, 2, 3}}, {y, {10, 20, 30}}});
  CHECK(drain(session, sum) == Elements{{11, 22}, {33}});
  session.run(iterator.initializer(), {{x, {4, 5}}, {y, {0, 0}}});
  CHECK(drain(session, sum) == Elements{{4, 5}});
  session.run(iterator.initializer(), {{x, {4, 5}}, {y, {0, 0, 0}}});
  check_error([&] { session.run(sum); }, {"equally many rows", "[2 3]"});
}

TEST_CASE("an iterator's position is part of a session's state") {
  const Tensor next = Dataset::range(9).shuffle(9).repeat(2).make_one_shot_iterator().get_next();
  Session first;
  for (int i = 0; i < 4; ++i) first.run(next);
  Session second;
  first.read_state([&](const SessionState& state) { second.write_state(state); });
  const Elements rest = drain(second, next);
  CHECK(rest.size() == 14);
  CHECK(rest == drain(first, next));
}
