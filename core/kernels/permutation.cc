#include "sluice/core/kernels/permutation.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace sluice::kernels {

// The constants are those of the SplitMix64 generator.
uint64_t mix_key(uint64_t key, uint64_t more) {
  uint64_t bits = key + (more + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// A Feistel network permutes the numbers below a power of four. Applying it again to any result
// that is too large leaves a permutation of the smaller range.
int64_t permuted_place(int64_t place, int64_t n, uint64_t key) {
  constexpr int kRounds = 8;
  const int half = std::max<int>(2, (std::bit_width(static_cast<uint64_t>(n - 1)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  uint64_t number = place;
  do {
    uint64_t left = number >> half;
    uint64_t right = number & mask;
    for (int round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (mix_key(key, right * kRounds + round) & mask));
    }
    number = left << half | right;
  } while (number >= static_cast<uint64_t>(n));
  return static_cast<int64_t>(number);
}

}  // namespace sluice::kernels
