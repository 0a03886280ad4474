// An .npz file is a zip archive of .npy files.

#include <libdeflate.h>
#include <zip.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "sluice/core/memory.h"
#include "sluice/io/npy.h"
#include "sluice/io/reading.h"

namespace sluice::io {
namespace {

using errors::DataLossError;

constexpr std::string_view kSuffix = ".npy";
constexpr std::string_view kEndRecord = "PK\5\6";

// A zip archive in memory.
class Archive {
 public:
  Archive(std::string_view bytes, int flags)
      : source_(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free),
        zip_(zip_open_from_source(source_.get(), flags, nullptr), zip_discard) {
    require<DataLossError>(zip_ != nullptr, "the zip archive is damaged or cut short");
    zip_source_keep(source_.get());  // Both we and the archive will free it.
  }

  zip_t* get() const { return zip_.get(); }

  void check(bool succeeded) const {
    if (!succeeded) fail<DataLossError>(zip_strerror(get()));
  }

  // Closes the archive and gives its bytes.
  std::string finish() {
    check(zip_close(get()) == 0);
    static_cast<void>(zip_.release());  // NOLINT(bugprone-unused-return-value): closing freed it.
    zip_stat_t stat;
    bool succeeded = zip_source_stat(source_.get(), &stat) == 0;
    std::string bytes(succeeded ? stat.size : 0, '\0');
    succeeded = succeeded && zip_source_open(source_.get()) == 0 &&
                zip_source_read(source_.get(), bytes.data(), bytes.size()) == std::ssize(bytes);
    require<errors::InternalError>(succeeded, "libzip failed to make the archive");
    return bytes;
  }

 private:
  std::unique_ptr<zip_source_t, decltype(&zip_source_free)> source_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_;
};

class NpzReader {
 public:
  explicit NpzReader(std::string_view bytes)
      : archive_(require_zip(bytes), ZIP_RDONLY), unclaimed_(bytes.size()) {
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
      const char* name = zip_get_name(archive_.get(), i, 0);
      archive_.check(name != nullptr);
      std::string_view key = name;
      // Zipping a folder by hand adds entries for folders, and on a Mac for their metadata.
      if (key.ends_with('/') || key.starts_with("__MACOSX/")) continue;
      if (key.ends_with(kSuffix)) key.remove_suffix(kSuffix.size());
      entries_[std::string(key)] = i;
    }
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& entry : entries_) names.push_back(entry.first);
    return names;
  }

  Array read(const std::string& name) {
    if (!entries_.contains(name)) detail::fail_unknown_name(name, names());
    return detail::naming(cat("array '", name, "'"), [&] { return read_entry(entries_.at(name)); });
  }

 private:
  static std::string_view require_zip(std::string_view bytes) {
    if (!bytes.starts_with("PK")) detail::fail_wrong_format(bytes, "an .npz file");
    return bytes;
  }

  Array read_entry(zip_int64_t index) {
    zip_stat_t stat;
    archive_.check(zip_stat_index(archive_.get(), index, 0, &stat) == 0);
    const size_t ratio = stat.comp_method == ZIP_CM_STORE ? 1 : detail::kMaxDeflateRatio;
    require<DataLossError>(stat.comp_size <= unclaimed_ && stat.size <= stat.comp_size * ratio,
                           "the archive claims ", stat.size, " bytes, more than it can hold");
    unclaimed_ -= stat.comp_size;

    if (stat.comp_method != ZIP_CM_DEFLATE) return detail::decode_npy(extract(index, stat.size, 0));

    // libzip would unpack it with zlib, at less than half the speed.
    const detail::Bytes file = detail::inflate(extract(index, stat.comp_size, ZIP_FL_COMPRESSED),
                                               detail::Wrapper::kNone, stat.size, stat.size);
    require<DataLossError>(file.view.size() == stat.size &&
                               libdeflate_crc32(0, file.view.data(), file.view.size()) == stat.crc,
                           "its data is damaged");
    return detail::decode_npy(file);
  }

  detail::Bytes extract(zip_int64_t index, size_t size, zip_flags_t flags) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(archive_.get(), index, flags), zip_fclose);
    archive_.check(file != nullptr);
    const auto buffer = allocate(size + 1);
    // libzip checks the CRC at the end of an entry, so read on until it reports that end.
    const bool whole = std::cmp_equal(zip_fread(file.get(), buffer.get(), size), size) &&
                       zip_fread(file.get(), buffer.get() + size, 1) == 0;
    require<DataLossError>(whole, "its data is damaged");
    return detail::Bytes::owning(buffer, size);
  }

  Archive archive_;
  std::map<std::string, zip_int64_t> entries_;
  // Entries that overlap could otherwise unpack the same bytes over and over.
  size_t unclaimed_;
};

}  // namespace

NamedArrays decode_npz(std::string_view bytes) {
  NpzReader reader(bytes);
  NamedArrays arrays;
  for (const std::string& name : reader.names()) arrays[name] = reader.read(name);
  return arrays;
}

std::string encode_npz(const NamedArrays& arrays, const NpzOptions& options) {
  // libzip writes nothing for an archive without entries, which NumPy wouldn't open.
  if (arrays.empty()) return std::string(kEndRecord) + std::string(18, '\0');

  std::deque<std::string> files;  // libzip reads them only when the archive is closed.
  Archive archive({}, ZIP_TRUNCATE);
  for (const auto& entry : arrays) {
    const std::string& file = files.emplace_back(
        detail::naming(cat("array '", entry.first, "'"), [&] { return encode_npy(entry.second); }));
    zip_source_t* source = zip_source_buffer(archive.get(), file.data(), file.size(), 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), cat(entry.first, kSuffix).c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(source);
    archive.check(index >= 0);
    constexpr int kNumpyLevel = 6;
    archive.check(zip_set_file_compression(archive.get(), index,
                                           options.compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                           kNumpyLevel) == 0);
  }
  return archive.finish();
}

NamedArrays load_npz(const std::filesystem::path& path) {
  return detail::decode_file(path, decode_npz);
}

Array load_npz(const std::filesystem::path& path, const std::string& name) {
  return detail::decode_file(path,
                             [&](std::string_view bytes) { return NpzReader(bytes).read(name); });
}

void save_npz(const std::filesystem::path& path, const NamedArrays& arrays,
              const NpzOptions& options) {
  write_file(path, encode_npz(arrays, options));
}

}  // namespace sluice::io
