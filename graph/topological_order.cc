#include "sluice/graph/topological_order.h"

#include <functional>
#include <queue>

namespace sluice {

std::vector<int> topological_order(const std::vector<std::vector<int>>& waiters) {
  std::vector<int> waits(waiters.size());
  for (const std::vector<int>& waiting : waiters) {
    for (const int waiter : waiting) ++waits[waiter];
  }
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < std::ssize(waits); ++i) {
    if (waits[i] == 0) ready.push(i);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int waiter : waiters[order.back()]) {
      if (--waits[waiter] == 0) ready.push(waiter);
    }
  }
  return order;
}

}  // namespace sluice
