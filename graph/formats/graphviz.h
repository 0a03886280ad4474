#pragma once

#include <string>

#include "sluice/graph/graph.h"

namespace sluice {

/// A drawing of the graph in Graphviz's language: a box around each outermost name scope, shapes on
/// the edges, and control edges dashed.
std::string as_graphviz(const Graph& graph = get_default_graph());

/// `text` as a string of that language that shows just as it is.
std::string graphviz_quote(const std::string& text);

}  // namespace sluice
