#include "sluice/graph/gradients.h"

#include <algorithm>
#include <ranges>

#include "sluice/core/errors.h"
#include "sluice/graph/backpropagation.h"
#include "sluice/graph/build.h"
#include "sluice/graph/node.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"

namespace sluice {
namespace {

std::vector<Output> outputs_of(const std::vector<Tensor>& tensors) {
  std::vector<Output> outputs(tensors.size());
  std::ranges::transform(tensors, outputs.begin(), Output::of);
  return outputs;
}

Tensor starting_gradient(const Tensor& y, const Tensor& given) {
  if (!given) return apply_op("Fill", {shape_of(y), Array(1).astype(y.dtype())});
  require(is_gradient_for(given, y), "grad_ys holds ", given, " for ", y);
  return apply_op("Identity", {given}, {}, "grad_ys");
}

}  // namespace

std::vector<Tensor> gradients(const TensorList& ys, const TensorList& xs,
                              const GradientOptions& options) {
  const TensorList& given = options.grad_ys;
  require(given.empty() || given.size() == ys.size(), "there are ", given.size(), " grad_ys for ",
          ys.size(), " ys");
  const OpScope scope(options.name, "gradients", std::vector<Input>(ys.begin(), ys.end()));
  const Paths paths(outputs_of(ys), outputs_of(xs), outputs_of(options.stop_gradients));
  Backpropagation backpropagation(paths, scope.name());
  for (size_t i = 0; i < ys.size(); ++i) {
    if (!paths.wants_gradient(Output::of(ys[i]))) continue;
    backpropagation.add_term(Output::of(ys[i]),
                             starting_gradient(ys[i], given.empty() ? Tensor() : given[i]));
  }
  backpropagation.run(paths.nodes(), ys.empty() ? nullptr : ys[0].node().frame);
  std::vector<Tensor> results;
  for (const Tensor& x : xs) results.push_back(backpropagation.total(Output::of(x)));
  return results;
}

Operation find_gradient_blocker(const Tensor& y, const TensorList& xs) {
  const Paths paths({Output::of(y)}, outputs_of(xs), {});
  const auto has_no_gradient = [](const Node& node) {
    if (node.def == nullptr || !node.def->gradient) return true;
    const auto* rule = node.def->gradient.target<void (*)(Backward&)>();
    return rule != nullptr && *rule == no_gradient;
  };
  const auto is_floating = [](const TensorInfo& info) { return info.dtype.is_floating(); };
  for (Node* node : std::views::reverse(paths.nodes())) {
    // An op that only passes on integers isn't to blame: the one that made them is.
    const bool takes_floats = std::ranges::any_of(node->inputs, [&](const Output& input) {
      return paths.reaches(input) && is_floating(input.info());
    });
    const bool reads_values = node->def == nullptr || !node->def->has(kReadsOnlyShapes);
    if (takes_floats && reads_values &&
        (has_no_gradient(*node) || std::ranges::none_of(node->outputs, is_floating))) {
      return Operation(*node);
    }
  }
  return {};
}

}  // namespace sluice
