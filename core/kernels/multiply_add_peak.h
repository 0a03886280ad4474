#pragma once

#include <cstdint>

namespace sluice::kernels {

/// Does nothing but float32 multiply-adds in registers, and says how many. Timing it gives the
/// peak that benchmarks compare kernels with.
int64_t spin_multiply_adds(int64_t rounds);

}  // namespace sluice::kernels
