#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "sluice/core/kernels/gather.h"
#include "sluice/core/kernels/strided_copy.h"
#include "sluice/ops/array.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/op_support.h"

// What the files of this folder share.
namespace sluice::array_ops {

using Ints = std::vector<int64_t>;
using kernels::StridedView;

// Inference.

/// Asks for the value of an integer scalar, for which any tensor of one element will do.
std::optional<int64_t> scalar_input(Inference& c, int i, std::string_view what);
/// The shape of input 0, given that input `i` is a `rank`-dimensional list with an entry per axis.
Shape shape_with_entry_per_axis(const OpContext& c, int i, std::string_view what, int rank = 1);
/// An attribute that counts the outputs.
int64_t output_count(const OpContext& c, std::string_view attr);

/// The sum and product of two sizes, either of which may be unknown. They throw on overflow.
int64_t add_sizes(int64_t a, int64_t b);
int64_t multiply_sizes(int64_t a, int64_t b);

/// Both throw unless `perm` holds each number below its length once.
Ints inverse_of(const Ints& perm);
template <class Index>
void invert(std::span<const Index> perm, Index* inverse) {
  std::fill_n(inverse, perm.size(), -1);
  for (int64_t i = 0; const Index place : perm) {
    if (place < 0 || place >= std::ssize(perm) || inverse[place] != -1) {
      fail(Array(perm), " is not a permutation of 0 to ", perm.size() - 1);
    }
    inverse[place] = static_cast<Index>(i++);
  }
}

/// The elements of a short integer list, such as a shape, of which some may be unknown.
using KnownInts = std::vector<std::optional<int64_t>>;
/// Nothing unless `tensor` is an integer scalar or a short integer vector.
std::optional<KnownInts> known_ints(const TensorInfo& tensor);
/// Records them as the `value` or the `partial_value` of a scalar or vector.
void set_known_ints(TensorInfo& tensor, const KnownInts& elements);

// Kernels.

kernels::IndexReader index_input(const KernelArgs& args, int i, DType dtype);

/// Part of a row-major tensor: `size` elements along each axis, from `begin` on.
StridedView box_view(const Shape& whole, const Ints& begin, const Shape& size);
/// A row-major tensor, with axis `perm[i]` as axis `i`.
StridedView transposed_view(const Shape& whole, const Ints& perm);
/// One element, again and again.
StridedView repeated_view(const Shape& dims);

/// A copy into output 0.
struct Move {
  /// In place of an input: a single zero.
  static constexpr int kZero = -1;

  int input;
  StridedView from;
  StridedView to;
};
/// Makes the moves, which must not overlap, on as many threads as their size is worth.
Kernel moves_kernel(DType dtype, const std::vector<Move>& moves);
/// Sets output 0 to the scalar that is input `input`, or to `Move::kZero`.
Kernel fill_kernel(const Binding& c, int input);
/// Runs one copy, on as many threads as its size is worth.
void run_copy(const kernels::StridedCopy& copy, const std::byte* from, std::byte* to,
              Workers& workers);

/// The kernel of a `kDataDependentShape` op, from a function that allocates its results.
Kernel on_arrays(const Binding& c,
                 std::function<std::vector<Array>(const std::vector<Array>&)> function);

/// Completes the definition of an op whose output is `walk` over its first input.
OpDef walking(OpDef def, StridedView (*walk)(const Binding&));

/// If `possible`, the split that cuts the output and the listed inputs by rows.
std::vector<RowSplit> split_rows_if(bool possible, const Binding& c,
                                    const std::vector<int>& cut_inputs = {0});

// Rewrites. Each of these adds no step where the op would change nothing.

Value* add_slice(Flow& flow, Value* input, const Ints& begin, const Shape& size);
/// `size` elements along one axis, from `begin` on.
Value* add_slice(Flow& flow, Value* input, int axis, int64_t begin, int64_t size);
Value* add_fill(Flow& flow, const Shape& shape, Value* element);
Value* add_concat(Flow& flow, std::vector<Value*> pieces, int axis);
Value* add_transpose(Flow& flow, Value* input, const Ints& perm);
/// Zeros around `input`, which lands at `begin` in a tensor of the shape `padded`.
Value* add_pad(Flow& flow, Value* input, const Ints& begin, const Shape& padded);

/// The elements of a step's input that is a constant.
Ints constant_ints(const Step& step, int i);
/// Replaces the step's output, and says so.
bool replace_output(Flow& flow, Step& step, Value* replacement);
/// The rule for an op that changes nothing if it changes no size.
bool drop_if_same_shape(Flow& flow, Step& step);

// Gradients.

/// The gradient of input 0 is `op`, with the same other inputs and attributes.
std::function<void(Backward&)> gradient_is(const char* op);
std::vector<Tensor> output_gradients(const Backward& b);

}  // namespace sluice::array_ops
