#include "sluice/ops/rnn/rnn.h"

#include <numeric>

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/ops/array.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/size_along.h"

namespace sluice::nn {
namespace {

using rnn_cell::CellOutput;
using rnn_cell::RNNCell;
using rnn_cell::State;

Tensor swap_batch_and_time(const Tensor& x) {
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[0], axes[1]);
  return transpose(x, axes);
}

Tensor checked_sequences(const Input& inputs) {
  Tensor x = convert_to_tensor(inputs);
  require(x.shape().rank() >= 3, "An RNN needs inputs with axes for the batch, the time and the ",
          "features, but '", x.name(), "' has shape ", x.shape());
  return x;
}

// Null if there are none.
Tensor checked_lengths(const Input& sequence_length, int64_t batch_size) {
  if (!sequence_length.is_given()) return {};
  Tensor lengths = to_int32(sequence_length, "sequence_length");
  require(lengths.shape().is_compatible_with({batch_size}), "sequence_length needs the shape ",
          Shape{batch_size}, ", one for each example, but has ", lengths.shape());
  // Unlike a scalar, a vector of the wrong size can't pass for every example's length.
  return lengths.shape().has_rank() ? lengths : reshape(lengths, {-1});
}

State first_state(const RNNCell& cell, const State& given, DType dtype, const Tensor& inputs,
                  int batch_axis) {
  if (given.is_given()) return cell.unpack(given);
  return cell.zero_state(size_along(inputs, batch_axis), dtype.is_valid() ? dtype : inputs.dtype());
}

// One step, which leaves alone the examples that have ended by `time`.
CellOutput step_at(const Input& time, const Tensor& lengths, const RNNCell& cell,
                   const Tensor& inputs, const State& state) {
  CellOutput next = cell.step(inputs, state);
  if (!lengths) return next;
  const Tensor has_ended = time >= lengths;
  const Tensors before = state.flatten();
  Tensors after = next.state.flatten();
  require(before.size() == after.size(), "The cell turns a state of ", before.size(),
          " tensors into one of ", after.size());
  for (size_t i = 0; i < after.size(); ++i) after[i] = where(has_ended, before[i], after[i]);
  return {where(has_ended, zeros_like(next.output), next.output), next.state.with_tensors(after)};
}

}  // namespace

RnnOutput<Tensor> dynamic_rnn(const RNNCell& cell, const Input& inputs,
                              const DynamicRnnOptions& options) {
  const Scope graph = graph_of({inputs}).as_default();
  const auto scope = variable_scope(name_or(options.scope, "rnn"));
  Tensor x = checked_sequences(inputs);
  if (!options.time_major) x = swap_batch_and_time(x);
  const int64_t batch_size = x.shape()[1];
  const Tensor lengths = checked_lengths(options.sequence_length, batch_size);
  State state = first_state(cell, options.initial_state, options.dtype, x, 1);

  const Tensor steps = convert_to_tensor(size_along(x, 0), int32);
  // At least one step runs, which gives the shape of the outputs that are left as zeros.
  const Tensor limit = lengths ? minimum(steps, maximum(1, reduce_max(lengths))) : steps;
  const TensorArray input_array =
      TensorArray(x.dtype(), {.size = steps, .name = "input"}).unstack(x);
  const Tensors first = state.flatten();
  const TensorArray output_array(first[0].dtype(), {.size = steps, .name = "output"});

  // The loop's variables are the time, the outputs so far, and then the state's tensors.
  std::vector<Input> variables{0, output_array.flow()};
  variables.insert(variables.end(), first.begin(), first.end());
  const auto state_in = [&](const Tensors& all) {
    return state.with_tensors(Tensors(all.begin() + 2, all.end()));
  };
  const auto body = [&](const Tensors& now) {
    const Tensor& time = now[0];
    const auto [output, next] = step_at(time, lengths, cell, input_array.read(time), state_in(now));
    Tensors result{time + 1, output_array.with_flow(now[1]).write(time, output).flow()};
    for (const Tensor& tensor : next.flatten()) result.push_back(tensor);
    return result;
  };
  const Tensors last =
      while_loop([&](const Tensors& now) { return now[0] < limit; }, body, variables);

  const Tensor outputs = output_array.with_flow(last[1]).stack();
  require(outputs.shape().rank() >= 2, "The cell's outputs need a known rank and a batch axis");
  outputs.set_shape(x.shape().slice(0, 2).concatenate(Shape::of_rank(outputs.shape().rank() - 2)));
  return {options.time_major ? outputs : swap_batch_and_time(outputs), state_in(last).packed()};
}

RnnOutput<Tensors> static_rnn(const RNNCell& cell, const Tensors& inputs,
                              const StaticRnnOptions& options, CallSite) {
  require(!inputs.empty(), "static_rnn needs at least one time step");
  const Scope graph = inputs[0].graph().as_default();
  const auto scope = variable_scope(name_or(options.scope, "rnn"));
  const Tensor lengths = checked_lengths(options.sequence_length, inputs[0].shape()[0]);
  State state = first_state(cell, options.initial_state, options.dtype, inputs[0], 0);
  Tensors outputs;
  for (const Tensor& input : inputs) {
    CellOutput next = step_at(std::ssize(outputs), lengths, cell, input, state);
    outputs.push_back(next.output);
    state = std::move(next.state);
    scope.reuse_variables();  // For a cell that has no scope of its own.
  }
  return {outputs, state.packed()};
}

RnnOutput<Tensors> bidirectional_dynamic_rnn(const RNNCell& cell_fw, const RNNCell& cell_bw,
                                             const Input& inputs,
                                             const BidirectionalDynamicRnnOptions& options) {
  const Scope graph = graph_of({inputs}).as_default();
  const auto scope = variable_scope(name_or(options.scope, "bidirectional_rnn"));
  const Tensor x = checked_sequences(inputs);
  const int time_axis = options.time_major ? 0 : 1;
  const Tensor lengths = checked_lengths(options.sequence_length, x.shape()[1 - time_axis]);
  const auto reversed = [&](const Tensor& sequences) {
    return lengths ? reverse_sequence(sequences, lengths, time_axis, 1 - time_axis)
                   : reverse(sequences, {time_axis});
  };
  const auto run = [&](const RNNCell& cell, const Tensor& sequences, const State& initial_state,
                       const char* name) {
    return dynamic_rnn(cell, sequences,
                       {.sequence_length = lengths,
                        .initial_state = initial_state,
                        .dtype = options.dtype,
                        .time_major = options.time_major,
                        .scope = name});
  };
  const auto forward = run(cell_fw, x, options.initial_state_fw, "fw");
  const auto backward = run(cell_bw, reversed(x), options.initial_state_bw, "bw");
  return {{forward.outputs, reversed(backward.outputs)},
          State(std::vector{forward.state, backward.state}).packed()};
}

}  // namespace sluice::nn
