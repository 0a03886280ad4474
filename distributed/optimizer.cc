#include <algorithm>
#include <functional>
#include <ios>

#include "sluice/core/errors.h"
#include "sluice/distributed/mpi.h"
#include "sluice/distributed/ops.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/traversal.h"

namespace sluice::mpi {
namespace {

// Stands for the ops and variables behind the gradients. Constants, seeds and the size of the batch
// are left out, since ranks may differ in those.
std::string fingerprint_of(const std::vector<Tensor>& gradients) {
  std::vector<Output> outputs(gradients.size());
  std::ranges::transform(gradients, outputs.begin(), Output::of);
  std::string text;
  for (const Node* node : data_ancestors(outputs)) {
    text += node->type;
    if (node->def != nullptr && node->def->has(kVariableHandle))
      text += cat(node->name, node->outputs[0].shape);
  }
  return cat(std::hex, static_cast<uint32_t>(std::hash<std::string>()(text)));
}

}  // namespace

DistributedOptimizer::DistributedOptimizer(std::shared_ptr<train::Optimizer> optimizer,
                                           const DistributedOptions& options)
    : optimizer_(std::move(optimizer)), options_(options) {
  require(optimizer_ != nullptr, "there is no optimizer to distribute");
  require(options.fusion_bytes > 0, "fusion_bytes must be positive, not ", options.fusion_bytes);
}

train::GradsAndVars DistributedOptimizer::compute_gradients(
    const Tensor& loss, const train::ComputeGradientsOptions& options, CallSite) {
  const train::GradsAndVars local = optimizer_->compute_gradients(loss, options);
  return averaged(local, std::vector(local.size(), true));
}

Operation DistributedOptimizer::apply_gradients(const train::GradsAndVars& grads_and_vars,
                                                const train::ApplyGradientsOptions& options,
                                                CallSite) {
  std::vector<Tensor> gradients;
  gradients.reserve(grads_and_vars.size());
  for (const auto& [gradient, variable] : grads_and_vars) gradients.push_back(gradient);
  std::vector<bool> is_local = follow_an_exchange(gradients);
  is_local.flip();
  return optimizer_->apply_gradients(averaged(grads_and_vars, is_local), options);
}

train::GradsAndVars DistributedOptimizer::averaged(train::GradsAndVars grads_and_vars,
                                                   const std::vector<bool>& is_local) const {
  std::vector<Tensor*> places;
  for (size_t i = 0; i < grads_and_vars.size(); ++i) {
    if (grads_and_vars[i].first && is_local[i]) places.push_back(&grads_and_vars[i].first);
  }
  if (size() == 1 || places.empty()) return grads_and_vars;

  // The backward pass computes gradients in the order in which their nodes were made.
  std::ranges::stable_sort(places, {}, [](const Tensor* gradient) { return gradient->node().id; });
  std::vector<Tensor> gradients(places.size());
  std::ranges::transform(places, gradients.begin(), [](const Tensor* each) { return *each; });
  const OpScope scope({}, get_name(), {gradients.front()});
  const std::vector<Tensor> means =
      average_tensors(gradients, options_.fusion_bytes, fingerprint_of(gradients));
  for (size_t i = 0; i < places.size(); ++i) *places[i] = means[i];
  return grads_and_vars;
}

}  // namespace sluice::mpi
