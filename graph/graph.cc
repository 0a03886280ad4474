#include "sluice/graph/graph.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "sluice/core/errors.h"
#include "sluice/graph/graph_state.h"
#include "sluice/graph/limits.h"

namespace sluice {
namespace {

thread_local std::vector<Graph> graphs_made_default;

struct GlobalGraph {
  std::mutex mutex;
  Graph graph;
};

GlobalGraph& global_graph() {
  static GlobalGraph global;
  return global;
}

// The fewest edits that make `typed` a part of `name`, so that a name without its scope is near.
size_t edits_to_appear_in(const std::string& typed, const std::string& name) {
  std::vector<size_t> row(name.size() + 1, 0);
  for (char letter : typed) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const bool differs = absl::ascii_tolower(letter) != absl::ascii_tolower(name[j - 1]);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + differs}));
    }
  }
  return std::ranges::min(row);
}

[[noreturn]] void fail_not_found(const GraphState& graph, const std::string& name) {
  require_name_within_limit(name);
  constexpr size_t kMostShown = 5;
  std::vector<std::tuple<size_t, size_t, std::string>> near;
  {
    const std::lock_guard lock(graph.mutex);
    for (const Node& node : graph.nodes) {
      const size_t edits = edits_to_appear_in(name, node.name);
      if (edits <= (name.size() + 1) / 3) near.emplace_back(edits, node.name.size(), node.name);
    }
  }
  std::ranges::sort(near);
  near.resize(std::min(near.size(), kMostShown));
  std::string hint;
  for (const auto& [edits, size, match] : near) {
    hint += cat(hint.empty() ? "; near matches: '" : ", '", match, "'");
  }
  fail<errors::NotFoundError>("the graph has nothing named '", name, "'", hint);
}

}  // namespace

Node& GraphState::insert(Node&& node) {
  require<errors::FailedPreconditionError>(!finalized, "the graph is finalized");
  const std::lock_guard lock(mutex);
  require_nodes_within_limit(nodes.size() + 1);
  require<errors::AlreadyExistsError>(!nodes_by_name.contains(node.name), "the name is taken");
  node.graph = this;
  node.id = static_cast<int>(nodes.size());
  Node& added = nodes.emplace_back(std::move(node));
  nodes_by_name.emplace(added.name, &added);
  name_uses.try_emplace(absl::AsciiStrToLower(added.name), 1);
  return added;
}

Node* GraphState::find(const std::string& name) const {
  const std::lock_guard lock(mutex);
  const auto found = nodes_by_name.find(name);
  return found == nodes_by_name.end() ? nullptr : found->second;
}

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

Scope Graph::as_default() const {
  graphs_made_default.push_back(*this);
  return Scope([] { graphs_made_default.pop_back(); });
}

std::vector<Operation> Graph::get_operations() const {
  const std::lock_guard lock(state_->mutex);
  return std::vector<Operation>(state_->nodes.begin(), state_->nodes.end());
}

Operation Graph::get_operation_by_name(const std::string& name) const {
  Node* node = state_->find(name);
  if (node == nullptr) fail_not_found(*state_, name);
  return Operation(*node);
}

Tensor Graph::get_tensor_by_name(const std::string& name) const {
  const size_t colon = name.rfind(':');
  const Operation op = get_operation_by_name(name.substr(0, colon));
  require(colon != std::string::npos, "'", name, "' names an operation; its first tensor is '",
          name, ":0'");
  int index = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
  require(parsed.ec == std::errc() && parsed.ptr == end, "'", name, "' must end in a number");
  return op.output(index);
}

std::string Graph::unique_name(const std::string& name, bool mark_as_used) const {
  // As in TensorFlow, names that differ only in case collide: `add` is followed by `Add_1`.
  const std::string base = state_->name_prefix + name;
  require_name_within_limit(base);
  const std::string key = absl::AsciiStrToLower(base);
  auto& uses = state_->name_uses;
  int count = uses.contains(key) ? uses[key] : 0;
  std::string suffix;
  while (uses.contains(key + suffix)) suffix = "_" + std::to_string(count++);
  if (mark_as_used) {
    uses[key] = count;
    uses[key + suffix] = 1;
  }
  return base + suffix;
}

std::string Graph::get_name_scope() const {
  return state_->name_prefix.substr(0, state_->name_prefix.size() - 1);
}

void Graph::finalize() const { state_->finalized = true; }
bool Graph::finalized() const { return state_->finalized; }
std::optional<int64_t> Graph::seed() const { return state_->seed; }

Graph get_default_graph() {
  if (!graphs_made_default.empty()) return graphs_made_default.back();
  const std::lock_guard lock(global_graph().mutex);
  return global_graph().graph;
}

void reset_default_graph() {
  require<errors::FailedPreconditionError>(
      graphs_made_default.empty(), "reset_default_graph can't be called inside a graph's scope");
  const std::lock_guard lock(global_graph().mutex);
  global_graph().graph = Graph();
}

void set_random_seed(int64_t seed) { get_default_graph().state().seed = seed; }

}  // namespace sluice
