#include "sluice/io/idx.h"

#include <map>
#include <utility>

#include "sluice/io/reading.h"

namespace sluice::io {

// Two zeros, a code for the type, the rank, the sizes, the elements; all of it big-endian.
Array decode_idx(std::string bytes) {
  static const std::map<char, detail::NumberFormat> formats = {
      {0x08, {'u', 1, true}}, {0x09, {'i', 1, true}}, {0x0b, {'i', 2, true}},
      {0x0c, {'i', 4, true}}, {0x0d, {'f', 4, true}}, {0x0e, {'f', 8, true}}};

  const std::string unpacked = detail::gunzip_if_needed(std::move(bytes));
  const std::string_view file = unpacked;
  if (file.size() < 4 || file[0] != 0 || file[1] != 0 || !formats.contains(file[2])) {
    detail::fail_wrong_format(file, "an IDX file");
  }
  const int64_t rank = static_cast<uint8_t>(file[3]);
  const size_t header_size = 4 + 4 * rank;
  require<errors::DataLossError>(header_size <= file.size(),
                                 "the file is cut short inside its header");
  const Array sizes = detail::decode_numbers(file.substr(4), {'u', 4, true}, {rank});
  return detail::decode_numbers(file.substr(header_size), formats.at(file[2]),
                                Shape(sizes.span<int64_t>()));
}

Array load_idx(const std::filesystem::path& path) {
  std::string bytes = read_file(path);
  return detail::naming(path.string(), [&] { return decode_idx(std::move(bytes)); });
}

}  // namespace sluice::io
