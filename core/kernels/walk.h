#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sluice/core/kernels/strided.h"

namespace sluice::kernels {

/// `view` stretched to `shape` by NumPy's rules.
StridedView broadcast_view(const StridedView& view, const Shape& shape);

/// A `StridedView` with as few axes as will do, which can copy any run of its positions to or from
/// consecutive memory. Its innermost axis is called a row.
class Walk {
 public:
  struct Axis {
    bool operator==(const Axis&) const = default;

    int64_t size;
    int64_t stride;
  };

  Walk(const StridedView& view, size_t element_bytes);

  size_t element_bytes() const { return element_bytes_; }
  int64_t offset() const { return offset_; }
  const Axis& row() const { return axes_.front(); }
  bool is_contiguous() const { return axes_.size() == 1 && row().stride == 1; }
  /// Whether it stays on one element.
  bool is_scalar() const { return axes_.size() == 1 && row().stride == 0; }
  /// Whether it goes over one row again and again.
  bool repeats_row() const { return axes_.size() == 2 && axes_[1].stride == 0; }

  /// If the positions are cut into `slices` equal runs, and each run is the one before it moved
  /// along by some distance: that distance, which is 0 or else covers all that the first run reads.
  std::optional<int64_t> slice_stride(int64_t slices) const;

  /// Positions [begin, begin + count) of `base`: in place if they are consecutive there, and
  /// otherwise copied to `buffer`.
  const std::byte* read(const std::byte* base, int64_t begin, int64_t count,
                        std::byte* buffer) const;
  void write(const std::byte* buffer, int64_t begin, int64_t count, std::byte* base) const;
  /// Adds each of `terms` to the total at its position. For a walk that stays put along a row.
  void add(const float* terms, int64_t begin, int64_t count, double* totals) const;

  bool operator==(const Walk&) const = default;

  /// Where `rows` by `columns` elements lie, counted in elements.
  struct Grid {
    int64_t row_stride;
    int64_t column_stride;
  };
  using CopyGrid = void (*)(const std::byte* from, Grid source, std::byte* to, Grid target,
                            int64_t rows, int64_t columns);

 private:
  /// Whole rows at a fixed distance from each other, or a part of one row.
  struct Stretch {
    int64_t offset;
    int64_t rows;
    int64_t columns;
  };

  /// Where a few elements come again and again, they are quicker to copy from their first copy.
  struct Repetition {
    bool operator==(const Repetition&) const = default;

    /// Zero if there is none.
    int64_t period = 0;
    /// How many positions it lasts, before other elements take over.
    int64_t length = 0;
  };

  const std::byte* read_stretches(const std::byte* base, int64_t begin, int64_t count,
                                  std::byte* buffer) const;
  /// Calls `visit(stretch, positions before it)` on those that make up a run of positions.
  template <class Visit>
  void for_each_stretch(int64_t begin, int64_t count, const Visit& visit) const;
  Grid grid() const { return {axes_.size() > 1 ? axes_[1].stride : 0, row().stride}; }

  std::vector<Axis> axes_;  // Innermost first.
  Repetition repetition_;
  int64_t offset_;
  int64_t element_bytes_;
  CopyGrid copy_;
};

}  // namespace sluice::kernels
