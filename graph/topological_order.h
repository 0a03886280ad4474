#pragma once

#include <vector>

namespace sluice {

/// Orders the indices of `waiters` so that each `i` comes before all of `waiters[i]`, and takes the
/// lowest wherever there is a choice. Leaves out those that are in a cycle or wait for one.
std::vector<int> topological_order(const std::vector<std::vector<int>>& waiters);

}  // namespace sluice
