#include "sluice/core/kernels/walk.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "sluice/core/kernels/copy_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/walk.cc"
#include <hwy/foreach_target.h>
// Must come after foreach_target.h.
#include "sluice/core/kernels/fold-inl.h"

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

/// Writes consecutive rows, several to a vector, if those are short and come from few elements, as
/// when a row or a column is broadcast. Gives how many rows that made.
template <class T>
HWY_INLINE int64_t spread_short_rows(const T* in, Walk::Grid source, T* out, int64_t rows,
                                     int64_t columns) {
  constexpr int64_t kLanes = kTileLanes<T>;
  if (2 * columns > kLanes || rows * columns < 4 * kLanes || source.row_stride < 0) return 0;
  const int64_t together = kLanes / columns;
  const FirstLanes<T> read{(together - 1) * source.row_stride +
                           (columns - 1) * source.column_stride + 1};
  if (read.count > kLanes) return 0;
  const LanePicks<T> spread(columns, [=](int64_t row, int64_t column) {
    return row * source.row_stride + column * source.column_stride;
  });
  const FirstLanes<T> written{together * columns};
  int64_t row = 0;
  for (; row + together <= rows; row += together) {
    written.store(spread(read.load(in + row * source.row_stride)), out + row * columns);
  }
  return row;
}

/// For elements of the size of `T`, which mostly lie side by side or repeat along a row.
template <class T>
void copy_words(const std::byte* from, Walk::Grid source, std::byte* to, Walk::Grid target,
                int64_t rows, int64_t columns) {
  const bool repeats = source.column_stride == 0;
  if (target.column_stride != 1 || (!repeats && source.column_stride != 1)) {
    return copy_elements<sizeof(T)>(from, source, to, target, rows, columns);
  }
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t rest = columns % kLanes;
  const int64_t whole = columns - rest;
  const auto* first_in = reinterpret_cast<const T*>(from);
  auto* first_out = reinterpret_cast<T*>(to);
  const int64_t done = target.row_stride == columns
                           ? spread_short_rows(first_in, source, first_out, rows, columns)
                           : 0;
  for (int64_t row = done; row < rows; ++row) {
    const T* in = first_in + row * source.row_stride;
    T* out = first_out + row * target.row_stride;
    if (repeats) {
      T word;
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

HWY_FLATTEN void add_rows(const float* terms, int64_t rows, int64_t columns, double* totals,
                          int64_t stride) {
  if (!fold::are_short_rows<float>(rows, columns)) {
    for (int64_t row = 0; row < rows; ++row)
      totals[row * stride] += fold::row<fold::Sum>(terms + row * columns, columns);
    return;
  }
  fold::short_rows<fold::Sum, float>(
      rows, columns,
      [=](int64_t row, int64_t i, auto lanes)
          HWY_ATTR { return lanes.load(terms + row * columns + i); },
      [=](int64_t first, auto folded, auto lanes) HWY_ATTR {
        float sums[kTileLanes<float>];
        AllLanes<float>().store(folded, sums);
        for (int64_t i = 0; i < lanes.count; ++i) totals[(first + i) * stride] += sums[i];
      });
}

Walk::CopyGrid find_grid_copy(size_t element_bytes) {
  switch (element_bytes) {
    case 1:
      return copy_elements<1>;
    case 4:
      return copy_words<float>;
    case 8:
      return copy_words<double>;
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

  constexpr int64_t kLongestPeriod = 64;
  constexpr int64_t kFewestRepeats = 8;
  int64_t period = row().size;
  for (size_t axis = 1; axis < axes_.size() && period <= kLongestPeriod; ++axis) {
    const auto [size, stride] = axes_[axis];
    if (stride == 0 && size >= kFewestRepeats) repetition_ = {period, period * size};
    period *= size;
  }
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

template <class Visit>
void Walk::for_each_stretch(int64_t begin, int64_t count, const Visit& visit) const {
  const size_t rank = axes_.size();
  std::array<int64_t, kMaxRank> places;
  int64_t offset = offset_;
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto [size, stride] = axes_[axis];
    places[axis] = begin < size ? begin : begin % size;
    begin = begin < size ? 0 : begin / size;
    offset += places[axis] * stride;
  }
  const int64_t width = row().size;
  for (int64_t done = 0; done < count;) {
    const int64_t left = count - done;
    const bool is_in_one_row = places[0] > 0 || left <= width;
    const int64_t columns = std::min(left, width - places[0]);
    int64_t rows = is_in_one_row ? 1 : axes_[1].size - places[1];
    if (rows * columns > left) rows = left / width;
    visit(Stretch{offset, rows, columns}, done);
    done += rows * columns;
    if (done == count) return;

    // Counts on as an odometer does.
    offset -= std::exchange(places[0], 0) * row().stride;
    for (int64_t axis = 1, steps = rows; steps > 0; ++axis) {
      const auto [size, stride] = axes_[axis];
      const bool wraps = places[axis] + steps == size;
      const int64_t moved = wraps ? -places[axis] : steps;
      places[axis] += moved;
      offset += moved * stride;
      steps = wraps ? 1 : 0;
    }
  }
}

const std::byte* Walk::read(const std::byte* base, int64_t begin, int64_t count,
                            std::byte* buffer) const {
  if (repetition_.period == 0) return read_stretches(base, begin, count, buffer);
  for (int64_t done = 0; done < count;) {
    const int64_t length =
        std::min(count - done, repetition_.length - (begin + done) % repetition_.length);
    std::byte* to = buffer + done * element_bytes_;
    const int64_t first = std::min(length, repetition_.period);
    const std::byte* period = read_stretches(base, begin + done, first, to);
    if (period != to) copy_bytes(to, period, first * element_bytes_);
    for (int64_t have = first; have < length; have *= 2) {
      copy_bytes(to + have * element_bytes_, to, std::min(have, length - have) * element_bytes_);
    }
    done += length;
  }
  return buffer;
}

const std::byte* Walk::read_stretches(const std::byte* base, int64_t begin, int64_t count,
                                      std::byte* buffer) const {
  const std::byte* elements = buffer;
  for_each_stretch(begin, count, [&](const Stretch& stretch, int64_t done) {
    const std::byte* from = base + stretch.offset * element_bytes_;
    if (stretch.columns == count && row().stride == 1) {
      elements = from;
    } else {
      copy_(from, grid(), buffer + done * element_bytes_, {stretch.columns, 1}, stretch.rows,
            stretch.columns);
    }
  });
  return elements;
}

void Walk::write(const std::byte* buffer, int64_t begin, int64_t count, std::byte* base) const {
  for_each_stretch(begin, count, [&](const Stretch& stretch, int64_t done) {
    copy_(buffer + done * element_bytes_, {stretch.columns, 1},
          base + stretch.offset * element_bytes_, grid(), stretch.rows, stretch.columns);
  });
}

void Walk::add(const float* terms, int64_t begin, int64_t count, double* totals) const {
  for_each_stretch(begin, count, [&](const Stretch& stretch, int64_t done) {
    HWY_DYNAMIC_DISPATCH(add_rows)(terms + done, stretch.rows, stretch.columns,
                                   totals + stretch.offset, grid().row_stride);
  });
}

}  // namespace sluice::kernels
#endif
