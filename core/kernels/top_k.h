#pragma once

#include <cstdint>

#include "sluice/core/dtype.h"

namespace sluice::kernels {

struct TopK {
  int64_t rows;
  int64_t length;
  int64_t k;
};

/// The `k` largest elements of each row, largest first. A NaN counts as the largest, and equal
/// elements keep their order. `scratch` has room for `top_k_scratch_bytes`.
void top_k(DType dtype, const TopK& sizes, const void* in, void* values, int32_t* indices,
           void* scratch);

constexpr int64_t top_k_scratch_bytes(int64_t length) { return 16 * length; }

/// Whether every score is finite and fewer than `k` are higher than the target's.
bool is_in_top_k(const float* scores, int64_t length, int64_t target, int64_t k);

}  // namespace sluice::kernels
