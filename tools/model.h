#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arguments.h"
#include "sluice/session/saving/saved_model.h"
#include "sluice/session/saving/saver.h"

namespace sluice::tools {

/// What the help says a MODEL can be.
inline constexpr const char* kModelHelp =
    "MODEL is a GraphDef (binary or text), a .meta file, a SavedModel folder or a checkpoint.\n"
    "The last two bring their variables' values with them.";

/// The flags that `Model` reads, followed by `more`.
std::vector<Flag> model_flags(const std::vector<Flag>& more);
/// Those and the ones that `Request` reads, followed by `more`.
std::vector<Flag> request_flags(const std::vector<Flag>& more);

/// The value of `--format`, if given.
std::optional<train::CheckpointFormat> format_flag(const Arguments& arguments);

/// Whether `path` is a checkpoint, as opposed to a graph that lies beside one.
bool is_checkpoint(const std::string& path);

/// The first operand, loaded into the default graph and a session, restored and set up.
class Model {
 public:
  explicit Model(const Arguments& arguments);

  Session& session() { return session_; }
  /// All of the graph's, under the names that its checkpoints give them.
  const train::VariableList& variables() const { return variables_; }
  const std::map<std::string, saved_model::Signature>& signatures() const { return signatures_; }

  /// Saves the variables that have values.
  void save(const std::string& path, train::CheckpointFormat format);

 private:
  void load(const std::string& path);
  void import_graph_file(const std::string& path);
  void restore(const std::string& path);
  void add_unlisted_variables();

  Session session_;
  train::VariableList variables_;
  std::map<std::string, saved_model::Signature> signatures_;
};

/// What the flags ask of the default graph. Making one adds the gradients to it.
struct Request {
  explicit Request(const Arguments& arguments);

  /// The targets, then the fetches.
  std::vector<Fetch> everything() const;

  FeedDict feeds;
  std::vector<Fetch> targets;
  /// The fetches and gradients, and each one's text as it was typed.
  std::vector<Fetch> fetches;
  std::vector<std::string> fetch_names;
};

/// A tensor of the default graph. A node's name alone means its first output.
Tensor find_tensor(const std::string& name);
/// A node of the default graph. A tensor's name means the node that makes it.
Operation find_operation(const std::string& name);

}  // namespace sluice::tools
