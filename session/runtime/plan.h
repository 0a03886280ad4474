#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sluice/graph/kernel.h"

namespace sluice {

/// A flat list of bound kernels over one arena. It is immutable, so concurrent runs share it.
///
/// Memory is addressed through a table of bases at the start of the arena: the arena itself, then
/// the arguments, then the outputs. Constants have fixed addresses.
struct Plan {
  struct Place {
    static constexpr int kFixed = -1;
    static constexpr int kArena = 0;

    int base = kFixed;
    size_t offset = 0;
    const std::byte* fixed = nullptr;
  };

  struct Task {
    Kernel kernel;
    /// Its inputs, outputs and scratch memory, in `places`.
    int first_place = 0;
    int num_inputs = 0;
    int num_outputs = 0;
  };

  /// A task as people see it, in errors, profiles and drawings.
  struct Description {
    std::string op;
    const Node* origin = nullptr;
    /// Its inputs, then its outputs.
    std::string signature{};
    /// The tasks whose outputs it reads.
    std::vector<int> needs{};
    /// The plans that it runs in turn.
    std::vector<std::shared_ptr<const Plan>> parts{};
  };

  /// An array that each run allocates.
  struct Output {
    DType dtype;
    Shape shape;
    const Node* origin = nullptr;
    bool is_sized_by_kernel = false;
  };

  /// A variable that takes an output as its new array, because its old one has no room for it.
  struct Replacement {
    int argument;
    int output;
  };

  /// In `result_outputs`: a result in a branch that isn't taken, which comes out as no array.
  static constexpr int kSkipped = -1;

  int base_of_argument(int i) const { return 1 + i; }
  int base_of_output(int i) const { return 1 + num_arguments + i; }
  static std::byte** bases(std::byte* arena) { return reinterpret_cast<std::byte**>(arena); }

  /// Runs the tasks, or those in [first, last), once the caller has set the bases of the arguments
  /// and outputs.
  void execute(std::byte* arena, Workers& workers, RunState& state, size_t first = 0,
               size_t last = SIZE_MAX) const;

  /// Allocates the outputs and executes. Variables among `arguments` change in place.
  void run(std::span<Array* const> arguments, std::span<Array> results, std::byte* arena,
           Workers& workers, RunState& state) const;

  size_t arena_bytes = 0;
  /// The node whose output takes the most of the arena, to blame if there is no memory for it.
  const Node* largest = nullptr;
  int num_arguments = 0;
  std::vector<Task> tasks;
  /// No task before this one changes a variable, and none from here on can fail.
  size_t first_write = 0;
  std::vector<Description> descriptions;
  std::vector<Place> places;
  std::vector<Array> constants;
  std::vector<Output> outputs;
  /// The output that each result is.
  std::vector<int> result_outputs;
  std::vector<Replacement> replacements;
};

}  // namespace sluice
