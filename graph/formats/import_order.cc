#include "sluice/graph/formats/import_order.h"

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/limits.h"
#include "sluice/graph/topological_order.h"

namespace sluice::formats {
namespace {

// The unsorted nodes all wait on one another or on those that do, so following their inputs for
// long enough ends inside a cycle.
int node_in_cycle(const std::vector<std::vector<Edge>>& edges, const std::vector<int>& sorted) {
  std::vector<bool> is_sorted(edges.size());
  for (const int place : sorted) is_sorted[place] = true;
  int node = 0;
  while (is_sorted[node]) ++node;
  for (std::vector<bool> seen(edges.size()); !seen[node];) {
    seen[node] = true;
    node = std::ranges::find_if(edges[node], [&](const Edge& edge) {
             return !edge.is_back_edge && !is_sorted[edge.source];
           })->source;
  }
  return node;
}

}  // namespace

std::vector<std::vector<Edge>> resolve_edges(const proto::GraphDef& graph_def,
                                             const std::map<std::string, Tensor>& input_map) {
  require_nodes_within_limit(graph_def.node_size());
  absl::flat_hash_map<std::string_view, int> places;
  for (int place = 0; const proto::NodeDef& node : graph_def.node()) {
    require_name_within_limit(node.name());
    require(!node.name().empty(), "The graph has a ", node.op(), " node without a name");
    require(places.emplace(node.name(), place++).second, "The graph has two nodes called '",
            node.name(), "'");
  }
  const auto resolve = [&](std::string_view text) -> std::optional<Edge> {
    const InputName name = InputName::parse(text);
    const auto found = places.find(name.node);
    if (found == places.end()) return std::nullopt;
    return Edge{.source = found->second, .index = name.is_control ? Fetch::kOperation : name.index};
  };

  std::map<std::pair<int, int>, Tensor> replacements;
  for (const auto& [name, tensor] : input_map) {
    const std::optional<Edge> edge = resolve(name);
    require<errors::NotFoundError>(edge.has_value(), "input_map names '", name,
                                   "', which is not in the imported graph");
    replacements[{edge->source, edge->index}] = tensor;
  }

  std::vector<std::vector<Edge>> edges;
  for (const proto::NodeDef& node : graph_def.node()) {
    std::vector<Edge>& inputs = edges.emplace_back();
    for (const std::string& input : node.input()) {
      std::optional<Edge> edge = resolve(input);
      require(edge.has_value(), node.op(), " '", node.name(), "' has the input '", input,
              "', which is not in the graph");
      if (const auto found = replacements.find({edge->source, edge->index});
          found != replacements.end()) {
        edge->replacement = found->second;
      } else {
        edge->is_back_edge = edge->index == 0 && node.op().ends_with("Merge") &&
                             graph_def.node(edge->source).op().ends_with("NextIteration");
      }
      inputs.push_back(*edge);
    }
  }
  return edges;
}

std::vector<int> producers_first(const proto::GraphDef& graph_def,
                                 const std::vector<std::vector<Edge>>& edges) {
  std::vector<std::vector<int>> consumers(edges.size());
  for (int node = 0; node < std::ssize(edges); ++node) {
    for (const Edge& edge : edges[node]) {
      if (!edge.is_back_edge) consumers[edge.source].push_back(node);
    }
  }
  std::vector<int> order = topological_order(consumers);
  if (order.size() != edges.size()) {
    const proto::NodeDef& node = graph_def.node(node_in_cycle(edges, order));
    fail("The graph has a cycle through ", node.op(), " '", node.name(), "'");
  }
  return order;
}

}  // namespace sluice::formats
