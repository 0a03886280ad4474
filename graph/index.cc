#include "sluice/graph/index.h"

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/scopes.h"

namespace sluice {
namespace {

// int32, unless a tensor is int64 or a number needs it.
DType index_dtype(const Index::Encoded& encoded) {
  DType dtype = int32;
  for (const auto* list : {&encoded.begin, &encoded.end, &encoded.strides}) {
    for (const Input& item : *list) {
      if (item.is_host()) {
        if (!std::in_range<int32_t>(item.to_array(int64).item<int64_t>())) dtype = int64;
        continue;
      }
      const Tensor tensor = item.any_tensor();
      require((tensor.dtype() == int32 || tensor.dtype() == int64) && tensor.shape().rank() <= 0,
              "an index must be an integer scalar, but '", tensor.name(), "' is ", tensor.dtype(),
              " of shape ", tensor.shape(), "; gather and boolean_mask take lists and masks");
      if (tensor.dtype() == int64) dtype = int64;
    }
  }
  return dtype;
}

Tensor stacked(std::vector<Input> items, DType dtype) {
  if (std::ranges::all_of(items, &Input::is_host)) {
    std::vector<int64_t> numbers;
    numbers.reserve(items.size());
    for (const Input& item : items) numbers.push_back(item.to_array(int64).item<int64_t>());
    return Input(numbers).to_tensor(dtype, "stack");
  }
  for (Input& item : items) {
    if (!item.is_host() && item.dtype() != dtype) {
      item = apply_op("Cast", {item}, {{"DstT", dtype}});
    }
  }
  return apply_op("Pack", items, {}, "stack");
}

Tensor index_tensor(const Tensor& tensor, std::span<const Index> entries) {
  const OpScope scope({}, "strided_slice", {tensor});
  const Index::Encoded encoded = Index::encode(entries);
  const DType dtype = index_dtype(encoded);
  return apply_op("StridedSlice",
                  {tensor, stacked(encoded.begin, dtype), stacked(encoded.end, dtype),
                   stacked(encoded.strides, dtype)},
                  encoded.masks, scope.name());
}

}  // namespace

Index::Index(IndexMark mark, CallSite)
    : kind_(mark == newaxis    ? kNewAxis
            : mark == ellipsis ? kEllipsis
                               : kRange) {}

Index::Index(const Position& place)
    : kind_(place.value().is_given() ? kPlace : kNewAxis), range_{.start = place} {}

Index::Encoded Index::encode(std::span<const Index> entries) {
  require(entries.size() <= 32, "a slice can have 32 entries, but has ", entries.size());
  Encoded encoded;
  int64_t open_begins = 0;
  int64_t open_ends = 0;
  int64_t of_kind[4] = {};
  int64_t bit = 1;
  for (const Index& entry : entries) {
    const Input& start = entry.range_.start.value();
    const Input& stop = entry.range_.stop.value();
    const Input& step = entry.range_.step.value();
    encoded.begin.push_back(start.is_given() ? start : 0);
    encoded.end.push_back(stop.is_given() ? stop : 0);
    encoded.strides.push_back(step.is_given() ? step : 1);
    of_kind[entry.kind_] |= bit;
    if (entry.kind_ == kRange && !start.is_given()) open_begins |= bit;
    if (entry.kind_ == kRange && !stop.is_given()) open_ends |= bit;
    bit <<= 1;
  }
  encoded.masks = {{"begin_mask", open_begins},
                   {"end_mask", open_ends},
                   {"ellipsis_mask", of_kind[kEllipsis]},
                   {"new_axis_mask", of_kind[kNewAxis]},
                   {"shrink_axis_mask", of_kind[kPlace]}};
  return encoded;
}

Tensor Tensor::operator[](const Index& index) const { return index_tensor(*this, {&index, 1}); }

Tensor Tensor::operator[](std::initializer_list<Index> indices) const {
  return index_tensor(*this, {indices.begin(), indices.size()});
}

}  // namespace sluice
