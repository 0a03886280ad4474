// Matrix products whose vectors can't run along the result's rows: a classifier's ten outputs
// would fill them only in part, and for a few rows a transposed `b` isn't worth copying.
// Here they run along `k`, as dot products, or down the result's columns.

#include <algorithm>
#include <array>
#include <utility>

#include "sluice/core/kernels/gemm_methods.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/gemm_narrow.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/gemm_panel-inl.h"
#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

template <class T>
constexpr int64_t kLanes = kTileLanes<T>;

constexpr int64_t kFewRows = 4;
constexpr int64_t kFewColumns = 16;
constexpr int kDotRows = kVectorRegisters == 32 ? 4 : 2;
constexpr int kDotColumns = 5;
constexpr int64_t kStripDepth = 1024;
/// The rows whose sums are gathered before the epilogue is applied to them.
constexpr int64_t kBlockRows = 256;

/// Applies the epilogue to `sums`, one vector to a row, and stores them.
template <class T>
void finish_rows(const Gemm<T>& shared_product, const T* sums) {
  const Gemm<T> product = shared_product;  // A copy, which the stores below can't alias.
  for (int64_t row = 0; row < product.m; ++row) {
    Tile<T, 1, 1> tile;
    tile.sums[0][0] = simd::load_partial(hn::ScalableTag<T>(), sums + row * kLanes<T>, product.n);
    finish(tile, product, row);
  }
}

/// The dot products of `kRows` rows of `a` with `kColumns` columns of `b`.
template <class T, int kRows, int kColumns>
void dot_products(MatrixView<T> a, MatrixView<T> b, int64_t depth, T* sums) {
  Tile<T, kRows, kColumns> tile;
  const auto step = [&](int64_t k, const auto& load) HWY_ATTR {
    VectorOf<T> rows[kRows];
    SLUICE_UNROLL
    for (int row = 0; row < kRows; ++row) rows[row] = load(a.data + row * a.row_stride + k);
    SLUICE_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      const VectorOf<T> factors = load(b.data + column * b.column_stride + k);
      SLUICE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        tile.sums[row][column] = hn::MulAdd(rows[row], factors, tile.sums[row][column]);
      }
    }
  };
  int64_t k = 0;
  for (; k + kLanes<T> <= depth; k += kLanes<T>) {
    step(k, [](const T* from) HWY_ATTR { return hn::LoadU(hn::ScalableTag<T>(), from); });
  }
  if (k < depth) {
    step(k, [&](const T* from)
                HWY_ATTR { return simd::load_partial(hn::ScalableTag<T>(), from, depth - k); });
  }
  tile.for_each([&](VectorOf<T>& sum, int row, int lane) HWY_ATTR {
    sums[row * kLanes<T> + lane / kLanes<T>] =
        hn::GetLane(hn::SumOfLanes(hn::ScalableTag<T>(), sum));
  });
}

/// By their columns less one.
template <class T, int kRows>
constexpr auto kDotProducts = []<int... kColumn>(std::integer_sequence<int, kColumn...>) {
  return std::array{&dot_products<T, kRows, kColumn + 1>...};
}(std::make_integer_sequence<int, kDotColumns>());

/// At most `kBlockRows` by one vector, where both operands are contiguous along `k`.
template <class T>
void multiply_block_by_dots(const Gemm<T>& block) {
  HWY_ALIGN T sums[kBlockRows * kLanes<T>];
  const Pieces groups(block.n, kDotColumns);
  for (int64_t row = 0; row < block.m;) {
    const bool is_whole = row + kDotRows <= block.m;
    for (int64_t group = 0; group < groups.count(); ++group) {
      const Range columns = groups[group];
      (is_whole ? kDotProducts<T, kDotRows> : kDotProducts<T, 1>)[columns.size() - 1](
          block.a.from(row, 0), block.b.from(0, columns.begin), block.k,
          sums + row * kLanes<T> + columns.begin);
    }
    row += is_whole ? kDotRows : 1;
  }
  finish_rows(block, sums);
}

template <class T>
void multiply_by_dots(const Gemm<T>& shared_strip) {
  HWY_ALIGN T packed[kLanes<T> * kStripDepth];
  Gemm<T> strip = shared_strip;
  if (strip.b.row_stride != 1) {
    const int64_t stride = round_up(strip.k, kLanes<T>);
    pack_transposed(strip.b.transposed(), strip.n, strip.k, packed, stride);
    strip.b = {packed, 1, stride};
  }
  for (int64_t row = 0; row < strip.m; row += kBlockRows) {
    multiply_block_by_dots(strip.part({row, std::min(strip.m, row + kBlockRows)}, {0, strip.n}));
  }
}

/// For a few rows of a strip. One row's sum would wait for its own last step each time, so
/// several sums take turns along `k`.
template <class T>
void multiply_row_by_row(const Gemm<T>& product) {
  constexpr int kTurns = 8;
  HWY_ALIGN T sums[kFewRows * kLanes<T>];
  for (int64_t row = 0; row < product.m; ++row) {
    const auto add_step = [&](VectorOf<T>& sum, int64_t k) HWY_ATTR {
      const VectorOf<T> b_row =
          simd::load_partial(hn::ScalableTag<T>(), product.b.at(k, 0), product.n);
      sum = hn::MulAdd(hn::Set(hn::ScalableTag<T>(), *product.a.at(row, k)), b_row, sum);
    };
    Tile<T, kTurns, 1> turns;
    int64_t k = 0;
    for (; k + kTurns <= product.k; k += kTurns) {
      turns.for_each([&](VectorOf<T>& sum, int turn, int) HWY_ATTR { add_step(sum, k + turn); });
    }
    VectorOf<T> total = hn::Zero(hn::ScalableTag<T>());
    for (; k < product.k; ++k) add_step(total, k);
    turns.for_each([&](VectorOf<T>& sum, int, int) HWY_ATTR { total = hn::Add(total, sum); });
    hn::Store(total, hn::ScalableTag<T>(), sums + row * kLanes<T>);
  }
  finish_rows(product, sums);
}

/// Cuts a product into strips of at most one vector by `kStripDepth`.
template <class T>
void for_each_strip(const Gemm<T>& product, void (*multiply)(const Gemm<T>&)) {
  const Pieces depths(product.k, kStripDepth, kLanes<T>);
  for (int64_t column = 0; column < product.n; column += kLanes<T>) {
    const Range columns{column, std::min(product.n, column + kLanes<T>)};
    for (int64_t depth = 0; depth < depths.count(); ++depth) {
      multiply(product.part({0, product.m}, columns).term(depths[depth]));
    }
  }
}

/// For a transposed `a`: computes the transpose of the result, whose rows are long.
template <class T>
void multiply_transposed(const Gemm<T>& product) {
  HWY_ALIGN T transposed[kLanes<T> * kBlockRows];
  HWY_ALIGN T sums[kBlockRows * kLanes<T>];
  const Pieces blocks(product.m, kBlockRows, kLanes<T>);
  for (int64_t i = 0; i < blocks.count(); ++i) {
    const Gemm<T> block = product.part(blocks[i], {0, product.n});
    gemm_by_tiles(Gemm<T>{.m = block.n,
                          .n = block.m,
                          .k = block.k,
                          .a = block.b.transposed(),
                          .b = block.a.transposed(),
                          .c = transposed,
                          .c_stride = kBlockRows});
    pack_transposed<T>({transposed, 1, kBlockRows}, block.m, block.n, sums, kLanes<T>);
    finish_rows(block, sums);
  }
}

template <class T>
bool multiply_if_narrow(const Gemm<T>& product) {
  const bool is_narrow = 4 * product.n <= 3 * kLanes<T>;
  if (product.k < 2 * kLanes<T>) return false;
  if (product.m <= kFewRows && product.n <= kFewColumns && product.b.row_stride != 1) {
    for_each_strip(product, multiply_row_by_row<T>);
  } else if (product.a.column_stride == 1) {
    // Dot products save the empty lanes, or the copy of a transposed `b`. But each one ends with a
    // sum across its vector, which has to be a small part of it.
    const bool is_worth_it = is_narrow ? product.k >= 2 * kLanes<T> * product.n
                                       : product.b.row_stride == 1 && product.k >= 32 * product.m &&
                                             product.m <= kLanes<T>;
    if (!is_worth_it || (product.b.row_stride != 1 && product.m < kLanes<T>)) return false;
    for_each_strip(product, multiply_by_dots<T>);
  } else {
    if (!is_narrow || product.m < 2 * kLanes<T>) return false;
    multiply_transposed(product);
  }
  return true;
}

}  // namespace

bool multiply_narrow_floats(const Gemm<float>& product) { return multiply_if_narrow(product); }
bool multiply_narrow_doubles(const Gemm<double>& product) { return multiply_if_narrow(product); }

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(multiply_narrow_floats);
HWY_EXPORT(multiply_narrow_doubles);

bool gemm_if_narrow(const Gemm<float>& product) {
  return HWY_DYNAMIC_DISPATCH(multiply_narrow_floats)(product);
}

bool gemm_if_narrow(const Gemm<double>& product) {
  return HWY_DYNAMIC_DISPATCH(multiply_narrow_doubles)(product);
}

}  // namespace sluice::kernels
#endif
