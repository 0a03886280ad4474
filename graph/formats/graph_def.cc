#include "sluice/graph/formats/graph_def.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <filesystem>

#include "sluice/core/errors.h"
#include "sluice/core/files.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/graph/formats/nodes.h"

namespace sluice {
namespace {

GraphDef parse_graph_def(std::string_view bytes, std::string_view source) {
  proto::GraphDef message;
  formats::parse_either(bytes, message, source, "GraphDef",
                        [&] { return formats::is_plausible(message); });
  return GraphDef(std::move(message));
}

}  // namespace

bool formats::is_plausible(const proto::GraphDef& graph_def) {
  if (graph_def.node().empty()) return graph_def.has_versions();
  const std::string& op = graph_def.node(0).op();
  return !op.empty() && std::ranges::all_of(op, absl::ascii_isgraph);
}

GraphDef::GraphDef() : GraphDef(proto::GraphDef()) {}

GraphDef::GraphDef(proto::GraphDef message)
    : message_(std::make_shared<proto::GraphDef>(std::move(message))) {}

void GraphDef::ParseFromString(std::string_view bytes) {
  *this = parse_graph_def(bytes, "The string");
}

std::string GraphDef::SerializeAsString() const { return formats::to_binary(*message_); }

std::string GraphDef::DebugString() const { return formats::to_text(*message_); }

int GraphDef::node_size() const { return message_->node_size(); }

GraphDef as_graph_def(const Graph& graph) { return GraphDef(formats::export_nodes(graph)); }

GraphDef read_graph(const std::string& path) {
  return parse_graph_def(formats::read_message_file(path), cat("'", path, "'"));
}

std::string write_graph(const GraphDef& graph_def, const std::string& logdir,
                        const std::string& name, const WriteGraphOptions& options) {
  std::string path = std::filesystem::path(logdir) / name;
  write_file(path, options.as_text ? graph_def.DebugString() : graph_def.SerializeAsString());
  return path;
}

std::string write_graph(const Graph& graph, const std::string& logdir, const std::string& name,
                        const WriteGraphOptions& options) {
  return write_graph(as_graph_def(graph), logdir, name, options);
}

std::vector<GraphElement> import_graph_def(const GraphDef& graph_def,
                                           const ImportOptions& options) {
  const formats::ImportedNodes nodes(graph_def.message(), get_default_graph(), options);
  std::vector<GraphElement> elements;
  for (const std::string& name : options.return_elements) {
    const Output found = nodes.find(name);
    require<errors::NotFoundError>(found.node != nullptr, "return_elements names '", name,
                                   "', which is not in the imported graph");
    elements.push_back(found.index == Fetch::kOperation ? GraphElement(Operation(*found.node))
                                                        : GraphElement(found.tensor()));
  }
  return elements;
}

}  // namespace sluice
