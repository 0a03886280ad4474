#include "sluice/io/reading.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <iconv.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <cstring>
#include <memory>
#include <utility>

#include "sluice/core/kernels/strided.h"

namespace sluice::io::detail {
namespace {

using errors::DataLossError;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kGzipMagic = "\x1f\x8b";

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
Array decode_as(std::string_view bytes, bool big_endian, const Shape& shape, Widen widen = {}) {
  require_enough(bytes, sizeof(Stored), shape);
  Array result = Array::empty(dtype_of<Wide>, shape);
  if (std::is_same_v<Stored, Wide> && (!big_endian || sizeof(Stored) == 1)) {
    bytes.copy(reinterpret_cast<char*>(result.bytes()), result.nbytes());
    return result;
  }
  const char* at = bytes.data();
  for (Wide& value : result.span<Wide>()) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here.
    value = static_cast<Wide>(widen(load_number<Stored>(at, big_endian)));
    at += sizeof(Stored);
  }
  return result;
}

// Copies a matrix in tiles, so that both the reads and the writes stay in the cache.
template <class T>
void transpose(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  constexpr int64_t kTile = 64;
  for (int64_t top = 0; top < rows; top += kTile) {
    const int64_t bottom = std::min(rows, top + kTile);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top; row < bottom; ++row) {
        to[row * to_stride + column] = from[column * from_stride + row];
      }
    }
  }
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

std::string decompress(std::string_view packed, size_t expected_size) {
  z_stream stream{};
  constexpr int kGzipOrZlib = 32;
  require<errors::InternalError>(inflateInit2(&stream, MAX_WBITS + kGzipOrZlib) == Z_OK,
                                 "zlib failed to start");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);

  std::string result(std::min(expected_size, packed.size() * 16) + 1, '\0');
  std::string_view rest = packed;
  size_t filled = 0;
  while (true) {
    if (filled == result.size()) result.resize(2 * filled);
    stream.next_in = reinterpret_cast<const Bytef*>(rest.data());
    stream.avail_in = std::min<size_t>(rest.size(), UINT_MAX);
    stream.next_out = reinterpret_cast<Bytef*>(&result[filled]);
    stream.avail_out = std::min<size_t>(result.size() - filled, UINT_MAX);
    const int status = inflate(&stream, Z_NO_FLUSH);
    rest.remove_prefix(reinterpret_cast<const char*>(stream.next_in) - rest.data());
    filled = reinterpret_cast<char*>(stream.next_out) - result.data();
    if (status == Z_STREAM_END) {
      if (!rest.starts_with(kGzipMagic)) break;
      inflateReset(&stream);  // gzip files may be joined end to end.
    } else {
      require<DataLossError>(status == Z_OK, "the compressed data is ",
                             status == Z_BUF_ERROR ? "cut short" : "damaged");
    }
  }
  result.resize(filled);
  return result;
}

std::string gunzip_if_needed(std::string bytes) {
  if (!bytes.starts_with(kGzipMagic)) return bytes;
  // A gzip file ends with its unpacked size.
  return decompress(bytes,
                    bytes.size() < 4 ? 0 : load_number<uint32_t>(&bytes[bytes.size() - 4], false));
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

Array decode_numbers(std::string_view bytes, NumberFormat format, const Shape& shape) {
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

Array from_column_major(const Array& stored) {
  const Shape& shape = stored.shape();
  if (shape.rank() < 2 || stored.size() == 0) return stored;
  // Each position on the middle axes holds one matrix, over the first and last axes.
  const int64_t rows = shape[0];
  const int64_t columns = shape[-1];
  const auto middle = kernels::StridedView::dense(shape.slice(1, shape.rank() - 1));
  const int64_t matrices = middle.dims.num_elements();

  Array result = Array::empty(stored.dtype(), shape);
  const auto transpose_all = [&]<class T>() {
    for (int64_t from = 0; from < matrices; ++from) {
      int64_t to = 0;
      int64_t rest = from;
      for (int axis = 0; axis < middle.dims.rank(); ++axis) {
        to += rest % middle.dims[axis] * middle.strides[axis];
        rest /= middle.dims[axis];
      }
      transpose(stored.data<T>() + from * rows, matrices * rows, result.data<T>() + to * columns,
                matrices * columns, rows, columns);
    }
  };
  visit_among<float, double, int32_t, int64_t, uint8_t, bool, std::string_view>(stored.dtype(),
                                                                                transpose_all);
  // Strings still point into `stored`, and a copy takes their text along.
  return stored.dtype() == string ? result.copy() : result;
}

}  // namespace sluice::io::detail
