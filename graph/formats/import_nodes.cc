#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <charconv>

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/formats/import_order.h"
#include "sluice/graph/formats/nodes.h"
#include "sluice/graph/formats/values.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"

namespace sluice::formats {
namespace {

// Before this version a shape attribute couldn't be unknown, and an empty one stood for that.
constexpr int kFirstProducerWithUnknownShapes = 22;

// Spells an old op as TensorFlow 1.14 does.
void modernize(Node& node, int producer) {
  const bool empty_shape_is_unknown =
      node.type == "Variable" ||
      (node.type == "Placeholder" && producer < kFirstProducerWithUnknownShapes);
  if (empty_shape_is_unknown) {
    const AttrValue* attr = node.attrs.find("shape");
    const Shape* shape = attr == nullptr ? nullptr : std::get_if<Shape>(attr);
    if (shape == nullptr || shape->rank() == 0) node.attrs.set({"shape", Shape::unknown()});
  }
  if (node.type == "Concat" && !node.inputs.empty()) {
    std::ranges::rotate(node.inputs, node.inputs.begin() + 1);  // The axis moved to the end.
  }
  static const std::map<std::string_view, std::string_view> kSuccessors = {
      {"Concat", "ConcatV2"},           {"Inv", "Reciprocal"},      {"InvGrad", "ReciprocalGrad"},
      {"PlaceholderV2", "Placeholder"}, {"Variable", "VariableV2"},
  };
  if (const auto found = kSuccessors.find(node.type); found != kSuccessors.end()) {
    node.type = found->second;
  }
}

// The dtype that `consumer`'s attributes or signature give its input `i`, or else `guess`.
DType declared_dtype(const Node& consumer, const Arg& arg, size_t i, DType guess) {
  if (const AttrValue* attr = consumer.attrs.find(arg.type_attr)) {
    if (const auto* dtype = std::get_if<DType>(attr)) return *dtype;
    const auto* dtypes = std::get_if<std::vector<DType>>(attr);
    if (dtypes != nullptr && dtypes->size() == consumer.inputs.size()) return (*dtypes)[i];
  }
  for (const DType dtype : {guess, float32, int32, int64, bool_, string}) {
    if (arg.allowed.contains(dtype)) return dtype;
  }
  return guess;
}

// Gives a node that can't run at least `count` outputs, within reason.
void ensure_outputs(Node& node, int64_t count) {
  constexpr int64_t kMostUnknownOutputs = 256;
  if (count > std::ssize(node.outputs) && count <= kMostUnknownOutputs) {
    node.outputs.resize(count, {.shape = Shape::unknown()});
  }
}

// An op that we lack, such as an input queue, has outputs that can still be fed. Their dtypes are
// known only from the nodes that use them.
void describe_unknown_inputs(const Node& consumer) {
  const auto is_unknown = [](const Output& input) { return input.node->def == nullptr; };
  const OpDef* def = find_op(consumer.type);
  if (def == nullptr || std::ranges::none_of(consumer.inputs, is_unknown)) return;
  std::vector<const Arg*> args;
  try {
    args = args_of(*def, consumer.inputs.size());
  } catch (const errors::OpError&) {
    return;  // The consumer has the wrong number of inputs, which becomes its defect.
  }
  for (size_t i = 0; i < args.size(); ++i) {
    const auto [producer, index] = consumer.inputs[i];
    if (producer->def != nullptr) continue;
    ensure_outputs(*producer, int64_t{index} + 1);
    if (index >= std::ssize(producer->outputs)) continue;
    DType& dtype = producer->outputs[index].dtype;
    dtype = declared_dtype(consumer, *args[i], i, dtype);
  }
}

// `_output_shapes` has what the graph's author told TensorFlow through `set_shape`.
void apply_recorded_shapes(const proto::NodeDef& message, Node& node) {
  const proto::AttrValue* recorded = find_attr(message, "_output_shapes");
  if (recorded == nullptr) return;
  const auto& shapes = recorded->list().shape();
  if (node.def == nullptr) ensure_outputs(node, shapes.size());
  for (int i = 0; i < shapes.size() && i < std::ssize(node.outputs); ++i) {
    try {
      node.outputs[i].shape = node.outputs[i].shape.merge_with(decode(shapes[i]));
    } catch (const errors::OpError&) {
      return;  // The graph has been edited since.
    }
  }
}

bool is_padded_constant(const proto::NodeDef& message, const proto::Attr& attr) {
  return message.op() == "Const" && attr.key() == "value" && attr.value().has_tensor() &&
         is_mostly_padding(attr.value().tensor());
}

// Turns a `Const` of the listed elements into the whole constant.
void pad_constant(Node& node, const Shape& shape) {
  node.type = kPaddedConstant;
  node.def = &get_op(kPaddedConstant);
  node.attrs.set({"shape", shape});
  node.outputs = {{.dtype = node.outputs[0].dtype, .shape = shape}};
}

// What goes before each name. A scope that ends in a slash is used as it is, as in `name_scope`.
std::string prefix_for(const Graph& graph, const std::string& scope) {
  if (scope.empty()) return graph.state().name_prefix;
  return scope.ends_with('/') ? scope : graph.unique_name(scope) + "/";
}

class Importer {
 public:
  Importer(const proto::GraphDef& graph_def, const Graph& graph, const ImportOptions& options,
           bool clear_devices)
      : graph_def_(graph_def),
        graph_(graph),
        carried_(graph.state().extension<Carried>()),
        edges_(resolve_edges(graph_def, options.input_map)),
        order_(producers_first(graph_def, edges_)),
        prefix_(prefix_for(graph, options.name)),
        inputs_are_mapped_(!options.input_map.empty()),
        clear_devices_(clear_devices),
        nodes_(edges_.size()) {}

  const std::string& prefix() const { return prefix_; }

  // Gives the nodes in the order of the file.
  std::vector<Node*> add_all() {
    const std::vector<std::string> names = choose_names();
    choose_frame_names();
    for (const int place : order_) nodes_[place] = &add(place, names[place]);
    for (const int place : order_) {
      for (const Edge& edge : edges_[place]) {
        if (edge.is_back_edge) nodes_[place]->inputs.push_back(source_of(edge));
      }
    }
    for (const auto& function : graph_def_.library().function()) {
      carried_.functions.emplace(function.signature().name(), function);
    }
    for (const auto& gradient : graph_def_.library().gradient()) {
      carried_.function_gradients.emplace(gradient.function_name(), gradient);
    }
    return nodes_;
  }

 private:
  // Names that are free stay as they are, so they are claimed before the others get a suffix.
  std::vector<std::string> choose_names() const {
    GraphState& state = graph_.state();
    std::vector<std::string> names;
    absl::flat_hash_set<std::string> claimed;
    for (const proto::NodeDef& node : graph_def_.node()) {
      claimed.insert(names.emplace_back(prefix_ + node.name()));
    }
    for (std::string& name : names) {
      if (state.find(name) == nullptr) continue;
      const std::string taken = name;
      for (int suffix = 1; state.find(name) != nullptr || claimed.contains(name); ++suffix) {
        name = cat(taken, '_', suffix);
      }
      claimed.insert(name);
    }
    return names;
  }

  // A loop is known only by its frame's name, which no other loop may have, now or later.
  void choose_frame_names() {
    const Scope in_graph = graph_.as_default();
    const Scope at_top = name_scope("");
    for (const proto::NodeDef& node : graph_def_.node()) {
      for (const proto::Attr& attr : node.attr()) {
        const std::string& name = attr.value().s();
        if (attr.key() != "frame_name" || name.empty() || frame_names_.contains(name)) continue;
        frame_names_[name] = graph_.unique_name(prefix_ + name);
      }
    }
  }

  Node& add(int place, const std::string& name) {
    const proto::NodeDef& message = graph_def_.node(place);
    Node node;
    node.name = name;
    node.type = message.op();
    if (!clear_devices_) node.device = message.device();
    for (const Edge& edge : edges_[place]) {
      if (edge.index == Fetch::kOperation) {
        node.control_inputs.push_back(source_of(edge).node);
      } else if (!edge.is_back_edge) {
        node.inputs.push_back(source_of(edge));
      }
    }
    auto [undecoded, padded_shape] = decode_attrs(message, node);
    modernize(node, std::max(graph_def_.versions().producer(), graph_def_.version()));
    describe_unknown_inputs(node);

    Node& added = add_imported_node(graph_, std::move(node));
    if (padded_shape && added.def != nullptr) pad_constant(added, *padded_shape);
    if (!undecoded.empty()) carried_.attrs[&added] = std::move(undecoded);
    // Recorded shapes describe the inputs that the graph had then.
    if (!inputs_are_mapped_) apply_recorded_shapes(message, added);
    return added;
  }

  Output source_of(const Edge& edge) const {
    return edge.replacement ? Output::of(edge.replacement)
                            : Output{nodes_[edge.source], edge.index};
  }

  // What is left over once a node's attributes have been decoded.
  struct Remainder {
    std::vector<proto::Attr> undecoded;
    std::optional<Shape> padded_shape;
  };

  Remainder decode_attrs(const proto::NodeDef& message, Node& node) const {
    Remainder remainder;
    for (const proto::Attr& attr : message.attr()) {
      const std::string& key = attr.key();
      const proto::AttrValue& value = attr.value();
      // These speak of other nodes by name, or of shapes that inference finds again.
      if (key == "_class" || key == "_output_shapes") continue;
      try {
        if (key.starts_with('_')) {
          remainder.undecoded.push_back(attr);
        } else if (is_padded_constant(message, attr)) {
          node.attrs.set({key, listed_elements(value.tensor())});
          remainder.padded_shape = decode(value.tensor().tensor_shape());
        } else if (key == "frame_name" && !value.s().empty()) {
          node.attrs.set({key, frame_names_.at(value.s())});
        } else if (key == "shared_name" && !value.s().empty()) {
          // Imports under different scopes must not share state.
          node.attrs.set({key, prefix_ + value.s()});
        } else {
          node.attrs.set({key, decode(value)});
        }
      } catch (const errors::OpError& error) {
        remainder.undecoded.push_back(attr);
        if (find_op(node.type) == nullptr) continue;
        node.defect = cat("its attribute '", key, "' can't be used: ", error.message());
      }
    }
    return remainder;
  }

  const proto::GraphDef& graph_def_;
  const Graph& graph_;
  Carried& carried_;
  std::vector<std::vector<Edge>> edges_;
  std::vector<int> order_;
  std::string prefix_;
  absl::flat_hash_map<std::string, std::string> frame_names_;
  bool inputs_are_mapped_;
  bool clear_devices_;
  std::vector<Node*> nodes_;
};

}  // namespace

InputName InputName::parse(std::string_view text) {
  if (text.starts_with('^')) return {.node = text.substr(1), .is_control = true};
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    int index = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + colon + 1, last, index);
    if (error == std::errc() && end == last && index >= 0) {
      return {.node = text.substr(0, colon), .index = index, .has_index = true};
    }
  }
  return {.node = text};
}

ImportedNodes::ImportedNodes(const proto::GraphDef& graph_def, const Graph& graph,
                             const ImportOptions& options, bool clear_devices) {
  for (const auto& [name, tensor] : options.input_map) {
    require(tensor.graph() == graph, "input_map gives '", name, "' a tensor of another graph");
  }
  Importer importer(graph_def, graph, options, clear_devices);
  prefix_ = importer.prefix();
  const std::vector<Node*> added = importer.add_all();
  for (int place = 0; const proto::NodeDef& node : graph_def.node()) {
    renamed_ |= added[place]->name != node.name();
    nodes_[node.name()] = added[place++];
  }
}

Output ImportedNodes::find(std::string_view name) const {
  const InputName parts = InputName::parse(name);
  const auto found = nodes_.find(parts.node);
  if (found == nodes_.end()) return {};
  Node* node = found->second;
  if (!parts.has_index) return {node, Fetch::kOperation};
  return parts.index < std::ssize(node->outputs) ? Output{node, parts.index} : Output{};
}

Tensor ImportedNodes::tensor(std::string_view name) const {
  const Output output = find(name);
  require<errors::NotFoundError>(output.node != nullptr && output.index != Fetch::kOperation,
                                 "The imported graph has no tensor '", name, "'");
  return output.tensor();
}

}  // namespace sluice::formats
