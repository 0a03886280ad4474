#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/ops/layers/variable_scope.h"
#include "sluice/ops/rnn/state.h"

namespace sluice::nn::rnn_cell {

/// `auto [output, state] = cell(inputs, state);`
struct CellOutput {
  Tensor output;
  State state;
};

/// One time step of a recurrent network. A cell takes a variable scope when it is first called and
/// reuses it from then on. A copy of a cell shares its variables.
class RNNCell {
 public:
  virtual ~RNNCell() = default;

  virtual StateSize state_size() const = 0;
  virtual int64_t output_size() const = 0;
  /// `batch_size` is a number or a scalar tensor.
  virtual State zero_state(const Input& batch_size, DType dtype = float32) const;
  /// The trainable variables, once the cell has been called.
  virtual std::vector<Variable> weights() const;

  /// `inputs` is `[batch, features]`. One tensor may stand for a state that is a tuple.
  CellOutput operator()(const Input& inputs, const State& state) const;
  /// As `operator()`, but the new state is not packed: for a state that only goes on to more steps.
  CellOutput step(const Tensor& inputs, const State& state) const;
  /// `state` cut into the parts that this cell takes, if it is one tensor.
  State unpack(const State& state) const;

 protected:
  /// `name` is what the scope is called, but for a suffix. A cell with no name opens no scope.
  explicit RNNCell(std::string name = {}, Reuse reuse = {});

  /// Builds one step, with variables from `get_variable` or from layers.
  virtual CellOutput call(const Tensor& inputs, const State& state) const = 0;

 private:
  std::string name_;
  Reuse reuse_;
  /// Has a value after the first call of any copy.
  std::shared_ptr<std::optional<VariableScope>> scope_;
};

/// A cell of any class, for a wrapper or a list to keep.
class AnyCell {
 public:
  template <std::derived_from<RNNCell> Cell>
  AnyCell(Cell cell) : cell_(std::make_shared<Cell>(std::move(cell))) {}

  operator const RNNCell&() const { return *cell_; }
  const RNNCell* operator->() const { return cell_.get(); }

 private:
  std::shared_ptr<const RNNCell> cell_;
};

}  // namespace sluice::nn::rnn_cell
