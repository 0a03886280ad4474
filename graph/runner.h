#pragma once

#include <span>

#include "sluice/graph/graph.h"
#include "sluice/graph/variable.h"

namespace sluice {

/// What the graph needs of a session, for `Tensor::eval`, `Operation::run` and `Variable::load`.
class Runner {
 public:
  virtual ~Runner() = default;

  /// Runs the fetches together. `results` has one place for each.
  virtual void run_into(std::span<const Fetch> fetches, std::span<const Feed> feeds,
                        std::span<Array> results) = 0;
  virtual void load(const Variable& variable, const Array& value) = 0;

  /// Makes this the calling thread's default session.
  Scope as_default();
};

/// Throws `FailedPreconditionError` if the calling thread has none.
Runner& get_default_session();

}  // namespace sluice
