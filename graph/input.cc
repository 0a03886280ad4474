#include "sluice/graph/input.h"

#include <algorithm>
#include <limits>

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/variable.h"

namespace sluice {

Input::Input(const Shape& shape, CallSite) : Input(shape.as_list()) {}

Input::Input(std::initializer_list<Input> items, CallSite) {
  if (!std::ranges::all_of(items, &Input::is_host)) {
    items_ = items;
    return;
  }
  std::vector<Array> rows;
  is_plain_ = true;
  for (const Input& item : items) {
    rows.push_back(item.is_given() ? item.array_ : item.to_array());
    is_plain_ &= item.is_plain_;
  }
  array_ = Array::stack(rows);
}

Input::Input(const std::vector<Tensor>& items, CallSite) : items_(items.begin(), items.end()) {}

Tensor Input::any_tensor() const {
  for (const Input& item : items_) {
    if (!item.is_host()) return item.any_tensor();
  }
  return tensor_;
}

DType Input::dtype() const {
  if (const Tensor tensor = any_tensor()) return tensor.dtype();
  if (!is_given()) return int32;
  if (is_plain_ && array_.dtype() == float64) return float32;
  if (is_plain_ && array_.dtype() == int64) {
    const auto fits = [](int64_t value) { return value == static_cast<int32_t>(value); };
    if (std::ranges::all_of(array_.span<int64_t>(), fits)) return int32;
  }
  return array_.dtype();
}

Array Input::to_array(DType dtype) const {
  require(is_host(), "a value on the host is needed here, not a tensor");
  if (is_null_) fail("a tensor is null, as the gradient of something unrelated is", made_here());
  if (!dtype.is_valid()) dtype = this->dtype();
  return is_given() ? array_.convert(dtype) : Array::empty(dtype, {0});
}

Tensor Input::to_tensor(DType dtype, const std::string& name) const {
  if (tensor_) return tensor_;
  if (!items_.empty()) return apply_op("Pack", items_, {{"axis", 0}}, name_or(name, "packed"));
  // The copy keeps the graph from changing with the caller's array.
  const Array value = to_array(dtype).copy();
  return apply_op("Const", {}, {{"dtype", value.dtype()}, {"value", value}}, name);
}

Tensor convert_to_tensor(const Input& value, DType dtype, const std::string& name) {
  Tensor tensor = value.to_tensor(dtype, name);
  if (dtype.is_valid() && tensor.dtype() != dtype) {
    fail("'", tensor.name(), "' is ", tensor.dtype(), " where ", dtype, " is needed; use cast");
  }
  return is_variable(tensor) ? Variable::from_tensor(tensor).value() : tensor;
}

}  // namespace sluice
