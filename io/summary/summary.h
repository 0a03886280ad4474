#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "sluice/graph/graph.h"
#include "sluice/graph/input.h"

// Summaries for TensorBoard. A summary is a string tensor: fetch it, and give it to a `FileWriter`.
namespace sluice::summary {

struct SummaryOptions {
  /// The collections to join. `merge_all` gathers the default one.
  std::vector<std::string> collections = {"summaries"};
};

/// The tag is `name` under the name scope in force, made unique.
Tensor scalar(const std::string& name, const Input& tensor, const SummaryOptions& options = {});
/// A run in which one of `values` isn't finite throws.
Tensor histogram(const std::string& name, const Input& values, const SummaryOptions& options = {});

struct ImageOptions {
  int64_t max_outputs = 3;
  std::vector<std::string> collections = {"summaries"};
};
/// Shows the first images of [count, height, width, channels], with 1, 3 or 4 channels. uint8 is
/// shown as it is. Floats are scaled for each image, with zero as grey if it has negative values.
Tensor image(const std::string& name, const Input& tensor, const ImageOptions& options = {});

Tensor merge(const std::vector<Tensor>& inputs, const std::string& name = {}, CallSite = {});

struct MergeAllOptions {
  std::string key = "summaries";
  /// A regular expression that must match the start of a summary's name.
  std::string scope{};
};
/// Null if the default graph has no summaries.
Tensor merge_all(const MergeAllOptions& options = {}, CallSite = {});

/// Adds the summary ops to the engine. The functions above do that by themselves; call this before
/// importing a graph whose own summaries are to be fetched.
void register_ops();

/// Writes a new event file in a folder. Each event is in the file when its call returns, so
/// TensorBoard shows a run as it goes. Any thread may call it.
class FileWriter {
 public:
  /// Makes the folder if need be.
  explicit FileWriter(const std::filesystem::path& logdir);
  FileWriter(const std::filesystem::path& logdir, const Graph& graph);
  FileWriter(FileWriter&&) noexcept;
  FileWriter& operator=(FileWriter&&) noexcept;
  ~FileWriter();

  /// `summary` is the fetched value of a summary tensor.
  void add_summary(const Array& summary, int64_t global_step = 0);
  /// Records values that the program has on the host.
  void add_scalar(const std::string& tag, double value, int64_t global_step);
  void add_histogram(const std::string& tag, const Array& values, int64_t global_step);
  void add_graph(const Graph& graph);

  /// Has nothing to do. Ported programs call it.
  void flush() {}
  /// Adding to a closed writer throws.
  void close();

  const std::filesystem::path& path() const { return path_; }

 private:
  class EventFile;

  std::filesystem::path path_;
  std::unique_ptr<EventFile> file_;
};

}  // namespace sluice::summary

namespace sluice::train {

/// The old name of `summary::FileWriter`.
using SummaryWriter = summary::FileWriter;

}  // namespace sluice::train
