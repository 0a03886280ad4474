#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sluice/graph/variable.h"

namespace sluice {

/// The name of a standard collection, and what it holds.
template <class Item>
struct CollectionKey {
  operator std::string() const { return std::string(name); }

  std::string_view name;
};

struct GraphKeys {
  static constexpr CollectionKey<Variable> GLOBAL_VARIABLES{"variables"};
  static constexpr CollectionKey<Variable> LOCAL_VARIABLES{"local_variables"};
  static constexpr CollectionKey<Variable> TRAINABLE_VARIABLES{"trainable_variables"};
  static constexpr CollectionKey<Variable> MODEL_VARIABLES{"model_variables"};
  static constexpr CollectionKey<Variable> MOVING_AVERAGE_VARIABLES{"moving_average_variables"};
  static constexpr CollectionKey<Variable> METRIC_VARIABLES{"metric_variables"};
  static constexpr CollectionKey<Variable> GLOBAL_STEP{"global_step"};
  static constexpr CollectionKey<Tensor> LOSSES{"losses"};
  static constexpr CollectionKey<Tensor> REGULARIZATION_LOSSES{"regularization_losses"};
  static constexpr CollectionKey<Tensor> SUMMARIES{"summaries"};
  static constexpr CollectionKey<Operation> UPDATE_OPS{"update_ops"};
  static constexpr CollectionKey<Operation> TRAIN_OP{"train_op"};
};

/// Adds to a collection of the item's graph.
void add_to_collection(const std::string& key, const Tensor& item);
void add_to_collection(const std::string& key, const Operation& item);

/// A collection of the default graph, as `Tensor`s, `Variable`s or `Operation`s.
/// `scope` is a regular expression that must match the start of an item's name.
template <class Item = Tensor>
std::vector<Item> get_collection(const std::string& key, const std::string& scope = {});

template <class Item>
std::vector<Item> get_collection(CollectionKey<Item> key, const std::string& scope = {}) {
  return get_collection<Item>(std::string(key.name), scope);
}

std::vector<Variable> global_variables(const std::string& scope = {});
std::vector<Variable> local_variables(const std::string& scope = {});
std::vector<Variable> trainable_variables(const std::string& scope = {});

}  // namespace sluice
