#include "sluice/graph/scopes.h"

#include "sluice/core/errors.h"
#include "sluice/graph/build.h"
#include "sluice/graph/control/context.h"
#include "sluice/graph/graph_state.h"

namespace sluice {
namespace {

// Gives one of the default graph's settings another value for a while.
template <class Setting>
Scope change(Setting GraphState::* setting, std::type_identity_t<Setting> value) {
  const Graph graph = get_default_graph();
  Setting before = std::exchange(graph.state().*setting, std::move(value));
  return Scope([graph, setting, before = std::move(before)] { graph.state().*setting = before; });
}

}  // namespace

Scope name_scope(const std::string& name) {
  const bool is_verbatim = name.empty() || name.ends_with('/');
  return change(&GraphState::name_prefix,
                is_verbatim ? name : get_default_graph().unique_name(name) + "/");
}

Scope control_dependencies(const std::vector<Operation>& dependencies) {
  const Graph graph = dependencies.empty() ? get_default_graph() : dependencies[0].graph();
  std::vector<Node*> nodes = graph.state().control_inputs;
  for (const Operation& dependency : dependencies) {
    require(dependency.graph() == graph, "'", dependency.name(), "' belongs to another graph");
    nodes.push_back(&dependency.node());
  }
  const Scope in_graph = graph.as_default();
  return change(&GraphState::control_inputs, std::move(nodes));
}

Scope control_dependencies(std::initializer_list<Operation> dependencies) {
  return control_dependencies(std::vector(dependencies));
}

Scope control_dependencies(const std::vector<Tensor>& dependencies) {
  return control_dependencies(std::vector<Operation>(dependencies.begin(), dependencies.end()));
}

Scope control_dependencies(std::nullopt_t) { return change(&GraphState::control_inputs, {}); }

Scope device(const std::string& name) { return change(&GraphState::device, name); }

Scope init_scope() { return build_in(nullptr); }

OpScope::OpScope(const std::string& name, const std::string& default_name,
                 const std::vector<Input>& inputs)
    : graph_(graph_of(inputs).as_default()),
      names_(name_scope(name_or(name, default_name))),
      name_(get_default_graph().state().name_prefix) {}

}  // namespace sluice
