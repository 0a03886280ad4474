#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Files. Each error names the path and the cause, and has the matching kind: `NotFoundError`,
// `PermissionDeniedError`, or `ResourceExhaustedError` for a full disk.
namespace sluice {

/// A file that is open for reading at any position, from any thread.
class InputFile {
 public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  bool holds(uint64_t offset, uint64_t count) const {
    return offset <= size_ && count <= size_ - offset;
  }

  /// Each throws `DataLossError`, before it allocates, if the file ends too soon.
  void read(uint64_t offset, uint64_t count, void* destination) const;
  std::string read(uint64_t offset, uint64_t count) const;

  /// How many threads are worth starting to read that much. Most of a read is the system clearing
  /// fresh pages and copying to them, which cores can share.
  static int threads_for(uint64_t count);

 private:
  void require_range(uint64_t offset, uint64_t count) const;

  std::string path_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

/// A file that appears whole or not at all. Until `commit`, whatever was at the path stays there,
/// even if the process is killed or the disk fills up. A device or a pipe is simply written to.
class AtomicFile {
 public:
  /// Makes the folders that lead to `path`.
  explicit AtomicFile(std::string path);
  /// Discards what was written, unless it was committed.
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// Appends, without buffering.
  void write(std::string_view bytes);
  /// Waits until the bytes are on the disk. `commit` does that too; this lets several files get
  /// past every likely failure before any replaces its predecessor.
  void flush();
  /// Puts the file in place, so that it survives a power cut.
  void commit();

 private:
  void open_partial_file();

  std::string path_;
  std::string destination_;  // `path_`, with links followed.
  std::string partial_;      // Empty if there is nothing to rename or discard.
  int descriptor_ = -1;
  uint64_t size_ = 0;
  uint64_t size_sent_to_disk_ = 0;
};

std::string read_file(const std::string& path);
/// Writes through an `AtomicFile`.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace sluice
