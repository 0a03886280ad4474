// The general matrix product. A panel of `b`, one tile wide, stays in cache while tiles walk down
// the rows of `a`, which is read where it lies, transposed or not.

#include <algorithm>
#include <array>
#include <utility>

#include "sluice/core/kernels/gemm_methods.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/gemm_tiles.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/gemm_panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

/// The steps of `k` in a panel. Summing in blocks of this size also keeps long sums accurate.
constexpr int64_t kPanelDepth = 256;
/// The rows of `a` that stay in the second cache while the panels go by.
constexpr int64_t kBlockRows = 512;
/// A `b` with fewer elements is likely to be in that cache already.
constexpr int64_t kPrefetchFrom = 1 << 14;
/// One with more is unlikely to be.
constexpr int64_t kStreamFrom = 1 << 18;
constexpr int64_t kStreamDepth = 16;
constexpr size_t kPage = 4096;
/// The steps of `k` between two prefetches.
constexpr int64_t kPrefetchInterval = 32;

/// `tiles` tiles, one below the other from `row` on, over a panel whose rows are whole vectors.
template <class T, int kRows, int kVectors>
void multiply_tiles(const Gemm<T>& panel, int64_t row, int64_t tiles, Prefetcher& ahead) {
  for (; tiles > 0; --tiles, row += kRows) {
    Tile<T, kRows, kVectors> tile;
    for (int64_t done = 0; done < panel.k;) {
      int64_t steps = panel.k - done;
      if (!ahead.is_done()) {
        ahead.advance();
        steps = std::min(steps, kPrefetchInterval);
      }
      const MatrixView<T> a = panel.a.from(row, done);
      tile.multiply_add(
          steps, [a](int r, int64_t k) { return *a.at(r, k); }, panel.b.at(done, 0),
          panel.b.row_stride);
      done += steps;
    }
    finish(tile, panel, row);
  }
}

template <class T>
using TileLoop = void (*)(const Gemm<T>&, int64_t, int64_t, Prefetcher&);

/// The loops for tiles of `kVectors`, by their rows less one.
template <class T, int kVectors>
constexpr auto kLoopsOfWidth = []<int... kRow>(std::integer_sequence<int, kRow...>) {
  return std::array<TileLoop<T>, sizeof...(kRow)>{&multiply_tiles<T, kRow + 1, kVectors>...};
}(std::make_integer_sequence<int, tile_rows(kVectors)>());

/// Those tables, by their vectors less one.
template <class T>
constexpr auto kLoops = []<int... kVector>(std::integer_sequence<int, kVector...>) {
  return std::array{kLoopsOfWidth<T, kVector + 1>.data()...};
}(std::make_integer_sequence<int, kTileVectors>());

template <class T>
void multiply_panel(const Gemm<T>& panel, Prefetcher ahead) {
  const int vectors = ceil_div(panel.n, kTileLanes<T>);
  const TileLoop<T>* loops = kLoops<T>[vectors - 1];
  const Pieces tiles(panel.m, tile_rows(vectors));
  const int64_t rows = panel.m / tiles.count();
  ahead.spread_over(tiles.count() * ceil_div(std::max<int64_t>(panel.k, 1), kPrefetchInterval));
  if (tiles.longer() > 0) loops[rows](panel, 0, tiles.longer(), ahead);
  loops[rows - 1](panel, tiles[tiles.longer()].begin, tiles.count() - tiles.longer(), ahead);
}

/// Tiles load so little that they keep up with the second cache, so `b` is seldom worth copying.
/// The exception is rows of one cache line that lie pages apart, which compete for a few sets.
template <class T>
bool crowds_cache(const Gemm<T>& panel) {
  return panel.n * sizeof(T) <= kAlignment && panel.b.row_stride * sizeof(T) >= kPage / 2 &&
         panel.m > 2 * tile_rows(kTileVectors);
}

template <class T>
void multiply_by_panels(const Gemm<T>& product) {
  constexpr int64_t kLanes = kTileLanes<T>;
  HWY_ALIGN T packed[kPanelDepth * kTileVectors * kLanes];
  const Pieces blocks(product.m, kBlockRows);
  // A few rows wait for memory, which is fastest when read along a few of `b`'s rows at a time.
  const bool streams = product.m <= tile_rows(kTileVectors) && product.b.column_stride == 1 &&
                       product.k * product.n >= kStreamFrom;
  const Pieces depths(product.k, streams ? kStreamDepth : kPanelDepth, kLanes);
  const Pieces panels(product.n, kTileVectors * kLanes, kLanes);
  const bool prefetches =
      product.k * product.n >= kPrefetchFrom && product.m > 2 * tile_rows(kTileVectors);
  for (int64_t block = 0; block < blocks.count(); ++block) {
    for (int64_t depth = 0; depth < depths.count(); ++depth) {
      const Gemm<T> term = product.term(depths[depth]);
      for (int64_t column = 0; column < panels.count(); ++column) {
        Gemm<T> panel = term.part(blocks[block], panels[column]);
        if (!has_rows_of_vectors(panel) || crowds_cache(panel)) pack_b(panel, packed);
        multiply_panel(panel, prefetches ? next_panel(product.b, depths, depth, panels, column)
                                         : Prefetcher());
      }
    }
  }
}

/// For a transposed `a` whose steps lie pages apart, which narrow tiles can't wait for: copies it a
/// block at a time.
template <class T>
HWY_NOINLINE void multiply_by_copies_of_a(const Gemm<T>& product) {
  constexpr int64_t kCopyRows = 384 / sizeof(T);
  HWY_ALIGN T copy[kPanelDepth * kCopyRows];
  const Pieces depths(product.k, kPanelDepth);
  for (int64_t depth = 0; depth < depths.count(); ++depth) {
    const Gemm<T> term = product.term(depths[depth]);
    for (int64_t row = 0; row < term.m; row += kCopyRows) {
      Gemm<T> block = term.part({row, std::min(term.m, row + kCopyRows)}, {0, term.n});
      for (int64_t k = 0; k < block.k; ++k)
        pack_row(block.a.at(0, k), block.m, copy + k * kCopyRows);
      block.a = {copy, 1, kCopyRows};
      multiply_by_panels(block);
    }
  }
}

template <class T>
void multiply(const Gemm<T>& product) {
  constexpr int64_t kTileColumns = kTileVectors * kTileLanes<T>;
  if (kTileColumns * sizeof(T) <= kAlignment && product.a.column_stride * sizeof(T) >= kPage &&
      product.n >= 8 * kTileColumns) {
    multiply_by_copies_of_a(product);
  } else {
    multiply_by_panels(product);
  }
}

}  // namespace

void multiply_floats(const Gemm<float>& product) { multiply(product); }
void multiply_doubles(const Gemm<double>& product) { multiply(product); }

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_doubles);

void gemm_by_tiles(const Gemm<float>& product) { HWY_DYNAMIC_DISPATCH(multiply_floats)(product); }
void gemm_by_tiles(const Gemm<double>& product) { HWY_DYNAMIC_DISPATCH(multiply_doubles)(product); }

}  // namespace sluice::kernels
#endif
