#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <string_view>

#include "sluice/core/array.h"

// Numbers as the bytes that files and checksums take.
namespace sluice {

// Our files are little-endian, as is every processor that Sluice has kernels for.
static_assert(std::endian::native == std::endian::little);

inline std::string_view bytes_of(const Array& array) {
  return {reinterpret_cast<const char*>(array.bytes()), array.nbytes()};
}

template <class Integer>
std::string bytes_of_integer(Integer value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

template <class Integer>
Integer integer_at(std::string_view bytes, size_t position) {
  Integer value = 0;
  std::memcpy(&value, bytes.data() + position, sizeof(value));
  return value;
}

}  // namespace sluice
