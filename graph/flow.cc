#include "sluice/graph/flow.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/hash/hash.h>

#include <algorithm>

#include "sluice/core/memory.h"
#include "sluice/core/raw_bytes.h"

namespace sluice {
namespace {

// Larger constants are shared only if they are the same memory.
constexpr size_t kMostBytesToCompare = 256;
// A step whose outputs are much larger than its inputs, such as a fill, is cheaper to run than to
// keep in every plan.
constexpr int64_t kMostElementsToGrowByFolding = 1 << 12;

template <class Info>
std::vector<const TensorInfo*> infos_of(const std::vector<Info*>& values) {
  return {values.begin(), values.end()};
}

std::vector<int> updated_inputs_of(const OpDef& def, size_t num_inputs) {
  std::vector<int> updated;
  if (std::ranges::count(def.inputs, Arg::kUpdated, &Arg::role) == 0) return updated;
  const std::vector<const Arg*> args = args_of(def, num_inputs);
  for (int i = 0; i < std::ssize(args); ++i) {
    if (args[i]->role == Arg::kUpdated) updated.push_back(i);
  }
  return updated;
}

std::vector<Array> run_once(const OpDef& def, const Attrs& attrs, const std::vector<Value*>& inputs,
                            const std::vector<TensorInfo>& outputs) {
  const bool is_sized_by_kernel = def.has(kDataDependentShape);
  std::vector<Array> results(outputs.size());
  std::vector<const TensorInfo*> output_infos;
  std::vector<void*> pointers;
  pointers.reserve(inputs.size() + outputs.size());
  for (Value* input : inputs) pointers.push_back(input->value.bytes());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_sized_by_kernel) results[i] = Array::empty(outputs[i].dtype, outputs[i].shape);
    pointers.push_back(is_sized_by_kernel ? static_cast<void*>(&results[i]) : results[i].bytes());
    output_infos.push_back(&outputs[i]);
  }
  if (is_sized_by_kernel || std::ranges::any_of(results, &Array::size)) {
    const Kernel kernel = def.bind(Binding(attrs, infos_of(inputs), output_infos, {}, nullptr));
    RunState run;
    kernel.run({pointers.data(), pointers.data() + inputs.size(),
                allocate(kernel.scratch_bytes).get(), Workers::serial(), run});
    for (Array& result : results) {
      if (result.dtype() == string) result = result.copy();
    }
  }
  return results;
}

bool is_worth_folding(const std::vector<Value*>& inputs, const std::vector<TensorInfo>& outputs) {
  int64_t allowed = kMostElementsToGrowByFolding;
  for (const Value* input : inputs) allowed += 4 * input->size();
  return std::ranges::all_of(
      outputs, [&](const TensorInfo& output) { return output.shape.num_elements() <= allowed; });
}

// Keeps `Value::users`, and knows where each use is in it, so that adding or dropping one takes
// constant time however many users a value has and however many inputs a step.
class Uses {
 public:
  // Records that the step uses what is now its input `input`.
  void add(Step& step, int input) {
    Value& value = *step.inputs[input];
    row(places_, step.id).resize(step.inputs.size());
    places_[step.id][input] = static_cast<int>(value.users.size());
    value.users.push_back(&step);
    row(inputs_, value.id).push_back(input);
  }

  // The value's last use takes the place of this one.
  void drop(const Step& step, int input) {
    Value& value = *step.inputs[input];
    Row& inputs = inputs_[value.id];
    const int place = places_[step.id][input];
    places_[value.users.back()->id][inputs.back()] = place;
    value.users[place] = value.users.back();
    inputs[place] = inputs.back();
    value.users.pop_back();
    inputs.pop_back();
  }

  void move_all(Value& from, Value& to) {
    const Row inputs = std::exchange(row(inputs_, from.id), {});
    for (size_t i = 0; i < inputs.size(); ++i) {
      from.users[i]->inputs[inputs[i]] = &to;
      add(*from.users[i], inputs[i]);
    }
    from.users.clear();
  }

 private:
  using Row = absl::InlinedVector<int, 4>;

  static Row& row(std::vector<Row>& rows, size_t id) {
    if (id >= rows.size()) rows.resize(id + 1);
    return rows[id];
  }

  // By step and input: the place among the value's users. By value and place: the input.
  std::vector<Row> places_;
  std::vector<Row> inputs_;
};

}  // namespace

struct Flow::Sharing {
  Uses uses;
  absl::flat_hash_map<const Value*, std::vector<size_t>> places_in_results;
  absl::flat_hash_map<size_t, std::vector<Value*>> constants;
  absl::flat_hash_map<std::pair<const OpDef*, std::vector<Value*>>, std::vector<Step*>> steps;
};

Step* Value::made_by(std::string_view op) const {
  return producer != nullptr && producer->is(op) ? producer : nullptr;
}

Value* Value::before_update() const {
  if (producer == nullptr || index >= std::ssize(producer->updated_inputs)) return nullptr;
  return producer->inputs[producer->updated_inputs[index]];
}

Step* Value::sole_user() const {
  if (is_result || users.empty()) return nullptr;
  const auto is_first = [&](const Step* user) { return user == users[0]; };
  return std::ranges::all_of(users, is_first) ? users[0] : nullptr;
}

std::string Step::label() const { return origin != nullptr ? origin->label() : def->name; }

Flow::Flow(const Device& device) : device_(device), sharing_(std::make_unique<Sharing>()) {}
Flow::Flow(Flow&&) noexcept = default;
Flow::~Flow() = default;

Value* Flow::add_value(const TensorInfo& info) {
  Value& value = values_.emplace_back();
  value.dtype = info.dtype;
  value.shape = info.shape;
  value.partial_value = info.partial_value;
  value.id = num_values() - 1;
  return &value;
}

Value* Flow::add_argument(DType dtype, const Shape& shape) {
  Value* value = add_value({.dtype = dtype, .shape = shape});
  value->index = static_cast<int>(arguments_.size());
  return arguments_.emplace_back(value);
}

Value* Flow::constant(const Array& value) {
  const size_t hash = value.nbytes() <= kMostBytesToCompare ? absl::HashOf(bytes_of(value))
                                                            : absl::HashOf(value.bytes());
  std::vector<Value*>& alike = sharing_->constants[hash];
  for (Value* known : alike) {
    if (identical(known->value, value)) return known;
  }
  Value* added = add_value({.dtype = value.dtype(), .shape = value.shape()});
  added->value = value;
  added->is_steady = true;
  return alike.emplace_back(added);
}

std::vector<Value*> Flow::add_step(const OpDef& def, std::vector<Value*> inputs, Attrs attrs) {
  Inference inference(attrs, infos_of(inputs));
  def.infer(inference);
  if (!inference.missing_values().empty()) {
    ValuesNeeded needed;
    for (int i : inference.missing_values()) needed.values.push_back(inputs[i]);
    throw needed;  // NOLINT(misc-throw-by-value-catch-by-reference)
  }
  if (def.has(kForwards)) return inputs;
  std::vector<TensorInfo>& outputs = inference.outputs();
  const std::vector<int> updated = updated_inputs_of(def, inputs.size());
  if (!updated.empty()) outputs.clear();
  for (int i : updated) outputs.push_back({.dtype = inputs[i]->dtype, .shape = inputs[i]->shape});
  if (!def.has(kDataDependentShape | kUsesContainer)) {
    for (const TensorInfo& output : outputs) byte_size(output.dtype, output.shape);
  }
  if (def.has(kReshapes) && outputs[0].shape == inputs[0]->shape) return {inputs[0]};

  const bool is_pure = updated.empty() && !def.has(kStateful | kSideEffect);
  std::vector<Step*>* alike = nullptr;
  if (is_pure) {
    if (std::vector<Value*> folded = fold(def, inputs, attrs, outputs); !folded.empty()) {
      return folded;
    }
    alike = &sharing_->steps[{&def, inputs}];
    for (const Step* known : *alike) {
      if (!known->removed && known->inputs == inputs && known->attrs == attrs)
        return known->outputs;
    }
  }
  Step& step = add_exactly(def, std::move(inputs), std::move(attrs), outputs);
  if (!def.lower) {
    if (alike != nullptr) alike->push_back(&step);
    return step.outputs;
  }
  // A step that only watches the outputs shows what the rule replaces them with. It watches the
  // inputs too, which the caller may still need though the rule leaves them unused.
  static const OpDef kWatcher{.name = "_Watcher"};
  std::vector<Value*> watched = step.outputs;
  watched.insert(watched.end(), step.inputs.begin(), step.inputs.end());
  Step& watcher = add_exactly(kWatcher, std::move(watched), {}, {});
  def.lower(*this, step);
  watcher.removed = true;
  for (int i = 0; i < std::ssize(watcher.inputs); ++i) sharing_->uses.drop(watcher, i);
  return {watcher.inputs.begin(), watcher.inputs.begin() + std::ssize(step.outputs)};
}

std::vector<Value*> Flow::fold(const OpDef& def, const std::vector<Value*>& inputs,
                               const Attrs& attrs, const std::vector<TensorInfo>& outputs) {
  std::vector<Array> values;
  if (std::ranges::all_of(outputs, [](const TensorInfo& info) { return info.value.has_value(); })) {
    for (const TensorInfo& output : outputs) values.push_back(output.value);
  } else if (!def.lower && std::ranges::all_of(inputs, &Value::is_constant)) {
    if (def.has(kReshapes)) {
      values.push_back(inputs[0]->value.reshape(outputs[0].shape));
    } else if (def.bind && (device_.counters == nullptr || is_worth_folding(inputs, outputs))) {
      values = run_once(def, attrs, inputs, outputs);
    }
  }
  std::vector<Value*> constants;
  constants.reserve(values.size());
  for (const Array& value : values) constants.push_back(constant(value));
  return constants;
}

Value* Flow::add(std::string_view op, std::vector<Value*> inputs, Attrs attrs) {
  return add_step(get_op(op), std::move(inputs), std::move(attrs)).at(0);
}

Step& Flow::add_exactly(const OpDef& def, std::vector<Value*> inputs, Attrs attrs,
                        const std::vector<TensorInfo>& outputs) {
  Step& step = steps_.emplace_back();
  step.id = num_steps() - 1;
  step.def = &def;
  step.attrs = std::move(attrs);
  step.inputs = std::move(inputs);
  step.updated_inputs = updated_inputs_of(def, step.inputs.size());
  step.origin = origin_;
  for (int i = 0; const Value* input : step.inputs) {
    sharing_->uses.add(step, i++);
    if (input->producer != nullptr) step.level = std::max(step.level, input->producer->level + 1);
  }
  const bool is_steady = def.is_repeatable() && std::ranges::all_of(step.inputs, &Value::is_steady);
  for (const TensorInfo& info : outputs) {
    Value* output = add_value(info);
    output->is_steady = is_steady;
    output->producer = &step;
    output->index = static_cast<int>(step.outputs.size());
    step.outputs.push_back(output);
  }
  return step;
}

Value* Flow::reshape(Value* value, const Shape& shape) {
  if (value->shape == shape) return value;
  return add("Reshape", {value, constant(Array(shape.as_list()))});
}

void Flow::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  if (old->dtype != replacement->dtype || old->shape != replacement->shape) {
    fail<errors::InternalError>("a rule replaced ", old->dtype, old->shape, " with ",
                                replacement->dtype, replacement->shape);
  }
  const std::vector<Step*> users = old->users;
  sharing_->uses.move_all(*old, *replacement);
  if (std::exchange(old->is_result, false)) {
    for (size_t place : std::exchange(sharing_->places_in_results[old], {})) {
      results_[place] = replacement;
      sharing_->places_in_results[replacement].push_back(place);
    }
    replacement->is_result = true;
  }
  const int level = replacement->producer != nullptr ? replacement->producer->level : -1;
  for (Step* user : users) {
    if (user->level > level) continue;
    user->level = level + 1;
    raise_users(*user);
  }
  remove_if_unused(old->producer);
}

void Flow::raise_users(Step& step) {
  std::vector<Step*> raised{&step};
  while (!raised.empty()) {
    const Step* current = raised.back();
    raised.pop_back();
    for (const Value* output : current->outputs) {
      for (Step* user : output->users) {
        if (user->level > current->level) continue;
        require<errors::InternalError>(user != &step, "a rule made a cycle");
        user->level = current->level + 1;
        raised.push_back(user);
      }
    }
  }
}

void Flow::remove_if_unused(Step* step) {
  const auto is_used = [](const Value* value) { return value->is_result || !value->users.empty(); };
  std::vector<Step*> candidates{step};
  while (!candidates.empty()) {
    step = candidates.back();
    candidates.pop_back();
    if (step == nullptr || step->removed || step->def->has(kSideEffect) ||
        std::ranges::any_of(step->outputs, is_used)) {
      continue;
    }
    step->removed = true;
    for (int i = 0; const Value* input : step->inputs) {
      sharing_->uses.drop(*step, i++);
      candidates.push_back(input->producer);
    }
  }
}

void Flow::add_result(Value* value) {
  value->is_result = true;
  sharing_->places_in_results[value].push_back(results_.size());
  results_.push_back(value);
}

std::vector<Step*> Flow::sorted_steps() {
  for (int id = num_steps() - 1; id >= 0; --id) remove_if_unused(&steps_[id]);

  // Depth first from each step in the order of creation, so that order is kept where it can be.
  std::vector<Step*> sorted;
  std::vector<bool> is_seen(steps_.size());
  std::vector<std::pair<Step*, size_t>> path;
  const auto visit = [&](Step* step) {
    if (step == nullptr || step->removed || is_seen[step->id]) return;
    is_seen[step->id] = true;
    path.emplace_back(step, 0);
  };
  for (Step& root : steps_) {
    visit(&root);
    while (!path.empty()) {
      auto& [step, next_input] = path.back();
      if (next_input < step->inputs.size()) {
        visit(step->inputs[next_input++]->producer);
      } else {
        // The gaps leave room for the steps that rules add, so that levels seldom have to rise.
        constexpr int kGap = 32;
        step->level = kGap * static_cast<int>(sorted.size() + 1);
        sorted.push_back(step);
        path.pop_back();
      }
    }
  }
  return sorted;
}

bool Flow::depends_on(const Step& later, const Step& earlier) const {
  absl::flat_hash_set<const Step*> seen;
  std::vector<const Step*> pending{&later};
  while (!pending.empty()) {
    const Step* step = pending.back();
    pending.pop_back();
    for (const Value* input : step->inputs) {
      const Step* producer = input->producer;
      if (producer == &earlier) return true;
      if (producer != nullptr && producer->level > earlier.level && seen.insert(producer).second) {
        pending.push_back(producer);
      }
    }
  }
  return false;
}

Binding Flow::binding(const Step& step) const {
  return {step.attrs, infos_of(step.inputs), infos_of(step.outputs), device_, step.origin};
}

std::vector<Array> evaluate_op(const OpDef& def, const std::vector<Array>& inputs,
                               const Attrs& attrs) {
  Flow flow({});  // With no session to run in, every step folds.
  std::vector<Value*> values;
  values.reserve(inputs.size());
  for (const Array& input : inputs) values.push_back(flow.constant(input));
  std::vector<Array> results;
  for (const Value* output : flow.add_step(def, std::move(values), attrs)) {
    require(output->is_constant(), def.name, " can run only in a session");
    results.push_back(output->value);
  }
  return results;
}

}  // namespace sluice
