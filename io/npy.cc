#include "sluice/io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <vector>

#include "sluice/core/memory.h"
#include "sluice/core/raw_bytes.h"
#include "sluice/io/reading.h"

namespace sluice::io {
namespace {

using errors::DataLossError;
using errors::UnimplementedError;

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  std::string_view descr;
  bool fortran_order = false;
  Shape shape;
};

// Reads the Python dictionary that a file starts with:
// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    items_until("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        require<UnimplementedError>(!take("["), "the array has named fields; save each on its own");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else {
        require<DataLossError>(key == "shape", "the header has an unknown key, '", key, "'");
        shape = tuple();
      }
    });
    require<DataLossError>(descr && fortran_order && shape,
                           "the header lacks one of descr, fortran_order and shape");
    return {*descr, *fortran_order, *shape};
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    require<DataLossError>(take(token), "the header is damaged: expected ", token);
  }

  template <class ReadItem>
  void items_until(std::string_view closer, const ReadItem& read_item) {
    while (!take(closer)) {
      read_item();
      if (!take(",")) return expect(closer);
    }
  }

  std::string_view quoted() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  Shape tuple() {
    std::vector<int64_t> sizes;
    expect("(");
    items_until(")", [&] {
      int64_t size = -1;
      const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size).ptr;
      require<DataLossError>(size >= 0, "the header is damaged: expected a size");
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2 wrote long integers as 3L.
      sizes.push_back(size);
    });
    return sizes;
  }

  std::string_view rest_;
};

// NumPy's strings have a fixed length, in bytes ('S') or UTF-32 characters ('U'), padded with
// zeros.
Array decode_strings(std::string_view bytes, detail::NumberFormat format, const Shape& shape) {
  const size_t width = format.size * (format.kind == 'U' ? 4 : 1);
  detail::require_enough(bytes, std::max<size_t>(width, 1), shape);
  std::vector<std::string> strings(shape.num_elements());
  for (std::string& text : strings) {
    text = bytes.substr(0, width);
    if (format.kind == 'U')
      text = detail::to_utf8(text, format.big_endian ? "UTF-32BE" : "UTF-32LE");
    text.erase(text.find_last_not_of('\0') + 1);
    bytes.remove_prefix(width);
  }
  return {strings, shape};
}

Array decode_elements(const detail::Bytes& bytes, std::string_view descr, const Shape& shape) {
  std::string_view type = descr;
  if (type.find_first_of("<>|=") == 0) type.remove_prefix(1);
  require<UnimplementedError>(!type.starts_with('O'), "the array holds pickled Python objects; ",
                              "convert it with astype(float) or astype(bytes) before saving it");
  uint32_t size = 0;
  const char* end = type.data() + type.size();
  require<UnimplementedError>(type.size() > 1 && std::from_chars(&type[1], end, size).ptr == end,
                              "Sluice has no dtype for elements of type '", descr, "'");
  const detail::NumberFormat format{type[0], size, descr.starts_with('>')};
  return format.kind == 'S' || format.kind == 'U' ? decode_strings(bytes.view, format, shape)
                                                  : detail::decode_numbers(bytes, format, shape);
}

std::string encode_header(const std::string& descr, const Shape& shape) {
  std::string text = cat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : shape) text += cat(size, ", ");
  text += "), }";
  // Version 1.0 has a two-byte length, and pads the text so that the elements are aligned.
  const size_t start = kMagic.size() + 4;
  text.resize(round_up(start + text.size() + 1, kAlignment) - start, ' ');
  text.back() = '\n';
  return cat(kMagic, '\1', '\0', static_cast<char>(text.size() & 255),
             static_cast<char>(text.size() >> 8), text);
}

std::string encode_strings(const Array& array) {
  size_t width = 1;
  for (const auto text : array.span<std::string_view>()) width = std::max(width, text.size());
  std::string bytes = encode_header(cat("|S", width), array.shape());
  for (const auto text : array.span<std::string_view>()) {
    bytes.append(text).append(width - text.size(), '\0');
  }
  return bytes;
}

}  // namespace

Array detail::decode_npy(const Bytes& file) {
  std::string_view bytes = file.view;
  if (!bytes.starts_with(kMagic)) detail::fail_wrong_format(bytes, "an .npy file");
  bytes.remove_prefix(kMagic.size());
  const auto take = [&](size_t count) {
    require<DataLossError>(count <= bytes.size(), "the file is cut short inside its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };

  const int version = static_cast<uint8_t>(take(2)[0]);
  require<UnimplementedError>(version >= 1 && version <= 3, "unknown .npy version ", version);
  const std::string_view length_field = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  const Header header = HeaderParser(take(length)).parse();

  const Array stored = decode_elements({bytes, file.owner}, header.descr, header.shape);
  return header.fortran_order ? detail::from_column_major(stored) : stored;
}

Array decode_npy(std::string_view bytes) { return detail::decode_npy(bytes); }

std::string encode_npy(const Array& array) {
  require(array.has_value(), "there is no array to save; fetching an operation gives none");
  const DType dtype = array.dtype();
  if (dtype == string) return encode_strings(array);
  const char* kind = dtype == bool_        ? "|b"
                     : dtype == uint8      ? "|u"
                     : dtype.is_floating() ? "<f"
                                           : "<i";
  std::string bytes = encode_header(cat(kind, dtype.size()), array.shape());
  bytes += bytes_of(array);
  return bytes;
}

Array load_npy(const std::filesystem::path& path) {
  return detail::decode_file(path, detail::decode_npy);
}

void save_npy(const std::filesystem::path& path, const Array& array) {
  write_file(path, encode_npy(array));
}

}  // namespace sluice::io
