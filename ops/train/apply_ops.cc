// The optimizers' update ops. One description of a formula gives up to four ops: dense and sparse,
// on reference and on resource variables.

#include <algorithm>
#include <string>
#include <vector>

#include "sluice/core/kernels/updates.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/train/row_updates.h"

namespace sluice {
namespace {

using kernels::UpdateRule;

struct Formula {
  std::string name;
  /// The inputs in TensorFlow's order: variables, scalars, the gradient, and perhaps more scalars.
  std::vector<std::string> state;
  std::vector<std::string> scalars;
  std::string gradient = "grad";
  std::vector<std::string> last_scalars{};
  UpdateRule (*rule)(const Attrs&);
  bool has_sparse_form = true;
};

/// Where one op has which input.
struct Layout {
  Layout(const Formula& formula, bool is_sparse) {
    const auto add = [&](const std::string& name, Arg::Role role = Arg::kValue) {
      args.push_back({.name = name, .type_attr = "T", .allowed = kFloats, .role = role});
      return static_cast<int>(args.size()) - 1;
    };
    for (const std::string& name : formula.state) num_states = add(name, Arg::kUpdated) + 1;
    for (const std::string& name : formula.scalars) scalars.push_back(add(name));
    gradient = add(formula.gradient);
    if (is_sparse) {
      indices = gradient + 1;
      args.push_back({.name = "indices", .type_attr = "Tindices", .allowed = kIndices});
    }
    for (const std::string& name : formula.last_scalars) scalars.push_back(add(name));
  }

  bool is_sparse() const { return indices >= 0; }

  std::vector<Arg> args;
  int num_states = 0;
  std::vector<int> scalars;
  int gradient = 0;
  int indices = -1;
};

void check_inputs(const Inference& c, const Layout& layout) {
  const Shape& shape = c.shape(0);
  for (int i = 1; i < layout.num_states; ++i) {
    require(c.shape(i).is_compatible_with(shape), "the variable has shape ", shape, " but its ",
            layout.args[i].name, " has ", c.shape(i));
  }
  for (const int i : layout.scalars) {
    require(c.shape(i).rank() <= 0, layout.args[i].name, " must be a scalar, but has shape ",
            c.shape(i));
  }
  Shape expected = shape;
  if (layout.is_sparse()) {
    require(shape.rank() != 0, "a scalar variable has no rows to update");
    expected.set(0, require_rank(c, layout.indices, 1, "indices")[0]);
  }
  require(c.shape(layout.gradient).is_compatible_with(expected), "the gradient has shape ",
          c.shape(layout.gradient), " but must have ", expected, " for a variable of shape ",
          shape);
}

kernels::UpdateOperands read_operands(const KernelArgs& args, const Layout& layout, DType dtype) {
  kernels::UpdateOperands operands;
  std::copy_n(args.inputs, layout.num_states, operands.state.begin());
  std::ranges::transform(layout.scalars, operands.scalars.begin(), [&](int i) {
    return dtype == float32 ? *args.in<float>(i) : *args.in<double>(i);
  });
  return operands;
}

Kernel bind_dense(const Binding& b, const Layout& layout, kernels::UpdateLoop loop) {
  return {[layout, loop, dtype = b.dtype(0), bytes = static_cast<int64_t>(b.dtype(0).size()),
           size = b.size(0)](const KernelArgs& args) {
    const kernels::UpdateOperands operands = read_operands(args, layout, dtype);
    const int parts = args.workers.parts_for(size, kUpdateGrain);
    args.workers.run(parts, [&](int part) {
      const Range share = Range::share(size, part, parts, kAlignment / bytes);
      loop(operands, share.begin, args.in(layout.gradient) + share.begin * bytes, share.size());
    });
  }};
}

Kernel bind_sparse(const Binding& b, const Layout& layout, kernels::UpdateLoop loop) {
  return {[layout, loop, dtype = b.dtype(0),
           rows = IndexedRows(b, layout.indices)](const KernelArgs& args) {
    const kernels::UpdateOperands operands = read_operands(args, layout, dtype);
    const int64_t size = rows.row_size();
    const int64_t row_bytes = size * static_cast<int64_t>(dtype.size());
    rows.for_each(args, [&](int64_t row, int64_t i) {
      loop(operands, row * size, args.in(layout.gradient) + i * row_bytes, size);
    });
  }};
}

std::vector<RowSplit> split_by_rows(const Binding& b, const Layout& layout) {
  if (b.shape(0).rank() == 0) return {};
  RowSplit split{std::vector(layout.args.size(), RowSplit::kRows),
                 std::vector(layout.num_states, RowSplit::kRows)};
  for (const int i : layout.scalars) split.inputs[i] = RowSplit::kWhole;
  return {split};
}

OpDef update_op(const Formula& formula, bool is_sparse, bool is_resource) {
  const Layout layout(formula, is_sparse);
  OpDef def{
      .name = cat(is_resource ? "Resource" : "", is_sparse ? "Sparse" : "", "Apply", formula.name),
      .inputs = layout.args,
      .infer =
          [layout, is_resource](Inference& c) {
            check_inputs(c, layout);
            if (!is_resource) c.output(c.dtype(0), c.shape(0));
          },
      .gradient = no_gradient,
      .bind =
          [layout, rule = formula.rule](const Binding& b) {
            const kernels::UpdateLoop loop = kernels::update_loop(rule(b.attrs()), b.dtype(0));
            return layout.is_sparse() ? bind_sparse(b, layout, loop) : bind_dense(b, layout, loop);
          },
  };
  if (is_sparse) return with_early_checks(std::move(def), layout.indices);
  def.splits = [layout](const Binding& b) { return split_by_rows(b, layout); };
  return def;
}

template <UpdateRule kRule>
UpdateRule always(const Attrs& /*attrs*/) {
  return kRule;
}

template <UpdateRule kPlain, UpdateRule kNesterov>
UpdateRule by_use_nesterov(const Attrs& attrs) {
  return attrs.get<bool>("use_nesterov", false) ? kNesterov : kPlain;
}

UpdateRule by_update_slots(const Attrs& attrs) {
  return attrs.get<bool>("update_slots", true) ? UpdateRule::kAdagrad : UpdateRule::kFrozenAdagrad;
}

}  // namespace

void add_apply_ops(OpTable& table) {
  using enum UpdateRule;
  const Formula formulas[] = {
      {.name = "GradientDescent",
       .state = {"var"},
       .scalars = {"alpha"},
       .gradient = "delta",
       .rule = always<kGradientDescent>,
       .has_sparse_form = false},
      {.name = "Momentum",
       .state = {"var", "accum"},
       .scalars = {"lr"},
       .last_scalars = {"momentum"},
       .rule = by_use_nesterov<kMomentum, kNesterov>},
      {.name = "Adam",
       .state = {"var", "m", "v"},
       .scalars = {"beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon"},
       .rule = by_use_nesterov<kAdam, kNesterovAdam>,
       .has_sparse_form = false},
      {.name = "RMSProp",
       .state = {"var", "ms", "mom"},
       .scalars = {"lr", "rho", "momentum", "epsilon"},
       .rule = always<kRMSProp>},
      {.name = "CenteredRMSProp",
       .state = {"var", "mg", "ms", "mom"},
       .scalars = {"lr", "rho", "momentum", "epsilon"},
       .rule = always<kCenteredRMSProp>},
      {.name = "Adagrad", .state = {"var", "accum"}, .scalars = {"lr"}, .rule = by_update_slots},
      {.name = "Adadelta",
       .state = {"var", "accum", "accum_update"},
       .scalars = {"lr", "rho", "epsilon"},
       .rule = always<kAdadelta>},
  };
  for (const Formula& formula : formulas) {
    for (const bool is_resource : {false, true}) {
      table.add(update_op(formula, /*is_sparse=*/false, is_resource));
      if (formula.has_sparse_form) table.add(update_op(formula, /*is_sparse=*/true, is_resource));
    }
  }
}

}  // namespace sluice
