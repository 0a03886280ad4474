#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "sluice/graph/graph.h"
#include "sluice/graph/input.h"

namespace sluice {

/// Prefixes the names of new nodes with a unique form of `name`: `auto scope = name_scope("conv");`
/// A name that ends in a slash is used as it is, and an empty one returns to the top.
Scope name_scope(const std::string& name);

/// Makes new nodes run after `dependencies`.
Scope control_dependencies(const std::vector<Operation>& dependencies);
Scope control_dependencies(std::initializer_list<Operation> dependencies);
Scope control_dependencies(const std::vector<Tensor>& dependencies);
/// Python's `control_dependencies(None)`: lifts those of the enclosing scopes.
Scope control_dependencies(std::nullopt_t);

/// Records a device on new nodes. Everything runs on the CPU whatever it says.
Scope device(const std::string& name);

/// Builds as if outside every control dependency and control-flow construct, as variables are.
Scope init_scope();

/// The scope of a function that builds several nodes: makes its inputs' graph the default, and
/// enters the name scope `name`, or `default_name` if that is empty.
class [[nodiscard]] OpScope {
 public:
  OpScope(const std::string& name, const std::string& default_name,
          const std::vector<Input>& inputs = {});

  /// Ends in a slash. The node that is given this name is named after the scope itself.
  const std::string& name() const { return name_; }
  /// The name that such a node gets.
  std::string node_name() const { return name_.substr(0, name_.size() - 1); }

 private:
  Scope graph_;
  Scope names_;
  std::string name_;
};

}  // namespace sluice
