#include "sluice/graph/formats/graphviz.h"

#include <absl/strings/str_replace.h>

#include <map>

#include "sluice/core/text.h"
#include "sluice/graph/node.h"
#include "sluice/graph/op_def.h"

namespace sluice {
namespace {

std::string_view color_of(const Node& node) {
  if (node.def == nullptr) return "salmon";
  if (node.def->has(kVariableHandle)) return "khaki";
  return node.type.starts_with("Placeholder") ? "lightblue" : "white";
}

std::string draw_inputs(const Node& node) {
  std::string edges;
  for (const Output& input : node.inputs) {
    edges += cat("  n", input.node->id, " -> n", node.id,
                 " [label=", graphviz_quote(cat(" ", input.info().shape)), "];\n");
  }
  for (const Node* input : node.control_inputs) {
    edges += cat("  n", input->id, " -> n", node.id, " [style=dashed];\n");
  }
  return edges;
}

}  // namespace

std::string graphviz_quote(const std::string& text) {
  const std::string escaped =
      absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"&", "&amp;"}});
  return '"' + escaped + '"';
}

std::string as_graphviz(const Graph& graph) {
  std::map<std::string, std::string> nodes_by_scope;
  std::string edges;
  for (const Operation& op : graph.get_operations()) {
    const Node& node = op.node();
    const size_t slash = node.name.find('/');
    nodes_by_scope[slash == std::string::npos ? "" : node.name.substr(0, slash)] +=
        cat("  n", node.id, " [label=", graphviz_quote(node.name + "\n" + node.type),
            ", fillcolor=", color_of(node), "];\n");
    edges += draw_inputs(node);
  }
  std::string dot =
      "digraph {\n  graph [fontname=Helvetica, color=gray];\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11];\n"
      "  edge [fontname=Helvetica, fontsize=9];\n";
  for (int cluster = 0; const auto& [scope, nodes] : nodes_by_scope) {
    dot += scope.empty() ? nodes
                         : cat("  subgraph cluster_", cluster++,
                               " {\n  label=", graphviz_quote(scope), ";\n", nodes, "  }\n");
  }
  return dot + edges + "}\n";
}

}  // namespace sluice
