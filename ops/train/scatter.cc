#include "sluice/ops/train/scatter.h"

#include <algorithm>
#include <type_traits>

#include "sluice/graph/variable.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/train/row_updates.h"

namespace sluice {
namespace {

enum Combine { kUpdate, kAdd, kSub, kMul, kDiv, kMin, kMax };
constexpr int kIndicesInput = 1;
constexpr int kUpdatesInput = 2;

template <Combine kHow, class T>
T combine(T old, T update) {
  // Integers wrap, which only unsigned arithmetic may.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto a = static_cast<Wrapping>(old);
  const auto b = static_cast<Wrapping>(update);
  if constexpr (kHow == kAdd) return static_cast<T>(a + b);
  if constexpr (kHow == kSub) return static_cast<T>(a - b);
  if constexpr (kHow == kMul) return static_cast<T>(a * b);
  if constexpr (kHow == kDiv) {
    // The processor traps on the lowest integer divided by -1.
    if (std::is_signed_v<T> && update == static_cast<T>(-1)) return static_cast<T>(a * b);
    return static_cast<T>(old / update);
  }
  if constexpr (kHow == kMin) return std::min(old, update);
  if constexpr (kHow == kMax) return std::max(old, update);
  return update;
}

/// `step` is 1, or 0 to apply one update to the whole row.
using RowLoop = void (*)(std::byte* row, const std::byte* updates, int64_t step, int64_t size);

template <Combine kHow, class T>
void combine_row(std::byte* row, const std::byte* updates, int64_t step, int64_t size) {
  T* to = reinterpret_cast<T*>(row);
  const T* from = reinterpret_cast<const T*>(updates);
  for (int64_t i = 0; i < size; ++i) to[i] = combine<kHow>(to[i], from[i * step]);
}

template <Combine kHow>
RowLoop row_loop(DType dtype) {
  return visit_numbers(dtype == bool_ ? uint8 : dtype,
                       []<class T>() -> RowLoop { return combine_row<kHow, T>; });
}

void refuse_zero_divisors(const std::byte* updates, DType dtype, int64_t count) {
  visit_numbers(dtype, [&]<class T>() {
    const T* values = reinterpret_cast<const T*>(updates);
    require(std::find(values, values + count, T{0}) == values + count, "integer division by zero");
  });
}

Kernel bind_scatter(const Binding& b, RowLoop loop, bool divides) {
  return {[loop, divides, rows = IndexedRows(b, kIndicesInput), dtype = b.dtype(0),
           num_updates = b.size(kUpdatesInput),
           step = b.shape(kUpdatesInput).rank() == 0 ? 0 : 1](const KernelArgs& args) {
    const std::byte* updates = args.in(kUpdatesInput);
    if (divides && dtype.is_integer()) refuse_zero_divisors(updates, dtype, num_updates);
    const int64_t row_bytes = rows.row_size() * static_cast<int64_t>(dtype.size());
    rows.for_each(args, [&](int64_t row, int64_t i) {
      loop(args.state(0) + row * row_bytes, updates + i * step * row_bytes, step, rows.row_size());
    });
  }};
}

void check_shapes(const Inference& c) {
  require(c.shape(0).rank() != 0, "a scalar variable has no rows to update");
  const Shape& updates = c.shape(kUpdatesInput);
  const Shape expected = c.shape(kIndicesInput).concatenate(c.shape(0).slice(1));
  require(updates.rank() == 0 || updates.is_compatible_with(expected), "updates has shape ",
          updates, " but must be a scalar or have ", expected, " for indices of shape ",
          c.shape(kIndicesInput), " and a variable of shape ", c.shape(0));
}

void add_scatter(OpTable& table, const std::string& name, RowLoop (*loop_for)(DType)) {
  const DTypes allowed = name == "ScatterUpdate" ? kNumbers | bool_ : kNumbers;
  for (const bool is_resource : {false, true}) {
    const std::string type_attr = is_resource ? "dtype" : "T";
    table.add({
        .name = is_resource ? "Resource" + name : name,
        .inputs = {{is_resource ? "resource" : "ref", type_attr, allowed, Arg::kUpdated},
                   {"indices", "Tindices", kIndices},
                   {"updates", type_attr, allowed}},
        .traits = kChecksValues,
        .infer =
            [is_resource](Inference& c) {
              check_shapes(c);
              if (!is_resource) c.output(c.dtype(0), c.shape(0));
            },
        .gradient = no_gradient,
        .bind = [loop_for, divides = name == "ScatterDiv"](
                    const Binding& b) { return bind_scatter(b, loop_for(b.dtype(0)), divides); },
    });
  }
}

Tensor scatter(const std::string& type, const Tensor& ref, const Input& indices,
               const Input& updates, const std::string& name) {
  if (ref.op().type() != "VarHandleOp") return apply_op(type, {ref, indices, updates}, {}, name);
  const auto graph = ref.graph().as_default();
  const auto after =
      control_dependencies({add_op("Resource" + type, {ref, indices, updates}, {}, name)});
  return Variable::from_tensor(ref).read_value();
}

}  // namespace

Tensor scatter_update(const Tensor& ref, const Input& indices, const Input& updates,
                      const std::string& name) {
  return scatter("ScatterUpdate", ref, indices, updates, name);
}

Tensor scatter_add(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name) {
  return scatter("ScatterAdd", ref, indices, updates, name);
}

Tensor scatter_sub(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name) {
  return scatter("ScatterSub", ref, indices, updates, name);
}

Tensor scatter_mul(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name) {
  return scatter("ScatterMul", ref, indices, updates, name);
}

Tensor scatter_div(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name) {
  return scatter("ScatterDiv", ref, indices, updates, name);
}

Tensor scatter_min(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name) {
  return scatter("ScatterMin", ref, indices, updates, name);
}

Tensor scatter_max(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name) {
  return scatter("ScatterMax", ref, indices, updates, name);
}

void add_scatter_ops(OpTable& table) {
  add_scatter(table, "ScatterUpdate", row_loop<kUpdate>);
  add_scatter(table, "ScatterAdd", row_loop<kAdd>);
  add_scatter(table, "ScatterSub", row_loop<kSub>);
  add_scatter(table, "ScatterMul", row_loop<kMul>);
  add_scatter(table, "ScatterDiv", row_loop<kDiv>);
  add_scatter(table, "ScatterMin", row_loop<kMin>);
  add_scatter(table, "ScatterMax", row_loop<kMax>);
}

}  // namespace sluice
