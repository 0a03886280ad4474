#include "sluice/core/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/core/workers.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view verb, const std::string& path, int code = errno) {
  const std::string message =
      cat("Cannot ", verb, " '", path, "': ", std::generic_category().message(code));
  switch (code) {
    case ENOENT:
      throw errors::NotFoundError(message);
    case EACCES:
    case EPERM:
    case EROFS:
      throw errors::PermissionDeniedError(message);
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      throw errors::ResourceExhaustedError(message);
    default:
      throw errors::FailedPreconditionError(message);
  }
}

bool is_file_at(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

// A writer holds the lock on its partial file, so one that can be locked is a dead writer's.
void remove_if_abandoned(const std::string& partial) {
  const int descriptor = open(partial.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_file_at(descriptor, partial)) {
    unlink(partial.c_str());
  }
  close(descriptor);
}

// Makes a rename durable. Some file systems refuse, and the file is in place all the same.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) fail_to("read", path_);
  require<errors::FailedPreconditionError>(
      S_ISREG(status.st_mode), "Cannot read '", path_,
      S_ISDIR(status.st_mode) ? "': it is a folder, not a file" : "': it is not a regular file");
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail_to("read", path_);
  // Another process may have replaced the file since it was looked at.
  fstat(descriptor_, &status);
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::require_range(uint64_t offset, uint64_t count) const {
  require<errors::DataLossError>(holds(offset, count), "'", path_, "' is damaged: it has ", size_,
                                 " bytes, but should have ", count, " from position ", offset);
}

void InputFile::read(uint64_t offset, uint64_t count, void* destination) const {
  require_range(offset, count);
  for (uint64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor_, static_cast<char*>(destination) + done, count - done,
                              static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_to("read", path_);
    require<errors::DataLossError>(got > 0, "'", path_, "' was cut short while it was being read");
    done += got;
  }
}

int InputFile::threads_for(uint64_t count) {
  constexpr uint64_t kBytesPerThread = 2 << 20;
  const uint64_t most = count / kBytesPerThread;
  return most < 2 ? 1 : static_cast<int>(std::min<uint64_t>(most, available_cores()));
}

std::string InputFile::read(uint64_t offset, uint64_t count) const {
  require_range(offset, count);
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_to("write", path_);
    return;
  }
  if (path_.ends_with('/')) fail_to("write", path_, EISDIR);
  std::error_code error;
  fs::path destination = fs::absolute(path_, error);
  if (!error) destination = fs::weakly_canonical(destination, error);
  if (!error) fs::create_directories(destination.parent_path(), error);
  if (error) fail_to("write", path_, error.value());
  destination_ = destination;
  open_partial_file();
  if (exists) fchmod(descriptor_, old.st_mode & ACCESSPERMS);
}

// Partial files are numbered from 0 within a folder, and each writer takes the first number that no
// live writer has. So the next write there clears away what a killed process left.
void AtomicFile::open_partial_file() {
  for (int number = 0;; ++number) {
    const std::string partial =
        fs::path(destination_).replace_filename(cat(".sluice-partial-", number));
    remove_if_abandoned(partial);
    descriptor_ = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (descriptor_ < 0 && errno == EEXIST) continue;
    if (descriptor_ < 0) fail_to("write", path_);
    flock(descriptor_, LOCK_EX);
    // Before it was locked, another writer may have taken it for abandoned.
    if (is_file_at(descriptor_, partial)) {
      partial_ = partial;
      return;
    }
    close(descriptor_);
  }
}

AtomicFile::~AtomicFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
  close(descriptor_);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to("write", path_);
    bytes.remove_prefix(written);
    size_ += written;
  }
  // Starting the disk now lets it work while the rest is written, which leaves `flush` little.
  constexpr uint64_t kDiskBatch = 16 << 20;
  if (size_ - size_sent_to_disk_ >= kDiskBatch) {
    sync_file_range(descriptor_, static_cast<off_t>(size_sent_to_disk_), 0, SYNC_FILE_RANGE_WRITE);
    size_sent_to_disk_ = size_;
  }
}

void AtomicFile::flush() {
  if (!partial_.empty() && fsync(descriptor_) != 0) fail_to("write", path_);
}

void AtomicFile::commit() {
  if (partial_.empty()) return;
  flush();
  if (rename(partial_.c_str(), destination_.c_str()) != 0) fail_to("write", path_);
  partial_.clear();
  flock(descriptor_, LOCK_UN);
  sync_folder(fs::path(destination_).parent_path());
}

std::string read_file(const std::string& path) {
  const InputFile file(path);
  return file.read(0, file.size());
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace sluice
