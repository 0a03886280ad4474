#include "sluice/ops/train/scatter.h"

#include <algorithm>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/kernels/elementwise.h"
#include "sluice/graph/variable.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/train/row_updates.h"

namespace sluice {
namespace {

constexpr int kIndicesInput = 1;
constexpr int kUpdatesInput = 2;

/// `formula` combines the old row with its update. Without one, the update replaces it.
Kernel bind_scatter(const Binding& b, const std::string& formula) {
  const DType dtype = b.dtype(0);
  const IndexedRows rows(b, kIndicesInput);
  const size_t row_bytes = rows.row_size() * dtype.size();
  const bool is_scalar = b.shape(kUpdatesInput).rank() == 0;
  if (dtype == float32 && !is_scalar && row_bytes < kAlignment &&
      (formula == "Add" || formula == "Sub")) {
    // What optimizers do to narrow embeddings.
    return {[rows, sign = formula == "Add" ? 1.0F : -1.0F](const KernelArgs& args) {
      rows.for_each(
          args, kernels::ShortRowAdder<float>{args.state<float>(0), args.in<float>(kUpdatesInput),
                                              rows.row_size(), sign});
    }};
  }
  return {[=, combine = kernels::formula_loop(formula, dtype)](const KernelArgs& args) {
            const std::byte* updates = args.in(kUpdatesInput);
            for (size_t at = 0; is_scalar && at < row_bytes; at += dtype.size()) {
              std::copy_n(updates, dtype.size(), args.scratch() + at);
            }
            if (is_scalar) updates = args.scratch();
            std::byte* table = args.state(0);
            const size_t step = is_scalar ? 0 : row_bytes;
            if (combine == nullptr) {
              return kernels::with_row_bytes(row_bytes, [&](auto size) {
                rows.for_each(args, [=](int64_t row, int64_t i) {
                  kernels::copy_bytes(table + row * size, updates + i * step, size);
                });
              });
            }
            rows.for_each(args, [=](int64_t row, int64_t i) {
              const void* const operands[] = {table + row * row_bytes, updates + i * step};
              combine(operands, table + row * row_bytes, rows.row_size(), 0);
            });
          },
          is_scalar ? row_bytes : 0};
}

void check_shapes(const Inference& c) {
  require(c.shape(0).rank() != 0, "a scalar variable has no rows to update");
  const Shape& updates = c.shape(kUpdatesInput);
  const Shape expected = c.shape(kIndicesInput).concatenate(c.shape(0).slice(1));
  require(updates.rank() == 0 || updates.is_compatible_with(expected), "updates has shape ",
          updates, " but must be a scalar or have ", expected, " for indices of shape ",
          c.shape(kIndicesInput), " and a variable of shape ", c.shape(0));
}

void add_scatter(OpTable& table, const std::string& name, const std::string& formula) {
  const DTypes allowed = name == "ScatterUpdate" ? kNumbers | bool_ : kNumbers;
  for (const bool is_resource : {false, true}) {
    const std::string type_attr = is_resource ? "dtype" : "T";
    OpDef def{
        .name = is_resource ? "Resource" + name : name,
        .inputs = {{is_resource ? "resource" : "ref", type_attr, allowed, Arg::kUpdated},
                   {"indices", "Tindices", kIndices},
                   {"updates", type_attr, allowed}},
        .infer =
            [is_resource](Inference& c) {
              check_shapes(c);
              if (!is_resource) c.output(c.dtype(0), c.shape(0));
            },
        .gradient = no_gradient,
        .bind = [formula](const Binding& b) { return bind_scatter(b, formula); },
    };
    const auto divisors = formula == "Div" ? std::optional(kUpdatesInput) : std::nullopt;
    table.add(with_early_checks(std::move(def), kIndicesInput, divisors));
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
  add_scatter(table, "ScatterUpdate", "");
  add_scatter(table, "ScatterAdd", "Add");
  add_scatter(table, "ScatterSub", "Sub");
  add_scatter(table, "ScatterMul", "Mul");
  add_scatter(table, "ScatterDiv", "Div");
  add_scatter(table, "ScatterMin", "Minimum");
  add_scatter(table, "ScatterMax", "Maximum");
}

}  // namespace sluice
