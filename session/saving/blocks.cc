#include "sluice/session/saving/blocks.h"

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/core/memory.h"
#include "sluice/core/workers.h"
#include "sluice/graph/formats/values.h"

namespace sluice::saving {
namespace {

// Small enough that the checksum and the copy to or from the kernel meet it in the same cache.
constexpr uint64_t kPiece = 256 << 10;

void require_in_file(const InputFile& file, const FileBlock& block, const std::string& what) {
  require_intact(file.holds(block.offset, block.size), file.path(),
                 "it ends before " + what + " does");
}

// Reads a range of the block to the same range of `destination`, and gives its checksum.
uint32_t read_range(const InputFile& file, const FileBlock& block, Range range, char* destination) {
  uint32_t crc = 0;
  for (int64_t done = range.begin; done < range.end; done += kPiece) {
    const uint64_t count = std::min<uint64_t>(kPiece, range.end - done);
    file.read(block.offset + done, count, destination + done);
    crc = kernels::crc32c({destination + done, count}, crc);
  }
  return crc;
}

void read_checked(const InputFile& file, const FileBlock& block, char* destination,
                  const std::string& what, int threads) {
  const int parts = std::clamp(threads, 1, InputFile::threads_for(block.size));
  const auto share = [&](int part) {
    return Range::share(static_cast<int64_t>(block.size), part, parts);
  };
  std::vector<uint32_t> crcs(parts);
  Workers(parts).run(
      parts, [&](int part) { crcs[part] = read_range(file, block, share(part), destination); });
  uint32_t crc = crcs[0];
  for (int part = 1; part < parts; ++part)
    crc = kernels::join_crc32c(crc, crcs[part], share(part).size());
  require_intact(crc == block.crc32c, file.path(), "the checksum of " + what + " is wrong");
}

}  // namespace

void require_intact(bool holds, const std::string& path, std::string_view cause) {
  require<errors::DataLossError>(holds, "The checkpoint '", path, "' is damaged: ", cause);
}

uint32_t write_block(AtomicFile& file, std::string_view bytes) {
  uint32_t crc = 0;
  for (size_t done = 0; done < bytes.size(); done += kPiece) {
    const std::string_view piece = bytes.substr(done, kPiece);
    crc = kernels::crc32c(piece, crc);
    file.write(piece);
  }
  return crc;
}

std::string read_bytes(const InputFile& file, const FileBlock& block, const std::string& what) {
  require_in_file(file, block, what);
  std::string bytes(block.size, '\0');
  read_checked(file, block, bytes.data(), what, 1);
  return bytes;
}

Array read_numbers(const InputFile& file, const FileBlock& block, DType dtype, const Shape& shape,
                   const std::string& what, int threads) {
  require_in_file(file, block, what);
  require_intact(shape.is_fully_defined() && block.size == byte_size(dtype, shape), file.path(),
                 cat(what, " is ", dtype, shape, " but has ", block.size, " bytes"));
  Array array = Array::empty(dtype, shape);
  read_checked(file, block, reinterpret_cast<char*>(array.bytes()), what, threads);
  formats::normalize_bools(array);
  return array;
}

Array split_strings(std::string_view text, const std::vector<uint64_t>& lengths, const Shape& shape,
                    const std::string& path) {
  constexpr std::string_view kCause = "the lengths of a variable's strings don't add up";
  std::vector<std::string> strings;
  for (const uint64_t length : lengths) {
    require_intact(length <= text.size(), path, kCause);
    strings.emplace_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  require_intact(text.empty(), path, kCause);
  return {strings, shape};
}

}  // namespace sluice::saving
