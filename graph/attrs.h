#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "sluice/core/array.h"

namespace sluice {

/// Planner-only ops may carry any immutable object, such as a fused loop. It is never exported.
using OpaqueAttr = std::shared_ptr<const void>;

/// The kinds of value in TensorFlow's `AttrValue`. An empty list reads as a list of any kind.
using AttrValue =
    std::variant<bool, int64_t, float, std::string, DType, Shape, Array, std::vector<bool>,
                 std::vector<int64_t>, std::vector<float>, std::vector<std::string>,
                 std::vector<DType>, std::vector<Shape>, OpaqueAttr>;

/// A name and a value, written as `{"axis", 1}` or `{"padding", "SAME"}`.
struct Attr {
  Attr(std::string_view name, AttrValue value);
  Attr(std::string_view name, const char* text) : Attr(name, AttrValue(std::string(text))) {}
  template <Number T>
  Attr(std::string_view name, T number) : Attr(name, AttrValue(static_cast<Stored<T>>(number))) {}
  Attr(const Attr&);
  Attr(Attr&&) noexcept;
  Attr& operator=(const Attr&);
  Attr& operator=(Attr&&) noexcept;
  ~Attr();

  template <class T>
  using Stored = std::conditional_t<std::same_as<T, bool>, bool,
                                    std::conditional_t<std::integral<T>, int64_t, float>>;

  std::string name;
  AttrValue value;
};

/// The attributes of a node, in the order of their names.
class Attrs {
 public:
  Attrs() = default;
  Attrs(std::initializer_list<Attr> attrs);

  /// Adds or replaces.
  void set(Attr attr);
  /// A copy in which `changes` are added or replaced.
  Attrs with(std::initializer_list<Attr> changes) const;
  /// A copy with only those of `names` that are present, as a gradient op takes them.
  Attrs only(std::initializer_list<std::string_view> names) const;

  bool contains(std::string_view name) const { return find(name) != nullptr; }
  const AttrValue* find(std::string_view name) const;

  /// `T` is one of `AttrValue`'s kinds. Throws if the attribute is missing or of another kind.
  template <class T>
  const T& get(std::string_view name) const;
  template <class T>
  T get(std::string_view name, const std::type_identity_t<T>& fallback) const {
    return contains(name) ? get<T>(name) : fallback;
  }

  auto begin() const { return attrs_.begin(); }
  auto end() const { return attrs_.end(); }

  bool operator==(const Attrs& other) const;

 private:
  std::vector<Attr> attrs_;
};

}  // namespace sluice
