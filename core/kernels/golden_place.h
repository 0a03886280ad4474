#pragma once

#include <cstdint>

namespace sluice::kernels {

/// One of `count` places. The golden ratio spreads any run of `i` evenly over them, in step with no
/// period of the data.
inline int64_t golden_place(int64_t i, int64_t count) {
  constexpr uint32_t kGoldenFraction = 0x9E3779B9;
  return static_cast<int64_t>((uint64_t{static_cast<uint32_t>(i) * kGoldenFraction} * count) >> 32);
}

}  // namespace sluice::kernels
