#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "sluice/core/files.h"

// Getting a file's bytes into memory, unpacked.
namespace sluice::io::detail {

/// Deflate can't expand its input further than this, so a header that claims more is lying.
inline constexpr size_t kMaxDeflateRatio = 1032;

/// If bytes have an owner, nothing else will use them, and an array may take them over as they lie.
struct Bytes {
  Bytes(std::string_view view, std::shared_ptr<const void> owner = nullptr)
      : view(view), owner(std::move(owner)) {}

  static Bytes owning(const std::shared_ptr<std::byte>& memory, size_t size) {
    return {{reinterpret_cast<const char*>(memory.get()), size}, memory};
  }

  operator std::string_view() const { return view; }
  Bytes from(size_t offset) const { return {view.substr(offset), owner}; }

  std::string_view view;
  std::shared_ptr<const void> owner;
};

Bytes load_bytes(const InputFile& file, uint64_t offset, uint64_t count);
Bytes load_bytes(const std::string& path);

/// What surrounds deflated data. Gzip and zlib add a checksum, and zip keeps its own elsewhere.
enum class Wrapper { kNone, kZlib, kGzip };

/// Throws `DataLossError` if the data or its checksum is wrong, or if it unpacks to far more than
/// `most`. `expected_size` is only a hint.
Bytes inflate(std::string_view packed, Wrapper wrapper, size_t expected_size,
              size_t most = SIZE_MAX);

/// Gives the bytes that a gzip file holds, or `bytes` themselves if they aren't one.
Bytes gunzip_if_needed(const Bytes& bytes);

}  // namespace sluice::io::detail
