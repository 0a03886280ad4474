#pragma once

#include <string>
#include <vector>

#include "sluice/graph/formats/graph_def.h"
#include "sluice/session/session.h"

namespace sluice::graph_util {

/// The named nodes and all that they depend on.
GraphDef extract_sub_graph(const GraphDef& graph_def, const std::vector<std::string>& dest_nodes);

/// Freezes a graph: what the outputs need of it, with each variable replaced by a constant of its
/// value in `sess`. Throws if the outputs depend on a node that writes to a variable.
GraphDef convert_variables_to_constants(Session& sess, const GraphDef& input_graph_def,
                                        const std::vector<std::string>& output_node_names);

}  // namespace sluice::graph_util
