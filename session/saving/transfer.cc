#include "sluice/session/saving/transfer.h"

#include <set>

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/node.h"
#include "sluice/session/saving/blocks.h"
#include "sluice/session/saving/slices.h"

namespace sluice::saving {
namespace {

using train::CheckpointReader;
using train::SavedVariable;
using train::VariableList;

std::string list_contents(const CheckpointReader& reader) {
  constexpr size_t kMostListed = 500;
  std::string list;
  for (size_t count = 0; const auto& [name, entry] : reader.variables()) {
    if (count == kMostListed) return cat(list, " and ", reader.variables().size() - count, " more");
    list += cat(count++ == 0 ? "" : ", ", name, " ", entry.shape);
  }
  return list.empty() ? "no variables" : list;
}

// Why `saved` can't be restored from `reader`, as a line of a message, or nothing.
std::string find_problem(const SavedVariable& saved, const CheckpointReader& reader) {
  const DType dtype = saved.variable.dtype();
  const Shape shape =
      saved.slice.empty() ? saved.variable.shape() : Slice::parse(saved.slice).whole_shape();
  const auto found = reader.variables().find(saved.name);
  if (found == reader.variables().end()) {
    return cat("\n  '", saved.name, "', ", dtype, " ", shape, ", is missing");
  }
  const CheckpointReader::Entry& stored = found->second;
  if (stored.dtype == dtype && stored.shape.is_compatible_with(shape)) return "";
  return cat("\n  '", saved.name, "' is ", dtype, " ", shape, " in the graph, but ", stored.dtype,
             " ", stored.shape, " in the checkpoint");
}

// The variables to restore. Throws, naming every problem, unless all of them can be.
VariableList match(const VariableList& variables, const CheckpointReader& reader,
                   bool allow_missing) {
  VariableList usable;
  VariableList matched;
  for (const SavedVariable& saved : variables) {
    // One of an imported graph's, in a dtype that we lack, stops only a run that needs it.
    if (!can_hold(saved.variable.dtype())) continue;
    usable.push_back(saved);
    if (reader.has_tensor(saved.name)) matched.push_back(saved);
  }
  const VariableList& wanted = allow_missing && !matched.empty() ? matched : usable;
  std::string problems;
  for (const SavedVariable& saved : wanted) problems += find_problem(saved, reader);
  if (problems.empty()) return matched;
  const std::string message = cat("Nothing was restored from '", reader.path(), "':", problems,
                                  "\nThe checkpoint holds ", list_contents(reader));
  if (wanted.size() > matched.size()) throw errors::NotFoundError(message);
  throw errors::InvalidArgumentError(message);
}

bool covers_global_variables(const VariableList& variables, const Graph& graph) {
  std::set<const Node*> covered;
  for (const SavedVariable& saved : variables) covered.insert(&saved.variable.node());
  const Scope in_graph = graph.as_default();
  return std::ranges::all_of(global_variables(), [&](const Variable& variable) {
    return covered.contains(&variable.node());
  });
}

}  // namespace

train::CheckpointContents collect_variables(const SessionState& state,
                                            const VariableList& variables) {
  train::CheckpointContents contents{.counters = state.counters};
  std::string uninitialised;
  for (const SavedVariable& saved : variables) {
    const Node& node = saved.variable.node();
    const auto found = state.variables.find(node.name);
    if (found == state.variables.end()) {
      uninitialised += cat("\n  '", node.name, "'", node.made_at());
    } else if (saved.slice.empty()) {
      contents.variables[saved.name] = found->second;
    } else {
      const Slice slice = Slice::parse(saved.slice);
      Array& whole = contents.variables[saved.name];
      if (!whole.has_value()) whole = Array::zeros(found->second.dtype(), slice.whole_shape());
      slice.copy_into(whole, found->second);
    }
  }
  require<errors::FailedPreconditionError>(
      uninitialised.empty(),
      "Nothing was saved, because these variables are not initialized:", uninitialised);
  return contents;
}

void restore_variables(Session& sess, const VariableList& variables, const std::string& path,
                       const train::RestoreOptions& options) {
  const std::unique_ptr<CheckpointReader> reader = train::load_checkpoint(path);
  reader->set_threads(sess.threads());
  const VariableList matched = match(variables, *reader, options.allow_missing);
  const bool is_ours = reader->format() == train::CheckpointFormat::kSluice;
  // Reading the graph checks it, so that damage anywhere in the file is noticed.
  if (is_ours) reader->meta_graph();

  SessionState state;
  std::map<std::string, Array> partitioned;
  for (const SavedVariable& saved : matched) {
    Array& value = state.variables[saved.variable.node().name];
    if (saved.slice.empty()) {
      value = reader->get_tensor(saved.name);
      continue;
    }
    Array& whole = partitioned[saved.name];
    if (!whole.has_value()) whole = reader->get_tensor(saved.name);
    value = Slice::parse(saved.slice).copy_out_of(whole);
  }
  // Restoring some layers in the middle of training must not replay its dropout masks.
  if (is_ours && covers_global_variables(matched, sess.graph())) {
    state.counters = reader->counters();
    // A stream that the checkpoint lacks had not been started when it was saved.
    sess.read_state([&](const SessionState& now) {
      for (const auto& [name, position] : now.counters) state.counters.emplace(name, 0);
    });
  }
  sess.write_state(std::move(state));
}

}  // namespace sluice::saving
