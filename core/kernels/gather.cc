#include "sluice/core/kernels/gather.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "sluice/core/kernels/copy_bytes.h"

namespace sluice::kernels {
namespace {

template <class Index>
void copy_picks(const std::byte* rows, int64_t row_bytes, const void* indices, Range picks,
                std::byte* out) {
  const auto* index = static_cast<const Index*>(indices);
  with_row_bytes(row_bytes, [=](auto bytes) {
    // Far enough for a row to arrive from memory. The processor fetches the rest of a long one.
    constexpr int64_t kAhead = 8;
    for (int64_t i = picks.begin; i < picks.end; ++i) {
      if (bytes > 8) __builtin_prefetch(rows + index[std::min(i + kAhead, picks.end - 1)] * bytes);
      copy_bytes(out + (i - picks.begin) * bytes, rows + index[i] * bytes, bytes);
    }
  });
}

template <class Index>
int64_t find_bad(const void* indices, int64_t count, uint64_t limit) {
  using Unsigned = std::make_unsigned_t<Index>;
  const auto* first = static_cast<const Unsigned*>(indices);
  const auto last =
      static_cast<Unsigned>(std::min(limit, uint64_t{std::numeric_limits<Index>::max()} + 1) - 1);
  // Negative if the index is bad. Unlike a comparison, this vectorises at any width.
  const auto margin = [=](Unsigned index) { return static_cast<Index>(index | (last - index)); };
  const auto is_bad = [=](Unsigned index) { return margin(index) < 0; };
  // Within a batch there is no branch.
  constexpr int kBatch = 64;
  int64_t good = 0;
  for (; good + kBatch <= count; good += kBatch) {
    Index found = 0;
    for (int i = 0; i < kBatch; ++i) found |= margin(first[good + i]);
    if (found < 0) break;
  }
  const Unsigned* bad = std::find_if(first + good, first + count, is_bad);
  return bad == first + count ? -1 : bad - first;
}

}  // namespace

int64_t find_bad_index(IndexReader indices, int64_t count, int64_t limit) {
  return (indices.is_wide ? find_bad<int64_t> : find_bad<int32_t>)(indices.data, count, limit);
}

void gather_rows(const GatherSizes& sizes, const std::byte* params, IndexReader indices,
                 std::byte* out, Workers& workers) {
  const int64_t row_bytes = sizes.row_bytes;
  const int64_t total = sizes.batches * sizes.tables * sizes.picks;
  // Fetching a row from anywhere in a table costs a cache line at the least.
  const int64_t grain = kCopyGrainBytes / std::max<int64_t>(row_bytes, 64);
  workers.for_ranges(total, grain, [&](Range range, int) {
    for (int64_t at = range.begin; at < range.end;) {
      const int64_t table = at / sizes.picks;
      const int64_t end = std::min(range.end, (table + 1) * sizes.picks);
      const int64_t to_index = (table / sizes.tables - table) * sizes.picks;
      const std::byte* rows = params + table * sizes.rows * row_bytes;
      const Range picks{at + to_index, end + to_index};
      (indices.is_wide ? copy_picks<int64_t> : copy_picks<int32_t>)(rows, row_bytes, indices.data,
                                                                    picks, out + at * row_bytes);
      at = end;
    }
  });
}

}  // namespace sluice::kernels
