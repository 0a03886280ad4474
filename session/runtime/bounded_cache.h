#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace sluice {

/// Folds `word` into a running hash.
inline uint64_t mix_hash(uint64_t hash, uint64_t word) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (hash ^ (hash >> 29) ^ word) * kGoldenRatio;
}

/// Keeps the most recently used entries, for any number of threads. The caller gives a hash and a
/// test in place of a key, so a lookup allocates nothing.
template <class Entry>
class BoundedCache {
 public:
  explicit BoundedCache(size_t capacity) : capacity_(capacity) {}

  /// `make` runs without the lock, so that planning one run holds up no other.
  template <class Matches, class Make>
  std::shared_ptr<const Entry> find_or_make(uint64_t hash, const Matches& matches,
                                            const Make& make) {
    std::unique_lock lock(mutex_);
    for (Slot& slot : slots_) {
      if (slot.hash != hash || !matches(*slot.entry)) continue;
      slot.last_use = ++clock_;
      return slot.entry;
    }
    lock.unlock();
    std::shared_ptr<const Entry> entry = make();
    lock.lock();
    Slot& slot = slots_.size() < capacity_ ? slots_.emplace_back()
                                           : *std::ranges::min_element(slots_, {}, &Slot::last_use);
    slot = {hash, ++clock_, entry};
    return entry;
  }

 private:
  struct Slot {
    uint64_t hash = 0;
    uint64_t last_use = 0;
    std::shared_ptr<const Entry> entry;
  };

  size_t capacity_;
  std::mutex mutex_;
  uint64_t clock_ = 0;
  std::vector<Slot> slots_;
};

}  // namespace sluice
