// What the ranks do with arrays and variables between runs.

#include <utility>

#include "sluice/core/errors.h"
#include "sluice/distributed/exchanges.h"
#include "sluice/distributed/mpi.h"
#include "sluice/graph/collections.h"
#include "sluice/ops/host.h"

namespace sluice::mpi {
namespace {

std::map<std::string, int64_t> broadcast_positions(const Session& session, int root_rank) {
  std::vector<std::string> names;
  std::vector<int64_t> positions;
  session.read_state([&](const SessionState& state) {
    for (const auto& [name, position] : state.counters) {
      // The seed that an unseeded op drew stays its rank's own, or all would drop the same units.
      if (name.ends_with(":seed")) continue;
      names.push_back(name);
      positions.push_back(position);
    }
  });
  names = broadcast(Array(names), root_rank).to_vector<std::string>();
  positions = broadcast(Array(positions), root_rank).to_vector<int64_t>();
  std::map<std::string, int64_t> by_name;
  for (size_t i = 0; i < names.size(); ++i) by_name[names[i]] = positions[i];
  return by_name;
}

}  // namespace

Array shard(const Array& rows) {
  require(rows.rank() > 0 && rows.shape()[0] >= size(), "an array of shape ", rows.shape(),
          " hasn't a row for each of ", size(), " ranks");
  if (size() == 1) return rows;
  return host::take(rows, host::arange(rank(), rows.shape()[0] / size() * size(), size()));
}

Array broadcast(const Array& value, int root_rank) {
  return broadcast_array("broadcasting an array", value, root_rank);
}

void broadcast_global_variables(Session& session, int root_rank) {
  const Scope graph = session.graph().as_default();
  const std::vector<Variable> variables = global_variables();
  SessionState shared;
  std::string missing;
  session.read_state([&](const SessionState& own) {
    for (const Variable& variable : variables) {
      const std::string name = variable.op().name();
      const auto found = own.variables.find(name);
      Array value = broadcast_array(
          cat("broadcasting the variable '", name, "' ", variable.dtype(), variable.shape()),
          found != own.variables.end() ? found->second : Array(), root_rank);
      if (!value.has_value()) missing += cat(" '", name, "'");
      if (rank() != root_rank) shared.variables[name] = std::move(value);
    }
  });
  require<errors::FailedPreconditionError>(missing.empty(), "rank ", root_rank,
                                           " must first initialize or restore", missing);
  shared.counters = broadcast_positions(session, root_rank);
  session.write_state(std::move(shared));
}

Array allreduce(const Array& value) {
  require(value.dtype().is_floating(), "only float32 and float64 can be averaged, not ",
          value.dtype());
  Array mean = value.copy();
  communicator().run(averaging(cat("averaging an array, ", mean.dtype(), mean.shape()),
                               mean.dtype(), {{mean.bytes(), mean.nbytes()}}));
  return mean;
}

}  // namespace sluice::mpi
