// Saves variables to a checkpoint, and restores them into a graph that is built anew.

#include <sluice/sluice.h>

#include <iostream>

#include "support/example.h"

namespace tf = sluice;

static const std::string save_file = "./model.ckpt";

static void show(const char* title, tf::Session& sess, const tf::Variable& weights,
                 const tf::Variable& bias) {
  std::cout << title << '\n'
            << weights.name() << '\n'
            << sess.run(weights) << '\n'
            << bias.name() << '\n'
            << sess.run(bias) << "\n\n";
}

// Empty names leave the variables with generated ones, which follow the order of creation.
static void save(const std::string& weights_name, const std::string& bias_name) {
  tf::reset_default_graph();
  tf::Variable weights(tf::truncated_normal({2, 3}), {.name = weights_name});
  tf::Variable bias(tf::truncated_normal({3}), {.name = bias_name});
  tf::train::Saver saver;

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  saver.save(sess, save_file);
  show("Saved:", sess, weights, bias);
}

static void restore() {
  tf::reset_default_graph();
  tf::Variable weights(tf::truncated_normal({2, 3}));
  tf::Variable bias(tf::truncated_normal({3}));
  tf::train::Saver saver;

  // Restoring gives the variables their values, so no initializer has to run.
  tf::Session sess;
  saver.restore(sess, save_file);
  show("Restored:", sess, weights, bias);
}

static void restore_by_name() {
  tf::reset_default_graph();
  tf::Variable bias(tf::truncated_normal({3}), {.name = "bias_0"});
  tf::Variable weights(tf::truncated_normal({2, 3}), {.name = "weights_0"});
  tf::train::Saver saver;

  tf::Session sess;
  saver.restore(sess, save_file);
  show("Restored, though made in the opposite order:", sess, weights, bias);
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Saves variables to ./model.ckpt and restores them.", [] {
    save("", "");
    restore();
    save("weights_0", "bias_0");
    restore_by_name();
  });
}
