#include "sluice/session/planner/row_regions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "sluice/core/memory.h"

namespace sluice {
namespace {

// What one step of a slice may touch, so that the next finds its output in the core's own cache.
constexpr double kSliceBytes = 256 << 10;
constexpr double kCacheBytes = 768 << 10;
// Weights of this size stay in each core's cache, so it costs little that every thread reads all.
constexpr double kResidentBytes = 512 << 10;
constexpr int64_t kFewestRowsForResidentWeights = 8;
// Each slice writes its part of a sum, which is then read, added and written again.
constexpr double kTrafficPerSummedByte = 4;
// A rough speed for one core, to tell whether a fork and a join will pay.
constexpr double kBytesPerMicrosecond = 50e3;
constexpr double kMultiplyAddsPerMicrosecond = 50e3;
constexpr double kFewestMicrosecondsPerThread = 4;

// One way to split a step, and the memory traffic that it brings.
struct Choice {
  // With fewer rows, a slice would mostly be reading what all slices share.
  double share_to_amortize() const { return shared_bytes / 2 / cut_bytes; }

  RowSplit split;
  int64_t rows = 0;
  double cut_bytes = 0;
  double shared_bytes = 0;
  bool has_sum = false;
};

std::vector<RowSplit> splits_of(const Flow& flow, const Step& step) {
  const OpDef& def = *step.def;
  if (!def.is_repeatable() || step.outputs.empty()) return {};
  if (def.splits) return def.splits(flow.binding(step));
  if (!def.has(kElementwise | kReshapes)) return {};
  RowSplit split{std::vector(step.inputs.size(), RowSplit::kWhole),
                 std::vector(step.outputs.size(), RowSplit::kRows)};
  const Shape& result = step.output()->shape;
  for (size_t i = 0; i < step.inputs.size() && result.rank() > 0; ++i) {
    const Shape& shape = step.inputs[i]->shape;
    const bool has_rows =
        def.has(kReshapes) ? i == 0 : shape.rank() == result.rank() && shape[0] == result[0];
    if (has_rows) split.inputs[i] = RowSplit::kRows;
  }
  return {split};
}

std::optional<Choice> measure(const Step& step, const RowSplit& split) {
  Choice choice{split};
  const auto count = [&](const Value& value, RowSplit::Part part) {
    if (value.dtype == string || value.size() == 0 || (is_cut(part) && value.shape.rank() == 0))
      return false;
    const auto bytes = static_cast<double>(byte_size(value.dtype, value.shape));
    if (is_cut(part)) {
      choice.rows = std::gcd(choice.rows, value.shape[cut_axis(part)]);
      choice.cut_bytes += bytes;
    } else {
      choice.has_sum |= part == RowSplit::kSummed;
      choice.shared_bytes += part == RowSplit::kSummed ? kTrafficPerSummedByte * bytes : bytes;
    }
    return true;
  };
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const bool is_empty_list = step.inputs[i]->size() == 0 && split.inputs[i] == RowSplit::kWhole;
    if (!is_empty_list && !count(*step.inputs[i], split.inputs[i])) return std::nullopt;
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (!count(*step.outputs[i], split.outputs[i])) return std::nullopt;
  }
  return choice;
}

std::optional<Choice> choose_split(const Flow& flow, const Step& step) {
  const int threads = flow.device().threads;
  const int fewest_slices = std::max(threads, 2);
  for (const RowSplit& split : splits_of(flow, step)) {
    std::optional<Choice> choice = measure(step, split);
    if (!choice || choice->rows < fewest_slices) continue;
    const bool weights_stay_in_cache = threads > 1 && !choice->has_sum &&
                                       choice->shared_bytes <= kResidentBytes &&
                                       choice->rows >= threads * kFewestRowsForResidentWeights;
    if (weights_stay_in_cache || choice->share_to_amortize() * fewest_slices <= 1) return choice;
  }
  return std::nullopt;
}

// Steps fall into phases. A step stays in the phase of its inputs while it takes them row by row,
// and goes to the next when it needs one of them whole. Regions are connected parts of a phase.
class RegionFinder {
 public:
  explicit RegionFinder(Flow& flow)
      : flow_(flow), steps_(flow.sorted_steps()), places_(flow.num_steps()) {}

  std::vector<RowRegion> find() {
    for (const Step* step : steps_) place(*step);
    std::map<std::pair<int, int>, std::vector<Step*>> groups;
    for (Step* step : steps_) {
      if (places_[step->id].choice)
        groups[{places_[step->id].phase, leader(step->id)}].push_back(step);
    }
    std::vector<RowRegion> regions;
    for (const auto& [key, steps] : groups) {
      if (RowRegion region = size_slices(steps); region.num_slices > 1)
        regions.push_back(std::move(region));
    }
    return regions;
  }

 private:
  struct Place {
    std::optional<Choice> choice;
    int phase = 0;
    int parent = 0;
  };

  int leader(int id) {
    while (places_[id].parent != id) id = places_[id].parent = places_[places_[id].parent].parent;
    return id;
  }

  bool is_made_in_rows(const Value& value) const {
    if (value.producer == nullptr) return false;
    const std::optional<Choice>& choice = places_[value.producer->id].choice;
    return choice && choice->split.outputs[value.index] == RowSplit::kRows;
  }

  void place(const Step& step) {
    Place& place = places_[step.id];
    place.parent = step.id;
    // A reshape costs nothing outside a region, so it joins one only to keep it connected.
    if (!step.def->has(kReshapes) || is_made_in_rows(*step.inputs[0]))
      place.choice = choose_split(flow_, step);
    const auto takes_rows = [&](size_t i) {
      return place.choice && place.choice->split.inputs[i] == RowSplit::kRows;
    };
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Value& input = *step.inputs[i];
      if (input.producer == nullptr) continue;
      const Place& source = places_[input.producer->id];
      const bool must_wait = source.choice && !(takes_rows(i) && is_made_in_rows(input));
      place.phase = std::max(place.phase, source.phase + (must_wait ? 1 : 0));
    }
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Value& input = *step.inputs[i];
      if (!takes_rows(i)) continue;
      // Steps that read the same rows belong together too, though neither feeds the other.
      const bool is_made_here =
          is_made_in_rows(input) && places_[input.producer->id].phase == place.phase;
      const int partner =
          is_made_here ? input.producer->id
                       : first_readers_.try_emplace({input.id, place.phase}, step.id).first->second;
      places_[leader(step.id)].parent = leader(partner);
    }
  }

  RowRegion size_slices(const std::vector<Step*>& steps) const {
    RowRegion region;
    double microseconds = 0;
    double slices_to_fit = 1;
    double smallest_share = 0;
    int kernels = 0;
    int64_t group = 1;
    for (Step* step : steps) {
      const Choice& choice = *places_[step->id].choice;
      region.members.push_back({step, choice.split});
      region.rows = std::gcd(region.rows, choice.rows);
      if (step->def->has(kReshapes)) continue;
      ++kernels;
      group = std::max(group, choice.split.group);
      microseconds += choice.cut_bytes / kBytesPerMicrosecond;
      if (step->def->multiply_adds) {
        microseconds +=
            step->def->multiply_adds(flow_.binding(*step)) / kMultiplyAddsPerMicrosecond;
      }
      slices_to_fit = std::max(slices_to_fit, choice.cut_bytes / kSliceBytes);
      smallest_share = std::max(smallest_share, choice.share_to_amortize());
    }
    // A kernel on its own knows best how to use the threads.
    const int64_t threads = flow_.device().threads;
    if (kernels < 2 || region.rows < threads ||
        microseconds < static_cast<double>(threads) * kFewestMicrosecondsPerThread) {
      return {};
    }
    // On one thread there are no barriers to save, so only steps that overflow the cache gain.
    if (threads == 1 && slices_to_fit * kSliceBytes <= kCacheBytes) return {};
    const double wanted = std::min(slices_to_fit, 1 / std::max(smallest_share, 1e-9));
    int64_t per_thread = std::clamp<int64_t>(std::llround(wanted / static_cast<double>(threads)), 1,
                                             region.rows / threads);
    const auto groups_for = [&](int64_t slices) {
      return slices * ceil_div(ceil_div(region.rows, slices * threads), group);
    };
    while (group > 1 && 16 * groups_for(per_thread) > 17 * groups_for(1)) --per_thread;
    region.num_slices = per_thread * threads;
    const bool is_lopsided = 4 * threads * ceil_div(region.rows, threads) > 5 * region.rows;
    return is_lopsided ? RowRegion() : region;
  }

  Flow& flow_;
  std::vector<Step*> steps_;
  std::vector<Place> places_;
  // By value and phase.
  std::map<std::pair<int, int>, int> first_readers_;
};

}  // namespace

std::vector<RowRegion> find_row_regions(Flow& flow) { return RegionFinder(flow).find(); }

}  // namespace sluice
