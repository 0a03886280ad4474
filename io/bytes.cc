#include "sluice/io/bytes.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"
#include "sluice/core/raw_bytes.h"
#include "sluice/core/workers.h"

namespace sluice::io::detail {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
/// A hint is trusted only up to this ratio, since the end of a file that is cut short is no size.
constexpr size_t kLikelyRatio = 16;

}  // namespace

Bytes load_bytes(const InputFile& file, uint64_t offset, uint64_t count) {
  const auto memory = allocate(count);
  Workers(InputFile::threads_for(count))
      .for_ranges(static_cast<int64_t>(count), 1, [&](Range share, int) {
        file.read(offset + share.begin, share.size(), memory.get() + share.begin);
      });
  return Bytes::owning(memory, count);
}

Bytes load_bytes(const std::string& path) {
  const InputFile file(path);
  return load_bytes(file, 0, file.size());
}

Bytes inflate(std::string_view packed, Wrapper wrapper, size_t expected_size, size_t most) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  require<errors::ResourceExhaustedError>(state != nullptr, "out of memory");
  const auto unpack = wrapper == Wrapper::kGzip   ? libdeflate_gzip_decompress_ex
                      : wrapper == Wrapper::kZlib ? libdeflate_zlib_decompress_ex
                                                  : libdeflate_deflate_decompress_ex;
  size_t room = std::min(expected_size, kLikelyRatio * packed.size()) + 1;
  auto memory = allocate(room);
  size_t filled = 0;
  while (true) {
    size_t taken = 0;
    size_t made = 0;
    const libdeflate_result result = unpack(state.get(), packed.data(), packed.size(),
                                            memory.get() + filled, room - filled, &taken, &made);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE && room <= most &&
        room - filled <= kMaxDeflateRatio * packed.size()) {
      // libdeflate can't resume, so the room grows fast, and what it has just made is dropped.
      room *= 4;
      const auto larger = allocate(room);
      std::memcpy(larger.get(), memory.get(), filled);
      memory = larger;
      continue;
    }
    require<errors::DataLossError>(result == LIBDEFLATE_SUCCESS,
                                   "the compressed data is damaged or cut short");
    packed.remove_prefix(taken);
    filled += made;
    // gzip files may be joined end to end.
    if (wrapper != Wrapper::kGzip || !packed.starts_with(kGzipMagic))
      return Bytes::owning(memory, filled);
  }
}

Bytes gunzip_if_needed(const Bytes& bytes) {
  const std::string_view file = bytes.view;
  if (!file.starts_with(kGzipMagic)) return bytes;
  // A gzip file ends with its unpacked size.
  const size_t end = file.size();
  return inflate(file, Wrapper::kGzip, end < 4 ? 0 : integer_at<uint32_t>(file, end - 4));
}

}  // namespace sluice::io::detail
