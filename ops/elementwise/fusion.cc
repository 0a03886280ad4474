// Turns each group of elementwise steps into one step that runs a block program.

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "sluice/ops/elementwise/family.h"
#include "sluice/ops/elementwise/groups.h"

namespace sluice::elementwise {
namespace {

using kernels::BlockProgram;
using kernels::StridedView;
using kernels::Walk;

/// The attribute of a fused step. Its program serves any leading slice of the rows as it is.
struct Loop {
  static const Loop& of(const Binding& b) {
    return *static_cast<const Loop*>(b.attr<OpaqueAttr>("loop").get());
  }

  /// The rows that `b` has, if the loop splits.
  int64_t rows_in(const Binding& b) const {
    const auto find_rows = [](const std::vector<RowSplit::Part>& parts) {
      return static_cast<int>(std::ranges::find(parts, RowSplit::kRows) - parts.begin());
    };
    const int output = find_rows(split->outputs);
    return output < b.num_outputs() ? b.output_shape(output)[0]
                                    : b.shape(find_rows(split->inputs))[0];
  }

  BlockProgram program;
  int64_t size = 0;
  int64_t rows = 0;
  std::optional<RowSplit> split;
};

Kernel bind_loop(const Binding& b) {
  const Loop& loop = Loop::of(b);
  BlockProgram program = loop.program;
  for (BlockProgram::Sum& sum : program.sums) sum.count = b.output_size(sum.output);
  const int64_t size = loop.split ? loop.size / loop.rows * loop.rows_in(b) : loop.size;
  return bind_program(std::move(program), size, b.threads());
}

const OpDef& fused_op() {
  static const OpDef def{
      .name = "_Elementwise",
      .inputs = {{.name = "inputs", .type_attr = "T", .count_attr = "T"}},
      .bind = bind_loop,
      .splits =
          [](const Binding& b) {
            const auto& split = Loop::of(b).split;
            return split ? std::vector{*split} : std::vector<RowSplit>();
          },
      .works_in_place = [](const Binding& b, int output,
                           int input) { return Loop::of(b).program.may_overwrite(output, input); },
  };
  return def;
}

/// Where a loop finds the elements of an operand.
struct Source {
  Value* value;
  Walk walk;
};

/// `value` stretched to `shape`. If it is a slice or a tiling of another value, that one is read in
/// place, and `value` need never be made.
Source source_of(const Flow& flow, Value* value, const Shape& shape) {
  const size_t bytes = value->dtype.size();
  const std::optional<View> view = view_of(flow, *value);
  const bool is_stretched = value->size() != shape.num_elements();
  if (view && !view->is_contiguous() && (!is_stretched || view->dims == value->shape)) {
    const Walk walk(is_stretched ? broadcast_view(*view, shape) : StridedView(*view), bytes);
    // Any other walk, such as a transpose's, is better left to its own kernel.
    if (walk.row().stride == 0 || walk.row().stride == 1) return {view->source, walk};
  }
  return {value, Walk(broadcast_view(StridedView::dense(value->shape), shape), bytes)};
}

class LoopBuilder {
 public:
  LoopBuilder(Flow& flow, const Group& group) : flow_(flow) {
    loop_.size = domain_of(group.front()).size();
    loop_.rows = rows_of(domain_of(group.front()));
    const absl::flat_hash_set<const Value*> wanted = wanted_outside(group);
    for (const Member& member : group) add(member, wanted.contains(member.step->output()));
  }

  /// Whether the loop does more than any one of its steps would.
  bool is_gain() const { return calls_ > 0 && (working_steps_ > 1 || reads_in_place_); }

  void replace_steps() {
    loop_.split = find_split();
    std::vector<TensorInfo> infos;
    infos.reserve(outputs_.size());
    for (const Value* output : outputs_) infos.push_back({output->dtype, output->shape});
    flow_.set_origin(outputs_.back()->producer->origin);
    const OpaqueAttr loop = std::make_shared<const Loop>(std::move(loop_));
    const Step& fused = flow_.add_exactly(fused_op(), inputs_, {{"loop", loop}}, infos);
    for (size_t i = outputs_.size(); i-- > 0;) flow_.replace(outputs_[i], fused.outputs[i]);
  }

 private:
  /// A reshape that is wanted stays in the flow, and so its input is wanted instead.
  static absl::flat_hash_set<const Value*> wanted_outside(const Group& group) {
    absl::flat_hash_set<const Step*> inside;
    for (const Member& member : group) inside.insert(member.step);
    absl::flat_hash_set<const Value*> wanted;
    for (const Member& member : std::views::reverse(group)) {
      const Value* output = member.step->output();
      const auto is_inside = [&](const Step* user) { return inside.contains(user); };
      if (!output->is_result && std::ranges::all_of(output->users, is_inside)) continue;
      wanted.insert(output);
      if (member.role == Role::kAlias) inside.erase(member.step);
    }
    return wanted;
  }

  int term_for(Value* value, const Shape& shape) {
    if (const auto made = terms_.find(value); made != terms_.end()) return made->second;
    const Source source = source_of(flow_, value, shape);
    reads_in_place_ |= source.value != value;
    BlockProgram& program = loop_.program;
    std::vector<int>& loads = loads_[source.value];
    for (const int term : loads) {
      if (program.loads[program.terms[term].input] == source.walk) return term;
    }
    inputs_.push_back(source.value);
    return loads.emplace_back(program.load(source.walk));
  }

  void add(const Member& member, bool is_wanted) {
    const Step& step = *member.step;
    const Shape& shape = domain_of(member).shape;
    std::vector<int> operands(count_operands(member));
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = term_for(step.inputs[i], shape);
    Value* output = step.output();
    if (member.role == Role::kAlias) {
      terms_[output] = operands[0];
      return;
    }

    ++working_steps_;
    BlockProgram& program = loop_.program;
    const int index = static_cast<int>(outputs_.size());
    if (is_wanted) outputs_.push_back(output);
    const size_t bytes = output->dtype.size();
    StridedView target = StridedView::dense(output->shape);
    if (member.role == Role::kCall) {
      ++calls_;
      const int term = program.call(step.def->block(flow_.binding(step)), operands, bytes);
      terms_[output] = term;
      if (is_wanted) program.stores.push_back({term, index, Walk(target, bytes)});
    } else if (member.role == Role::kConcat) {
      const int axis = concat_axis(step);
      target.dims = shape;
      for (const int piece : operands) {
        program.stores.push_back({piece, index, Walk(target, bytes)});
        target.offset += shape[axis] * target.strides[axis];
      }
    } else {
      target = broadcast_view(StridedView::dense(summed_shape(step)), shape);
      const int64_t divisor = step.is("Mean") ? loop_.size / output->size() : 1;
      program.sums.push_back({{operands[0], index, Walk(target, sizeof(double))},
                              output->size(),
                              static_cast<double>(divisor)});
    }
  }

  /// `kRows` if `walk` keeps each row of the loop to the same row of `value`, and `unmoved` if it
  /// is the same for every row.
  std::optional<RowSplit::Part> part_of(const Value& value, const Walk& walk,
                                        RowSplit::Part unmoved) const {
    const std::optional<int64_t> stride = walk.slice_stride(loop_.rows);
    if (stride == 0) return unmoved;
    if (rows_of(value) != loop_.rows || stride != value.size() / loop_.rows) return std::nullopt;
    return RowSplit::kRows;
  }

  std::optional<RowSplit> find_split() const {
    if (loop_.rows < 2) return std::nullopt;
    const BlockProgram& program = loop_.program;
    RowSplit split{.inputs = {}, .outputs = std::vector(outputs_.size(), RowSplit::kRows)};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto part = part_of(*inputs_[i], program.loads[i], RowSplit::kWhole);
      if (!part) return std::nullopt;
      split.inputs.push_back(*part);
    }
    for (const BlockProgram::Sum& sum : program.sums) {
      const auto part = part_of(*outputs_[sum.output], sum.walk, RowSplit::kSummed);
      if (!part) return std::nullopt;
      split.outputs[sum.output] = *part;
    }
    const bool shows_rows = std::ranges::count(split.inputs, RowSplit::kRows) > 0 ||
                            std::ranges::count(split.outputs, RowSplit::kRows) > 0;
    return shows_rows ? std::optional(split) : std::nullopt;
  }

  Flow& flow_;
  Loop loop_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  absl::flat_hash_map<const Value*, int> terms_;
  absl::flat_hash_map<const Value*, std::vector<int>> loads_;
  int calls_ = 0;
  int working_steps_ = 0;
  bool reads_in_place_ = false;
};

}  // namespace

bool fuse(Flow& flow, Step& step) {
  // The first step to be offered has the whole flow grouped. Those that are left as they were get
  // this mark, so that they don't have it grouped again.
  constexpr std::string_view kGrouped = "_grouped";
  if (step.attrs.contains(kGrouped)) return false;
  bool changed = false;
  for (const Group& group : find_groups(flow)) {
    if (LoopBuilder builder(flow, group); builder.is_gain()) {
      builder.replace_steps();
      changed = true;
    }
  }
  for (Step* left : flow.sorted_steps()) {
    if (left->def->block) left->attrs.set({kGrouped, true});
  }
  return changed;
}

}  // namespace sluice::elementwise
