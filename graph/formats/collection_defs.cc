#include "sluice/graph/formats/collection_defs.h"

#include <algorithm>

#include "sluice/graph/collections.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/graph/graph_state.h"

namespace sluice::formats {
namespace {

// Collections of things that Sluice has no use for, such as TensorFlow's records of its loops.
struct CarriedCollections {
  std::map<std::string, proto::Collection> by_key;
};

// TensorFlow 1.14 writes these as `VariableDef`s, and variables in other collections by name.
bool holds_variable_defs(std::string_view key) {
  return std::ranges::any_of(
      std::array{GraphKeys::GLOBAL_VARIABLES, GraphKeys::LOCAL_VARIABLES,
                 GraphKeys::TRAINABLE_VARIABLES, GraphKeys::MODEL_VARIABLES,
                 GraphKeys::MOVING_AVERAGE_VARIABLES, GraphKeys::GLOBAL_STEP},
      [&](const auto& standard) { return standard.name == key; });
}

std::string full_name(const Output& item) {
  return item.index == Fetch::kOperation ? item.node->name : item.tensor().name();
}

Output find_tensor(const ImportedNodes& nodes, std::string_view name) {
  const Output found = nodes.find(name);
  return found.index == Fetch::kOperation ? Output{} : found;
}

// Gives the variable, or null if it isn't one that Sluice can hold.
Output import_variable(const std::string& bytes, const ImportedNodes& nodes, GraphState& state) {
  proto::VariableDef def;
  if (!parse_binary(bytes, def)) return {};
  const Output variable = find_tensor(nodes, def.variable_name());
  const auto found = state.variables.find(variable.node);
  if (found == state.variables.end()) return {};

  VariableParts& parts = found->second;
  if (Node* initializer = nodes.find(def.initializer_name()).node) parts.initializer = initializer;
  if (const Output value = find_tensor(nodes, def.initial_value_name()); value.node != nullptr) {
    parts.initial_value = value;
  }
  if (const Output snapshot = find_tensor(nodes, def.snapshot_name()); snapshot.node != nullptr) {
    parts.snapshot = snapshot;
  }
  parts.trainable = def.trainable();
  return variable;
}

std::string export_variable(const Output& handle, const VariableParts& parts) {
  proto::VariableDef def;
  def.set_variable_name(full_name(handle));
  // TensorFlow looks these two up even if they are empty.
  def.set_initializer_name((parts.initializer != nullptr ? parts.initializer : handle.node)->name);
  def.set_snapshot_name(full_name(parts.snapshot.node != nullptr ? parts.snapshot : handle));
  if (parts.initial_value.node != nullptr) {
    def.set_initial_value_name(full_name(parts.initial_value));
  }
  def.set_is_resource(Variable::from_tensor(handle.tensor()).is_resource());
  def.set_trainable(parts.trainable);
  return to_binary(def);
}

}  // namespace

void import_collections(const proto::MetaGraphDef& meta_graph, const ImportedNodes& nodes,
                        const Graph& graph) {
  GraphState& state = graph.state();
  for (const proto::Collection& collection : meta_graph.collection_def()) {
    const std::string& key = collection.key();
    const proto::Collection::Items& items = collection.value();
    const auto add = [&](const Output& item) {
      if (item.node != nullptr) state.collections[key].push_back(item);
    };
    if (items.has_node_list()) {
      for (const std::string& name : items.node_list().value()) add(nodes.find(name));
    } else if (holds_variable_defs(key) || key == GraphKeys::METRIC_VARIABLES.name) {
      for (const std::string& bytes : items.bytes_list().value()) {
        add(import_variable(bytes, nodes, state));
      }
    } else if (!nodes.renamed()) {  // Such items hold names that we couldn't change to match.
      state.extension<CarriedCollections>().by_key.emplace(key, collection);
    }
  }
  // Files from before TensorFlow 1.9 say which variables are trainable only in this way.
  const auto trainable = state.collections.find(GraphKeys::TRAINABLE_VARIABLES);
  if (trainable == state.collections.end()) return;
  for (const Output& item : trainable->second) {
    const auto found = state.variables.find(item.node);
    if (found != state.variables.end()) found->second.trainable = true;
  }
}

void export_collections(const Graph& graph, proto::MetaGraphDef& meta_graph) {
  GraphState& state = graph.state();
  const std::scoped_lock lock(state.mutex);
  for (const auto& [key, items] : state.collections) {
    if (items.empty()) continue;
    proto::Collection& collection = *meta_graph.add_collection_def();
    collection.set_key(key);
    const bool as_variables =
        holds_variable_defs(key) && std::ranges::all_of(items, [&](const Output& item) {
          return item.index == 0 && state.variables.contains(item.node);
        });
    for (const Output& item : items) {
      if (as_variables) {
        collection.mutable_value()->mutable_bytes_list()->add_value(
            export_variable(item, state.variables.at(item.node)));
      } else {
        collection.mutable_value()->mutable_node_list()->add_value(full_name(item));
      }
    }
  }
  for (const auto& [key, collection] : state.extension<CarriedCollections>().by_key) {
    if (!state.collections.contains(key)) *meta_graph.add_collection_def() = collection;
  }
}

}  // namespace sluice::formats
