#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/dtype.h"
#include "sluice/core/shape.h"

namespace sluice {

template <class T>
concept Number = std::is_arithmetic_v<T>;

/// A C++ type that some dtype stores as it is.
template <class T>
concept Element = dtype_of<T>.is_valid();

struct Literal;

/// Values on the host, in row-major order: what NumPy's array is to a Python program.
/// Copying an `Array` shares its elements, and `copy()` duplicates them.
class Array {
 public:
  /// No array, which is what fetching an operation gives.
  Array() = default;

  /// A scalar. Integer types that no dtype stores become int64.
  template <Number T>
  Array(T value) : Array(empty(dtype_of<Stored<T>>, {})) {
    *data<Stored<T>>() = static_cast<Stored<T>>(value);
  }
  Array(const char* text) : Array(std::string(text)) {}
  Array(const std::string& text) : Array(std::vector{text}, {}) {}

  /// From nested braces, such as `{{1, 2}, {3, 4.5}}`, in the dtype that holds every element.
  Array(std::initializer_list<Literal> rows);

  /// Copies `values`, as a vector or into `shape`, in which one size may be -1.
  template <Number T>
  Array(std::span<const T> values, const Shape& shape = {None}) : Array(gather(values, shape)) {}
  template <Number T>
  Array(const std::vector<T>& values, const Shape& shape = {None}) : Array(gather(values, shape)) {}
  Array(const std::vector<std::string>& values, const Shape& shape = {None});

  /// Uninitialised, except that strings are empty.
  static Array empty(DType dtype, const Shape& shape);
  static Array zeros(DType dtype, const Shape& shape);
  /// Joins arrays of one shape along a new first axis, in the dtype that holds them all.
  static Array stack(std::span<const Array> rows);

  /// Uses the caller's memory without a copy. It must outlive the array, unless `owner` keeps it.
  static Array wrap(DType dtype, const Shape& shape, const void* data,
                    std::shared_ptr<const void> owner = nullptr);
  template <Element T>
  static Array wrap(const T* data, const Shape& shape) {
    return wrap(dtype_of<T>, shape, data);
  }

  bool has_value() const { return dtype_.is_valid(); }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  /// The number of elements.
  int64_t size() const { return size_; }
  size_t nbytes() const { return has_value() ? static_cast<size_t>(size_) * dtype_.size() : 0; }

  std::byte* bytes() { return data_.get(); }
  const std::byte* bytes() const { return data_.get(); }

  /// The elements in place. Throws unless `T` is exactly the dtype.
  template <Element T>
  T* data() {
    require_dtype(dtype_of<T>);
    return reinterpret_cast<T*>(bytes());
  }
  template <Element T>
  const T* data() const {
    require_dtype(dtype_of<T>);
    return reinterpret_cast<const T*>(bytes());
  }
  template <Element T>
  std::span<T> span() {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <Element T>
  std::span<const T> span() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }

  /// A copy of the elements as `T`, a number or `std::string`. Converts as `convert` does.
  template <class T>
  std::vector<T> to_vector() const {
    const Array converted = convert(dtype_of<Stored<T>>);
    if constexpr (std::is_integral_v<T> && !Element<T>) {
      converted.require_within(std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    }
    const auto values = converted.span<Stored<T>>();
    return std::vector<T>(values.begin(), values.end());
  }
  /// The only element, as `T`.
  template <class T>
  T item() const {
    require_one_element();
    return to_vector<T>().front();
  }

  Array copy() const;
  /// The same elements under another shape, in which one size may be -1.
  Array reshape(const Shape& shape) const;
  /// Casts as NumPy does, truncating if need be. Shares the elements if the dtype is the same.
  Array astype(DType dtype) const;
  /// Casts, but refuses a value that would be truncated or wrap. Rounding to float32 is allowed.
  Array convert(DType dtype) const;

  /// One row, sharing its elements. A negative index counts from the end.
  Array operator[](int64_t row) const;
  /// Rows [first, last), as Python slices them, sharing their elements.
  Array slice(int64_t first, int64_t last = INT64_MAX) const;

 private:
  template <class T>
  using Stored = std::conditional_t<
      Element<T>, T,
      std::conditional_t<std::is_integral_v<T>, int64_t,
                         std::conditional_t<Number<T>, double, std::string_view>>>;

  template <class Range>
  static Array gather(const Range& values, const Shape& shape) {
    using T = Stored<typename Range::value_type>;
    Array result = empty(dtype_of<T>, {static_cast<int64_t>(values.size())});
    std::copy(values.begin(), values.end(), result.data<T>());
    return result.reshape(shape);
  }

  void require_dtype(DType wanted) const;
  void require_one_element() const;
  void require_within(int64_t lowest, uint64_t highest) const;

  DType dtype_;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

/// One element or row of an array written in braces.
struct Literal {
  template <Number T>
  Literal(T number) : value(number) {}
  Literal(const char* text) : value(text) {}
  Literal(std::initializer_list<Literal> rows) : value(rows) {}

  Array value;
};

/// The dtype that holds values of both, as when they stand in one list.
DType common_dtype(DType a, DType b);

/// Whether two arrays have the same dtype, shape and bits.
bool identical(const Array& a, const Array& b);

/// Prints as NumPy does.
std::ostream& operator<<(std::ostream& out, const Array& array);

}  // namespace sluice
