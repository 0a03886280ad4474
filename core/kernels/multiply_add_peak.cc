#include "sluice/core/kernels/multiply_add_peak.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/multiply_add_peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

int64_t spin_tile(int64_t rounds) {
  constexpr int kRows = tile_rows(kTileVectors);
  using Sums = Tile<float, kRows, kTileVectors>;
  const Sums::Tag d;
  // Values that the compiler can't see through keep it from merging the sums or dropping them.
  volatile float opaque = 0.5;
  Sums tile;
  tile.for_each([&](Sums::Vector& sum, int, int) HWY_ATTR { sum = hn::Set(d, opaque); });
  const Sums::Vector half = hn::Set(d, opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    tile.for_each([&](Sums::Vector& sum, int, int) HWY_ATTR { sum = hn::MulAdd(sum, half, half); });
  }
  tile.for_each([&](Sums::Vector& sum, int, int) HWY_ATTR { opaque = hn::GetLane(sum); });
  return rounds * kRows * Sums::kColumns;
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(spin_tile);

int64_t spin_multiply_adds(int64_t rounds) { return HWY_DYNAMIC_DISPATCH(spin_tile)(rounds); }

}  // namespace sluice::kernels
#endif
