#pragma once

#include <span>
#include <variant>
#include <vector>

#include "sluice/graph/flow.h"
#include "sluice/session/planner/program.h"

namespace sluice {

struct Runtime;

struct PlanOptions {
  /// Where the loops that aren't unrolled will run.
  Runtime* runtime = nullptr;
  Device device;
  bool rewrites = true;
  bool check_nans = false;
};

/// A program for one set of argument shapes. The flow's results are the program's, followed by one
/// for each update.
struct Traced {
  Flow flow;
  /// The argument that each update is for.
  std::vector<int> updated_arguments;
  /// For each of the program's results: whether it was skipped, and so isn't among the flow's.
  std::vector<bool> skipped_results;
};

/// A program whose shapes or branches depend on values, cut in two. The head computes those values.
/// The tail takes the same arguments followed by the head's results, and is planned for each value.
struct Staged {
  Program head;
  Program tail;
};

/// Runs `program` on the shapes of `arguments` in place of their values: infers shapes, folds
/// constants, shares equal steps and drops untaken branches. Throws if the run would read a
/// placeholder that isn't fed or a variable that has no value.
std::variant<Traced, Staged> trace(const Program& program, std::span<Array* const> arguments,
                                   const PlanOptions& options);

}  // namespace sluice
