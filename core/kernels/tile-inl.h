// The multiply-add register tile that matrix products and convolutions are made of.

// Highway includes this once for each instruction set.
#if defined(SLUICE_CORE_KERNELS_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_TILE_INL_H_
#undef SLUICE_CORE_KERNELS_TILE_INL_H_
#else
#define SLUICE_CORE_KERNELS_TILE_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "sluice/core/kernels/activation.h"
#include "sluice/core/kernels/simd_math-inl.h"

// Sums stay in registers only if every loop over them is unrolled.
#define SLUICE_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The columns that one of a tile's vectors holds.
template <class T>
inline constexpr int kTileLanes = hn::MaxLanes(hn::ScalableTag<T>());

inline constexpr int kVectorRegisters = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

/// The width of the fastest tile, in vectors.
inline constexpr int kTileVectors = kVectorRegisters == 32 ? 4 : 2;

/// The most rows that a tile of `vectors` should have. Beside its sums it needs registers for a row
/// of B and an element of A, and more than eight rows run out of registers for their addresses.
constexpr int tile_rows(int vectors) {
  const int rows = (kVectorRegisters - vectors - 1) / vectors;
  return rows < 8 ? rows : 8;
}

/// `kRows` by `kVectors` vectors of sums, which start at zero. Keep it a local variable and hand it
/// only to inlined functions, or it leaves the registers.
template <class T, int kRows, int kVectors>
struct Tile {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kLanes = kTileLanes<T>;
  static constexpr int kColumns = kVectors * kLanes;

  HWY_INLINE Tile() {
    for_each([](Vector& sum, int, int) HWY_ATTR { sum = hn::Zero(Tag()); });
  }

  /// One run of `depth` steps, such as a filter's tap or a row of taps. Step `k` adds to each row
  /// the number `a(row, k)` times the `kColumns` elements at `b + k * b_stride`.
  template <class A>
  HWY_INLINE void multiply_add(int64_t depth, const A& a, const T* b, int64_t b_stride) {
    for (int64_t k = 0; k < depth; ++k, b += b_stride) {
      Vector b_row[kVectors];
      SLUICE_UNROLL
      for (int v = 0; v < kVectors; ++v) b_row[v] = hn::LoadU(Tag(), b + v * kLanes);
      SLUICE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vector factor = hn::Set(Tag(), a(row, k));
        SLUICE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = hn::MulAdd(factor, b_row[v], sums[row][v]);
        }
      }
    }
  }

  /// Calls `visit(sum, row, column)` on each vector, which it may change.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    SLUICE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      SLUICE_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[row][v], row, v * kLanes);
    }
  }

  // In the following, `columns` says how many are in use. Only the last vector may be short.

  /// The vector at `column` of a row.
  static HWY_INLINE Vector load(const T* row, int column, int64_t columns) {
    return is_whole(column, columns) ? hn::LoadU(Tag(), row + column)
                                     : simd::load_partial(Tag(), row + column, columns - column);
  }

  /// Adds a matrix; or, with a stride of 0, a bias.
  HWY_INLINE void add(const T* from, int64_t stride, int64_t columns = kColumns) {
    for_each([&](Vector& sum, int row, int column)
                 HWY_ATTR { sum = hn::Add(sum, load(from + row * stride, column, columns)); });
  }

  /// NaN stays NaN.
  HWY_INLINE void activate(Activation activation) {
    if (activation.kind == Activation::kNone) return;
    if (activation.kind == Activation::kLeakyRelu) {
      const Vector slope = hn::Set(Tag(), activation.slope);
      for_each([&](Vector& sum, int, int) HWY_ATTR {
        sum = hn::IfThenElse(hn::Lt(sum, hn::Zero(Tag())), hn::Mul(sum, slope), sum);
      });
      return;
    }
    for_each([](Vector& sum, int, int) HWY_ATTR { sum = simd::relu(sum); });
    if (activation.kind == Activation::kRelu6) {
      for_each([](Vector& sum, int, int) HWY_ATTR { sum = simd::at_most(sum, hn::Set(Tag(), 6)); });
    }
  }

  /// ReLU's gradient: keeps the sums where `gate` is positive, and makes the others zero.
  HWY_INLINE void keep_where_positive(const T* gate, int64_t stride, int64_t columns = kColumns) {
    for_each([&](Vector& sum, int row, int column) HWY_ATTR {
      const Vector open = load(gate + row * stride, column, columns);
      sum = hn::IfThenElseZero(hn::Gt(open, hn::Zero(Tag())), sum);
    });
  }

  HWY_INLINE void store(T* to, int64_t stride, int64_t columns = kColumns) {
    for_each([&](Vector& sum, int row, int column) HWY_ATTR {
      if (is_whole(column, columns)) {
        hn::StoreU(sum, Tag(), to + row * stride + column);
      } else {
        simd::store_partial(sum, Tag(), to + row * stride + column, columns - column);
      }
    });
  }

  Vector sums[kRows][kVectors];

 private:
  static HWY_INLINE bool is_whole(int column, int64_t columns) {
    return column + kLanes < kColumns || columns >= kColumns;
  }
};

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
