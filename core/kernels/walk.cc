#include "sluice/core/kernels/walk.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/walk.cc"
#include <hwy/foreach_target.h>
// Must come after foreach_target.h.
#include "sluice/core/kernels/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <int64_t kBytes>
void copy_elements(const std::byte* from, Walk::Grid source, std::byte* to, Walk::Grid target,
                   int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* in = from + row * source.row_stride * kBytes;
    std::byte* out = to + row * target.row_stride * kBytes;
    if (target.column_stride == 1 && source.column_stride == 1) {
      std::memcpy(out, in, columns * kBytes);
    } else if (kBytes == 1 && target.column_stride == 1 && source.column_stride == 0) {
      std::memset(out, std::to_integer<int>(*in), columns);
    } else {
      for (int64_t i = 0; i < columns; ++i) {
        std::memcpy(out + i * target.column_stride * kBytes, in + i * source.column_stride * kBytes,
                    kBytes);
      }
    }
  }
}

/// For elements of four bytes, which mostly lie side by side or repeat along a row.
void copy_words(const std::byte* from, Walk::Grid source, std::byte* to, Walk::Grid target,
                int64_t rows, int64_t columns) {
  const bool repeats = source.column_stride == 0;
  if (target.column_stride != 1 || (!repeats && source.column_stride != 1)) {
    return copy_elements<4>(from, source, to, target, rows, columns);
  }
  const hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t rest = columns % kLanes;
  const int64_t whole = columns - rest;
  const auto* in = reinterpret_cast<const float*>(from);
  auto* out = reinterpret_cast<float*>(to);
  for (int64_t row = 0; row < rows; ++row, in += source.row_stride, out += target.row_stride) {
    if (repeats) {
      float word;
      std::memcpy(&word, in, sizeof(word));
      const auto same = hn::Set(d, word);
      for (int64_t i = 0; i < whole; i += kLanes) hn::StoreU(same, d, out + i);
      if (rest > 0) simd::store_partial(same, d, out + whole, rest);
    } else {
      for (int64_t i = 0; i < whole; i += kLanes) hn::StoreU(hn::LoadU(d, in + i), d, out + i);
      if (rest > 0) {
        simd::store_partial(simd::load_partial(d, in + whole, rest), d, out + whole, rest);
      }
    }
  }
}

}  // namespace

void add_rows(const float* terms, int64_t rows, int64_t columns, double* totals, int64_t stride) {
  const hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  for (int64_t row = 0; row < rows; ++row, terms += columns) {
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    int64_t i = 0;
    for (; i + 2 * kLanes <= columns; i += 2 * kLanes) {
      even = hn::Add(even, hn::LoadU(d, terms + i));
      odd = hn::Add(odd, hn::LoadU(d, terms + i + kLanes));
    }
    for (; i < columns; i += kLanes) {
      even = hn::Add(even, simd::load_partial(d, terms + i, std::min(kLanes, columns - i)));
    }
    totals[row * stride] += hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  }
}

Walk::CopyGrid find_grid_copy(size_t element_bytes) {
  switch (element_bytes) {
    case 1:
      return copy_elements<1>;
    case 4:
      return copy_words;
    case 8:
      return copy_elements<8>;
    default:
      return copy_elements<sizeof(std::string_view)>;
  }
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(add_rows);
HWY_EXPORT(find_grid_copy);

StridedView broadcast_view(const StridedView& view, const Shape& shape) {
  StridedView result{.dims = shape, .offset = view.offset};
  const int added = shape.rank() - view.dims.rank();
  for (int axis = 0; axis < view.dims.rank(); ++axis) {
    if (view.dims[axis] != 1) result.strides[added + axis] = view.strides[axis];
  }
  return result;
}

Walk::Walk(const StridedView& view, size_t element_bytes)
    : offset_(view.offset),
      element_bytes_(static_cast<int64_t>(element_bytes)),
      copy_(HWY_DYNAMIC_DISPATCH(find_grid_copy)(element_bytes)) {
  for (int axis = view.dims.rank() - 1; axis >= 0; --axis) {
    if (view.dims[axis] == 1) continue;
    if (!axes_.empty() && view.strides[axis] == axes_.back().size * axes_.back().stride) {
      axes_.back().size *= view.dims[axis];
    } else {
      axes_.push_back({view.dims[axis], view.strides[axis]});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1});
}

std::optional<int64_t> Walk::slice_stride(int64_t slices) const {
  const Axis& outer = axes_.back();
  if (outer.size % slices != 0) return std::nullopt;
  const int64_t stride = outer.size / slices * outer.stride;
  int64_t last = offset_;
  for (const Axis& axis : axes_) {
    const int64_t size = &axis == &outer ? axis.size / slices : axis.size;
    last += (size - 1) * std::max<int64_t>(axis.stride, 0);
  }
  return stride == 0 || last < stride ? std::optional(stride) : std::nullopt;
}

Walk::Stretch Walk::stretch_at(int64_t begin, int64_t count) const {
  int64_t offset = offset_;
  int64_t column = 0;
  int64_t rows_left = 1;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    int64_t index = begin;
    if (begin >= axes_[axis].size) {
      index = begin % axes_[axis].size;
      begin /= axes_[axis].size;
    } else {
      begin = 0;
    }
    offset += index * axes_[axis].stride;
    if (axis == 0) column = index;
    if (axis == 1) rows_left = axes_[axis].size - index;
  }
  const int64_t width = row().size;
  if (column > 0 || count <= width) {
    return {offset, 1, std::min(count, width - column)};
  }
  return {offset, std::min(rows_left, count / width), width};
}

const std::byte* Walk::read(const std::byte* base, int64_t begin, int64_t count,
                            std::byte* buffer) const {
  for (int64_t done = 0; done < count;) {
    const auto [offset, rows, columns] = stretch_at(begin + done, count - done);
    if (columns == count && row().stride == 1) return base + offset * element_bytes_;
    copy_(base + offset * element_bytes_, grid(), buffer + done * element_bytes_, {columns, 1},
          rows, columns);
    done += rows * columns;
  }
  return buffer;
}

void Walk::write(const std::byte* buffer, int64_t begin, int64_t count, std::byte* base) const {
  for (int64_t done = 0; done < count;) {
    const auto [offset, rows, columns] = stretch_at(begin + done, count - done);
    copy_(buffer + done * element_bytes_, {columns, 1}, base + offset * element_bytes_, grid(),
          rows, columns);
    done += rows * columns;
  }
}

void Walk::add(const float* terms, int64_t begin, int64_t count, double* totals) const {
  for (int64_t done = 0; done < count;) {
    const auto [offset, rows, columns] = stretch_at(begin + done, count - done);
    HWY_DYNAMIC_DISPATCH(add_rows)(terms + done, rows, columns, totals + offset, grid().row_stride);
    done += rows * columns;
  }
}

}  // namespace sluice::kernels
#endif
