#pragma once

#include <vector>

#include "sluice/graph/formats/nodes.h"

namespace sluice::formats {

/// An input of a node in a `GraphDef`, with its producer's place in that list.
struct Edge {
  int source = 0;
  /// An output's, or `Fetch::kOperation` for a control edge.
  int index = 0;
  /// From a loop's `NextIteration` to its `Merge`, the only kind that may close a cycle.
  bool is_back_edge = false;
  /// Set if the caller's `input_map` gives this input instead.
  Tensor replacement{};
};

/// Each node's inputs. Throws if a name is repeated, or an input or a key of the map is missing.
std::vector<std::vector<Edge>> resolve_edges(const proto::GraphDef& graph_def,
                                             const std::map<std::string, Tensor>& input_map);

/// The nodes' places, producers first and otherwise as in the file. Throws if there is a cycle.
std::vector<int> producers_first(const proto::GraphDef& graph_def,
                                 const std::vector<std::vector<Edge>>& edges);

}  // namespace sluice::formats
