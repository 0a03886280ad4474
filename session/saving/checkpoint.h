#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/core/array.h"

// Checkpoints as files, without a graph or a session.
namespace sluice::train {

enum class CheckpointFormat {
  /// One file, with the graph and the positions of random streams in it.
  kSluice,
  /// TensorFlow's `.index` and `.data-*` files.
  kTensorFlow,
};

/// An open checkpoint of either format. Values are read, and checked, when they are asked for.
class CheckpointReader {
 public:
  struct Entry {
    DType dtype;
    Shape shape;
  };

  virtual ~CheckpointReader() = default;

  virtual CheckpointFormat format() const = 0;
  const std::string& path() const { return path_; }
  /// By name.
  const std::map<std::string, Entry>& variables() const { return variables_; }
  std::map<std::string, Shape> get_variable_to_shape_map() const;
  bool has_tensor(const std::string& name) const { return variables_.contains(name); }
  Array get_tensor(const std::string& name) const;
  /// Lets this many threads share the reading of a large variable, instead of one.
  void set_threads(int threads) { threads_ = threads; }

  /// The positions of random streams.
  virtual std::map<std::string, int64_t> counters() const = 0;
  /// The serialised meta graph that was saved with the variables, or nothing.
  virtual std::string meta_graph() const;

 protected:
  explicit CheckpointReader(std::string path) : path_(std::move(path)) {}
  void add_variable(const std::string& name, const Entry& entry) { variables_[name] = entry; }
  int threads() const { return threads_; }

 private:
  virtual Array read(const std::string& name, const Entry& entry) const = 0;

  std::string path_;
  std::map<std::string, Entry> variables_;
  int threads_ = 1;
};

/// Opens a Sluice checkpoint, or a TensorFlow one by its prefix or by any of its files. The single
/// file that TensorFlow wrote before release 0.12 opens too.
std::unique_ptr<CheckpointReader> load_checkpoint(const std::string& path);

struct CheckpointContents {
  std::map<std::string, Array> variables{};
  /// TensorFlow's format has no place for these.
  std::map<std::string, int64_t> counters{};
  /// In TensorFlow's format, this becomes the `.meta` file.
  std::string meta_graph{};
};

/// Writes atomically and durably, straight from the arrays.
void write_checkpoint(const std::string& path, const CheckpointContents& contents,
                      CheckpointFormat format = CheckpointFormat::kSluice);

/// The format of the checkpoint at `path`, judged by its files' names and first bytes alone.
std::optional<CheckpointFormat> checkpoint_format(const std::string& path);
/// Whether there is a file for `load_checkpoint` to try.
bool checkpoint_exists(const std::string& path);

/// What a folder's state file says, with paths that can be opened from the current directory.
struct CheckpointState {
  std::string model_checkpoint_path;
  /// Oldest first.
  std::vector<std::string> all_model_checkpoint_paths;
};

/// Nothing if the folder has no state file. A checkpoint that the file places elsewhere, as
/// TensorFlow's does after a folder has been moved, is looked for in the folder first.
std::optional<CheckpointState> get_checkpoint_state(
    const std::string& checkpoint_dir, const std::string& latest_filename = "checkpoint");

/// The path of the newest checkpoint that the state file names and that exists, or an empty string.
std::string latest_checkpoint(const std::string& checkpoint_dir,
                              const std::string& latest_filename = "checkpoint");

/// Writes the state file. Checkpoints in the folder are named by relative paths.
void update_checkpoint_state(const std::string& checkpoint_dir, const CheckpointState& state,
                             const std::string& latest_filename = "checkpoint");

}  // namespace sluice::train
