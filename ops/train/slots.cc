#include "sluice/ops/train/slots.h"

#include "sluice/core/errors.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/layers/variable_scope.h"

namespace sluice::train {

Variable create_slot(const Tensor& primary, const std::string& name,
                     const Initializer& initializer) {
  const std::string full_name = get_variable_scope().full_name(primary.op().name() + "/" + name);
  if (initializer.value().is_given() || primary.shape().is_fully_defined()) {
    return make_variable(full_name, {.shape = primary.shape(),
                                     .dtype = primary.dtype(),
                                     .initializer = initializer,
                                     .trainable = false});
  }
  require(is_variable(primary), "Can't keep ", name, " for '", primary.name(),
          "', because its shape ", primary.shape(), " isn't fully known");
  // Only the primary's initializer knows the shape.
  const auto outside = init_scope();
  const Tensor sizes = shape(Variable::from_tensor(primary).initialized_value());
  return make_variable(full_name, {.initializer = fill(sizes, initializer({}, primary.dtype())),
                                   .trainable = false,
                                   .validate_shape = false});
}

void set_owner(const Variable& variable, const std::string& owner) {
  GraphState& graph = *variable.node().graph;
  const std::lock_guard lock(graph.mutex);
  graph.variables.at(&variable.node()).owner = owner;
}

}  // namespace sluice::train
