#include "sluice/session/saving/sluice_format.h"

#include <filesystem>

#include "sluice/core/errors.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/graph/formats/values.h"
#include "sluice/proto/saving.pb.h"
#include "sluice/session/saving/blocks.h"

namespace sluice::saving {
namespace {

constexpr std::string_view kMagic = "\x89SLUICE\n";
constexpr uint32_t kVersion = 1;

// The magic number, the version, and their checksum. Every later version must keep these.
constexpr uint64_t kHeaderSize = 16;
// The size and checksum of the index, which comes last because it holds the blocks' checksums.
constexpr uint64_t kTrailerSize = 12;

std::string make_header(uint32_t version) {
  const std::string start = std::string(kMagic) + bytes_of_integer(version);
  return start + bytes_of_integer(kernels::crc32c(start));
}

void check_header(const InputFile& file) {
  const std::string& path = file.path();
  const std::string header = file.read(0, std::min(kHeaderSize, file.size()));
  const bool has_magic = kMagic.starts_with(header.substr(0, kMagic.size()));
  // With its magic number damaged, the rest of the header still shows what the file is.
  const bool has_rest = header.ends_with(make_header(kVersion).substr(kMagic.size()));
  require<errors::DataLossError>(has_magic || has_rest, "'", path, "' is not a checkpoint");
  require_intact(file.size() > 0, path, "the file is empty");
  require_intact(file.size() >= kHeaderSize, path, "it has been cut short");
  const auto version = integer_at<uint32_t>(header, kMagic.size());
  require_intact(header == make_header(version), path, "the checksum of its header is wrong");
  require<errors::UnimplementedError>(
      version <= kVersion, "The checkpoint '", path, "' comes from a newer version of Sluice: its ",
      "format is version ", version, ", and this release reads up to ", kVersion);
}

// Each string's length as 8 bytes, then all their characters.
std::string join_strings(const Array& array) {
  std::string bytes;
  for (const std::string_view text : array.span<std::string_view>()) {
    bytes += bytes_of_integer<uint64_t>(text.size());
  }
  for (const std::string_view text : array.span<std::string_view>()) bytes += text;
  return bytes;
}

class Reader : public train::CheckpointReader {
 public:
  explicit Reader(const std::string& path) : CheckpointReader(path), file_(path) {
    check_header(file_);
    const FileBlock index_block = find_index();
    proto::CheckpointIndex index;
    require_intact(formats::parse_binary(read_bytes(file_, index_block, "its index"), index), path,
                   "its index can't be parsed");

    uint64_t offset = kHeaderSize;
    const auto next_block = [&](const proto::CheckpointIndex::Block& block) {
      require_intact(block.size() <= index_block.offset - offset, path,
                     "its index lists more than the file holds");
      return FileBlock{std::exchange(offset, offset + block.size()), block.size(), block.crc32c()};
    };
    for (const proto::CheckpointIndex::Variable& variable : index.variables()) {
      add_variable(variable.name(),
                   {formats::decode(variable.dtype()), formats::decode(variable.shape())});
      blocks_[variable.name()] = next_block(variable.block());
    }
    meta_graph_ = next_block(index.meta_graph());
    require_intact(offset == index_block.offset, path, "it holds more than its index lists");
    for (const auto& counter : index.counters()) counters_[counter.name()] = counter.value();
  }

  train::CheckpointFormat format() const override { return train::CheckpointFormat::kSluice; }
  std::map<std::string, int64_t> counters() const override { return counters_; }
  std::string meta_graph() const override { return read_bytes(file_, meta_graph_, "its graph"); }

 private:
  FileBlock find_index() const {
    constexpr std::string_view kCause = "it has been cut short, or its end is overwritten";
    require_intact(file_.size() >= kHeaderSize + kTrailerSize, path(), kCause);
    const uint64_t end = file_.size() - kTrailerSize;
    const std::string trailer = file_.read(end, kTrailerSize);
    const auto size = integer_at<uint64_t>(trailer, 0);
    require_intact(size <= end - kHeaderSize, path(), kCause);
    return {end - size, size, integer_at<uint32_t>(trailer, sizeof(size))};
  }

  Array read(const std::string& name, const Entry& entry) const override {
    const FileBlock& block = blocks_.at(name);
    const std::string what = "variable '" + name + "'";
    if (entry.dtype != string)
      return read_numbers(file_, block, entry.dtype, entry.shape, what, threads());

    const std::string bytes = read_bytes(file_, block, what);
    const auto count = static_cast<uint64_t>(entry.shape.num_elements());
    require_intact(count <= bytes.size() / sizeof(uint64_t), path(), what + " has too few strings");
    std::vector<uint64_t> lengths(count);
    for (size_t i = 0; i < count; ++i) lengths[i] = integer_at<uint64_t>(bytes, i * sizeof(count));
    return split_strings(std::string_view(bytes).substr(count * sizeof(count)), lengths,
                         entry.shape, path());
  }

  InputFile file_;
  std::map<std::string, FileBlock> blocks_;
  FileBlock meta_graph_;
  std::map<std::string, int64_t> counters_;
};

}  // namespace

bool is_sluice_checkpoint(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const InputFile file(path);
  return file.size() >= kMagic.size() && file.read(0, kMagic.size()) == kMagic;
}

std::unique_ptr<train::CheckpointReader> open_sluice_checkpoint(const std::string& path) {
  return std::make_unique<Reader>(path);
}

void write_sluice_checkpoint(const std::string& path, const train::CheckpointContents& contents) {
  AtomicFile file(path);
  file.write(make_header(kVersion));
  const auto write = [&](std::string_view bytes, proto::CheckpointIndex::Block& block) {
    block.set_size(bytes.size());
    block.set_crc32c(write_block(file, bytes));
  };
  proto::CheckpointIndex index;
  for (const auto& [name, value] : contents.variables) {
    proto::CheckpointIndex::Variable& variable = *index.add_variables();
    variable.set_name(name);
    variable.set_dtype(formats::encode(value.dtype()));
    *variable.mutable_shape() = formats::encode(value.shape());
    write(value.dtype() == string ? std::string_view(join_strings(value)) : bytes_of(value),
          *variable.mutable_block());
  }
  write(contents.meta_graph, *index.mutable_meta_graph());
  for (const auto& [name, value] : contents.counters) {
    proto::CheckpointIndex::Counter& counter = *index.add_counters();
    counter.set_name(name);
    counter.set_value(value);
  }
  const std::string index_bytes = formats::to_binary(index);
  file.write(index_bytes + bytes_of_integer<uint64_t>(index_bytes.size()) +
             bytes_of_integer(kernels::crc32c(index_bytes)));
  file.commit();
}

}  // namespace sluice::saving
