#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "sluice/graph/op_def.h"
#include "sluice/session/runtime/plan.h"

namespace sluice {

/// A step that runs an inner plan on one slice of rows after another, on each thread.
struct Slicing {
  int64_t rows = 0;
  /// A multiple of the number of threads. Slices differ in size by at most one row.
  int64_t num_slices = 0;
  /// How the step's inputs and outputs are cut. The inner plans take the same inputs.
  RowSplit parts;
  /// The first outputs are inputs that are updated in place; the others are the plans' results.
  size_t num_updates = 0;
  /// For the smaller slices, then for the larger ones if there are any.
  std::vector<std::shared_ptr<const Plan>> plans;
};

Kernel bind_sliced(const Binding& binding, const Slicing& slicing);

}  // namespace sluice
