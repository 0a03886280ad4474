#include "sluice/session/runtime/arena_pool.h"

#include <algorithm>

#include "sluice/core/memory.h"

namespace sluice {

ArenaPool::Lease::Lease(ArenaPool& pool, size_t bytes) : pool_(pool) {
  {
    const std::lock_guard lock(pool.mutex_);
    if (pool.idle_.empty()) {
      pool.idle_.reserve(pool.idle_.capacity() + 1);  // So that giving it back can't fail.
    } else {
      arena_ = std::move(pool.idle_.back());
      pool.idle_.pop_back();
    }
  }
  if (arena_.bytes >= bytes) return;
  // Growing by a margin keeps a slowly growing batch from allocating in every run. The margin
  // costs nothing until it is touched.
  constexpr size_t kSmallest = 4096;
  const size_t grown = std::max({bytes, arena_.bytes + arena_.bytes / 4, kSmallest});
  arena_ = {};
  arena_ = {allocate(grown), grown};
}

ArenaPool::Lease::~Lease() {
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(arena_));
}

}  // namespace sluice
