#include "sluice/session/saving/tensorflow_format.h"

#include <absl/strings/str_format.h>
#include <google/protobuf/io/coded_stream.h>

#include <bit>
#include <climits>
#include <filesystem>
#include <set>

#include "sluice/core/errors.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/graph/formats/values.h"
#include "sluice/proto/saving.pb.h"
#include "sluice/session/saving/blocks.h"
#include "sluice/session/saving/slices.h"
#include "sluice/session/saving/sorted_table.h"

namespace sluice::saving {
namespace {

namespace fs = std::filesystem;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;
using kernels::crc32c;
using kernels::mask_crc32c;

constexpr int kBundleVersion = 1;
// What a bundle claims while it is being replaced. No real one has as many.
constexpr int kShardsWhileReplaced = 99999;

uint32_t unmask_crc32c(uint32_t masked) { return std::rotl(masked - mask_crc32c(0), 15); }

std::string shard_path(const std::string& prefix, int shard, int num_shards) {
  return absl::StrFormat("%s.data-%05d-of-%05d", prefix, shard, num_shards);
}

// Strings are stored as their lengths in varints, a checksum of those, and their characters.
// Checksums take each length as four bytes instead.
uint32_t crc_of_lengths(const std::vector<uint64_t>& lengths) {
  uint32_t crc = 0;
  for (const uint64_t length : lengths) crc = crc32c(bytes_of_integer<uint32_t>(length), crc);
  return crc;
}

FileBlock write_strings(AtomicFile& file, const Array& array) {
  std::vector<uint64_t> lengths;
  std::string varints;
  for (const std::string_view text : array.span<std::string_view>()) {
    std::array<uint8_t, 10> varint{};
    varints.append(varint.data(),
                   CodedOutputStream::WriteVarint64ToArray(text.size(), varint.data()));
    lengths.push_back(text.size());
  }
  const uint32_t crc = crc_of_lengths(lengths);
  std::string rest = bytes_of_integer(mask_crc32c(crc));
  for (const std::string_view text : array.span<std::string_view>()) rest += text;
  file.write(varints);
  file.write(rest);
  return {.size = varints.size() + rest.size(), .crc32c = crc32c(rest, crc)};
}

Array read_strings(const InputFile& file, const FileBlock& block, const Shape& shape,
                   const std::string& what) {
  const std::string bytes = file.read(block.offset, block.size);
  CodedInputStream varints(reinterpret_cast<const uint8_t*>(bytes.data()),
                           static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX)));
  std::vector<uint64_t> lengths;
  for (uint64_t length = 0;
       std::ssize(lengths) < shape.num_elements() && varints.ReadVarint64(&length);) {
    lengths.push_back(length);
  }
  const std::string_view rest = std::string_view(bytes).substr(varints.CurrentPosition());
  require_intact(std::ssize(lengths) == shape.num_elements() && rest.size() >= sizeof(uint32_t) &&
                     crc32c(rest, crc_of_lengths(lengths)) == block.crc32c,
                 file.path(), "the checksum of " + what + " is wrong");
  return split_strings(rest.substr(sizeof(uint32_t)), lengths, shape, file.path());
}

class Reader : public train::CheckpointReader {
 public:
  explicit Reader(const std::string& prefix)
      : CheckpointReader(prefix), index_path_(prefix + ".index") {
    Table table = read_table(index_path_);
    proto::BundleHeader header;
    require_intact(formats::parse_binary(table[""], header) && header.num_shards() > 0, index_path_,
                   "it has no header");
    require<errors::UnimplementedError>(header.endianness() == 0, "The checkpoint '", prefix,
                                        "' is big-endian, which Sluice doesn't read");
    require<errors::UnimplementedError>(header.version().min_consumer() <= kBundleVersion,
                                        "The checkpoint '", prefix,
                                        "' is in a newer version of TensorFlow's format");
    num_shards_ = header.num_shards();
    table.erase("");
    for (const auto& [key, bytes] : table) {
      proto::BundleEntry& entry = entries_[key];
      require_intact(formats::parse_binary(bytes, entry), index_path_, "an entry can't be parsed");
      if (key.starts_with('\0')) {
        shards_with_parts_.insert(entry.shard_id());
      } else {
        add_variable(key, {formats::decode(entry.dtype()), formats::decode(entry.shape())});
      }
    }
  }

  train::CheckpointFormat format() const override { return train::CheckpointFormat::kTensorFlow; }
  std::map<std::string, int64_t> counters() const override { return {}; }

 private:
  Array read(const std::string& name, const Entry& whole) const override {
    const proto::BundleEntry& entry = entries_.at(name);
    return entry.slices().empty() ? read_entry(entry, name) : read_parts(entry, name, whole);
  }

  InputFile open_shard(int shard) const {
    require_intact(shard >= 0 && shard < num_shards_, index_path_, "an entry names no shard");
    return InputFile(shard_path(path(), shard, num_shards_));
  }

  Array read_entry(const proto::BundleEntry& entry, const std::string& name) const {
    const InputFile shard = open_shard(entry.shard_id());
    const FileBlock block{static_cast<uint64_t>(entry.offset()),
                          static_cast<uint64_t>(entry.size()), unmask_crc32c(entry.crc32c())};
    const DType dtype = formats::decode(entry.dtype());
    const Shape shape = formats::decode(entry.shape());
    const std::string what = "variable '" + name + "'";
    return dtype == string ? read_strings(shard, block, shape, what)
                           : read_numbers(shard, block, dtype, shape, what, threads());
  }

  Array read_parts(const proto::BundleEntry& entry, const std::string& name,
                   const Entry& whole) const {
    const auto read_part = [&](const Slice& slice) {
      const auto found = entries_.find(slice.key(name));
      require_intact(found != entries_.end(), index_path_, "a part of '" + name + "' is missing");
      return read_entry(found->second, name);
    };
    return join_parts(whole.dtype, whole.shape, entry.slices(), size_of_shards_with_parts(),
                      index_path_, read_part);
  }

  uint64_t size_of_shards_with_parts() const {
    uint64_t size = 0;
    for (const int shard : shards_with_parts_) size += open_shard(shard).size();
    return size;
  }

  std::string index_path_;
  int num_shards_ = 0;
  std::set<int> shards_with_parts_;
  std::map<std::string, proto::BundleEntry> entries_;
};

// Keeps the bundle at `prefix` whole while its only shard is replaced. A shard's name follows from
// the number of shards in the index, and readers open only those that an entry is in. So the shard
// gets a second name, and the index the number that leads there.
void set_shard_aside(const std::string& prefix) {
  const std::string index_path = prefix + ".index";
  if (!is_table(index_path)) return;
  Table table;
  try {
    table = read_table(index_path);
  } catch (const errors::DataLossError&) {
    return;  // There is nothing to keep.
  }
  proto::BundleHeader header;
  if (!formats::parse_binary(table[""], header) || header.num_shards() != 1) return;

  const std::string aside = shard_path(prefix, 0, kShardsWhileReplaced);
  std::error_code error;
  fs::remove(aside, error);
  const fs::path shard = fs::canonical(shard_path(prefix, 0, 1), error);
  if (!error) fs::create_hard_link(shard, aside, error);
  if (error) return;  // A file system without hard links is no reason not to save.
  header.set_num_shards(kShardsWhileReplaced);
  table[""] = formats::to_binary(header);
  write_file(index_path, encode_table(table));
}

}  // namespace

std::string bundle_prefix(const std::string& path) {
  const std::string suffix = fs::path(path).extension();
  const bool is_shard = suffix.starts_with(".data-") && suffix.find("-of-") != std::string::npos;
  return is_shard || suffix == ".index" || suffix == ".meta"
             ? path.substr(0, path.size() - suffix.size())
             : path;
}

std::unique_ptr<train::CheckpointReader> open_bundle(const std::string& prefix) {
  return std::make_unique<Reader>(prefix);
}

void write_bundle(const std::string& prefix, const train::CheckpointContents& contents) {
  proto::BundleHeader header;
  header.set_num_shards(1);
  header.mutable_version()->set_producer(kBundleVersion);
  Table table = {{"", formats::to_binary(header)}};

  AtomicFile data(shard_path(prefix, 0, 1));
  uint64_t offset = 0;
  for (const auto& [name, value] : contents.variables) {
    const FileBlock block =
        value.dtype() == string
            ? write_strings(data, value)
            : FileBlock{.size = value.nbytes(), .crc32c = write_block(data, bytes_of(value))};
    proto::BundleEntry entry;
    entry.set_dtype(formats::encode(value.dtype()));
    *entry.mutable_shape() = formats::encode(value.shape());
    entry.set_offset(static_cast<int64_t>(offset));
    entry.set_size(static_cast<int64_t>(block.size));
    entry.set_crc32c(mask_crc32c(block.crc32c));
    table[name] = formats::to_binary(entry);
    offset += block.size;
  }
  AtomicFile index(prefix + ".index");
  index.write(encode_table(table));
  data.flush();
  index.flush();
  if (!contents.meta_graph.empty()) write_file(prefix + ".meta", contents.meta_graph);
  set_shard_aside(prefix);
  // The index comes last, because it is what makes the checkpoint exist.
  data.commit();
  index.commit();
  std::error_code ignored;
  fs::remove(shard_path(prefix, 0, kShardsWhileReplaced), ignored);
}

void remove_bundle(const std::string& prefix) {
  std::error_code ignored;
  fs::remove(prefix + ".index", ignored);
  const fs::path absolute = fs::absolute(prefix);
  for (const auto& entry : fs::directory_iterator(absolute.parent_path(), ignored)) {
    const fs::path& file = entry.path();
    if (bundle_prefix(file) == absolute && (file != absolute || is_table(file)))
      fs::remove(file, ignored);
  }
}

}  // namespace sluice::saving
