#include "sluice/io/idx.h"

#include <map>

#include "sluice/io/reading.h"

namespace sluice::io {
namespace {

// Two zeros, a code for the type, the rank, the sizes, the elements; all of it big-endian.
Array decode(const detail::Bytes& bytes) {
  static const std::map<char, detail::NumberFormat> formats = {
      {0x08, {'u', 1, true}}, {0x09, {'i', 1, true}}, {0x0b, {'i', 2, true}},
      {0x0c, {'i', 4, true}}, {0x0d, {'f', 4, true}}, {0x0e, {'f', 8, true}}};

  const detail::Bytes unpacked = detail::gunzip_if_needed(bytes);
  const std::string_view file = unpacked.view;
  if (file.size() < 4 || file[0] != 0 || file[1] != 0 || !formats.contains(file[2])) {
    detail::fail_wrong_format(file, "an IDX file");
  }
  const int64_t rank = static_cast<uint8_t>(file[3]);
  const size_t header_size = 4 + 4 * rank;
  require<errors::DataLossError>(header_size <= file.size(),
                                 "the file is cut short inside its header");
  const Array sizes = detail::decode_numbers(file.substr(4), {'u', 4, true}, {rank});
  return detail::decode_numbers(unpacked.from(header_size), formats.at(file[2]),
                                Shape(sizes.span<int64_t>()));
}

}  // namespace

Array decode_idx(std::string_view bytes) { return decode(bytes); }

Array load_idx(const std::filesystem::path& path) { return detail::decode_file(path, decode); }

}  // namespace sluice::io
