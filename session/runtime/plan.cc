#include "sluice/session/runtime/plan.h"

#include <absl/container/inlined_vector.h>

#include "sluice/session/runtime/blame.h"
#include "sluice/session/runtime/profiler.h"

namespace sluice {

void Plan::execute(std::byte* arena, Workers& workers, RunState& state, size_t first,
                   size_t last) const {
  std::byte** base = bases(arena);
  base[Place::kArena] = arena;
  void** operands =
      reinterpret_cast<void**>(base + base_of_output(static_cast<int>(outputs.size())));
  last = std::min(last, tasks.size());
  size_t current = first;
  try {
    for (; current < last; ++current) {
      const Task& task = tasks[current];
      const int count = task.num_inputs + task.num_outputs;
      for (int i = 0; i <= count; ++i) {
        const Place& place = places[task.first_place + i];
        operands[i] = place.base == Place::kFixed ? const_cast<std::byte*>(place.fixed)
                                                  : base[place.base] + place.offset;
      }
      const KernelArgs args{operands, operands + task.num_inputs, operands[count], workers, state};
      if (state.profiler == nullptr) [[likely]] {
        task.kernel.run(args);
      } else {
        state.profiler->time(descriptions[current], [&] { task.kernel.run(args); });
      }
      state.check_deadline();
    }
  } catch (...) {
    // A task that runs other plans leaves it to them to say where the error was.
    const Description& task = descriptions[current];
    rethrow_blaming(task.parts.empty() ? task.origin : nullptr);
  }
}

void Plan::run(std::span<Array* const> arguments, std::span<Array> results, std::byte* arena,
               Workers& workers, RunState& state) const {
  std::byte** base = bases(arena);
  for (int i = 0; i < num_arguments; ++i) base[base_of_argument(i)] = arguments[i]->bytes();
  absl::InlinedVector<Array, 16> made;
  made.reserve(outputs.size());
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Output& output = outputs[i];
    if (output.is_sized_by_kernel) {
      base[base_of_output(i)] = reinterpret_cast<std::byte*>(&made.emplace_back());
      continue;
    }
    try {
      base[base_of_output(i)] = made.emplace_back(Array::empty(output.dtype, output.shape)).bytes();
    } catch (...) {
      rethrow_blaming(output.origin);
    }
  }

  execute(arena, workers, state, 0, first_write);
  if (first_write < tasks.size()) {
    // Once one variable has changed, all must, however late it is.
    const auto deadline = std::exchange(state.deadline, std::nullopt);
    execute(arena, workers, state, first_write);
    state.deadline = deadline;
  }

  for (Array& output : made) {
    // Strings may point into a feed, a constant or the run's own memory.
    if (output.dtype() == string) output = output.copy();
  }
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = result_outputs[i] == kSkipped ? Array() : made[result_outputs[i]];
  }
  for (const Replacement& each : replacements) *arguments[each.argument] = made[each.output];
}

}  // namespace sluice
