#include "sluice/session/planner/storage.h"

#include <algorithm>

#include "sluice/core/memory.h"

namespace sluice {
namespace {

size_t bytes_of(const Value& value) { return byte_size(value.dtype, value.shape); }

bool is_sized_by_kernel(const Value& value) {
  return value.producer != nullptr && value.producer->def->has(kDataDependentShape);
}

// Where in input 0 each output starts, if all are contiguous pieces of it.
std::vector<size_t> view_offsets(const Flow& flow, const Step& step) {
  if (step.def->has(kReshapes)) return {0};
  if (!step.def->view) return {};
  const Binding binding = flow.binding(step);
  std::vector<size_t> offsets;
  for (const Value* output : step.outputs) {
    const auto view = step.def->view(binding, output->index);
    if (!view || !view->is_contiguous()) return {};
    offsets.push_back(output->size() == 0 ? 0 : view->offset * output->dtype.size());
  }
  return offsets;
}

}  // namespace

Storage::Storage(const Flow& flow, const std::vector<Step*>& steps, int safe_from,
                 std::span<const int> updated_arguments, Plan& plan)
    : flow_(flow),
      plan_(plan),
      end_(static_cast<int>(steps.size())),
      safe_from_(safe_from),
      is_view_(flow.num_steps()),
      owners_(flow.num_values()),
      last_use_(flow.num_values(), -1),
      buffer_of_(flow.num_values(), Location::kNowhere),
      destination_(flow.num_values(), Location::kNowhere),
      copies_(steps.size() + 1) {
  plan.num_arguments = static_cast<int>(flow.arguments().size());
  find_views(steps);
  place_inputs(updated_arguments);

  for (int time = 0; time < end_; ++time) {
    if (!is_view(*steps[time])) place_outputs(*steps[time], time);
  }
  hand_over_results(updated_arguments);
}

void Storage::find_views(const std::vector<Step*>& steps) {
  const auto use = [&](const Value* value, int time) {
    Owner& owner = owners_[value->id];
    if (owner.value == nullptr) owner.value = value;
    last_use_[owner.value->id] = time;
  };
  for (int time = 0; time < end_; ++time) {
    const Step& step = *steps[time];
    for (const Value* input : step.inputs) use(input, time);
    const std::vector<size_t> offsets = view_offsets(flow_, step);
    is_view_[step.id] = !offsets.empty();
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Owner& whole = owners_[step.inputs[0]->id];
      owners_[step.outputs[i]->id] = {whole.value, whole.offset + offsets[i]};
    }
    for (const Value* output : step.outputs) use(output, time);
  }
  for (const Value* result : flow_.results()) use(result, end_);
}

void Storage::place_inputs(std::span<const int> updated_arguments) {
  for (const Value* argument : flow_.arguments()) {
    owners_[argument->id].value = argument;
    buffer_of_[argument->id] = add_buffer({.base = plan_.base_of_argument(argument->index),
                                           .range = {.last = last_use_[argument->id]},
                                           .may_be_overwritten = false});
  }
  const auto next_values = std::span(flow_.results()).last(updated_arguments.size());
  for (size_t i = 0; i < next_values.size(); ++i) {
    const Value& variable = *flow_.arguments()[updated_arguments[i]];
    if (variable.dtype == string) continue;
    buffers_[buffer_of_[variable.id]].may_be_overwritten = true;
    if (variable.dtype != next_values[i]->dtype || variable.shape != next_values[i]->shape)
      continue;
    // What an update turns into a variable's final value is best made in that variable too.
    for (const Value* value = next_values[i]; value != nullptr; value = value->before_update()) {
      if (value == next_values[i] || destination_[value->id] == Location::kNowhere)
        destination_[value->id] = buffer_of_[variable.id];
    }
  }
  for (const Owner& owner : owners_) {
    const Value* value = owner.value;
    if (value == nullptr || !value->is_constant() || buffer_of_[value->id] >= 0) continue;
    buffer_of_[value->id] =
        add_buffer({.base = Plan::Place::kFixed,
                    .constant = plan_.constants.emplace_back(value->value).bytes(),
                    .may_be_overwritten = false});
  }
}

// Whether the step is the last to need the memory of that input, and sees it only whole.
bool Storage::may_overwrite(const Step& step, int input, int time) const {
  const Value& value = *step.inputs[input];
  const Value& owner = *owners_[value.id].value;
  const Buffer& buffer = buffers_[location(value).buffer];
  if (!buffer.may_be_overwritten || buffer.range.last != time || owner.size() != value.size()) {
    return false;
  }
  if (buffer.base != Plan::Place::kArena && time < safe_from_) return false;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const Value& other = *step.inputs[i];
    if (i == input || owners_[other.id].value != &owner) continue;
    if (!step.def->has(kElementwise) || other.shape != value.shape) return false;
  }
  return true;
}

// The input whose memory suits `output` best, or -1.
int Storage::input_to_overwrite(const Step& step, const Value& output, int time) const {
  int best = -1;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const Value& input = *step.inputs[i];
    const int buffer = location(input).buffer;
    // A variable's memory is only for what becomes its final value.
    const bool is_home = buffer == destination_[output.id];
    const bool is_free = buffers_[buffer].base == Plan::Place::kArena && best < 0;
    if (!(is_home || is_free) || input.dtype != output.dtype || input.shape != output.shape ||
        !may_overwrite(step, i, time))
      continue;
    const auto has_it = [&](const Value* other) { return buffer_of_[other->id] == buffer; };
    if (std::ranges::any_of(step.outputs, has_it)) continue;
    if (!step.def->works_in_place || step.def->works_in_place(flow_.binding(step), output.index, i))
      best = i;
  }
  return best;
}

void Storage::place_outputs(const Step& step, int time) {
  const auto take_over = [&](const Value& output, int input) {
    buffer_of_[output.id] = location(*step.inputs[input]).buffer;
    Buffer& buffer = buffers_[buffer_of_[output.id]];
    buffer.range.last = last_use_[output.id];
    if (buffer.base != Plan::Place::kArena) first_write_ = std::min(first_write_, time);
  };
  std::vector<bool> is_in_place(step.updated_inputs.size());
  for (size_t i = 0; i < is_in_place.size(); ++i) {
    is_in_place[i] = may_overwrite(step, step.updated_inputs[i], time);
  }
  for (size_t i = 0; i < is_in_place.size(); ++i) {
    const Value& output = *step.outputs[i];
    Value* before = step.inputs[step.updated_inputs[i]];
    if (is_in_place[i]) {
      take_over(output, step.updated_inputs[i]);
    } else {
      buffer_of_[output.id] = add_buffer(new_buffer(output, time));
      copies_[time].push_back({before, location(*before), location(output)});
    }
  }
  if ((step.def->has(kElementwise) && step.outputs.size() == 1) || step.def->works_in_place) {
    for (const Value* output : step.outputs) {
      if (const int input = input_to_overwrite(step, *output, time); input >= 0)
        take_over(*output, input);
    }
  }
  for (Value* output : step.outputs) {
    if (buffer_of_[output->id] != Location::kNowhere) continue;
    if (is_sized_by_kernel(*output)) {
      plan_.outputs.push_back({output->dtype, output->shape, step.origin, true});
      const int base = plan_.base_of_output(static_cast<int>(plan_.outputs.size()) - 1);
      buffer_of_[output->id] = add_buffer({.base = base, .may_be_overwritten = false});
    } else {
      buffer_of_[output->id] = add_buffer(new_buffer(*output, time));
    }
  }
}

// Gives the index of an output that holds `value` at the end.
int Storage::hand_over(Value& value) {
  const Location from = location(value);
  if (is_sized_by_kernel(value)) return buffers_[from.buffer].base - plan_.base_of_output(0);
  const int output = static_cast<int>(plan_.outputs.size());
  plan_.outputs.push_back({value.dtype, value.shape, buffers_[from.buffer].origin});
  Buffer& buffer = buffers_[from.buffer];
  if (buffer.base == Plan::Place::kArena && buffer.range.bytes == bytes_of(value)) {
    buffer.base = plan_.base_of_output(output);
  } else {
    copies_[end_].push_back({&value, from, {add_buffer({.base = plan_.base_of_output(output)})}});
  }
  return output;
}

void Storage::hand_over_results(std::span<const int> updated_arguments) {
  const std::span<Value* const> all = flow_.results();
  for (Value* result : all.first(all.size() - updated_arguments.size())) {
    plan_.result_outputs.push_back(hand_over(*result));
  }
  std::vector<Copy> commits;
  for (size_t i = 0; i < updated_arguments.size(); ++i) {
    Value& value = *all.last(updated_arguments.size())[i];
    const Value& variable = *flow_.arguments()[updated_arguments[i]];
    Location from = location(value);
    if (variable.dtype != value.dtype || variable.shape != value.shape || value.dtype == string) {
      plan_.replacements.push_back({variable.index, hand_over(value)});
    } else if (from != location(variable)) {
      const Buffer& source = buffers_[from.buffer];
      if (source.may_be_overwritten && source.base != Plan::Place::kArena) {
        // It may be another variable that is about to change, as in a swap.
        const Location saved{add_buffer({.range = {bytes_of(value), end_, end_}})};
        copies_[end_].push_back({&value, std::exchange(from, saved), saved});
      }
      commits.push_back({&value, from, location(variable)});
    }
  }
  copies_[end_].insert(copies_[end_].end(), commits.begin(), commits.end());
}

Storage::Buffer Storage::new_buffer(const Value& value, int time) const {
  return {.range = {bytes_of(value), time, last_use_[value.id]}, .origin = value.producer->origin};
}

int Storage::add_buffer(const Buffer& buffer) {
  buffers_.push_back(buffer);
  return static_cast<int>(buffers_.size()) - 1;
}

Location Storage::location(const Value& value) const {
  const Owner& owner = owners_[value.id];
  return {buffer_of_[owner.value->id], owner.offset};
}

Location Storage::add_scratch(size_t bytes, int time, const Node* origin) {
  if (bytes == 0) return {};
  return {add_buffer({.range = {bytes, time, time}, .origin = origin})};
}

std::vector<Plan::Place> Storage::resolve(const std::vector<Location>& locations,
                                          size_t most_operands) {
  std::vector<LiveRange> ranges;
  std::vector<size_t> range_of(buffers_.size());
  size_t largest = 0;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = buffers_[i];
    if (buffer.base != Plan::Place::kArena) continue;
    range_of[i] = ranges.size();
    ranges.push_back(buffer.range);
    if (buffer.range.bytes > largest) plan_.largest = buffer.origin;
    largest = std::max(largest, buffer.range.bytes);
  }
  const ArenaLayout layout = lay_out_arena(ranges);
  const size_t num_bases = plan_.base_of_output(static_cast<int>(plan_.outputs.size()));
  const size_t tables = round_up((num_bases + most_operands) * sizeof(void*), kAlignment);
  plan_.arena_bytes = tables + layout.bytes;

  std::vector<Plan::Place> places(locations.size());
  for (size_t i = 0; i < locations.size(); ++i) {
    const auto [index, offset] = locations[i];
    if (index == Location::kNowhere) continue;
    const Buffer& buffer = buffers_[index];
    if (buffer.base == Plan::Place::kFixed) {
      places[i].fixed = buffer.constant + offset;
    } else {
      const bool is_in_arena = buffer.base == Plan::Place::kArena;
      places[i] = {buffer.base,
                   offset + (is_in_arena ? tables + layout.offsets[range_of[index]] : 0)};
    }
  }
  return places;
}

}  // namespace sluice
