#include "sluice/core/array.h"

#include <cstring>

#include "sluice/core/errors.h"
#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/memory.h"

namespace sluice {
namespace {

// What a string array's views point into.
struct Strings {
  std::string characters;
  std::vector<std::string_view> views;
};

template <class Range>
Array own_strings(const Range& texts) {
  auto strings = std::make_shared<Strings>();
  for (const auto& text : texts) strings->characters += text;
  const char* next = strings->characters.data();
  for (const auto& text : texts) {
    strings->views.emplace_back(next, text.size());
    next += text.size();
  }
  return Array::wrap(string, {std::ssize(texts)}, strings->views.data(), strings);
}

Array stack_literals(std::initializer_list<Literal> rows) {
  std::vector<Array> arrays;
  for (const Literal& row : rows) arrays.push_back(row.value);
  return Array::stack(arrays);
}

}  // namespace

Array::Array(std::initializer_list<Literal> rows) : Array(stack_literals(rows)) {}

Array::Array(const std::vector<std::string>& values, const Shape& shape)
    : Array(own_strings(values).reshape(shape)) {}

Array Array::empty(DType dtype, const Shape& shape) {
  Array array;
  array.data_ = allocate(byte_size(dtype, shape));
  array.dtype_ = dtype;
  array.shape_ = shape;
  array.size_ = shape.num_elements();
  if (dtype == string) std::ranges::fill(array.span<std::string_view>(), std::string_view());
  return array;
}

Array Array::zeros(DType dtype, const Shape& shape) {
  Array array = empty(dtype, shape);
  std::memset(array.bytes(), 0, array.nbytes());
  return array;
}

Array Array::stack(std::span<const Array> rows) {
  if (rows.empty()) return empty(float32, {0});
  DType dtype = rows[0].dtype();
  for (const Array& row : rows) {
    require(row.shape() == rows[0].shape(), "rows must have one shape, but there are ",
            rows[0].shape(), " and ", row.shape());
    dtype = common_dtype(dtype, row.dtype());
  }
  Array result = empty(dtype, Shape{std::ssize(rows)}.concatenate(rows[0].shape()));
  std::byte* next = result.bytes();
  for (const Array& row : rows) {
    const Array converted = row.astype(dtype);
    next = std::copy_n(converted.bytes(), converted.nbytes(), next);
  }
  return dtype == string ? result.copy() : result;
}

Array Array::wrap(DType dtype, const Shape& shape, const void* data,
                  std::shared_ptr<const void> owner) {
  require(byte_size(dtype, shape) == 0 || data != nullptr, "can't wrap a null pointer");
  if (data == nullptr) return empty(dtype, shape);
  Array array;
  array.dtype_ = dtype;
  array.shape_ = shape;
  array.size_ = shape.num_elements();
  array.data_ = {std::move(owner), static_cast<std::byte*>(const_cast<void*>(data))};
  return array;
}

Array Array::copy() const {
  if (!has_value()) return {};
  if (dtype_ == string) return own_strings(span<std::string_view>()).reshape(shape_);
  Array result = empty(dtype_, shape_);
  kernels::copy_bytes(result.bytes(), bytes(), nbytes());
  return result;
}

Array Array::reshape(const Shape& shape) const {
  Array result = *this;
  result.shape_ = shape;
  if (const int64_t* open = std::find(shape.begin(), shape.end(), None); open != shape.end()) {
    result.shape_.set(open - shape.begin(), 1);
    const int64_t others = result.shape_.num_elements();
    result.shape_.set(open - shape.begin(), others > 0 ? size_ / others : None);
  }
  require(has_value() && result.shape_.num_elements() == size_, "can't reshape an array of shape ",
          shape_, " (", size_, " elements) to ", shape);
  return result;
}

Array Array::operator[](int64_t row) const {
  require(rank() > 0 && row >= -shape_[0] && row < shape_[0], "row ", row,
          " is out of range for an array of shape ", shape_);
  const int64_t first = row < 0 ? row + shape_[0] : row;
  return slice(first, first + 1).reshape(shape_.slice(1));
}

Array Array::slice(int64_t first, int64_t last) const {
  require(rank() > 0, "a scalar has no rows to slice");
  const int64_t rows = shape_[0];
  const auto place = [&](int64_t row) {
    return std::clamp<int64_t>(row < 0 ? row + rows : row, 0, rows);
  };
  Shape shape = shape_;
  shape.set(0, std::max<int64_t>(place(last) - place(first), 0));
  return wrap(dtype_, shape, bytes() + place(first) * byte_size(dtype_, shape_.slice(1)), data_);
}

void Array::require_dtype(DType wanted) const {
  require(dtype_ == wanted, "the array holds ", dtype_, ", not ", wanted);
}

void Array::require_one_element() const {
  require(has_value(), "item() was called on no array, such as an operation's result");
  require(size_ == 1, "item() needs one element, but the array has shape ", shape_);
}

DType common_dtype(DType a, DType b) {
  if (a == b) return a;
  const auto width = [&](DType dtype) {
    constexpr std::array kWidening{bool_, uint8, int32, int64, float32, float64};
    const auto* found = std::ranges::find(kWidening, dtype);
    require(found != kWidening.end(), "one array can't hold both ", a, " and ", b);
    return found - kWidening.begin();
  };
  return width(a) > width(b) ? a : b;
}

bool identical(const Array& a, const Array& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.dtype() == string) {
    return std::ranges::equal(a.span<std::string_view>(), b.span<std::string_view>());
  }
  return a.bytes() == b.bytes() || std::memcmp(a.bytes(), b.bytes(), a.nbytes()) == 0;
}

}  // namespace sluice
