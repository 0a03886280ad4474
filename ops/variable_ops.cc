// Variables, in TensorFlow's reference and resource flavours, which the planner treats alike.

#include "sluice/graph/collections.h"
#include "sluice/graph/variable_aliases.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

void infer_variable(Inference& c) {
  c.output(c.attr<DType>("dtype"), c.attr<Shape>("shape", Shape::unknown()));
}

void require_same_shape(const Inference& c) {
  require(c.shape(0).is_compatible_with(c.shape(1)), "the variable has shape ", c.shape(0),
          " and the value ", c.shape(1));
}

struct Flavour {
  std::string suffix;
  std::string variable;
  std::string type_attr;
  bool gives_new_value;
};

OpDef assign_op(const Flavour& flavour) {
  return {.name = "Assign" + flavour.suffix,
          .inputs = {{flavour.variable, flavour.type_attr, kAnyType, Arg::kAssigned},
                     {"value", flavour.type_attr}},
          .infer =
              [gives = flavour.gives_new_value](Inference& c) {
                const bool keeps_shape = c.attr<bool>("validate_shape", gives);
                if (keeps_shape) require_same_shape(c);
                if (gives)
                  c.output(c.dtype(0),
                           keeps_shape ? c.shape(0).merge_with(c.shape(1)) : c.shape(1));
              },
          .gradient = no_gradient};
}

// AssignAdd and AssignSub. The sum takes the variable's place like any other elementwise result.
OpDef accumulate_op(const std::string& arithmetic, const Flavour& flavour) {
  return {.name = "Assign" + arithmetic + flavour.suffix,
          .inputs = {{flavour.variable, flavour.type_attr, kNumbers, Arg::kUpdated},
                     {"value", flavour.type_attr, kNumbers}},
          .infer =
              [gives = flavour.gives_new_value](Inference& c) {
                require_same_shape(c);
                if (gives) infer_like_input(c);
              },
          .gradient = no_gradient,
          .lower =
              [arithmetic](Flow& flow, Step& step) {
                flow.replace(step.output(), flow.add(arithmetic, step.inputs));
              }};
}

OpDef is_initialized_op(std::string name, Arg variable) {
  return {.name = std::move(name),
          .inputs = {std::move(variable)},
          .traits = kAsksIfInitialized,
          .infer = [](Inference& c) { c.output(bool_, {}); },
          .gradient = no_gradient};
}

}  // namespace

void add_variable_ops(OpTable& table) {
  for (const char* name : {"Variable", "VariableV2", "VarHandleOp"}) {
    table.add({.name = name,
               .traits = kVariableHandle,
               .infer = infer_variable,
               .gradient = no_gradient});
  }
  table.add({.name = "ReadVariableOp",
             .inputs = {{"resource", "dtype", kAnyType, Arg::kVariable}},
             .traits = kForwards,
             .infer = infer_like_input,
             .gradient = [](Backward& b) { b.set(0, [&] { return b.grad(); }); }});
  table.add(is_initialized_op("IsVariableInitialized", {"ref", "dtype", kAnyType, Arg::kVariable}));
  table.add(is_initialized_op("VarIsInitializedOp", {"resource", "", kAnyType, Arg::kVariable}));
  for (const Flavour& flavour :
       {Flavour{"", "ref", "T", true}, Flavour{"VariableOp", "resource", "dtype", false}}) {
    table.add(assign_op(flavour));
    table.add(accumulate_op("Add", flavour));
    table.add(accumulate_op("Sub", flavour));
  }
}

Tensor assign(const Tensor& ref, const Input& value, const AssignOptions& options) {
  return update_variable("Assign", ref, value, options.name, options.validate_shape);
}

Tensor assign_add(const Tensor& ref, const Input& value, const std::string& name) {
  return update_variable("AssignAdd", ref, value, name);
}

Tensor assign_sub(const Tensor& ref, const Input& value, const std::string& name) {
  return update_variable("AssignSub", ref, value, name);
}

Tensor is_variable_initialized(const Variable& variable, CallSite) {
  return apply_op(variable.is_resource() ? "VarIsInitializedOp" : "IsVariableInitialized",
                  {variable});
}

Operation variables_initializer(const std::vector<Variable>& variables, const std::string& name,
                                CallSite) {
  std::vector<Operation> initializers;
  initializers.reserve(variables.size());
  for (const Variable& variable : variables) initializers.push_back(variable.initializer());
  return group(initializers, name);
}

Operation global_variables_initializer(CallSite) {
  return variables_initializer(global_variables());
}

Operation local_variables_initializer(CallSite) { return variables_initializer(local_variables()); }

Operation initialize_all_variables(CallSite) { return global_variables_initializer(); }

}  // namespace sluice
