#include "sluice/core/kernels/gather.h"

#include <algorithm>

#include "sluice/core/kernels/copy_bytes.h"

namespace sluice::kernels {

int64_t find_bad_index(IndexReader indices, int64_t count, int64_t limit) {
  for (int64_t i = 0; i < count; ++i) {
    if (indices[i] < 0 || indices[i] >= limit) return i;
  }
  return -1;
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
      for (; at < end; ++at) {
        copy_bytes(out + at * row_bytes, rows + indices[at + to_index] * row_bytes, row_bytes);
      }
    }
  });
}

}  // namespace sluice::kernels
