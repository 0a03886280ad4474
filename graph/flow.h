#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/graph/kernel.h"
#include "sluice/graph/op_def.h"

namespace sluice {

/// A tensor in a `Flow`: an argument, a constant or a step's output. It is written once.
struct Value : TensorInfo {
  bool is_constant() const { return value.has_value(); }
  int64_t size() const { return shape.num_elements(); }
  /// Its producer if that is an `op`, or null.
  Step* made_by(std::string_view op) const;
  /// The value that it is the next one of, if an update made it; otherwise null.
  Value* before_update() const;
  /// The one step that uses it, or null if there are others or it is a result of the flow.
  Step* sole_user() const;

  int id = 0;
  Step* producer = nullptr;
  /// Which output of the producer it is, or which argument of the flow.
  int index = 0;
  /// One entry for each use.
  std::vector<Step*> users;
  bool is_result = false;
  /// Whether it depends only on constants and on variables that the flow leaves alone, so that it
  /// can be kept from run to run.
  bool is_steady = false;
};

/// One use of an op in a `Flow`. An op that updates variables has their next values as its outputs,
/// in the order of its inputs, and nothing else.
struct Step {
  bool is(std::string_view op) const { return def->name == op; }
  Value* output(int i = 0) const { return outputs[i]; }
  /// `MatMul 'dense/logits'`
  std::string label() const;

  int id = 0;
  const OpDef* def = nullptr;
  Attrs attrs;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  /// For each output, the input that it is the next value of; empty unless the step updates.
  std::vector<int> updated_inputs;
  /// The node that it came from, for names and errors.
  const Node* origin = nullptr;
  bool removed = false;
  /// Above the level of every step that it needs, which keeps searches short.
  int level = 0;
};

/// Holds values of a flow while it is traced: a tensor array or a stack.
struct Container {
  virtual ~Container() = default;
};

/// What the planner works on: pure data flow in which every shape is known. Variables, control
/// edges and branches have been resolved, so any order that respects the data is right.
///
/// A rule adds steps and then calls `replace`; whatever that leaves unused disappears.
class Flow {
 public:
  explicit Flow(const Device& device);
  Flow(Flow&&) noexcept;
  ~Flow();

  Value* add_argument(DType dtype, const Shape& shape);
  Value* constant(const Array& value);

  /// Infers and adds a step, and gives its outputs. They may be constants, if it folds, or those of
  /// an equal step. Type attributes such as `T` are not filled in: kernels ask their inputs.
  std::vector<Value*> add_step(const OpDef& def, std::vector<Value*> inputs, Attrs attrs = {});
  /// `add_step`, for its first output.
  Value* add(std::string_view op, std::vector<Value*> inputs, Attrs attrs = {});
  /// Adds a step with these outputs, with no inference, folding or sharing.
  Step& add_exactly(const OpDef& def, std::vector<Value*> inputs, Attrs attrs,
                    const std::vector<TensorInfo>& outputs);
  /// `value` under another shape, at no cost.
  Value* reshape(Value* value, const Shape& shape);

  /// Makes every user of `old` use `replacement`, which has the same dtype and shape and doesn't
  /// depend on `old`.
  void replace(Value* old, Value* replacement);

  void add_result(Value* value);
  const std::vector<Value*>& results() const { return results_; }
  const std::vector<Value*>& arguments() const { return arguments_; }

  /// Drops the steps that no result or side effect needs, and gives the others, producers first.
  std::vector<Step*> sorted_steps();
  /// Whether `later` needs an output of `earlier`, however indirectly.
  bool depends_on(const Step& later, const Step& earlier) const;

  Binding binding(const Step& step) const;
  const Device& device() const { return device_; }
  /// Bounds for tables indexed by `id`.
  int num_values() const { return static_cast<int>(values_.size()); }
  int num_steps() const { return static_cast<int>(steps_.size()); }

  /// The tensor arrays and stacks that have been made so far. A handle is an index into this.
  std::vector<std::shared_ptr<Container>>& containers() { return containers_; }

  /// The node that new steps are blamed on. The planner sets it before it calls a rule.
  void set_origin(const Node* origin) { origin_ = origin; }

 private:
  struct Sharing;

  Value* add_value(const TensorInfo& info);
  std::vector<Value*> fold(const OpDef& def, const std::vector<Value*>& inputs, const Attrs& attrs,
                           const std::vector<TensorInfo>& outputs);
  void remove_if_unused(Step* step);
  static void raise_users(Step& step);

  Device device_;
  std::deque<Value> values_;
  std::deque<Step> steps_;
  std::vector<Value*> arguments_;
  std::vector<Value*> results_;
  std::vector<std::shared_ptr<Container>> containers_;
  const Node* origin_ = nullptr;
  std::unique_ptr<Sharing> sharing_;
};

/// Thrown by `Flow::add_step` when inference asks for the values of inputs that aren't constants.
struct ValuesNeeded {
  std::vector<Value*> values;
};

}  // namespace sluice
