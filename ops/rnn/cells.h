#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/ops/layers/layer.h"
#include "sluice/ops/rnn/cell.h"

// TensorFlow 1's cells, with its formulas and variable names. An `activation` that is left out is
// `tanh`, and an initializer that is left out is the variable scope's.
namespace sluice::nn::rnn_cell {

struct BasicRNNCellOptions {
  Activation activation{};
  Reuse reuse{};
  std::string name{};
};

/// `output = state = activation([inputs, state] * kernel + bias)`
class BasicRNNCell : public RNNCell {
 public:
  explicit BasicRNNCell(int64_t num_units, const BasicRNNCellOptions& options = {});

  StateSize state_size() const override { return num_units_; }
  int64_t output_size() const override { return num_units_; }

 private:
  CellOutput call(const Tensor& inputs, const State& state) const override;

  int64_t num_units_;
  Activation activation_;
};

struct GRUCellOptions {
  Activation activation{};
  Reuse reuse{};
  Initializer kernel_initializer{};
  /// By default ones for the gates and zeros for the candidate.
  Initializer bias_initializer{};
  std::string name{};
};

/// A gated recurrent unit:
///
///     r, u = sigmoid([inputs, state] * gates/kernel + gates/bias)
///     c = activation([inputs, r * state] * candidate/kernel + candidate/bias)
///     output = state = u * state + (1 - u) * c
class GRUCell : public RNNCell {
 public:
  explicit GRUCell(int64_t num_units, const GRUCellOptions& options = {});

  StateSize state_size() const override { return num_units_; }
  int64_t output_size() const override { return num_units_; }

 private:
  CellOutput call(const Tensor& inputs, const State& state) const override;

  int64_t num_units_;
  GRUCellOptions options_;
};

struct LSTMCellOptions {
  /// Lets the gates see the memory, through `w_i_diag`, `w_f_diag` and `w_o_diag`.
  bool use_peepholes = false;
  /// Bounds the size of the memory's elements.
  std::optional<double> cell_clip{};
  /// For every variable but the bias.
  Initializer initializer{};
  /// Multiplies the output by `projection/kernel`, down to this many units.
  std::optional<int64_t> num_proj{};
  /// Bounds the size of the projected output's elements.
  std::optional<double> proj_clip{};
  double forget_bias = 1;
  /// Accepted for ported programs: a `State` is both a tuple and a tensor.
  bool state_is_tuple = true;
  Activation activation{};
  Reuse reuse{};
  std::string name{};
};

/// A long short-term memory, whose state is an `LSTMStateTuple`:
///
///     i, j, f, o = [inputs, h] * kernel + bias
///     c = sigmoid(f + forget_bias) * c + sigmoid(i) * activation(j)
///     output = h = sigmoid(o) * activation(c)
class LSTMCell : public RNNCell {
 public:
  explicit LSTMCell(int64_t num_units, const LSTMCellOptions& options = {});

  StateSize state_size() const override { return {num_units_, output_size()}; }
  int64_t output_size() const override { return options_.num_proj.value_or(num_units_); }

 private:
  CellOutput call(const Tensor& inputs, const State& state) const override;

  int64_t num_units_;
  LSTMCellOptions options_;
};

struct BasicLSTMCellOptions {
  double forget_bias = 1;
  /// Accepted for ported programs: a `State` is both a tuple and a tensor.
  bool state_is_tuple = true;
  Activation activation{};
  Reuse reuse{};
  std::string name{};
};

/// An `LSTMCell` without peepholes, clipping or a projection, in the scope `basic_lstm_cell`.
class BasicLSTMCell : public LSTMCell {
 public:
  explicit BasicLSTMCell(int64_t num_units, const BasicLSTMCellOptions& options = {});
};

}  // namespace sluice::nn::rnn_cell
