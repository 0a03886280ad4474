#pragma once

#include <string>
#include <vector>

#include "sluice/ops/train/optimizer.h"

// TensorFlow 1's optimizers, with its formulas, defaults and slot names. Any rate may be a tensor.
namespace sluice::train {

/// `variable -= learning_rate * gradient`
class GradientDescentOptimizer : public SlotOptimizer {
 public:
  explicit GradientDescentOptimizer(Input learning_rate, std::string name = "GradientDescent");

 private:
  void create_slots(const std::vector<Variable>& /*variables*/) override {}
  Operation apply_dense(const Tensor& gradient, const Variable& variable) override;
  Operation apply_sparse(const IndexedSlices& gradient, const Variable& variable) override;
  bool accepts_repeated_rows() const override { return true; }

  Input learning_rate_;
};

struct MomentumOptions {
  std::string name = "Momentum";
  bool use_nesterov = false;
};

/// Keeps the slot "momentum":
///
///     velocity = momentum * velocity + gradient
///     variable -= learning_rate * velocity
///     variable -= learning_rate * (gradient + momentum * velocity)    // Nesterov's, instead
class MomentumOptimizer : public SlotOptimizer {
 public:
  MomentumOptimizer(Input learning_rate, Input momentum, const MomentumOptions& options = {});

 private:
  void create_slots(const std::vector<Variable>& variables) override;
  Operation apply_dense(const Tensor& gradient, const Variable& variable) override;
  Operation apply_sparse(const IndexedSlices& gradient, const Variable& variable) override;

  Input learning_rate_;
  Input momentum_;
  bool use_nesterov_;
};

struct AdamOptions {
  Input beta1 = 0.9;
  Input beta2 = 0.999;
  Input epsilon = 1e-8;
  std::string name = "Adam";
};

/// Keeps the slots "m" and "v", and the variables `beta1_power` and `beta2_power`. At step t:
///
///     m = beta1 * m + (1 - beta1) * gradient
///     v = beta2 * v + (1 - beta2) * gradient^2
///     variable -= learning_rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon)
///
/// Rows that a sparse gradient leaves out still move, by their momentum.
class AdamOptimizer : public SlotOptimizer {
 public:
  explicit AdamOptimizer(Input learning_rate = 0.001, AdamOptions options = {});

 private:
  void create_slots(const std::vector<Variable>& variables) override;
  Operation apply_dense(const Tensor& gradient, const Variable& variable) override;
  Operation apply_sparse(const IndexedSlices& gradient, const Variable& variable) override;
  bool accepts_repeated_rows() const override { return true; }
  std::vector<Operation> finish(const std::vector<Operation>& updates) override;

  Input learning_rate_;
  AdamOptions options_;
};

struct RMSPropOptions {
  Input decay = 0.9;
  Input momentum = 0.0;
  Input epsilon = 1e-10;
  /// Divides by the gradient's standard deviation, not by its root mean square.
  bool centered = false;
  std::string name = "RMSProp";
};

/// Keeps the slots "rms", which starts at one, "momentum", and "mg" if it is centered:
///
///     rms = decay * rms + (1 - decay) * gradient^2
///     step = momentum * step + learning_rate * gradient / sqrt(rms + epsilon)
///     variable -= step
class RMSPropOptimizer : public SlotOptimizer {
 public:
  explicit RMSPropOptimizer(Input learning_rate, RMSPropOptions options = {});

 private:
  void create_slots(const std::vector<Variable>& variables) override;
  Operation apply_dense(const Tensor& gradient, const Variable& variable) override;
  Operation apply_sparse(const IndexedSlices& gradient, const Variable& variable) override;
  std::vector<Input> operands(const Tensor& gradient, const Variable& variable);

  Input learning_rate_;
  RMSPropOptions options_;
};

struct AdagradOptions {
  double initial_accumulator_value = 0.1;
  std::string name = "Adagrad";
};

/// Keeps the slot "accumulator":
///
///     accumulator += gradient^2
///     variable -= learning_rate * gradient / sqrt(accumulator)
class AdagradOptimizer : public SlotOptimizer {
 public:
  explicit AdagradOptimizer(Input learning_rate, const AdagradOptions& options = {});

 private:
  void create_slots(const std::vector<Variable>& variables) override;
  Operation apply_dense(const Tensor& gradient, const Variable& variable) override;
  Operation apply_sparse(const IndexedSlices& gradient, const Variable& variable) override;
  std::vector<Input> operands(const Tensor& gradient, const Variable& variable);

  Input learning_rate_;
  double initial_accumulator_value_;
};

struct AdadeltaOptions {
  Input rho = 0.95;
  Input epsilon = 1e-8;
  std::string name = "Adadelta";
};

/// Keeps the slots "accum" and "accum_update":
///
///     accum = rho * accum + (1 - rho) * gradient^2
///     update = gradient * sqrt(accum_update + epsilon) / sqrt(accum + epsilon)
///     accum_update = rho * accum_update + (1 - rho) * update^2
///     variable -= learning_rate * update
class AdadeltaOptimizer : public SlotOptimizer {
 public:
  explicit AdadeltaOptimizer(Input learning_rate = 0.001, AdadeltaOptions options = {});

 private:
  void create_slots(const std::vector<Variable>& variables) override;
  Operation apply_dense(const Tensor& gradient, const Variable& variable) override;
  Operation apply_sparse(const IndexedSlices& gradient, const Variable& variable) override;
  std::vector<Input> operands(const Tensor& gradient, const Variable& variable);

  Input learning_rate_;
  AdadeltaOptions options_;
};

}  // namespace sluice::train
