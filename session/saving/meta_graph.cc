#include "sluice/session/saving/meta_graph.h"

#include <absl/container/flat_hash_set.h>

#include <filesystem>

#include "sluice/core/errors.h"
#include "sluice/core/files.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/formats/collection_defs.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/graph/formats/values.h"
#include "sluice/graph/graph_state.h"

namespace sluice::saving {
namespace {

using train::SavedVariable;
using train::VariableList;

// Writes the nodes of a TensorFlow saver.
class SaverNodes {
 public:
  explicit SaverNodes(proto::GraphDef& graph_def) : graph_def_(graph_def) {
    absl::flat_hash_set<std::string> scopes;
    for (const proto::NodeDef& node : graph_def.node()) {
      scopes.insert(node.name().substr(0, node.name().find('/')));
    }
    for (int suffix = 1; scopes.contains(scope_); ++suffix) scope_ = cat("save_", suffix);
  }

  proto::SaverDef add_saver(const VariableList& variables) {
    std::vector<std::string> names;
    std::vector<std::string> slices;
    std::vector<DType> dtypes;
    for (const SavedVariable& saved : variables) {
      names.push_back(saved.name);
      slices.push_back(saved.slice);
      dtypes.push_back(saved.variable.dtype());
    }
    const std::string path = add("Const", "PlaceholderWithDefault", {constant("filename", "model")},
                                 {{"dtype", string}, {"shape", Shape{}}});
    std::vector<std::string> inputs = {path, constant("tensor_names", names),
                                       constant("shape_and_slices", slices)};
    const std::string restored = add("RestoreV2", "RestoreV2", inputs, {{"dtypes", dtypes}});

    std::vector<std::string> assignments;
    for (size_t i = 0; i < variables.size(); ++i) {
      const bool is_resource = variables[i].variable.is_resource();
      const std::string& handle = variables[i].variable.op().name();
      const Attrs dtype = {{is_resource ? "dtype" : "T", dtypes[i]}};
      const bool has_shape = variables[i].variable.shape().is_fully_defined();
      assignments.push_back("^" +
                            add(cat("Assign_", i), is_resource ? "AssignVariableOp" : "Assign",
                                {handle, cat(restored, ":", i)},
                                is_resource ? dtype : dtype.with({{"validate_shape", has_shape}})));
      inputs.push_back(is_resource ? add(cat("Read_", i), "ReadVariableOp", {handle}, dtype)
                                   : handle);
    }
    const std::string saved = add("SaveV2", "SaveV2", inputs, {{"dtypes", dtypes}});

    proto::SaverDef saver;
    saver.set_filename_tensor_name(path + ":0");
    saver.set_save_tensor_name(
        add("control_dependency", "Identity", {path, "^" + saved}, {{"T", string}}) + ":0");
    saver.set_restore_op_name(add("restore_all", "NoOp", assignments));
    saver.set_keep_checkpoint_every_n_hours(
        static_cast<float>(train::SaverOptions().keep_checkpoint_every_n_hours));
    saver.set_version(proto::SaverDef::V2);
    return saver;
  }

 private:
  std::string add(const std::string& name, const std::string& op,
                  const std::vector<std::string>& inputs, const Attrs& attrs = {}) {
    proto::NodeDef& node = *graph_def_.add_node();
    node.set_name(scope_ + "/" + name);
    node.set_op(op);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    for (const Attr& attr : attrs) formats::set_attr(node, attr);
    return node.name();
  }

  std::string constant(const std::string& name, const Array& value) {
    return add(name, "Const", {}, {{"dtype", value.dtype()}, {"value", value}});
  }

  proto::GraphDef& graph_def_;
  std::string scope_ = "save";
};

// String `index` of a constant.
std::optional<std::string> string_at(const Output& constant, int index) {
  const Array& value = constant.info().value;
  if (value.dtype() != string || index >= value.size()) return std::nullopt;
  return std::string(value.span<std::string_view>()[index]);
}

// What `assignment` restores, if it is one of a saver's.
std::optional<SavedVariable> restored_by(const Node& assignment) {
  if (!assignment.type.starts_with("Assign") || assignment.inputs.size() != 2) return std::nullopt;
  const Output& handle = assignment.inputs[0];
  Output value = assignment.inputs[1];
  while ((value.node->type == "Identity" || value.node->type == "Reshape") &&
         !value.node->inputs.empty()) {
    value = value.node->inputs[0];
  }
  const Node& source = *value.node;
  if (!source.type.starts_with("Restore") || source.inputs.size() != 3 ||
      !assignment.graph->variables.contains(handle.node)) {
    return std::nullopt;
  }
  const std::optional<std::string> name = string_at(source.inputs[1], value.index);
  if (!name) return std::nullopt;
  return SavedVariable{*name, Variable::from_tensor(handle.tensor()),
                       string_at(source.inputs[2], value.index).value_or("")};
}

// Reads a saver's list from its nodes, which are never run: they could name any file.
VariableList variables_restored_by(const Node* restore_op) {
  VariableList variables;
  std::vector<const Node*> found = {restore_op};
  absl::flat_hash_set<const Node*> seen;
  for (size_t next = 0; next < found.size() && restore_op != nullptr; ++next) {
    const Node& node = *found[next];
    if (const std::optional<SavedVariable> saved = restored_by(node)) variables.push_back(*saved);
    const auto visit = [&](const Node* input) {
      if (seen.insert(input).second) found.push_back(input);
    };
    for (const Node* input : node.control_inputs) visit(input);
    for (const Output& input : node.inputs) visit(input.node);
  }
  return variables;
}

// The global variables from node `first_id` on, named as they were before `scope` was added.
VariableList global_variables_since(const Graph& graph, size_t first_id, const std::string& scope) {
  const Scope in_graph = graph.as_default();
  VariableList variables;
  for (const Variable& variable : global_variables()) {
    if (static_cast<size_t>(variable.node().id) < first_id) continue;
    variables.push_back({variable.op().name().substr(scope.size()), variable});
  }
  return variables;
}

}  // namespace

proto::MetaGraphDef make_meta_graph(const Graph& graph, const VariableList& variables,
                                    int max_to_keep) {
  proto::MetaGraphDef meta_graph;
  *meta_graph.mutable_graph_def() = formats::export_nodes(graph);
  formats::export_collections(graph, meta_graph);
  if (!variables.empty()) {
    *meta_graph.mutable_saver_def() =
        SaverNodes(*meta_graph.mutable_graph_def()).add_saver(variables);
    meta_graph.mutable_saver_def()->set_max_to_keep(max_to_keep);
  }
  return meta_graph;
}

ImportedMetaGraph import_meta_graph(const proto::MetaGraphDef& meta_graph, const Graph& graph,
                                    const train::ImportMetaGraphOptions& options) {
  const size_t first_id = graph.state().nodes.size();
  const ImportOptions import_options{.input_map = options.input_map, .name = options.import_scope};
  ImportedMetaGraph imported{{meta_graph.graph_def(), graph, import_options, options.clear_devices},
                             {}};
  formats::import_collections(meta_graph, imported.nodes, graph);
  imported.variables =
      variables_restored_by(imported.nodes.find(meta_graph.saver_def().restore_op_name()).node);
  if (imported.variables.empty()) {
    imported.variables = global_variables_since(graph, first_id, imported.nodes.prefix());
  }
  require_distinct_names(imported.variables);
  return imported;
}

proto::MetaGraphDef read_meta_graph(const std::string& path) {
  // Our checkpoints hold their graph, so a ported program's `model.ckpt.meta` means `model.ckpt`.
  constexpr std::string_view kSuffix = ".meta";
  std::error_code ignored;
  const bool has_suffix = path.ends_with(kSuffix);
  const std::string checkpoint = has_suffix ? path.substr(0, path.size() - kSuffix.size()) : path;
  std::string bytes;
  if ((has_suffix && std::filesystem::exists(path, ignored)) ||
      !train::checkpoint_format(checkpoint)) {
    bytes = formats::read_message_file(path);
  } else {
    bytes = train::load_checkpoint(checkpoint)->meta_graph();
    require<errors::NotFoundError>(!bytes.empty(), "The checkpoint '", checkpoint,
                                   "' was saved without its graph");
  }
  proto::MetaGraphDef meta_graph;
  formats::parse_either(bytes, meta_graph, cat("'", path, "'"), "meta graph",
                        [&] { return formats::is_plausible(meta_graph.graph_def()); });
  return meta_graph;
}

void write_meta_graph(const proto::MetaGraphDef& meta_graph, const std::string& path,
                      bool as_text) {
  write_file(path, as_text ? formats::to_text(meta_graph) : formats::to_binary(meta_graph));
}

void require_distinct_names(const VariableList& variables) {
  std::map<std::string, const SavedVariable*> by_name;
  for (const SavedVariable& saved : variables) {
    const SavedVariable& first = *by_name.emplace(saved.name, &saved).first->second;
    const bool are_parts = !first.slice.empty() && !saved.slice.empty();
    require(&first == &saved || are_parts, "Two variables would be saved under the name '",
            saved.name, "'");
  }
}

}  // namespace sluice::saving
