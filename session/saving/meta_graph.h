#pragma once

#include "sluice/graph/formats/nodes.h"
#include "sluice/proto/saving.pb.h"
#include "sluice/session/saving/saver.h"

// A meta graph: a graph with its collections and its saver. For the library's own use.
namespace sluice::saving {

/// TensorFlow saves and restores by running nodes, so the result has those that `variables` need.
/// The graph itself doesn't gain them.
proto::MetaGraphDef make_meta_graph(const Graph& graph, const train::VariableList& variables,
                                    int max_to_keep);

struct ImportedMetaGraph {
  formats::ImportedNodes nodes;
  /// Those that its saver restores, under the names that it gives them.
  train::VariableList variables;
};
ImportedMetaGraph import_meta_graph(const proto::MetaGraphDef& meta_graph, const Graph& graph,
                                    const train::ImportMetaGraphOptions& options);

/// From a `.meta` file, or from the checkpoint that `path` names with or without that suffix.
proto::MetaGraphDef read_meta_graph(const std::string& path);
void write_meta_graph(const proto::MetaGraphDef& meta_graph, const std::string& path, bool as_text);

/// Throws if two variables have one name, unless they are parts of one partitioned variable.
void require_distinct_names(const train::VariableList& variables);

}  // namespace sluice::saving
