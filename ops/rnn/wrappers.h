#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sluice/ops/rnn/cell.h"

// Cells that are made of other cells.
namespace sluice::nn::rnn_cell {

/// A stack, in which each cell's output is the next one's input. The state has a part for each.
class MultiRNNCell : public RNNCell {
 public:
  explicit MultiRNNCell(std::vector<AnyCell> cells);

  StateSize state_size() const override;
  int64_t output_size() const override { return cells_.back()->output_size(); }
  State zero_state(const Input& batch_size, DType dtype = float32) const override;
  std::vector<Variable> weights() const override;

 private:
  CellOutput call(const Tensor& inputs, const State& state) const override;

  std::vector<AnyCell> cells_;
};

/// The base of a cell that has another's state and variables, and changes what goes in or out.
class CellWrapper : public RNNCell {
 public:
  StateSize state_size() const override { return cell_->state_size(); }
  int64_t output_size() const override { return cell_->output_size(); }
  State zero_state(const Input& batch_size, DType dtype = float32) const override {
    return cell_->zero_state(batch_size, dtype);
  }
  std::vector<Variable> weights() const override { return cell_->weights(); }
  const RNNCell& wrapped_cell() const { return cell_; }

 protected:
  explicit CellWrapper(AnyCell cell) : cell_(std::move(cell)) {}

 private:
  AnyCell cell_;
};

/// Each probability is a number or a scalar tensor, and 1 if left out.
struct DropoutWrapperOptions {
  Input input_keep_prob{};
  Input output_keep_prob{};
  /// An LSTM's memory is never dropped.
  Input state_keep_prob{};
  std::optional<int64_t> seed{};
};

/// Dropout on a cell's input, output and new state, with new masks at each time step.
class DropoutWrapper : public CellWrapper {
 public:
  explicit DropoutWrapper(AnyCell cell, DropoutWrapperOptions options)
      : CellWrapper(std::move(cell)), options_(std::move(options)) {}

 private:
  CellOutput call(const Tensor& inputs, const State& state) const override;

  DropoutWrapperOptions options_;
  std::shared_ptr<int64_t> masks_made_ = std::make_shared<int64_t>();
};

/// Adds a cell's input to its output.
class ResidualWrapper : public CellWrapper {
 public:
  explicit ResidualWrapper(AnyCell cell) : CellWrapper(std::move(cell)) {}

 private:
  CellOutput call(const Tensor& inputs, const State& state) const override;
};

}  // namespace sluice::nn::rnn_cell
