#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/core/errors.h"
#include "sluice/core/files.h"

// What the readers of data files share.
namespace sluice::io::detail {

/// Deflate can't expand its input further than this, so a header that claims more is lying.
inline constexpr size_t kMaxDeflateRatio = 1032;

/// Runs `action`, and starts the message of any error with `subject`, such as a file's name.
template <class Action>
auto naming(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (errors::OpError& error) {
    error.add_context(subject + ": ");
    throw;
  }
}

/// Gives the file's bytes to `decode`, whose errors get the file's name.
template <class Decode>
auto decode_file(const std::filesystem::path& path, const Decode& decode) {
  const std::string bytes = read_file(path);
  return naming(path.string(), [&] { return decode(std::string_view(bytes)); });
}

/// Throws `DataLossError`: the bytes aren't `format`. Says what they are, if that is easy to see.
[[noreturn]] void fail_wrong_format(std::string_view bytes, std::string_view format);

/// Throws `NotFoundError`, listing the `names` that there are.
[[noreturn]] void fail_unknown_name(std::string_view name, const std::vector<std::string>& names);

/// Unpacks gzip or zlib data, and checks its checksum. `expected_size` is only a hint.
std::string decompress(std::string_view packed, size_t expected_size);

/// Gives the bytes that a gzip file holds, or `bytes` themselves if they aren't one.
std::string gunzip_if_needed(std::string bytes);

/// `encoding` is one of iconv's names. Throws `DataLossError` if `bytes` aren't text in it.
std::string to_utf8(std::string_view bytes, const char* encoding);

/// How a file stores one number, in NumPy's terms.
struct NumberFormat {
  /// 'b' for bool, 'i', 'u' or 'f'.
  char kind = 'u';
  size_t size = 1;
  bool big_endian = false;
};

/// Throws `DataLossError` unless `bytes` are enough for `shape`.
void require_enough(std::string_view bytes, size_t element_size, const Shape& shape);

/// The numbers at the start of `bytes`, in the smallest dtype that holds every such number.
Array decode_numbers(std::string_view bytes, NumberFormat format, const Shape& shape);

/// `stored` has the right shape, but its elements lie in Fortran's order. Puts them in C's.
Array from_column_major(const Array& stored);

}  // namespace sluice::io::detail
