#pragma once

#include <string>
#include <vector>

#include "sluice/ops/rnn/cells.h"
#include "sluice/ops/rnn/wrappers.h"

// Functions that run a cell over a sequence.
namespace sluice::nn {

struct DynamicRnnOptions {
  /// Integers, one for each example. Past its length, an example's outputs are zero and its state
  /// stays as it is.
  Input sequence_length{};
  /// Zeros if left out.
  rnn_cell::State initial_state{};
  /// That of the zero state; by default the inputs'.
  DType dtype{};
  /// Whether inputs and outputs are `[time, batch, features]`, not `[batch, time, features]`.
  bool time_major = false;
  /// The variable scope; "rnn" by default.
  std::string scope{};
};

/// `auto [outputs, state] = nn::dynamic_rnn(cell, inputs);`
template <class Outputs>
struct RnnOutput {
  Outputs outputs;
  /// After the last step.
  rnn_cell::State state;
};

/// Runs `cell` in a loop, so the number of time steps may differ from run to run.
RnnOutput<Tensor> dynamic_rnn(const rnn_cell::RNNCell& cell, const Input& inputs,
                              const DynamicRnnOptions& options = {});

/// As in `DynamicRnnOptions`.
struct StaticRnnOptions {
  rnn_cell::State initial_state{};
  DType dtype{};
  Input sequence_length{};
  std::string scope{};
};

/// Builds `cell` once for each of `inputs`, which are `[batch, features]`.
RnnOutput<std::vector<Tensor>> static_rnn(const rnn_cell::RNNCell& cell,
                                          const std::vector<Tensor>& inputs,
                                          const StaticRnnOptions& options = {}, CallSite = {});

struct BidirectionalDynamicRnnOptions {
  Input sequence_length{};
  rnn_cell::State initial_state_fw{};
  rnn_cell::State initial_state_bw{};
  DType dtype{};
  bool time_major = false;
  /// The variable scope, which has `fw` and `bw` in it; "bidirectional_rnn" by default.
  std::string scope{};
};

/// Runs one cell from the start of each sequence and another from its end. There are two outputs,
/// both in the order of the inputs, and the state has two parts; the forward one comes first.
RnnOutput<std::vector<Tensor>> bidirectional_dynamic_rnn(
    const rnn_cell::RNNCell& cell_fw, const rnn_cell::RNNCell& cell_bw, const Input& inputs,
    const BidirectionalDynamicRnnOptions& options = {});

}  // namespace sluice::nn

/// The older home of the same names.
namespace sluice::contrib::rnn {

using namespace nn::rnn_cell;
using nn::static_rnn;

}  // namespace sluice::contrib::rnn
