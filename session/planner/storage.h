#pragma once

#include <span>
#include <vector>

#include "sluice/graph/flow.h"
#include "sluice/session/planner/arena_layout.h"
#include "sluice/session/runtime/plan.h"

namespace sluice {

/// A position in one of a `Storage`'s buffers.
struct Location {
  static constexpr int kNowhere = -1;

  bool operator==(const Location&) const = default;

  int buffer = kNowhere;
  size_t offset = 0;
};

struct Copy {
  Value* value;
  Location from;
  Location to;
};

/// Decides where each value of a flow lives. Views share their input's memory, elementwise results
/// and updates take that of an input which nothing needs any more, results are made where they are
/// handed over, and the rest goes in the arena. Where none of that is safe it asks for a copy.
class Storage {
 public:
  /// Time counts `steps`. No variable changes before `safe_from`. Fills in the arguments, outputs
  /// and constants of `plan`.
  Storage(const Flow& flow, const std::vector<Step*>& steps, int safe_from,
          std::span<const int> updated_arguments, Plan& plan);

  /// The time of the first step that changes a variable in place, or the end.
  int first_write() const { return first_write_; }

  /// Whether the step only gives new names to its input's memory.
  bool is_view(const Step& step) const { return is_view_[step.id]; }
  Location location(const Value& value) const;
  const std::vector<Copy>& copies_before(int time) const { return copies_[time]; }
  Location add_scratch(size_t bytes, int time, const Node* origin);

  /// Lays out the arena, after the plan's own tables, and gives the place of each location.
  std::vector<Plan::Place> resolve(const std::vector<Location>& locations, size_t most_operands);

 private:
  struct Buffer {
    /// In the arena, unless a base or a constant is set.
    int base = Plan::Place::kArena;
    const std::byte* constant = nullptr;
    LiveRange range{};
    bool may_be_overwritten = true;
    const Node* origin = nullptr;
  };

  /// A value that owns memory, and how far into it a view of it starts.
  struct Owner {
    const Value* value = nullptr;
    size_t offset = 0;
  };

  void find_views(const std::vector<Step*>& steps);
  void place_inputs(std::span<const int> updated_arguments);
  void place_outputs(const Step& step, int time);
  bool may_overwrite(const Step& step, int input, int time) const;
  int input_to_overwrite(const Step& step, const Value& output, int time) const;
  void hand_over_results(std::span<const int> updated_arguments);
  int hand_over(Value& value);
  int add_buffer(const Buffer& buffer);
  Buffer new_buffer(const Value& value, int time) const;

  const Flow& flow_;
  Plan& plan_;
  int end_;
  int safe_from_;
  int first_write_ = end_;
  std::vector<bool> is_view_;
  // By value id; the last two only for owners.
  std::vector<Owner> owners_;
  std::vector<int> last_use_;
  std::vector<int> buffer_of_;
  /// For what becomes a variable's final value: the buffer of that variable.
  std::vector<int> destination_;
  std::vector<Buffer> buffers_;
  std::vector<std::vector<Copy>> copies_;
};

}  // namespace sluice
