#include "sluice/graph/formats/nodes.h"
#include "sluice/graph/formats/values.h"
#include "sluice/graph/graph_state.h"

namespace sluice::formats {
namespace {

// TensorFlow 1.14's, whose ops ours are.
constexpr int kProducerVersion = 38;

proto::NodeDef encode_node(const Node& node) {
  proto::NodeDef message;
  message.set_name(node.name);
  message.set_op(node.type);
  message.set_device(node.device);
  for (const Output& input : node.inputs) message.add_input(input_name(input));
  for (const Node* input : node.control_inputs) message.add_input("^" + input->name);
  if (node.type == kPaddedConstant && node.def != nullptr) {
    const auto& elements = node.attrs.get<Array>("value");
    message.set_op("Const");
    set_attr(message, {"dtype", elements.dtype()});
    proto::Attr& value = *message.add_attr();
    value.set_key("value");
    *value.mutable_value()->mutable_tensor() =
        encode_padded(elements, node.attrs.get<Shape>("shape"));
    return message;
  }
  for (const Attr& attr : node.attrs) set_attr(message, attr);
  return message;
}

}  // namespace

std::string input_name(const Output& output) {
  return output.index == 0 ? output.node->name
                           : output.node->name + ":" + std::to_string(output.index);
}

proto::GraphDef export_nodes(const Graph& graph) {
  GraphState& state = graph.state();
  const std::scoped_lock lock(state.mutex);
  const Carried& carried = state.extension<Carried>();
  proto::GraphDef graph_def;
  graph_def.mutable_versions()->set_producer(kProducerVersion);
  for (const Node& node : state.nodes) {
    proto::NodeDef& message = *graph_def.add_node() = encode_node(node);
    if (const auto found = carried.attrs.find(&node); found != carried.attrs.end()) {
      message.mutable_attr()->Add(found->second.begin(), found->second.end());
    }
  }
  for (const auto& [name, function] : carried.functions) {
    *graph_def.mutable_library()->add_function() = function;
  }
  for (const auto& [name, gradient] : carried.function_gradients) {
    *graph_def.mutable_library()->add_gradient() = gradient;
  }
  return graph_def;
}

}  // namespace sluice::formats
