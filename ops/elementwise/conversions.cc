// Ops that keep a tensor's shape and do no maths on it: casts, fills and a check.

#include <cmath>
#include <cstring>

#include "sluice/core/kernels/elementwise.h"
#include "sluice/ops/elementwise/family.h"

namespace sluice {
namespace {

void infer_cast(Inference& c) {
  const DType to = c.attr<DType>("DstT");
  require<errors::UnimplementedError>((kNumbers | bool_).contains(to), "cannot cast ", c.dtype(0),
                                      " to ", to);
  TensorInfo& output = c.output(to, c.shape(0));
  // A partly known shape stays so when it goes between int32 and int64.
  if (kIndices.contains(to)) output.partial_value = c.input(0).partial_value;
}

OpDef cast_op() {
  OpDef def = elementwise_op("Cast", {"x"}, kNumbers | bool_, [](const Binding& b) {
    return kernels::BlockFunction{kernels::cast_loop(b.dtype(0), b.output_dtype())};
  });
  def.inputs[0].type_attr = "SrcT";
  def.infer = infer_cast;
  def.simplify = elementwise::simplify;
  def.gradient = [](Backward& b) {
    const DType from = b.input(0).dtype();
    if (from.is_floating() && b.output().dtype().is_floating()) {
      b.set(0, [&] { return cast(b.grad(), from); });
    }
  };
  return def;
}

/// An op that gives `element(dtype)` in the shape of its input.
OpDef fill_like_op(const std::string& name, DTypes allowed, Array (*element)(DType)) {
  return {.name = name,
          .inputs = {{"x", "T", allowed}},
          .infer = infer_like_input,
          .gradient = no_gradient,
          .lower = [element](Flow& flow, Step& step) {
            Value* output = step.output();
            Value* scalar = flow.constant(element(output->dtype));
            flow.replace(output, elementwise::broadcast_to(flow, scalar, output->shape));
          }};
}

template <class T>
void require_finite(const T* values, int64_t count, const std::string& message) {
  bool has_inf = false;
  bool has_nan = false;
  for (int64_t i = 0; i < count; ++i) {
    has_inf |= std::isinf(values[i]);
    has_nan |= std::isnan(values[i]);
  }
  const char* found = !has_nan ? "Inf" : has_inf ? "Inf and NaN" : "NaN";
  require(!has_inf && !has_nan, message, " : Tensor had ", found, " values");
}

Kernel bind_check_numerics(const Binding& b) {
  return visit_floats(b.dtype(0), [&]<class T>() -> Kernel {
    return {[count = b.size(0), message = b.attr<std::string>("message")](const KernelArgs& args) {
      require_finite(args.in<T>(0), count, message);
      std::memmove(args.out(), args.in(0), count * sizeof(T));
    }};
  });
}

}  // namespace

void add_conversion_ops(OpTable& table) {
  table.add(cast_op());
  table.add(fill_like_op("ZerosLike", kNumbers | bool_ | string,
                         [](DType dtype) { return Array::zeros(dtype, {}); }));
  table.add(fill_like_op("OnesLike", kNumbers | bool_,
                         [](DType dtype) { return Array(1).astype(dtype); }));
  table.add({.name = "CheckNumerics",
             .inputs = {{"tensor", "T", kFloats}},
             // The check is the point, so it runs even if only a control edge asks for it.
             .traits = kElementwise | kChecksValues | kSideEffect,
             .infer = infer_like_input,
             .gradient =
                 [](Backward& b) {
                   const auto& message = b.attr<std::string>("message");
                   b.set(0, [&] { return check_numerics(b.grad(), "The gradient of " + message); });
                 },
             .bind = bind_check_numerics});
}

Tensor cast(const Input& x, DType dtype, const std::string& name) {
  if (!x.is_host() && x.dtype() == dtype) return x.to_tensor();
  const OpScope scope(name, "Cast", {x});
  // On its own a plain 0.1 would be rounded to float32 on its way to float64.
  const bool is_exact = x.is_host() && x.dtype().is_floating() && dtype == float64;
  Tensor tensor = x.to_tensor(is_exact ? dtype : DType(), "x");
  if (tensor.dtype() == dtype) return tensor;
  return apply_op("Cast", {tensor}, {{"DstT", dtype}}, scope.name());
}

Tensor to_float(const Input& x, const std::string& name) {
  return cast(x, float32, name_or(name, "ToFloat"));
}
Tensor to_double(const Input& x, const std::string& name) {
  return cast(x, float64, name_or(name, "ToDouble"));
}
Tensor to_int32(const Input& x, const std::string& name) {
  return cast(x, int32, name_or(name, "ToInt32"));
}
Tensor to_int64(const Input& x, const std::string& name) {
  return cast(x, int64, name_or(name, "ToInt64"));
}

Tensor check_numerics(const Input& tensor, const std::string& message, const std::string& name) {
  return apply_op("CheckNumerics", {tensor}, {{"message", message}}, name);
}

}  // namespace sluice
