#include "sluice/graph/collections.h"

#include <regex>

#include "sluice/core/errors.h"
#include "sluice/graph/graph.h"
#include "sluice/graph/graph_state.h"

namespace sluice {
namespace {

void add_item(const std::string& key, const Output& item) {
  GraphState& graph = *item.node->graph;
  require<errors::FailedPreconditionError>(!graph.finalized, "the graph is finalized");
  graph.collections[key].push_back(item);
}

std::regex compile(const std::string& scope) {
  try {
    return std::regex(scope);
  } catch (const std::regex_error& error) {
    fail("the scope '", scope, "' is not a regular expression: ", error.what());
  }
}

std::vector<Output> matching_items(const std::string& key, const std::string& scope) {
  const Graph graph = get_default_graph();
  const auto found = graph.state().collections.find(key);
  if (found == graph.state().collections.end()) return {};
  std::vector<Output> items = found->second;
  if (scope.empty()) return items;
  const std::regex pattern = compile(scope);
  std::erase_if(items, [&](const Output& item) {
    const std::string name = item.index < 0 ? item.node->name : item.tensor().name();
    return !std::regex_search(name, pattern, std::regex_constants::match_continuous);
  });
  return items;
}

}  // namespace

void add_to_collection(const std::string& key, const Tensor& item) {
  add_item(key, Output::of(item));
}

void add_to_collection(const std::string& key, const Operation& item) {
  add_item(key, {&item.node(), Fetch::kOperation});
}

template <class Item>
std::vector<Item> get_collection(const std::string& key, const std::string& scope) {
  std::vector<Item> result;
  for (const Output& item : matching_items(key, scope)) {
    if constexpr (std::is_same_v<Item, Operation>) {
      result.emplace_back(*item.node);
    } else {
      require(item.index >= 0, "collection '", key, "' holds the operation '", item.node->name,
              "'; ask for get_collection<Operation>");
      if constexpr (std::is_same_v<Item, Variable>) {
        result.push_back(Variable::from_tensor(item.tensor()));
      } else {
        result.push_back(item.tensor());
      }
    }
  }
  return result;
}

template std::vector<Tensor> get_collection(const std::string&, const std::string&);
template std::vector<Variable> get_collection(const std::string&, const std::string&);
template std::vector<Operation> get_collection(const std::string&, const std::string&);

std::vector<Variable> global_variables(const std::string& scope) {
  return get_collection(GraphKeys::GLOBAL_VARIABLES, scope);
}

std::vector<Variable> local_variables(const std::string& scope) {
  return get_collection(GraphKeys::LOCAL_VARIABLES, scope);
}

std::vector<Variable> trainable_variables(const std::string& scope) {
  return get_collection(GraphKeys::TRAINABLE_VARIABLES, scope);
}

}  // namespace sluice
