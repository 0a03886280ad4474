#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sluice/graph/control/context.h"

namespace sluice {

/// Builds a loop in TensorFlow's form: an `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit`
/// for each variable.
class LoopBuilder : public BuildContext {
 public:
  using Condition = std::function<Tensor(const std::vector<Tensor>&)>;
  using Body = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  LoopBuilder();

  /// Gives the variables' final values. `shapes` holds what each keeps in all iterations.
  std::vector<Tensor> build(const std::vector<Tensor>& initial, const std::vector<Shape>& shapes,
                            const Condition& condition, const Body& body);

  void connect(Node& node) override;
  Node* capture_control(Node& control) override;

 protected:
  Tensor bring_in(const Tensor& tensor) override;

 private:
  std::string frame_name_;
  /// What nodes wait for if no loop variable leads to them, so that they run once an iteration.
  Tensor pivot_;
};

Attrs enter_attrs(const std::string& frame_name, bool is_invariant);

/// Adds the `Merge` of a loop variable, which lacks its back edge until `close_loop_variable`.
Tensor open_loop_variable(const Tensor& enter, const Shape& shape);
void close_loop_variable(const Tensor& merge, const Tensor& next_value);

}  // namespace sluice
