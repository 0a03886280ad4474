#include "sluice/ops/rnn/cells.h"

#include "sluice/core/errors.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/matmul.h"

namespace sluice::nn::rnn_cell {
namespace {

int64_t checked_units(int64_t units) {
  require(units > 0, "A cell needs a positive number of units, but has ", units);
  return units;
}

Activation or_tanh(const Activation& activation) {
  return activation ? activation : Activation(nn::tanh);
}

Tensor clipped(const Tensor& x, std::optional<double> limit) {
  return limit ? clip_by_value(x, -*limit, *limit) : x;
}

// `[inputs, state] * kernel + bias`, with `prefix` before the two variables' names.
Tensor affine(const std::string& prefix, const Tensor& inputs, const Tensor& state,
              int64_t state_units, int64_t units, const Initializer& kernel_initializer = {},
              const Initializer& bias_initializer = zeros_initializer()) {
  const std::string cell = get_variable_scope().name();
  require(inputs.shape().rank() == 2 && inputs.shape()[1] != None && inputs.dtype().is_floating(),
          "The cell '", cell, "' needs floats of shape [batch, features], with the number of ",
          "features known, but has ", inputs.dtype(), inputs.shape());
  require(state.shape().is_compatible_with({inputs.shape()[0], state_units}), "The cell '", cell,
          "' needs a state of shape ", Shape{inputs.shape()[0], state_units}, ", but has ",
          state.shape());
  state.set_shape({None, state_units});
  const Variable kernel =
      get_variable(prefix + "kernel", {inputs.shape()[1] + state_units, units},
                   {.dtype = inputs.dtype(), .initializer = kernel_initializer});
  const Variable bias = get_variable(prefix + "bias", {units},
                                     {.dtype = inputs.dtype(), .initializer = bias_initializer});
  return bias_add(matmul(concat({inputs, state}, 1), kernel), bias);
}

}  // namespace

BasicRNNCell::BasicRNNCell(int64_t num_units, const BasicRNNCellOptions& options)
    : RNNCell(name_or(options.name, "basic_rnn_cell"), options.reuse),
      num_units_(checked_units(num_units)),
      activation_(or_tanh(options.activation)) {}

CellOutput BasicRNNCell::call(const Tensor& inputs, const State& state) const {
  const Tensor output = activation_(affine("", inputs, state, num_units_, num_units_));
  return {output, output};
}

GRUCell::GRUCell(int64_t num_units, const GRUCellOptions& options)
    : RNNCell(name_or(options.name, "gru_cell"), options.reuse),
      num_units_(checked_units(num_units)),
      options_(options) {
  options_.activation = or_tanh(options.activation);
}

CellOutput GRUCell::call(const Tensor& inputs, const State& state) const {
  const Initializer& kernel = options_.kernel_initializer;
  const Initializer& bias = options_.bias_initializer;
  const std::vector<Tensor> gates =
      split(sigmoid(affine("gates/", inputs, state, num_units_, 2 * num_units_, kernel,
                           bias ? bias : ones_initializer())),
            2, 1);
  const Tensor& reset = gates[0];
  const Tensor& update = gates[1];
  const Tensor candidate =
      options_.activation(affine("candidate/", inputs, reset * state, num_units_, num_units_,
                                 kernel, bias ? bias : zeros_initializer()));
  const Tensor kept = update * state;
  const Tensor output = kept + (1 - update) * candidate;
  return {output, output};
}

LSTMCell::LSTMCell(int64_t num_units, const LSTMCellOptions& options)
    : RNNCell(name_or(options.name, "lstm_cell"), options.reuse),
      num_units_(checked_units(num_units)),
      options_(options) {
  if (options.num_proj) checked_units(*options.num_proj);
  for (const std::optional<double>& limit : {options.cell_clip, options.proj_clip}) {
    require(limit.value_or(0) >= 0, "An LSTM cell can't clip to ", limit.value_or(0));
  }
  options_.activation = or_tanh(options.activation);
}

CellOutput LSTMCell::call(const Tensor& inputs, const State& state) const {
  state.c().set_shape({None, num_units_});
  const GetVariableOptions weight{.dtype = inputs.dtype(), .initializer = options_.initializer};
  const std::vector<Tensor> gates = split(
      affine("", inputs, state.h(), output_size(), 4 * num_units_, options_.initializer), 4, 1);
  const auto gate = [&](Tensor logits, const char* peephole, const Tensor& memory) {
    if (options_.use_peepholes) logits += get_variable(peephole, {num_units_}, weight) * memory;
    return sigmoid(logits);
  };
  const Tensor kept = state.c() * gate(gates[2] + options_.forget_bias, "w_f_diag", state.c());
  const Tensor input_gate = gate(gates[0], "w_i_diag", state.c());
  const Tensor c = clipped(kept + input_gate * options_.activation(gates[1]), options_.cell_clip);
  const Tensor output_gate = gate(gates[3], "w_o_diag", c);
  Tensor h = options_.activation(c) * output_gate;
  if (options_.num_proj) {
    const Variable projection =
        get_variable("projection/kernel", {num_units_, output_size()}, weight);
    h = clipped(matmul(h, projection), options_.proj_clip);
  }
  return {h, LSTMStateTuple(c, h)};
}

BasicLSTMCell::BasicLSTMCell(int64_t num_units, const BasicLSTMCellOptions& options)
    : LSTMCell(num_units, {.forget_bias = options.forget_bias,
                           .activation = options.activation,
                           .reuse = options.reuse,
                           .name = name_or(options.name, "basic_lstm_cell")}) {}

}  // namespace sluice::nn::rnn_cell
