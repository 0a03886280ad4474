// Placeholders, constants, identities, groups and assertions.

#include "sluice/ops/basic.h"

#include <algorithm>
#include <cstring>
#include <iostream>

#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

void infer_placeholder(Inference& c) {
  c.output(c.attr<DType>("dtype"), c.attr<Shape>("shape", Shape::unknown()));
}

void infer_forwarded(Inference& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.outputs().push_back(c.input(i));
}

void pass_gradients(Backward& b) {
  for (int i = 0; i < b.num_inputs(); ++i) {
    if (b.has_grad(i)) b.set(i, [&] { return b.grad(i); });
  }
}

OpDef forwarding_op(std::string name, std::vector<Arg> inputs, void (*gradient)(Backward&)) {
  return {.name = std::move(name),
          .inputs = std::move(inputs),
          .traits = kForwards,
          .infer = infer_forwarded,
          .gradient = gradient};
}

OpDef placeholder_with_default_op() {
  OpDef def = forwarding_op("PlaceholderWithDefault", {{"input", "dtype"}}, pass_gradients);
  // Nothing of the default may be relied on while building, since a run can feed another value.
  def.infer = [](Inference& c) {
    const auto shape = c.attr<Shape>("shape", Shape::unknown());
    require(shape.is_compatible_with(c.shape(0)), "the default has shape ", c.shape(0), ", not ",
            shape);
    c.output(c.dtype(0), shape);
  };
  return def;
}

void refuse_gradient(Backward& b) {
  fail<errors::UnimplementedError>("it is prevented. ", b.attr<std::string>("message", ""));
}

// Writes out the first few elements of each input but the first.
std::function<std::string(const KernelArgs&)> data_summarizer(const Binding& c) {
  std::vector<TensorInfo> data;
  for (int i = 1; i < c.num_inputs(); ++i) data.push_back({c.dtype(i), c.shape(i)});
  return [data, most_shown = c.attr<int64_t>("summarize", 3)](const KernelArgs& args) {
    std::string shown;
    for (int i = 0; i < std::ssize(data); ++i) {
      const Array value = Array::wrap(data[i].dtype, data[i].shape, args.in(i + 1));
      const bool is_cut = value.rank() > 0 && most_shown >= 0 && value.size() > most_shown;
      shown += is_cut ? cat(" ", value.reshape({-1}).slice(0, most_shown), "...") : cat(" ", value);
    }
    return shown;
  };
}

Kernel bind_assert(const Binding& c) {
  return {[summarize = data_summarizer(c)](const KernelArgs& args) {
    if (!*args.in<bool>(0)) fail("assertion failed:", summarize(args));
  }};
}

Kernel bind_print(const Binding& c) {
  return {[summarize = data_summarizer(c), message = c.attr<std::string>("message", ""),
           limit = c.attr<int64_t>("first_n", -1), &printed = c.counter(),
           bytes = byte_size(c.dtype(0), c.shape(0))](const KernelArgs& args) {
    std::copy_n(args.in(0), bytes, args.out());
    if (limit < 0 || printed++ < limit) std::cerr << cat(message, summarize(args), "\n");
  }};
}

OpDef print_op() {
  return {.name = "Print",
          .inputs = {{"input", "T"}, {.name = "data", .type_attr = "U", .count_attr = "U"}},
          .traits = kStateful | kSideEffect,
          .infer = infer_like_input,
          .gradient = [](Backward& b) { b.set(0, [&] { return b.grad(); }); },
          .bind = bind_print};
}

OpDef ensure_shape_op() {
  OpDef def = forwarding_op("EnsureShape", {{"input", "T"}}, pass_gradients);
  def.infer = [](Inference& c) {
    c.output(c.dtype(0), c.shape(0).merge_with(c.attr<Shape>("shape")));
  };
  return def;
}

OpDef assert_op() {
  return {
      .name = "Assert",
      .inputs = {{"condition", "", bool_}, {.name = "data", .type_attr = "T", .count_attr = "T"}},
      .traits = kSideEffect | kChecksValues,
      .infer =
          [](Inference& c) {
            const int64_t count = c.shape(0).num_elements();
            require(count == 1 || count == None, "the condition must be a scalar, not of shape ",
                    c.shape(0));
          },
      .gradient = no_gradient,
      .bind = bind_assert};
}

Array repeated(const Array& element, const Shape& shape) {
  Array result = Array::empty(element.dtype(), shape);
  for (size_t at = 0; at < result.nbytes(); at += element.nbytes()) {
    std::memcpy(result.bytes() + at, element.bytes(), element.nbytes());
  }
  return result.dtype() == string ? result.copy() : result;
}

}  // namespace

void add_basic_ops(OpTable& table) {
  for (const char* name : {"Placeholder", "PlaceholderV2"}) {
    table.add(
        {.name = name, .traits = kMustBeFed, .infer = infer_placeholder, .gradient = no_gradient});
  }
  table.add(placeholder_with_default_op());
  table.add({.name = "Const",
             .infer = [](Inference& c) { c.output(c.attr<Array>("value")); },
             .gradient = no_gradient});
  table.add(forwarding_op("Identity", {{"input", "T"}}, pass_gradients));
  table.add(forwarding_op("Snapshot", {{"input", "T"}}, pass_gradients));
  table.add(forwarding_op("IdentityN", {{.name = "input", .type_attr = "T", .count_attr = "T"}},
                          pass_gradients));
  table.add(forwarding_op("StopGradient", {{"input", "T"}}, no_gradient));
  table.add(forwarding_op("PreventGradient", {{"input", "T"}}, refuse_gradient));
  table.add(forwarding_op("NoOp", {}, no_gradient));
  table.add(assert_op());
  table.add(print_op());
  table.add(ensure_shape_op());
}

Tensor placeholder(DType dtype, const Shape& shape, const std::string& name, CallSite) {
  return apply_op("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name);
}

Tensor placeholder_with_default(const Input& input, const Shape& shape, const std::string& name) {
  return apply_op("PlaceholderWithDefault", {input}, {{"shape", shape}}, name);
}

Tensor constant(const Input& value, const ConstantOptions& options) {
  Array array = value.to_array(options.dtype);
  if (options.shape.has_rank()) {
    array = array.size() == 1 ? repeated(array, options.shape) : array.reshape(options.shape);
  }
  return Input(array).to_tensor({}, options.name);
}

Tensor constant(const Input& value, DType dtype) { return constant(value, {.dtype = dtype}); }

Tensor identity(const Input& input, const std::string& name) {
  return apply_op("Identity", {input}, {}, name);
}

std::vector<Tensor> identity_n(const std::vector<Tensor>& inputs, const std::string& name) {
  return add_op("IdentityN", std::vector<Input>(inputs.begin(), inputs.end()), {}, name).outputs();
}

Tensor stop_gradient(const Input& input, const std::string& name) {
  return apply_op("StopGradient", {input}, {}, name);
}

Operation no_op(const std::string& name, CallSite) { return add_op("NoOp", {}, {}, name); }

Operation group(const std::vector<Operation>& inputs, const std::string& name, CallSite) {
  const Scope in_graph = (inputs.empty() ? get_default_graph() : inputs[0].graph()).as_default();
  const Scope after = control_dependencies(inputs);
  return no_op(name_or(name, "group_deps"));
}

Operation group(std::initializer_list<Operation> inputs, const std::string& name, CallSite) {
  return group(std::vector(inputs), name);
}

Operation group(const std::vector<Tensor>& inputs, const std::string& name, CallSite) {
  return group(std::vector<Operation>(inputs.begin(), inputs.end()), name);
}

Operation Assert(const Input& condition, const std::vector<Input>& data, int summarize,
                 const std::string& name) {
  std::vector<Input> inputs = data;
  inputs.insert(inputs.begin(), condition);
  const OpScope scope(name, "Assert", inputs);
  return add_op("Assert", inputs, {{"summarize", summarize}});
}

}  // namespace sluice
