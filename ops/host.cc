#include "sluice/ops/host.h"

#include <algorithm>
#include <numeric>

#include "sluice/core/errors.h"
#include "sluice/core/kernels/permutation.h"
#include "sluice/graph/kernel.h"
#include "sluice/graph/op_def.h"

namespace sluice::host {
namespace {

using Ints = std::vector<int64_t>;

Array run(std::string_view op, const std::vector<Array>& inputs, const Attrs& attrs = {}) {
  const OpDef& def = get_op(op);
  try {
    const std::vector<const Arg*> args = args_of(def, inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      require(inputs[i].has_value(), "input '", args[i]->name, "' is an Array without a value");
      require(args[i]->allowed.contains(inputs[i].dtype()), "input '", args[i]->name,
              "' cannot be ", inputs[i].dtype());
    }
    return evaluate_op(def, inputs, attrs)[0];
  } catch (errors::OpError& error) {
    error.add_context(cat(op, " on the host: "));
    throw;
  }
}

// An op that changes nothing hands back its input, whose elements a result must not share.
Array run_to_new(std::string_view op, const std::vector<Array>& inputs) {
  const Array result = run(op, inputs);
  const auto same_memory = [&](const Array& input) { return input.bytes() == result.bytes(); };
  return std::ranges::any_of(inputs, same_memory) ? result.copy() : result;
}

Array as_float(const Array& array) {
  return array.dtype().is_floating() ? array : array.astype(float64);
}

Array reduce(std::string_view op, const Array& array, std::optional<int64_t> axis) {
  return run_to_new(op, {axis ? array : array.reshape({array.size()}), axis.value_or(0)});
}

Array reduce_in_order(std::string_view op, const Array& array, std::optional<int64_t> axis) {
  require((axis ? array.shape()[*axis] : array.size()) > 0, op,
          " on the host: there are no elements to compare in shape ", array.shape());
  return reduce(op, array.dtype() == bool_ ? array.astype(uint8) : array, axis);
}

// Whether a plain number can take `dtype` without being truncated or wrapping.
bool fits(const Array& number, DType dtype) {
  if (dtype.is_floating()) return true;
  return dtype.is_integer() && !number.dtype().is_floating() &&
         identical(number.astype(dtype).astype(number.dtype()), number);
}

DType dtype_for(const Operand& a, const Operand& b) {
  if (a.is_plain && fits(a.value, b.value.dtype())) return b.value.dtype();
  if (b.is_plain && fits(b.value, a.value.dtype())) return a.value.dtype();
  return common_dtype(a.value.dtype(), b.value.dtype());
}

Array numbers_of(const std::vector<Input>& positions) {
  Ints numbers;
  numbers.reserve(positions.size());
  for (const Input& position : positions)
    numbers.push_back(position.to_array(int64).item<int64_t>());
  return numbers;
}

}  // namespace

Array take(const Array& array, const Array& indices, int64_t axis) {
  require(indices.dtype().is_integer(), "take needs integer indices, not ", indices.dtype());
  Ints places = indices.to_vector<int64_t>();
  const int64_t length = array.shape()[axis];
  for (int64_t& place : places) {
    if (place < 0 && place >= -length) place += length;
  }
  return run("GatherV2", {array, Array(places, indices.shape()), axis});
}

Array compress(const Array& array, const Array& mask) {
  require(mask.dtype() == bool_ && mask.shape() == array.shape().slice(0, mask.rank()),
          "compress needs a boolean mask with the leading sizes of ", array.shape(), ", not ",
          mask.dtype(), mask.shape());
  const Shape rows = Shape{mask.size()}.concatenate(array.shape().slice(mask.rank()));
  return take(array.reshape(rows), flatnonzero(mask));
}

Array flatnonzero(const Array& array) {
  const Array places = run("Where", {array.reshape({array.size()})});
  return places.reshape({places.size()});
}

Array slice(const Array& array, std::initializer_list<Index> indices) {
  const Index::Encoded cut = Index::encode({indices.begin(), indices.size()});
  return run("StridedSlice",
             {array, numbers_of(cut.begin), numbers_of(cut.end), numbers_of(cut.strides)},
             cut.masks);
}

Array concatenate(const std::vector<Array>& arrays, int64_t axis) {
  require(!arrays.empty(), "concatenate needs at least one array");
  DType dtype = arrays[0].dtype();
  for (const Array& array : arrays) dtype = common_dtype(dtype, array.dtype());
  std::vector<Array> inputs = arrays;
  for (Array& input : inputs) input = input.astype(dtype);
  inputs.emplace_back(axis);
  return run("ConcatV2", inputs);
}

Array transpose(const Array& array, const std::vector<int64_t>& axes) {
  Ints perm = axes;
  for (int64_t& axis : perm) axis = array.shape().index_of(axis);
  if (axes.empty()) {
    perm.resize(array.rank());
    std::iota(perm.rbegin(), perm.rend(), 0);
  }
  return run("Transpose", {array, perm});
}

Array tile(const Array& array, const std::vector<int64_t>& multiples) {
  // As in NumPy, the shorter of the two gets ones in front.
  Shape shape = array.shape();
  Ints all_multiples = multiples;
  while (shape.rank() < std::ssize(all_multiples)) shape.insert(0, 1);
  all_multiples.insert(all_multiples.begin(), shape.rank() - multiples.size(), 1);
  return run("Tile", {array.reshape(shape), all_multiples});
}

Array sum(const Array& array, std::optional<int64_t> axis) {
  return reduce("Sum", array.dtype().is_floating() ? array : array.astype(int64), axis);
}

Array mean(const Array& array, std::optional<int64_t> axis) {
  return reduce("Mean", as_float(array), axis);
}

Array max(const Array& array, std::optional<int64_t> axis) {
  return reduce_in_order("Max", array, axis).astype(array.dtype());
}

Array min(const Array& array, std::optional<int64_t> axis) {
  return reduce_in_order("Min", array, axis).astype(array.dtype());
}

Array argmax(const Array& array, std::optional<int64_t> axis) {
  return reduce_in_order("ArgMax", array, axis);
}

Array argmin(const Array& array, std::optional<int64_t> axis) {
  return reduce_in_order("ArgMin", array, axis);
}

Array matmul(const Array& a, const Array& b) {
  return combine(a.rank() > 2 || b.rank() > 2 ? "BatchMatMulV2" : "MatMul", a, b);
}

Array clip(const Array& array, double low, double high) {
  const auto bound = [](double number) {
    const bool is_whole = std::abs(number) < 0x1p62 && number == static_cast<int64_t>(number);
    return is_whole ? Operand(static_cast<int64_t>(number)) : Operand(number);
  };
  return combine("Minimum", combine("Maximum", array, bound(low)), bound(high));
}

Array abs(const Array& array) {
  return array.dtype() == uint8 ? array.copy() : run("Abs", {array});
}
Array sqrt(const Array& array) { return run("Sqrt", {as_float(array)}); }
Array exp(const Array& array) { return run("Exp", {as_float(array)}); }
Array log(const Array& array) { return run("Log", {as_float(array)}); }
Array sin(const Array& array) { return run("Sin", {as_float(array)}); }
Array cos(const Array& array) { return run("Cos", {as_float(array)}); }

Array arange(int64_t n) { return arange(0, n); }

Array arange(int64_t start, int64_t stop, int64_t step) {
  return run("Range", {start, step > 0 ? std::max(start, stop) : std::min(start, stop), step});
}

Array linspace(double start, double stop, int64_t num, DType dtype) {
  return run("LinSpace", {start, stop, num}).astype(dtype);
}

Array full(const Shape& shape, double value, DType dtype) {
  return run("Fill", {shape.as_list(), Array(value).convert(dtype)});
}

Array one_hot(const Array& labels, int64_t depth, DType dtype) {
  const Array classes = labels.convert(int64);
  for (const int64_t label : classes.span<int64_t>()) {
    require(label >= 0 && label < depth, "one_hot: the label ", label, " is not in [0, ", depth,
            ")");
  }
  return run("OneHot", {classes, Array(depth).convert(int32), Array(1).astype(dtype),
                        Array::zeros(dtype, {})});
}

Array permutation(int64_t n, uint64_t seed) {
  Array places = arange(n);
  const uint64_t key = kernels::mix_key(0, seed);
  for (int64_t& place : places.span<int64_t>()) place = kernels::permuted_place(place, n, key);
  return places;
}

Array combine(std::string_view op, const Operand& a, const Operand& b) {
  const DType dtype = dtype_for(a, b);
  return run_to_new(op, {a.value.astype(dtype), b.value.astype(dtype)});
}

Array divide(const Operand& a, const Operand& b) {
  DType dtype = dtype_for(a, b);
  const bool has_narrow_array =
      (a.is_plain || a.value.dtype().size() == 1) && (b.is_plain || b.value.dtype().size() == 1);
  if (has_narrow_array) {
    dtype = float32;
  } else if (!dtype.is_floating()) {
    dtype = float64;
  }
  return combine("RealDiv", a.value.astype(dtype), b.value.astype(dtype));
}

}  // namespace sluice::host
