// What the methods of matrix product share: cutting `b` into panels, copying and prefetching them,
// and finishing a tile.

// Highway includes this once for each instruction set.
#if defined(SLUICE_CORE_KERNELS_GEMM_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_GEMM_PANEL_INL_H_
#undef SLUICE_CORE_KERNELS_GEMM_PANEL_INL_H_
#else
#define SLUICE_CORE_KERNELS_GEMM_PANEL_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "sluice/core/kernels/gemm.h"
#include "sluice/core/kernels/tile-inl.h"
#include "sluice/core/memory.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

/// [0, n) in the fewest pieces of at most `most`, as even as multiples of `unit` can be.
/// Even pieces leave no sliver at the end, which would run far below the others' speed.
class Pieces {
 public:
  Pieces(int64_t n, int64_t most, int64_t unit = 1)
      : n_(n), unit_(unit), count_(std::max<int64_t>(ceil_div(n, most), 1)) {
    const int64_t units = ceil_div(n, unit);
    units_each_ = units / count_;
    longer_ = units % count_;
  }

  int64_t count() const { return count_; }
  /// How many pieces, the first ones, have one unit more than the rest.
  int64_t longer() const { return longer_; }
  Range operator[](int64_t i) const { return {start(i), start(i + 1)}; }

 private:
  int64_t start(int64_t i) const {
    return std::min(n_, (i * units_each_ + std::min(i, longer_)) * unit_);
  }

  int64_t n_;
  int64_t unit_;
  int64_t count_;
  int64_t units_each_;
  int64_t longer_;
};

/// Asks for a block of a matrix a few cache lines at a time, so that it arrives in the second-level
/// cache while the block before it is being multiplied.
class Prefetcher {
 public:
  Prefetcher() = default;
  template <class T>
  Prefetcher(MatrixView<T> matrix, Range rows, Range columns) {
    const bool by_rows = matrix.column_stride == 1;
    next_run_ = reinterpret_cast<const char*>(matrix.at(rows.begin, columns.begin));
    run_stride_ = (by_rows ? matrix.row_stride : matrix.column_stride) * sizeof(T);
    run_bytes_ = (by_rows ? columns : rows).size() * sizeof(T);
    runs_left_ = (by_rows ? rows : columns).size();
  }

  /// Makes `calls` calls of `advance` cover the block.
  void spread_over(int64_t calls) { runs_per_call_ = ceil_div(runs_left_, calls); }
  bool is_done() const { return runs_left_ == 0; }

  HWY_INLINE void advance() {
    const int64_t runs = std::min(runs_per_call_, runs_left_);
    for (int64_t run = 0; run < runs; ++run, next_run_ += run_stride_) {
      for (size_t at = 0; at < run_bytes_; at += kAlignment)
        __builtin_prefetch(next_run_ + at, 0, 2);
    }
    runs_left_ -= runs;
  }

 private:
  const char* next_run_ = nullptr;
  size_t run_stride_ = 0;
  size_t run_bytes_ = 0;
  int64_t runs_left_ = 0;
  int64_t runs_per_call_ = 0;
};

/// A prefetcher for the panel of `b` after this one, when panels go across and then down.
template <class T>
Prefetcher next_panel(MatrixView<T> b, const Pieces& depths, int64_t depth, const Pieces& panels,
                      int64_t panel) {
  if (panel + 1 < panels.count()) return {b, depths[depth], panels[panel + 1]};
  if (depth + 1 < depths.count()) return {b, depths[depth + 1], panels[0]};
  return {};
}

using simd::transpose_square;

/// Copies a matrix with contiguous columns into aligned rows. Both of the copy's sizes are rounded
/// up to whole vectors, with zeros.
template <class T>
HWY_NOINLINE void pack_transposed(MatrixView<T> from, int64_t rows, int64_t columns, T* to,
                                  int64_t to_stride) {
  constexpr int kLanes = kTileLanes<T>;
  const hn::ScalableTag<T> d;
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      const T* corner = from.at(row, column);
      hn::Vec<decltype(d)> square[kLanes];
      if (row + kLanes <= rows && column + kLanes <= columns) {
        SLUICE_UNROLL
        for (int i = 0; i < kLanes; ++i) square[i] = hn::LoadU(d, corner + i * from.column_stride);
      } else {
        const int64_t count = std::min<int64_t>(rows - row, kLanes);
        SLUICE_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          square[i] = column + i < columns
                          ? simd::load_partial(d, corner + i * from.column_stride, count)
                          : hn::Zero(d);
        }
      }
      transpose_square(d, square);
      SLUICE_UNROLL
      for (int i = 0; i < kLanes; ++i) hn::Store(square[i], d, to + (row + i) * to_stride + column);
    }
  }
}

/// Copies one row to aligned memory, and pads it to whole vectors with zeros.
template <class T>
HWY_INLINE void pack_row(const T* from, int64_t columns, T* to) {
  const hn::ScalableTag<T> d;
  int64_t column = 0;
  for (; column + kTileLanes<T> <= columns; column += kTileLanes<T>) {
    hn::Store(hn::LoadU(d, from + column), d, to + column);
  }
  if (column < columns)
    hn::Store(simd::load_partial(d, from + column, columns - column), d, to + column);
}

/// Whether tiles can read `product.b` where it lies.
template <class T>
bool has_rows_of_vectors(const Gemm<T>& product) {
  return product.b.column_stride == 1 && product.n % kTileLanes<T> == 0;
}

/// Copies `product.b` to `panel`, in aligned rows of whole vectors, and points it there.
template <class T>
void pack_b(Gemm<T>& product, T* panel) {
  const MatrixView<T> b = product.b;
  const int64_t stride = round_up(product.n, kTileLanes<T>);
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < product.k; ++k) pack_row(b.at(k, 0), product.n, panel + k * stride);
  } else {
    pack_transposed(b, product.k, product.n, panel, stride);
  }
  product.b = {panel, stride};
}

/// Applies the epilogue to a tile that spans `product`'s columns from `row` on, and stores it.
template <class T, int kRows, int kVectors>
HWY_INLINE void finish(Tile<T, kRows, kVectors>& tile, const Gemm<T>& product, int64_t row) {
  const Epilogue<T>& epilogue = product.epilogue;
  const int64_t stride = product.c_stride;
  const int64_t columns = product.n;
  if (epilogue.addend) tile.add(epilogue.addend + row * stride, stride, columns);
  if (epilogue.bias) tile.add(epilogue.bias, 0, columns);
  tile.activate(epilogue.activation);
  if (epilogue.gate) tile.keep_where_positive(epilogue.gate + row * stride, stride, columns);
  tile.store(product.c + row * stride, stride, columns);
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
