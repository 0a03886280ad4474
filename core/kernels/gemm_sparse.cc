// A matrix product that skips the exact zeros of `a`, as images and ReLU's outputs have many.
// A bit mask marks a row's nonzero elements among 64, and each of them adds one row of a panel of
// `b` to the sums. That takes a load for every multiply-add, so the panel must fit the first cache.

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "sluice/core/kernels/gemm_methods.h"
#include "sluice/core/kernels/golden_place.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/gemm_sparse.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/gemm_panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

using Mask = uint64_t;
using Tag = hn::ScalableTag<float>;
constexpr int64_t kLanes = kTileLanes<float>;
constexpr int64_t kMaskBits = 64;
/// A copied panel is this wide and a mask deep, which is at most 32 KB.
constexpr int kCopiedVectors = 8;
constexpr int kMostVectors = kVectorRegisters / 2;
constexpr int64_t kBlockRows = 256;
/// A `b` with fewer elements is likely to be in one of the caches.
constexpr int64_t kPrefetchFrom = 1 << 19;

HWY_INLINE Mask nonzero_lanes(hn::Vec<Tag> values) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(Tag(), hn::Not(hn::Eq(values, hn::Zero(Tag()))), bytes);
  return bytes[0] | Mask{bytes[1]} << 8;
}

void mask_rows(const Gemm<float>& term, Mask* masks) {
  for (int64_t row = 0; row < term.m; ++row) {
    const float* values = term.a.at(row, 0);
    Mask mask = 0;
    int64_t k = 0;
    for (; k + kLanes <= term.k; k += kLanes)
      mask |= nonzero_lanes(hn::LoadU(Tag(), values + k)) << k;
    if (k < term.k) mask |= nonzero_lanes(simd::load_partial(Tag(), values + k, term.k - k)) << k;
    masks[row] = mask;
  }
}

/// For a transposed `a`: each lane gathers the mask of one row, half at a time.
void mask_transposed_rows(const Gemm<float>& term, Mask* masks) {
  const hn::RebindToUnsigned<Tag> bits_tag;
  for (int64_t row = 0; row < term.m; row += kLanes) {
    const int64_t rows = std::min(kLanes, term.m - row);
    HWY_ALIGN uint32_t halves[2][kLanes];
    for (int64_t half = 0; half < 2; ++half) {
      auto bits = hn::Zero(bits_tag);
      auto bit = hn::Set(bits_tag, 1);
      for (int64_t k = 32 * half; k < std::min(term.k, 32 * half + 32); ++k) {
        const float* from = term.a.at(row, k);
        const auto values =
            rows == kLanes ? hn::LoadU(Tag(), from) : simd::load_partial(Tag(), from, rows);
        const auto is_zero = hn::RebindMask(bits_tag, hn::Eq(values, hn::Zero(Tag())));
        bits = hn::Or(bits, hn::IfThenZeroElse(is_zero, bit));
        bit = hn::Add(bit, bit);
      }
      hn::Store(bits, bits_tag, halves[half]);
    }
    for (int64_t i = 0; i < rows; ++i) masks[row + i] = halves[0][i] | Mask{halves[1][i]} << 32;
  }
}

/// Every row of a panel. `readable` is the columns that the rows of its `b` have, padding included.
template <int kVectors>
void multiply_rows(const Gemm<float>& shared_panel, int64_t readable, const Mask* masks,
                   Prefetcher ahead) {
  const Gemm<float> panel = shared_panel;  // A copy, which the stores below can't alias.
  const Epilogue<float>& epilogue = panel.epilogue;
  const bool only_accumulates = epilogue.addend == panel.c && !epilogue.bias && !epilogue.gate &&
                                epilogue.activation.kind == Activation::kNone;
  ahead.spread_over(panel.m);
  for (int64_t row = 0; row < panel.m; ++row) {
    ahead.advance();
    if (masks[row] == 0 && only_accumulates) continue;
    Tile<float, 1, kVectors> tile;
    for (Mask mask = masks[row]; mask != 0; mask &= mask - 1) {
      const int64_t k = std::countr_zero(mask);
      const auto factor = hn::Set(Tag(), *panel.a.at(row, k));
      const float* b_row = panel.b.at(k, 0);
      tile.for_each([&](hn::Vec<Tag>& sum, int, int column) HWY_ATTR {
        sum = hn::MulAdd(factor, tile.load(b_row, column, readable), sum);
      });
    }
    finish(tile, panel, row);
  }
}

/// By their vectors less one.
constexpr auto kRowLoops = []<int... kVector>(std::integer_sequence<int, kVector...>) {
  return std::array{&multiply_rows<kVector + 1>...};
}(std::make_integer_sequence<int, kMostVectors>());

/// As `pack_b`, but it leaves out the rows that `used` doesn't mark, which are then never read.
void pack_used_rows(Gemm<float>& panel, Mask used, float* packed) {
  if (panel.b.column_stride != 1) return pack_b(panel, packed);
  const int64_t stride = round_up(panel.n, kLanes);
  for (; used != 0; used &= used - 1) {
    const int64_t k = std::countr_zero(used);
    pack_row(panel.b.at(k, 0), panel.n, packed + k * stride);
  }
  panel.b = {packed, stride};
}

/// How to cut `b` into panels.
struct Panels {
  int64_t depth;
  int64_t vectors;
  bool copies;
};

Panels choose_panels(const Gemm<float>& product, double density) {
  constexpr Panels kCopied{kMaskBits, kCopiedVectors, true};
  if (product.b.column_stride != 1) return kCopied;
  // Rows that are read about once stream best in long runs.
  if (static_cast<double>(product.m) * density < 3) return {kMaskBits, kMostVectors, false};
  // Whole rows of `b` follow each other in memory, so they fill the cache evenly as they are.
  const bool takes_whole_rows = product.n == product.b.row_stride &&
                                product.n <= kMostVectors * kLanes && has_rows_of_vectors(product);
  if (!takes_whole_rows) return kCopied;
  return {product.n <= kCopiedVectors * kLanes ? kMaskBits : kMaskBits * 3 / 4, kMostVectors,
          false};
}

/// Compares cycles for one vector of `b`, as measured on Zen 5, with a margin for other processors.
bool beats_tiles(const Gemm<float>& product, double density, const Panels& plan) {
  if (product.m == 1) return true;
  const auto rows = static_cast<double>(product.m);
  // With under eight vectors, each multiply-add waits for the one before it.
  const auto vectors = static_cast<double>(std::min<int64_t>(product.n / kLanes, kCopiedVectors));
  const double multiplying = rows * (6 * density / vectors + 0.05);
  const bool copies_more = plan.copies && product.b.column_stride == 1;
  const double fetching = (copies_more || rows < 8) ? 2.5 * std::min(1.0, rows * density) : 0;
  return multiplying + fetching < std::max(rows / 2, 2.0);
}

void multiply(const Gemm<float>& product, const Panels& plan) {
  HWY_ALIGN float packed[kMaskBits * kCopiedVectors * kLanes];
  Mask masks[kBlockRows];
  const Pieces blocks(product.m, kBlockRows, kLanes);
  const Pieces depths(product.k, plan.depth, kLanes);
  const Pieces panels(product.n, plan.vectors * kLanes, kLanes);
  const bool prefetches = plan.copies && product.k * product.n >= kPrefetchFrom;
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const Gemm<float> rows = product.part(blocks[block], {0, product.n});
    for (int64_t depth = 0; depth < depths.count(); ++depth) {
      const Gemm<float> term = rows.term(depths[depth]);
      (term.a.column_stride == 1 ? mask_rows : mask_transposed_rows)(term, masks);
      Mask used = 0;
      for (int64_t row = 0; row < term.m; ++row) used |= masks[row];
      for (int64_t column = 0; column < panels.count(); ++column) {
        Gemm<float> panel = term.part({0, term.m}, panels[column]);
        if (plan.copies) pack_used_rows(panel, used, packed);
        kRowLoops[ceil_div(panel.n, kLanes) - 1](
            panel, plan.copies ? panel.b.row_stride : panel.n, masks,
            prefetches ? next_panel(product.b, depths, depth, panels, column) : Prefetcher());
      }
    }
  }
}

/// The share of nonzero elements, from a few vectors spread over a matrix with contiguous rows.
double sample_density(MatrixView<float> matrix, int64_t rows, int64_t columns) {
  constexpr int64_t kSamples = 32;
  const int64_t lanes = std::min(columns, kLanes);
  int64_t nonzero = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const float* sample = matrix.at(rows * i / kSamples, golden_place(i, columns - lanes + 1));
    nonzero += std::popcount(nonzero_lanes(simd::load_partial(Tag(), sample, lanes)));
  }
  return static_cast<double>(nonzero) / static_cast<double>(kSamples * lanes);
}

}  // namespace

bool multiply_if_sparse(const Gemm<float>& product) {
  if (product.n < 4 * kLanes || product.k < 32) return false;
  const double density = product.a.column_stride == 1
                             ? sample_density(product.a, product.m, product.k)
                             : sample_density(product.a.transposed(), product.k, product.m);
  const Panels plan = choose_panels(product, density);
  if (!beats_tiles(product, density, plan)) return false;
  multiply(product, plan);
  return true;
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(multiply_if_sparse);

bool gemm_if_sparse(const Gemm<float>& product) {
  return HWY_DYNAMIC_DISPATCH(multiply_if_sparse)(product);
}

}  // namespace sluice::kernels
#endif
