#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace sluice {

/// A session's working memory: one arena for each plan that is running. All plans draw on the same
/// arenas, so memory doesn't grow with the number of plans.
class ArenaPool {
  struct Arena {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
  };

 public:
  /// An arena of at least `bytes`, which goes back to the pool with this object.
  class Lease {
   public:
    Lease(ArenaPool& pool, size_t bytes);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::byte* memory() const { return arena_.memory.get(); }

   private:
    ArenaPool& pool_;
    Arena arena_;
  };

 private:
  std::mutex mutex_;
  std::vector<Arena> idle_;
};

}  // namespace sluice
