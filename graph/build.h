#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sluice/graph/attrs.h"
#include "sluice/graph/graph.h"
#include "sluice/graph/input.h"

namespace sluice {

/// Adds a node of the op `type` to its inputs' graph, or to the default one, under the scopes in
/// force. Host values become constants, variables are read, the attributes that follow from the
/// inputs (`T`, `N`) are filled in, and shapes are inferred. `name` defaults to `type`.
Operation add_op(std::string_view type, const std::vector<Input>& inputs, Attrs attrs = {},
                 const std::string& name = {});

/// `add_op`, for its first output.
Tensor apply_op(std::string_view type, const std::vector<Input>& inputs, Attrs attrs = {},
                const std::string& name = {});

/// Adds a node exactly as described, outside every scope, as an importer does. If we lack the op
/// or inference refuses the node, it is added with a `defect`, which stops only a run that needs
/// it. Inputs may name any output of such a node.
Node& add_imported_node(const Graph& graph, Node node);

/// The graph of the first tensor among `inputs`, or the default one.
Graph graph_of(const std::vector<Input>& inputs);

/// `name`, or `fallback` if that is empty.
inline std::string name_or(const std::string& name, std::string_view fallback) {
  return name.empty() ? std::string(fallback) : name;
}

/// The value of `tensor` if it is known while building, or no array.
const Array& constant_value(const Tensor& tensor);

}  // namespace sluice
