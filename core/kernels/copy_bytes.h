#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sluice::kernels {

/// Copies between `N` and `2 * N` bytes as two moves that may overlap.
template <size_t N>
void copy_both_ends(std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, N);
  std::memcpy(to + bytes - N, from + bytes - N, N);
}

/// `memcpy` for loops over rows, where a call would cost more than a short row does.
inline void copy_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes > 128) {
    std::memcpy(to, from, bytes);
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

/// The least that is worth handing to another thread.
inline constexpr int64_t kCopyGrainBytes = int64_t{128} << 10;

}  // namespace sluice::kernels
