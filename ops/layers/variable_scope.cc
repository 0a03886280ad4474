#include "sluice/ops/layers/variable_scope.h"

#include <map>
#include <set>

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/scopes.h"

namespace sluice {

struct VariableScope::Settings {
  std::string name;
  std::string original_name_scope;
  Reuse reuse;
  Initializer initializer;
  Regularizer regularizer;
  DType dtype = float32;
};

namespace {

using Settings = VariableScope::Settings;

/// What a graph remembers of its scopes.
struct Store {
  static Store& of(const Graph& graph) { return graph.state().extension<Store>(); }

  std::shared_ptr<Settings> current = std::make_shared<Settings>();
  /// The full names of the scopes that `default_name` must avoid.
  std::set<std::string> opened;
  std::map<std::string, Output> variables;
};

std::string unused_scope_name(const std::string& stem) {
  const Store& store = Store::of(get_default_graph());
  std::string name = stem;
  for (int i = 1; store.opened.contains(name); ++i) name = cat(stem, "_", i);
  return name;
}

/// Makes `settings` the current ones. `on_leave` tidies the names of the scopes opened meanwhile.
EnteredVariableScope enter(Settings settings, const VariableScopeOptions& options, Scope names,
                           std::function<void(Store&)> on_leave) {
  if (options.reuse) settings.reuse = options.reuse;
  if (options.initializer) settings.initializer = options.initializer;
  if (options.regularizer) settings.regularizer = options.regularizer;
  if (options.dtype.is_valid()) settings.dtype = options.dtype;

  const Graph graph = get_default_graph();
  Store& store = Store::of(graph);
  store.opened.insert(settings.name);
  auto outer = std::exchange(store.current, std::make_shared<Settings>(std::move(settings)));
  return {VariableScope(store.current), std::move(names),
          Scope([graph, outer = std::move(outer), on_leave = std::move(on_leave)] {
            Store::of(graph).current = outer;
            on_leave(Store::of(graph));
          })};
}

Scope auxiliary_names(const std::string& name, const VariableScopeOptions& options) {
  return options.auxiliary_name_scope && !name.empty() ? name_scope(name) : Scope(nullptr);
}

std::vector<Variable> under(const VariableScope& scope, std::vector<Variable> variables) {
  const std::string prefix = scope.full_name("");
  std::erase_if(variables, [&](const Variable& each) { return !each.name().starts_with(prefix); });
  return variables;
}

Variable share(const Variable& found, const GetVariableOptions& options) {
  const std::string& name = found.op().name();
  require(options.shape.is_compatible_with(found.shape()), "Can't share the variable '", name, "'",
          found.node().made_at(), ": it has shape ", found.shape(), ", not ", options.shape);
  require(!options.dtype.is_valid() || options.dtype == found.dtype(), "Can't share the variable '",
          name, "'", found.node().made_at(), ": it is ", found.dtype(), ", not ", options.dtype);
  return found;
}

Tensor initial_value(const std::string& name, const GetVariableOptions& options) {
  const Input& value = options.initializer.value();
  if (value.is_given() && (!value.is_host() || !options.shape.has_rank())) {
    Tensor tensor = convert_to_tensor(value, options.dtype, "initial_value");
    require(tensor.shape().is_compatible_with(options.shape), "The variable '", name,
            "' has shape ", options.shape, " but its initial value has ", tensor.shape());
    return tensor;
  }
  require(options.shape.is_fully_defined(), "The new variable '", name,
          "' needs a fully known shape, but has ", options.shape);
  const DType dtype = options.dtype.is_valid() ? options.dtype : float32;
  if (options.initializer) return options.initializer(options.shape, dtype);
  return (dtype.is_floating() ? glorot_uniform_initializer() : zeros_initializer())(options.shape,
                                                                                    dtype);
}

}  // namespace

const std::string& VariableScope::name() const { return settings_->name; }

std::string VariableScope::full_name(const std::string& name) const {
  return settings_->name.empty() ? name : settings_->name + "/" + name;
}

const std::string& VariableScope::original_name_scope() const {
  return settings_->original_name_scope;
}

Reuse VariableScope::reuse() const { return settings_->reuse; }

void VariableScope::reuse_variables() const { settings_->reuse = true; }

std::vector<Variable> VariableScope::trainable_variables() const {
  return under(*this, sluice::trainable_variables());
}

std::vector<Variable> VariableScope::global_variables() const {
  return under(*this, sluice::global_variables());
}

EnteredVariableScope variable_scope(const std::string& name, const VariableScopeOptions& options) {
  const VariableScope outer = get_variable_scope();
  Settings settings = outer.settings();
  if (!name.empty()) {
    settings.name = outer.full_name(name);
  } else if (!options.default_name.empty()) {
    require(options.reuse != Reuse(true), "To reuse '", options.default_name,
            "', give it a name: a default name is always made new");
    settings.name = unused_scope_name(outer.full_name(options.default_name));
  }
  Scope names = auxiliary_names(name.empty() ? options.default_name : name, options);
  settings.original_name_scope = get_default_graph().state().name_prefix;

  // Forgetting the inner scopes makes a second visit generate the same names, to be reused.
  const std::string prefix = settings.name + "/";
  return enter(std::move(settings), options, std::move(names), [prefix](Store& store) {
    std::erase_if(store.opened, [&](const std::string& each) { return each.starts_with(prefix); });
  });
}

EnteredVariableScope variable_scope(const VariableScope& scope,
                                    const VariableScopeOptions& options) {
  std::set<std::string>& opened = Store::of(get_default_graph()).opened;
  opened.insert(scope.name());
  const std::string last_part = scope.name().substr(scope.name().rfind('/') + 1);
  return enter(scope.settings(), options, auxiliary_names(last_part, options),
               [before = opened](Store& store) { store.opened = before; });
}

VariableScope get_variable_scope() { return VariableScope(Store::of(get_default_graph()).current); }

Variable get_variable(const std::string& name, const Shape& shape,
                      const GetVariableOptions& options, CallSite) {
  const VariableScope scope = get_variable_scope();
  const std::string full_name = scope.full_name(name);
  GetVariableOptions settled = options;
  settled.shape = shape.merge_with(options.shape);

  Store& store = Store::of(get_default_graph());
  if (const auto found = store.variables.find(full_name); found != store.variables.end()) {
    require(static_cast<bool>(scope.reuse()), "The variable '", full_name, "' already exists",
            found->second.node->made_at(),
            ". To share it, set reuse to true or AUTO_REUSE in its variable_scope");
    return share(Variable::from_tensor(found->second.tensor()), settled);
  }
  require(scope.reuse() != Reuse(true), "The variable '", full_name,
          "' can't be reused: it does not exist, or was not made by get_variable. To make it when "
          "it is first needed, set reuse to AUTO_REUSE");

  const Settings& defaults = scope.settings();
  if (!settled.initializer) settled.initializer = defaults.initializer;
  if (!settled.regularizer) settled.regularizer = defaults.regularizer;
  const Input& value = settled.initializer.value();
  const bool value_gives_dtype = value.is_given() && !(value.is_host() && settled.shape.has_rank());
  if (!settled.dtype.is_valid() && !value_gives_dtype) settled.dtype = defaults.dtype;

  Variable variable = make_variable(full_name, settled);
  store.variables.emplace(full_name, Output::of(variable));
  return variable;
}

Variable make_variable(const std::string& name, const GetVariableOptions& options) {
  const auto outside = init_scope();
  const auto top = name_scope("");
  const std::string unique = get_default_graph().unique_name(name, /*mark_as_used=*/false);
  const Tensor value = [&] {
    const auto scope = name_scope(unique + "/Initializer/");
    return initial_value(unique, options);
  }();
  Variable variable(value, {.trainable = options.trainable,
                            .collections = options.collections,
                            .validate_shape = options.validate_shape,
                            .name = name});
  if (options.regularizer) {
    const auto scope = name_scope(unique + "/Regularizer/");
    if (const Tensor penalty = options.regularizer(variable)) {
      add_to_collection(GraphKeys::REGULARIZATION_LOSSES, penalty);
    }
  }
  return variable;
}

}  // namespace sluice
