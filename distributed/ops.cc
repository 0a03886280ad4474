// `MpiAllreduce` averages a list of tensors. The planner turns it into one step for each fused
// buffer, which starts it on its way as soon as it is computed, and one that waits for all.

#include "sluice/distributed/ops.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_set>

#include "sluice/core/memory.h"
#include "sluice/distributed/exchanges.h"
#include "sluice/distributed/mpi.h"
#include "sluice/graph/backward.h"
#include "sluice/graph/build.h"
#include "sluice/graph/flow.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/traversal.h"
#include "sluice/ops/math.h"

namespace sluice::mpi {
namespace {

constexpr const char* kAllreduce = "MpiAllreduce";
constexpr const char* kAllgather = "MpiAllgather";

// A run that fails gives its memory back, so exchanges in that memory must stop.
void abandon_exchanges_after(RunState& run) {
  const std::shared_ptr<const void> guard(nullptr, [](const void*) { communicator().abandon(); });
  run.keep(Array::wrap(uint8, {0}, &run, guard));
}

Kernel bind_start(const Binding& c) {
  std::string activity = c.attr<std::string>("activity") + ", " + c.dtype(0).name();
  std::vector<size_t> sizes;
  for (int i = 0; i < c.num_inputs(); ++i) {
    activity += cat(c.shape(i));
    sizes.push_back(byte_size(c.dtype(i), c.shape(i)));
  }
  return {[activity, sizes, dtype = c.dtype(0)](const KernelArgs& args) {
    std::vector<std::span<std::byte>> pieces;
    pieces.reserve(sizes.size());
    for (int i = 0; i < std::ssize(sizes); ++i) pieces.emplace_back(args.state(i), sizes[i]);
    abandon_exchanges_after(args.run);
    communicator().start(averaging(activity, dtype, std::move(pieces)));
  }};
}

Kernel bind_wait(const Binding& /*c*/) {
  return {[](const KernelArgs&) { communicator().finish(); }};
}

// Both kinds of step update their inputs, so a tensor is averaged where it lies, and nothing else
// touches that memory from the start to the wait.
std::vector<Value*> add_in_place(Flow& flow, const OpDef& def, const std::vector<Value*>& values,
                                 Attrs attrs = {}) {
  std::vector<TensorInfo> outputs;
  outputs.reserve(values.size());
  for (const Value* value : values) outputs.push_back({value->dtype, value->shape});
  Step& step = flow.add_exactly(def, values, std::move(attrs), outputs);
  step.updated_inputs.resize(values.size());
  std::iota(step.updated_inputs.begin(), step.updated_inputs.end(), 0);
  return step.outputs;
}

// Which tensors travel together, in the order in which the groups become complete.
std::vector<std::vector<int>> fuse(const std::vector<Value*>& tensors, size_t fusion_bytes) {
  struct Buffer {
    std::vector<int> members;
    size_t bytes = 0;
  };
  std::vector<std::vector<int>> groups;
  std::map<DType::Id, Buffer> filling;
  for (int i = 0; i < std::ssize(tensors); ++i) {
    const size_t bytes = byte_size(tensors[i]->dtype, tensors[i]->shape);
    Buffer alone;
    Buffer& buffer = bytes >= fusion_bytes ? alone : filling[tensors[i]->dtype.id()];
    buffer.members.push_back(i);
    buffer.bytes += bytes;
    if (buffer.bytes >= fusion_bytes) groups.push_back(std::exchange(buffer, {}).members);
  }
  for (const auto& [dtype, buffer] : filling) {
    if (!buffer.members.empty()) groups.push_back(buffer.members);
  }
  return groups;
}

void lower_allreduce(Flow& flow, Step& step) {
  static const OpDef start{.name = "_AllreduceStart", .traits = kSideEffect, .bind = bind_start};
  static const OpDef wait{.name = "_AllreduceWait", .traits = kSideEffect, .bind = bind_wait};
  const std::string activity = "averaging " + step.attrs.get<std::string>("subject");
  std::vector<int> order;
  std::vector<Value*> travelling;
  for (const std::vector<int>& group : fuse(step.inputs, step.attrs.get<int64_t>("fusion_bytes"))) {
    std::vector<Value*> members;
    for (const int i : group) {
      order.push_back(i);
      members.push_back(step.inputs[i]);
    }
    std::ranges::copy(add_in_place(flow, start, members, {{"activity", activity}}),
                      std::back_inserter(travelling));
  }
  const std::vector<Value*> means = add_in_place(flow, wait, travelling);
  for (size_t i = 0; i < order.size(); ++i) flow.replace(step.outputs[order[i]], means[i]);
}

void infer_allreduce(Inference& c) {
  require(c.attr<int64_t>("fusion_bytes") > 0, "fusion_bytes must be positive, not ",
          c.attr<int64_t>("fusion_bytes"));
  for (int i = 0; i < c.num_inputs(); ++i) c.output(c.dtype(i), c.shape(i));
}

void infer_allgather(Inference& c) {
  Shape shape = c.shape(0);
  require(shape.rank() != 0, "a scalar has no rows to gather; give it an axis");
  if (shape.rank() > 0) shape.set(0, None);
  c.output(c.dtype(0), shape);
}

Kernel bind_allgather(const Binding& c) {
  return {[activity = "gathering " + c.attr<std::string>("subject"), dtype = c.dtype(0),
           shape = c.shape(0)](const KernelArgs& args) {
    args.set_output(0, gather_rows(activity, Array::wrap(dtype, shape, args.in(0))));
  }};
}

std::string subject_of(const OpScope& scope, const std::string& fingerprint = {}) {
  return cat("'", scope.node_name(), "'", fingerprint.empty() ? "" : " of graph ", fingerprint);
}

Tensor gather_tensor(const Tensor& tensor, const std::string& name,
                     const std::string& fingerprint) {
  const OpScope scope(name, "allgather", {tensor});
  return apply_op(kAllgather, {tensor}, {{"subject", subject_of(scope, fingerprint)}},
                  scope.name());
}

// Every rank's rows together are the sum, so nothing as large as the table moves.
Tensor average_rows(const IndexedSlices& rows, const std::string& fingerprint) {
  const Tensor values = gather_tensor(rows.values / size(), "values", fingerprint);
  return IndexedSlices{values, gather_tensor(rows.indices, "indices", fingerprint), rows.num_rows}
      .to_tensor();
}

}  // namespace

void register_collective_ops() {
  if (find_op(kAllreduce) != nullptr) return;
  register_op(
      {.name = kAllreduce,
       .inputs = {{.name = "tensors", .type_attr = "T", .allowed = kFloats, .count_attr = "T"}},
       .traits = kStateful,
       .infer = infer_allreduce,
       .gradient = no_gradient,
       .lower = lower_allreduce});
  register_op({.name = kAllgather,
               .inputs = {{"tensor", "T", kNumbers | bool_}},
               .traits = kStateful | kSideEffect | kDataDependentShape,
               .infer = infer_allgather,
               .gradient = no_gradient,
               .bind = bind_allgather});
}

std::vector<Tensor> average_tensors(const std::vector<Tensor>& tensors, int64_t fusion_bytes,
                                    const std::string& fingerprint) {
  if (size() == 1) return tensors;
  std::vector<Tensor> means(tensors.size());
  std::vector<Input> dense;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const std::optional<IndexedSlices> rows = IndexedSlices::behind(tensors[i])) {
      means[i] = average_rows(*rows, fingerprint);
    } else {
      dense.emplace_back(tensors[i]);
    }
  }
  if (dense.empty()) return means;
  const OpScope scope({}, "mean", dense);
  const Operation op = add_op(
      kAllreduce, dense,
      {{"subject", subject_of(scope, fingerprint)}, {"fusion_bytes", fusion_bytes}}, scope.name());
  for (int next = 0; Tensor & mean : means) {
    if (!mean) mean = op.output(next++);
  }
  return means;
}

std::vector<bool> follow_an_exchange(const std::vector<Tensor>& tensors) {
  std::vector<Output> outputs;
  for (const Tensor& tensor : tensors) {
    if (tensor) outputs.push_back(Output::of(tensor));
  }
  std::unordered_set<const Node*> followers;
  const auto follows = [&](const Output& input) { return followers.contains(input.node); };
  for (const Node* node : data_ancestors(outputs)) {
    const bool is_exchange = node->type == kAllreduce || node->type == kAllgather;
    if (is_exchange || std::ranges::any_of(node->inputs, follows)) followers.insert(node);
  }
  std::vector<bool> result;
  result.reserve(tensors.size());
  for (const Tensor& tensor : tensors) result.push_back(tensor && follows(Output::of(tensor)));
  return result;
}

Tensor allreduce(const Tensor& tensor, const std::string& name, CallSite) {
  require(tensor.dtype().is_floating(), "only float32 and float64 can be averaged, but '",
          tensor.name(), "' is ", tensor.dtype());
  const OpScope scope(name, "allreduce", {tensor});
  return average_tensors({tensor}, DistributedOptions().fusion_bytes, {}).front();
}

Tensor allgather(const Tensor& tensor, const std::string& name, CallSite) {
  communicator();  // Until `init` there is no such op, and this says why.
  return gather_tensor(tensor, name, {});
}

}  // namespace sluice::mpi
