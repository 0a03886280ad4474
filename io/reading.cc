#include "sluice/io/reading.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "sluice/ops/host.h"

namespace sluice::io::detail {
namespace {

using errors::DataLossError;

template <class T>
T load_number(const char* at, bool big_endian) {
  std::array<char, sizeof(T)> bytes{};
  std::memcpy(bytes.data(), at, sizeof(T));
  if (big_endian) std::ranges::reverse(bytes);
  return std::bit_cast<T>(bytes);
}

float widen_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  float magnitude = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(static_cast<float>(fraction), -24);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

int64_t narrow_uint64(uint64_t value) {
  require<errors::OutOfRangeError>(value <= INT64_MAX, "the uint64 ", value, " exceeds int64");
  return static_cast<int64_t>(value);
}

template <class Stored, class Wide = Stored, class Widen = std::identity>
Array decode_as(const Bytes& bytes, bool big_endian, const Shape& shape, Widen widen = {}) {
  require_enough(bytes.view, sizeof(Stored), shape);
  const char* at = bytes.view.data();
  if (std::is_same_v<Stored, Wide> && (!big_endian || sizeof(Stored) == 1)) {
    const Array in_place = Array::wrap(dtype_of<Wide>, shape, at, bytes.owner);
    const bool is_aligned = reinterpret_cast<uintptr_t>(at) % alignof(Wide) == 0;
    return bytes.owner != nullptr && is_aligned ? in_place : in_place.copy();
  }
  Array result = Array::empty(dtype_of<Wide>, shape);
  for (Wide& value : result.span<Wide>()) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
    value = static_cast<Wide>(widen(load_number<Stored>(at, big_endian)));
    at += sizeof(Stored);
  }
  return result;
}

}  // namespace

void fail_wrong_format(std::string_view bytes, std::string_view format) {
  const std::string start = absl::AsciiStrToLower(std::string(bytes.substr(0, 256)));
  std::string found =
      cat("it starts with \"", absl::CHexEscape(std::string(bytes.substr(0, 12))), '"');
  if (bytes.empty()) {
    found = "it is empty";
  } else if (start.find("<html") != std::string::npos || start.starts_with("<!doctype html")) {
    found = "it is an HTML page, which a failed download often leaves";
  } else if (start.starts_with("version https://git-lfs")) {
    found = "it is a Git LFS pointer; run `git lfs pull`";
  } else if (bytes.starts_with("PK\3\4")) {
    found = "it is a zip archive, such as an .npz or .xlsx file";
  } else if (bytes.starts_with("\x93NUMPY")) {
    found = "it is an .npy file";
  }
  fail<DataLossError>("not ", format, ": ", found);
}

void fail_unknown_name(std::string_view name, const std::vector<std::string>& names) {
  fail<errors::NotFoundError>("there is no '", name, "'; the names are ",
                              names.empty() ? "none" : absl::StrJoin(names, ", "));
}

std::string to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  require<errors::UnimplementedError>(reinterpret_cast<intptr_t>(converter) != -1,
                                      "this system can't convert text from ", encoding);
  std::string text(2 * bytes.size(), '\0');
  char* from = const_cast<char*>(bytes.data());  // iconv only reads it.
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  require<DataLossError>(unread == 0, "the text is not valid ", encoding, " at byte ",
                         bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

void require_enough(std::string_view bytes, size_t element_size, const Shape& shape) {
  // Long double, because a lying header's product may overflow any integer.
  long double needed = element_size;
  for (const int64_t size : shape) needed *= size;
  require<DataLossError>(needed <= bytes.size(), "the file is cut short: its header promises ",
                         shape, " elements of ", element_size, " byte(s), but only ", bytes.size(),
                         " bytes follow");
}

Array decode_numbers(const Bytes& bytes, NumberFormat format, const Shape& shape) {
  const bool big = format.big_endian;
  const auto is = [&](char kind, size_t size) {
    return format.kind == kind && format.size == size;
  };
  if (is('b', 1)) return decode_as<uint8_t, bool>(bytes, big, shape);
  if (is('u', 1)) return decode_as<uint8_t>(bytes, big, shape);
  if (is('u', 2)) return decode_as<uint16_t, int32_t>(bytes, big, shape);
  if (is('u', 4)) return decode_as<uint32_t, int64_t>(bytes, big, shape);
  if (is('u', 8)) return decode_as<uint64_t, int64_t>(bytes, big, shape, narrow_uint64);
  if (is('i', 1)) return decode_as<int8_t, int32_t>(bytes, big, shape);
  if (is('i', 2)) return decode_as<int16_t, int32_t>(bytes, big, shape);
  if (is('i', 4)) return decode_as<int32_t>(bytes, big, shape);
  if (is('i', 8)) return decode_as<int64_t>(bytes, big, shape);
  if (is('f', 2)) return decode_as<uint16_t, float>(bytes, big, shape, widen_half);
  if (is('f', 4)) return decode_as<float>(bytes, big, shape);
  if (is('f', 8)) return decode_as<double>(bytes, big, shape);
  if (is('f', sizeof(long double))) return decode_as<long double, double>(bytes, big, shape);
  fail<errors::UnimplementedError>("Sluice has no dtype for elements of type '", format.kind,
                                   format.size, "'");
}

DType dtype_for(NumberFormat format) {
  return decode_numbers(std::string_view(), format, {0}).dtype();
}

Array from_column_major(const Array& stored) {
  const Shape& shape = stored.shape();
  if (shape.rank() < 2 || stored.size() == 0) return stored;
  std::vector<int64_t> reversed = shape.as_list();
  std::ranges::reverse(reversed);
  return host::transpose(stored.reshape(reversed));
}

}  // namespace sluice::io::detail
