#include "sluice/session/saving/saver.h"

#include <chrono>
#include <deque>
#include <filesystem>
#include <mutex>
#include <set>

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/session/saving/meta_graph.h"
#include "sluice/session/saving/tensorflow_format.h"
#include "sluice/session/saving/transfer.h"

namespace sluice::train {
namespace {

namespace fs = std::filesystem;

SaverOptions with_variables(SaverOptions options, const VariableList& variables) {
  options.var_list = variables;
  return options;
}

Graph graph_with(const VariableList& variables) {
  require(!variables.empty(), "There are no variables to save or restore. A Saver covers those ",
          "that exist when it is made");
  return variables.front().variable.graph();
}

void require_same_graph(const Session& sess, const VariableList& variables) {
  require(sess.graph() == graph_with(variables),
          "The Saver's variables are not in the graph that the session runs");
}

// Nothing if there is no step.
std::string step_suffix(const GlobalStep& step, Session& sess) {
  if (const auto* number = std::get_if<int64_t>(&step)) return cat("-", *number);
  const auto* tensor = std::get_if<Tensor>(&step);
  return tensor != nullptr && *tensor ? cat("-", sess.run(*tensor).item<int64_t>()) : "";
}

}  // namespace

VariableList::VariableList(const std::vector<Variable>& variables) {
  std::set<const Node*> seen;
  for (const Variable& variable : variables) {
    if (seen.insert(&variable.node()).second) push_back({variable.op().name(), variable});
  }
}

VariableList::VariableList(std::initializer_list<Variable> variables)
    : VariableList(std::vector<Variable>(variables)) {}

VariableList::VariableList(const std::map<std::string, Variable>& by_name) {
  for (const auto& [name, variable] : by_name) push_back({name, variable});
}

VariableList::VariableList(std::initializer_list<std::pair<const std::string, Variable>> by_name) {
  for (const auto& [name, variable] : by_name) push_back({name, variable});
}

// The checkpoints that a saver has written and not yet deleted.
class Saver::History {
 public:
  struct Checkpoint {
    std::string path;
    CheckpointFormat format;
    // As it was when it was saved, whatever the current directory is by now.
    fs::path absolute = fs::absolute(path).lexically_normal();
    std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  };

  void add(const Checkpoint& checkpoint) {
    std::erase_if(kept, [&](const Checkpoint& old) { return old.absolute == checkpoint.absolute; });
    kept.push_back(checkpoint);
  }

  bool has_surplus(int max_to_keep) const {
    return max_to_keep > 0 && std::ssize(kept) > max_to_keep;
  }

  void delete_surplus(const SaverOptions& options) {
    const std::chrono::duration<double, std::chrono::hours::period> period(
        options.keep_checkpoint_every_n_hours);
    for (; has_surplus(options.max_to_keep); kept.pop_front()) {
      const Checkpoint& oldest = kept.front();
      std::error_code ignored;
      if (period.count() > 0 && oldest.time - last_spared_ >= period) {
        last_spared_ = oldest.time;
      } else if (oldest.format == CheckpointFormat::kSluice) {
        fs::remove(oldest.absolute, ignored);
      } else {
        saving::remove_bundle(oldest.absolute);
      }
    }
  }

  std::mutex mutex;
  std::deque<Checkpoint> kept;

 private:
  std::chrono::steady_clock::time_point last_spared_ = std::chrono::steady_clock::now();
};

Saver::Saver(const SaverOptions& options)
    : Saver(options.var_list.empty() ? global_variables() : options.var_list, options) {}

Saver::Saver(const VariableList& var_list, SaverOptions options)
    : Saver(graph_with(var_list), with_variables(std::move(options), var_list)) {}

Saver::Saver(Graph graph, SaverOptions options)
    : graph_(std::move(graph)),
      options_(std::move(options)),
      history_(std::make_shared<History>()) {
  require(options_.max_to_keep >= 0, "max_to_keep must not be negative, but is ",
          options_.max_to_keep);
  saving::require_distinct_names(options_.var_list);
  for (const SavedVariable& saved : options_.var_list) {
    require(saved.variable.graph() == graph_, "A Saver's variables must belong to one graph");
  }
}

std::string Saver::save(Session& sess, const std::string& save_path,
                        const SaveOptions& options) const {
  require_same_graph(sess, options_.var_list);
  std::string path = save_path + step_suffix(options.global_step, sess);
  const fs::path folder = fs::path(path).parent_path();
  require(!options.write_state || fs::path(path).filename() != options.latest_filename, "'", path,
          "' is the name of the file that records the latest checkpoint. Choose another");

  std::string meta_graph;
  if (options.write_meta_graph) {
    const auto message = saving::make_meta_graph(graph_, options_.var_list, options_.max_to_keep);
    // A graph too large for a file is no reason to lose the variables.
    if (formats::fits_in_file(message)) meta_graph = formats::to_binary(message);
  }

  const std::scoped_lock lock(history_->mutex);
  sess.read_state([&](const SessionState& state) {
    CheckpointContents contents = saving::collect_variables(state, options_.var_list);
    contents.meta_graph = std::move(meta_graph);
    write_checkpoint(path, contents, options_.format);
  });
  history_->add({path, options_.format});

  const auto record_history = [&] {
    if (!options.write_state) return;
    CheckpointState state{path, {}};
    for (const History::Checkpoint& checkpoint : history_->kept) {
      state.all_model_checkpoint_paths.push_back(checkpoint.absolute);
    }
    update_checkpoint_state(folder.empty() ? "." : folder, state, options.latest_filename);
  };
  // Whenever the process dies, the state file's latest checkpoint exists, and its list has every
  // older one that is still to be deleted.
  record_history();
  if (history_->has_surplus(options_.max_to_keep)) {
    history_->delete_surplus(options_);
    record_history();
  }
  return path;
}

void Saver::restore(Session& sess, const std::string& save_path,
                    const RestoreOptions& options) const {
  require_same_graph(sess, options_.var_list);
  saving::restore_variables(sess, options_.var_list, save_path, options);
}

void Saver::export_meta_graph(const std::string& filename, bool as_text) const {
  saving::write_meta_graph(saving::make_meta_graph(graph_, options_.var_list, options_.max_to_keep),
                           filename, as_text);
}

std::vector<std::string> Saver::last_checkpoints() const {
  const std::scoped_lock lock(history_->mutex);
  std::vector<std::string> paths;
  for (const History::Checkpoint& checkpoint : history_->kept) paths.push_back(checkpoint.path);
  return paths;
}

void Saver::recover_last_checkpoints(const std::vector<std::string>& checkpoint_paths) const {
  const std::scoped_lock lock(history_->mutex);
  history_->kept.clear();
  for (const std::string& path : checkpoint_paths) {
    if (const auto format = checkpoint_format(path)) history_->add({path, *format});
  }
}

Saver import_meta_graph(const std::string& path, const ImportMetaGraphOptions& options) {
  const Graph graph = get_default_graph();
  const proto::MetaGraphDef meta_graph = saving::read_meta_graph(path);
  SaverOptions saver{.var_list = saving::import_meta_graph(meta_graph, graph, options).variables};
  if (meta_graph.has_saver_def()) {
    saver.max_to_keep = std::max(meta_graph.saver_def().max_to_keep(), 0);
  }
  return {graph, std::move(saver)};
}

void export_meta_graph(const std::string& filename, bool as_text) {
  saving::write_meta_graph(
      saving::make_meta_graph(get_default_graph(), global_variables(), SaverOptions().max_to_keep),
      filename, as_text);
}

}  // namespace sluice::train
