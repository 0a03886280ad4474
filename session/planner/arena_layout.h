#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace sluice {

/// Memory that is needed from one step to another, both included.
struct LiveRange {
  size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaLayout {
  /// Aligned, and one for each range.
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

/// Places the ranges in one block so that none overlaps another that is live at the same time.
/// It goes step by step and takes the tightest gap, which is usually still in the cache.
ArenaLayout lay_out_arena(std::span<const LiveRange> ranges);

}  // namespace sluice
