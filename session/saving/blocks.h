#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/core/files.h"
#include "sluice/core/raw_bytes.h"

// What both checkpoint formats do with a variable's bytes. For the library's own use.
namespace sluice::saving {

/// A stretch of a file.
struct FileBlock {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t crc32c = 0;
};

/// Whether Sluice has variables of this dtype.
inline bool can_hold(DType dtype) {
  return dtype.is_floating() || dtype.is_integer() || dtype == bool_ || dtype == string;
}

/// Throws `DataLossError` unless `holds`.
void require_intact(bool holds, const std::string& path, std::string_view cause);

/// Appends `bytes` without copying them, and gives their CRC-32C.
uint32_t write_block(AtomicFile& file, std::string_view bytes);

/// Each checks the block's size before it allocates, and its checksum. `what` names it in errors.
std::string read_bytes(const InputFile& file, const FileBlock& block, const std::string& what);
Array read_numbers(const InputFile& file, const FileBlock& block, DType dtype, const Shape& shape,
                   const std::string& what, int threads);

/// Cuts all of `text` into an array of strings.
Array split_strings(std::string_view text, const std::vector<uint64_t>& lengths, const Shape& shape,
                    const std::string& path);

}  // namespace sluice::saving
