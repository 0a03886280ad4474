#include "sluice/core/kernels/strided_copy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/workers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/strided_copy.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Axis = StridedCopy::Axis;

// The columns are single bytes, consecutive on both sides.
void copy_rows(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.size; ++row) {
    copy_bytes(to + row * rows.to, from + row * rows.from, columns.size);
  }
}

template <size_t kBytes>
HWY_FLATTEN void copy_elements(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  const auto copy = [=](int64_t width) HWY_ATTR {
    for (int64_t row = 0; row < rows.size; ++row) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < width; ++column) {
        std::memcpy(to + row * rows.to + column * columns.to,
                    from + row * rows.from + column * columns.from, kBytes);
      }
    }
  };
  // Rows this short are too little work to pay for a loop.
  constexpr int kFewColumns = 4;
  if (columns.size > kFewColumns) return copy(columns.size);
  with_constant<kFewColumns>(columns.size, [&]<int kWidth>() HWY_ATTR { copy(kWidth); });
}

// Every `kStep`th element of the size of `T`, as in one of a few channels.
template <class T, int kStep>
void thin_rows(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  const hn::ScalableTag<T> d;
  // A vector's loads reach up to the next element, so the last one is left to the plain loop.
  const int64_t in_vectors = (columns.size - 1) / kTileLanes<T> * kTileLanes<T>;
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
    for (int64_t column = 0; column < in_vectors; column += kTileLanes<T>) {
      const T* at = reinterpret_cast<const T*>(from) + column * kStep;
      VectorOf<T> v[4];
      if constexpr (kStep == 2) hn::LoadInterleaved2(d, at, v[0], v[1]);
      if constexpr (kStep == 3) hn::LoadInterleaved3(d, at, v[0], v[1], v[2]);
      if constexpr (kStep == 4) hn::LoadInterleaved4(d, at, v[0], v[1], v[2], v[3]);
      hn::StoreU(v[0], d, reinterpret_cast<T*>(to) + column);
    }
    for (int64_t column = in_vectors; column < columns.size; ++column) {
      std::memcpy(to + column * sizeof(T), from + column * columns.from, sizeof(T));
    }
  }
}

// Each row repeats one element.
template <size_t kBytes>
void fill_rows(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kLine = 64;
  const int64_t bytes = columns.size * kBytes;
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
    std::array<std::byte, kLine> line;
    for (int64_t at = 0; at < kLine; at += kBytes) std::memcpy(&line[at], from, kBytes);
    int64_t done = 0;
    for (; done + kLine <= bytes; done += kLine) std::memcpy(to + done, line.data(), kLine);
    copy_bytes(to + done, line.data(), bytes & (kLine - 1));
  }
}

// Elements of the size of `T`, consecutive on both sides but in opposite orders.
template <class T>
void reverse_rows(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kTileLanes<T>;
  if (columns.size < kLanes) return copy_elements<sizeof(T)>(from, to, rows, columns);
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
    for (int64_t c = 0; c < columns.size; c += kLanes) {
      const int64_t column = std::min(c, columns.size - kLanes);
      const auto backwards = hn::LoadU(d, reinterpret_cast<const T*>(from) - column - kLanes + 1);
      hn::StoreU(hn::Reverse(d, backwards), d, reinterpret_cast<T*>(to) + column);
    }
  }
}

template <class T, size_t kSide>
HWY_INLINE void copy_transposed(const std::byte* from, int64_t from_stride, std::byte* to,
                                int64_t to_stride) {
  const hn::FixedTag<T, kSide> d;
  hn::Vec<decltype(d)> lines[kSide];
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i, from += from_stride) {
    lines[i] = hn::LoadU(d, reinterpret_cast<const T*>(from));
  }
  simd::transpose_square(d, lines);
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i, to += to_stride) {
    hn::StoreU(lines[i], d, reinterpret_cast<T*>(to));
  }
}

// Elements of the size of `T`, consecutive along the source's rows and the destination's columns.
template <class T, size_t kLanes>
void transpose_plane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kSide = kLanes;
  constexpr int64_t kBytes = sizeof(T);
  if (std::min(rows.size, columns.size) < kSide) {
    if constexpr (kSide > 4) {
      transpose_plane<T, kLanes / 2>(from, to, rows, columns);
    } else {
      if (columns.size < rows.size) std::swap(rows, columns);
      copy_elements<kBytes>(from, to, rows, columns);
    }
    return;
  }
  // A band of columns at a time, so that few source pages are in use at once.
  constexpr int64_t kBand = 64;
  for (int64_t band = 0; band < columns.size; band += kBand) {
    for (int64_t r = 0; r < rows.size; r += kSide) {
      for (int64_t c = band; c < std::min(band + kBand, columns.size); c += kSide) {
        // The last square of each axis steps back to fit, and copies some elements twice.
        const int64_t row = std::min(r, rows.size - kSide);
        const int64_t column = std::min(c, columns.size - kSide);
        copy_transposed<T, kLanes>(from + row * kBytes + column * columns.from, columns.from,
                                   to + row * rows.to + column * kBytes, rows.to);
      }
    }
  }
}

template <size_t kBytes>
StridedCopy::PlaneLoop element_loop(Axis rows, Axis columns) {
  if (columns.to != kBytes) return copy_elements<kBytes>;
  if (columns.from == 0 && columns.size >= 8) return fill_rows<kBytes>;
  if (kBytes == 1 && rows.from == 1) return transpose_plane<uint8_t, 16>;
  if constexpr (kBytes == 4 || kBytes == 8) {
    using T = std::conditional_t<kBytes == 4, float, double>;
    if (columns.from == -int64_t{kBytes}) return reverse_rows<T>;
    if (columns.size > 2 * kTileLanes<T>) {
      if (columns.from == 2 * kBytes) return thin_rows<T, 2>;
      if (columns.from == 3 * kBytes) return thin_rows<T, 3>;
      if (columns.from == 4 * kBytes) return thin_rows<T, 4>;
    }
    if (rows.from == kBytes) return transpose_plane<T, HWY_LANES(T)>;
  }
  return copy_elements<kBytes>;
}

}  // namespace

StridedCopy::PlaneLoop choose_plane_loop(Axis rows, Axis columns, size_t element_bytes) {
  if (columns.from == 1 && columns.to == 1) return copy_rows;
  if (element_bytes == 1) return element_loop<1>(rows, columns);
  if (element_bytes == 4) return element_loop<4>(rows, columns);
  if (element_bytes == 8) return element_loop<8>(rows, columns);
  return element_loop<16>(rows, columns);
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(choose_plane_loop);

namespace {

using Axis = StridedCopy::Axis;

// The fewest axes that make the same walk, and at least two.
std::vector<Axis> merged_axes(const StridedView& from, const StridedView& to, int64_t element) {
  std::vector<Axis> axes;
  for (int i = 0; i < from.dims.rank(); ++i) {
    const Axis axis{from.dims[i], from.strides[i] * element, to.strides[i] * element};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().from == axis.from * axis.size &&
        axes.back().to == axis.to * axis.size) {
      axes.back() = {axes.back().size * axis.size, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{1, 0, 0});
  return axes;
}

// With this many steps of an axis in each part, one more makes little difference.
constexpr int64_t kEvenSteps = 8;

// The outermost axis that divides about evenly, or else the longest.
int axis_to_share(const std::vector<Axis>& axes, int parts) {
  auto chosen = std::ranges::find_if(axes, [&](const Axis& axis) {
    return axis.size % parts == 0 || axis.size >= kEvenSteps * parts;
  });
  if (chosen == axes.end()) chosen = std::ranges::max_element(axes, {}, &Axis::size);
  return static_cast<int>(chosen - axes.begin());
}

}  // namespace

StridedCopy::StridedCopy(const StridedView& from, const StridedView& to, size_t element_bytes)
    : from_offset_(from.offset * static_cast<int64_t>(element_bytes)),
      to_offset_(to.offset * static_cast<int64_t>(element_bytes)),
      bytes_(from.dims.num_elements() * static_cast<int64_t>(element_bytes)) {
  auto element = static_cast<int64_t>(element_bytes);
  axes_ = merged_axes(from, to, element);
  if (const Axis row = axes_.back(); row.from == element && row.to == element && row.size > 1 &&
                                     (row.size * element == 4 || row.size * element == 8)) {
    // A row as short as a number moves as one.
    element *= row.size;
    axes_.pop_back();
    if (axes_.size() < 2) axes_.insert(axes_.begin(), Axis{1, 0, 0});
  }
  const auto columns = axes_.end() - 1;
  const auto rows = axes_.end() - 2;
  const auto consecutive = std::ranges::find(axes_, element, &Axis::from);
  if (consecutive == columns && columns->to == element) {
    *columns = {columns->size * element, 1, 1};
  }
  // A plane smaller than this doesn't pay for its call.
  constexpr int64_t kFewestInPlane = 128;
  if (consecutive < columns && columns->from != 0 &&
      consecutive->size * columns->size >= kFewestInPlane) {
    // A transpose: the plane is made of the axes along which each side is consecutive.
    std::rotate(consecutive, consecutive + 1, columns);
  } else if (axes_.size() > 2 && rows->size < 8 && rows[-1].size > rows->size) {
    // A call for a handful of rows would not pay. That makes a few passes over the same memory, so
    // they go a band at a time.
    constexpr int64_t kBandBytes = 16 << 10;
    std::iter_swap(rows - 1, rows);
    band_ = std::max<int64_t>(kBandBytes / std::max<int64_t>(std::abs(rows->to), 1), 16);
  }
  plane_ = HWY_DYNAMIC_DISPATCH(choose_plane_loop)(*rows, *columns, element);
}

int64_t StridedCopy::most_even_parts() const {
  return axes_[axes_[0].size == 1 ? 1 : 0].size / kEvenSteps;
}

void StridedCopy::run(const std::byte* from, std::byte* to, int part, int parts) const {
  if (bytes_ == 0) return;
  from += from_offset_;
  to += to_offset_;
  const int outer = static_cast<int>(axes_.size()) - 2;
  std::array<Axis, kMaxRank> axes;
  std::array<int64_t, kMaxRank> places;
  for (int i = 0; i < outer + 2; ++i) {
    axes[i] = axes_[i];
    places[i] = 0;
  }
  if (parts > 1) {
    Axis& shared = axes[axis_to_share(axes_, parts)];
    const Range share = Range::share(shared.size, part, parts, shared.size < 512 * parts ? 1 : 64);
    if (share.size() == 0) return;
    from += share.begin * shared.from;
    to += share.begin * shared.to;
    shared.size = share.size();
  }

  const Axis all_rows = axes[outer];
  for (int64_t first = 0; first < all_rows.size; first += band_) {
    const Axis rows{std::min(all_rows.size - first, band_), all_rows.from, all_rows.to};
    const std::byte* source = from + first * rows.from;
    std::byte* destination = to + first * rows.to;
    for (int moved = 0; moved >= 0;) {
      plane_(source, destination, rows, axes[outer + 1]);
      // Counts through the outer axes as an odometer does.
      for (moved = outer - 1; moved >= 0; --moved) {
        const Axis& axis = axes[moved];
        const int64_t step = places[moved] + 1 < axis.size ? 1 : -places[moved];
        places[moved] += step;
        source += step * axis.from;
        destination += step * axis.to;
        if (step == 1) break;
      }
    }
  }
}

}  // namespace sluice::kernels
#endif
