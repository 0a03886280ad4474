#include "sluice/ops/dataset/over_batch.h"

#include <algorithm>
#include <unordered_map>

#include "sluice/ops/op_support.h"

namespace sluice::data {
namespace {

// Tensors of one example, and what stands for each in the whole batch.
using Batched = std::unordered_map<Tensor, Tensor>;

// `op` applied to a whole batch at once, or null if it has no such form.
Tensor batched_form(const Operation& op, const Batched& batched, int64_t size) {
  const OpDef& def = *op.node().def;
  if (op.outputs().size() != 1 || !op.output().shape().has_rank()) return {};
  const Shape& result = op.output().shape();
  const std::vector<Tensor> inputs = op.inputs();
  const auto varies = [&](const Tensor& input) { return batched.contains(input); };
  const bool only_first_varies = std::none_of(inputs.begin() + 1, inputs.end(), varies);
  if (def.has(kReshapes) && only_first_varies && result.is_fully_defined()) {
    return reshape(batched.at(inputs[0]), Shape{size}.concatenate(result));
  }

  // Select doesn't broadcast, so it can't mix inputs with and without the batch axis.
  const bool is_elementwise = def.has(kElementwise | kForwards) && def.name != "Select" &&
                              std::ranges::all_of(inputs, [&](const Tensor& input) {
                                return !varies(input) || input.shape().rank() == result.rank();
                              });
  const bool is_one_hot =
      def.name == "OneHot" && only_first_varies && op.attrs().get<int64_t>("axis", -1) == -1;
  if (!is_elementwise && !is_one_hot) return {};
  std::vector<Input> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs)
    operands.emplace_back(varies(input) ? batched.at(input) : input);
  try {
    return apply_op(def.name, operands, op.attrs());
  } catch (const errors::InvalidArgumentError&) {
    return {};  // It doesn't broadcast, as AddN doesn't, and only some inputs have the batch axis.
  }
}

// Builds `function` for the first example, and then each of its ops again for all of them.
std::optional<TensorList> vectorized(const Dataset::Function& function,
                                     const std::vector<Tensor>& batch, int64_t size) {
  Batched batched;
  std::vector<Tensor> example;
  for (const Tensor& tensor : batch) batched[example.emplace_back(tensor[0])] = tensor;
  const size_t first_new = example.back().node().id + 1;
  TensorList results = function(example);

  const std::vector<Operation> ops = batch[0].graph().get_operations();
  for (const Operation& op : std::span(ops).subspan(first_new)) {
    // Each example needs random numbers of its own.
    if (op.node().def->has(kStateful | kSideEffect) || !op.control_inputs().empty()) return {};
    if (std::ranges::none_of(op.inputs(), [&](const Tensor& x) { return batched.contains(x); })) {
      continue;
    }
    const Tensor whole = batched_form(op, batched, size);
    if (!whole) return {};
    batched[op.output()] = whole;
  }
  for (Tensor& result : results) {
    if (!batched.contains(result)) return {};
    result = batched[result];
  }
  return results;
}

TensorList unrolled(const Dataset::Function& function, const std::vector<Tensor>& batch,
                    int64_t size) {
  std::vector<std::vector<Tensor>> examples(size);
  for (const Tensor& tensor : batch) {
    const std::vector<Tensor> rows = unstack(tensor, size, 0);
    for (int64_t i = 0; i < size; ++i) examples[i].push_back(rows[i]);
  }
  std::vector<std::vector<Tensor>> columns;
  for (const std::vector<Tensor>& example : examples) {
    const TensorList results = function(example);
    columns.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) columns[i].push_back(results[i]);
  }
  TensorList stacked;
  for (const std::vector<Tensor>& column : columns) stacked.push_back(stack(column));
  return stacked;
}

}  // namespace

Dataset::Function over_batch(Dataset::Function function, int64_t size) {
  return [function = std::move(function), size](const std::vector<Tensor>& batch) {
    std::optional<TensorList> results = vectorized(function, batch, size);
    return results ? *results : unrolled(function, batch, size);
  };
}

}  // namespace sluice::data
