#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sluice/graph/attrs.h"
#include "sluice/graph/tensor.h"

namespace sluice {

/// The context of `OpDef::gradient`: one node, and the gradients of its outputs.
class Backward {
 public:
  Backward(Operation op, std::vector<Tensor> inputs, std::vector<Tensor> output_gradients,
           std::vector<bool> wanted, std::string pass);

  const Operation& op() const { return op_; }
  const Attrs& attrs() const { return op_.attrs(); }
  template <class T>
  const T& attr(std::string_view name) const {
    return attrs().get<T>(name);
  }
  template <class T>
  T attr(std::string_view name, const std::type_identity_t<T>& fallback) const {
    return attrs().get<T>(name, fallback);
  }

  /// A name that is unique to this call of `gradients`.
  const std::string& pass() const { return pass_; }

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(output_gradients_.size()); }
  const Tensor& input(int i) const { return inputs_[i]; }
  Tensor output(int i = 0) const { return op_.output(i); }

  /// Whether anything that is being differentiated depends on output `i`.
  bool has_grad(int i) const { return static_cast<bool>(output_gradients_[i]); }
  /// The gradient of output `i`, which is zeros unless `has_grad(i)`.
  Tensor grad(int i = 0) const;

  bool wants(int i) const { return wanted_[i]; }
  /// Sets the gradient of input `i` to `build()`, which is called only if it is wanted.
  template <class Build>
  void set(int i, const Build& build) {
    if (wants(i)) input_gradients_[i] = build();
  }

  const std::vector<Tensor>& input_gradients() const { return input_gradients_; }

 private:
  Operation op_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> output_gradients_;
  std::vector<bool> wanted_;
  std::vector<Tensor> input_gradients_;
  std::string pass_;
};

/// Sums `gradient` over the axes along which `operand` was broadcast to its shape.
Tensor unbroadcast(const Tensor& gradient, const Tensor& operand);

/// A gradient that is zero outside some rows, as an embedding table's is. Rows may repeat.
///
/// It travels as an ordinary dense tensor, so any op accepts it. Optimizers and clipping look
/// behind that tensor for the rows, and then the dense form is never computed.
struct IndexedSlices {
  /// The rows behind `gradient`, if `to_tensor` made it.
  static std::optional<IndexedSlices> behind(const Tensor& gradient);
  Tensor to_tensor() const;

  Tensor values;
  /// A vector, with one entry for each row of `values`.
  Tensor indices;
  /// The number of rows of the dense form, a scalar.
  Tensor num_rows;
};

}  // namespace sluice
