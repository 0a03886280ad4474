#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "sluice/graph/input.h"
#include "sluice/graph/variable.h"

namespace sluice {

/// One tensor or several, where Python takes either.
struct TensorList : std::vector<Tensor> {
  TensorList() = default;
  TensorList(const Tensor& tensor, CallSite = {}) : vector{tensor} {}
  TensorList(std::initializer_list<Tensor> tensors, CallSite = {}) : vector(tensors) {}
  TensorList(const std::vector<Tensor>& tensors, CallSite = {}) : vector(tensors) {}
  TensorList(const std::vector<Variable>& variables, CallSite = {})
      : vector(variables.begin(), variables.end()) {}
};

struct GradientOptions {
  /// The gradient that each of `ys` starts with. Ones, where it is left out or null.
  TensorList grad_ys{};
  std::string name{};
  /// Tensors to treat as constants.
  TensorList stop_gradients{};
};

/// Adds the ops that compute the gradient of the sum of `ys` with respect to each of `xs`.
/// A result is null where `ys` don't depend on that tensor. Results can be differentiated again.
std::vector<Tensor> gradients(const TensorList& ys, const TensorList& xs,
                              const GradientOptions& options = {});

/// For explaining null gradients: the op nearest to `y` that lies on a path from one of `xs` and
/// lets no gradient through. Null if there is no path at all.
Operation find_gradient_blocker(const Tensor& y, const TensorList& xs);

}  // namespace sluice
