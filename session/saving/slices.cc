#include "sluice/session/saving/slices.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <bit>
#include <cstring>

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"
#include "sluice/session/saving/blocks.h"

namespace sluice::saving {
namespace {

// Keys are in TensorFlow's "ordered code", whose bytes sort as the values do.

void append_unsigned(std::string& key, uint8_t number) {
  key += number == 0 ? std::string(1, '\0') : std::string{'\1', static_cast<char>(number)};
}

void append_text(std::string& key, const std::string& text) {
  for (const char letter : text) {
    key += letter;
    if (letter == '\0' || letter == '\xff') key += static_cast<char>(~letter);
  }
  key += {'\0', '\1'};
}

// Big-endian in as few bytes as hold it at 7 bits each, with one leading bit flipped for each byte.
void append_signed(std::string& key, int64_t number) {
  const auto magnitude = static_cast<uint64_t>(number < 0 ? ~number : number);
  const int size = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  require(size <= 8, "a part of a variable can't reach ", number);
  const uint64_t marked = static_cast<uint64_t>(number) ^ (((uint64_t{1} << size) - 1) << 7 * size);
  for (int byte = size - 1; byte >= 0; --byte) key += static_cast<char>(marked >> 8 * byte);
}

}  // namespace

Slice::Slice(const Shape& whole, std::vector<Extent> extents)
    : whole_(whole), extents_(std::move(extents)) {
  require(whole.is_fully_defined() && whole.rank() == std::ssize(extents_), "a part with ",
          extents_.size(), " axes can't belong to a variable of shape ", whole);
  for (int axis = 0; const auto& [start, length] : extents_) {
    const int64_t size = length == None ? whole[axis] : length;
    require(start >= 0 && size >= 0 && size <= whole[axis] - start, "a part of size ", size,
            " from ", start, " on axis ", axis, " lies outside a variable of shape ", whole);
    shape_.push_back(size);
    ++axis;
  }
}

Slice Slice::parse(const std::string& text) {
  const auto number = [&](const std::string& word) {
    int64_t value = 0;
    require(absl::SimpleAtoi(word, &value), "'", text, "' doesn't describe a part of a variable");
    return value;
  };
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  Shape whole;
  for (size_t i = 0; i + 1 < words.size(); ++i) whole.push_back(number(words[i]));
  std::vector<Extent> extents;
  for (const auto axis : absl::StrSplit(words.back(), ':')) {
    const std::pair<std::string, std::string> range = absl::StrSplit(axis, ',');
    extents.push_back(axis == "-" ? Extent{} : Extent{number(range.first), number(range.second)});
  }
  return {whole, extents};
}

// Calls `copy(position in the whole, position in the part, size)`, all in bytes.
template <class Copy>
void Slice::for_each_row(DType dtype, const Copy& copy) const {
  require<errors::UnimplementedError>(dtype != string, "partitioned strings are not supported");
  const auto element_size = static_cast<int64_t>(dtype.size());
  const int64_t row_size = shape_.rank() > 0 ? shape_[-1] : 1;
  for (int64_t first = 0; first < shape_.num_elements(); first += row_size) {
    int64_t position = 0;
    int64_t stride = 1;
    int64_t rest = first;
    for (int axis = shape_.rank() - 1; axis >= 0; --axis) {
      position += (extents_[axis].start + rest % shape_[axis]) * stride;
      rest /= shape_[axis];
      stride *= whole_[axis];
    }
    copy(position * element_size, first * element_size, row_size * element_size);
  }
}

Array Slice::copy_out_of(const Array& whole) const {
  require(whole.shape() == whole_, "a part of a ", whole_, " can't come from a ", whole.shape());
  Array part = Array::empty(whole.dtype(), shape_);
  for_each_row(whole.dtype(), [&](int64_t in_whole, int64_t in_part, int64_t size) {
    std::memcpy(part.bytes() + in_part, whole.bytes() + in_whole, size);
  });
  return part;
}

void Slice::copy_into(Array& whole, const Array& part) const {
  require(whole.shape() == whole_ && part.shape() == shape_ && part.dtype() == whole.dtype(),
          part.dtype(), part.shape(), " is not the ", shape_, " part of a ", whole.dtype(), whole_);
  for_each_row(whole.dtype(), [&](int64_t in_whole, int64_t in_part, int64_t size) {
    std::memcpy(whole.bytes() + in_whole, part.bytes() + in_part, size);
  });
}

std::string Slice::key(const std::string& name) const {
  std::string key;
  append_unsigned(key, 0);
  append_text(key, name);
  append_unsigned(key, whole_.rank());
  for (const auto& [start, length] : extents_) {
    append_signed(key, start);
    append_signed(key, length);
  }
  return key;
}

Array join_parts(DType dtype, const Shape& shape,
                 const google::protobuf::RepeatedPtrField<proto::TensorSlice>& parts,
                 uint64_t most_bytes, const std::string& path,
                 const std::function<Array(const Slice&)>& read_part) {
  std::vector<Slice> slices;
  uint64_t part_bytes = 0;
  for (const proto::TensorSlice& part : parts) {
    std::vector<Slice::Extent> extents;
    for (const proto::TensorSlice::Extent& extent : part.extent()) {
      extents.push_back({extent.start(), extent.has_length() ? extent.length() : None});
    }
    part_bytes += byte_size(dtype, slices.emplace_back(shape, extents).shape());
  }
  require_intact(part_bytes == byte_size(dtype, shape) && part_bytes <= most_bytes, path,
                 cat("it lacks parts of a variable of shape ", shape));
  if (slices.size() == 1) return read_part(slices[0]).reshape(shape);
  Array whole = Array::zeros(dtype, shape);
  for (const Slice& slice : slices) slice.copy_into(whole, read_part(slice));
  return whole;
}

}  // namespace sluice::saving
