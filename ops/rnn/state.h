#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include "sluice/graph/index.h"

namespace sluice::nn::rnn_cell {

/// How many numbers a cell remembers of each example: `128`, or nested, as in `{128, 128}`.
struct StateSize {
  StateSize(int64_t units) : units(units) {}
  StateSize(std::initializer_list<StateSize> parts) : StateSize(std::vector(parts)) {}
  explicit StateSize(std::vector<StateSize> parts);

  /// In all parts together.
  int64_t units = 0;
  std::vector<StateSize> parts;
};

/// What a cell remembers: a tensor, or a tuple of states.
///
/// A tuple that comes from `zero_state`, from calling a cell or from an RNN is a tensor as well:
/// all its parts side by side, `[batch, units]`. So it is fetched and fed back in one piece:
///
///     auto [_, next] = sess.run({train, final_state}, {{x, inputs}, {initial_state, state}});
class State : public Tensor {
 public:
  /// Left out.
  State() = default;
  State(const Tensor& tensor) : Tensor(tensor) {}
  /// A tuple that is only its parts, and a null tensor until it is `packed`.
  explicit State(std::vector<State> parts) : parts_(std::move(parts)) {}
  /// Cuts a `[batch, size.units]` tensor into parts.
  State(const Tensor& whole, const StateSize& size);

  bool is_given() const { return is_tuple() || static_cast<bool>(*this); }
  bool is_tuple() const { return !parts_.empty(); }
  const std::vector<State>& parts() const { return parts_; }
  /// A part of a tuple, such as one layer's state, or a row of a tensor. -1 is the last.
  template <std::integral T>
  State operator[](T index) const {
    return at(index);
  }
  using Tensor::operator[];
  /// An LSTM's memory and its output.
  Tensor c() const;
  Tensor h() const;

  /// The tensors at the ends of the nesting, in order.
  std::vector<Tensor> flatten() const;
  /// The inverse of `flatten`: a state that is nested as this one is.
  State with_tensors(const std::vector<Tensor>& tensors) const;
  /// Applies `function` to each tensor, but for an LSTM's memory.
  State map_outputs(const std::function<Tensor(const Tensor&)>& function) const;
  /// The same state as one tensor from which the parts are cut, provided that they are matrices of
  /// one dtype and of known widths. That costs nothing in a run that doesn't fetch or feed it.
  State packed() const;

 private:
  friend State LSTMStateTuple(const Tensor& c, const Tensor& h);

  State at(int64_t index) const;
  State refilled(std::vector<Tensor>::const_iterator& next) const;
  void mark_lstms_like(const State& other);

  std::vector<State> parts_;
  bool is_lstm_ = false;
};

State LSTMStateTuple(const Tensor& c, const Tensor& h);

}  // namespace sluice::nn::rnn_cell
