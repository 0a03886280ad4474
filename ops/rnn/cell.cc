#include "sluice/ops/rnn/cell.h"

#include "sluice/core/errors.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"

namespace sluice::nn::rnn_cell {

RNNCell::RNNCell(std::string name, Reuse reuse)
    : name_(std::move(name)),
      reuse_(reuse),
      scope_(std::make_shared<std::optional<VariableScope>>()) {}

State RNNCell::zero_state(const Input& batch_size, DType dtype) const {
  const OpScope scope("", "zero_state", {batch_size});
  const StateSize size = state_size();
  return {zeros({batch_size, size.units}, dtype), size};
}

std::vector<Variable> RNNCell::weights() const {
  return scope_->has_value() ? (*scope_)->trainable_variables() : std::vector<Variable>();
}

State RNNCell::unpack(const State& state) const {
  require(state.is_given(), "a cell needs a state; the first one can come from zero_state");
  const StateSize size = state_size();
  if (!state.is_tuple()) return {state, size};
  require(state.parts().size() == size.parts.size(), "the state is a tuple of ",
          state.parts().size(), ", but the cell takes ",
          size.parts.empty() ? "a tensor" : cat("one of ", size.parts.size()));
  return state;
}

CellOutput RNNCell::operator()(const Input& inputs, const State& state) const {
  const auto [output, next] = step(convert_to_tensor(inputs), state);
  return {output, next.packed()};
}

CellOutput RNNCell::step(const Tensor& inputs, const State& state) const {
  const Scope graph = inputs.graph().as_default();
  if (name_.empty()) return call(inputs, unpack(state));

  const bool is_built = scope_->has_value();
  // A suffix would give a cell that is to reuse variables a scope that has none.
  const VariableScope scope = is_built ? **scope_
                              : reuse_ ? VariableScope(variable_scope(name_))
                                       : variable_scope("", {.default_name = name_});
  const auto variables = variable_scope(
      scope, {.reuse = is_built ? Reuse(true) : reuse_, .auxiliary_name_scope = false});
  const Scope names = name_scope(scope.original_name_scope());
  CellOutput result = call(inputs, unpack(state));
  *scope_ = scope;
  return result;
}

}  // namespace sluice::nn::rnn_cell
