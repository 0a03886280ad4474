// Small graphs that run, and that together have most kinds of op.

#include "fuzz/targets.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/convolution.h"
#include "sluice/ops/image.h"
#include "sluice/ops/math.h"
#include "sluice/ops/matmul.h"
#include "sluice/ops/normalization.h"
#include "sluice/ops/pooling.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/ops/train/scatter.h"

namespace sluice::fuzz {
namespace {

Tensor floats(const Shape& shape) { return placeholder(float32, shape); }
Tensor images() { return floats({2, 6, 6, 4}); }
Tensor matrix() { return floats({4, 6}); }

Tensor convolution() {
  const Tensor x = images();
  const Tensor y = nn::relu(nn::conv2d(x, floats({3, 3, 4, 5}), 1, "SAME") + floats({5}));
  return nn::max_pool(y, 2, 2, "VALID");
}

Tensor dense() {
  const Tensor x = matrix();
  const Tensor logits = tanh(matmul(x, floats({6, 3})) + floats({3}));
  return nn::sparse_softmax_cross_entropy_with_logits(
      {.labels = placeholder(int32, {4}), .logits = logits});
}

Tensor branch() {
  const Tensor x = matrix();
  return cond(reduce_sum(x) > 0, [&] { return x * x; }, [&] { return -x; });
}

Tensor loop() {
  const Tensor rows = floats({2, 3});
  return scan([](const Tensor& total, const Tensor& row) { return total * row; }, rows, ones({3}));
}

Tensor training() {
  const Variable table(ones({4, 6}));
  const Variable weights(ones({6, 3}));
  const Tensor loss = reduce_mean(matmul(gather(table, {0, 3}), weights));
  train::MomentumOptimizer(0.1, 0.9).minimize(loss);
  return scatter_add(table, {1, 1}, floats({2, 6}));
}

const std::vector<Tensor (*)()> kModels = {
    convolution,
    dense,
    branch,
    loop,
    training,
    [] { return nn::depthwise_conv2d(images(), floats({2, 3, 4, 2}), 2, "SAME"); },
    [] { return nn::atrous_conv2d(images(), floats({2, 2, 4, 3}), 2, "SAME"); },
    [] { return nn::lrn(nn::avg_pool(images(), 3, 2, "SAME")); },
    [] { return nn::fused_batch_norm(images(), floats({4}), floats({4})).y; },
    [] { return image::resize_nearest_neighbor(image::resize_bilinear(images(), {3, 5}), {7, 2}); },
    [] { return depth_to_space(transpose(images(), {0, 2, 1, 3}), 2); },
    [] { return pad(pad(matrix(), {{1, 0}, {2, 3}}), {{1, 2}, {0, 1}}, {.mode = "REFLECT"}); },
    [] { return tile(strided_slice(matrix(), {3, 1}, {0, 6}, {-1, 2}), {2, 3}); },
    [] { return stack(unstack(concat(split(matrix(), 3, 1), 0), {.axis = 1})); },
    [] { return reverse_sequence(reverse(slice(matrix(), {1, 2}, {2, -1}), {0}), {1, 3}, 1); },
    [] {
      return gather_nd(scatter_nd({{1, 0}, {2, 3}}, floats({2}), {4, 6}), where(matrix() > 1));
    },
    [] { return matrix_band_part(one_hot(argmax(matrix(), 1), 6), 1, 2) * matrix(); },
    [] { return reduce_max(cumsum(nn::top_k(nn::softmax(matrix()), 3).values), 0); },
    [] { return nn::dropout(matmul(floats({2, 3, 4}), floats({2, 4, 5})), 0.5); },
    [] { return cast(unique(range(1, 9, 2) % 3).values, float32) * reduce_prod(matrix()); },
};

}  // namespace

Inputs graph_seeds() {
  Inputs seeds;
  for (const auto build : kModels) {
    const Graph graph;
    const Scope in_graph = graph.as_default();
    set_random_seed(1);
    const Tensor y = build();
    seeds.push_back(as_graph_def().SerializeAsString());
    std::vector<Tensor> xs;
    for (const Operation& op : graph.get_operations()) {
      if (op.type() == "Placeholder") xs.push_back(op.output());
    }
    gradients(y, xs);
    seeds.push_back(as_graph_def().SerializeAsString());
  }
  return seeds;
}

}  // namespace sluice::fuzz
