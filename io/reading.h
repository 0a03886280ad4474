#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/core/errors.h"
#include "sluice/io/bytes.h"

// What the readers of data files share.
namespace sluice::io::detail {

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
  const Bytes bytes = load_bytes(path);
  return naming(path.string(), [&] { return decode(bytes); });
}

/// Throws `DataLossError`: the bytes aren't `format`. Says what they are, if that is easy to see.
[[noreturn]] void fail_wrong_format(std::string_view bytes, std::string_view format);

/// Throws `NotFoundError`, listing the `names` that there are.
[[noreturn]] void fail_unknown_name(std::string_view name, const std::vector<std::string>& names);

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
Array decode_numbers(const Bytes& bytes, NumberFormat format, const Shape& shape);

/// That dtype.
DType dtype_for(NumberFormat format);

/// An .npy file, on its own or from an archive.
Array decode_npy(const Bytes& file);

/// `stored` has the right shape, but its elements lie in Fortran's order. Puts them in C's.
Array from_column_major(const Array& stored);

}  // namespace sluice::io::detail
