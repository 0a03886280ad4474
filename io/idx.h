#pragma once

#include <filesystem>
#include <string_view>

#include "sluice/core/array.h"

// The IDX format, which MNIST and its relatives come in. Files may be gzipped or not.
namespace sluice::io {

Array load_idx(const std::filesystem::path& path);
Array decode_idx(std::string_view bytes);

}  // namespace sluice::io
