#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

namespace sluice {

/// The type of a tensor's elements.
class DType {
 public:
  /// TensorFlow's `DataType` numbers. An imported graph may hold others, which no kernel accepts.
  enum Id : int {
    kInvalid = 0,
    kFloat32 = 1,
    kFloat64 = 2,
    kInt32 = 3,
    kUint8 = 4,
    kString = 7,
    kInt64 = 9,
    kBool = 10,
    kResource = 20,
  };

  constexpr DType() = default;
  constexpr DType(Id id) : id_(id) {}
  /// From a name such as "float32", or an old spelling such as "float" or "double".
  DType(const char* name);

  constexpr Id id() const { return id_; }
  constexpr bool is_valid() const { return id_ != kInvalid; }
  constexpr bool is_floating() const { return id_ == kFloat32 || id_ == kFloat64; }
  constexpr bool is_integer() const { return id_ == kInt32 || id_ == kInt64 || id_ == kUint8; }
  std::string name() const;
  /// Bytes per element. Throws for a dtype that Sluice lacks.
  size_t size() const;

  constexpr bool operator==(const DType&) const = default;

 private:
  Id id_ = kInvalid;
};

std::ostream& operator<<(std::ostream& out, DType dtype);

inline constexpr DType float32 = DType::kFloat32;
inline constexpr DType float64 = DType::kFloat64;
inline constexpr DType int32 = DType::kInt32;
inline constexpr DType int64 = DType::kInt64;
inline constexpr DType uint8 = DType::kUint8;
inline constexpr DType bool_ = DType::kBool;
/// Elements are `std::string_view`s, so kernels that only move data treat them as plain bytes.
inline constexpr DType string = DType::kString;
/// An opaque 64-bit handle, such as a tensor array's.
inline constexpr DType resource = DType::kResource;

/// The dtype that stores `T`, or the invalid dtype.
template <class T>
inline constexpr DType dtype_of = std::is_same_v<T, float>              ? float32
                                  : std::is_same_v<T, double>           ? float64
                                  : std::is_same_v<T, int32_t>          ? int32
                                  : std::is_same_v<T, int64_t>          ? int64
                                  : std::is_same_v<T, uint8_t>          ? uint8
                                  : std::is_same_v<T, bool>             ? bool_
                                  : std::is_same_v<T, std::string_view> ? string
                                                                        : DType();

[[noreturn]] void fail_unsupported(DType dtype);

/// Calls `visitor.operator()<T>()` for the one of `First, Rest...` that `dtype` stores:
/// `visit_floats(dtype, [&]<class T>() { ... })`.
template <class First, class... Rest, class Visitor>
decltype(auto) visit_among(DType dtype, const Visitor& visitor) {
  if (dtype == dtype_of<First>) return visitor.template operator()<First>();
  if constexpr (sizeof...(Rest) == 0) {
    fail_unsupported(dtype);
  } else {
    return visit_among<Rest...>(dtype, visitor);
  }
}

template <class Visitor>
decltype(auto) visit_floats(DType dtype, const Visitor& visitor) {
  return visit_among<float, double>(dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_indices(DType dtype, const Visitor& visitor) {
  return visit_among<int32_t, int64_t>(dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_numbers(DType dtype, const Visitor& visitor) {
  return visit_among<float, double, int32_t, int64_t, uint8_t>(dtype, visitor);
}

template <class Visitor>
decltype(auto) visit_numbers_and_bool(DType dtype, const Visitor& visitor) {
  return visit_among<float, double, int32_t, int64_t, uint8_t, bool>(dtype, visitor);
}

}  // namespace sluice
