#include "sluice/core/kernels/plane_copy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "sluice/core/kernels/copy_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/plane_copy.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Axis = CopyAxis;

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

// Rows of `kColumns` elements that follow each other in the destination, from as many source runs.
template <class T, int kColumns>
void interleave_columns(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  const hn::ScalableTag<T> d;
  if (rows.size < kTileLanes<T> || columns.size < kColumns) {
    return copy_elements<sizeof(T)>(from, to, rows, columns);
  }
  for (int64_t next = 0; next < rows.size; next += kTileLanes<T>) {
    const int64_t row = std::min(next, rows.size - kTileLanes<T>);
    const auto v = [&](int column) HWY_ATTR {
      return hn::LoadU(d, reinterpret_cast<const T*>(from + column * columns.from) + row);
    };
    T* at = reinterpret_cast<T*>(to) + row * kColumns;
    if constexpr (kColumns == 2) hn::StoreInterleaved2(v(0), v(1), d, at);
    if constexpr (kColumns == 3) hn::StoreInterleaved3(v(0), v(1), v(2), d, at);
    if constexpr (kColumns == 4) hn::StoreInterleaved4(v(0), v(1), v(2), v(3), d, at);
  }
}

// A transpose takes this many columns at a time, so that few source pages are in use at once.
constexpr int64_t kBand = 64;

// Where up to a band of a transpose's lines lie, on the side where their axis moves by `stride`.
class EvenLines {
 public:
  HWY_INLINE EvenLines(const Axis& /*axis*/, int64_t stride, Range lines)
      : first_(lines.begin * stride), stride_(stride) {}
  HWY_INLINE int64_t operator[](int64_t i) const { return first_ + i * stride_; }
  HWY_INLINE int64_t step_after(int64_t /*i*/) const { return stride_; }

 private:
  int64_t first_;
  int64_t stride_;
};

// The same for an axis that may have an inner one.
class NestedLines {
 public:
  HWY_INLINE NestedLines(const Axis& axis, int64_t stride, Range lines) {
    int64_t step = lines.begin / axis.inner_size;
    int64_t place = lines.begin % axis.inner_size;
    for (int64_t i = 0; i <= lines.size(); ++i) {
      offsets_[i] = step * stride + place * axis.inner_jump;
      if (++place == axis.inner_size) ++step, place = 0;
    }
  }
  HWY_INLINE int64_t operator[](int64_t i) const { return offsets_[i]; }
  HWY_INLINE int64_t step_after(int64_t i) const { return offsets_[i + 1] - offsets_[i]; }

 private:
  int64_t offsets_[kBand + 1];
};

// Transposes the square that starts at `column` of a band.
template <class T, size_t kSide, class Lines>
HWY_INLINE void copy_square(const std::byte* from, const Lines& columns, int64_t column,
                            std::byte* to, const Lines& rows) {
  const hn::FixedTag<T, kSide> d;
  hn::Vec<decltype(d)> lines[kSide];
  from += columns[column];
  SLUICE_UNROLL
  for (size_t i = 0; i < kSide; ++i) {
    lines[i] = hn::LoadU(d, reinterpret_cast<const T*>(from));
    from += columns.step_after(column + i);
  }
  simd::transpose_square(d, lines);
  to += rows[0] + column * sizeof(T);
  SLUICE_UNROLL
  for (size_t i = 0; i < kSide; ++i) {
    hn::StoreU(lines[i], d, reinterpret_cast<T*>(to));
    to += rows.step_after(i);
  }
}

template <int64_t kBytes>
void transpose_elements(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  const bool has_longer_rows = columns.size >= rows.size;
  for (int64_t y = 0; y < rows.inner_size; ++y) {
    for (int64_t x = 0; x < columns.inner_size; ++x) {
      copy_elements<kBytes>(from + y * kBytes + x * columns.inner_jump,
                            to + y * rows.inner_jump + x * kBytes, has_longer_rows ? rows : columns,
                            has_longer_rows ? columns : rows);
    }
  }
}

// Elements of the size of `T`, consecutive along the source's rows and the destination's columns.
template <class T, class Lines, size_t kLanes = std::min<size_t>(HWY_LANES(T), 16)>
void transpose_plane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kSide = kLanes;
  constexpr int64_t kBytes = sizeof(T);
  const int64_t height = rows.size * rows.inner_size;
  const int64_t width = columns.size * columns.inner_size;
  if (std::min(height, width) < kSide) {
    if constexpr (kSide > 4) return transpose_plane<T, Lines, kLanes / 2>(from, to, rows, columns);
    return transpose_elements<kBytes>(from, to, rows, columns);
  }
  for (int64_t next_band = 0; next_band < width; next_band += kBand) {
    // The last square of each axis steps back to fit, and copies some elements twice.
    const Range band{std::min(next_band, width - kSide), std::min(next_band + kBand, width)};
    const Lines sources(columns, columns.from, band);
    for (int64_t next_row = 0; next_row < height; next_row += kSide) {
      const int64_t row = std::min(next_row, height - kSide);
      const Lines targets(rows, rows.to, {row, row + kSide});
      for (int64_t column = 0; column < band.size(); column += kSide) {
        copy_square<T, kLanes>(from + row * kBytes, sources, std::min(column, band.size() - kSide),
                               to + band.begin * kBytes, targets);
      }
    }
  }
}

template <class T>
PlaneLoop element_loop(Axis rows, Axis columns) {
  constexpr int64_t kBytes = sizeof(T);
  if (rows.inner_size * columns.inner_size > 1) return transpose_plane<T, NestedLines>;
  if (columns.to != kBytes) return copy_elements<kBytes>;
  if (columns.from == 0 && columns.size >= 8) return fill_rows<kBytes>;
  if constexpr (kBytes > 1) {
    if (columns.from == -kBytes) return reverse_rows<T>;
    if (columns.size > 2 * kTileLanes<T>) {
      if (columns.from == 2 * kBytes) return thin_rows<T, 2>;
      if (columns.from == 3 * kBytes) return thin_rows<T, 3>;
      if (columns.from == 4 * kBytes) return thin_rows<T, 4>;
    }
  }
  if (rows.from != kBytes) return copy_elements<kBytes>;
  if (rows.to == columns.size * kBytes) {
    if (columns.size == 2) return interleave_columns<T, 2>;
    if (columns.size == 3) return interleave_columns<T, 3>;
    if (columns.size == 4) return interleave_columns<T, 4>;
  }
  return transpose_plane<T, EvenLines>;
}

}  // namespace

PlaneLoop choose_plane_loop(Axis rows, Axis columns, size_t element_bytes) {
  if (columns.from == 1 && columns.to == 1) return copy_rows;
  if (element_bytes == 1) return element_loop<uint8_t>(rows, columns);
  if (element_bytes == 4) return element_loop<float>(rows, columns);
  if (element_bytes == 8) return element_loop<double>(rows, columns);
  return copy_elements<16>;
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(choose_plane_loop);

PlaneLoop plane_loop(CopyAxis rows, CopyAxis columns, size_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(choose_plane_loop)(rows, columns, element_bytes);
}

}  // namespace sluice::kernels
#endif
