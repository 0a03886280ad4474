#include <absl/strings/str_format.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <mutex>
#include <system_error>

#include "sluice/core/errors.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/core/raw_bytes.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/io/summary/summary.h"
#include "sluice/io/summary/values.h"
#include "sluice/proto/events.pb.h"

namespace sluice::summary {
namespace {

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads a folder's files in the order of their names.
std::string new_file_name() {
  static std::atomic<int> count = 0;
  return absl::StrFormat("events.out.tfevents.%.6f.%d.%d", seconds_since_1970(), getpid(), count++);
}

std::string with_checksum(const std::string& bytes) {
  return bytes + bytes_of_integer(kernels::mask_crc32c(kernels::crc32c(bytes)));
}

}  // namespace

class FileWriter::EventFile {
 public:
  explicit EventFile(const std::filesystem::path& path) : path_(path) {
    std::error_code error;
    if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
    if (!error) stream_.open(path, std::ios::binary);
    if (!error && !stream_) error.assign(errno, std::generic_category());
    require<errors::PermissionDeniedError>(!error, "can't write ", path_, ": ", error.message());
  }

  // A record is a length and that many bytes, each followed by its checksum.
  void append(proto::Event& event) {
    event.set_wall_time(seconds_since_1970());
    const std::string bytes = event.SerializeAsString();
    const std::scoped_lock lock(mutex_);
    require<errors::FailedPreconditionError>(stream_.is_open(), "the writer of ", path_,
                                             " is closed");
    stream_ << with_checksum(bytes_of_integer<uint64_t>(bytes.size())) + with_checksum(bytes)
            << std::flush;
    require<errors::ResourceExhaustedError>(stream_.good(), "can't write ", path_,
                                            "; is the disk full?");
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    stream_.close();
  }

 private:
  std::string path_;
  std::mutex mutex_;
  std::ofstream stream_;
};

FileWriter::FileWriter(const std::filesystem::path& logdir)
    : path_(logdir / new_file_name()), file_(std::make_unique<EventFile>(path_)) {
  proto::Event event;
  event.set_file_version("brain.Event:2");
  file_->append(event);
}

FileWriter::FileWriter(const std::filesystem::path& logdir, const Graph& graph)
    : FileWriter(logdir) {
  add_graph(graph);
}

FileWriter::FileWriter(FileWriter&&) noexcept = default;
FileWriter& FileWriter::operator=(FileWriter&&) noexcept = default;
FileWriter::~FileWriter() = default;

void FileWriter::add_summary(const Array& summary, int64_t global_step) {
  proto::Event event;
  event.set_step(global_step);
  require(summary.dtype() == string && summary.size() == 1 &&
              event.mutable_summary()->ParseFromString(summary.item<std::string>()),
          "add_summary takes the fetched value of a summary; for a plain number, use add_scalar");
  file_->append(event);
}

void FileWriter::add_scalar(const std::string& tag, double value, int64_t global_step) {
  add_summary(detail::encode_scalar(tag, value), global_step);
}

void FileWriter::add_histogram(const std::string& tag, const Array& values, int64_t global_step) {
  add_summary(detail::encode_histogram(tag, values), global_step);
}

void FileWriter::add_graph(const Graph& graph) {
  proto::Event event;
  event.set_graph_def(as_graph_def(graph).SerializeAsString());
  file_->append(event);
}

void FileWriter::close() { file_->close(); }

}  // namespace sluice::summary
