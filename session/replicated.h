#pragma once

#include <vector>

namespace sluice {

class Session;

/// What a training loop needs to know of an optimizer that trains one model in several processes.
/// It lets Keras's `fit` take part without linking the library that connects them.
class Replicated {
 public:
  virtual ~Replicated() = default;

  /// Whether this is the one process that reports.
  virtual bool is_chief() const = 0;
  /// Gives every process the chief's variables.
  virtual void synchronize(Session& session) const = 0;
  /// The mean of each value over the processes.
  virtual std::vector<double> average(const std::vector<double>& values) const = 0;
};

}  // namespace sluice
