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
  /// Each entry says in `bytes` how much memory it holds.
  explicit BoundedCache(size_t capacity, size_t most_bytes = SIZE_MAX)
      : capacity_(capacity), most_bytes_(most_bytes) {}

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
    slots_.push_back({hash, ++clock_, entry});
    bytes_ += entry->bytes;
    while (slots_.size() > capacity_ || (bytes_ > most_bytes_ && slots_.size() > kFewestKept)) {
      const auto oldest = std::ranges::min_element(slots_, {}, &Slot::last_use);
      bytes_ -= oldest->entry->bytes;
      slots_.erase(oldest);
    }
    return entry;
  }

 private:
  struct Slot {
    uint64_t hash = 0;
    uint64_t last_use = 0;
    std::shared_ptr<const Entry> entry;
  };

  static constexpr size_t kFewestKept = 2;

  size_t capacity_;
  size_t most_bytes_;
  size_t bytes_ = 0;
  std::mutex mutex_;
  uint64_t clock_ = 0;
  std::vector<Slot> slots_;
};

}  // namespace sluice
