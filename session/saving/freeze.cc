#include "sluice/session/saving/freeze.h"

#include <absl/container/flat_hash_set.h>

#include "sluice/core/errors.h"
#include "sluice/graph/formats/nodes.h"
#include "sluice/graph/formats/values.h"
#include "sluice/graph/op_def.h"

namespace sluice::graph_util {
namespace {

using formats::InputName;
using proto::NodeDef;
using NodesByName = absl::flat_hash_map<std::string_view, const NodeDef*>;

NodesByName index_by_name(const proto::GraphDef& graph_def) {
  NodesByName nodes;
  for (const NodeDef& node : graph_def.node()) nodes[node.name()] = &node;
  return nodes;
}

bool is_variable(const NodeDef& node) {
  const OpDef* def = find_op(node.op());
  return node.op() == "Variable" || (def != nullptr && def->has(kVariableHandle));
}

bool writes_variable(const NodeDef& node) {
  const OpDef* def = find_op(node.op());
  return def != nullptr && std::ranges::any_of(def->inputs, [](const Arg& arg) {
           return arg.role == Arg::kUpdated || arg.role == Arg::kAssigned;
         });
}

DType dtype_attr(const NodeDef& node, std::string_view name) {
  const proto::AttrValue* attr = formats::find_attr(node, name);
  return attr == nullptr ? DType() : formats::decode(attr->type());
}

void become(NodeDef& node, const std::string& op, const Attrs& attrs) {
  node.set_op(op);
  node.clear_attr();
  for (const Attr& attr : attrs) formats::set_attr(node, attr);
}

void become_constant(NodeDef& node, const Array& value) {
  node.clear_input();
  become(node, "Const", {{"dtype", value.dtype()}, {"value", value}});
}

// Rewrites the nodes that take a variable itself to take its value.
class Freezer {
 public:
  Freezer(const proto::GraphDef& source, const SessionState& state)
      : source_(source), nodes_(index_by_name(source)), state_(state) {}

  proto::GraphDef freeze() const {
    proto::GraphDef frozen = source_;
    for (NodeDef& node : *frozen.mutable_node()) rewrite(node);
    return frozen;
  }

 private:
  void rewrite(NodeDef& node) const {
    const std::string op = node.op();
    require(!writes_variable(node), "The graph can't be frozen, because its outputs depend on ", op,
            " '", node.name(), "', which writes to a variable");
    if (is_variable(node)) {
      const auto found = state_.variables.find(node.name());
      require<errors::FailedPreconditionError>(found != state_.variables.end(), "Variable '",
                                               node.name(),
                                               "' can't be frozen, because it is not initialized");
      become_constant(node, found->second);
    } else if (op == "IsVariableInitialized" || op == "VarIsInitializedOp") {
      become_constant(node, true);
    } else if (op == "ReadVariableOp") {
      become(node, "Identity", {{"T", dtype_attr(node, "dtype")}});
    } else if (op == "VariableShape") {
      node.set_op("Shape");
      formats::set_attr(node, {"T", dtype_behind(node)});
    } else if (op == "ResourceGather") {
      rewrite_gather(node);
    } else if (op == "RefSwitch" || op == "RefEnter" || op == "RefIdentity") {
      node.set_op(op.substr(std::string_view("Ref").size()));
    } else if (dtype_attr(node, "T") == resource) {
      formats::set_attr(node, {"T", dtype_behind(node)});
    }
  }

  static void rewrite_gather(NodeDef& node) {
    const proto::AttrValue* attr = formats::find_attr(node, "batch_dims");
    const int64_t batch_dims = attr == nullptr ? 0 : attr->i();
    require<errors::UnimplementedError>(batch_dims == 0, "ResourceGather '", node.name(),
                                        "' can't be frozen, because it has batch_dims");
    // Unlike GatherV2 this needs no constant for the axis, which a loop would have to let in.
    become(node, "Gather",
           {{"Tparams", dtype_attr(node, "dtype")}, {"Tindices", dtype_attr(node, "Tindices")}});
  }

  // The dtype of the variable whose handle reaches `node` through branches and loops. A handle of
  // another kind, such as a tensor array's, stays a resource.
  DType dtype_behind(const NodeDef& node) const {
    const NodeDef* source = &node;
    for (size_t hops = 0; hops < nodes_.size() && !source->input().empty(); ++hops) {
      source = nodes_.at(InputName::parse(source->input(0)).node);
      if (is_variable(*source)) return dtype_attr(*source, "dtype");
      if (dtype_attr(*source, "T") != resource) break;
    }
    return resource;
  }

  const proto::GraphDef& source_;
  NodesByName nodes_;
  const SessionState& state_;
};

}  // namespace

GraphDef extract_sub_graph(const GraphDef& graph_def, const std::vector<std::string>& dest_nodes) {
  const proto::GraphDef& whole = graph_def.message();
  const NodesByName nodes = index_by_name(whole);
  absl::flat_hash_set<const NodeDef*> needed;
  std::vector<std::string_view> pending(dest_nodes.begin(), dest_nodes.end());
  while (!pending.empty()) {
    const auto found = nodes.find(InputName::parse(pending.back()).node);
    require<errors::NotFoundError>(found != nodes.end(), "The graph has no node '", pending.back(),
                                   "'");
    pending.pop_back();
    const NodeDef* node = found->second;
    if (needed.insert(node).second) {
      pending.insert(pending.end(), node->input().begin(), node->input().end());
    }
  }

  proto::GraphDef part;
  *part.mutable_versions() = whole.versions();
  part.set_version(whole.version());
  if (whole.has_library()) *part.mutable_library() = whole.library();
  for (const NodeDef& node : whole.node()) {
    // TensorFlow refuses a node that asks to share a device with one that is gone.
    if (needed.contains(&node)) formats::remove_attr(*part.add_node() = node, "_class");
  }
  return GraphDef(std::move(part));
}

GraphDef convert_variables_to_constants(Session& sess, const GraphDef& input_graph_def,
                                        const std::vector<std::string>& output_node_names) {
  const GraphDef needed = extract_sub_graph(input_graph_def, output_node_names);
  GraphDef frozen;
  sess.read_state([&](const SessionState& state) {
    frozen = GraphDef(Freezer(needed.message(), state).freeze());
  });
  return frozen;
}

}  // namespace sluice::graph_util
