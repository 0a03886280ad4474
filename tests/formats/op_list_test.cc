#include <algorithm>
#include <set>

#include "sluice/graph/op_def.h"
#include "support/testing.h"

namespace {

bool can_run(const tf::OpDef& def) {
  constexpr uint32_t kNeedsNoKernel = tf::kReshapes | tf::kForwards | tf::kVariableHandle |
                                      tf::kReadsOnlyShapes | tf::kMustBeFed | tf::kSwitches |
                                      tf::kMerges | tf::kAsksIfInitialized;
  const std::set<std::string> valued_by_inference = {"BroadcastArgs", "BroadcastGradientArgs",
                                                     "ConcatOffset", "Const"};
  const auto is_assigned = [](const tf::Arg& arg) { return arg.role == tf::Arg::kAssigned; };
  return def.lower || def.bind || def.has(kNeedsNoKernel) ||
         std::ranges::any_of(def.inputs, is_assigned) || valued_by_inference.contains(def.name);
}

}  // namespace

TEST_CASE("every op has inference, a way to run, and a gradient or a declaration of none") {
  REQUIRE(tf::all_ops().size() > 100);
  for (const tf::OpDef* def : tf::all_ops()) {
    INFO(def->name);
    CHECK(def->infer);
    CHECK(can_run(*def));
    CHECK((def->gradient || def->name.starts_with('_')));
  }
}
