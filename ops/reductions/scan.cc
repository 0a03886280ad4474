// Cumsum and Cumprod.

#include "sluice/ops/array.h"
#include "sluice/ops/math.h"
#include "sluice/ops/op_support.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/reductions/axes.h"

namespace sluice {
namespace {

using kernels::Fold;

void infer_scan(Inference& c) {
  const auto axis = scalar_input(c, 1, "the axis");
  if (axis && c.shape(0).has_rank()) c.shape(0).index_of(*axis);
  infer_like_input(c);
}

Kernel bind_scan(Fold fold, const Binding& b) {
  const kernels::AlongAxis sizes = along_axis(b.shape(0), b.ints(1)[0]);
  const kernels::Scan whole{fold,
                            b.dtype(0),
                            sizes,
                            sizes.inner,
                            b.attr<bool>("exclusive", false),
                            b.attr<bool>("reverse", false)};
  return {[=](const KernelArgs& args) {
    share_around_axis(args.workers, sizes, 2, [&](auto own, int64_t block, int64_t column) {
      kernels::Scan share = whole;
      share.sizes = own;
      const size_t offset = (block * sizes.length * sizes.inner + column) * whole.dtype.size();
      kernels::scan(share, args.in(0) + offset, args.out() + offset);
    });
  }};
}

ScanOptions options_of(const Backward& b) {
  return {.axis = b.input(1),
          .exclusive = b.attr<bool>("exclusive", false),
          .reverse = b.attr<bool>("reverse", false)};
}

/// For each element, the sum of `x` over the results that the element goes into.
Tensor sum_over_results(const Backward& b, const Tensor& x) {
  ScanOptions backwards = options_of(b);
  backwards.reverse = !backwards.reverse;
  return cumsum(x, backwards);
}

void cumsum_gradient(Backward& b) {
  b.set(0, [&] { return sum_over_results(b, b.grad()); });
}

/// Dividing an element out of the products fails at a zero. Only the first zero has a gradient,
/// which comes from the products with a one in its place.
void cumprod_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor& x = b.input(0);
    const ScanOptions options = options_of(b);
    const Tensor one = ones_like(x);
    const Tensor is_zero = equal(x, 0);
    const Tensor zeros_so_far =
        cumsum(cast(is_zero, int32), {.axis = options.axis, .reverse = options.reverse});
    const Tensor is_first_zero = is_zero & equal(zeros_so_far, 1);
    const Tensor without_it = cumprod(where(is_first_zero, one, x), options);
    const Tensor at_first_zero = sum_over_results(b, without_it * b.grad());
    const Tensor divisor = where(is_zero, one, x);
    return where(is_first_zero, at_first_zero,
                 sum_over_results(b, b.output() * b.grad()) / divisor);
  });
}

OpDef scan_op(const std::string& name, Fold fold, void (*gradient)(Backward&)) {
  return {.name = name,
          .inputs = {{"x", "T", kNumbers}, {"axis", "Tidx", kIndices}},
          .infer = infer_scan,
          .gradient = gradient,
          .bind = [fold](const Binding& b) { return bind_scan(fold, b); },
          .splits = split_unless_along_batch};
}

Tensor apply_scan(std::string_view type, const Input& x, const ScanOptions& options) {
  return apply_op(type, {x, options.axis.is_given() ? options.axis : 0},
                  {{"exclusive", options.exclusive}, {"reverse", options.reverse}}, options.name);
}

}  // namespace

void add_scan_ops(OpTable& table) {
  table.add(scan_op("Cumsum", Fold::kSum, cumsum_gradient));
  table.add(scan_op("Cumprod", Fold::kProduct, cumprod_gradient));
}

Tensor cumsum(const Input& x, const ScanOptions& options) {
  return apply_scan("Cumsum", x, options);
}

Tensor cumprod(const Input& x, const ScanOptions& options) {
  return apply_scan("Cumprod", x, options);
}

}  // namespace sluice
