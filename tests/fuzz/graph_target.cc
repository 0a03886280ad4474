// Imports a graph, gives its placeholders and variables values, and runs all of it.

#include <set>

#include "fuzz/targets.h"
#include "sluice/graph/build.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/formats/values.h"
#include "sluice/graph/gradients.h"
#include "sluice/graph/node.h"
#include "sluice/graph/op_def.h"
#include "sluice/session/session.h"

namespace sluice::fuzz {
namespace {

constexpr int64_t kMostElements = 1 << 15;
constexpr int64_t kTimeLimitMs = 200;

bool has_trait(const Node& node, uint32_t trait) {
  return node.def != nullptr && node.def->has(trait);
}

// `shape` with a small size for each that is unknown.
Shape made_definite(const Shape& shape) {
  Shape result = shape.has_rank() ? shape : Shape{None};
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (result[axis] == None) result.set(axis, 2);
  }
  return result;
}

// Small values, with zeros among them.
Array value_for(const TensorInfo& info) {
  const Shape shape = made_definite(info.shape);
  require(shape.num_elements() <= kMostElements, "too large to try");
  if (info.dtype == string) return {Inputs(shape.num_elements(), "text"), shape};
  Array value = Array::empty(float32, shape);
  float* elements = value.data<float>();
  for (int64_t i = 0, size = value.size(); i < size; ++i) {
    elements[i] = static_cast<float>((i + 2) % 3) * 0.6F;
  }
  return value.astype(info.dtype);
}

// The nodes that no other uses.
std::vector<Operation> ends_of(const Graph& graph) {
  std::vector<Operation> ops = graph.get_operations();
  std::vector<bool> is_used(ops.size());
  for (const Operation& op : ops) {
    for (const Output& input : op.node().inputs) is_used[input.node->id] = true;
  }
  std::erase_if(ops, [&](const Operation& op) {
    return is_used[op.node().id] || op.node().frame != nullptr || op.node().branch != nullptr;
  });
  return ops;
}

void add_gradients(const Graph& graph) {
  std::vector<Tensor> ys;
  std::vector<Tensor> xs;
  for (const Operation& op : ends_of(graph)) {
    if (!op.node().outputs.empty()) ys.push_back(op.output());
  }
  for (const Operation& op : graph.get_operations()) {
    if (has_trait(op.node(), kMustBeFed | kVariableHandle)) xs.push_back(op.output());
  }
  gradients(ys, xs);
}

void require_unchanged(const Session& session, const SessionState& before) {
  session.read_state([&](const SessionState& now) {
    for (const auto& [name, value] : before.variables) {
      require<errors::InternalError>(identical(now.variables.at(name), value),
                                     "a refused run changed '", name, "'");
    }
  });
}

GraphDef parse(const std::string& bytes) {
  GraphDef graph_def;
  graph_def.ParseFromString(bytes);
  return graph_def;
}

}  // namespace

void import_and_run(const std::string& input, const std::filesystem::path& /*scratch_folder*/) {
  const GraphDef graph_def = parse(input);
  const auto is_set = [&](RunFlag flag) {
    return (graph_def.message().versions().min_consumer() & flag) != 0;
  };
  const Graph graph;
  const Scope in_graph = graph.as_default();
  import_graph_def(graph_def, {.name = ""});
  if (is_set(kDifferentiate)) add_gradients(graph);

  Session session(graph, {.intra_op_parallelism_threads = is_set(kTwoThreads) ? 2 : 1,
                          .operation_timeout_in_ms = kTimeLimitMs,
                          .rewrites = !is_set(kNoRewrites)});
  FeedDict feeds;
  SessionState start;
  for (const Operation& op : graph.get_operations()) {
    const Node& node = op.node();
    if (has_trait(node, kMustBeFed)) {
      feeds.push_back({op.output(), value_for(node.outputs[0])});
    } else if (has_trait(node, kVariableHandle)) {
      const Array& value = start.variables[node.name] = value_for(node.outputs[0]);
      session.write_state({.variables = {{node.name, value.copy()}}, .counters = {}});
    } else if (is_set(kFeedConstants) && node.type == "Const" && node.def != nullptr &&
               node.frame == nullptr && node.control_inputs.empty()) {
      feeds.push_back({op.output(), node.outputs[0].value});
    }
  }
  std::vector<Fetch> fetches;
  for (const Operation& op : ends_of(graph)) {
    fetches.emplace_back(op);
    if (has_trait(op.node(), kSwitches)) continue;
    for (const Tensor& output : op.outputs()) fetches.emplace_back(output);
  }
  try {
    for (const Array& result : session.run(fetches, feeds)) result.copy();
  } catch (const errors::OpError&) {
    require_unchanged(session, start);
    throw;
  }
}

Inputs single_nodes(const std::string& bytes) {
  const GraphDef whole = parse(bytes);
  const Graph graph;
  const Scope in_graph = graph.as_default();
  import_graph_def(whole, {.name = ""});
  Inputs graphs;
  std::set<std::string> types;
  for (const proto::NodeDef& message : whole.message().node()) {
    const Node& node = graph.get_operation_by_name(message.name()).node();
    if (node.inputs.empty() || node.frame != nullptr || !types.insert(node.type).second) continue;
    proto::GraphDef small;
    small.mutable_versions()->set_producer(whole.message().versions().producer());
    proto::NodeDef& subject = *small.add_node() = message;
    subject.set_name("op");
    subject.clear_input();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorInfo& info = node.inputs[i].info();
      const bool is_variable = has_trait(*node.inputs[i].node, kVariableHandle);
      const bool is_constant = info.value.has_value() && info.value.size() <= kMaxRank;
      proto::NodeDef& source = *small.add_node();
      source.set_name(cat("in", i));
      source.set_op(is_constant ? "Const" : is_variable ? "VariableV2" : "Placeholder");
      formats::set_attr(source, {"dtype", info.dtype});
      formats::set_attr(source, is_constant ? Attr("value", info.value)
                                            : Attr("shape", made_definite(info.shape)));
      subject.add_input(source.name());
    }
    graphs.push_back(small.SerializeAsString());
  }
  return graphs;
}

}  // namespace sluice::fuzz
