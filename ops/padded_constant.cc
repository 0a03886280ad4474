// An imported constant whose last listed element repeats, such as a large block of zeros.

#include <algorithm>
#include <cstring>

#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

void infer_padded_constant(Inference& c) {
  c.output(c.attr<Array>("value").dtype(), c.attr<Shape>("shape"));
}

Kernel bind_padded_constant(const Binding& b) {
  const auto& listed = b.attr<Array>("value");
  const size_t total = byte_size(listed.dtype(), b.output_shape());
  return {[listed, total](const KernelArgs& args) {
    std::memcpy(args.out(), listed.bytes(), listed.nbytes());
    // The run of equal elements at the end doubles until it fills the output.
    std::byte* run = args.out() + listed.nbytes() - listed.dtype().size();
    for (std::byte* end = args.out() + listed.nbytes(); end != args.out() + total;) {
      end = std::copy_n(run, std::min(end - run, args.out() + total - end), end);
    }
  }};
}

}  // namespace

void add_padded_constant_op(OpTable& table) {
  table.add({.name = "_PaddedConst",
             .infer = infer_padded_constant,
             .gradient = no_gradient,
             .bind = bind_padded_constant});
}

}  // namespace sluice
