// Runs the C++ blocks of the other pages whose blocks need nothing from outside.

#include <sluice/ops/op_support.h>
#include <sluice/sluice.h>

#include "support/testing.h"

using namespace tf::testing;

TEST_CASE("docs/custom-ops.md") {
  // clang-format off
#include "custom_ops/adding_an_op.inc"
#include "custom_ops/a_gradient_without_a_kernel.inc"
  // clang-format on
  check_close(cubes, {1, 8});
  check_close(slopes, {3, 12});
  check_close(tf::gradients(slopes, x)[0], {6, 12});
  check_close(tf::gradients(rounded, x)[0], {1, 1});
}

TEST_CASE("docs/control-flow.md on branches and loops") {
  // clang-format off
#include "control_flow/branches.inc"
#include "control_flow/loops.inc"
#include "control_flow/tensor_arrays.inc"
  // clang-format on
  const tf::FeedDict feeds{{x, {3, 4}}};
  check_close(evaluate(noisy, feeds), {3, 4});
  check_close(evaluate(slope, feeds), {27, 48});
  check_close(evaluate(lengths, feeds), {0, 5, 10});
  check_close(evaluate(running_sums, feeds), {3, 7});
}

TEST_CASE("docs/control-flow.md on RNNs") {
  // clang-format off
#include "control_flow/rnns.inc"
#include "control_flow/state.inc"
#include "control_flow/a_cell_of_your_own.inc"
  // clang-format on
  CHECK(state.shape() == tf::Shape{2, 96});
  const auto at_once =
      sess.run(logits, {{inputs, tf::host::full({2, 10, 8}, 1)}, {input_lengths, {10, 6}}});
  check_close(continued, at_once);
  CHECK(evaluate(smoothed, feeds).shape() == tf::Shape{2, 5, 16});
}
