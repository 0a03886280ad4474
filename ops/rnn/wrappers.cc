#include "sluice/ops/rnn/wrappers.h"

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/ops/math.h"
#include "sluice/ops/random.h"

namespace sluice::nn::rnn_cell {

MultiRNNCell::MultiRNNCell(std::vector<AnyCell> cells)
    : RNNCell("multi_rnn_cell"), cells_(std::move(cells)) {
  require(!cells_.empty(), "A MultiRNNCell needs at least one cell");
}

StateSize MultiRNNCell::state_size() const {
  std::vector<StateSize> sizes;
  sizes.reserve(cells_.size());
  for (const AnyCell& cell : cells_) sizes.push_back(cell->state_size());
  return StateSize(std::move(sizes));
}

State MultiRNNCell::zero_state(const Input& batch_size, DType dtype) const {
  std::vector<State> states;
  states.reserve(cells_.size());
  for (const AnyCell& cell : cells_) states.push_back(cell->zero_state(batch_size, dtype));
  return State(std::move(states)).packed();
}

std::vector<Variable> MultiRNNCell::weights() const {
  std::vector<Variable> all;
  for (const AnyCell& cell : cells_) {
    for (const Variable& weight : cell->weights()) {
      if (std::ranges::count(all, weight) == 0) all.push_back(weight);
    }
  }
  return all;
}

CellOutput MultiRNNCell::call(const Tensor& inputs, const State& state) const {
  Tensor output = inputs;
  std::vector<State> states;
  for (size_t i = 0; i < cells_.size(); ++i) {
    const auto scope = variable_scope(cat("cell_", i));
    CellOutput layer = cells_[i]->step(output, state[i]);
    output = layer.output;
    states.push_back(std::move(layer.state));
  }
  return {output, State(std::move(states))};
}

CellOutput DropoutWrapper::call(const Tensor& inputs, const State& state) const {
  const auto drop = [&](const Tensor& x, const Input& keep_prob) {
    if (!keep_prob.is_given()) return x;
    // Ops with one seed draw the same masks, and an unrolled RNN has an op for each time step.
    std::optional<int64_t> seed = options_.seed;
    if (seed) *seed ^= (*masks_made_)++ << 16;
    return dropout(x, {.keep_prob = keep_prob, .seed = seed});
  };
  auto [output, next] = wrapped_cell().step(drop(inputs, options_.input_keep_prob), state);
  if (options_.state_keep_prob.is_given()) {
    next = next.map_outputs([&](const Tensor& x) { return drop(x, options_.state_keep_prob); });
  }
  return {drop(output, options_.output_keep_prob), next};
}

CellOutput ResidualWrapper::call(const Tensor& inputs, const State& state) const {
  const auto [output, next] = wrapped_cell().step(inputs, state);
  require(inputs.shape().is_compatible_with(output.shape()), "A ResidualWrapper can't add inputs ",
          inputs.shape(), " to outputs ", output.shape());
  return {inputs + output, next};
}

}  // namespace sluice::nn::rnn_cell
