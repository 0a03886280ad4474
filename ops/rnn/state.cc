#include "sluice/ops/rnn/state.h"

#include "sluice/core/errors.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"

namespace sluice::nn::rnn_cell {
namespace {

const State& lstm_part(const State& state, int index) {
  const std::vector<State>& parts = state.parts();
  require(parts.size() == 2 && !parts[index].is_tuple(),
          "only an LSTM's state has c and h; of a stack, pick a layer first, as in state[-1].h()");
  return parts[index];
}

StateSize size_of(const State& state) {
  if (!state.is_tuple()) return state.shape()[1];
  std::vector<StateSize> sizes;
  for (const State& part : state.parts()) sizes.push_back(size_of(part));
  return StateSize(std::move(sizes));
}

}  // namespace

StateSize::StateSize(std::vector<StateSize> parts) : parts(std::move(parts)) {
  for (const StateSize& part : this->parts) units += part.units;
}

State::State(const Tensor& whole, const StateSize& size) : Tensor(whole) {
  if (size.parts.empty()) return;
  require(whole.shape().is_compatible_with({None, size.units}), "the state '", whole.name(),
          "' has shape ", whole.shape(), ", but the cell needs ", Shape{None, size.units});
  std::vector<int64_t> widths;
  widths.reserve(size.parts.size());
  for (const StateSize& part : size.parts) widths.push_back(part.units);
  const std::vector<Tensor> pieces = split(whole, widths, 1);
  for (size_t i = 0; i < pieces.size(); ++i) parts_.emplace_back(pieces[i], size.parts[i]);
}

State State::at(int64_t index) const {
  if (!is_tuple()) return Tensor::operator[](Index(index));
  const int64_t count = std::ssize(parts_);
  require(index >= -count && index < count, "a state of ", count, " parts has no part ", index);
  return parts_[index < 0 ? index + count : index];
}

Tensor State::c() const { return lstm_part(*this, 0); }

Tensor State::h() const { return lstm_part(*this, 1); }

std::vector<Tensor> State::flatten() const {
  if (!is_tuple()) return {*this};
  std::vector<Tensor> tensors;
  for (const State& part : parts_) {
    for (Tensor& tensor : part.flatten()) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

State State::refilled(std::vector<Tensor>::const_iterator& next) const {
  if (!is_tuple()) return *next++;
  State result;
  result.is_lstm_ = is_lstm_;
  for (const State& part : parts_) result.parts_.push_back(part.refilled(next));
  return result;
}

State State::with_tensors(const std::vector<Tensor>& tensors) const {
  const size_t count = flatten().size();
  require(tensors.size() == count, "the state has ", count, " tensors, not ", tensors.size());
  auto next = tensors.begin();
  return refilled(next);
}

State State::map_outputs(const std::function<Tensor(const Tensor&)>& function) const {
  if (!is_tuple()) return function(*this);
  if (is_lstm_) return LSTMStateTuple(c(), function(h()));
  State result;
  for (const State& part : parts_) result.parts_.push_back(part.map_outputs(function));
  return result;
}

State State::packed() const {
  if (!is_tuple()) return *this;
  const std::vector<Tensor> tensors = flatten();
  for (const Tensor& tensor : tensors) {
    const Shape& shape = tensor.shape();
    if (shape.rank() != 2 || shape[1] == None || tensor.dtype() != tensors[0].dtype()) return *this;
  }
  const OpScope scope("", "state", {tensors[0]});
  State result(concat(tensors, 1), size_of(*this));
  result.mark_lstms_like(*this);
  return result;
}

void State::mark_lstms_like(const State& other) {
  is_lstm_ = other.is_lstm_;
  for (size_t i = 0; i < parts_.size(); ++i) parts_[i].mark_lstms_like(other.parts_[i]);
}

State LSTMStateTuple(const Tensor& c, const Tensor& h) {
  State state(std::vector<State>{c, h});
  state.is_lstm_ = true;
  return state;
}

}  // namespace sluice::nn::rnn_cell
