#include "sluice/session/planner/slicing.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "sluice/session/planner/row_regions.h"
#include "sluice/session/planner/schedule.h"
#include "sluice/session/runtime/sliced_kernel.h"

namespace sluice {
namespace {

const OpDef& sliced_op(bool is_fallible) {
  static constexpr auto kBind = [](const Binding& c) {
    return bind_sliced(c, *static_cast<const Slicing*>(c.attr<OpaqueAttr>("slicing").get()));
  };
  static const OpDef safe{.name = "_Sliced", .bind = kBind};
  static const OpDef fallible{.name = "_Sliced", .traits = kChecksValues, .bind = kBind};
  return is_fallible ? fallible : safe;
}

// A value as a slice sees it.
using Piece = std::pair<Value*, RowSplit::Part>;

class RegionOutliner {
 public:
  RegionOutliner(Flow& flow, const RowRegion& region, const PlanOptions& options)
      : flow_(flow), region_(region), options_(options) {
    options_.device.threads = 1;
    for (const auto& [step, split] : region.members) members_[step] = &split;
    find_inputs();
    find_outputs();
  }

  void replace_region() {
    auto slicing = std::make_shared<Slicing>();
    slicing->rows = region_.rows;
    slicing->num_slices = region_.num_slices;
    slicing->num_updates = updated_inputs_.size();
    const int64_t fewest_rows = region_.rows / region_.num_slices;
    slicing->plans.push_back(plan_slice(fewest_rows));
    if (region_.rows % region_.num_slices != 0)
      slicing->plans.push_back(plan_slice(fewest_rows + 1));

    std::vector<Value*> inputs;
    for (const auto& [value, part] : inputs_) {
      inputs.push_back(value);
      slicing->parts.inputs.push_back(part);
    }
    std::vector<TensorInfo> outputs;
    for (const Value* value : outputs_) {
      outputs.push_back({value->dtype, value->shape});
      slicing->parts.outputs.push_back(part_of(*value));
    }
    flow_.set_origin(region_.members.front().step->origin);
    const Attrs attrs{{"slicing", OpaqueAttr(slicing)},
                      {kNestedPlans, OpaqueAttr(slicing, &slicing->plans)}};
    const bool is_fallible = std::ranges::any_of(
        region_.members, [](const RowRegion::Member& member) { return may_fail(*member.step); });
    Step& step = flow_.add_exactly(sliced_op(is_fallible), inputs, attrs, outputs);
    step.updated_inputs = updated_inputs_;
    // The reshapes that follow an output stay in the outer flow, and now take the new one.
    for (size_t i = 0; i < outputs_.size(); ++i) flow_.replace(outputs_[i], step.outputs[i]);
  }

 private:
  bool is_inside(const Value& value) const { return members_.contains(value.producer); }
  RowSplit::Part part_of(const Value& value) const {
    return members_.at(value.producer)->outputs[value.index];
  }

  void find_inputs() {
    for (const auto& [step, split] : region_.members) {
      for (size_t i = 0; i < step->inputs.size(); ++i) {
        const Piece piece{step->inputs[i], split.inputs[i]};
        if (is_inside(*piece.first) || (piece.first->is_constant() && !is_cut(piece.second)))
          continue;
        if (input_index_.try_emplace(piece, inputs_.size()).second) inputs_.push_back(piece);
      }
    }
  }

  void find_outputs() {
    absl::flat_hash_set<const Value*> needed_outside;
    for (const RowRegion::Member& member : region_.members) {
      for (const Value* output : member.step->outputs) {
        const auto is_outside = [&](const Step* user) { return !members_.contains(user); };
        if (!output->is_result && std::ranges::none_of(output->users, is_outside)) continue;
        while (output->producer->def->has(kReshapes) && is_inside(*output->producer->inputs[0])) {
          output = output->producer->inputs[0];
        }
        needed_outside.insert(output);
      }
    }
    for (const RowRegion::Member& member : region_.members) {
      for (Value* output : member.step->outputs) {
        if (!needed_outside.contains(output)) continue;
        Value* before = output->before_update();
        if (before == nullptr || is_inside(*before)) {
          outputs_.push_back(output);
        } else {
          outputs_.insert(outputs_.begin() + std::ssize(updated_inputs_), output);
          updated_inputs_.push_back(input_index_.at({before, RowSplit::kRows}));
        }
      }
    }
  }

  Shape sliced_shape(const Piece& piece, int64_t rows) const {
    Shape shape = piece.first->shape;
    const int axis = cut_axis(piece.second);
    if (is_cut(piece.second)) shape.set(axis, shape[axis] / region_.rows * rows);
    return shape;
  }

  std::shared_ptr<const Plan> plan_slice(int64_t rows) const {
    Flow slice(options_.device);
    absl::flat_hash_map<Piece, Value*> copies;
    for (const Piece& piece : inputs_)
      copies[piece] = slice.add_argument(piece.first->dtype, sliced_shape(piece, rows));
    for (const auto& [step, split] : region_.members) {
      std::vector<Value*> inputs;
      for (size_t i = 0; i < step->inputs.size(); ++i) {
        const auto copy = copies.find({step->inputs[i], split.inputs[i]});
        inputs.push_back(copy != copies.end() ? copy->second
                                              : slice.constant(step->inputs[i]->value));
      }
      std::vector<TensorInfo> outputs;
      for (Value* output : step->outputs) {
        outputs.push_back({output->dtype, sliced_shape({output, part_of(*output)}, rows)});
      }
      slice.set_origin(step->origin);
      const Step& copy = slice.add_exactly(*step->def, std::move(inputs), step->attrs, outputs);
      for (Value* output : step->outputs)
        copies[{output, part_of(*output)}] = copy.outputs[output->index];
    }
    // A flow lists the new values of its variables last.
    std::vector<Value*> results = outputs_;
    std::ranges::rotate(results, results.begin() + std::ssize(updated_inputs_));
    for (Value* result : results) slice.add_result(copies.at({result, part_of(*result)}));
    slice_rows(slice, options_);
    return std::make_shared<Plan>(schedule(slice, updated_inputs_, options_));
  }

  Flow& flow_;
  const RowRegion& region_;
  PlanOptions options_;
  absl::flat_hash_map<const Step*, const RowSplit*> members_;
  std::vector<Piece> inputs_;
  absl::flat_hash_map<Piece, int> input_index_;
  // Updates first.
  std::vector<Value*> outputs_;
  std::vector<int> updated_inputs_;
};

}  // namespace

void slice_rows(Flow& flow, const PlanOptions& options) {
  for (const RowRegion& region : find_row_regions(flow)) {
    RegionOutliner(flow, region, options).replace_region();
  }
}

}  // namespace sluice
