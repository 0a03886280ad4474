#pragma once

#include "sluice/graph/formats/nodes.h"
#include "sluice/proto/saving.pb.h"

// Collections and variables, as a meta graph holds them. For the library's own use.
namespace sluice::formats {

/// Adds `meta_graph`'s collections to `graph`, which `nodes` were imported into.
void import_collections(const proto::MetaGraphDef& meta_graph, const ImportedNodes& nodes,
                        const Graph& graph);

void export_collections(const Graph& graph, proto::MetaGraphDef& meta_graph);

}  // namespace sluice::formats
