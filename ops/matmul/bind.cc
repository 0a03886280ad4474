// Runs matrix products on the kernels.

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/kernels/gemm.h"
#include "sluice/core/kernels/strided.h"
#include "sluice/ops/matmul/product.h"

namespace sluice {
namespace {

using kernels::Gemm;
using kernels::GemmShares;

/// The product of the matrices in the last two axes, without its memory.
template <class T>
Gemm<T> layout_of(const Shape& a, bool transpose_a, const Shape& b, bool transpose_b) {
  const auto view = [](const Shape& shape, bool transpose) {
    const kernels::MatrixView<T> stored{.row_stride = shape[-1]};
    return transpose ? stored.transposed() : stored;
  };
  const int64_t n = b[transpose_b ? -2 : -1];
  return {.m = a[transpose_a ? -1 : -2],
          .n = n,
          .k = a[transpose_a ? -2 : -1],
          .a = view(a, transpose_a),
          .b = view(b, transpose_b),
          .c_stride = n};
}

/// Gathers the operands of shallow terms, such as each time step's share of a weight gradient, into
/// those of one deeper product, which passes over the result only once.
template <class T>
class TermStack {
 public:
  static constexpr int64_t kDepth = 192;

  static bool suits(const Gemm<T>& term) {
    return term.k <= kDepth / 4 && term.a.row_stride == 1 && term.b.column_stride == 1;
  }
  static size_t elements_for(const Gemm<T>& term) { return kDepth * (term.m + term.n); }

  /// `sum` has the sizes, the result and the epilogue that the terms share.
  TermStack(const Gemm<T>& sum, T* memory) : sum_(sum), b_(memory), a_(memory + kDepth * sum.n) {
    sum_.k = 0;
    sum_.a = {a_, 1, sum.m};
    sum_.b = {b_, sum.n};
  }

  void push(const Gemm<T>& term) {
    if (sum_.k + term.k > kDepth) multiply(false);
    for (int64_t k = 0; k < term.k; ++k, ++sum_.k) {
      copy_row(term.a.at(0, k), term.m, a_ + sum_.k * term.m);
      copy_row(term.b.at(k, 0), term.n, b_ + sum_.k * term.n);
    }
  }

  void multiply(bool is_last) {
    kernels::gemm(sum_.as_term(std::exchange(is_first_, false), is_last));
    sum_.k = 0;
  }

 private:
  static void copy_row(const T* from, int64_t count, T* to) {
    kernels::copy_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from),
                        count * sizeof(T));
  }

  Gemm<T> sum_;
  T* b_;
  T* a_;
  bool is_first_ = true;
};

template <class T>
Kernel bind_terms(const Binding& b) {
  const ProductForm form = ProductForm::of(b.attrs());
  std::vector<Gemm<T>> terms;
  int64_t depth = 0;
  for (int i = 0; i < 2 * form.terms; i += 2) {
    terms.push_back(layout_of<T>(b.shape(i), form.transpose_a, b.shape(i + 1), form.transpose_b));
    depth += terms.back().k;
  }
  const GemmShares shares(terms[0].m, terms[0].n, depth, b.threads());
  const bool stacks = form.terms > 1 && std::ranges::all_of(terms, TermStack<T>::suits);
  const size_t stack_size = stacks ? TermStack<T>::elements_for(terms[0]) : 0;
  const auto run = [=](const KernelArgs& args) {
    const kernels::Epilogue<T> epilogue{
        .addend = form.has_addend ? args.in<T>(form.addend_input()) : nullptr,
        .bias = form.has_bias ? args.in<T>(form.bias_input()) : nullptr,
        .activation = form.activation,
        .gate = form.has_gate ? args.in<T>(form.gate_input()) : nullptr};
    args.workers.run(shares.count(), [&](int share) {
      const auto term = [&](int i) {
        Gemm<T> whole = terms[i];
        whole.a.data = args.in<T>(2 * i);
        whole.b.data = args.in<T>(2 * i + 1);
        whole.c = args.out<T>();
        whole.epilogue = epilogue;
        return shares.of(whole, share);
      };
      if (stacks) {
        TermStack<T> stack(term(0), args.scratch<T>() + share * stack_size);
        for (int i = 0; i < form.terms; ++i) stack.push(term(i));
        return stack.multiply(true);
      }
      for (int i = 0; i < form.terms; ++i) {
        kernels::gemm(term(i).as_term(i == 0, i + 1 == form.terms));
      }
    });
  };
  return {run, shares.count() * stack_size * sizeof(T)};
}

template <class T>
Kernel bind_parts(const Binding& b) {
  const Gemm<T> layout = layout_of<T>(b.shape(0), false, b.shape(1), false);
  const int parts = b.num_outputs();
  return {[=](const KernelArgs& args) {
    args.workers.run(parts, [&](int part) {
      Gemm<T> product = layout;
      product.a.data = args.in<T>(0);
      product.b.data = args.in<T>(1);
      product = product.term(Range::share(layout.k, part, parts));
      product.c = args.out<T>(part);
      product.epilogue = {};
      kernels::gemm(product);
    });
  }};
}

/// Where each matrix of an operand lies, when its batch axes broadcast to the result's.
class BatchOffsets {
 public:
  BatchOffsets(const Shape& operand, const Shape& result) : batch_(result.slice(0, -2)) {
    Shape padded = operand;
    if (operand.slice(0, -2) == batch_) {
      batch_ = {batch_.num_elements()};
      padded = batch_.concatenate(operand.slice(-2));
    }
    while (padded.rank() < batch_.rank() + 2) padded.insert(0, 1);
    strides_ = kernels::StridedView::dense(padded).strides;
    for (int axis = 0; axis < batch_.rank(); ++axis) {
      if (padded[axis] == 1) strides_[axis] = 0;
    }
  }

  int64_t operator[](int64_t matrix) const {
    int64_t offset = 0;
    for (int axis = batch_.rank() - 1; axis > 0; --axis) {
      offset += matrix % batch_[axis] * strides_[axis];
      matrix /= batch_[axis];
    }
    return offset + matrix * strides_[0];
  }

 private:
  /// A single axis if nothing broadcasts, which spares the divisions.
  Shape batch_;
  std::array<int64_t, kMaxRank> strides_{};
};

template <class T>
Kernel bind_batches(const Binding& b) {
  const Gemm<T> layout = layout_of<T>(b.shape(0), b.attr<bool>("adj_x", false), b.shape(1),
                                      b.attr<bool>("adj_y", false));
  const BatchOffsets a_offsets(b.shape(0), b.output_shape());
  const BatchOffsets b_offsets(b.shape(1), b.output_shape());
  // A row of a small matrix takes as long as if its other sizes were this.
  constexpr int64_t kLeastSize = 16;
  // Threads share the rows of all the matrices together, which suits few large ones and many small.
  const int64_t rows = b.output_size() / layout.n;
  const int parts = std::min<int64_t>(rows, GemmShares(rows, std::max(layout.n, kLeastSize),
                                                       std::max(layout.k, kLeastSize), b.threads())
                                                .count());
  return {[=](const KernelArgs& args) {
    args.workers.run(parts, [&](int part) {
      const Range share = Range::share(rows, part, parts);
      for (int64_t matrix = share.begin / layout.m; matrix * layout.m < share.end; ++matrix) {
        const int64_t first = matrix * layout.m;
        Gemm<T> product = layout;
        product.a.data = args.in<T>(0) + a_offsets[matrix];
        product.b.data = args.in<T>(1) + b_offsets[matrix];
        product.c = args.out<T>() + first * layout.n;
        const Range own{std::max(share.begin, first) - first,
                        std::min(share.end - first, layout.m)};
        kernels::gemm(product.part(own, {0, layout.n}));
      }
    });
  }};
}

template <class Visitor>
Kernel visit_product_types(DType dtype, const Visitor& visitor) {
  return visit_among<float, double, int32_t, int64_t>(dtype, visitor);
}

}  // namespace

Kernel bind_product(const Binding& b) {
  return visit_product_types(b.dtype(0), [&]<class T>() { return bind_terms<T>(b); });
}

Kernel bind_partial_product(const Binding& b) {
  return visit_floats(b.dtype(0), [&]<class T>() { return bind_parts<T>(b); });
}

Kernel bind_batch_product(const Binding& b) {
  return visit_product_types(b.dtype(0), [&]<class T>() { return bind_batches<T>(b); });
}

}  // namespace sluice
