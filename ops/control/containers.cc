// Tensor arrays and stacks. A container holds values of a flow, so its ops are rules, not kernels:
// once a loop is unrolled they leave no step behind. For a loop that isn't, the session applies the
// same rules at run time to a flow of constants.

#include <map>

#include "sluice/ops/array/support.h"

namespace sluice {
namespace {

constexpr int64_t kMostElements = 1 << 28;

struct Stack : Container {
  std::vector<Value*> values;
};

struct Elements : Container {
  Value* read(Flow& flow, int64_t index) const {
    require(index >= 0 && index < size, "can't read element ", index, " of a tensor array of size ",
            size);
    if (const auto found = values.find(index); found != values.end()) return found->second;
    // An element that was never written is zeros, as is a gradient that never arrived.
    const bool has_twin = forward != nullptr && forward->values.contains(index);
    const Shape& shape = has_twin ? forward->values.at(index)->shape : element_shape;
    require(shape.is_fully_defined(), "element ", index,
            " of the tensor array was never written, and its shape is unknown");
    return array_ops::add_fill(flow, shape, flow.constant(Array::zeros(dtype, {})));
  }

  void write(Flow& flow, int64_t index, Value* value) {
    require(index >= 0 && index < (may_grow ? kMostElements : size), "can't write element ", index,
            " of a tensor array of size ", size);
    require(value->dtype == dtype && value->shape.is_compatible_with(element_shape), "can't write ",
            value->dtype, value->shape, " to a tensor array of ", dtype, element_shape);
    if (has_one_shape) element_shape = value->shape;
    size = std::max(size, index + 1);
    Value*& element = values[index];
    require(element == nullptr || forward != nullptr, "element ", index,
            " of the tensor array is written twice");
    element = element != nullptr ? flow.add("AddN", {element, value}) : value;
  }

  DType dtype;
  Shape element_shape;
  bool has_one_shape = false;
  bool may_grow = false;
  int64_t size = 0;
  std::map<int64_t, Value*> values;
  // Set if these are gradients, in which case writes add up.
  const Elements* forward = nullptr;
  // The handles of its gradients, by the call of `gradients` that they belong to.
  std::map<std::string, Value*> gradients;
};

Value* keep(Flow& flow, std::shared_ptr<Container> container) {
  const Array index(flow.containers().size());
  flow.containers().push_back(std::move(container));
  return flow.constant(Array::wrap(resource, {}, index.bytes()).copy());
}

const Array& known(Value* value) {
  if (!value->is_constant()) throw ValuesNeeded{{value}};
  return value->value;
}

template <class Kind>
Kind& container(Flow& flow, const Step& step) {
  const Array& handle = known(step.inputs[0]);
  const auto index = Array::wrap(int64, handle.shape(), handle.bytes()).item<size_t>();
  auto* found = index < flow.containers().size()
                    ? dynamic_cast<Kind*>(flow.containers()[index].get())
                    : nullptr;
  require(found != nullptr, "its handle is of the wrong kind");
  return *found;
}

void give(Flow& flow, Step& step, const std::vector<Value*>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    Value* output = step.outputs[i];
    require(values[i]->dtype == output->dtype, "the container holds ", values[i]->dtype, ", not ",
            output->dtype);
    output->shape = values[i]->shape;  // Inference couldn't know it.
    flow.replace(output, values[i]);
  }
}

// A flow's value means nothing: it is there to order the ops.
Value* flow_token(Flow& flow) { return flow.constant(0.0F); }

void make_array(Flow& flow, Step& step) {
  auto array = std::make_shared<Elements>();
  array->dtype = step.attrs.get<DType>("dtype");
  array->element_shape = step.attrs.get<Shape>("element_shape", Shape::unknown());
  array->has_one_shape = step.attrs.get<bool>("identical_element_shapes", false);
  array->may_grow = step.attrs.get<bool>("dynamic_size", false);
  array->size = known(step.inputs[0]).item<int64_t>();
  require(array->size >= 0 && array->size <= kMostElements, "a tensor array can't have size ",
          array->size);
  give(flow, step, {keep(flow, std::move(array)), flow_token(flow)});
}

void find_gradient_array(Flow& flow, Step& step) {
  auto& forward = container<Elements>(flow, step);
  Value*& handle = forward.gradients[step.attrs.get<std::string>("source")];
  if (handle == nullptr) {
    auto array = std::make_shared<Elements>();
    array->dtype = forward.dtype;
    array->element_shape = forward.element_shape;
    array->size = forward.size;
    array->forward = &forward;
    handle = keep(flow, std::move(array));
  }
  give(flow, step, {handle, flow_token(flow)});
}

void read_element(Flow& flow, Step& step) {
  give(flow, step,
       {container<Elements>(flow, step).read(flow, known(step.inputs[1]).item<int64_t>())});
}

void write_element(Flow& flow, Step& step) {
  container<Elements>(flow, step)
      .write(flow, known(step.inputs[1]).item<int64_t>(), step.inputs[2]);
  give(flow, step, {flow_token(flow)});
}

void gather_elements(Flow& flow, Step& step) {
  const auto& array = container<Elements>(flow, step);
  std::vector<Value*> rows;
  for (int64_t index : known(step.inputs[1]).to_vector<int64_t>())
    rows.push_back(array.read(flow, index));
  if (!rows.empty()) return give(flow, step, {flow.add("Pack", rows)});
  const Shape element =
      array.element_shape.merge_with(step.attrs.get<Shape>("element_shape", Shape::unknown()));
  require(element.is_fully_defined(), "can't stack no elements of shape ", element);
  give(flow, step, {flow.constant(Array::empty(array.dtype, Shape{0}.concatenate(element)))});
}

void scatter_elements(Flow& flow, Step& step) {
  auto& array = container<Elements>(flow, step);
  const auto indices = known(step.inputs[1]).to_vector<int64_t>();
  Value* rows = step.inputs[2];
  require(rows->shape[0] == std::ssize(indices), "there are ", indices.size(),
          " indices for a value of shape ", rows->shape);
  if (indices.empty()) {
    if (array.has_one_shape) array.element_shape = rows->shape.slice(1);
  } else {
    const std::vector<Value*> pieces =
        flow.add_step(get_op("Unpack"), {rows}, {{"num", indices.size()}});
    for (size_t i = 0; i < indices.size(); ++i) array.write(flow, indices[i], pieces[i]);
  }
  give(flow, step, {flow_token(flow)});
}

void concatenate_elements(Flow& flow, Step& step) {
  const auto& array = container<Elements>(flow, step);
  std::vector<Value*> pieces;
  std::vector<int64_t> lengths;
  for (int64_t index = 0; index < array.size; ++index) {
    const Shape& shape = pieces.emplace_back(array.read(flow, index))->shape;
    require(shape.rank() > 0, "can't concatenate scalars; stack them instead");
    lengths.push_back(shape[0]);
  }
  if (pieces.empty()) {
    const auto row = step.attrs.get<Shape>("element_shape_except0", Shape::unknown());
    pieces.push_back(flow.constant(Array::empty(array.dtype, Shape{0}.concatenate(row))));
  }
  give(flow, step, {array_ops::add_concat(flow, pieces, 0), flow.constant(lengths)});
}

void split_into_elements(Flow& flow, Step& step) {
  auto& array = container<Elements>(flow, step);
  const Array& lengths = known(step.inputs[2]);
  if (lengths.size() > 0) {
    const std::vector<Value*> pieces =
        flow.add_step(get_op("SplitV"), {step.inputs[1], step.inputs[2], flow.constant(0)},
                      {{"num_split", lengths.size()}});
    for (int64_t i = 0; i < lengths.size(); ++i) array.write(flow, i, pieces[i]);
  }
  give(flow, step, {flow_token(flow)});
}

void count_elements(Flow& flow, Step& step) {
  give(flow, step, {flow.constant(static_cast<int32_t>(container<Elements>(flow, step).size))});
}

void make_stack(Flow& flow, Step& step) {
  give(flow, step, {keep(flow, std::make_shared<Stack>())});
}

void push(Flow& flow, Step& step) {
  container<Stack>(flow, step).values.push_back(step.inputs[1]);
  give(flow, step, {step.inputs[1]});
}

void pop(Flow& flow, Step& step) {
  std::vector<Value*>& values = container<Stack>(flow, step).values;
  require(!values.empty(), "the stack is empty");
  give(flow, step, {values.back()});
  values.pop_back();
}

// The array of gradients that belongs to the op's array, once `flow` has arrived.
Operation gradient_array(const Backward& b, const Tensor& flow) {
  return add_op("TensorArrayGradV3", {b.input(0), flow}, {{"source", b.pass()}});
}

// Reading is undone by writing the gradient, and the other way round.
std::function<void(Backward&)> gradient_by_writing(const char* op) {
  return [op](Backward& b) {
    b.set(2, [&] {
      const Operation array = gradient_array(b, b.input(2));
      return apply_op(op, {array.output(0), b.input(1), b.grad(), array.output(1)});
    });
  };
}

std::function<void(Backward&)> gradient_by_reading(const char* op) {
  return [op](Backward& b) {
    b.set(2, [&] {
      // Waiting for the write itself keeps it in runs that need only the gradient.
      const Tensor both = apply_op("Add", {b.grad(), b.output()});
      const Operation array = gradient_array(b, both);
      return apply_op(op, {array.output(0), b.input(1), array.output(1)},
                      {{"dtype", b.input(2).dtype()}});
    });
    b.set(3, [&] { return b.grad(); });
  };
}

void concatenation_gradient(Backward& b) {
  b.set(1, [&] {
    const Operation array = gradient_array(b, b.input(1));
    return apply_op("TensorArraySplitV3",
                    {array.output(0), b.grad(), b.output(1), array.output(1)});
  });
}

void split_gradient(Backward& b) {
  b.set(1, [&] {
    const Operation array = gradient_array(b, apply_op("Add", {b.grad(), b.output()}));
    return add_op("TensorArrayConcatV3", {array.output(0), array.output(1)},
                  {{"dtype", b.input(1).dtype()}})
        .output(0);
  });
  b.set(3, [&] { return b.grad(); });
}

void infer_concatenated(Inference& c) {
  c.output(c.attr<DType>("dtype"),
           Shape{None}.concatenate(c.attr<Shape>("element_shape_except0", Shape::unknown())));
  c.output(int64, {None});
}

void infer_handle_and_flow(Inference& c) {
  c.output(resource, {});
  c.output(float32, {});
}

void infer_flow(Inference& c) { c.output(float32, {}); }

void infer_gathered(Inference& c) {
  c.output(c.attr<DType>("dtype"),
           c.shape(1).with_rank(1).concatenate(c.attr<Shape>("element_shape", Shape::unknown())));
}

std::function<void(Inference&)> infer_element(const char* type_attr) {
  return [type_attr](Inference& c) { c.output(c.attr<DType>(type_attr), Shape::unknown()); };
}

}  // namespace

void add_container_ops(OpTable& table) {
  const auto add = [&](const char* name, std::vector<Arg> inputs,
                       std::function<void(Inference&)> infer, void (*rule)(Flow&, Step&),
                       std::function<void(Backward&)> gradient = no_gradient) {
    table.add({.name = name,
               .inputs = std::move(inputs),
               .traits = kStateful | kUsesContainer,
               .infer = std::move(infer),
               .gradient = std::move(gradient),
               .lower = rule});
  };
  const Arg handle{"handle", "", resource};
  const Arg index{"index", "", int32};
  const Arg indices{"indices", "", int32};
  const Arg value{"value", "T"};
  const Arg flow{"flow_in", "", float32};
  add("TensorArrayV3", {{"size", "", int32}}, infer_handle_and_flow, make_array);
  add("TensorArrayGradV3", {handle, flow}, infer_handle_and_flow, find_gradient_array,
      [](Backward& b) { b.set(1, [&] { return b.grad(1); }); });
  add("TensorArrayReadV3", {handle, index, flow}, infer_element("dtype"), read_element,
      gradient_by_writing("TensorArrayWriteV3"));
  add("TensorArrayWriteV3", {handle, index, value, flow}, infer_flow, write_element,
      gradient_by_reading("TensorArrayReadV3"));
  add("TensorArrayGatherV3", {handle, indices, flow}, infer_gathered, gather_elements,
      gradient_by_writing("TensorArrayScatterV3"));
  add("TensorArrayScatterV3", {handle, indices, value, flow}, infer_flow, scatter_elements,
      gradient_by_reading("TensorArrayGatherV3"));
  add("TensorArrayConcatV3", {handle, flow}, infer_concatenated, concatenate_elements,
      concatenation_gradient);
  add("TensorArraySplitV3", {handle, value, {"lengths", "", int64}, flow}, infer_flow,
      split_into_elements, split_gradient);
  // An array's memory goes when the run ends, or earlier.
  add("TensorArrayCloseV3", {handle}, [](Inference&) {}, [](Flow&, Step&) {});
  add(
      "TensorArraySizeV3", {handle, flow}, [](Inference& c) { c.output(int32, {}); },
      count_elements);
  add(
      "StackV2", {{"max_size", "", int32}}, [](Inference& c) { c.output(resource, {}); },
      make_stack);
  add(
      "StackPushV2", {handle, {"elem", "T"}},
      [](Inference& c) { c.output(c.dtype(1), c.shape(1)); }, push);
  add("StackPopV2", {handle}, infer_element("elem_type"), pop);
}

}  // namespace sluice
