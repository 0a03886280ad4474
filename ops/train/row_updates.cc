#include "sluice/ops/train/row_updates.h"

#include <algorithm>

namespace sluice {
namespace {

Kernel bind_index_check(const Binding& b) {
  return {[is_wide = b.dtype(0) == int64, count = b.size(0),
           num_rows = b.attr<int64_t>("rows")](const KernelArgs& args) {
    const kernels::IndexReader indices{args.in(0), is_wide};
    if (const int64_t bad = find_bad_index(indices, count, num_rows); bad >= 0) {
      fail("indices[", bad, "] = ", indices[bad], " is not in [0, ", num_rows, ")");
    }
  }};
}

Kernel bind_divisor_check(const Binding& b) {
  return {[dtype = b.dtype(0), count = b.size(0)](const KernelArgs& args) {
    visit_numbers(dtype, [&]<class T>() {
      const T* values = args.in<T>(0);
      require(std::find(values, values + count, T{0}) == values + count,
              "integer division by zero");
    });
  }};
}

}  // namespace

OpDef with_early_checks(OpDef update, int indices, std::optional<int> divisors) {
  static const OpDef kIndexCheck{
      .name = "_CheckIndices", .traits = kSideEffect | kChecksValues, .bind = bind_index_check};
  static const OpDef kDivisorCheck{
      .name = "_CheckDivisors", .traits = kSideEffect | kChecksValues, .bind = bind_divisor_check};
  update.lower = [unchecked = update, indices, divisors](Flow& flow, Step& step) {
    flow.add_exactly(kIndexCheck, {step.inputs[indices]}, {{"rows", step.inputs[0]->shape[0]}}, {});
    if (divisors && step.inputs[*divisors]->dtype.is_integer()) {
      flow.add_exactly(kDivisorCheck, {step.inputs[*divisors]}, {}, {});
    }
    const std::vector<Value*> next = flow.add_step(unchecked, step.inputs, step.attrs);
    for (size_t i = 0; i < next.size(); ++i) flow.replace(step.outputs[i], next[i]);
  };
  update.bind = nullptr;
  return update;
}

}  // namespace sluice
