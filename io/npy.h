#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "sluice/core/array.h"

// NumPy's .npy and .npz files.
//
// Any version, byte order and memory order is read. A type that Sluice lacks becomes the nearest
// one that holds its values: int8, int16 and uint16 become int32; uint32 and uint64 become int64;
// float16 becomes float32, and long double is rounded to float64. Unicode strings become UTF-8.
namespace sluice::io {

using NamedArrays = std::map<std::string, Array>;

Array load_npy(const std::filesystem::path& path);
/// Replaces the file atomically. Strings are written as NumPy's `bytes` type.
void save_npy(const std::filesystem::path& path, const Array& array);

/// Every array of the file, under the names that NumPy shows.
NamedArrays load_npz(const std::filesystem::path& path);
/// One array. An unknown name throws `NotFoundError`, with the names that the file has.
Array load_npz(const std::filesystem::path& path, const std::string& name);

struct NpzOptions {
  bool compressed = false;
};
/// Replaces the file atomically.
void save_npz(const std::filesystem::path& path, const NamedArrays& arrays,
              const NpzOptions& options = {});

// The same formats in memory.
Array decode_npy(std::string_view bytes);
std::string encode_npy(const Array& array);
NamedArrays decode_npz(std::string_view bytes);
std::string encode_npz(const NamedArrays& arrays, const NpzOptions& options = {});

}  // namespace sluice::io
