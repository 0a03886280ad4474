// Ops whose results have a size that depends on the values of their inputs.

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/ops/array/support.h"

namespace sluice {
namespace {

using namespace array_ops;

std::vector<Array> find_nonzero(const std::vector<Array>& inputs) {
  const Array mask = inputs[0].astype(bool_);
  const auto flags = mask.span<bool>();
  Array result = Array::empty(int64, {std::ranges::count(flags, true), mask.rank()});
  if (result.size() == 0) return {result};
  const int last = mask.rank() - 1;
  const int64_t width = mask.shape()[last];
  std::array<int64_t, kMaxRank> place{};
  std::vector<int64_t> columns(std::min(width, result.shape()[0]) + 1);
  int64_t* rows = result.data<int64_t>();
  for (const bool* line = flags.data(); line < flags.data() + flags.size(); line += width) {
    // Every column is written, and kept or not by moving on, which spares a branch that can't be
    // predicted.
    int64_t found = 0;
    for (int64_t column = 0; column < width; found += line[column++]) columns[found] = column;
    for (int axis = 0; axis < last; ++axis) {
      for (int64_t i = 0; i < found; ++i) rows[i * (last + 1) + axis] = place[axis];
    }
    for (int64_t i = 0; i < found; ++i) rows[i * (last + 1) + last] = columns[i];
    rows += found * (last + 1);
    for (int axis = last - 1; axis >= 0 && ++place[axis] == mask.shape()[axis]; --axis)
      place[axis] = 0;
  }
  return {result};
}

// Calls `function.operator()<Key>(as)`, where `as` is the dtype of `Key`, which holds any element.
template <class Function>
void visit_keys(DType dtype, const Function& function) {
  const DType widest = dtype == string ? string : (dtype.is_floating() ? float64 : int64);
  visit_among<std::string_view, double, int64_t>(
      widest, [&]<class Key>() { function.template operator()<Key>(widest); });
}

// NaN equals nothing, so it is kept out of tables.
template <class Key>
bool is_findable(const Key& key) {
  return key == key;  // NOLINT(misc-redundant-expression): false for NaN alone.
}

Array elements_at(const Array& vector, const Ints& places) {
  const int64_t count = std::ssize(places);
  Array result = Array::empty(vector.dtype(), {count});
  kernels::gather_rows({1, 1, vector.size(), count, static_cast<int64_t>(vector.dtype().size())},
                       vector.bytes(), {places.data(), true}, result.bytes(), Workers::serial());
  return result;
}

// Numbers each key by when it was first seen. `number_of(key)` is where that is kept, plus one.
template <class Key, class NumberOf>
void number_keys(std::span<const Key> keys, const NumberOf& number_of, int64_t* numbers,
                 Ints& firsts) {
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    int64_t unfindable = 0;
    int64_t& number = is_findable(keys[i]) ? number_of(keys[i]) : unfindable;
    if (number == 0) {
      firsts.push_back(i);
      number = std::ssize(firsts);
    }
    numbers[i] = number - 1;
  }
}

std::vector<Array> find_unique(const Array& x, DType index_dtype) {
  Ints firsts;
  firsts.reserve(x.size());
  Array which = Array::empty(int64, {x.size()});
  visit_keys(x.dtype(), [&]<class Key>(DType as) {
    const Array converted = x.astype(as);
    const std::span<const Key> keys = converted.span<Key>();
    if constexpr (std::is_integral_v<Key>) {
      // Clearing this many entries of a table takes about as long as hashing one key.
      constexpr int64_t kEntriesPerKey = 32;
      constexpr int64_t kMostEntries = 1 << 22;
      uint64_t largest = 0;  // Or, for a negative key, far too large.
      for (const Key key : keys) largest = std::max<uint64_t>(largest, key);
      if (largest < kEntriesPerKey * keys.size() && largest < kMostEntries) {
        Array table = Array::zeros(int64, {static_cast<int64_t>(largest) + 1});
        return number_keys(
            keys, [seen = table.data<int64_t>()](Key key) -> int64_t& { return seen[key]; },
            which.data<int64_t>(), firsts);
      }
    }
    // Growing costs more than filling, but a table too large for the caches costs more still.
    absl::flat_hash_map<Key, int64_t> seen;
    seen.reserve(std::min<int64_t>(x.size(), 1 << 15));
    number_keys(
        keys, [&](const Key& key) -> int64_t& { return seen[key]; }, which.data<int64_t>(), firsts);
  });
  return {elements_at(x, firsts), which.astype(index_dtype)};
}

std::vector<Array> find_difference(const Array& x, const Array& y, DType index_dtype) {
  Ints kept;
  visit_keys(x.dtype(), [&]<class Key>(DType as) {
    absl::flat_hash_set<Key> excluded;
    const Array keys = x.astype(as);
    const Array unwanted = y.astype(as);
    for (const Key& key : unwanted.span<Key>()) {
      if (is_findable(key)) excluded.insert(key);
    }
    for (int64_t i = 0; const Key& key : keys.span<Key>()) {
      if (!excluded.contains(key)) kept.push_back(i);
      ++i;
    }
  });
  return {elements_at(x, kept), Array(kept).astype(index_dtype)};
}

void infer_unique(Inference& c) {
  c.output(c.dtype(0), {None});
  c.output(index_dtype(c, "out_idx"), require_rank(c, 0, 1, "x"));
}

Kernel bind_unique(const Binding& c) {
  return on_arrays(c, [dtype = c.output_dtype(1)](const std::vector<Array>& inputs) {
    return find_unique(inputs[0], dtype);
  });
}

void infer_list_diff(Inference& c) {
  require_rank(c, 0, 1, "x");
  require_rank(c, 1, 1, "y");
  c.output(c.dtype(0), {None});
  c.output(index_dtype(c, "out_idx"), {None});
}

Kernel bind_list_diff(const Binding& c) {
  return on_arrays(c, [dtype = c.output_dtype(1)](const std::vector<Array>& inputs) {
    return find_difference(inputs[0], inputs[1], dtype);
  });
}

int64_t rows_named_by(const Array& indices) {
  int64_t rows = 0;
  for (const int64_t index : indices.span<int32_t>()) {
    require(index >= 0, "indices must not be negative, but one is ", index);
    rows = std::max(rows, index + 1);
  }
  return rows;
}

void infer_stitch(Inference& c) {
  const int count = c.num_inputs() / 2;
  require(count > 0, "there is nothing to stitch");
  Shape row = Shape::unknown();
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    const Shape& indices = c.shape(i);
    const Shape& data = c.shape(count + i);
    rows = c.peek(i) && rows != None ? std::max(rows, rows_named_by(*c.peek(i))) : None;
    if (!indices.has_rank() || !data.has_rank()) continue;
    require(indices.is_compatible_with(data.slice(0, indices.rank())) &&
                row.is_compatible_with(data.slice(indices.rank())),
            "data[", i, "] has shape ", data, ", which is not that of its indices, ", indices,
            ", followed by that of a row, ", row);
    row = row.merge_with(data.slice(indices.rank()));
  }
  row.insert(0, rows);
  c.output(c.dtype(count), row);
}

std::vector<Array> stitch(const std::vector<Array>& inputs) {
  const size_t count = inputs.size() / 2;
  int64_t rows = 0;
  for (size_t i = 0; i < count; ++i) rows = std::max(rows, rows_named_by(inputs[i]));
  const Shape row = inputs[count].shape().slice(inputs[0].rank());
  Array result = Array::zeros(inputs[count].dtype(), Shape{rows}.concatenate(row));
  const size_t bytes = byte_size(result.dtype(), row);
  kernels::with_row_bytes(bytes, [&, to = result.bytes()](auto size) {
    for (size_t i = 0; i < count; ++i) {
      const std::byte* from = inputs[count + i].bytes();
      for (const int64_t index : inputs[i].span<int32_t>()) {
        kernels::copy_bytes(to + index * size, from, size);
        from += size;
      }
    }
  });
  return {result};
}

void stitch_gradient(Backward& b) {
  const int count = b.num_inputs() / 2;
  for (int i = 0; i < count; ++i) b.set(count + i, [&] { return gather(b.grad(), b.input(i)); });
}

void infer_partition(Inference& c) {
  const Shape& parts = c.shape(1);
  Shape piece = Shape::unknown();
  if (parts.has_rank()) {
    require(parts.is_compatible_with(c.shape(0).slice(0, parts.rank())), "data of shape ",
            c.shape(0), " doesn't start with the shape of its partitions, ", parts);
    piece = Shape{None}.concatenate(c.shape(0).slice(parts.rank()));
  }
  c.outputs().resize(output_count(c, "num_partitions"), {c.dtype(0), piece});
}

std::vector<Array> partition(const Array& data, const Array& parts, int count) {
  Ints lengths(count);
  for (const int32_t part : parts.span<int32_t>()) {
    require(part >= 0 && part < count, "partition ", part, " is not in [0, ", count, ")");
    ++lengths[part];
  }
  const Shape row = data.shape().slice(parts.rank());
  std::vector<Array> pieces(count);
  std::vector<std::byte*> ends(count);
  for (int i = 0; i < count; ++i) {
    pieces[i] = Array::empty(data.dtype(), Shape{lengths[i]}.concatenate(row));
    ends[i] = pieces[i].bytes();
  }
  kernels::with_row_bytes(byte_size(data.dtype(), row), [&, end = ends.data()](auto size) {
    const std::byte* from = data.bytes();
    for (const int32_t part : parts.span<int32_t>()) {
      kernels::copy_bytes(std::exchange(end[part], end[part] + size), from, size);
      from += size;
    }
  });
  return pieces;
}

Kernel bind_partition(const Binding& c) {
  return on_arrays(c, [count = c.num_outputs()](const std::vector<Array>& inputs) {
    return partition(inputs[0], inputs[1], count);
  });
}

void partition_gradient(Backward& b) {
  b.set(0, [&] {
    const Tensor places = reshape(range(size(b.input(1))), shape(b.input(1)));
    const Operation parted =
        add_op("DynamicPartition", {places, b.input(1)}, b.attrs().only({"num_partitions"}));
    return reshape(dynamic_stitch(parted.outputs(), output_gradients(b)), shape(b.input(0)));
  });
}

}  // namespace

void add_selection_ops(OpTable& table) {
  table.add({.name = "Where",
             .inputs = {{"input", "T", kNumbers | bool_}},
             .traits = kDataDependentShape,
             .infer = [](Inference& c) { c.output(int64, {None, c.shape(0).rank()}); },
             .gradient = no_gradient,
             .bind = [](const Binding& c) { return on_arrays(c, find_nonzero); }});
  table.add({.name = "Unique",
             .inputs = {{"x", "T"}},
             .traits = kDataDependentShape,
             .infer = infer_unique,
             .gradient = no_gradient,
             .bind = bind_unique});
  table.add({.name = "ListDiff",
             .inputs = {{"x", "T"}, {"y", "T"}},
             .traits = kDataDependentShape,
             .infer = infer_list_diff,
             .gradient = no_gradient,
             .bind = bind_list_diff});
  table.add({.name = "DynamicPartition",
             .inputs = {{"data", "T"}, {"partitions", "", int32}},
             .traits = kDataDependentShape | kChecksValues,
             .infer = infer_partition,
             .gradient = partition_gradient,
             .bind = bind_partition});
  for (const char* name : {"DynamicStitch", "ParallelDynamicStitch"}) {
    table.add({.name = name,
               .inputs = {{"indices", "", int32, Arg::kValue, "N"},
                          {"data", "T", kAnyType, Arg::kValue, "N"}},
               .traits = kDataDependentShape | kChecksValues,
               .infer = infer_stitch,
               .gradient = stitch_gradient,
               .bind = [](const Binding& c) { return on_arrays(c, stitch); }});
  }
}

Tensor where(const Input& condition) { return apply_op("Where", {condition}); }

Tensor boolean_mask(const Input& tensor, const Input& mask, const BooleanMaskOptions& options) {
  const OpScope scope(options.name, "boolean_mask", {tensor, mask});
  const Tensor x = tensor.to_tensor({}, "tensor");
  const Tensor flags = mask.to_tensor({}, "mask");
  require(flags.shape().rank() > 0,
          "boolean_mask needs a mask of known rank, not a scalar, but has ", flags.shape());
  const int first = x.shape().has_rank() ? x.shape().index_of(options.axis) : options.axis;
  const int last = first + flags.shape().rank();
  require(x.shape().slice(first, last).is_compatible_with(flags.shape()), "a mask of shape ",
          flags.shape(), " does not fit ", x.shape(), " at axis ", first);

  // Flattening to the mask's size also checks, during a run, that the two agree.
  const Tensor sizes = shape(x);
  const Tensor flat = reshape(
      x, concat({sizes[Slice{.stop = first}], expand_dims(size(flags), 0), sizes[Slice{last}]}, 0));
  return gather(flat, squeeze(where(reshape(flags, {-1})), 1), {.axis = first});
}

ValuesAndIndices unique(const Input& x, DType out_idx, const std::string& name) {
  const Operation op = add_op("Unique", {x}, {{"out_idx", out_idx}}, name);
  return {op.output(0), op.output(1)};
}

ValuesAndIndices setdiff1d(const Input& x, const Input& y, DType index_dtype,
                           const std::string& name) {
  const Operation op = add_op("ListDiff", {x, y}, {{"out_idx", index_dtype}}, name);
  return {op.output(0), op.output(1)};
}

Tensor dynamic_stitch(const InputList& indices, const InputList& data, const std::string& name) {
  require(indices.size() == data.size(), "dynamic_stitch has ", indices.size(),
          " lists of indices for ", data.size(), " tensors");
  std::vector<Input> inputs = indices;
  inputs.insert(inputs.end(), data.begin(), data.end());
  return apply_op("DynamicStitch", inputs, {}, name);
}

}  // namespace sluice
