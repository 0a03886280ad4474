#include "sluice/graph/backpropagation.h"

#include <algorithm>
#include <ranges>

#include "sluice/core/errors.h"
#include "sluice/graph/backward.h"
#include "sluice/graph/build.h"
#include "sluice/graph/control/loop_history.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"

namespace sluice {
namespace {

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
  return unbroadcast(gradient, input);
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

Tensor or_zeros(const Tensor& gradient, const Output& like) {
  return gradient ? gradient : apply_op("ZerosLike", {like.tensor()}, {}, "zeros_like");
}

}  // namespace

Tensor unbroadcast(const Tensor& gradient, const Tensor& operand) {
  const Tensor shape = shape_of(operand);
  const Tensor axes = apply_op("BroadcastGradientArgs", {shape, shape_of(gradient)});
  return apply_op("Reshape", {apply_op("Sum", {gradient, axes}), shape});
}

Tensor shape_of(const Tensor& tensor) {
  if (tensor.shape().is_fully_defined()) return Input(tensor.shape()).to_tensor(int32, "Shape");
  return apply_op("Shape", {tensor});
}

bool is_gradient_for(const Tensor& gradient, const Tensor& tensor) {
  return gradient.dtype() == tensor.dtype() && gradient.shape().is_compatible_with(tensor.shape());
}

Paths::Paths(const std::vector<Output>& ys, const std::vector<Output>& xs,
             const std::vector<Output>& stops)
    : sources_(xs.begin(), xs.end()),
      stops_(stops.begin(), stops.end()),
      reached_(sources_),
      nodes_(data_ancestors(ys)) {
  // One sweep does it, unless a loop's back edge brings a source round to an earlier node.
  for (bool is_settled = false; !is_settled;) {
    for (Node* node : nodes_) {
      if (std::ranges::none_of(node->inputs, [&](const Output& input) { return reaches(input); }))
        continue;
      for (int i = 0; i < std::ssize(node->outputs); ++i) reached_.insert({node, i});
    }
    is_settled = std::ranges::none_of(nodes_, [&](Node* node) {
      return is_loop_merge(*node) && reaches(node->inputs.back()) && !reaches({node, 0});
    });
  }
}

void Backpropagation::run(std::span<Node* const> nodes, const Frame* level) {
  const std::vector<Unit> units = order_units(nodes, level, visit_data_needs);
  for (const Unit& unit : std::views::reverse(units)) {
    if (unit.loop != nullptr) {
      pass_through_loop(unit);
    } else if (!is_loop_merge(*unit.node)) {
      pass_through(*unit.node);
    }
  }
}

Tensor Backpropagation::total(const Output& output) {
  const auto found = terms_.find(output);
  if (found == terms_.end()) return {};
  found->second = {add_up(found->second)};
  found->second[0].set_shape(output.info().shape);
  return found->second[0];
}

Tensor Backpropagation::arrived_at(const Output& output) {
  return paths_.stops_at(output) ? Tensor() : total(output);
}

void Backpropagation::pass_through(Node& node) {
  if (std::ranges::none_of(node.inputs, [&](const Output& input) { return paths_.reaches(input); }))
    return;
  std::vector<Tensor> arrived(node.outputs.size());
  for (int i = 0; i < std::ssize(arrived); ++i) arrived[i] = arrived_at({&node, i});
  if (std::ranges::count(arrived, Tensor()) == std::ssize(arrived)) return;
  try {
    apply_rule(node, std::move(arrived));
  } catch (errors::OpError& error) {
    error.add_context(cat("in the gradient of ", node.label(), node.made_at(), ": "));
    throw;
  }
}

void Backpropagation::apply_rule(Node& node, std::vector<Tensor> arrived) {
  require<errors::UnimplementedError>(node.def != nullptr, node.defect);
  const NodeForm form = stable_form_of(
      node, [&](const Output& between) { return paths_.is_source_or_stop(between); });
  const Scope names = name_scope(node.name + "_grad");
  for (Node* move : std::views::reverse(form.moves)) {
    arrived[0] = input_terms(Operation(*move), {move->def, move->inputs}, arrived)[0];
    if (!arrived[0]) return;
  }
  // The rule needs the result as it was before the moves. The planner computes that only once.
  const Operation op =
      form.moves.empty() ? Operation(node) : add_op(form.def->name, {form.inputs[0].tensor()});
  const std::vector<Tensor> terms = input_terms(op, form, std::move(arrived));
  for (size_t i = 0; i < terms.size(); ++i) {
    if (terms[i]) add_term(form.inputs[i], terms[i]);
  }
}

std::vector<Tensor> Backpropagation::input_terms(const Operation& op, const NodeForm& form,
                                                 std::vector<Tensor> arrived) const {
  require<errors::UnimplementedError>(form.def->gradient != nullptr, "the op has no gradient");
  std::vector<Tensor> inputs;
  std::vector<bool> wanted;
  for (const Output& source : form.inputs) {
    inputs.push_back(source.tensor());
    wanted.push_back(paths_.wants_gradient(source));
  }
  Backward backward(op, inputs, std::move(arrived), std::move(wanted), pass_);
  form.def->gradient(backward);
  std::vector<Tensor> terms = backward.input_gradients();
  const bool may_broadcast =
      form.def->has(kElementwise) &&
      std::ranges::any_of(inputs, [](const Tensor& input) { return input.shape().rank() != 0; });
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& term = terms[i];
    if (!term) continue;
    if (may_broadcast) term = undo_broadcast(term, inputs, i);
    require(is_gradient_for(term, inputs[i]), "the rule gave ", term, " for ", inputs[i]);
  }
  return terms;
}

// The reversed loop carries the gradient of each loop variable, and a running sum for each
// invariant.
void Backpropagation::pass_through_loop(const Unit& loop) {
  const auto has_gradient = [&](Node* node) {
    return node->frame == loop.loop->parent && static_cast<bool>(arrived_at({node, 0}));
  };
  if (std::ranges::none_of(loop.members, has_gradient)) return;
  LoopParts parts(*loop.loop, loop.members);
  std::erase_if(parts.variables, [&](const LoopParts::Variable& each) {
    return !paths_.wants_gradient({each.merge, 0});
  });
  std::erase_if(parts.invariants, [&](Node* enter) { return !paths_.wants_gradient({enter, 0}); });
  const Scope names = name_scope(parts.condition->name + "_grad");

  std::vector<Tensor> initial;
  std::vector<Shape> shapes;
  absl::flat_hash_set<const Node*> outside_body(parts.exits.begin(), parts.exits.end());
  for (const LoopParts::Variable& variable : parts.variables) {
    outside_body.insert({variable.enter, variable.next});
    outside_body.insert(variable.switches.begin(), variable.switches.end());
    initial.push_back(final_gradient(variable, parts));
    shapes.push_back(variable.merge->outputs[0].shape);
  }
  for (Node* enter : parts.invariants) {
    outside_body.insert(enter);
    initial.push_back(or_zeros({}, enter->inputs[0]));
    shapes.push_back(enter->outputs[0].shape);
  }
  std::vector<Node*> body = loop.members;
  std::erase_if(body, [&](const Node* node) { return outside_body.contains(node); });

  const size_t first_sum = parts.variables.size();
  std::vector<bool> has_terms(initial.size(), true);
  const auto one_iteration = [&](std::vector<Tensor> carried) {
    Backpropagation inner(paths_, pass_);
    for (size_t i = 0; i < first_sum; ++i)
      inner.add_term(parts.variables[i].next->inputs[0], carried[i]);
    inner.run(body, loop.loop);
    for (size_t i = 0; i < first_sum; ++i) {
      const Output merged{parts.variables[i].merge, 0};
      for (Node* gate : parts.variables[i].switches) {
        if (const Tensor term = inner.total({gate, 1})) inner.add_term(merged, term);
      }
      carried[i] = or_zeros(inner.total(merged), merged);
    }
    for (size_t i = first_sum; i < carried.size(); ++i) {
      const Tensor term = inner.total({parts.invariants[i - first_sum], 0});
      has_terms[i] = static_cast<bool>(term);
      if (term) carried[i] = apply_op("AddN", {carried[i], term});
    }
    return carried;
  };
  const std::vector<Tensor> results = ReversedLoop(*loop.loop, LoopParts(*loop.loop, loop.members))
                                          .run(initial, shapes, one_iteration);
  for (size_t i = 0; i < results.size(); ++i) {
    const Node* enter = i < first_sum ? parts.variables[i].enter : parts.invariants[i - first_sum];
    if (has_terms[i] && paths_.reaches(enter->inputs[0])) add_term(enter->inputs[0], results[i]);
  }
}

// The gradient of a loop variable's final value, which is zeros if nothing differentiable uses it.
Tensor Backpropagation::final_gradient(const LoopParts::Variable& variable,
                                       const LoopParts& parts) {
  std::vector<Tensor> terms;
  for (Node* exit : parts.exits) {
    if (std::ranges::count(variable.switches, exit->inputs[0].node) == 0) continue;
    if (const Tensor term = arrived_at({exit, 0})) terms.push_back(term);
  }
  if (!terms.empty()) return add_up(terms);
  const Tensor final_value = [&] {
    const Scope as_written = build_in(nullptr);
    return apply_op(
        "Exit", {apply_op("Switch", {Tensor(*variable.merge, 0), Tensor(*parts.condition, 0)})});
  }();
  return or_zeros({}, Output::of(final_value));
}

}  // namespace sluice
