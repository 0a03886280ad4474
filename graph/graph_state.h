#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <typeindex>
#include <vector>

#include "sluice/graph/node.h"

namespace sluice {

class BuildContext;

/// The nodes that make up a variable, as in TensorFlow's `VariableDef`. An imported variable may
/// lack any of them.
struct VariableParts {
  Node* initializer = nullptr;
  Output initial_value{};
  Output snapshot{};
  bool trainable = false;
  /// The optimizer that keeps its state in this variable, for error messages.
  std::string owner{};
};

/// What a `Graph` is a handle to.
struct GraphState : std::enable_shared_from_this<GraphState> {
  /// Takes a finished node and gives it its id. Throws if the name is taken or the graph is final.
  Node& insert(Node&& node);
  Node* find(const std::string& name) const;

  /// State that a higher layer keeps per graph, such as variable scopes. It must hold `Output`s,
  /// not `Tensor`s, which would keep the graph alive for ever.
  template <class Extension>
  Extension& extension() {
    std::shared_ptr<void>& slot = extensions[typeid(Extension)];
    if (!slot) slot = std::make_shared<Extension>();
    return *static_cast<Extension*>(slot.get());
  }

  /// Guards `nodes`, `nodes_by_name`, and the keys and owners in `variables`, which sessions read
  /// while another thread builds.
  mutable std::mutex mutex;
  std::deque<Node> nodes;
  absl::flat_hash_map<std::string, Node*> nodes_by_name;

  /// How often each name, in lower case, has been asked for.
  absl::flat_hash_map<std::string, int> name_uses;
  /// An operation's index is `Fetch::kOperation`.
  std::map<std::string, std::vector<Output>> collections;
  absl::flat_hash_map<const Node*, VariableParts> variables;
  std::map<std::type_index, std::shared_ptr<void>> extensions;
  std::optional<int64_t> seed;
  bool finalized = false;

  // The scopes in force.
  std::string name_prefix;  // Empty, or ends in a slash.
  std::vector<Node*> control_inputs;
  std::string device;
  BuildContext* context = nullptr;
};

}  // namespace sluice
