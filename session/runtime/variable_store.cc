#include "sluice/session/runtime/variable_store.h"

namespace sluice {

Array& VariableStore::slot(const Node& variable) {
  const std::lock_guard lock(slots_mutex_);
  return slots_[variable.name];
}

std::map<std::string, Array> VariableStore::values() const {
  const std::lock_guard lock(slots_mutex_);
  std::map<std::string, Array> values = slots_;
  std::erase_if(values, [](const auto& entry) { return !entry.second.has_value(); });
  return values;
}

}  // namespace sluice
