#include "sluice/session/plan_drawing.h"

#include "sluice/graph/formats/graphviz.h"

namespace sluice {
namespace {

void draw(const Plan& plan, const std::string& prefix, std::string& dot) {
  for (size_t i = 0; i < plan.descriptions.size(); ++i) {
    const Plan::Description& task = plan.descriptions[i];
    const std::string id = cat(prefix, "_", i);
    const std::string name = task.origin != nullptr ? task.origin->name : "";
    const std::string box =
        cat("  ", id, " [label=", graphviz_quote(cat(task.op, '\n', name, '\n', task.signature)),
            "];\n");
    if (task.parts.empty()) {
      dot += box;
    } else {
      dot += cat("  subgraph cluster_", id, " {\n", box);
      draw(*task.parts[0], id, dot);
      dot += "  }\n";
    }
    for (int need : task.needs) dot += cat("  ", prefix, "_", need, " -> ", id, ";\n");
  }
}

}  // namespace

std::string draw_plans(const std::vector<std::shared_ptr<const Plan>>& stages) {
  std::string dot =
      "strict digraph plan {\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n";
  for (size_t i = 0; i < stages.size(); ++i) draw(*stages[i], cat("stage", i), dot);
  return dot + "}\n";
}

}  // namespace sluice
