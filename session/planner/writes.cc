#include "sluice/session/planner/writes.h"

#include <algorithm>
#include <array>

namespace sluice {

struct Writes::Entry {
  bool operator==(const Entry&) const = default;

  Register value = kNoRegister;
  std::array<Tree, 2> children{};
};

Writes Writes::merge(std::vector<Writes> tables) {
  // Joining costs as much as two tables differ, so pairs do better than a running total.
  for (size_t gap = 1; gap < tables.size(); gap *= 2) {
    for (size_t i = 0; i + gap < tables.size(); i += 2 * gap) {
      tables[i].root_ = join(tables[i].root_, tables[i + gap].root_);
    }
  }
  return tables.empty() ? Writes() : tables[0];
}

Register Writes::find(const Node& variable) const {
  const Entry* entry = root_.get();
  for (int path = variable.id + 1; path > 1 && entry != nullptr; path /= 2) {
    entry = entry->children[path % 2].get();
  }
  return entry != nullptr ? entry->value : kNoRegister;
}

Writes Writes::with(const Node& variable, Register value) const {
  const auto alone = std::make_shared<Entry>();
  Entry* entry = alone.get();
  for (int path = variable.id + 1; path > 1; path /= 2) {
    const auto child = std::make_shared<Entry>();
    entry->children[path % 2] = child;
    entry = child.get();
  }
  entry->value = value;
  Writes result;
  result.root_ = join(root_, alone);
  return result;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than an id has bits.
Writes::Tree Writes::join(const Tree& a, const Tree& b) {
  if (a == b || b == nullptr) return a;
  if (a == nullptr) return b;
  Entry both{std::max(a->value, b->value),
             {join(a->children[0], b->children[0]), join(a->children[1], b->children[1])}};
  if (both == *a) return a;
  return both == *b ? b : std::make_shared<const Entry>(std::move(both));
}

}  // namespace sluice
