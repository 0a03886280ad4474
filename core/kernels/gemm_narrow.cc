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

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr int64_t kLanes = kTileLanes<float>;

constexpr int64_t kFewRows = 4;
constexpr int64_t kFewColumns = 16;
constexpr int kDotRows = kVectorRegisters == 32 ? 4 : 2;
constexpr int kDotColumns = 5;
constexpr int64_t kStripDepth = 1024;
/// The rows whose sums are gathered before the epilogue is applied to them.
constexpr int64_t kBlockRows = 256;

/// Applies the epilogue to `sums`, one vector to a row, and stores them.
void finish_rows(const Gemm<float>& shared_product, const float* sums) {
  const Gemm<float> product = shared_product;  // A copy, which the stores below can't alias.
  for (int64_t row = 0; row < product.m; ++row) {
    Tile<float, 1, 1> tile;
    tile.sums[0][0] = simd::load_partial(Tag(), sums + row * kLanes, product.n);
    finish(tile, product, row);
  }
}

/// The dot products of `kRows` rows of `a` with `kColumns` columns of `b`.
template <int kRows, int kColumns>
void dot_products(MatrixView<float> a, MatrixView<float> b, int64_t depth, float* sums) {
  Tile<float, kRows, kColumns> tile;
  const auto step = [&](int64_t k, const auto& load) HWY_ATTR {
    Vector rows[kRows];
    SLUICE_UNROLL
    for (int row = 0; row < kRows; ++row) rows[row] = load(a.data + row * a.row_stride + k);
    SLUICE_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      const Vector factors = load(b.data + column * b.column_stride + k);
      SLUICE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        tile.sums[row][column] = hn::MulAdd(rows[row], factors, tile.sums[row][column]);
      }
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    step(k, [](const float* from) HWY_ATTR { return hn::LoadU(Tag(), from); });
  }
  if (k < depth) {
    step(k, [&](const float* from) HWY_ATTR { return simd::load_partial(Tag(), from, depth - k); });
  }
  tile.for_each([&](Vector& sum, int row, int lane) HWY_ATTR {
    sums[row * kLanes + lane / kLanes] = hn::GetLane(hn::SumOfLanes(Tag(), sum));
  });
}

/// By their columns less one.
template <int kRows>
constexpr auto kDotProducts = []<int... kColumn>(std::integer_sequence<int, kColumn...>) {
  return std::array{&dot_products<kRows, kColumn + 1>...};
}(std::make_integer_sequence<int, kDotColumns>());

/// At most `kBlockRows` by one vector, where both operands are contiguous along `k`.
void multiply_block_by_dots(const Gemm<float>& block) {
  HWY_ALIGN float sums[kBlockRows * kLanes];
  const Pieces groups(block.n, kDotColumns);
  for (int64_t row = 0; row < block.m;) {
    const bool is_whole = row + kDotRows <= block.m;
    for (int64_t group = 0; group < groups.count(); ++group) {
      const Range columns = groups[group];
      (is_whole ? kDotProducts<kDotRows> : kDotProducts<1>)[columns.size() - 1](
          block.a.from(row, 0), block.b.from(0, columns.begin), block.k,
          sums + row * kLanes + columns.begin);
    }
    row += is_whole ? kDotRows : 1;
  }
  finish_rows(block, sums);
}

void multiply_by_dots(const Gemm<float>& shared_strip) {
  HWY_ALIGN float packed[kLanes * kStripDepth];
  Gemm<float> strip = shared_strip;
  if (strip.b.row_stride != 1) {
    const int64_t stride = round_up(strip.k, kLanes);
    pack_transposed(strip.b.transposed(), strip.n, strip.k, packed, stride);
    strip.b = {packed, 1, stride};
  }
  for (int64_t row = 0; row < strip.m; row += kBlockRows) {
    multiply_block_by_dots(strip.part({row, std::min(strip.m, row + kBlockRows)}, {0, strip.n}));
  }
}

/// For a few rows of a strip. One row's sum would wait for its own last step each time, so
/// several sums take turns along `k`.
void multiply_row_by_row(const Gemm<float>& product) {
  constexpr int kTurns = 8;
  HWY_ALIGN float sums[kFewRows * kLanes];
  for (int64_t row = 0; row < product.m; ++row) {
    const auto add_step = [&](Vector& sum, int64_t k) HWY_ATTR {
      const Vector b_row = simd::load_partial(Tag(), product.b.at(k, 0), product.n);
      sum = hn::MulAdd(hn::Set(Tag(), *product.a.at(row, k)), b_row, sum);
    };
    Tile<float, kTurns, 1> turns;
    int64_t k = 0;
    for (; k + kTurns <= product.k; k += kTurns) {
      turns.for_each([&](Vector& sum, int turn, int) HWY_ATTR { add_step(sum, k + turn); });
    }
    Vector total = hn::Zero(Tag());
    for (; k < product.k; ++k) add_step(total, k);
    turns.for_each([&](Vector& sum, int, int) HWY_ATTR { total = hn::Add(total, sum); });
    hn::Store(total, Tag(), sums + row * kLanes);
  }
  finish_rows(product, sums);
}

/// Cuts a product into strips of at most one vector by `kStripDepth`.
void for_each_strip(const Gemm<float>& product, void (*multiply)(const Gemm<float>&)) {
  const Pieces depths(product.k, kStripDepth, kLanes);
  for (int64_t column = 0; column < product.n; column += kLanes) {
    const Range columns{column, std::min(product.n, column + kLanes)};
    for (int64_t depth = 0; depth < depths.count(); ++depth) {
      multiply(product.part({0, product.m}, columns).term(depths[depth]));
    }
  }
}

/// For a transposed `a`: computes the transpose of the result, whose rows are long.
void multiply_transposed(const Gemm<float>& product) {
  HWY_ALIGN float transposed[kLanes * kBlockRows];
  HWY_ALIGN float sums[kBlockRows * kLanes];
  const Pieces blocks(product.m, kBlockRows, kLanes);
  for (int64_t i = 0; i < blocks.count(); ++i) {
    const Gemm<float> block = product.part(blocks[i], {0, product.n});
    gemm_by_tiles(Gemm<float>{.m = block.n,
                              .n = block.m,
                              .k = block.k,
                              .a = block.b.transposed(),
                              .b = block.a.transposed(),
                              .c = transposed,
                              .c_stride = kBlockRows});
    pack_transposed<float>({transposed, 1, kBlockRows}, block.m, block.n, sums, kLanes);
    finish_rows(block, sums);
  }
}

}  // namespace

bool multiply_if_narrow(const Gemm<float>& product) {
  const bool is_narrow = 4 * product.n <= 3 * kLanes;
  if (product.k < 2 * kLanes) return false;
  if (product.m <= kFewRows && product.n <= kFewColumns && product.b.row_stride != 1) {
    for_each_strip(product, multiply_row_by_row);
  } else if (product.a.column_stride == 1) {
    // Dot products save the empty lanes, or the copy of a transposed `b`. But each one ends with a
    // sum across its vector, which has to be a small part of it.
    const bool is_worth_it =
        is_narrow ? product.k >= 2 * kLanes * product.n
                  : product.b.row_stride == 1 && product.k >= 32 * product.m && product.m <= kLanes;
    if (!is_worth_it || (product.b.row_stride != 1 && product.m < kLanes)) return false;
    for_each_strip(product, multiply_by_dots);
  } else {
    if (!is_narrow || product.m < 2 * kLanes) return false;
    multiply_transposed(product);
  }
  return true;
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(multiply_if_narrow);

bool gemm_if_narrow(const Gemm<float>& product) {
  return HWY_DYNAMIC_DISPATCH(multiply_if_narrow)(product);
}

}  // namespace sluice::kernels
#endif
