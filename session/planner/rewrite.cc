#include "sluice/session/planner/rewrite.h"

namespace sluice {
namespace {

using Rule = std::function<bool(Flow&, Step&)> OpDef::*;

enum class Among { kAll, kElementwiseOps, kOtherOps };

// Rules are only for speed, so two that undo each other may simply be stopped.
constexpr int kMostRounds = 12;

void apply_until_settled(Flow& flow, Rule rule, Among among = Among::kAll) {
  bool changed = true;
  for (int round = 0; changed && round < kMostRounds; ++round) {
    changed = false;
    for (Step* step : flow.sorted_steps()) {
      const OpDef& def = *step->def;
      if (step->removed || !(def.*rule)) continue;
      if (among != Among::kAll && def.has(kElementwise) != (among == Among::kElementwiseOps))
        continue;
      flow.set_origin(step->origin);
      changed |= (def.*rule)(flow, *step);
    }
  }
}

}  // namespace

void rewrite(Flow& flow) {
  apply_until_settled(flow, &OpDef::simplify);
  // A matmul or convolution has first pick of the elementwise ops that follow it.
  apply_until_settled(flow, &OpDef::fuse, Among::kOtherOps);
  apply_until_settled(flow, &OpDef::fuse, Among::kElementwiseOps);
  apply_until_settled(flow, &OpDef::prepare);
}

}  // namespace sluice
