#pragma once

#include <cstdint>
#include <string_view>

namespace sluice::kernels {

/// The CRC-32C of `bytes`, or of a longer text if `before` is that of what precedes them.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);

/// The CRC-32C of two texts end to end, from each one's own.
uint32_t join_crc32c(uint32_t first, uint32_t second, uint64_t second_size);

/// The form in which TensorFlow's files store a checksum.
constexpr uint32_t mask_crc32c(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8U; }

}  // namespace sluice::kernels
