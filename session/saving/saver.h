#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sluice/session/saving/checkpoint.h"
#include "sluice/session/session.h"

namespace sluice::train {

/// A variable, and where its value is in a checkpoint.
struct SavedVariable {
  std::string name;
  Variable variable;
  /// For a part of one of TensorFlow's partitioned variables, its place in the whole, as TensorFlow
  /// writes it: `10 4 5,5:-` is rows 5 to 9 of a [10,4].
  std::string slice{};
};

/// Variables to save under their own names, `{w, b}`, or under others, `{{"weights", w}}`.
struct VariableList : std::vector<SavedVariable> {
  VariableList() = default;
  VariableList(const std::vector<Variable>& variables);
  VariableList(std::initializer_list<Variable> variables);
  VariableList(const std::map<std::string, Variable>& by_name);
  VariableList(std::initializer_list<std::pair<const std::string, Variable>> by_name);
};

struct SaverOptions {
  KeywordsOnly _{};
  /// If left out, the default graph's global variables.
  VariableList var_list{};
  /// How many of this saver's checkpoints stay on disk. 0 keeps all.
  int max_to_keep = 5;
  /// Spares one checkpoint from `max_to_keep` each time that this long has passed.
  double keep_checkpoint_every_n_hours = 10000;
  /// The format to write. Both are always read.
  CheckpointFormat format = CheckpointFormat::kSluice;
};

/// A number, or an integer tensor to read it from.
using GlobalStep = std::variant<std::monostate, int64_t, Tensor>;

struct SaveOptions {
  KeywordsOnly _{};
  /// Makes `model.ckpt` into `model.ckpt-1000`.
  GlobalStep global_step{};
  std::string latest_filename = "checkpoint";
  /// Whether to save the graph too, for `import_meta_graph`.
  bool write_meta_graph = true;
  /// Whether to record the checkpoint for `latest_checkpoint`.
  bool write_state = true;
};

struct RestoreOptions {
  /// Leaves a variable that the checkpoint lacks as it is, provided that there is one to restore.
  bool allow_missing = false;
};

struct ImportMetaGraphOptions {
  bool clear_devices = false;
  /// The name scope of the new nodes. Checkpoints are still read by the original names.
  std::string import_scope{};
  std::map<std::string, Tensor> input_map{};
};

class Saver;

/// Adds a saved graph, with its variables and collections, to the default graph, and gives the
/// saver that restores it. `path` is a `.meta` file, or a checkpoint with or without that suffix.
Saver import_meta_graph(const std::string& path, const ImportMetaGraphOptions& options = {});

/// Saves variables to checkpoints and restores them by name. It adds no nodes to the graph.
/// Copies share one list of checkpoints to keep.
class Saver {
 public:
  Saver() : Saver(SaverOptions{}) {}
  explicit Saver(const SaverOptions& options);
  explicit Saver(const VariableList& var_list, SaverOptions options = {});

  /// Saves a consistent snapshot, even while other threads train, and gives the path to restore.
  /// If it fails or the process dies, the checkpoints from before are intact.
  std::string save(Session& sess, const std::string& save_path,
                   const SaveOptions& options = {}) const;
  template <class = void>
  std::string save(Session& sess, const std::string& save_path, const GlobalStep& step) const {
    return save(sess, save_path, SaveOptions{.global_step = step});
  }

  /// Sets every variable, or throws and sets none. The variables need not be initialised.
  /// Random streams go back to where they were too, if this saver has all the global variables.
  void restore(Session& sess, const std::string& save_path,
               const RestoreOptions& options = {}) const;

  /// Writes a `.meta` file, from which Sluice or TensorFlow can rebuild the graph and this saver.
  void export_meta_graph(const std::string& filename, bool as_text = false) const;

  const VariableList& var_list() const { return options_.var_list; }
  /// The checkpoints that this saver will delete in turn, oldest first.
  std::vector<std::string> last_checkpoints() const;
  /// Makes an earlier process's checkpoints this saver's own, so that `max_to_keep` covers them.
  void recover_last_checkpoints(const std::vector<std::string>& checkpoint_paths) const;

 private:
  class History;
  friend Saver import_meta_graph(const std::string& path, const ImportMetaGraphOptions& options);

  Saver(Graph graph, SaverOptions options);

  Graph graph_;
  SaverOptions options_;
  std::shared_ptr<History> history_;
};

/// Writes the default graph, with a saver of its global variables if it has any.
void export_meta_graph(const std::string& filename, bool as_text = false);

}  // namespace sluice::train
