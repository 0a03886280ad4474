#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace sluice::kernels {

/// Copies between `N` and `2 * N` bytes as two moves that may overlap.
template <size_t N>
void copy_both_ends(std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, N);
  std::memcpy(to + bytes - N, from + bytes - N, N);
}

void copy_many_bytes(std::byte* to, const std::byte* from, int64_t bytes);

/// `memcpy` for loops over rows, where a call would cost more than a short row does.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes > 128) {
    copy_many_bytes(to, from, bytes);
  } else if (bytes >= 64) {
    copy_both_ends<64>(to, from, bytes);
  } else if (bytes >= 32) {
    copy_both_ends<32>(to, from, bytes);
  } else if (bytes >= 16) {
    copy_both_ends<16>(to, from, bytes);
  } else if (bytes >= 8) {
    copy_both_ends<8>(to, from, bytes);
  } else if (bytes >= 4) {
    copy_both_ends<4>(to, from, bytes);
  } else if (bytes >= 2) {
    copy_both_ends<2>(to, from, bytes);
  } else if (bytes == 1) {
    *to = *from;
  }
}

/// Calls `loop(bytes)`, with a constant if that is the size of one number, so that each
/// `copy_bytes` in the loop is a single move.
template <class Loop>
void with_row_bytes(int64_t bytes, const Loop& loop) {
  if (bytes == 4) return loop(std::integral_constant<int64_t, 4>());
  if (bytes == 8) return loop(std::integral_constant<int64_t, 8>());
  loop(bytes);
}

/// The least that is worth handing to another thread.
inline constexpr int64_t kCopyGrainBytes = int64_t{128} << 10;

}  // namespace sluice::kernels
