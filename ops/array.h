#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "sluice/graph/index.h"
#include "sluice/graph/input.h"

// Ops that make tensors, ask about their shapes and move their elements.
namespace sluice {

/// Several arguments that each become a tensor.
struct InputList : std::vector<Input> {
  InputList(std::initializer_list<Input> items) : vector(items) {}
  InputList(const std::vector<Input>& items) : vector(items) {}
  InputList(const std::vector<Tensor>& items, CallSite = {}) : vector(items.begin(), items.end()) {}
};

// Shapes.

struct ShapeOptions {
  std::string name{};
  DType out_type = int32;
};
/// The sizes of `input` during a run, as a vector.
Tensor shape(const Input& input, const ShapeOptions& options = {});
std::vector<Tensor> shape_n(const InputList& inputs, const ShapeOptions& options = {});
/// The number of elements.
Tensor size(const Input& input, const ShapeOptions& options = {});
Tensor rank(const Input& input, const std::string& name = {});

/// One size may be -1, and sizes may be tensors: `reshape(x, {shape(x)[0], -1})`.
Tensor reshape(const Input& tensor, const Input& shape, const std::string& name = {});
Tensor expand_dims(const Input& input, const Input& axis, const std::string& name = {});
/// Removes the given axes, which must have size 1, or every axis of size 1.
Tensor squeeze(const Input& input, const Input& axis = {}, const std::string& name = {});

// New tensors.

Tensor fill(const Input& dims, const Input& value, const std::string& name = {});
Tensor zeros(const Input& shape, DType dtype = float32, const std::string& name = {});
Tensor ones(const Input& shape, DType dtype = float32, const std::string& name = {});
/// In the dtype of `tensor` unless another is given.
Tensor zeros_like(const Input& tensor, DType dtype = {}, const std::string& name = {});
Tensor ones_like(const Input& tensor, DType dtype = {}, const std::string& name = {});

struct EyeOptions {
  Input num_columns{};
  Input batch_shape{};
  DType dtype = float32;
  std::string name{};
};
/// An identity matrix, or a batch of them.
Tensor eye(const Input& num_rows, const EyeOptions& options = {});

/// From `start` up to but without `limit`; given one argument, from 0 up to that.
Tensor range(const Input& start, const Input& limit = {}, const Input& delta = {}, DType dtype = {},
             const std::string& name = {});
/// `num` evenly spaced values, of which the first is `start` and the last `stop`.
Tensor linspace(const Input& start, const Input& stop, const Input& num,
                const std::string& name = {});

struct OneHotOptions {
  Input on_value{};
  Input off_value{};
  /// Where the new axis goes.
  int64_t axis = -1;
  /// That of the two values, or float32.
  DType dtype{};
  std::string name{};
};
/// An index outside [0, depth) gives a row with nothing on.
Tensor one_hot(const Input& indices, const Input& depth, const OneHotOptions& options = {});
Tensor one_hot(const Input& indices, const Input& depth, const Input& on_value,
               const Input& off_value);

/// True in the first `lengths[i]` places of row `i`. `maxlen` defaults to the greatest length.
Tensor sequence_mask(const Input& lengths, const Input& maxlen = {}, DType dtype = bool_,
                     const std::string& name = {});

// Repeating and reordering.

Tensor broadcast_to(const Input& input, const Input& shape, const std::string& name = {});
Tensor tile(const Input& input, const Input& multiples, const std::string& name = {});
/// Axis `i` of the result is axis `perm[i]` of `a`. By default the axes are reversed.
Tensor transpose(const Input& a, const Input& perm = {}, const std::string& name = {});
/// Swaps the last two axes.
Tensor matrix_transpose(const Input& a, const std::string& name = {});
Tensor invert_permutation(const Input& x, const std::string& name = {});
/// Reverses along each axis in the list `axis`.
Tensor reverse(const Input& tensor, const Input& axis, const std::string& name = {});
/// Reverses the first `seq_lengths[i]` steps of each example `i`.
Tensor reverse_sequence(const Input& input, const Input& seq_lengths, int64_t seq_axis,
                        int64_t batch_axis = 0, const std::string& name = {});

/// Moves channels into squares of `block_size` pixels a side, and back. Images are NHWC.
Tensor depth_to_space(const Input& input, int64_t block_size, const std::string& name = {});
Tensor space_to_depth(const Input& input, int64_t block_size, const std::string& name = {});
/// Pads the axes after the first and deals their blocks out into the batch, and back.
Tensor space_to_batch_nd(const Input& input, const Input& block_shape, const Input& paddings,
                         const std::string& name = {});
Tensor batch_to_space_nd(const Input& input, const Input& block_shape, const Input& crops,
                         const std::string& name = {});

// Cutting and joining. `Tensor::operator[]` is usually the clearest way to slice.

/// A size of -1 takes the rest of its axis.
Tensor slice(const Input& input, const Input& begin, const Input& size,
             const std::string& name = {});

/// Bit `i` of a mask speaks of entry `i` of `begin`, `end` and `strides`.
struct StridedSliceOptions {
  int64_t begin_mask = 0;
  int64_t end_mask = 0;
  int64_t ellipsis_mask = 0;
  int64_t new_axis_mask = 0;
  int64_t shrink_axis_mask = 0;
  std::string name{};
};
Tensor strided_slice(const Input& input, const Input& begin, const Input& end,
                     const Input& strides = {}, const StridedSliceOptions& options = {});

/// Cuts into a number of equal parts, or into parts of the listed sizes, of which one may be -1.
std::vector<Tensor> split(const Input& value, const Input& num_or_size_splits,
                          const Input& axis = 0, const std::string& name = {});
Tensor concat(const InputList& values, const Input& axis, const std::string& name = {});

/// Joins tensors of one shape along a new axis.
Tensor stack(const InputList& values, int64_t axis = 0, const std::string& name = {});
struct UnstackOptions {
  /// The size of the axis, needed only if that is unknown while building.
  int64_t num = None;
  int64_t axis = 0;
  std::string name{};
};
std::vector<Tensor> unstack(const Input& value, const UnstackOptions& options = {});
std::vector<Tensor> unstack(const Input& value, int64_t num, int64_t axis);

struct PadOptions {
  /// "CONSTANT", "REFLECT" or "SYMMETRIC".
  std::string mode = "CONSTANT";
  std::string name{};
  Input constant_values{};
};
/// `paddings` has a row for each axis: how much to add before it and after it.
Tensor pad(const Input& tensor, const Input& paddings, const PadOptions& options = {});

/// Zeroes each matrix outside a band around its diagonal. A negative width keeps a whole triangle.
Tensor matrix_band_part(const Input& input, const Input& num_lower, const Input& num_upper,
                        const std::string& name = {});

// Picking by index. An index out of range is an error.

struct GatherOptions {
  std::string name{};
  /// By default, the first axis after the batch axes.
  Input axis{};
  /// Leading axes that `params` and `indices` share: each example has indices of its own.
  int64_t batch_dims = 0;
};
Tensor gather(const Input& params, const Input& indices, const GatherOptions& options = {});
/// The last axis of `indices` holds coordinates in the leading axes of `params`.
Tensor gather_nd(const Input& params, const Input& indices, const std::string& name = {});
/// Adds `updates` into zeros of the given shape, at the places that `gather_nd` would read.
Tensor scatter_nd(const Input& indices, const Input& updates, const Input& shape,
                  const std::string& name = {});
/// Row `indices[m][i]` of the result is `data[m][i]`. Of several for one row, the last wins.
Tensor dynamic_stitch(const InputList& indices, const InputList& data,
                      const std::string& name = {});

/// The coordinates of the true or nonzero elements, as an int64 matrix with a row for each.
Tensor where(const Input& condition);

struct BooleanMaskOptions {
  std::string name{};
  /// The axis of `tensor` that the first axis of `mask` lies on.
  int64_t axis = 0;
};
/// NumPy's `tensor[mask]`.
Tensor boolean_mask(const Input& tensor, const Input& mask, const BooleanMaskOptions& options = {});

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};
/// The distinct values of a vector in order of appearance, and which of them each element is.
ValuesAndIndices unique(const Input& x, DType out_idx = int32, const std::string& name = {});
/// The elements of `x` that aren't in `y`, and their places in `x`.
ValuesAndIndices setdiff1d(const Input& x, const Input& y, DType index_dtype = int32,
                           const std::string& name = {});

}  // namespace sluice
