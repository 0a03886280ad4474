#include "sluice/graph/attrs.h"

#include <algorithm>

#include "sluice/core/errors.h"

namespace sluice {
namespace {

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

bool is_empty_list(const AttrValue& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (kIsList<T>) return held.empty();
        return false;
      },
      value);
}

bool same_value(const AttrValue& a, const AttrValue& b) {
  if (a.index() != b.index()) return false;
  return std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, Array>) {
          return identical(held, std::get<T>(b));
        } else {
          return held == std::get<T>(b);
        }
      },
      a);
}

}  // namespace

Attr::Attr(std::string_view name, AttrValue value) : name(name), value(std::move(value)) {}
Attr::Attr(const Attr&) = default;
Attr::Attr(Attr&&) noexcept = default;
Attr& Attr::operator=(const Attr&) = default;
Attr& Attr::operator=(Attr&&) noexcept = default;
Attr::~Attr() = default;

Attrs::Attrs(std::initializer_list<Attr> attrs) {
  for (const Attr& attr : attrs) set(attr);
}

void Attrs::set(Attr attr) {
  const auto place = std::ranges::lower_bound(attrs_, attr.name, {}, &Attr::name);
  if (place != attrs_.end() && place->name == attr.name) {
    *place = std::move(attr);
  } else {
    attrs_.insert(place, std::move(attr));
  }
}

Attrs Attrs::with(std::initializer_list<Attr> changes) const {
  Attrs result = *this;
  for (const Attr& attr : changes) result.set(attr);
  return result;
}

Attrs Attrs::only(std::initializer_list<std::string_view> names) const {
  Attrs result;
  for (std::string_view name : names) {
    if (const AttrValue* value = find(name)) result.set({name, *value});
  }
  return result;
}

const AttrValue* Attrs::find(std::string_view name) const {
  for (const Attr& attr : attrs_) {
    if (attr.name == name) return &attr.value;
  }
  return nullptr;
}

template <class T>
const T& Attrs::get(std::string_view name) const {
  const AttrValue* value = find(name);
  require(value != nullptr, "attribute '", name, "' is missing");
  if (const T* held = std::get_if<T>(value)) return *held;
  require(kIsList<T> && is_empty_list(*value), "attribute '", name, "' is of the wrong kind");
  static const T empty{};
  return empty;
}

template const bool& Attrs::get(std::string_view) const;
template const int64_t& Attrs::get(std::string_view) const;
template const float& Attrs::get(std::string_view) const;
template const std::string& Attrs::get(std::string_view) const;
template const DType& Attrs::get(std::string_view) const;
template const Shape& Attrs::get(std::string_view) const;
template const Array& Attrs::get(std::string_view) const;
template const std::vector<bool>& Attrs::get(std::string_view) const;
template const std::vector<int64_t>& Attrs::get(std::string_view) const;
template const std::vector<float>& Attrs::get(std::string_view) const;
template const std::vector<std::string>& Attrs::get(std::string_view) const;
template const std::vector<DType>& Attrs::get(std::string_view) const;
template const std::vector<Shape>& Attrs::get(std::string_view) const;
template const OpaqueAttr& Attrs::get(std::string_view) const;

bool Attrs::operator==(const Attrs& other) const {
  return std::ranges::equal(attrs_, other.attrs_, [](const Attr& a, const Attr& b) {
    return a.name == b.name && same_value(a.value, b.value);
  });
}

}  // namespace sluice
