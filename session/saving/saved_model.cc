#include "sluice/session/saving/saved_model.h"

#include <absl/strings/str_join.h>

#include <filesystem>
#include <set>

#include "sluice/core/errors.h"
#include "sluice/core/files.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/graph/formats/values.h"
#include "sluice/session/saving/meta_graph.h"
#include "sluice/session/saving/transfer.h"

namespace sluice::saved_model {
namespace {

namespace fs = std::filesystem;
using Bindings = google::protobuf::RepeatedPtrField<proto::Signature::Binding>;

constexpr const char* kBinaryName = "saved_model.pb";
constexpr const char* kTextName = "saved_model.pbtxt";
constexpr const char* kVariablesPrefix = "variables/variables";

std::optional<std::string> find_model_file(const fs::path& folder) {
  std::error_code ignored;
  for (const char* name : {kBinaryName, kTextName}) {
    if (fs::exists(folder / name, ignored)) return folder / name;
  }
  return std::nullopt;
}

proto::SavedModel read_model(const std::string& folder) {
  const std::optional<std::string> path = find_model_file(folder);
  require<errors::NotFoundError>(path.has_value(), "'", folder, "' is not a SavedModel: it has no ",
                                 kBinaryName);
  proto::SavedModel model;
  formats::parse_either(formats::read_message_file(*path), model, cat("'", *path, "'"),
                        "SavedModel", [&] { return !model.meta_graphs().empty(); });
  return model;
}

std::set<std::string> tags_of(const proto::MetaGraphDef& meta_graph) {
  return {meta_graph.meta_info_def().tags().begin(), meta_graph.meta_info_def().tags().end()};
}

const proto::MetaGraphDef& choose_graph(const proto::SavedModel& model, std::set<std::string> tags,
                                        const std::string& folder) {
  if (tags.empty() && model.meta_graphs_size() == 1) return model.meta_graphs(0);
  if (tags.empty()) tags = {SERVING};
  std::string available;
  for (const proto::MetaGraphDef& meta_graph : model.meta_graphs()) {
    if (tags_of(meta_graph) == tags) return meta_graph;
    available += cat(" {", absl::StrJoin(tags_of(meta_graph), ", "), "}");
  }
  fail<errors::NotFoundError>("The SavedModel '", folder, "' has no graph with the tags {",
                              absl::StrJoin(tags, ", "), "}. It has", available);
}

// Sparse tensors, which have no name, and operations are left out.
std::map<std::string, Tensor> decode(const Bindings& bindings,
                                     const formats::ImportedNodes& nodes) {
  std::map<std::string, Tensor> tensors;
  for (const proto::Signature::Binding& binding : bindings) {
    const Output found = nodes.find(binding.value().name());
    if (found.node != nullptr && found.index >= 0) tensors[binding.key()] = found.tensor();
  }
  return tensors;
}

void encode(const std::map<std::string, Tensor>& tensors, const Graph& graph, Bindings& bindings) {
  for (const auto& [key, tensor] : tensors) {
    require(tensor.graph() == graph, "'", key, "' is not in the graph that the session runs");
    proto::Signature::Binding& binding = *bindings.Add();
    binding.set_key(key);
    binding.mutable_value()->set_name(tensor.name());
    binding.mutable_value()->set_dtype(formats::encode(tensor.dtype()));
    *binding.mutable_value()->mutable_tensor_shape() = formats::encode(tensor.shape());
  }
}

// A model's start-up op initialises its local variables, and lookup tables that Sluice lacks. A
// run that needs one of those says so itself.
void run_start_up_op(Session& sess, const proto::MetaGraphDef& meta_graph,
                     const formats::ImportedNodes& nodes) {
  for (const proto::Collection& collection : meta_graph.collection_def()) {
    if (collection.key() != "saved_model_main_op" && collection.key() != "legacy_init_op") continue;
    for (const std::string& name : collection.value().node_list().value()) {
      try {
        if (Node* node = nodes.find(name).node) sess.run(Operation(*node));
      } catch (const errors::UnimplementedError&) {
        continue;
      }
    }
  }
}

}  // namespace

Model load(Session& sess, const std::vector<std::string>& tags, const std::string& export_dir) {
  const proto::SavedModel message = read_model(export_dir);
  const proto::MetaGraphDef& meta_graph =
      choose_graph(message, {tags.begin(), tags.end()}, export_dir);
  const auto [nodes, variables] = saving::import_meta_graph(meta_graph, sess.graph(), {});
  if (!variables.empty()) {
    saving::restore_variables(sess, variables, fs::path(export_dir) / kVariablesPrefix);
  }
  run_start_up_op(sess, meta_graph, nodes);

  const auto& found_tags = meta_graph.meta_info_def().tags();
  Model model{{found_tags.begin(), found_tags.end()}, {}, variables};
  for (const proto::Signature& signature : meta_graph.signature_def()) {
    const proto::Signature::Def& def = signature.value();
    model.signature_def[signature.key()] = {decode(def.inputs(), nodes),
                                            decode(def.outputs(), nodes), def.method_name()};
  }
  return model;
}

void simple_save(Session& sess, const std::string& export_dir,
                 const std::map<std::string, Tensor>& inputs,
                 const std::map<std::string, Tensor>& outputs) {
  require<errors::AlreadyExistsError>(!find_model_file(export_dir), "'", export_dir,
                                      "' already holds a SavedModel");
  const Graph graph = sess.graph();
  const Scope in_graph = graph.as_default();
  const train::VariableList variables = global_variables();

  proto::SavedModel model;
  model.set_saved_model_schema_version(1);
  proto::MetaGraphDef& meta_graph = *model.add_meta_graphs() =
      saving::make_meta_graph(graph, variables, train::SaverOptions().max_to_keep);
  meta_graph.mutable_meta_info_def()->add_tags(SERVING);
  proto::Signature& signature = *meta_graph.add_signature_def();
  signature.set_key(DEFAULT_SERVING_SIGNATURE_DEF_KEY);
  signature.mutable_value()->set_method_name("tensorflow/serving/predict");
  encode(inputs, graph, *signature.mutable_value()->mutable_inputs());
  encode(outputs, graph, *signature.mutable_value()->mutable_outputs());
  const std::string bytes = formats::to_binary(model);

  sess.read_state([&](const SessionState& state) {
    train::write_checkpoint(fs::path(export_dir) / kVariablesPrefix,
                            saving::collect_variables(state, variables),
                            train::CheckpointFormat::kTensorFlow);
  });
  write_file(fs::path(export_dir) / kBinaryName, bytes);
}

}  // namespace sluice::saved_model
