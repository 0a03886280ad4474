#include "sluice/session/planner/arena_layout.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "sluice/core/memory.h"

namespace sluice {
namespace {

class Gaps {
 public:
  size_t take(size_t bytes) {
    const auto tightest = by_size_.lower_bound({bytes, 0});
    if (tightest != by_size_.end()) {
      const auto [size, offset] = *tightest;
      remove(by_offset_.find(offset));
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    size_t offset = end_;
    if (!by_offset_.empty()) {
      const auto last = std::prev(by_offset_.end());
      if (last->first + last->second == end_) offset -= remove(last);
    }
    end_ = offset + bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) {
      bytes += remove(next);
    }
    if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      const auto before = std::prev(next);
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += remove(before);
      }
    }
    insert(offset, bytes);
  }

  size_t end() const { return end_; }

 private:
  void insert(size_t offset, size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  size_t remove(std::map<size_t, size_t>::iterator gap) {
    const size_t size = gap->second;
    by_size_.erase({size, gap->first});
    by_offset_.erase(gap);
    return size;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

}  // namespace

ArenaLayout lay_out_arena(std::span<const LiveRange> ranges) {
  const auto sorted_by = [&](int LiveRange::* step) {
    std::vector<size_t> order(ranges.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) { return ranges[i].*step; });
    return order;
  };
  const auto room = [&](size_t i) {
    return round_up(std::max<size_t>(ranges[i].bytes, 1), kAlignment);
  };

  ArenaLayout layout{.offsets = std::vector<size_t>(ranges.size())};
  Gaps gaps;
  const std::vector<size_t> deaths = sorted_by(&LiveRange::last);
  auto dying = deaths.begin();
  for (size_t born : sorted_by(&LiveRange::first)) {
    for (; ranges[*dying].last < ranges[born].first; ++dying) {
      gaps.give_back(layout.offsets[*dying], room(*dying));
    }
    layout.offsets[born] = gaps.take(room(born));
  }
  layout.bytes = gaps.end();
  return layout;
}

}  // namespace sluice
