#include "sluice/io/mat.h"

#include <absl/strings/str_split.h>
#include <matio.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "sluice/core/memory.h"
#include "sluice/io/hdf5.h"
#include "sluice/io/reading.h"

namespace sluice::io {
namespace {

using errors::DataLossError;
using errors::UnimplementedError;
using MatVariable = std::unique_ptr<matvar_t, decltype(&Mat_VarFree)>;

constexpr size_t kHeaderSize = 128;

// matio reports most damage only to its log, and may then return a variable that is partly read.
thread_local std::string first_complaint;

// The message is const in some releases of matio.
template <class Char>
void note_complaint(int level, Char* message) {
  if (level <= MATIO_LOG_LEVEL_CRITICAL && first_complaint.empty()) first_complaint = message;
}

void require_no_complaint(bool succeeded = true) {
  const std::string complaint = std::exchange(first_complaint, {});
  require<DataLossError>(succeeded && complaint.empty(), "the file is damaged",
                         complaint.empty() ? "" : cat(" (", complaint, ")"));
}

Shape shape_of(const matvar_t& variable) {
  const Shape shape = std::vector<int64_t>(variable.dims, variable.dims + variable.rank);
  require<DataLossError>(shape.is_fully_defined(), "the file is damaged");
  return shape;
}

struct NumberType {
  matio_classes matlab_class;
  matio_types stored_as;
  detail::NumberFormat format;
};

constexpr std::array<NumberType, 10> kNumberTypes = {{{MAT_C_DOUBLE, MAT_T_DOUBLE, {'f', 8}},
                                                      {MAT_C_SINGLE, MAT_T_SINGLE, {'f', 4}},
                                                      {MAT_C_INT8, MAT_T_INT8, {'i', 1}},
                                                      {MAT_C_UINT8, MAT_T_UINT8, {'u', 1}},
                                                      {MAT_C_INT16, MAT_T_INT16, {'i', 2}},
                                                      {MAT_C_UINT16, MAT_T_UINT16, {'u', 2}},
                                                      {MAT_C_INT32, MAT_T_INT32, {'i', 4}},
                                                      {MAT_C_UINT32, MAT_T_UINT32, {'u', 4}},
                                                      {MAT_C_INT64, MAT_T_INT64, {'i', 8}},
                                                      {MAT_C_UINT64, MAT_T_UINT64, {'u', 8}}}};

// The format of a class of MATLAB's, or of a type in the file, if it is one of numbers.
template <class Code>
std::optional<detail::NumberFormat> format_of(size_t code, Code NumberType::* column) {
  for (const NumberType& type : kNumberTypes) {
    if (code == static_cast<size_t>(type.*column)) return type.format;
  }
  return {};
}

// The outer structure of a v6 or v7 file: one element for each variable, which starts with its type
// and length. matio checks none of it, and would give wrong numbers for a damaged file.
class Elements {
 public:
  Elements(const InputFile& file, bool big_endian) : file_(file), big_endian_(big_endian) {
    for (uint64_t offset = kHeaderSize; file.holds(offset, 1);) {
      require<DataLossError>(file.holds(offset, kTagSize), "the file is cut short");
      const uint64_t size = kTagSize + word(file.read(offset, kTagSize), 4);
      require<DataLossError>(file.holds(offset, size), "the file is cut short: it has ",
                             file.size(), " bytes, and its variables need at least ",
                             offset + size);
      places_.emplace_back(offset, size);
      offset += size;
    }
  }

  // Checks the checksum of a compressed variable, and that an array has all its numbers. Gives
  // those, in the type and order that they are stored in, or nothing for another kind of variable.
  Array checked_numbers(size_t index, const matvar_t& outline) const {
    require<DataLossError>(index < places_.size(), "the file is damaged");
    detail::Bytes element = detail::load_bytes(file_, places_[index].first, places_[index].second);
    if (word(element.view, 0) == MAT_T_COMPRESSED) {
      element = detail::inflate(element.view.substr(kTagSize), detail::Wrapper::kZlib, SIZE_MAX);
    }
    if (!format_of(outline.class_type, &NumberType::matlab_class)) return {};

    Tag part{.next = kTagSize};
    // Flags, sizes, name, numbers.
    for (int i = 0; i < 4; ++i) part = tag_at(element.view, part.next);
    std::optional<detail::NumberFormat> format = format_of(part.type, &NumberType::stored_as);
    const Shape shape = shape_of(outline);
    require<DataLossError>(format && part.start + part.size <= element.view.size() &&
                               std::cmp_equal(part.size / format->size, shape.num_elements()),
                           "the file is damaged: an array's data doesn't fit its shape");
    format->big_endian = big_endian_;
    return detail::decode_numbers(element.from(part.start), *format, shape);
  }

 private:
  static constexpr size_t kTagSize = 8;

  struct Tag {
    size_t type = 0;
    size_t start = 0;
    size_t size = 0;
    size_t next = 0;
  };

  size_t word(std::string_view bytes, size_t at) const {
    bytes.remove_prefix(std::min(at, bytes.size()));
    return *detail::decode_numbers(bytes, {'u', 4, big_endian_}, {}).data<int64_t>();
  }

  Tag tag_at(std::string_view bytes, size_t at) const {
    const size_t first = word(bytes, at);
    // Up to four bytes of data share the tag with their type and length.
    if (first >> 16 != 0)
      return {first & 0xffff, at + 4, std::min<size_t>(first >> 16, 4), at + kTagSize};
    const size_t size = word(bytes, at + 4);
    return {first, at + kTagSize, size, at + kTagSize + round_up(size, kTagSize)};
  }

  const InputFile& file_;
  bool big_endian_;
  std::vector<std::pair<uint64_t, uint64_t>> places_;
};

std::vector<std::string> field_names(matvar_t& variable) {
  char* const* names = Mat_VarGetStructFieldnames(&variable);
  if (names == nullptr) return {};
  std::vector<std::string> result(Mat_VarGetNumberOfFields(&variable));
  for (size_t i = 0; i < result.size(); ++i) result[i] = names[i] != nullptr ? names[i] : "";
  return result;
}

std::string_view bytes_of(const matvar_t& variable) {
  return {static_cast<const char*>(variable.data), variable.data != nullptr ? variable.nbytes : 0};
}

Array to_strings(const matvar_t& variable) {
  const Shape shape = shape_of(variable);
  require<UnimplementedError>(shape.rank() == 2, "it is text with more than two dimensions");
  if (shape.num_elements() == 0) return std::vector<std::string>();
  const std::string_view bytes = bytes_of(variable);
  if (variable.data_type == MAT_T_UTF8 && shape[0] == 1) return std::vector{std::string(bytes)};

  const size_t width = bytes.size() / shape.num_elements();
  require<UnimplementedError>(
      (width == 1 || width == 2) && bytes.size() == width * shape.num_elements(),
      "it is text in an encoding that can't be read");
  std::vector<std::string> rows(shape[0]);
  for (size_t i = 0; i < bytes.size() / width; ++i)
    rows[i % rows.size()] += bytes.substr(i * width, width);
  for (std::string& row : rows) row = detail::to_utf8(row, width == 1 ? "ISO-8859-1" : "UTF-16LE");
  return rows;
}

// `stored` may have the variable's numbers already, in a type that MATLAB narrowed to save room.
Array to_array(matvar_t& variable, Array stored = {}) {
  const matio_classes kind = variable.class_type;
  if (kind == MAT_C_CHAR) return to_strings(variable);
  if (kind == MAT_C_STRUCT) {
    const auto fields = field_names(variable);
    fail("it is a struct; name one of its fields, as in '",
         variable.name != nullptr ? variable.name : "s", '.', fields.empty() ? "field" : fields[0],
         "'");
  }
  require<UnimplementedError>(kind != MAT_C_SPARSE, "it is sparse; save it after full()");
  require<UnimplementedError>(kind != MAT_C_CELL, "it is a cell array; save it after cell2mat()");
  require<UnimplementedError>(variable.isComplex == 0,
                              "it is complex; save real() and imag() apart");
  const auto format = format_of(kind, &NumberType::matlab_class);
  require<UnimplementedError>(format.has_value(), "it is not an array of numbers");
  if (!stored.has_value())
    stored = detail::decode_numbers(bytes_of(variable), *format, shape_of(variable));
  const DType dtype = variable.isLogical != 0 ? bool_ : detail::dtype_for(*format);
  return detail::from_column_major(stored).astype(dtype);
}

class MatFile {
 public:
  explicit MatFile(const InputFile& file) : size_(file.size()) {
    const std::string header = file.read(0, std::min<uint64_t>(size_, kHeaderSize));
    const std::string_view mark =
        std::string_view(header).substr(std::min<size_t>(header.size(), 124));
    const bool big_endian = mark.ends_with("MI");
    if (mark.size() == 4 && (big_endian || mark.ends_with("IM"))) {
      const bool is_v73 = mark[big_endian ? 0 : 1] == 2;
      if (is_v73) {
        hdf5_.emplace(detail::Hdf5File::open(file.path()));
      } else {
        elements_.emplace(file, big_endian);
      }
    } else if (header.substr(0, 4).find('\0') == std::string::npos) {  // v4 has no header text.
      detail::fail_wrong_format(header, "a MAT-file");
    }
    Mat_LogInitFunc("sluice", note_complaint);
    first_complaint.clear();
    mat_.reset(Mat_Open(file.path().c_str(), MAT_ACC_RDONLY));
    if (mat_ == nullptr) detail::fail_wrong_format(header, "a MAT-file");
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names = directory();
    std::erase(names, "");  // MATLAB keeps its objects' data in a variable without a name.
    return names;
  }

  Array read(const std::string& dotted_name) const {
    const std::vector<std::string> path = absl::StrSplit(dotted_name, '.');
    const std::vector<std::string> all = directory();
    const size_t place = std::ranges::find(all, path[0]) - all.begin();
    if (place == all.size()) detail::fail_unknown_name(path[0], names());
    const MatVariable outline(Mat_VarReadInfo(mat_.get(), path[0].c_str()), Mat_VarFree);
    require_no_complaint(outline != nullptr);
    require_room_for(*outline);
    const Array numbers = elements_ ? elements_->checked_numbers(place, *outline) : Array();
    // With the numbers at hand, matio need not unpack them again.
    const MatVariable whole(
        numbers.has_value() ? nullptr : Mat_VarRead(mat_.get(), path[0].c_str()), Mat_VarFree);
    require_no_complaint(whole != nullptr || numbers.has_value());

    return detail::naming(cat("variable '", dotted_name, "'"), [&] {
      matvar_t* variable = whole != nullptr ? whole.get() : outline.get();
      for (size_t i = 1; i < path.size(); ++i) {
        require(variable->class_type == MAT_C_STRUCT && shape_of(*variable).num_elements() == 1,
                "'", path[i - 1], "' is not a single struct");
        const auto fields = field_names(*variable);
        const size_t index = std::ranges::find(fields, path[i]) - fields.begin();
        if (index == fields.size()) detail::fail_unknown_name(path[i], fields);
        variable = Mat_VarGetStructFieldByIndex(variable, index, 0);
        require_no_complaint(variable != nullptr);
      }
      return to_array(*variable, numbers);
    });
  }

 private:
  // In the order of the file.
  std::vector<std::string> directory() const {
    size_t count = 0;
    char* const* listed = Mat_GetDir(mat_.get(), &count);
    require_no_complaint();
    std::vector<std::string> names(listed != nullptr ? count : 0);
    for (size_t i = 0; i < names.size(); ++i) names[i] = listed[i] != nullptr ? listed[i] : "";
    return names;
  }

  // matio allocates whatever the sizes claim, for a variable and for all that is nested in it.
  void require_room_for(const matvar_t& outline) const {
    const bool compressed = hdf5_ || outline.compression != MAT_COMPRESSION_NONE;
    int64_t room = size_ * (compressed ? detail::kMaxDeflateRatio : 1);
    for (std::vector<const matvar_t*> pending = {&outline}; !pending.empty();) {
      const matvar_t* variable = pending.back();
      pending.pop_back();
      if (variable == nullptr || variable->dims == nullptr || variable->class_type == MAT_C_SPARSE)
        continue;
      room -= shape_of(*variable).num_elements();
      require<DataLossError>(room >= 0, "a variable claims the shape ", shape_of(*variable),
                             ", more than the file holds");
      if (variable->class_type == MAT_C_STRUCT || variable->class_type == MAT_C_CELL) {
        const auto* members = static_cast<const matvar_t* const*>(variable->data);
        pending.insert(pending.end(), members,
                       members + bytes_of(*variable).size() / sizeof(void*));
      }
    }
  }

  uint64_t size_;
  std::optional<Elements> elements_;
  // A v7.3 file is HDF5. Opening it as such checks that it names no other file.
  std::optional<detail::Hdf5File> hdf5_;
  std::unique_ptr<mat_t, decltype(&Mat_Close)> mat_{nullptr, Mat_Close};
};

}  // namespace

std::vector<std::string> list_mat(const std::filesystem::path& path) {
  const InputFile file(path);
  return detail::naming(file.path(), [&] { return MatFile(file).names(); });
}

Array load_mat(const std::filesystem::path& path, const std::string& name) {
  const InputFile file(path);
  return detail::naming(file.path(), [&] { return MatFile(file).read(name); });
}

}  // namespace sluice::io
