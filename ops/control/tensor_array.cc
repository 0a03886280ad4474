#include "sluice/ops/array.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/op_support.h"

namespace sluice {

TensorArray::TensorArray(DType dtype, const TensorArrayOptions& options, CallSite)
    : dtype_(dtype),
      element_shape_(std::make_shared<Shape>(options.element_shape)),
      infers_shape_(options.infer_shape) {
  const Operation array = add_op("TensorArrayV3", {options.size},
                                 {{"dtype", dtype},
                                  {"element_shape", options.element_shape},
                                  {"dynamic_size", options.dynamic_size},
                                  {"clear_after_read", false},
                                  {"identical_element_shapes", options.infer_shape}},
                                 name_or(options.name, "TensorArray"));
  handle_ = array.output(0);
  flow_ = array.output(1);
  const Array& size = constant_value(array.inputs()[0]);
  if (size.has_value() && !options.dynamic_size) fixed_size_ = size.item<int64_t>();
}

TensorArray TensorArray::with_flow(const Tensor& flow) const {
  TensorArray result = *this;
  result.flow_ = flow;
  return result;
}

TensorArray TensorArray::written(const Tensor& flow, const Shape& element_shape) const {
  if (infers_shape_) *element_shape_ = element_shape_->merge_with(element_shape);
  return with_flow(flow);
}

TensorArray TensorArray::write(const Input& index, const Input& value) const {
  const Tensor flow =
      apply_op("TensorArrayWriteV3", {handle_, index, value, flow_}, {{"T", dtype_}});
  return written(flow, flow.op().inputs()[2].shape());
}

TensorArray TensorArray::scatter(const Input& indices, const Input& value) const {
  const Tensor flow =
      apply_op("TensorArrayScatterV3", {handle_, indices, value, flow_}, {{"T", dtype_}});
  return written(flow, flow.op().inputs()[2].shape().slice(1));
}

TensorArray TensorArray::unstack(const Input& value) const {
  const OpScope scope("", "TensorArrayUnstack", {handle_});
  const Tensor rows = convert_to_tensor(value, dtype_);
  return scatter(range(shape(rows)[0]), rows);
}

Tensor TensorArray::read(const Input& index) const {
  Tensor element = apply_op("TensorArrayReadV3", {handle_, index, flow_}, {{"dtype", dtype_}});
  element.set_shape(*element_shape_);
  return element;
}

Tensor TensorArray::gather(const Input& indices) const {
  return apply_op("TensorArrayGatherV3", {handle_, indices, flow_},
                  {{"dtype", dtype_}, {"element_shape", *element_shape_}});
}

Tensor TensorArray::stack(CallSite) const {
  const OpScope scope("", "TensorArrayStack", {handle_});
  Tensor stacked = gather(range(size()));
  stacked.set_shape(Shape{fixed_size_}.concatenate(*element_shape_));
  return stacked;
}

Tensor TensorArray::size(CallSite) const { return apply_op("TensorArraySizeV3", {handle_, flow_}); }

}  // namespace sluice
