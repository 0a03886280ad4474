#pragma once

#include <sluice/sluice.h>

#include <iostream>

namespace tf = sluice;

/// The names that a block of C++ in the docs may use without making them.
struct Context {
  tf::Session sess;
  tf::Tensor x, y, keep_prob, logits, loss;
  tf::Variable w, b;
  tf::Operation train;
  tf::FeedDict feeds;
  tf::Array pixels, images, labels, scores, digit, probabilities;
  tf::Array x_train, y_train, x_test, y_test;
  tf::keras::History history;
  std::string path;
  int step, steps;
  double accuracy;
};
