#include "sluice/session/saving/sorted_table.h"

#include <google/protobuf/io/coded_stream.h>
#include <leveldb/env.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <filesystem>
#include <memory>
#include <new>

#include "sluice/session/saving/blocks.h"

namespace sluice::saving {
namespace {

using leveldb::Slice;
using leveldb::Status;

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr size_t kFooterSize = 48;
// A block's compression and checksum.
constexpr size_t kBlockTrailerSize = 5;

struct TableSource : leveldb::RandomAccessFile {
  Status Read(uint64_t offset, size_t count, Slice* result, char* /*scratch*/) const override {
    // Fewer bytes than a trailer means that a block's size wrapped round when that was added.
    if (offset > bytes.size() || count > bytes.size() - offset || count < kBlockTrailerSize) {
      return Status::Corruption("a block lies outside the file");
    }
    *result = {bytes.data() + offset, count};
    return Status::OK();
  }

  std::string bytes;
};

struct TableSink : leveldb::WritableFile {
  Status Append(const Slice& data) override {
    bytes.append(data.data(), data.size());
    return Status::OK();
  }
  Status Close() override { return Status::OK(); }
  Status Flush() override { return Status::OK(); }
  Status Sync() override { return Status::OK(); }

  std::string bytes;
};

// The footer has no checksum, and LevelDB allocates whatever sizes it gives.
bool has_sound_footer(std::string_view bytes) {
  if (bytes.size() < kFooterSize) return false;
  google::protobuf::io::CodedInputStream footer(
      reinterpret_cast<const uint8_t*>(bytes.data() + bytes.size() - kFooterSize), kFooterSize);
  constexpr int kOffsetsAndSizes = 4;
  for (int i = 0; i < kOffsetsAndSizes; ++i) {
    uint64_t number = 0;
    if (!footer.ReadVarint64(&number) || number > bytes.size()) return false;
  }
  return true;
}

Status read_rows(TableSource& source, Table& rows) {
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  Status status = leveldb::Table::Open(options, &source, source.bytes.size(), &opened);
  if (!status.ok()) return status;
  const std::unique_ptr<leveldb::Table> table(opened);
  leveldb::ReadOptions checked;
  checked.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> row(table->NewIterator(checked));
  for (row->SeekToFirst(); row->Valid(); row->Next()) {
    // An index that lists one block many times would otherwise keep us here for long.
    if (!rows.emplace(row->key().ToString(), row->value().ToString()).second) {
      return Status::Corruption("a key is repeated");
    }
  }
  return row->status();
}

}  // namespace

bool is_table(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const InputFile file(path);
  return file.size() >= kFooterSize &&
         file.read(file.size() - sizeof(kMagic), sizeof(kMagic)) == bytes_of_integer(kMagic);
}

Table read_table(const std::string& path) {
  TableSource source;
  source.bytes = read_file(path);
  require_intact(has_sound_footer(source.bytes), path,
                 "it has been cut short, or its end is overwritten");
  Table rows;
  Status status;
  try {
    status = read_rows(source, rows);
  } catch (const std::bad_alloc&) {
    status = Status::Corruption("a block is larger than the file");
  }
  require_intact(status.ok(), path, status.ToString());
  return rows;
}

std::string encode_table(const Table& table) {
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;
  TableSink sink;
  leveldb::TableBuilder builder(options, &sink);
  for (const auto& [key, value] : table) builder.Add(key, value);
  builder.Finish();
  return std::move(sink.bytes);
}

}  // namespace sluice::saving
