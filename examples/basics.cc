// A first tour: constants, placeholders, variables, and the pieces of a classifier.

#include <sluice/sluice.h>

#include <iostream>

#include "support/example.h"

namespace tf = sluice;

static void constants_and_feeds(tf::Session& sess) {
  auto hello = tf::constant("Hello World!");
  std::cout << sess.run(hello).item<std::string>() << '\n';

  auto x = tf::placeholder(tf::string);
  auto y = tf::placeholder(tf::int32);
  auto z = tf::placeholder(tf::float32);
  auto [text, whole, real] = sess.run({x, y, z}, {{x, "Test String"}, {y, 123}, {z, 45.67}});
  std::cout << "fed: " << text.item<std::string>() << ", " << whole << ", " << real << '\n';
}

static void arithmetic(tf::Session& sess) {
  std::cout << "5 + 2 = " << sess.run(tf::add(5, 2)) << '\n';
  std::cout << "10 - 4 = " << sess.run(tf::subtract(10, 4)) << '\n';
  std::cout << "2 * 5 = " << sess.run(tf::multiply(2, 5)) << '\n';

  // A float and an int don't mix until one is cast.
  auto two = tf::cast(tf::constant(2.0), tf::int32);
  std::cout << "int(2.0) - 1 = " << sess.run(tf::subtract(two, tf::constant(1))) << '\n';
}

static void variables(tf::Session& sess) {
  tf::Variable count(5);
  tf::Variable weights(tf::truncated_normal({3, 5}));
  tf::Variable biases(tf::zeros({5}));

  sess.run(tf::global_variables_initializer());
  std::cout << "count: " << sess.run(count) << '\n';
  std::cout << "weights:\n" << sess.run(weights) << '\n';
  std::cout << "biases: " << sess.run(biases) << '\n';
}

static void softmax_and_cross_entropy(tf::Session& sess) {
  auto logits = tf::placeholder(tf::float32);
  auto softmax = tf::nn::softmax(logits);
  std::cout << "softmax: " << sess.run(softmax, {{logits, {2.0, 1.0, 0.2}}}) << '\n';

  std::cout << "one-hot labels:\n" << sess.run(tf::one_hot({0, 2, 1}, 3)) << '\n';

  auto predicted = tf::placeholder(tf::float32);
  auto one_hot = tf::placeholder(tf::float32);
  auto cross_entropy = -tf::reduce_sum(one_hot * tf::log(predicted));
  std::cout << "cross-entropy: "
            << sess.run(cross_entropy, {{predicted, {0.7, 0.2, 0.1}}, {one_hot, {1, 0, 0}}})
            << '\n';
}

static void relu_with_dropout(tf::Session& sess) {
  auto features = tf::constant({{0.0, 2.0, 3.0, 4.0}, {0.1, 0.2, 0.3, 0.4}, {11, 12, 13, 14}});
  tf::Variable weights({{0.1, 0.2, 0.4}, {0.4, 0.6, 0.6}, {0.5, 0.9, 0.1}, {0.8, 0.2, -0.8}});
  tf::Variable biases(tf::zeros({3}));
  auto keep_prob = tf::placeholder(tf::float32);

  auto hidden = tf::nn::relu(tf::matmul(features, weights) + biases);
  hidden = tf::nn::dropout(hidden, keep_prob);

  sess.run(tf::global_variables_initializer());
  std::cout << "ReLU layer, keeping all:\n" << sess.run(hidden, {{keep_prob, 1.0}}) << '\n';
  std::cout << "ReLU layer, keeping half:\n" << sess.run(hidden, {{keep_prob, 0.5}}) << '\n';
}

static void tour() {
  tf::Session sess;
  constants_and_feeds(sess);
  arithmetic(sess);
  variables(sess);
  softmax_and_cross_entropy(sess);
  relu_with_dropout(sess);
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "A first tour of graphs and sessions.", tour);
}
