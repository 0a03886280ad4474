#include "planner/random_graph.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>

#include "sluice/graph/gradients.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/normalization.h"
#include "sluice/ops/pooling.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"
#include "sluice/ops/train/optimizers.h"
#include "support/testing.h"

namespace sluice::testing {
namespace {

// Every tensor is [batch, features] or [batch, height, width, channels], with values near 1. No
// expression draws twice, since compilers order a call's arguments differently.
class Builder {
 public:
  explicit Builder(uint32_t seed) : engine_(seed) {}

  RandomGraph build() && {
    set_random_seed(1);
    const bool has_images = chance(60);
    graph_.batch = has_images ? pick({1, 2, 7, 16, 23, 50}) : pick({1, 3, 32, 67, 100, 257});
    tensors_.push_back(has_images
                           ? input({None, pick({6, 11, 14}), pick({8, 13}), pick({1, 3, 8, 16})})
                           : input({None, pick({5, 64, 131, 600})}));
    if (chance(30)) tensors_.push_back(nn::relu(tensors_[0] - 0.6));  // Mostly zeros.
    for (int64_t left = 3 + below(10); left > 0; --left) add_layer();
    choose_fetches();
    return std::move(graph_);
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  bool chance(int percent) { return below(100) < percent; }
  int64_t pick(std::initializer_list<int64_t> sizes) {
    return sizes.begin()[below(std::ssize(sizes))];
  }
  Tensor any_tensor() { return tensors_[below(std::ssize(tensors_))]; }
  static int64_t depth(const Tensor& x) { return x.shape()[-1]; }

  Tensor input(const Shape& shape) {
    return graph_.inputs.emplace_back(placeholder(float32, shape));
  }

  Tensor weights(const Shape& shape, int64_t fan_in = 4) {
    const auto same = std::ranges::find(variables_, shape, &Tensor::shape);
    if (same != variables_.end() && chance(30)) return *same;
    const double limit = std::sqrt(4.0 / static_cast<double>(fan_in));
    const Array values = random_array(float32, shape, static_cast<int>(below(1000)), -limit, limit);
    if (chance(10)) return constant(values);
    return variables_.emplace_back(values);
  }

  // Another tensor of the same shape, or else `x` itself.
  Tensor partner(const Tensor& x) {
    for (int tries = 0; tries < 8; ++tries) {
      if (Tensor other = any_tensor(); other != x && other.shape() == x.shape()) return other;
    }
    return x;
  }

  // Later layers and the fetches may use what is kept, which a fusion then must not swallow.
  Tensor keep(const Tensor& x) {
    graph_.description += cat(x.name(), " ", x.shape(), "\n");
    return tensors_.emplace_back(x);
  }

  void add_layer() {
    const Tensor x = chance(80) ? tensors_.back() : any_tensor();
    const int64_t kind = below(10);
    const bool is_image = x.shape().rank() == 4;
    if (kind < 4) {
      Tensor y = keep(is_image ? convolve(x) : multiply(x));
      if (chance(70)) {
        const Tensor bias = weights({depth(y)});
        y = keep(chance(50) ? nn::bias_add(y, bias) : y + bias);
      }
      if (is_image && chance(25)) y = keep(normalize(y));
      if (chance(80)) y = keep(activate(y));
      if (is_image && chance(50)) keep(pool(y));
    } else if (kind < 6) {
      keep(combine(x));
    } else if (kind < 7) {
      keep(reduce_and_spread(x));
    } else if (kind < 9) {
      keep(rearrange(x));
    } else {
      keep(is_image ? flatten(x) : recur(x));
    }
  }

  Tensor multiply(const Tensor& x) {
    const int64_t units =
        chance(25) ? std::min<int64_t>(depth(x), 300) : pick({1, 10, 33, 64, 200});
    if (chance(75)) return matmul(x, weights({depth(x), units}, depth(x)));
    return matmul(x, weights({units, depth(x)}, depth(x)), {.transpose_b = true});
  }

  Tensor convolve(const Tensor& x) {
    const int64_t height = pick({1, 2, 3, 3, 5});
    const int64_t width = chance(80) ? height : pick({1, 4});
    const int64_t stride = pick({1, 1, 1, 2});
    const bool fits = x.shape()[1] >= height && x.shape()[2] >= width;
    const char* padding = fits && chance(30) ? "VALID" : "SAME";
    const bool is_depthwise = chance(15);
    const int64_t filters = is_depthwise ? pick({1, 2}) : pick({1, 4, 8, 16, 19, 32, 48});
    const Tensor filter =
        weights({height, width, depth(x), filters}, height * width * (is_depthwise ? 1 : depth(x)));
    return is_depthwise ? nn::depthwise_conv2d(x, filter, stride, padding)
                        : nn::conv2d(x, filter, stride, padding);
  }

  Tensor pool(const Tensor& x) {
    const int64_t size = pick({2, 2, 3});
    const int64_t stride = pick({1, 2, 2, size});
    const char* padding =
        x.shape()[1] >= size && x.shape()[2] >= size && chance(50) ? "VALID" : "SAME";
    return (chance(75) ? nn::max_pool : nn::avg_pool)(x, size, stride, padding, {});
  }

  Tensor normalize(const Tensor& x) {
    const Tensor scale = weights({depth(x)});
    const Tensor offset = weights({depth(x)});
    if (chance(30)) {
      return nn::fused_batch_norm(x, scale, offset,
                                  {.mean = stop_gradient(offset),
                                   .variance = stop_gradient(scale * scale + 0.5),
                                   .is_training = false})
          .y;
    }
    const nn::FusedBatchNorm result = nn::fused_batch_norm(x, scale, offset, {.epsilon = 0.1});
    if (chance(50)) graph_.fetches.emplace_back(result.batch_variance);
    return result.y;
  }

  Tensor activate(const Tensor& x) {
    switch (below(10)) {
      case 0:
        return tanh(x);
      case 1:
        return sigmoid(x);
      case 2:
        return nn::elu(x);
      case 3:
        return nn::relu6(x);
      case 4:
        return nn::leaky_relu(x, static_cast<double>(pick({-3, 2, 15})) / 10);
      default:
        return nn::relu(x);
    }
  }

  Tensor combine(const Tensor& x) {
    const Tensor other = partner(x);
    switch (below(8)) {
      case 0:
        return x + other;
      case 1:
        return x * tanh(other);
      case 2:
        return add_n({x, other, x}) / 2;
      case 3:
        return where(other > 0.1, x, -other);
      case 4:
        return x / (square(other) + 1) - weights({});
      case 5:
        return nn::dropout(x, {.keep_prob = 0.7});
      case 6:
        return x * weights(x.shape().slice(1)) + 0.0;
      default:
        return maximum(x * 1.0, sin(other));
    }
  }

  Tensor reduce_and_spread(const Tensor& x) {
    const int64_t axis = below(x.shape().rank());
    switch (below(5)) {
      case 0:
        return x - reduce_mean(x, axis, true) / 2;
      case 1:
        return x * rsqrt(reduce_mean(square(x), axis, true) + 0.5);
      case 2:
        return x + reduce_max(x, axis, true) / 2;
      case 3:
        return x * cos(reduce_mean(x));
      default:
        return nn::softmax(x, static_cast<int>(axis)) + x;
    }
  }

  Tensor rearrange(const Tensor& x) {
    const int64_t axis = below(x.shape().rank());
    const Tensor other = partner(x);
    const int64_t kind = below(5);
    if (kind == 0 && depth(x) > 1) {
      const std::vector<Tensor> parts = split(x, {depth(x) / 2, depth(x) - depth(x) / 2}, -1);
      keep(parts[0]);
      return parts[1];
    }
    if (kind == 1) return reverse(x, {axis});
    if (kind == 2 && x.shape().rank() == 4) return transpose(x, {0, 2, 1, 3});
    if (kind == 3) {
      const std::vector<Tensor> halves = split(activate(concat({x, other}, axis)), 2, axis);
      return halves[0] - halves[1] / 2;
    }
    return concat({x, other}, -1);
  }

  Tensor flatten(const Tensor& x) {
    const int64_t features = x.shape().slice(1).num_elements();
    return features > 4000 || chance(30) ? reduce_mean(x, {1, 2}) : reshape(x, {-1, features});
  }

  // One matrix used at each of a few steps, written out or as a loop.
  Tensor recur(const Tensor& x) {
    if (depth(x) > 300) return multiply(x);
    const Tensor matrix = weights({depth(x), depth(x)}, depth(x));
    const auto step = [&](const Tensor& state) { return tanh(matmul(state, matrix) + x); };
    if (chance(50)) return step(step(step(x)));
    return while_loop([](const Tensors& now) { return now[0] < 3; },
                      [&](const Tensors& now) { return Tensors{now[0] + 1, step(now[1])}; },
                      std::vector<Input>{0, x})[1];
  }

  std::unique_ptr<train::Optimizer> optimizer() {
    switch (below(4)) {
      case 0:
        return std::make_unique<train::GradientDescentOptimizer>(0.05);
      case 1:
        return std::make_unique<train::MomentumOptimizer>(0.05, 0.9);
      case 2:
        return std::make_unique<train::AdagradOptimizer>(0.05);
      default:
        return std::make_unique<train::AdamOptimizer>(0.05, train::AdamOptions{.epsilon = 0.01});
    }
  }

  void choose_fetches() {
    std::vector<Fetch>& fetches = graph_.fetches;
    const Tensor last = graph_.prediction = tensors_.back();
    const Tensor target = input(last.shape());
    Tensor loss = last.shape().rank() == 2 && chance(50)
                      ? reduce_mean(nn::softmax_cross_entropy_with_logits_v2(
                            {.labels = nn::softmax(target), .logits = last}))
                      : reduce_mean(square(last - target));
    if (chance(30)) loss = loss + reduce_mean(sin(any_tensor()));
    if (chance(70)) fetches.emplace_back(loss);
    for (int64_t left = below(3); left > 0; --left) fetches.emplace_back(any_tensor());
    const auto fetch_gradient = [&](const Tensor& source, double scale) {
      if (const Tensor gradient = gradients(loss, source)[0])
        fetches.emplace_back(gradient * scale);
    };
    if (chance(30)) fetch_gradient(graph_.inputs[0], 1000);
    const bool can_train = !variables_.empty() &&
                           gradients(loss, variables_) != std::vector<Tensor>(variables_.size());
    if (!can_train || chance(25)) {
      fetches.emplace_back(last);
      return;
    }
    if (chance(30)) fetch_gradient(variables_[below(std::ssize(variables_))], 1);
    if (chance(20)) fetches.emplace_back(variables_[0]);
    if (chance(20)) loss = loss + reduce_sum(square(variables_.back())) / 100;
    fetches.emplace_back(optimizer()->minimize(loss));
  }

  std::mt19937 engine_;
  RandomGraph graph_;
  std::vector<Tensor> tensors_;
  std::vector<Variable> variables_;
};

}  // namespace

RandomGraph make_random_graph(uint32_t seed) { return Builder(seed).build(); }

}  // namespace sluice::testing
