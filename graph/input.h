#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "sluice/graph/tensor.h"

namespace sluice {

/// An argument that becomes a tensor: a tensor or variable, a number, a string, an array, a shape,
/// or braces around any of those, such as `{{1, 2}, {3, 4}}` or `{batch_size, 128}`.
///
/// Host values take the dtype of the tensors beside them. On their own, plain numbers are float32
/// or int32, as Python's are, and an `Array` keeps its dtype.
class Input {
 public:
  /// Left out. Where a tensor is needed all the same, `{}` is the empty list.
  Input() = default;
  /// A null tensor counts as left out too, but is refused where a tensor is needed.
  Input(const Tensor& tensor, CallSite = {}) : tensor_(tensor), is_null_(!tensor) {}
  Input(const Array& array, CallSite = {}) : array_(array) {}
  template <Number T>
  Input(T number, CallSite = {}) : array_(number), is_plain_(true) {}
  Input(const char* text, CallSite = {}) : array_(text) {}
  Input(const std::string& text, CallSite = {}) : array_(text) {}
  template <Number T>
  Input(const std::vector<T>& numbers, CallSite = {}) : array_(numbers), is_plain_(true) {}
  /// The sizes as a vector, with -1 for each unknown one.
  Input(const Shape& shape, CallSite = {});
  Input(std::initializer_list<Input> items, CallSite = {});
  /// Stacks the tensors.
  Input(const std::vector<Tensor>& items, CallSite = {});

  bool is_given() const { return tensor_ || array_.has_value() || !items_.empty(); }
  /// Whether it holds no tensor, so that `to_array` can be called.
  bool is_host() const { return !tensor_ && items_.empty(); }
  /// A tensor that it holds, for its dtype and graph; null if it is a host value.
  Tensor any_tensor() const;
  /// The dtype that it has on its own.
  DType dtype() const;

  /// The host value in `dtype`, or in its own. Refuses to truncate.
  Array to_array(DType dtype = {}) const;
  /// Adds a node called `name` if one is needed. A tensor comes back as it is, whatever `dtype`.
  Tensor to_tensor(DType dtype = {}, const std::string& name = {}) const;

 private:
  Tensor tensor_;
  Array array_;
  std::vector<Input> items_;  // A list with a tensor somewhere in it.
  bool is_plain_ = false;
  bool is_null_ = false;
};

/// As `to_tensor`, but a variable is read and a tensor of another dtype is refused.
Tensor convert_to_tensor(const Input& value, DType dtype = {}, const std::string& name = {});

/// As the first member of an options struct, this makes callers name each option. That keeps
/// `f(x, {1, 2})` from also matching an overload `f(x, Options)`. GCC 12 also lets `{.axis = 1}`
/// match an `Input`, so that other overload is a `template <class = void>`, which loses the tie.
struct KeywordsOnly {
  constexpr KeywordsOnly() noexcept {}
};

}  // namespace sluice
