#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sluice/core/errors.h"
#include "sluice/graph/node.h"

namespace sluice {

/// What an op's definition is told of one use of the op.
class OpContext {
 public:
  OpContext(const Attrs& attrs, std::vector<const TensorInfo*> inputs)
      : attrs_(attrs), inputs_(std::move(inputs)) {}

  const Attrs& attrs() const { return attrs_; }
  template <class T>
  const T& attr(std::string_view name) const {
    return attrs_.get<T>(name);
  }
  template <class T>
  T attr(std::string_view name, const std::type_identity_t<T>& fallback) const {
    return attrs_.get<T>(name, fallback);
  }

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  const TensorInfo& input(int i) const { return *inputs_[i]; }
  DType dtype(int i) const { return input(i).dtype; }
  const Shape& shape(int i) const { return input(i).shape; }
  /// The input's value if it happens to be known, or null.
  const Array* peek(int i) const { return input(i).value.has_value() ? &input(i).value : nullptr; }

 private:
  const Attrs& attrs_;
  std::vector<const TensorInfo*> inputs_;
};

/// The context of `OpDef::infer`. Errors thrown here get the op's name and the user's line added.
///
/// Asking for an input's value through `value`, `ints` or `as_shape` declares that the op can't be
/// planned without it. The planner then computes it first, and keeps one plan for each value.
class Inference : public OpContext {
 public:
  using OpContext::OpContext;

  /// Null while it is unknown.
  const Array* value(int i);
  /// An integer tensor's elements.
  std::optional<std::vector<int64_t>> ints(int i);
  /// An integer vector read as a shape, with as much as is known of it. Refuses a negative size.
  Shape as_shape(int i);

  /// Declares the next output. Setting `value` on the result folds the op away.
  TensorInfo& output(DType dtype, const Shape& shape) {
    return outputs_.emplace_back(TensorInfo{.dtype = dtype, .shape = shape});
  }
  /// Declares the next output by its value.
  void output(const Array& value) { output(value.dtype(), value.shape()).value = value; }

  std::vector<TensorInfo>& outputs() { return outputs_; }
  /// The inputs whose values were asked for in vain.
  const std::vector<int>& missing_values() const { return missing_values_; }

 private:
  std::vector<TensorInfo> outputs_;
  std::vector<int> missing_values_;
};

/// One output, with the dtype and shape of input 0.
void infer_like_input(Inference& c);

}  // namespace sluice
