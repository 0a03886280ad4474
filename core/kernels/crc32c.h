#pragma once

#include <cstdint>
#include <string_view>

namespace sluice::kernels {

/// The CRC-32C of `bytes`, or of a longer text if `before` is that of what precedes them.
uint32_t crc32c(std::string_view bytes, uint32_t before = 0);

/// The form in which TensorFlow's files store a checksum.
constexpr uint32_t mask_crc32c(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8U; }

}  // namespace sluice::kernels
