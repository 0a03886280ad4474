// Plans in which convolutions and pools are fused, against plain ones.

#include <algorithm>
#include <cmath>

#include "sluice/core/cpu.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/math.h"
#include "sluice/ops/pooling.h"
#include "sluice/session/session.h"
#include "support/testing.h"

namespace sluice::testing {
namespace {

using Activate = Tensor (*)(const Tensor&);

Tensor relu(const Tensor& x) { return nn::relu(x); }

// Two layers of convolution, bias, activation and max-pool, with every tensor fed.
struct Model {
  Model(int64_t batch, int64_t channels, Activate activate, int64_t pool_size) {
    Tensor layer = feed({batch, 11, 10, 3});
    for (const int64_t size : {5, 3}) {
      const Tensor filter = feed({size, size, layer.shape()[3], channels}, 0.3);
      const Tensor bias = feed({channels});
      const Tensor product = nn::conv2d(layer, filter, 1, "SAME");
      const Tensor biased = size == 5 ? product + bias : nn::bias_add(product, bias);
      const Tensor activated = activate(biased);
      layer = nn::max_pool(activated, pool_size, 2, "SAME");
      inner.insert(inner.end(), {product, biased, activated});
    }
    fetches = gradients({square(layer)}, inputs);
    fetches.push_back(layer);
  }

  Tensor feed(const Shape& shape, double scale = 1) {
    const Tensor input = inputs.emplace_back(placeholder(float32, shape));
    feeds.push_back(
        {input, random_array(float32, shape, static_cast<int>(feeds.size()), -scale, scale)});
    return input;
  }

  void check_against_plain_plan() const {
    const auto plain = Session({.rewrites = false}).run(fetches, feeds);
    for (const int threads : {1, 3}) {
      const auto fused = Session({.intra_op_parallelism_threads = threads}).run(fetches, feeds);
      for (size_t i = 0; i < fetches.size(); ++i) check_close(fused[i], plain[i], 1e-3);
    }
  }

  std::vector<Tensor> inputs;
  FeedDict feeds;
  std::vector<Tensor> inner;
  std::vector<Tensor> fetches;
};

TEST_CASE("fused layers train as plain ones do") {
  const Activate activations[] = {
      relu,
      [](const Tensor& x) { return nn::relu6(x); },
      [](const Tensor& x) { return nn::leaky_relu(x); },
      [](const Tensor& x) { return nn::elu(x); },
      [](const Tensor& x) { return tanh(x); },
      [](const Tensor& x) { return x; },
  };
  for (const Activate activate : activations) Model(2, 5, activate, 2).check_against_plain_plan();
  Model(33, 4, relu, 2).check_against_plain_plan();
  Model(5, 24, relu, 3).check_against_plain_plan();
}

TEST_CASE("a tensor inside a layer may have another consumer") {
  for (size_t which = 0; which < 6; ++which) {
    Model model(3, 6, relu, 2);
    const Tensor& inner = model.inner[which];
    model.fetches.push_back(inner);
    model.check_against_plain_plan();
    model.fetches.back() = gradients({model.fetches[model.fetches.size() - 2]}, {inner})[0];
    model.check_against_plain_plan();
  }
}

TEST_CASE("training a layer leaves no step on its unpooled tensors") {
  const Model model(2, 8, relu, 2);
  const std::vector<Fetch> fetches(model.fetches.begin(), model.fetches.end());
  const auto steps = Session({.intra_op_parallelism_threads = 1}).profile(fetches, model.feeds);
  const auto count = [&](const char* op) { return std::ranges::count(steps, op, &KernelTime::op); };
  CHECK(count("_Convolution") == 4);
  CHECK(count("_FilterGradient") == 2);
  CHECK(count("_MaxPool") + count("_Unpool") == 0);
}

TEST_CASE("strided convolutions that are regrouped give the same results") {
  struct Case {
    Shape input;
    Shape filter;
    int64_t stride;
    const char* padding;
  };
  const Case cases[] = {{{2, 40, 40, 8}, {4, 4, 8, 64}, 2, "SAME"},
                        {{2, 31, 32, 8}, {5, 5, 8, 64}, 2, "SAME"},
                        {{2, 55, 53, 7}, {9, 8, 7, 64}, 3, "VALID"},
                        {{3, 1, 401, 16}, {1, 9, 16, 64}, 2, "SAME"}};
  int kept_strided = 0;
  for (const auto& [input, filter, stride, padding] : cases) {
    CAPTURE(input, filter);
    const Tensor x = placeholder(float32, input);
    const Tensor w = placeholder(float32, filter);
    const Tensor y = nn::conv2d(x, w, {input[1] == 1 ? 1 : stride, stride}, padding);
    const Tensor dy = constant(random_array(float32, y.shape(), 3));
    const std::vector<Tensor> back = gradients(y, {x, w}, {.grad_ys = dy});
    const FeedDict feeds{{x, random_array(float32, input, 1)},
                         {w, random_array(float32, filter, 2)}};
    for (const Tensor& tensor : {y, back[0], back[1]}) {
      Session session({.intra_op_parallelism_threads = 1});
      check_close(session.run(tensor, feeds), Session({.rewrites = false}).run(tensor, feeds),
                  1e-3);
      kept_strided += session.profile({tensor}, feeds).size() <= 2 ? 1 : 0;
    }
  }
  // With narrower vectors the direct method wastes less, and wins the closest case.
  CHECK(kept_strided <= (instruction_set() == "avx512" ? 0 : 1));
}

TEST_CASE("convolutions to a few channels give the same results in wide pixels") {
  // The last has few input channels, so it is the input's gradient that is widened.
  const std::pair<Shape, Shape> cases[] = {{{1, 40, 61, 8}, {7, 9, 8, 2}},
                                           {{2, 30, 64, 5}, {5, 6, 5, 1}},
                                           {{1, 40, 61, 1}, {7, 9, 1, 16}}};
  for (const auto& [input, filter] : cases) {
    CAPTURE(input, filter);
    const Tensor x = placeholder(float32, input);
    const Tensor w = placeholder(float32, filter);
    const Tensor sums = nn::conv2d(x, w, 1, filter[3] == 1 ? "VALID" : "SAME");
    const Tensor y = nn::leaky_relu(sums + random_array(float32, {filter[3]}, 4));
    std::vector<Tensor> results =
        gradients(sums, {x, w}, {.grad_ys = constant(random_array(float32, y.shape(), 3))});
    results.push_back(y);
    const FeedDict feeds{{x, random_array(float32, input, 1)},
                         {w, random_array(float32, filter, 2)}};
    const std::vector<Array> expected = Session({.rewrites = false}).run(results, feeds);
    const std::vector<Array> actual = Session().run(results, feeds);
    for (size_t i = 0; i < results.size(); ++i) check_close(actual[i], expected[i], 1e-3);
    const Tensor narrow = filter[3] < filter[2] ? y : results[0];
    if (instruction_set() == "avx512")
      CHECK(std::ranges::count(Session().profile({narrow}, feeds), "ConcatV2", &KernelTime::op) >
            0);
  }
}

TEST_CASE("a large filter on a few pixels is packed once, or not at all") {
  const Tensor x = placeholder(float32, {1, 3, 3, 500});
  const Variable kept(random_array(float32, {3, 3, 500, 128}, 1));
  const Tensor fed = placeholder(float32, kept.shape());
  Session session;
  session.run(kept.initializer());
  const FeedDict feeds{{x, random_array(float32, x.shape(), 2)}, {fed, session.run(kept)}};
  const std::vector results{nn::conv2d(x, kept, 2, "SAME"), nn::conv2d(x, fed, 2, "SAME")};
  check_close(session.run(results[0], feeds), session.run(results[1], feeds), 1e-4);
  for (const Tensor& y : results) CHECK(session.profile({y}, feeds).size() == 1);
}

TEST_CASE("a convolution takes over the padding before it") {
  for (const int64_t stride : {1, 2}) {
    const Tensor x = placeholder(float32, {2, 6, 5, 3});
    const Tensor w = placeholder(float32, {3, 4, 3, 5});
    const Tensor y = nn::conv2d(pad(x, {{0, 0}, {4, 1}, {0, 3}, {0, 0}}), w, stride, "SAME");
    std::vector<Tensor> results = gradients(y, {x, w}, {.grad_ys = y});
    results.push_back(y);
    const FeedDict feeds{{x, random_array(float32, x.shape(), 1)},
                         {w, random_array(float32, w.shape(), 2)}};
    Session session;
    const auto plain = Session({.rewrites = false}).run(results, feeds);
    const auto fused = session.run(results, feeds);
    for (size_t i = 0; i < results.size(); ++i) check_close(fused[i], plain[i], 1e-4);
    for (const KernelTime& step : session.profile({results[0], results[1]}, feeds)) {
      CAPTURE(step.op, step.signature);
      CHECK((step.op != "Pad" && step.op != "Slice"));
    }
  }
}

TEST_CASE("a NaN comes out of a fused layer, in its own example only") {
  for (const int64_t channels : {2, 32}) {
    Model model(16, channels, relu, 2);
    model.feeds[0].value.data<float>()[0] = NAN;
    for (const auto& fetches : {model.fetches, {model.fetches.back()}}) {
      const Array result = Session().run(fetches, model.feeds).back();
      const auto is_nan = [](float value) { return std::isnan(value); };
      CHECK(is_nan(result.data<float>()[0]));
      CHECK(std::ranges::none_of(result.slice(1).to_vector<float>(), is_nan));
    }
  }
}

}  // namespace
}  // namespace sluice::testing
