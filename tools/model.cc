#include "model.h"

#include <filesystem>
#include <set>

#include "sluice/core/errors.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/gradients.h"
#include "sluice/graph/node.h"
#include "sluice/graph/op_def.h"
#include "sluice/io/npy.h"
#include "sluice/io/summary/summary.h"

namespace sluice::tools {
namespace {

namespace fs = std::filesystem;

ConfigProto make_config(const Arguments& arguments) {
  constexpr int kMostThreads = 1024;
  ConfigProto config;
  config.intra_op_parallelism_threads =
      static_cast<int>(arguments.count("--threads", 0, kMostThreads));
  config.check_nans = arguments.has("--check-nans");
  return config;
}

std::vector<Flag> join(std::vector<Flag> flags, const std::vector<Flag>& more) {
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

Tensor find_gradient(const std::string& text) {
  const size_t comma = text.find(',');
  require<UsageError>(comma != std::string::npos, "--gradient needs two tensors, Y,X, not '", text,
                      "'");
  const Tensor y = find_tensor(text.substr(0, comma));
  const Tensor x = find_tensor(text.substr(comma + 1));
  if (Tensor gradient = gradients(y, x)[0]) return gradient;
  const Operation blocker = find_gradient_blocker(y, x);
  fail("'", y.name(), "' has no gradient with respect to '", x.name(),
       "': ", blocker ? blocker.node().label() + " lets none through" : "it doesn't depend on it");
}

}  // namespace

std::vector<Flag> model_flags(const std::vector<Flag>& more) {
  return join({{"--restore", "PATH", "First load the variables that this checkpoint holds"},
               {"--setup", "OP", "Then run this op once, without feeds", true}},
              more);
}

std::vector<Flag> request_flags(const std::vector<Flag>& more) {
  return join(model_flags({
                  {"--feeds", "F.npz", "Arrays to feed, under tensors' names such as x:0"},
                  {"--target", "OP", "An op to run, such as a training step", true},
                  {"--fetch", "TENSOR", "A tensor to compute", true},
                  {"--gradient", "Y,X", "Compute the gradient of Y with respect to X", true},
                  {"--threads", "N", "Threads to use; by default one for each core"},
              }),
              more);
}

std::optional<train::CheckpointFormat> format_flag(const Arguments& arguments) {
  const std::optional<std::string> name = arguments.text("--format");
  if (!name) return std::nullopt;
  if (name == "sluice") return train::CheckpointFormat::kSluice;
  require<UsageError>(name == "tensorflow" || name == "tf",
                      "--format is sluice or tensorflow, not '", *name, "'");
  return train::CheckpointFormat::kTensorFlow;
}

bool is_checkpoint(const std::string& path) {
  return !path.ends_with(".meta") && train::checkpoint_format(path);
}

Model::Model(const Arguments& arguments) : session_(make_config(arguments)) {
  const std::string& path = arguments.operand(0);
  summary::register_ops();
  load(path);
  add_unlisted_variables();
  if (is_checkpoint(path)) restore(path);
  if (const auto checkpoint = arguments.text("--restore")) restore(*checkpoint);
  for (const std::string& name : arguments.all("--setup")) session_.run(find_operation(name));
}

void Model::load(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    const std::string latest = train::latest_checkpoint(path);
    require(latest.empty() || fs::exists(fs::path(path) / "saved_model.pb", ignored), "'", path,
            "' is not a SavedModel. Give one of its checkpoints, such as '", latest, "'");
    const saved_model::Model model = saved_model::load(session_, {}, path);
    signatures_ = model.signature_def;
    variables_ = model.variables;
  } else if (path.ends_with(".meta") || is_checkpoint(path)) {
    variables_ = train::import_meta_graph(path).var_list();
  } else {
    import_graph_file(path);
  }
}

// Meta graphs and SavedModels come in `.pb` files too.
void Model::import_graph_file(const std::string& path) {
  try {
    import_graph_def(read_graph(path), {.name = ""});
  } catch (const errors::DataLossError& not_a_graph_def) {
    if (fs::path(path).stem() == "saved_model") return load(fs::absolute(path).parent_path());
    try {
      variables_ = train::import_meta_graph(path).var_list();
    } catch (const errors::DataLossError&) {
      throw not_a_graph_def;
    }
  }
}

void Model::add_unlisted_variables() {
  std::set<const Node*> listed;
  std::set<std::string> names;
  for (const train::SavedVariable& saved : variables_) {
    listed.insert(&saved.variable.node());
    names.insert(saved.name);
  }
  for (const Operation& op : session_.graph().get_operations()) {
    const Node& node = op.node();
    if (node.def != nullptr && node.def->has(kVariableHandle) && !listed.contains(&node) &&
        !names.contains(node.name)) {
      variables_.push_back({node.name, Variable::from_tensor(op.output())});
    }
  }
}

void Model::restore(const std::string& path) {
  require(!variables_.empty(), "The model has no variables to restore from '", path, "'");
  train::Saver(variables_).restore(session_, path, {.allow_missing = true});
}

void Model::save(const std::string& path, train::CheckpointFormat format) {
  train::VariableList initialised;
  session_.read_state([&](const SessionState& state) {
    for (const train::SavedVariable& saved : variables_) {
      if (state.variables.contains(saved.variable.op().name())) initialised.push_back(saved);
    }
  });
  require<errors::FailedPreconditionError>(
      !initialised.empty(), "There is nothing to save: ",
      variables_.empty() ? "the model has no variables" : "no variable is initialized");
  train::Saver(initialised, {.format = format}).save(session_, path);
}

Request::Request(const Arguments& arguments) {
  for (const std::string& name : arguments.all("--target")) {
    targets.emplace_back(find_operation(name));
  }
  for (const std::string& name : arguments.all("--fetch")) {
    fetches.emplace_back(find_tensor(name));
    fetch_names.push_back(name);
  }
  for (const std::string& text : arguments.all("--gradient")) {
    fetches.emplace_back(find_gradient(text));
    fetch_names.push_back(text);
  }
  const std::optional<std::string> path = arguments.text("--feeds");
  if (!path) return;
  for (const auto& [name, value] : io::load_npz(*path)) {
    try {
      feeds.push_back({find_tensor(name), value});
    } catch (errors::OpError& error) {
      error.add_context(cat("'", *path, "' has a feed for '", name, "', but "));
      throw;
    }
  }
}

std::vector<Fetch> Request::everything() const {
  std::vector<Fetch> all = targets;
  all.insert(all.end(), fetches.begin(), fetches.end());
  return all;
}

Tensor find_tensor(const std::string& name) {
  const Graph graph = get_default_graph();
  if (name.find(':') != std::string::npos) return graph.get_tensor_by_name(name);
  const Operation op = graph.get_operation_by_name(name);
  require(!op.outputs().empty(), op.node().label(), " has no value. Run it with --target");
  return op.output();
}

Operation find_operation(const std::string& name) {
  return get_default_graph().get_operation_by_name(name.substr(0, name.find(':')));
}

}  // namespace sluice::tools
