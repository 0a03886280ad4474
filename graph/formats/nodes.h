#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/node.h"
#include "sluice/proto/graph.pb.h"

// Nodes, to and from their messages. For the library's own use.
namespace sluice::formats {

/// The op that stands for a `Const` whose last listed element repeats many times. It takes memory
/// only in a plan that needs it, and is exported as the `Const` that it was.
inline constexpr std::string_view kPaddedConstant = "_PaddedConst";

/// What a graph keeps of imported files only to export it again.
struct Carried {
  absl::flat_hash_map<const Node*, std::vector<proto::Attr>> attrs;
  std::map<std::string, proto::FunctionLibrary::Function> functions;
  std::map<std::string, proto::FunctionLibrary::Gradient> function_gradients;
};

/// `node`, `node:1` or `^node`, taken apart.
struct InputName {
  static InputName parse(std::string_view text);

  std::string_view node;
  int index = 0;
  bool is_control = false;
  /// Whether the text had a colon, which makes it a tensor's name and not an operation's.
  bool has_index = false;
};

/// Whether `graph_def` is more than bytes that happened to parse.
bool is_plausible(const proto::GraphDef& graph_def);

/// Finds imported nodes by the names that they had in the file.
class ImportedNodes {
 public:
  /// Adds `graph_def`'s nodes to `graph`. A file whose edges make no sense adds none.
  ImportedNodes(const proto::GraphDef& graph_def, const Graph& graph, const ImportOptions& options,
                bool clear_devices = false);

  /// A tensor, or an operation with the index `Fetch::kOperation`. Null if there is none.
  Output find(std::string_view name) const;
  /// Throws `NotFoundError` if there is none.
  Tensor tensor(std::string_view name) const;
  /// What was put before each name: nothing, or a name scope and a slash.
  const std::string& prefix() const { return prefix_; }
  /// Whether any node now has another name than in the file.
  bool renamed() const { return renamed_; }

 private:
  std::map<std::string, Node*, std::less<>> nodes_;
  std::string prefix_;
  bool renamed_ = false;
};

proto::GraphDef export_nodes(const Graph& graph);

/// `node` for output 0, as inputs are written, and `node:1` for the others.
std::string input_name(const Output& output);

}  // namespace sluice::formats
