#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sluice/keras/spec.h"
#include "sluice/ops/train/optimizer.h"

namespace sluice::keras {

/// A name such as "adam", one of the objects in `optimizers`, or any `train::Optimizer`.
/// An `.h5` file has no place for the state of the last kind.
class Optimizer {
 public:
  Optimizer(const char* name) : Optimizer(Spec{name}) {}
  Optimizer(const std::string& name) : Optimizer(Spec{name}) {}
  explicit Optimizer(const Spec& spec);
  template <std::derived_from<train::Optimizer> Other>
  Optimizer(std::shared_ptr<Other> optimizer) : given_(std::move(optimizer)) {}
  template <std::derived_from<train::Optimizer> Other>
  Optimizer(Other optimizer) : given_(std::make_shared<Other>(std::move(optimizer))) {}

  /// Empty for a `train::Optimizer`.
  const Spec& spec() const { return spec_; }
  /// The optimizer that builds the training step.
  std::shared_ptr<train::Optimizer> make() const;

  /// State that is kept for each weight. Keras's value is `scale * ours + offset`.
  struct Slot {
    std::string keras_name;
    std::string our_name;
    double scale = 1;
    double offset = 0;
    /// In Keras's terms.
    double initial_value = 0;
  };
  /// In the order of Keras's files.
  std::vector<Slot> slots() const;

 private:
  Spec spec_;
  std::shared_ptr<train::Optimizer> given_;
};

// These have the formulas and defaults of Keras 3.
namespace optimizers {

struct SGDOptions {
  double learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
};
Optimizer SGD(const SGDOptions& options = {});

struct AdamOptions {
  double learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
};
Optimizer Adam(const AdamOptions& options = {});

struct RMSpropOptions {
  double learning_rate = 0.001;
  double rho = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  bool centered = false;
};
Optimizer RMSprop(const RMSpropOptions& options = {});

struct AdagradOptions {
  double learning_rate = 0.001;
  double initial_accumulator_value = 0.1;
  double epsilon = 1e-7;
};
Optimizer Adagrad(const AdagradOptions& options = {});

struct AdadeltaOptions {
  double learning_rate = 0.001;
  double rho = 0.95;
  double epsilon = 1e-7;
};
Optimizer Adadelta(const AdadeltaOptions& options = {});

}  // namespace optimizers
}  // namespace sluice::keras
