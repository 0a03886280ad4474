#include "sluice/graph/gradients.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <ranges>

#include "sluice/core/errors.h"
#include "sluice/graph/backward.h"
#include "sluice/graph/build.h"
#include "sluice/graph/node.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"
#include "sluice/graph/traversal.h"

namespace sluice {
namespace {

using OutputSet = absl::flat_hash_set<Output>;

std::vector<Output> outputs_of(const std::vector<Tensor>& tensors) {
  std::vector<Output> outputs(tensors.size());
  std::ranges::transform(tensors, outputs.begin(), Output::of);
  return outputs;
}

bool is_like(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape().is_compatible_with(b.shape());
}

Tensor shape_of(const Tensor& tensor) {
  if (tensor.shape().is_fully_defined()) return Input(tensor.shape()).to_tensor(int32, "Shape");
  return apply_op("Shape", {tensor});
}

// Sums `gradient` over the axes along which the op broadcast input `i`.
Tensor undo_broadcast(const Tensor& gradient, const std::vector<Tensor>& inputs, size_t i) {
  const Tensor& input = inputs[i];
  const auto may_widen = [&](const Tensor& other) {
    return other != input && other.shape().rank() != 0;
  };
  if (std::ranges::none_of(inputs, may_widen) ||
      (input.shape().is_fully_defined() && input.shape() == gradient.shape())) {
    return gradient;
  }
  const Tensor shape = shape_of(input);
  const Tensor axes = apply_op("BroadcastGradientArgs", {shape, shape_of(gradient)});
  return apply_op("Reshape", {apply_op("Sum", {gradient, axes}), shape});
}

Tensor add_up(const std::vector<Tensor>& terms) {
  if (terms.size() == 1) return terms[0];
  std::vector<Input> values;
  std::vector<Input> indices;
  for (const Tensor& term : terms) {
    const std::optional<IndexedSlices> slices = IndexedSlices::behind(term);
    if (!slices) return apply_op("AddN", std::vector<Input>(terms.begin(), terms.end()));
    values.emplace_back(slices->values);
    indices.emplace_back(apply_op("Cast", {slices->indices}, {{"DstT", int64}}));
  }
  const auto join = [](std::vector<Input>& pieces) {
    pieces.emplace_back(0);
    return apply_op("ConcatV2", pieces, {}, "concat");
  };
  const Tensor num_rows = IndexedSlices::behind(terms[0])->num_rows;
  return IndexedSlices{join(values), join(indices), num_rows}.to_tensor();
}

// The part of the graph between some sources and some results.
class Paths {
 public:
  Paths(const std::vector<Output>& ys, const std::vector<Output>& xs,
        const std::vector<Output>& stops)
      : given_(xs.begin(), xs.end()), stops_(stops.begin(), stops.end()), reached_(given_) {
    given_.insert(stops.begin(), stops.end());
    for (Node* node : data_ancestors(ys)) {
      if (std::ranges::none_of(node->inputs, [&](const Output& input) { return reaches(input); })) {
        continue;
      }
      nodes_.push_back(node);
      for (int i = 0; i < std::ssize(node->outputs); ++i) reached_.insert({node, i});
    }
  }

  // Producers first.
  const std::vector<Node*>& nodes() const { return nodes_; }
  // Whether a source leads to `output`.
  bool reaches(const Output& output) const { return reached_.contains(output); }
  bool stops_at(const Output& output) const { return stops_.contains(output); }
  bool is_source_or_stop(const Output& output) const { return given_.contains(output); }

 private:
  OutputSet given_;
  OutputSet stops_;
  OutputSet reached_;
  std::vector<Node*> nodes_;
};

// Carries gradients from results back along the paths.
class Backpropagation {
 public:
  explicit Backpropagation(const Paths& paths) : paths_(paths) {}

  void add_term(const Output& output, const Tensor& term) { terms_[output].push_back(term); }

  void run() {
    for (Node* node : std::views::reverse(paths_.nodes())) pass_through(*node);
  }

  // Null if no term has arrived.
  Tensor total(const Output& output) {
    const auto found = terms_.find(output);
    if (found == terms_.end()) return {};
    found->second = {add_up(found->second)};
    found->second[0].set_shape(output.info().shape);
    return found->second[0];
  }

 private:
  void pass_through(Node& node) {
    std::vector<Tensor> arrived(node.outputs.size());
    for (int i = 0; i < std::ssize(arrived); ++i) {
      if (!paths_.stops_at({&node, i})) arrived[i] = total({&node, i});
    }
    if (std::ranges::count(arrived, Tensor()) == std::ssize(arrived)) return;
    try {
      apply_rule(node, std::move(arrived));
    } catch (errors::OpError& error) {
      error.add_context(cat("in the gradient of ", node.label(), node.made_at(), ": "));
      throw;
    }
  }

  void apply_rule(Node& node, std::vector<Tensor> arrived) {
    require<errors::UnimplementedError>(node.def != nullptr, node.defect);
    const bool must_visit_input = paths_.is_source_or_stop(node.inputs[0]);
    const auto [def, sources] =
        must_visit_input ? NodeForm{node.def, node.inputs} : stable_form_of(node);
    require<errors::UnimplementedError>(def->gradient != nullptr, "the op has no gradient");

    std::vector<Tensor> inputs;
    std::vector<bool> wanted;
    for (const Output& source : sources) {
      inputs.push_back(source.tensor());
      wanted.push_back(paths_.reaches(source) && source.info().dtype.is_floating());
    }
    const Scope names = name_scope(node.name + "_grad");
    Backward backward(Operation(node), inputs, std::move(arrived), std::move(wanted));
    def->gradient(backward);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensor term = backward.input_gradients()[i];
      if (!term) continue;
      if (def->has(kElementwise)) term = undo_broadcast(term, inputs, i);
      require(is_like(term, inputs[i]), "the rule gave ", term, " for ", inputs[i]);
      add_term(sources[i], term);
    }
  }

  const Paths& paths_;
  absl::flat_hash_map<Output, std::vector<Tensor>> terms_;
};

Tensor starting_gradient(const Tensor& y, const Tensor& given) {
  if (!given) return apply_op("Fill", {shape_of(y), Array(1).astype(y.dtype())});
  require(is_like(given, y), "grad_ys holds ", given, " for ", y);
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
  Backpropagation backpropagation(paths);
  for (size_t i = 0; i < ys.size(); ++i) {
    if (!ys[i].dtype().is_floating() || !paths.reaches(Output::of(ys[i]))) continue;
    backpropagation.add_term(Output::of(ys[i]),
                             starting_gradient(ys[i], given.empty() ? Tensor() : given[i]));
  }
  backpropagation.run();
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
    if (takes_floats && !(node->def != nullptr && node->def->has(kReadsOnlyShapes)) &&
        (has_no_gradient(*node) || std::ranges::none_of(node->outputs, is_floating))) {
      return Operation(*node);
    }
  }
  return {};
}

}  // namespace sluice
