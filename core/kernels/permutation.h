#pragma once

#include <cstdint>

namespace sluice::kernels {

/// A new key that depends on every bit of both numbers.
uint64_t mix_key(uint64_t key, uint64_t more);

/// Element `place` of the random permutation of [0, n) that `key` stands for. It takes constant
/// time and no table, so a shuffled stream can resume from nothing but its position.
int64_t permuted_place(int64_t place, int64_t n, uint64_t key);

}  // namespace sluice::kernels
