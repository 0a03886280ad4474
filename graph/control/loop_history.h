#pragma once

#include <functional>

#include "sluice/graph/control/frames.h"
#include "sluice/graph/control/loop_builder.h"

namespace sluice {

/// A loop that goes through the iterations of a finished one, last first. Inside it, a tensor of
/// the finished loop stands for the value that it had in that iteration.
///
/// The finished loop gains a counter, and a tensor array for each tensor that is used so. None of
/// its own nodes changes, so imported loops are reversed like ours.
class ReversedLoop : public LoopBuilder {
 public:
  ReversedLoop(const Frame& forward, const LoopParts& parts);

  /// Runs `body` once for each iteration, and gives the variables' final values.
  std::vector<Tensor> run(std::vector<Tensor> initial, std::vector<Shape> shapes, const Body& body);

 private:
  Tensor bring_in(const Tensor& tensor) override;
  Tensor recall(const Tensor& tensor);
  Tensor defined_in_every_iteration(const Tensor& tensor, const Tensor& any_handle) const;

  /// Adds a variable to the finished loop, and gives its final value.
  Tensor add_forward_variable(const Input& initial,
                              const std::function<Tensor(const Tensor&)>& step) const;

  const Frame& forward_;
  Tensor forward_condition_;
  /// Exists, outside the finished loop, exactly when that loop runs.
  Tensor forward_start_;
  Tensor forward_iteration_;
  Tensor num_iterations_;
  /// The finished loop's iteration that this one is at.
  Tensor iteration_;
};

}  // namespace sluice
