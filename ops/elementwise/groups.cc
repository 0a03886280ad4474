// Each step gets a stage, which rises along every edge that a loop cannot contain. Steps of one
// stage that are joined by the other edges make a group, and that can close no cycle.

#include "sluice/ops/elementwise/groups.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <ranges>
#include <span>

#include "sluice/core/kernels/walk.h"

namespace sluice::elementwise {
namespace {

bool is_call(const Step& step) {
  const OpDef& def = *step.def;
  if (!def.has(kElementwise) || !def.block || def.has(kStateful | kSideEffect)) return false;
  // An error must name its op. Floats raise none, since they have infinities and NaN.
  return step.outputs.size() == 1 &&
         (!def.has(kChecksValues) || step.output()->dtype.is_floating());
}

bool is_concat(const Step& step) {
  if (!step.is("ConcatV2") || !step.inputs.back()->is_constant()) return false;
  const auto pieces = std::span(step.inputs).first(step.inputs.size() - 1);
  const auto is_alike = [&](const Value* piece) { return piece->shape == pieces[0]->shape; };
  // Pieces that lie one after another would keep the loop from splitting by rows.
  return concat_axis(step) > 0 && std::ranges::all_of(pieces, is_alike);
}

bool is_sum(const Step& step) {
  /// Adding up a vector's lanes after each shorter run would cost more than the fusion saves.
  constexpr int64_t kShortestRun = 64;
  /// Each thread has its own totals.
  constexpr int64_t kMostTotals = 8192;
  if (!step.is("Sum") && !step.is("Mean")) return false;
  const Value& input = *step.inputs[0];
  if (input.dtype != float32 || !step.inputs[1]->is_constant() || input.size() == 0) return false;
  const auto totals = kernels::StridedView::dense(summed_shape(step));
  const kernels::Walk walk(broadcast_view(totals, input.shape), sizeof(double));
  return walk.row().stride == 0 && walk.row().size >= kShortestRun &&
         step.output()->size() <= kMostTotals;
}

Role role_of(const Step& step) {
  if (step.outputs.empty() || step.def->has(kDataDependentShape) || step.output()->size() == 0) {
    return Role::kNone;
  }
  if (is_call(step)) return Role::kCall;
  if (step.def->has(kReshapes) && rows_of(*step.output()) == rows_of(*step.inputs[0])) {
    return Role::kAlias;
  }
  if (is_concat(step)) return Role::kConcat;
  return is_sum(step) ? Role::kSum : Role::kNone;
}

class Stages {
 public:
  explicit Stages(Flow& flow) : steps_(flow.sorted_steps()), facts_(flow.num_steps()) {
    for (Step* step : steps_) place_early(*step);
    for (Step* step : std::views::reverse(steps_)) move_to_users(*step);
  }

  std::vector<Group> groups() const {
    std::vector<int> parents(facts_.size());
    std::iota(parents.begin(), parents.end(), 0);
    const auto root = [&](int id) {
      while (parents[id] != id) id = parents[id] = parents[parents[id]];
      return id;
    };
    for (Step* step : steps_) {
      for (const Value* input : step->inputs) {
        if (is_joined(*input, *step)) parents[root(step->id)] = root(input->producer->id);
      }
    }
    std::vector<Group> groups;
    std::vector<int> group_of(facts_.size(), -1);
    for (Step* step : steps_) {
      if (of(*step).role == Role::kNone) continue;
      int& group = group_of[root(step->id)];
      if (group < 0) {
        group = static_cast<int>(groups.size());
        groups.emplace_back();
      }
      groups[group].push_back({step, of(*step).role});
    }
    return groups;
  }

 private:
  struct Facts {
    Role role = Role::kNone;
    int stage = 0;
    /// The elements and rows that it goes over.
    int64_t size = 0;
    int64_t rows = 0;
    /// Whether all that its stage computes for it is for it alone.
    bool is_tree = true;
    /// Whether a step that is known to be outside its group uses it.
    bool is_stored = false;
  };

  Facts& of(const Step& step) { return facts_[step.id]; }
  const Facts& of(const Step& step) const { return facts_[step.id]; }

  /// Whether `value` could go from its producer to `user` inside a loop.
  bool can_join(const Value& value, const Step& user) const {
    if (value.producer == nullptr) return false;
    const Facts& from = of(*value.producer);
    const Facts& to = of(user);
    return (from.role == Role::kCall || from.role == Role::kAlias) && to.role != Role::kNone &&
           from.size == to.size && from.rows == to.rows;
  }
  bool is_joined(const Value& value, const Step& user) const {
    return can_join(value, user) && of(*value.producer).stage == of(user).stage;
  }

  void place_early(Step& step) {
    Facts& facts = of(step);
    facts.role = role_of(step);
    if (facts.role != Role::kNone) {
      const Value& domain = domain_of({&step, facts.role});
      facts.size = domain.size();
      facts.rows = rows_of(domain);
      facts.is_stored = step.output()->is_result;
    }
    for (const Value* input : step.inputs) {
      if (input->producer == nullptr) continue;
      const int earliest = of(*input->producer).stage + (can_join(*input, step) ? 0 : 1);
      facts.stage = std::max(facts.stage, earliest);
    }
    for (const Value* input : step.inputs) {
      if (is_joined(*input, step)) {
        facts.is_tree &= of(*input->producer).is_tree && input->sole_user() != nullptr;
      } else if (input->producer != nullptr) {
        of(*input->producer).is_stored = true;
      }
    }
  }

  /// A step whose inputs are ready long before it is needed, such as a dropout mask or a factor of
  /// a gradient, does better in its first user's loop if that adds no traffic.
  void move_to_users(const Step& step) {
    Facts& facts = of(step);
    if (facts.role != Role::kCall && facts.role != Role::kAlias) return;
    const Value& output = *step.output();
    int latest = INT_MAX;
    for (const Step* user : output.users) {
      latest = std::min(latest, of(*user).stage - (can_join(output, *user) ? 0 : 1));
    }
    const auto is_there = [&](const Step* user) {
      return can_join(output, *user) && of(*user).stage == latest;
    };
    if (latest == facts.stage || std::ranges::none_of(output.users, is_there)) return;

    const auto is_full = [&](const Value* input) { return input->size() == facts.size; };
    const auto needs_store = [&](const Value* input) {
      return is_joined(*input, step) && !of(*input->producer).is_stored;
    };
    const bool saves_store = !output.is_result && std::ranges::all_of(output.users, is_there);
    const bool adds_little = std::ranges::count_if(step.inputs, is_full) <= 1 ||
                             std::ranges::none_of(step.inputs, needs_store);
    if (facts.is_tree || (saves_store && adds_little)) facts.stage = latest;
  }

  std::vector<Step*> steps_;
  std::vector<Facts> facts_;
};

}  // namespace

std::vector<Group> find_groups(Flow& flow) { return Stages(flow).groups(); }

const Value& domain_of(const Member& member) {
  return member.role == Role::kCall ? *member.step->output() : *member.step->inputs[0];
}

size_t count_operands(const Member& member) {
  if (member.role == Role::kCall) return member.step->inputs.size();
  return member.role == Role::kConcat ? member.step->inputs.size() - 1 : 1;
}

int concat_axis(const Step& concat) {
  return concat.output()->shape.index_of(concat.inputs.back()->value.item<int64_t>());
}

Shape summed_shape(const Step& sum) {
  Shape shape = sum.inputs[0]->shape;
  if (shape.rank() == 0) return shape;
  for (const int64_t axis : sum.inputs[1]->value.to_vector<int64_t>()) shape.set(axis, 1);
  return shape;
}

}  // namespace sluice::elementwise
