#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "sluice/graph/node.h"

namespace sluice {

/// A session's variables, under one lock, so that a run or a save sees a consistent set.
class VariableStore {
 public:
  /// The value of a variable, or no array. The reference stays valid; hold a lock to use it.
  Array& slot(const Node& variable);
  /// The initialised variables, by name. Hold a lock.
  std::map<std::string, Array> values() const;

  std::shared_lock<std::shared_mutex> lock_for_reading() const {
    const std::lock_guard turn(turnstile_);
    return std::shared_lock(values_mutex_);
  }
  std::unique_lock<std::shared_mutex> lock_for_writing() {
    const std::lock_guard turn(turnstile_);
    std::unique_lock lock(values_mutex_);
    ++version_;
    return lock;
  }

  /// Changes whenever a variable may have, and is never 0. Hold a lock.
  uint64_t version() const { return version_; }

 private:
  // Whoever waits holds the turnstile, so that overlapping readers can't starve a writer.
  mutable std::mutex turnstile_;
  mutable std::shared_mutex values_mutex_;
  uint64_t version_ = 1;
  mutable std::mutex slots_mutex_;
  std::map<std::string, Array> slots_;
};

}  // namespace sluice
