// What layers, losses, metrics and embeddings compute. Values with many digits are
// TensorFlow 1.14's.

#include "sluice/ops/layers/layers.h"

#include "sluice/graph/backward.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/layers/contrib.h"
#include "sluice/ops/layers/embeddings.h"
#include "sluice/ops/layers/losses.h"
#include "sluice/ops/layers/metrics.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/softmax.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace sluice::testing;
namespace layers = tf::layers;
namespace losses = tf::losses;

TEST_CASE("dense") {
  layers::Dense layer(2, {.activation = tf::nn::relu,
                          .kernel_initializer = tf::constant_initializer({{1, -1}, {2, -2}}),
                          .bias_initializer = tf::ones_initializer()});
  check_close(layer({{1.0, 2.0}}), {{6, 0}});
  check_close(layer({{{1.0, 2.0}, {-1.0, 0.0}}}), {{{6, 0}, {0, 2}}});
  CHECK(layer.weights() == tf::trainable_variables());

  check_close(layers::dense({{0.0}}, 2, {.activation = tf::nn::softmax, .trainable = false}),
              {{0.5, 0.5}});
  CHECK(tf::trainable_variables().size() == 2);
  check_error([] { layers::dense(tf::placeholder(tf::float32), 2); }, {"dense_2", "<unknown>"});
}

TEST_CASE("convolution and pooling layers") {
  const tf::Tensor image = tf::reshape(tf::range(1.0, 10.0), {1, 3, 3, 1});
  const auto pixels = [](const tf::Tensor& images) { return tf::squeeze(images, {0, 3}); };
  const tf::Initializer ones = tf::ones_initializer();
  check_close(pixels(layers::conv2d(image, 1, {1, 2}, {.kernel_initializer = ones})),
              {{3, 5}, {9, 11}, {15, 17}});
  check_close(pixels(layers::conv2d(image, 1, 3,
                                    {.strides = 2, .padding = "same", .kernel_initializer = ones})),
              {{12, 16}, {24, 28}});
  check_close(pixels(layers::conv2d(image, 1, 2, {.dilation_rate = 2, .kernel_initializer = ones})),
              {{20}});
  check_close(pixels(layers::max_pooling2d(image, 2, 1)), {{5, 6}, {8, 9}});
  check_close(pixels(layers::average_pooling2d(image, 2, 2, {.padding = "SAME"})),
              {{3.0, 4.5}, {7.5, 9.0}});
  check_error([&] { layers::conv2d(image, 1, 1, {.padding = "full"}); }, {"full", "same or valid"});
  check_error([&] { layers::max_pooling2d(image, 1, 1, {.data_format = "channels_first"}); },
              {"channels_first"});
}

TEST_CASE("a transposed convolution enlarges images of known and unknown size") {
  const tf::Tensor x = tf::placeholder(tf::float32, {tf::None, 1, tf::None, 1});
  const tf::Tensor valid = layers::conv2d_transpose(
      x, 1, {1, 3}, {.strides = 2, .kernel_initializer = tf::ones_initializer()});
  CHECK(valid.shape() == tf::Shape{tf::None, 2, tf::None, 1});
  check_close(evaluate(valid, {{x, tf::Array({1, 10}).reshape({1, 1, 2, 1})}}).reshape({2, 5}),
              {{1, 1, 11, 10, 10}, {0, 0, 0, 0, 0}});
  CHECK(layers::conv2d_transpose(tf::zeros({3, 7, 7, 2}), 4, 5, {.strides = 2, .padding = "same"})
            .shape() == tf::Shape{3, 14, 14, 4});
}

TEST_CASE("flatten") {
  CHECK(layers::flatten(tf::placeholder(tf::float32, {tf::None, 2, 3})).shape() ==
        tf::Shape{tf::None, 6});
  const tf::Tensor x = tf::placeholder(tf::float32);
  check_close(evaluate(tf::contrib::layers::flatten(x), {{x, {{{1}, {2}}}}}), {{1, 2}});
}

TEST_CASE("dropout drops only in training") {
  const tf::Tensor x = tf::ones({4000});
  const tf::Tensor training = tf::placeholder(tf::bool_, {});
  const auto kept = [&](const tf::Input& mode) {
    const tf::Tensor y = layers::dropout(x, {.rate = 0.75, .seed = 1, .training = mode});
    return tf::stack({tf::reduce_mean(tf::sign(y)), tf::reduce_max(y)});
  };
  check_close(kept({}), {1, 1});
  check_close(kept(true), {0.25, 4}, 0.02);
  check_close(evaluate(kept(training), {{training, false}}), {1, 1});
  check_close(evaluate(kept(training), {{training, true}}), {0.25, 4}, 0.02);
}

TEST_CASE("batch normalization keeps moving averages through UPDATE_OPS") {
  // Only the fused form, which images take, keeps the unbiased variance.
  const bool fused = GENERATE(false, true);
  const bool fed_mode = GENERATE(false, true);
  const tf::Tensor x = tf::constant({1.0, 2.0, 3.0, 6.0, 8.0, 1.0},
                                    {.shape = fused ? tf::Shape{3, 1, 1, 2} : tf::Shape{3, 2}});
  const tf::Tensor training = tf::placeholder_with_default(false, {});
  layers::BatchNormalization layer({.momentum = 0.5});
  const tf::Tensor learning = fed_mode ? layer(x, training) : layer(x, true);
  const tf::Tensor predicting = fed_mode ? learning : layer(x);
  const tf::Operation updates = tf::group(tf::get_collection(tf::GraphKeys::UPDATE_OPS));

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  check_close(sess.run({learning, updates}, {{training, true}})[0].reshape({6}),
              {-1.01899, -0.4628605, -0.3396635, 1.388581, 1.358654, -0.9257209});
  if (fed_mode) sess.run(updates);
  check_close(sess.run(layer.moving_mean()), {2, 1.5});
  check_close(sess.run(layer.moving_variance()),
              fused ? tf::Array({7, 4}) : tf::Array({4.833333, 2.833333}));
  check_close(sess.run(predicting).reshape({6})[5], fused ? -0.2499688 : -0.2969919);
  check_close(sess.run(tf::gradients(learning, layer.beta())[0], {{training, true}}), {3, 3});
}

TEST_CASE("batch normalization along another axis, and frozen") {
  const tf::Tensor y = layers::batch_normalization(
      {{{1.0, 3.0}, {10.0, 50.0}}},
      {.axis = 1, .epsilon = 0, .center = false, .training = true, .trainable = false});
  check_close(y, {{{-1, 1}, {-1, 1}}});
  CHECK(tf::get_collection(tf::GraphKeys::UPDATE_OPS).empty());
}

TEST_CASE("contrib's batch_norm can update its averages itself") {
  const tf::Tensor y = tf::contrib::layers::batch_norm(
      {{1.0}, {3.0}}, {.decay = 0.5, .updates_collections = std::nullopt});
  CHECK(tf::get_collection(tf::GraphKeys::UPDATE_OPS).empty());
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  check_close(sess.run(y), {{-1}, {1}}, 1e-3);
  check_close(sess.run("BatchNorm/moving_mean:0"), {1});
  check_close(sess.run("BatchNorm/moving_variance:0"), {1.5});
}

TEST_CASE("losses") {
  using enum losses::Reduction;
  const tf::Input y = {{1, 0, 0}, {0, 0, 1}};
  const tf::Input p = {{0.7, 0.2, 0.1}, {0.1, 0.6, 0.3}};
  const tf::Input z = {{2.0, -1.0, 0.5}, {0.0, 3.0, -2.0}};
  const tf::Input w = {{2}, {0}};
  check_close(losses::mean_squared_error(y, p), 0.1666667);
  check_close(losses::absolute_difference(y, p), 0.3333333);
  check_close(losses::get_total_loss(), 0.5);
  check_close(losses::mean_squared_error(y, p, {.weights = w}), 0.09333333);
  check_close(losses::mean_squared_error(y, p, {.weights = 0}), 0);
  check_close(losses::mean_squared_error(y, p, {.weights = w, .reduction = MEAN}), 0.04666667);
  check_close(losses::mean_squared_error(y, p, {.reduction = SUM}), 1);
  check_close(losses::compute_weighted_loss(y, {.weights = w, .reduction = SUM_OVER_BATCH_SIZE}),
              0.3333333);
  check_close(losses::compute_weighted_loss(y, {.weights = w, .reduction = NONE}),
              {{2, 0, 0}, {0, 0, 0}});
  check_close(losses::huber_loss(y, z), 1.020833);
  check_close(losses::log_loss(y, p), 0.4851337);
  check_close(losses::hinge_loss(y, z), 1.583333);
  check_close(losses::softmax_cross_entropy(y, z), 2.648148);
  check_close(losses::softmax_cross_entropy(y, z, {.label_smoothing = 0.1}), 2.606482);
  check_close(losses::sparse_softmax_cross_entropy({{0}, {2}}, z), 2.648148);
  check_close(losses::sigmoid_cross_entropy(y, z, {.label_smoothing = 0.2}), 1.172155);
  check_gradient([](const auto& x) { return losses::huber_loss(x[0], x[1], {.delta = 0.5}); },
                 {random_array(tf::float64, {2, 3}), random_array(tf::float64, {2, 3}, 1)});
}

TEST_CASE("a loss never broadcasts labels against predictions") {
  const tf::Tensor column = tf::constant({{1.0}, {2.0}});
  check_error([&] { losses::mean_squared_error({1, 2}, column); }, {"[2]", "[2,1]"});
  check_error([&] { losses::mean_squared_error(column, column, {.weights = {1, 2}}); },
              {"weights"});
  const tf::Tensor labels = tf::placeholder(tf::float32);
  const tf::Tensor loss = losses::mean_squared_error(labels, column);
  check_error([&] { evaluate(loss, {{labels, {1, 2}}}); }, {"[2]", "[2,1]"});
}

TEST_CASE("metrics accumulate over batches until they are reset") {
  const tf::Tensor labels = tf::placeholder(tf::int32, {tf::None});
  const auto [accuracy, update] = tf::metrics::accuracy(labels, tf::ones_like(labels, tf::int64));
  CHECK(tf::local_variables().front().name() == "accuracy/total:0");
  CHECK(tf::global_variables().empty());
  const tf::metrics::Metric mean = tf::metrics::mean({1, 5}, {.weights = {3, 1}});
  const tf::metrics::Metric error = tf::metrics::mean_squared_error({1, 5}, {{2}, {2}});
  const tf::metrics::Metric truth = tf::metrics::accuracy({true, true, false}, {0.5, 2.0, 0.0});

  tf::Session sess;
  sess.run(tf::local_variables_initializer());
  check_close(sess.run(update, {{labels, {1, 0, 1}}}), 2.0 / 3);
  check_close(sess.run(update, {{labels, {0}}}), 0.5);
  check_close(sess.run(accuracy), 0.5);
  check_close(sess.run(mean.update_op), 2);
  check_close(sess.run(error.update_op), 5);
  check_close(sess.run(truth.update_op), 1);
  sess.run(tf::local_variables_initializer());
  check_close(sess.run(accuracy), 0);
}

TEST_CASE("embedding_lookup") {
  const tf::Variable table({{3.0, 4.0}, {0.3, 0.4}});
  check_close(tf::nn::embedding_lookup(table, {{1}, {0}}), {{{0.3, 0.4}}, {{3, 4}}});
  check_close(tf::nn::embedding_lookup(table, {0, 1}, {.max_norm = 1}), {{0.6, 0.8}, {0.3, 0.4}});
}

TEST_CASE("sampled losses") {
  const tf::Variable weights(tf::reshape(tf::range(8.0) / 10, {4, 2}));
  const tf::nn::SampledLossOptions options{
      .weights = weights,
      .biases = {0.1, -0.2, 0.3, 0.0},
      .labels = {{1}, {2}},
      .inputs = {{1.0, 2.0}, {-1.0, 0.5}},
      .num_sampled = 2,
      .num_classes = 4,
      .sampled_values = {{tf::constant({1, 3}, tf::int64), tf::constant({{0.5}, {0.25}}),
                          tf::constant({0.5, 0.2})}}};
  check_close(tf::nn::nce_loss(options), {5.414252, 2.721971});
  check_close(tf::nn::sampled_softmax_loss(options), {2.410363, 0.7761364});

  tf::nn::SampledLossOptions drawn = options;
  drawn.sampled_values.reset();
  const tf::Tensor gradient = tf::gradients(tf::nn::nce_loss(drawn), weights)[0];
  const auto rows = tf::IndexedSlices::behind(gradient);
  REQUIRE(rows);
  CHECK(evaluate(rows->values).shape() == tf::Shape{4, 2});
}

TEST_CASE("the candidate sampler draws TensorFlow's stream") {
  const auto sampler = [](bool unique, int64_t num_sampled = 5) {
    return tf::nn::log_uniform_candidate_sampler({.true_classes = {{0}, {7}},
                                                  .num_sampled = num_sampled,
                                                  .unique = unique,
                                                  .range_max = 10,
                                                  .seed = 3});
  };
  tf::Session sess;
  const tf::nn::SampledValues unique = sampler(true);
  const auto [classes, true_count, sampled_count] = sess.run(
      {unique.sampled_candidates, unique.true_expected_count, unique.sampled_expected_count});
  check_close(classes, {0, 6, 4, 1, 5});
  check_close(true_count, {{0.8708841}, {0.26081}});
  check_close(sampled_count, {0.8708841, 0.2909187, 0.3777915, 0.670908, 0.3287887});
  check_close(sess.run(unique.sampled_candidates), {4, 0, 2, 5, 1});
  check_close(sampler(false).sampled_candidates, {0, 6, 0, 4, 1});
  check_close(sampler(false).true_expected_count, {{1.445324}, {0.2455967}});
  check_error([&] { sampler(true, 11); }, {"11", "10"});
}
