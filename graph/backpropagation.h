#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <span>
#include <string>
#include <vector>

#include "sluice/graph/traversal.h"

namespace sluice {

/// The part of a graph between some sources and some results.
class Paths {
 public:
  Paths(const std::vector<Output>& ys, const std::vector<Output>& xs,
        const std::vector<Output>& stops);

  /// All that the results need, in the order of creation.
  const std::vector<Node*>& nodes() const { return nodes_; }
  /// Whether a source leads to `output`.
  bool reaches(const Output& output) const { return reached_.contains(output); }
  bool wants_gradient(const Output& output) const {
    return reaches(output) && output.info().dtype.is_floating();
  }
  bool stops_at(const Output& output) const { return stops_.contains(output); }
  bool is_source_or_stop(const Output& output) const {
    return sources_.contains(output) || stops_at(output);
  }

 private:
  absl::flat_hash_set<Output> sources_;
  absl::flat_hash_set<Output> stops_;
  absl::flat_hash_set<Output> reached_;
  std::vector<Node*> nodes_;
};

/// Carries gradients from results back along paths, in one frame. Each loop on the way gets a
/// reversed loop, with a `Backpropagation` of its own for the body.
class Backpropagation {
 public:
  /// `pass` is unique to the call of `gradients`.
  Backpropagation(const Paths& paths, std::string pass) : paths_(paths), pass_(std::move(pass)) {}

  void add_term(const Output& output, const Tensor& term) { terms_[output].push_back(term); }
  void run(std::span<Node* const> nodes, const Frame* level);
  /// Null if no term has arrived.
  Tensor total(const Output& output);

 private:
  Tensor arrived_at(const Output& output);
  void pass_through(Node& node);
  void apply_rule(Node& node, std::vector<Tensor> arrived);
  /// What the rule of `form` gives each of its inputs, or null.
  std::vector<Tensor> input_terms(const Operation& op, const NodeForm& form,
                                  std::vector<Tensor> arrived) const;
  void pass_through_loop(const Unit& loop);
  Tensor final_gradient(const LoopParts::Variable& variable, const LoopParts& parts);

  const Paths& paths_;
  std::string pass_;
  absl::flat_hash_map<Output, std::vector<Tensor>> terms_;
};

/// The shape of `tensor`, as a constant if it is known.
Tensor shape_of(const Tensor& tensor);

/// Whether `gradient` has the dtype of `tensor`, and may have its shape.
bool is_gradient_for(const Tensor& gradient, const Tensor& tensor);

}  // namespace sluice
