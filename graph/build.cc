#include "sluice/graph/build.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "sluice/core/errors.h"
#include "sluice/graph/control/context.h"
#include "sluice/graph/control/frames.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/kernel.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/variable_aliases.h"

namespace sluice {
namespace {

// Shape arithmetic is worked out while building, so that static shapes see through it.
constexpr int64_t kMostElementsToFold = 4 * kMaxRank;

bool shares_dtype(const Arg& arg) {
  return !arg.type_attr.empty() && arg.type_attr != arg.count_attr;
}

// The dtype that host value `i` takes: that of the tensors beside it, or else the widest among the
// host values beside it, or else the first that the op accepts.
DType dtype_for_host_value(size_t i, const std::vector<Input>& inputs,
                           const std::vector<const Arg*>& args, const Attrs& attrs) {
  const Arg& arg = *args[i];
  DType dtype = inputs[i].dtype();
  if (shares_dtype(arg)) {
    if (attrs.contains(arg.type_attr)) return attrs.get<DType>(arg.type_attr);
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (args[j]->type_attr != arg.type_attr) continue;
      if (!inputs[j].is_host()) return inputs[j].dtype();
      dtype = common_dtype(dtype, inputs[j].dtype());
    }
  }
  for (DType candidate : {dtype, float32, int32, int64, bool_}) {
    if (arg.allowed.contains(candidate)) return candidate;
  }
  return dtype;
}

// An op that is given a variable reads it, unless it wants the variable itself.
Tensor operand(const Tensor& tensor, const Arg& arg, const Node& node) {
  const bool wants_itself = arg.role != Arg::kValue || carries_handle(node);
  return wants_itself ? tensor : convert_to_tensor(tensor);
}

std::string names_of(DTypes allowed) {
  std::string names;
  for (DType dtype : {float32, float64, int32, int64, uint8, bool_, string, resource}) {
    if (allowed.contains(dtype)) names += cat(names.empty() ? "" : " or ", dtype);
  }
  return names;
}

// Checks the inputs' dtypes, and records them and the lengths of lists in the attributes.
void apply_signature(Node& node) {
  const std::vector<const Arg*> args = args_of(*node.def, node.inputs.size());
  for (size_t i = 0; i < args.size(); ++i) {
    const Arg& arg = *args[i];
    const DType dtype = node.inputs[i].info().dtype;
    if (!arg.allowed.contains(dtype)) {
      fail("input '", arg.name, "' must be ", names_of(arg.allowed), ", not ", dtype);
    }
    if (arg.role != Arg::kValue && variable_behind(node.inputs[i]) == nullptr) {
      fail("input '", arg.name, "' must be a variable, not ", node.inputs[i].node->label());
    }
    if (!shares_dtype(arg)) continue;
    if (!node.attrs.contains(arg.type_attr)) node.attrs.set({arg.type_attr, dtype});
    // TensorFlow passes a resource variable around as a `resource`; here it has its own dtype.
    const DType expected = node.attrs.get<DType>(arg.type_attr);
    require(dtype == expected || expected == resource, "inputs must have one dtype, but there are ",
            expected, " and ", dtype, "; use cast");
  }
  for (const Arg& arg : node.def->inputs) {
    if (arg.count_attr.empty() || node.attrs.contains(arg.count_attr)) continue;
    std::vector<DType> dtypes;
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i] == &arg) dtypes.push_back(node.inputs[i].info().dtype);
    }
    const bool lists_dtypes = arg.count_attr == arg.type_attr;
    node.attrs.set(lists_dtypes ? Attr(arg.count_attr, dtypes)
                                : Attr(arg.count_attr, dtypes.size()));
  }
}

void fold_shape_arithmetic(Node& node) {
  const auto is_small = [](const TensorInfo& info) {
    return kIndices.contains(info.dtype) && info.shape.rank() <= 2 &&
           info.shape.is_fully_defined() && !info.value.has_value() &&
           std::ranges::all_of(info.shape,
                               [](int64_t size) { return size <= kMostElementsToFold; });
  };
  if (node.inputs.empty() || node.outputs.empty() || node.def->has(kStateful | kSideEffect) ||
      !(node.def->bind || node.def->lower || node.def->has(kReshapes)) ||
      !std::ranges::all_of(node.outputs, is_small)) {
    return;
  }
  std::vector<Array> values;
  for (const Output& input : node.inputs) {
    if (!input.info().value.has_value()) return;
    values.push_back(input.info().value);
  }
  try {
    values = evaluate_op(*node.def, values, node.attrs);
  } catch (const errors::OpError&) {
    return;  // Such as a division by zero, which is an error only if a run gets there.
  }
  for (size_t i = 0; i < values.size(); ++i) node.outputs[i].value = values[i];
}

void infer_outputs(Node& node) {
  apply_signature(node);
  std::vector<const TensorInfo*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Output& input : node.inputs) inputs.push_back(&input.info());
  Inference inference(node.attrs, std::move(inputs));
  node.def->infer(inference);
  node.outputs = std::move(inference.outputs());
  fold_shape_arithmetic(node);
}

void require_valid_name(const std::string& name) {
  const auto is_allowed = [](char letter) {
    return absl::ascii_isalnum(letter) ||
           std::string_view("_.-/>").find(letter) != std::string::npos;
  };
  require(!name.empty() && std::ranges::all_of(name, is_allowed),
          "a name may hold only letters, digits and _ . - /");
}

void connect_inputs(Node& node, const std::vector<Input>& inputs) {
  const std::vector<const Arg*> args = args_of(*node.def, inputs.size());
  const Scope names = name_scope(node.name + "/");
  size_t list_start = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Arg& arg = *args[i];
    if (&arg != args[list_start]) list_start = i;
    const bool may_be_empty_list = arg.allowed.contains(int32) && !arg.allowed.contains(float32);
    require(inputs[i].is_given() || may_be_empty_list, "input '", arg.name, "' is null");
    Tensor tensor;
    if (inputs[i].is_host()) {
      const std::string name =
          arg.count_attr.empty() ? arg.name : cat(arg.name, "_", i - list_start);
      tensor = inputs[i].to_tensor(dtype_for_host_value(i, inputs, args, node.attrs), name);
    } else {
      tensor = operand(inputs[i].to_tensor({}, arg.name), arg, node);
    }
    if (tensor.node().graph != node.graph) fail("'", tensor.name(), "' belongs to another graph");
    node.inputs.push_back(Output::of(tensor));
  }
}

// A graph without `VariableDef`s still shows a variable's parts by their names.
void recognize_variable_parts(Node& node) {
  auto& variables = node.graph->variables;
  if (node.def != nullptr && node.def->has(kVariableHandle)) {
    const std::lock_guard lock(node.graph->mutex);
    variables[&node] = {};
  }
  if (node.inputs.empty()) return;
  const auto variable = variables.find(node.inputs[0].node);
  if (variable == variables.end()) return;
  if (is_initializer(node)) {
    variable->second.initializer = &node;
    variable->second.initial_value = node.inputs[1];
  } else if (is_snapshot(node)) {
    variable->second.snapshot = {&node, 0};
  }
}

// Why `node` can't run, or nothing.
std::string find_defect(Node& node) {
  for (const Output& input : node.inputs) {
    if (input.node->def == nullptr && input.index >= std::ssize(input.node->outputs)) {
      constexpr int kMostOutputs = 1 << 12;
      require(input.index < kMostOutputs, node.label(), " asks for output ", input.index);
      input.node->outputs.resize(input.index + 1, {.shape = Shape::unknown()});
    }
    input.tensor();  // Throws if there is no such output.
  }
  try {
    locate(node);
    if (!node.defect.empty()) return node.defect;
    if (node.def == nullptr || node.type.starts_with('_')) return "Sluice has no op " + node.type;
    infer_outputs(node);
    return "";
  } catch (const errors::OpError& error) {
    return error.message();
  }
}

}  // namespace

Graph graph_of(const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    if (const Tensor tensor = input.any_tensor()) return tensor.graph();
  }
  return get_default_graph();
}

Operation add_op(std::string_view type, const std::vector<Input>& inputs, Attrs attrs,
                 const std::string& name) {
  const Graph graph = graph_of(inputs);
  const Scope in_graph = graph.as_default();
  Node node;
  node.graph = &graph.state();
  node.name = name.ends_with('/') ? name.substr(0, name.size() - 1)
                                  : graph.unique_name(name_or(name, type));
  node.type = type;
  node.attrs = std::move(attrs);
  node.control_inputs = graph.state().control_inputs;
  node.device = graph.state().device;
  node.where = CallSite::latest();
  try {
    require_valid_name(node.name);
    node.def = &get_op(type);
    connect_inputs(node, inputs);
    BuildContext* context = graph.state().context;
    if (context != nullptr) context->connect(node);
    locate(node);
    infer_outputs(node);
    Node& added = graph.state().insert(std::move(node));
    if (context != nullptr) context->adopt(added);
    return Operation(added);
  } catch (errors::OpError& error) {
    // NOLINTNEXTLINE(bugprone-use-after-move): `insert` moves only once it can't fail.
    error.add_context(node.label() + ": ", node.made_at());
    throw;
  }
}

Tensor apply_op(std::string_view type, const std::vector<Input>& inputs, Attrs attrs,
                const std::string& name) {
  return add_op(type, inputs, std::move(attrs), name).output();
}

Node& add_imported_node(const Graph& graph, Node node) {
  node.graph = &graph.state();
  node.def = find_op(node.type);
  node.defect = find_defect(node);
  if (!node.defect.empty()) {
    node.def = nullptr;
    // Its outputs can still be fed, which cuts it out of a run.
    const AttrValue* type = node.attrs.find(node.attrs.contains("dtype") ? "dtype" : "T");
    const DType* dtype = std::get_if<DType>(type);
    node.outputs = {{.dtype = dtype != nullptr ? *dtype : DType(), .shape = Shape::unknown()}};
  }
  require<errors::AlreadyExistsError>(graph.state().find(node.name) == nullptr,
                                      "the graph already has a node named '", node.name, "'");
  Node& added = graph.state().insert(std::move(node));
  recognize_variable_parts(added);
  return added;
}

const Array& constant_value(const Tensor& tensor) { return Output::of(tensor).info().value; }

}  // namespace sluice
